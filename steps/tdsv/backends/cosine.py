"""Cosine back ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tdsv.backends.base import Backend, Pairs, PairsOfWord
from tdsv.core.trial_blocks import trial_blocks
from tdsv.core.trials import Trials
from tdsv.core.workload import sum_over
from tdsv.models.repeats import unit
from tdsv.parts import learned, setting

MIN_WEIGHT = 0.05


@dataclass
class Cosine(Backend):
    """The vectors already have unit length."""

    def model_side(self, vectors: np.ndarray, word: int, folds: np.ndarray) -> np.ndarray:
        return vectors

    def test_side(self, vectors: np.ndarray) -> np.ndarray:
        return vectors


@dataclass
class WeightedCosine(Backend):
    """Weighs each component by how well a speaker's enrolment and tests agree there, on train.

    Each component's length is first drawn toward 1 by `compression`, so that a burst of noise cannot outvote the rest.
    """

    compression: float = setting(0.5, 0, 1)
    weights: np.ndarray = learned()  # (components,)

    def train(self, words: int, train: PairsOfWord, dev: PairsOfWord) -> None:
        cross, models, tests = sum_over(_agreement, (pairs for word in range(words) for pairs in train(word)))
        self.weights = (cross / np.sqrt(models * tests + 1e-30)).clip(MIN_WEIGHT).astype(np.float32)

    def model_side(self, vectors: np.ndarray, word: int, folds: np.ndarray) -> np.ndarray:
        return self.test_side(vectors)

    def test_side(self, vectors: np.ndarray) -> np.ndarray:
        squares = np.vecdot(vectors, vectors)
        scales = self.weights * (squares + np.float32(1e-12)) ** (-self.compression / 2)
        scales /= np.sqrt(np.vecdot(squares, scales**2))[:, None] + np.float32(1e-12)
        return vectors * scales[..., None]


def embedding_cosines(
    vectors: Mapping[str, np.ndarray],
    train: Sequence[str],
    takes: Mapping[str, Sequence[str]],
    trials: Trials,
    wanted: np.ndarray,
) -> np.ndarray:
    """For the wanted trials, of the test and the mean of the model's takes, about the mean of `train`'s vectors."""
    zero = np.zeros_like(next(iter(vectors.values())))
    centre = np.mean([unit(vectors[key]) for key in train] or [zero], axis=0)
    centred = {key: unit(unit(vector) - centre) for key, vector in vectors.items()}
    models = unit(np.stack([sum(centred.get(take, zero) for take in takes[key]) for key in trials.models]))
    tests, scores = np.stack([centred.get(key, zero) for key in trials.tests]), np.zeros(len(trials), np.float32)
    for block in trial_blocks(trials.model, trials.test, wanted, np.zeros(len(models))):
        scores[block.trials] = (models[block.models] @ tests[block.tests].T).ravel()[block.cells]
    return scores


def _agreement(pairs: Pairs) -> np.ndarray:
    """The sums m.t, m.m and t.t: (3, components), over the tests t, where m is the mean model of t's speaker."""
    paired = pairs.targets.T.astype(np.float32)
    models = np.tensordot(paired / paired.sum(axis=1, keepdims=True).clip(1), pairs.models, 1)
    tests = np.vecdot(pairs.tests, pairs.tests) * (paired.sum(axis=1, keepdims=True) > 0)
    return np.sum([np.vecdot(models, pairs.tests), np.vecdot(models, models) * (tests > 0), tests], axis=1, dtype=float)
