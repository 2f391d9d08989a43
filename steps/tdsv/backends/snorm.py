"""Symmetric score normalisation (digit paper, IV-C): the mean of z-norm and t-norm."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np

from tdsv.parts import setting

Words = tuple[int, ...]
MIN_DEVIATION = 1e-6
RIDGE = 0.05  # on each word's effect, which a cohort of few strings leaves undetermined


@dataclass(frozen=True)
class ScoreNorm:
    """Type II matches z-norm's cohort to the test's string. Cohorts are by gender where genders are given."""

    kind: Literal["none", "I", "II"] = "II"
    by_gender: bool = True
    most_models: int = setting(300, 2)
    most_tests: int = setting(3000, 2)
    least_same_string: int = setting(30, 2)

    def normalised(
        self,
        raw: np.ndarray,
        test_moments: np.ndarray,
        cohort_scores: np.ndarray,
        cohort_strings: Sequence[Words],
        strings: Sequence[Words],
        model: np.ndarray,
        test: np.ndarray,
    ) -> np.ndarray:
        """The mean of z-norm and t-norm of each trial's raw score. The next two methods describe the arguments."""
        moments = self.model_moments(cohort_scores, cohort_strings, strings, model, test), test_moments[:, test]
        z_norm, t_norm = ((raw - mean) / deviation.clip(MIN_DEVIATION) for mean, deviation in moments)
        return ((z_norm + t_norm) / 2).astype(np.float32)

    def test_moments(self, cohort_scores: np.ndarray) -> np.ndarray:
        """t-norm's mean and deviation (2, tests), from the cohort models' scores: (models, tests)."""
        return np.stack([cohort_scores.mean(axis=0), cohort_scores.std(axis=0)])

    def model_moments(
        self,
        cohort_scores: np.ndarray,
        cohort_strings: Sequence[Words],
        strings: Sequence[Words],
        model: np.ndarray,
        test: np.ndarray,
    ) -> np.ndarray:
        """z-norm's mean and deviation (2, trials), from scores against the cohort's tests: (models, cohort tests).

        Trial i is of model[i] and strings[test[i]]. Where too few cohort tests say that string, its mean is put
        together from each word's effect on the model's cohort scores. Least squares finds those effects, which
        serves global systems too, and its residual gives a deviation that counts the words' correlation.
        """
        if self.kind == "I" or not any(cohort_strings):
            return self.test_moments(cohort_scores.T)[:, model]
        design = _design([*cohort_strings, *strings])
        design -= design[: len(cohort_strings)].mean(axis=0)
        known, wanted = np.split(design, [len(cohort_strings)])
        average = cohort_scores.mean(axis=1, keepdims=True, dtype=np.float64)
        effects = np.linalg.solve(
            known.T @ known + RIDGE * np.eye(known.shape[1]), known.T @ (cohort_scores - average).T
        )
        means = average[model, 0] + sum(
            effect[model] * share[test] for effect, share in zip(effects, wanted.T, strict=True)
        )
        moments = np.stack([means, (cohort_scores - (known @ effects).T).std(axis=1)[model]])

        counts = Counter(cohort_strings)
        for string in {string for string in strings if counts[string] >= self.least_same_string}:
            cohort, tests = (np.array([one == string for one in side]) for side in (cohort_strings, strings))
            moments[:, tests[test]] = self.test_moments(cohort_scores[:, cohort].T)[:, model[tests[test]]]
        return moments


def _design(strings: Sequence[Words]) -> np.ndarray:
    """The regression's inputs. Each string's row holds the log of its length, and each word's share of it."""
    lengths = np.fromiter(map(len, strings), int)
    words = np.fromiter(chain.from_iterable(strings), int)
    shares = np.zeros((len(strings), words.max() + 1))
    np.add.at(shares, (np.repeat(np.arange(len(strings)), lengths), words), np.repeat(1 / lengths, lengths))
    return np.column_stack([np.log(lengths), shares])
