"""Stage 10, last step: gather what report.html shows from the exp directory."""

import logging
from collections.abc import Sequence

import numpy as np
import yaml

from tdsv import __version__
from tdsv.backends.metrics import class_sample
from tdsv.core.trials import CLASSES, GENUINE, NONTARGET
from tdsv.errors import TdsvError, nearest
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.experiment.trial_view import TrialView, trial_view
from tdsv.frontend.vad import FRAMES_PER_SECOND
from tdsv.io.audio import read_audio
from tdsv.io.files import written_whole
from tdsv.io.results import read_tsv
from tdsv.report import tables
from tdsv.report.alignment import alignment_picture, word_spans
from tdsv.report.markup import Html, beside, document, figure, folded, join, note, table, tag
from tdsv.report.scores import Pictures, Sample, class_pictures, detection_pictures
from tdsv.report.worst import highest, worst_speakers

log = logging.getLogger(__name__)
MAX_PLOTTED = 300_000  # trials a class: 30 false accepts at the lowest rate that the DET curves show
PICTURES = "det", "det-final", "calibration", "classes", "histograms", "alignment"


def write_report(exp: Experiment) -> None:
    rows, matrices = (read_tsv(exp.needed(name, 10)) for name in ("results.tsv", "confusion.tsv"))
    name, threshold = "eval" if tables.where(rows, set="eval") else "dev", exp.settings.decision.threshold
    with_classes = {row["system"] for row in matrices}
    systems = [system for system in (*exp.run["system_scores"], *exp.run["fusions"]) if system not in with_classes]
    part = trial_view(exp, name)
    sample, final = _sample(part, systems), _scores(part, "final")
    classed = _sample(trial_view(exp, "dev"), systems) if (sample.kinds == NONTARGET).any() else sample
    dual = exp.settings.tree["fusions"].get("classes-dual", {}).get("inputs", ())
    pictures = detection_pictures(sample, threshold) | class_pictures(classed, dual) | _typical_alignment(part, final)
    shown = _save(exp, pictures)
    classes = [item for item in (shown["classes"], tables.confusion(matrices, rows, classed.name)) if item]
    timings = read_tsv(path) if (path := exp.root / "timings.tsv").exists() else []
    sections = {
        "Summary": join(tables.headline(rows, name, threshold, exp.corpus["synthetic"]), _export(exp)),
        "Data": _data(exp),
        "Results": tables.results(rows, name),
        "DET curves": join(shown["det"], shown["det-final"]),
        "Calibration": shown["calibration"],
        "Classes": join(beside(*classes) if classes else "", shown["histograms"]),
        "Worst cases": _worst(part, final, threshold),
        "Alignment": shown["alignment"],
        "Timings": tables.timings([row for row in timings if row["stage"] != "10"]),
        "Settings": _settings(exp),
    }
    task = {"digits": "Prompted digit strings", "passphrase": "Pass-phrases"}[exp.settings.task]
    with written_whole(exp.root / "report.html") as stream:
        stream.write(document(f"Speaker verification: {exp.root.name}", f"{task} · tdsv {__version__}", sections))


def draw_alignment(exp: Experiment, name: str, key: str, aligners: Sequence[str] = ()) -> bytes:
    """A PNG of one utterance's alignments: those named, or all that the settings have, the finest first."""
    known, sets = exp.settings.alignments, ["train", *exp.trial_sets]
    if not known:
        raise TdsvError(f"{exp.root}: its settings name no alignments, so there is none to draw")
    _must_be_among(sets, name, "set")
    part = view(exp, name, as_recorded=True)
    _must_be_among(list(part.data.sources), key, f"utterance of {name}")
    if key not in part.in_use:
        raise TdsvError(f"{key}: was not aligned: {part.unusable.get(key, 'no usable model or trial needs it')}")
    tiers = {}
    for aligner in aligners or sorted(known, key=lambda aligner: -known[aligner].states):
        _must_be_among(list(known), aligner, "alignment")
        path = part.utterances([key])[0].alignment(aligner)
        if spans := word_spans(path, known[aligner].states, part.data.words[key], exp.corpus["vocabulary"]):
            tiers[aligner] = spans
    if not tiers:
        raise TdsvError(f"{key}: its alignment holds states of your own, which do not show where the words are")
    rate, window = exp.settings.audio.rate, exp.settings.frontend.window_ms / 1000
    return alignment_picture(read_audio(part.data.sources[key], rate), rate, tiers, window)


def _must_be_among(known: Sequence[str], name: str, what: str) -> None:
    if name not in known:
        advice = nearest(name, known)
        raise TdsvError(f"{name}: is no {what}; {advice if len(advice) < 200 else f'{known[0]} is one'}")


def _scores(part: TrialView, system: str) -> np.ndarray:
    return part.read(paths.scores(part.name, system), 9 if system in part.exp.run["fusions"] else 8)


def _sample(part: TrialView, systems: Sequence[str]) -> Sample:
    rows = class_sample(part.trials.kind, MAX_PLOTTED)
    whole = len(rows) == np.count_nonzero(part.trials.kind >= GENUINE)
    caveat = "" if whole else f" Drawn from at most {MAX_PLOTTED:,} trials a class; the tables use them all."
    scores = {system: _scores(part, system)[rows] for system in systems}
    genders = part.model_genders[part.trials.model[rows]]
    return Sample(part.name, part.trials.kind[rows], genders, part.usable[rows], scores, caveat)


def _typical_alignment(part: TrialView, final: np.ndarray) -> Pictures:
    genuine = np.flatnonzero((part.trials.kind == GENUINE) & part.usable)
    if not len(genuine):
        return {}
    key = part.trials.tests[part.trials.test[genuine[np.argsort(final[genuine])[len(genuine) // 2]]]]
    try:
        png = draw_alignment(part.exp, part.name, key)
    except (TdsvError, OSError) as error:
        log.info(f"no alignment is drawn: {error}")
        return {}
    caption = "The test of the genuine trial with the median score. Gaps are silence; lines follow the first row."
    return {"alignment": (png, f"{key}: {' '.join(part.data.words[key])}", caption)}


def _save(exp: Experiment, pictures: Pictures) -> dict[str, Html]:
    """Write the pictures, remove an earlier run's, and give each one's markup."""
    for name in PICTURES:
        (exp.root / "report" / f"{name}.png").unlink(missing_ok=True)
    for name, (png, _, _) in pictures.items():
        with written_whole(exp.root / "report" / f"{name}.png", "wb") as stream:
            stream.write(png)
    return {name: figure(*pictures[name]) if name in pictures else Html() for name in PICTURES}


def _export(exp: Experiment) -> Html:
    if (exp.root / "model").is_dir():
        return note("A model was exported to model/, after giving this run's scores from audio alone.")
    path = exp.root / "report" / "log" / "export_model.log"
    reason = path.read_text("utf-8").partition("no model was written: ")[2].strip() if path.exists() else ""
    return tag("p", f"No model was exported{f': {reason}' if reason else ''}.", class_="warning")


def _data(exp: Experiment) -> Html:
    lines, unusable = [], []
    for name in exp.audio_sets:
        part, tried = view(exp, name, as_recorded=True), name in ("dev", "eval")
        speakers = set(part.data.speakers.values())
        men, women = (sum(part.data.genders.get(speaker) == gender for speaker in speakers) for gender in "mf")
        minutes = np.sum(list(part.screening["frames"].values()), axis=0) / FRAMES_PER_SECOND / 60
        counts = [len(part.data.sources), len(part.unusable), *(f"{value:,.1f}" for value in minutes)]
        counts += [len(part.data.enroll), len(exp.trials(name))] if tried else ["", ""]
        who = join(f"{len(speakers):,}", tag("small", f" ({men} m, {women} f)" * bool(men + women)))
        lines.append([name, who, *(f"{count:,}" if isinstance(count, int) else count for count in counts)])
        unusable += [(name, key, reason) for key, reason in part.unusable.items()]
    columns = "set", "speakers", "utterances", "left out", "audio (min)", "speech (min)", "models", "trials"
    words = exp.corpus["vocabulary"]
    vocabulary = note(f"Vocabulary: {' '.join(words[:50])}{' …' * (len(words) > 50)}") if words else ""
    return join(table(columns, lines), vocabulary, tables.left_out(unusable))


def _worst(part: TrialView, final: np.ndarray, threshold: float) -> Html:
    trials, data = part.trials, part.data

    def listed(title: str, rows: np.ndarray) -> Html:
        lines = []
        for row in rows:
            test, kind = trials.tests[trials.test[row]], (*CLASSES, "nontarget")[trials.kind[row]]
            said, decision = " ".join(data.text.get(test, ())), "accepted" if final[row] >= threshold else "rejected"
            lines.append([trials.models[trials.model[row]], test, said, kind, decision, f"{final[row]:.2f}"])
        return join(tag("h3", title), table(["model", "test", "said", "class", "decision", "score"], lines, 5))

    speakers = worst_speakers(trials, final >= threshold, [data.speaker_of(model) for model in trials.models])
    lines = [(name, _rate(*counts[:2]), _rate(*counts[2:])) for name, counts in speakers]
    return join(
        note(f"By final, on {part.name}. Listen to these first: they often show a wrong label or bad audio."),
        tag("h3", "Claimed speakers with the most errors"),
        table(["speaker", "genuine, rejected", "impostures, accepted"], lines) if lines else tag("p", "None has any."),
        listed("Lowest genuine trials", highest(-final, (trials.kind == GENUINE) & part.usable)),
        listed("Highest impostures", highest(final, (trials.kind > GENUINE) & part.usable)),
    )


def _rate(errors: int, trials: int) -> Html:
    return join(f"{errors / max(trials, 1):.2%} ", tag("small", f"({errors:,} of {trials:,})"))


def _settings(exp: Experiment) -> Html:
    options = [
        (f"--{key.replace('_', '-')}", value)
        for key, values in exp.run["options"].items()
        for value in (values if isinstance(values, list) else [values])
        if value
    ]
    text = yaml.safe_dump(exp.settings.tree, allow_unicode=True, sort_keys=False)
    return join(table(["option", "value"], options, 2), folded("Every setting", tag("pre", text)))
