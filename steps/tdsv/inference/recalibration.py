"""Adapts a model's calibration to a few speakers, and measures the result on speakers that it did not learn from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from tdsv.backends.error_rates import ErrorRates
from tdsv.backends.fusion import GENERAL, LONE, Calibrations, Fusion, fuse
from tdsv.backends.metrics import class_sample
from tdsv.backends.rescaling import adapted
from tdsv.core.trials import GENUINE, NONTARGET, SLY, UNLABELLED, Trials
from tdsv.core.workload import MapJobs
from tdsv.data.sets import DataSet
from tdsv.errors import TdsvError
from tdsv.inference.batch import BatchScorer, Reasons, Scores

MIN_SPEAKERS, FOLDS = 5, 5
MAX_TRIALS = 10_000  # of a class, to train on
MAX_SLY_RATE = 0.005  # on the new data, so that it stays within 1% among other speakers
MARGINS = np.array([1.5, 3.0])  # the least and the most, for one speaker


@dataclass(frozen=True)
class NewTrials:
    """The new data's trials, under the old model. Each array has an entry for every trial."""

    scores: Scores
    kinds: np.ndarray  # UNLABELLED for those that cannot be learned from
    genders: np.ndarray
    claimed: np.ndarray  # numbers of speakers
    actual: np.ndarray

    @property
    def speakers(self) -> int:
        return len(np.unique(self.claimed[self.kinds == GENUINE]))

    def only(self, kept: np.ndarray) -> "NewTrials":
        return replace(self, kinds=np.where(kept, self.kinds, UNLABELLED))

    def adapt(self, fusions: Mapping[str, Fusion]) -> dict[str, Fusion]:
        rows = class_sample(self.kinds, MAX_TRIALS)
        return adapted(fusions, self._scores(rows), self.kinds[rows], self.genders[rows], max(self.speakers, 1))

    def cross_validated(self, fusions: Mapping[str, Fusion]) -> np.ndarray:
        """Each trial's final score, from an adaptation that saw neither of its two speakers."""
        final, (low, high) = self.scores["final"].copy(), np.sort([self.claimed % FOLDS, self.actual % FOLDS], axis=0)
        for pair in combinations_with_replacement(range(FOLDS), 2):
            if len(rows := np.flatnonzero((low == pair[0]) & (high == pair[1]) & (self.kinds != UNLABELLED))):
                others = self.only(~np.isin(low, pair) & ~np.isin(high, pair))
                final[rows] = fuse(others.adapt(fusions), self._scores(rows), self.genders[rows])["final"]
        return final

    def _scores(self, rows: np.ndarray) -> Scores:
        return {name: values[rows] for name, values in self.scores.items()}


def score_for_each_calibration(
    scorer: BatchScorer, data: DataSet, trials: Trials, map_jobs: MapJobs
) -> tuple[dict[str, NewTrials], Reasons]:
    """By calibration. Where speakers with one pass-phrase have their own, each phrase is also enrolled by itself."""
    numbers = {speaker: number for number, speaker in enumerate(sorted(set(data.speakers.values())))}
    claimed = np.array([numbers[data.speaker_of(model)] for model in trials.models])[trials.model]
    actual = np.array([numbers.get(data.speakers.get(test, ""), -1) for test in trials.tests])[trials.test]
    genders = np.array([data.gender_of(model) for model in trials.models])[trials.model]

    def scored(enrolled: DataSet) -> tuple[NewTrials, Reasons]:
        scores, usable, reasons = scorer.score(enrolled, trials, map_jobs)
        kinds = np.where(usable & (trials.kind != NONTARGET), trials.kind, UNLABELLED)
        return NewTrials(scores, kinds, genders, claimed, actual), reasons

    first = LONE if LONE in scorer.model.calibrations else GENERAL
    new, reasons = scored(replace(data, pairs=True) if first == LONE else data)
    _check(new)
    phrases, result = Counter(map(data.pool_of, data.enroll)), {first: new}
    several = np.array([phrases[data.pool_of(model)] > 1 for model in trials.models])[trials.model]
    if first == LONE and not _fault(new.only(several)):
        result[GENERAL] = scored(data)[0].only(several)
    return result, reasons


def adapted_calibrations(old: Calibrations, new: Mapping[str, NewTrials]) -> Calibrations:
    """A calibration that the data has no trials for learns from the other's, since the conditions are the same."""
    return {name: new.get(name, next(iter(new.values()))).adapt(fusions) for name, fusions in old.items()}


def margin(rates: Mapping[str, ErrorRates], speakers: int, threshold: float) -> float:
    """How far to raise the threshold so that few sly impostors pass.

    Its limits fall with the root of the number of speakers, as the error of a fitted offset does.
    """
    needed = max(one.thresholds[np.argmax(one.errors["sly"] <= MAX_SLY_RATE)] for one in rates.values())
    return float(np.clip(needed - threshold, *MARGINS / speakers**0.5))


def _check(new: NewTrials) -> None:
    if fault := _fault(new):
        raise TdsvError(f"--calibrate: {fault}")


def _fault(new: NewTrials) -> str | None:
    if new.speakers < MIN_SPEAKERS:
        return f"{new.speakers} speakers have usable recordings to enrol and to test, where {MIN_SPEAKERS} are needed"
    if len(np.unique(new.claimed[new.kinds == SLY])) < MIN_SPEAKERS - 1:
        return "too few speakers say another's words, so impostors cannot be measured; have all say the same phrases"
    return None
