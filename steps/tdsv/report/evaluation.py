"""The rows of results.tsv: each score against each kind of imposture, by gender."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdsv.backends.metrics import (
    DCF08,
    DCF10,
    Detection,
    confusion,
    multiclass_cllr,
    multiclass_cllr_min,
    speaker_bootstrap,
)
from tdsv.core.trials import CLASSES, GENUINE, NONTARGET, PLAYBACK, UNLABELLED, Trials
from tdsv.data.sets import DataSet

Row = dict[str, str | int | float]
COLUMNS = (
    *("system", "set", "gender", "versus", "targets", "nontargets", "eer", "mindcf08", "mindcf10"),
    *("actdcf08", "actdcf10", "cllr", "miss", "false_accept", "eer_low", "eer_high", "mindcf08_low", "mindcf08_high"),
    *("multiclass_cllr", "multiclass_cllr_min", "speakers", "unusable", "speech", "warning"),
)
MIN_ERRORS, MIN_SPEAKERS = 30, 20  # below either, a figure is little more than a guess
MAX_RESAMPLED = 500_000  # nontarget trials; the spread between speakers dwarfs what more would change


@dataclass(frozen=True)
class Evaluation:
    """One set's labelled trials. `kept` and `usable` are booleans a trial."""

    name: str
    data: DataSet
    trials: Trials
    kept: np.ndarray
    usable: np.ndarray
    passphrase: bool
    threshold: float
    resamples: int

    def rows(self, system: str, scores: np.ndarray) -> Iterator[Row]:
        """For classes, each row judges the ratio of genuine to that row's imposture."""
        kind = self.trials.kind
        for gender, members in self._genders():
            targets, whole = np.flatnonzero(members & (kind == GENUINE)), self._multiclass(scores, members)
            for versus, (chosen, against) in self._conditions.items():
                if len(targets) and len(others := np.flatnonzero(members & chosen)):
                    row: Row = {"system": system, "set": self.name, "gender": gender, "versus": versus}
                    yield row | self._figures(scores, against, targets, others) | whole

    def confusions(self, loglikes: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        for gender, members in self._genders():
            if (rows := members & (self.trials.kind != NONTARGET)).any():
                yield gender, confusion(loglikes[rows], self.trials.kind[rows])

    def _genders(self) -> Iterator[tuple[str, np.ndarray]]:
        labelled = self.kept & (self.trials.kind != UNLABELLED)
        genders = np.array([self.data.gender_of(model) for model in self.trials.models])
        yield "all", labelled
        yield from ((gender, labelled & (genders == gender)[self.trials.model]) for gender in "mf" if gender in genders)

    @cached_property
    def _conditions(self) -> Mapping[str, tuple[np.ndarray, list[int]]]:
        """By `versus`: its trials, and the classes that they belong to."""
        kind = self.trials.kind
        if (kind == NONTARGET).any():
            return {"all": (kind > GENUINE, [1, 2, 3])}
        conditions = {name: (kind == number, [number]) for number, name in enumerate(CLASSES) if number != GENUINE}
        if self.passphrase:
            playback, enrolled = kind == PLAYBACK, self._says_an_enrolled_phrase()
            conditions["playback-enrolled"] = playback & enrolled, [PLAYBACK]
            conditions["playback-unenrolled"] = playback & ~enrolled, [PLAYBACK]
        return conditions

    def _says_an_enrolled_phrase(self) -> np.ndarray:
        data = self.data
        phrases = {(data.speaker_of(model), data.text.get(takes[0])) for model, takes in data.enroll.items()}
        return np.array([(data.speakers.get(key), data.text.get(key)) in phrases for key in self.trials.tests])[
            self.trials.test
        ]

    @cached_property
    def _speakers(self) -> tuple[np.ndarray, np.ndarray]:
        """A number for each model's speaker and each test's, or -1 where that is unknown."""
        numbers = {speaker: number for number, speaker in enumerate(sorted(set(self.data.speakers.values())))}
        claimed = [numbers[self.data.speaker_of(model)] for model in self.trials.models]
        return np.array(claimed), np.array(
            [numbers.get(self.data.speakers.get(key, ""), -1) for key in self.trials.tests]
        )

    def _figures(self, scores: np.ndarray, against: list[int], targets: np.ndarray, others: np.ndarray) -> Row:
        def ratios(rows: np.ndarray) -> np.ndarray:
            if scores.ndim == 1:
                return scores[rows]
            mixture = np.logaddexp.reduce([scores[rows, kind] for kind in against]) - np.float32(np.log(len(against)))
            return scores[rows, GENUINE] - mixture

        detection = Detection.of(ratios(targets), ratios(others))
        sample = others if len(others) <= MAX_RESAMPLED else np.random.default_rng(0).choice(others, MAX_RESAMPLED)
        rows = np.concatenate([targets, sample])
        claimed, actual = self._speakers[0][self.trials.model[rows]], self._speakers[1][self.trials.test[rows]]
        is_target, actual = np.arange(len(rows)) < len(targets), np.where(actual < 0, claimed, actual)
        intervals = speaker_bootstrap(ratios(rows), is_target, claimed, actual, self.resamples)
        miss, false_accept = detection.rates(np.float32(self.threshold))
        speakers, errors = (
            len(np.unique(claimed[is_target])),
            round(detection.eer / 100 * min(len(targets), len(others))),
        )
        doubts = [f"only {speakers} speakers"] * (speakers < MIN_SPEAKERS)
        doubts += [f"only {errors} errors at the EER"] * (errors < MIN_ERRORS)
        return {
            **{"targets": len(targets), "nontargets": len(others), "eer": detection.eer},
            **{"mindcf08": detection.min_dcf(DCF08), "mindcf10": detection.min_dcf(DCF10), "cllr": detection.cllr},
            **{"actdcf08": detection.actual_dcf(DCF08), "actdcf10": detection.actual_dcf(DCF10)},
            **{"miss": 100 * float(miss), "false_accept": 100 * float(false_accept)},
            **dict(
                zip(("eer_low", "eer_high", "mindcf08_low", "mindcf08_high"), intervals.ravel().tolist(), strict=True)
            ),
            **{"speakers": speakers, "warning": "; ".join(doubts)},
            "unusable": int(np.count_nonzero(~self.usable[targets]) + np.count_nonzero(~self.usable[others])),
        }

    def _multiclass(self, scores: np.ndarray, members: np.ndarray) -> Row:
        if scores.ndim == 1:
            return {}
        kinds = np.where(members & (self.trials.kind != NONTARGET), self.trials.kind, UNLABELLED)
        if not all((kinds == kind).any() for kind in range(len(CLASSES))):
            return {}
        return {
            "multiclass_cllr": multiclass_cllr(scores, kinds),
            "multiclass_cllr_min": multiclass_cllr_min(scores, kinds),
        }
