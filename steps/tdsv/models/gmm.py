"""Gaussian mixtures with diagonal covariances: one, or one a state."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdsv.kernels.gaussians import powers, softmax, state_scores, sum_by_cell
from tdsv.workload import Accumulator, sum_over

ALL = slice(None)
TILE = 512  # frames at a time, so that densities stay in cache
VARIANCE_FLOOR = 0.01  # of the variance of all frames
LEAST_COUNT = 3.0  # frames below which a component keeps its parameters


@dataclass
class Moments(Accumulator):
    """sums: (components, 1 + 2 * dimension), each component's count and first and second order sums."""

    sums: np.ndarray
    loglike: float = 0.0

    @property
    def counts(self) -> np.ndarray:
        return self.sums[:, 0]

    @property
    def first(self) -> np.ndarray:
        return np.hsplit(self.sums[:, 1:], 2)[0]

    @property
    def second(self) -> np.ndarray:
        return np.hsplit(self.sums[:, 1:], 2)[1]

    @property
    def loglike_per_frame(self) -> float:
        return float(self.loglike / self.counts.sum())


@dataclass(frozen=True)
class Gmm:
    """weights: (components,); means, variances: (components, dimension).

    With several `states`, each owns an equal run of the components, whose weights sum to one.
    """

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    states: int = 1

    @classmethod
    def flat(cls, dimension: int, states: int = 1) -> "Gmm":
        """One standard normal a state: the start of training."""
        return cls(np.ones(states), np.zeros((states, dimension)), np.ones((states, dimension)), states)

    @property
    def size(self) -> int:
        """Components a state."""
        return len(self.weights) // self.states

    @cached_property
    def coefficients(self) -> np.ndarray:
        """Weighted log densities are these times `powers(frames)`."""
        scaled = self.means / self.variances
        constant = np.log(self.weights) - 0.5 * (np.log(2 * np.pi * self.variances) + self.means * scaled).sum(axis=1)
        return np.column_stack([constant, scaled, -0.5 / self.variances]).astype(np.float32)

    def posteriors(self, rows: np.ndarray, states: np.ndarray | slice = ALL) -> tuple[np.ndarray, np.ndarray]:
        """Posteriors within each state (components, frames) and log-likelihoods (states, frames) of `powers` rows."""
        width = rows.shape[1]
        scores = self.coefficients.reshape(self.states, -1)[states].reshape(-1, width) @ rows.T
        peaks, totals = softmax(scores.reshape(len(scores) // self.size, self.size, len(rows)))
        return scores, peaks + np.log(totals)

    def loglikes(self, frames: np.ndarray, states: np.ndarray | slice = ALL) -> np.ndarray:
        """(states, frames)"""
        return np.hstack([self.posteriors(rows, states)[1] for rows in tiles(frames)])

    def aligned_posteriors(self, rows: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Posteriors (size, frames) and log-likelihoods (frames,) within each frame's given state."""
        scores = state_scores(self.coefficients, rows, states, self.size)
        peaks, totals = softmax(scores[None])
        return scores, (peaks + np.log(totals))[0]

    def expect(self, frames: np.ndarray) -> Moments:
        """The E-step of one mixture."""

        def expect_tile(rows: np.ndarray) -> Moments:
            posteriors, loglikes = self.posteriors(rows)
            return Moments((posteriors @ rows).astype(np.float64), float(loglikes.sum(dtype=np.float64)))

        return sum_over(expect_tile, tiles(frames))

    def expect_aligned(self, frames: np.ndarray, states: np.ndarray) -> Moments:
        """The E-step, given each frame's state."""
        rows = powers(frames)
        posteriors, loglikes = self.aligned_posteriors(rows, states)
        component = (states * self.size + np.arange(self.size)[:, None]).ravel()
        visited, values = sum_by_cell(component, np.tile(np.arange(len(rows)), self.size), posteriors.ravel(), rows)
        sums = np.zeros((len(self.weights), rows.shape[1]))
        sums[visited] = values
        return Moments(sums, float(loglikes.sum(dtype=np.float64)))

    def maximise(self, moments: Moments, variance_prior: float = 0.0) -> "Gmm":
        """The M-step. `variance_prior` frames' worth of the average variance steadies small components."""
        counts, total = moments.counts[:, None], moments.counts.sum()
        overall = moments.second.sum(axis=0) / total - (moments.first.sum(axis=0) / total) ** 2
        seen = counts >= LEAST_COUNT
        means = np.where(seen, moments.first / counts.clip(LEAST_COUNT), self.means)
        scatter = (moments.second - counts * means**2) * seen
        variances = (scatter + variance_prior * scatter.sum(axis=0) / total) / (counts + variance_prior).clip(1e-9)
        variances = np.maximum(np.where(seen, variances, self.variances), VARIANCE_FLOOR * overall + 1e-10)
        weights = moments.counts.reshape(self.states, -1) + 1e-3
        return Gmm((weights / weights.sum(axis=1, keepdims=True)).ravel(), means, variances, self.states)

    def adapt_means(self, moments: Moments, relevance: float) -> "Gmm":
        """Mean-only MAP, with this mixture as the prior."""
        return replace(self, means=(moments.first + relevance * self.means) / (moments.counts[:, None] + relevance))

    def split(self, size: int) -> "Gmm":
        """Halve each state's heaviest components, until it has `size` or twice what it had."""
        weights = self.weights.reshape(self.states, -1).copy()
        means, variances = (array.reshape(*weights.shape, -1).copy() for array in (self.means, self.variances))
        heaviest = np.arange(self.states)[:, None], np.argsort(-weights, kind="stable")[:, : size - self.size]
        deviations = np.sqrt(variances[heaviest])
        step = 0.2 * deviations * np.random.default_rng(self.size).standard_normal(deviations.shape)
        weights[heaviest] /= 2
        means[heaviest] -= step
        return Gmm(
            np.hstack([weights, weights[heaviest]]).ravel(),
            np.hstack([means, means[heaviest] + 2 * step]).reshape(-1, means.shape[2]),
            np.hstack([variances, variances[heaviest]]).reshape(-1, means.shape[2]),
            self.states,
        )


def tiles(frames: np.ndarray) -> Iterator[np.ndarray]:
    """`powers` of the frames, a cacheful at a time."""
    return (powers(frames[start : start + TILE]) for start in range(0, max(len(frames), 1), TILE))
