"""`./run.sh --model MODEL --score DIR`: enrol and score new data, training nothing."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from tdsv.backends.fusion import reject
from tdsv.config.loading import merged, parse_assignment
from tdsv.config.settings import Settings
from tdsv.core.trial_blocks import trial_blocks
from tdsv.core.trials import Trials
from tdsv.core.utterance import Enrolment, Utterance
from tdsv.core.workload import batches, grouped
from tdsv.data.datadir import read_scoring_dir
from tdsv.data.sets import DataSet, Words
from tdsv.errors import TdsvError, refuse
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.inference.model import Model, Voiceprint
from tdsv.inference.model_files import speaker_digest
from tdsv.io.audio import Source, read_many
from tdsv.io.results import read_tsv, write_tsv
from tdsv.io.scores import ScoreFiles
from tdsv.report.evaluation import ScoredSet, write_results
from tdsv.report.summary import closing_table

log = logging.getLogger(__name__)
ENROLLED_AT_ONCE = 100  # models
ADJUSTABLE = "audio.channel", "audio.skip_unreadable", "decision."
Recordings = dict[str, tuple[Source, Words]]
Reasons = dict[str, str]


@dataclass(frozen=True)
class _Listener:
    """Turns a job's recordings into utterances."""

    path: Path
    skip_unreadable: bool

    @property
    def model(self) -> Model:
        return _loaded(self.path)

    def hear(self, recordings: Recordings) -> tuple[dict[str, Utterance], Reasons]:
        model, usable, reasons, unreadable = self.model, {}, {}, []
        audio = read_many((source for source, _ in recordings.values()), model.settings.audio.rate)
        for (key, (_, words)), samples in zip(recordings.items(), audio, strict=True):
            if isinstance(samples, TdsvError):
                reasons[key] = str(samples)
                unreadable.append(f"wav.scp: {key}: {samples}")
            elif fault := model.fault(utterance := model.utterance(key, model.cepstra(samples), words)):
                reasons[key] = fault
            else:
                usable[key] = utterance
        refuse([] if self.skip_unreadable else unreadable)
        return usable, reasons


_loaded = cache(Model)


def score_with_model(exp: Experiment) -> None:
    options = exp.run["options"]
    model = _loaded(Path(options["model"]))
    settings, folder = _adjusted(model.settings, options["set"]), Path(options["score"])
    rate, channel, skip = settings.audio.rate, settings.audio.channel, settings.audio.skip_unreadable
    data, trials, leaks = read_scoring_dir(
        folder, settings.task, rate, model.vocabulary, channel=channel, skip_unreadable=skip
    )
    for name in "results.tsv", "scores/eval.txt":
        (exp.root / name).unlink(missing_ok=True)
    for stale in (*exp.root.glob("scores/*/eval.scp"), *exp.root.glob("scores/*/eval.ark")):
        stale.unlink()
    exp.suit_jobs(len(data.sources))
    listener = _Listener(model.files.path, skip)
    prints, reasons = _enroll_all(exp, listener, data)
    scores, usable, test_reasons = _score_all(exp, listener, data, trials, prints)

    files, reasons = ScoreFiles(trials), reasons | test_reasons
    for name, values in scores.items():
        reject(values, ~usable)
        files.write(exp.root / paths.scores("eval", name), values)
    write_tsv(
        exp.root / "unusable.tsv", ("utterance", "reason"), ({"utterance": k, "reason": v} for k, v in reasons.items())
    )
    files.write_text(exp.root / "scores" / "eval.txt", scores["final"])
    print(f"Scored {len(trials)} trials into {exp.root / 'scores/eval.txt'}; {np.sum(~usable)} had unusable audio.")
    seen = sorted(one for one in set(data.speakers.values()) if speaker_digest(one) in model.extras.trained_on)
    if leaks := [*leaks, *(f"speaker {speaker} also trained or calibrated the model" for speaker in seen)]:
        log.warning(f"no metrics, since they would be false: {leaks[0]}")
        return
    scored = ScoredSet("eval", data, trials, scores, usable, (folder.parent / "synthetic").is_file())
    write_results(exp.root, [scored], settings, settings.decision.threshold)
    print(closing_table(read_tsv(exp.root / "results.tsv")))


def _adjusted(settings: Settings, assignments: Sequence[str]) -> Settings:
    tree = settings.tree
    for assignment in assignments:
        if not assignment.startswith(ADJUSTABLE):
            raise TdsvError(f"--set {assignment}: with --score, only {', '.join(ADJUSTABLE)}* can be set")
        tree = merged(tree, parse_assignment(assignment))
    return Settings(settings.task, tree)


def _recordings(data: DataSet, keys: Iterable[str]) -> Recordings:
    return {key: (data.sources[key], data.words.get(key, ())) for key in keys}


def _enroll_all(exp: Experiment, listener: _Listener, data: DataSet) -> tuple[dict[str, Voiceprint], Reasons]:
    speakers = [
        (data.genders.get(speaker, ""), {model: _recordings(data, data.enroll[model]) for model in models})
        for speaker, models in grouped(data.enroll, data.speaker_of).items()
    ]
    blocks = batches(speakers, max(1, ENROLLED_AT_ONCE * len(speakers) // len(data.enroll)))
    results = exp.workload(blocks).map(partial(_enroll, listener))
    return {k: v for prints, _ in results for k, v in prints.items()}, {
        k: v for _, why in results for k, v in why.items()
    }


def _enroll(
    listener: _Listener, speakers: Sequence[tuple[str, dict[str, Recordings]]]
) -> tuple[dict[str, Voiceprint], Reasons]:
    model, enrolments, reasons = listener.model, [], Reasons()
    for gender, models in speakers:
        heard, faults = listener.hear({key: value for takes in models.values() for key, value in takes.items()})
        whole = {name: [heard[key] for key in takes] for name, takes in models.items() if takes.keys() <= heard.keys()}
        everything, reasons = list(dict.fromkeys(take for takes in whole.values() for take in takes)), reasons | faults
        for name, takes in whole.items():
            pool = everything if model.settings.pools_phrases else takes
            enrolments.append(Enrolment(name, takes, pool, gender or model.likelier_gender(pool)))
    return dict(zip((item.key for item in enrolments), model.enroll(enrolments), strict=True)), reasons


def _score_all(
    exp: Experiment, listener: _Listener, data: DataSet, trials: Trials, prints: dict[str, Voiceprint]
) -> tuple[dict[str, np.ndarray], np.ndarray, Reasons]:
    genders = np.array([prints[name].gender if name in prints else "" for name in trials.models])
    cover = list(trial_blocks(trials.model, trials.test, np.isin(trials.models, list(prints))[trials.model], genders))
    blocks = [
        (
            [prints[trials.models[i]] for i in tile.models],
            _recordings(data, (trials.tests[i] for i in tile.tests)),
            tile.cells,
        )
        for tile in cover
    ]
    settings, usable, reasons = listener.model.settings, np.zeros(len(trials), bool), Reasons()
    shapes: dict[str, tuple[int, ...]] = {name: () for names in settings.system_scores.values() for name in names}
    shapes |= {name: (4,) if fusion.gives_classes else () for name, fusion in settings.new_fusions().items()}
    scores = {name: np.zeros((len(trials), *shape), np.float32) for name, shape in shapes.items()}
    for tile, (scored, values, faults) in zip(cover, exp.workload(blocks).map(partial(_score, listener)), strict=True):
        usable[tile.trials], reasons = scored, reasons | faults
        for name in values:
            scores[name][tile.trials[scored]] = values[name]
    return scores, usable, reasons


def _score(
    listener: _Listener, block: tuple[list[Voiceprint], Recordings, np.ndarray]
) -> tuple[np.ndarray, dict[str, np.ndarray], Reasons]:
    prints, recordings, cells = block
    heard, reasons = listener.hear(recordings)
    good, (model, test) = np.array([key in heard for key in recordings]), np.divmod(cells.astype(int), len(recordings))
    scored, place = good[test], np.cumsum(good) - 1
    return (
        scored,
        listener.model.score(prints, list(heard.values()), model[scored], place[test[scored]]) if heard else {},
        reasons,
    )
