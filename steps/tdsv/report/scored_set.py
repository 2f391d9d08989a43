"""A set's trials with their scores, and the ways to divide them into targets and nontargets."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdsv.backends.intervals import speaker_bootstrap
from tdsv.backends.metrics import Detection
from tdsv.core.trials import CLASSES, GENUINE, NONTARGET, PLAYBACK, UNLABELLED, Trials
from tdsv.data.sets import DataSet
from tdsv.frontend.vad import FRAMES_PER_SECOND

MAX_RESAMPLED = 500_000  # nontarget trials; the spread between speakers dwarfs what more would change


class Contrast(NamedTuple):
    """The genuine trials of one gender, against one kind of imposture. Trials are given by their positions."""

    gender: str
    versus: str
    targets: np.ndarray
    nontargets: np.ndarray

    def ratios(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The scores of some trials. Those of four classes become the ratio of genuine to this imposture."""
        if scores.ndim == 1:
            return scores[rows]
        against = [1, 2, 3] if self.versus == "all" else [CLASSES.index(self.versus.partition("-")[0])]
        mixture = np.logaddexp.reduce([scores[rows, kind] for kind in against]) - np.float32(np.log(len(against)))
        return scores[rows, GENUINE] - mixture

    def detection(self, scores: np.ndarray) -> Detection:
        return Detection.of(self.ratios(scores, self.targets), self.ratios(scores, self.nontargets))


@dataclass(frozen=True)
class ScoredSet:
    """All that results and reports need to know of a set. Every array has an entry for each trial."""

    name: str
    data: DataSet
    trials: Trials
    scores: Mapping[str, np.ndarray]  # by name: (trials,), or (trials, 4) for the classes
    usable: np.ndarray
    synthetic: bool = False
    filtered: np.ndarray | None = None  # the trials that pass the quality filter, if it was asked for

    def only(self, kept: np.ndarray, name: str) -> "ScoredSet":
        """The same set under another name, in which the trials that are not kept count as unlabelled."""
        return replace(self, name=name, trials=replace(self.trials, kind=np.where(kept, self.trials.kind, UNLABELLED)))

    def by_gender(self) -> Iterator[tuple[str, np.ndarray]]:
        """Masks of the labelled trials: all, and then by the claimed speaker's gender."""
        labelled = self.trials.kind != UNLABELLED
        genders = np.array([self.data.gender_of(model) for model in self.trials.models])
        yield "all", labelled
        yield from ((gender, labelled & (genders == gender)[self.trials.model]) for gender in "mf" if gender in genders)

    def contrasts(self, split_playback: bool = False) -> Iterator[Contrast]:
        """Those that have trials on both sides. Playback can also be split by whether its phrase is an enrolled one."""
        kind = self.trials.kind
        impostures = {name: kind == number for number, name in enumerate(CLASSES) if number != GENUINE}
        if (kind == NONTARGET).any():
            impostures = {"all": kind > GENUINE}
        elif split_playback:
            playback, enrolled = kind == PLAYBACK, self._says_an_enrolled_phrase[self.trials.test]
            impostures |= {"playback-enrolled": playback & enrolled, "playback-unenrolled": playback & ~enrolled}
        for gender, members in self.by_gender():
            targets = np.flatnonzero(members & (kind == GENUINE))
            for versus, chosen in impostures.items():
                if len(targets) and len(nontargets := np.flatnonzero(members & chosen)):
                    yield Contrast(gender, versus, targets, nontargets)

    def speakers(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Numbers for the claimed and the actual speaker of some trials. An unknown speaker counts as the claimed."""
        of_models, of_tests = self._speaker_numbers
        claimed, actual = of_models[self.trials.model[rows]], of_tests[self.trials.test[rows]]
        return claimed, np.where(actual < 0, claimed, actual)

    def resampled(
        self, contrast: Contrast, scores: np.ndarray, threshold: float, resamples: int
    ) -> dict[str, np.ndarray]:
        """Each metric, in a bootstrap over speakers."""
        targets, nontargets = contrast.targets, contrast.nontargets
        if len(nontargets) > MAX_RESAMPLED:
            nontargets = np.random.default_rng(0).choice(nontargets, MAX_RESAMPLED)
        rows = np.concatenate([targets, nontargets])
        is_target = np.arange(len(rows)) < len(targets)
        return speaker_bootstrap(contrast.ratios(scores, rows), is_target, *self.speakers(rows), threshold, resamples)

    @cached_property
    def _says_an_enrolled_phrase(self) -> np.ndarray:
        data = self.data
        phrases = {(data.speaker_of(model), data.text.get(takes[0])) for model, takes in data.enroll.items()}
        return np.array([(data.speakers.get(key), data.text.get(key)) in phrases for key in self.trials.tests])

    @cached_property
    def _speaker_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        numbers = {speaker: number for number, speaker in enumerate(sorted(set(self.data.speakers.values())))}
        of_models = [numbers[self.data.speaker_of(model)] for model in self.trials.models]
        of_tests = [numbers.get(self.data.speakers.get(key, ""), -1) for key in self.trials.tests]
        return np.array(of_models), np.array(of_tests)


@dataclass(frozen=True)
class SetOverview:
    """What the report says of a set's audio."""

    name: str
    data: DataSet
    unusable: Mapping[str, str]  # the reason, by utterance
    frames: Mapping[str, Sequence[int]] = field(default_factory=dict)  # all and voiced, by utterance

    @property
    def genders(self) -> Counter[str]:
        """How many speakers each gender has."""
        return Counter(self.data.genders.get(speaker, "") for speaker in set(self.data.speakers.values()))

    @property
    def minutes(self) -> np.ndarray:
        """Of audio, and of speech."""
        return np.reshape(list(self.frames.values()), (-1, 2)).sum(axis=0) / FRAMES_PER_SECOND / 60
