#!/usr/bin/env python3
"""./run.sh --model MODEL --score DIR: enrol and score a data directory in parallel jobs. Trains nothing.

Reads   the model and the data directory that run.json names
Writes  scores/<score>/eval.scp, scores/eval.txt, unusable.tsv, sets/eval/
        results.tsv and report.html, if the trials have labels
"""

from contextlib import chdir
from pathlib import Path

from tdsv.data.datadir import read_scoring_dir
from tdsv.data.sets import write_set
from tdsv.experiment import paths
from tdsv.experiment.step import log, step
from tdsv.inference.batch import BatchScorer
from tdsv.inference.model_files import speaker_digest
from tdsv.io.results import read_tsv, write_tsv
from tdsv.io.scores import ScoreFiles
from tdsv.report.evaluation import write_results
from tdsv.report.page import write_report
from tdsv.report.scored_set import ScoredSet, SetOverview
from tdsv.report.summary import closing_table

with step(__doc__, "scores") as exp:
    options, folder = exp.run["options"], Path(exp.run["options"]["score"])
    settings, audio = exp.settings, exp.settings.audio
    scorer = BatchScorer(Path(options["model"]), audio.skip_unreadable)
    threshold = settings.decision.threshold_given(scorer.model.extras.measured)
    with chdir(exp.run["cwd"]):
        data, trials, leaks = read_scoring_dir(
            folder,
            settings.task,
            audio.rate,
            scorer.model.vocabulary,
            channel=audio.channel,
            skip_unreadable=audio.skip_unreadable,
        )
    exp.suit_jobs(len(data.sources))
    scores, usable, reasons = scorer.score(data, trials, exp.map_jobs)

    write_set(exp.root / "sets" / "eval", data, trials)
    exp.save(paths.MEASURED, scorer.model.extras.measured)
    files, lines = ScoreFiles(trials), exp.root / paths.score_lines("eval")
    for name, values in scores.items():
        files.write(exp.root / paths.scores("eval", name), values)
    files.write_text(lines, scores["final"])
    rows = ({"utterance": key, "reason": reason} for key, reason in reasons.items())
    write_tsv(exp.root / "unusable.tsv", ("utterance", "reason"), rows)
    print(f"Scored {len(trials)} trials into {lines}; {len(trials) - usable.sum()} had unusable audio.")

    seen = sorted(one for one in set(data.speakers.values()) if speaker_digest(one) in scorer.model.extras.trained_on)
    if leaks := [*leaks, *(f"speaker {speaker} also trained or calibrated the model" for speaker in seen)]:
        log.warning(f"no metrics, since they would be false: {leaks[0]}")
    else:
        scores = {name: values for name, values in scores.items() if name not in settings.side_information}
        scored = [ScoredSet("eval", data, trials, scores, usable, (folder.parent / "synthetic").is_file())]
        overview = SetOverview("eval", data, reasons)
        write_results(exp.root, scored, settings, threshold, exp.map_jobs)
        print(closing_table(results := read_tsv(exp.root / "results.tsv")))
        if results:
            write_report(exp.root, scored, settings, threshold, [overview], options, scorer.model.vocabulary)
            print(f"Report: {exp.root / 'report.html'}")
