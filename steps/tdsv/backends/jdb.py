"""The Joint Density Backend (digit paper, IV-A), and its fusion of components (IV-B)."""

from dataclasses import dataclass

import numpy as np

from tdsv.backends.base import FOLDS, Backend, Pairs, PairsOfWord
from tdsv.backends.logistic import balanced, fit_binary
from tdsv.core.threads import in_threads
from tdsv.core.workload import Accumulator, sum_over
from tdsv.errors import TdsvError
from tdsv.kernels.vectors import jdb_side
from tdsv.parts import learned, setting

MAX_CORRELATION = 0.98
MAX_EXAMPLES = 8000  # of each word and class, for component fusion


@dataclass
class _PairSums(Accumulator):
    """First and second order sums over same-speaker pairs of an enrolment vector e and a test vector t."""

    pairs: int
    e: np.ndarray
    t: np.ndarray
    ee: np.ndarray
    tt: np.ndarray
    et: np.ndarray


@dataclass(frozen=True)
class _Standardiser:
    """Centres one side, and maps it to coordinates of unit variance: by a matrix, or by a scale a coordinate."""

    mean: np.ndarray
    transform: np.ndarray

    def side(self, vectors: np.ndarray, correlations: np.ndarray, own: int) -> np.ndarray:
        """The standardised vectors, with two more columns.

        Column `own` holds the part of the log-likelihood ratio that depends on this side alone, and the other holds 1.
        The inner product of a model's side with a test's is then the whole ratio.
        """
        weights = -0.5 * correlations**2 / (1 - correlations**2)
        if len(self.mean) > 1:
            return jdb_side(vectors, self.mean, self.transform, weights, own)
        rotated = (vectors - self.mean)[:, 0] @ self.transform
        return jdb_side(rotated[:, None], np.zeros_like(weights), np.ones_like(weights), weights, own)


@dataclass
class Jdb(Backend):
    """A Gaussian on same-speaker pairs (equation 8), against the same with its sides independent (equation 9).

    Blocks are full for vectors of one component (y), and diagonal otherwise (z). Both are stored in canonical
    coordinates, where C_ee and C_tt are I, and C_et is a diagonal of correlations. `shrinkage` draws variances and
    correlations toward their averages.
    """

    shrinkage: float = setting(0.5, 1e-4, 1)
    enrolment: _Standardiser = learned()
    test: _Standardiser = learned()
    correlations: np.ndarray = learned()  # (components, dimension)

    def train(self, words: int, train: PairsOfWord, dev: PairsOfWord) -> None:
        sums = sum_over(_pair_sums, (pairs for word in range(words) for pairs in train(word)))
        if not sums.pairs:
            raise TdsvError("train: no speaker has an enrolment and a test from another session to train JDB on")
        e, t = sums.e / sums.pairs, sums.t / sums.pairs
        product = np.outer if len(e) == 1 else np.multiply
        blocks = [
            total / sums.pairs - product(a, b) for total, a, b in ((sums.ee, e, e), (sums.tt, t, t), (sums.et, e, t))
        ]
        to_e, to_t, correlations = (self._canonical if len(e) == 1 else self._diagonal)(*blocks)
        self.enrolment = _Standardiser(e.astype(np.float32), to_e.astype(np.float32))
        self.test = _Standardiser(t.astype(np.float32), to_t.astype(np.float32))
        self.correlations = correlations.clip(0, MAX_CORRELATION).astype(np.float32)

    def model_side(self, vectors: np.ndarray, word: int, folds: np.ndarray) -> np.ndarray:
        side, rho = self.enrolment.side(vectors, self.correlations, own=0), self.correlations
        side[..., :-2] *= rho / (1 - rho**2)
        side[..., -2] -= 0.5 * np.log1p(-(rho**2)).sum(axis=1)
        return side

    def test_side(self, vectors: np.ndarray) -> np.ndarray:
        return self.test.side(vectors, self.correlations, own=1)

    def _diagonal(self, ee: np.ndarray, tt: np.ndarray, et: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ee, tt, et = ((1 - self.shrinkage) * block + self.shrinkage * block.mean(axis=0) for block in (ee, tt, et))
        return ee**-0.5, tt**-0.5, et / np.sqrt(ee * tt)

    def _canonical(self, ee: np.ndarray, tt: np.ndarray, et: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ee, tt, et = (
            (1 - self.shrinkage) * block + self.shrinkage * np.diag(block).mean() * np.eye(len(block))
            for block in (ee, tt, et)
        )
        whiten_e, whiten_t = (np.linalg.inv(np.linalg.cholesky(block)).T for block in (ee, tt))
        left, correlations, right = np.linalg.svd(whiten_e.T @ et @ whiten_t)
        return whiten_e @ left, whiten_t @ right.T, correlations[None]


@dataclass
class FusedJdb(Jdb):
    """Weighs each component's ratio by word (equation 11), by L2 logistic regression on dev.

    Dev's own models get weights that were trained without their fold of speakers, so dev's scores stay honest.
    """

    regularisation: float = setting(0.03, 1e-6)
    weights: np.ndarray = learned()  # (words, FOLDS + 1, components + 1), the last being the bias

    def train(self, words: int, train: PairsOfWord, dev: PairsOfWord) -> None:
        super().train(words, train, dev)
        self.weights = np.stack(in_threads(lambda word: self._word_weights(word, dev), range(words))).astype(np.float32)

    def model_side(self, vectors: np.ndarray, word: int, folds: np.ndarray) -> np.ndarray:
        side, weights = super().model_side(vectors, word, folds), self.weights[word, folds]
        side *= weights[:, :-1, None]
        side[:, 0, -2] += weights[:, -1]
        return side

    def _word_weights(self, word: int, dev: PairsOfWord) -> np.ndarray:
        equal = np.append(np.ones(len(self.correlations)), 0)
        examples = [self._examples(word, pairs) for pairs in dev(word)]
        if not examples:
            return np.tile(equal, (FOLDS + 1, 1))
        ratios, is_target, folds = map(np.concatenate, zip(*examples, strict=True))
        chosen = np.concatenate([_sample(is_target == label, MAX_EXAMPLES) for label in (False, True)])
        kept = [chosen[(folds[chosen] != fold).all(axis=1)] for fold in range(FOLDS + 1)]
        return np.stack(
            [self._fit(ratios[rows], is_target[rows]) if len(set(is_target[rows])) == 2 else equal for rows in kept]
        )

    def _examples(self, word: int, pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The component ratios of each trial, whether it is a target, and the folds of its two speakers."""
        models, tests = Jdb.model_side(self, pairs.models, word, pairs.model_folds), self.test_side(pairs.tests)
        ratios = models.transpose(1, 0, 2) @ tests.transpose(1, 2, 0)
        chosen = np.concatenate(
            [_sample(kind.ravel(), MAX_EXAMPLES // 2) for kind in (pairs.targets, pairs.nontargets)]
        )
        model, test = np.unravel_index(chosen, pairs.targets.shape)
        folds = np.column_stack([pairs.model_folds[model], pairs.test_folds[test]])
        return ratios[:, model, test].T, pairs.targets[model, test], folds

    def _fit(self, ratios: np.ndarray, is_target: np.ndarray) -> np.ndarray:
        """Weights are drawn toward the best equal ones, and rerotated in units of those."""
        weights, components = balanced(is_target.astype(int)), ratios.shape[1]
        totals = ratios.sum(axis=1, keepdims=True)
        unit = 1 / (totals.std() + 1e-9)
        scale = unit * max(fit_binary(totals * unit, is_target, weights, 1e-3 * np.eye(1), np.ones(1))[0], 0.1)
        penalty = self.regularisation * np.eye(components)
        fitted = fit_binary(ratios * np.float32(scale), is_target, weights, penalty, np.ones(components))
        return np.append(fitted[:-1], fitted[-1] / scale)


def _sample(mask: np.ndarray, limit: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(mask))[:limit])


def _pair_sums(pairs: Pairs) -> _PairSums:
    e, t, paired = pairs.models, pairs.tests, pairs.targets.astype(np.float32)
    per_model, per_test, partners = paired.sum(axis=1), paired.sum(axis=0), np.tensordot(paired, t, 1)

    def products(weights: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a[:, 0].T * weights) @ b[:, 0] if a.shape[1] == 1 else np.tensordot(weights, a * b, 1)

    sums = (
        np.tensordot(per_model, e, 1),
        partners.sum(axis=0),
        products(per_model, e, e),
        products(per_test, t, t),
        products(np.ones_like(per_model), e, partners),
    )
    return _PairSums(int(pairs.targets.sum()), *sums)
