"""What results and reports read from an exp directory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tdsv.errors import TdsvError, nearest
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.experiment.trial_view import trial_view
from tdsv.frontend.vad import FRAMES_PER_SECOND
from tdsv.io.audio import read_audio
from tdsv.report.scored_set import ScoredSet, SetOverview


@dataclass(frozen=True)
class StoredScores(Mapping[str, np.ndarray]):
    """A set's scores by name. Each is read when it is asked for, since there may be many millions of trials."""

    exp: Experiment
    name: str

    def __iter__(self) -> Iterator[str]:
        names = *self.exp.run["system_scores"], *self.exp.run["fusions"]
        return (name for name in names if name not in self.exp.settings.side_information)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, score: str) -> np.ndarray:
        stage = 9 if score in self.exp.run["fusions"] else 8
        return trial_view(self.exp, self.name).read(paths.scores(self.name, score), stage)


def scored_set(exp: Experiment, name: str) -> ScoredSet:
    part = trial_view(exp, name)
    filtered = _passes_quality_filter(exp, name) if exp.settings.results.quality_filter else None
    return ScoredSet(
        name, part.data, part.trials, StoredScores(exp, name), part.usable, exp.corpus["synthetic"], filtered
    )


def one_score(exp: Experiment, name: str, score: str) -> ScoredSet:
    """A set with just this score, which is all that the output of --score can give. Every trial counts as usable."""
    found = sorted(scp.parent.name for scp in exp.root.glob(paths.scores(name, "*")))
    if not found:
        raise TdsvError(f"{exp.root}: has no scores of {name}; run it to stage 9")
    _must_be_among(found, score, f"score of {exp.root}")
    part = trial_view(exp, name)
    scores = {score: part.read(paths.scores(name, score), 8)}
    return ScoredSet(name, part.data, part.trials, scores, np.ones(len(part.trials), bool))


def overview(exp: Experiment, name: str) -> SetOverview:
    part = view(exp, name, as_recorded=True)
    return SetOverview(name, part.data, part.unusable, part.screening["frames"])


def why_no_model(exp: Experiment) -> str | None:
    """What the log of export_model says, or None if there is a model."""
    path = exp.root / "report" / "log" / "export_model.log"
    reason = path.read_text("utf-8").partition("no model was written: ")[2].strip() if path.exists() else ""
    return reason or (None if (exp.root / "model" / "model.json").exists() else "")


def draw_alignment(exp: Experiment, name: str, key: str, aligners: Sequence[str] = ()) -> bytes:
    """A PNG of one utterance's alignments: those named, or all that the settings have, the finest first."""
    from tdsv.report.alignment import alignment_picture, word_spans  # only now, since matplotlib is slow to load

    known, sets = exp.settings.alignments, ["train", *exp.sets.with_trials]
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


def _passes_quality_filter(exp: Experiment, name: str) -> np.ndarray:
    """The digit paper's lists (V-A): no short or noisy test, and no model left with too few such takes."""
    limits, part, trials = exp.settings.results, view(exp, name), exp.trials(name)
    snrs = exp.archive(paths.snr(name), 1)

    def good(key: str) -> bool:
        seconds = part.screening["frames"][key][1] / FRAMES_PER_SECOND
        return key not in part.unusable and seconds >= limits.least_seconds and snrs[key][0] >= limits.least_snr

    models = np.array([sum(map(good, part.data.enroll[model])) >= limits.least_takes for model in trials.models])
    return models[trials.model] & np.array([good(key) for key in trials.tests])[trials.test]
