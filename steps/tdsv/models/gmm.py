"""Gaussian mixtures with diagonal covariances: a single mixture, or one for each state of an HMM.

Densities are computed from a frame's *powers* [1, x, x^2], since a log density is linear in them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdsv.core.workload import Accumulator
from tdsv.kernels.gaussians import add_by_cell, powers, state_scores
from tdsv.kernels.posteriors import Kept, best_components, best_gaussians, log_sums

ALL = slice(None)
CHUNK = 512  # frames at a time, so that densities stay in cache
VARIANCE_FLOOR = 0.01  # of the variance of all frames
MIN_COUNT = 3.0  # a component with fewer frames keeps its old parameters
MIN_POSTERIOR = 1e-6  # the E-step drops smaller posteriors, which are many but weigh next to nothing


class Posteriors(NamedTuple):
    """Frame frame[i] lies in component[i] with weight[i]. `loglike` is that of all the frames."""

    component: np.ndarray
    frame: np.ndarray
    weight: np.ndarray
    loglike: float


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
        """The number of components in each state."""
        return len(self.weights) // self.states

    @cached_property
    def coefficients(self) -> np.ndarray:
        """Weighted log densities are these times `powers(frames)`."""
        scaled = self.means / self.variances
        constant = np.log(self.weights) - 0.5 * (np.log(2 * np.pi * self.variances) + self.means * scaled).sum(axis=1)
        return np.column_stack([constant, scaled, -0.5 / self.variances]).astype(np.float32)

    def densities(self, rows: np.ndarray, states: np.ndarray | slice = ALL) -> np.ndarray:
        """Weighted log densities (components, frames) of the given states, from the frames' powers."""
        return self.coefficients.reshape(self.states, -1)[states].reshape(-1, rows.shape[1]) @ rows.T

    def loglikes(self, frames: np.ndarray, states: np.ndarray | slice = ALL) -> np.ndarray:
        """(states, frames)"""
        densities = (self.densities(rows, states) for rows in chunked_powers(frames))
        return np.hstack([log_sums(run, len(run) // self.size) if self.size > 1 else run for run in densities])

    def posteriors(
        self, frames: np.ndarray, floor: float, top: int | None = None, temperature: float = 1
    ) -> Posteriors:
        """For each frame, the `top` best components whose posteriors reach `floor`. The very best is always kept."""
        coefficients = self.coefficients if temperature == 1 else self.coefficients / np.float32(temperature)
        return _joined(
            [best_gaussians(coefficients, run, float(floor), top or len(coefficients)) for run in chunks(frames)]
        )

    def aligned_posteriors(self, rows: np.ndarray, states: np.ndarray, floor: float) -> Posteriors:
        """The posteriors among the components of each frame's given state, from the frames' powers."""
        own = pruned([state_scores(self.coefficients, rows, states, self.size)], floor)
        return own._replace(component=states[own.frame] * self.size + own.component)

    def e_step(self, utterances: Iterable[np.ndarray]) -> Moments:
        """The E-step of one mixture, on matrices of frames."""
        all_powers = (rows for frames in utterances for rows in chunked_powers(frames))
        return self._moments((rows, pruned([self.densities(rows)], MIN_POSTERIOR)) for rows in all_powers)

    def e_step_aligned(self, utterances: Iterable[tuple[np.ndarray, np.ndarray]]) -> Moments:
        """The E-step, on pairs of frames and their states."""
        pairs = ((powers(frames), states) for frames, states in utterances)
        return self._moments((rows, self.aligned_posteriors(rows, states, MIN_POSTERIOR)) for rows, states in pairs)

    def _moments(self, assigned: Iterable[tuple[np.ndarray, Posteriors]]) -> Moments:
        moments = Moments(np.zeros(self.coefficients.shape))
        for rows, (component, frame, weight, loglike) in assigned:
            add_by_cell(component, frame, weight, rows, moments.sums)
            moments.loglike += loglike
        return moments

    def m_step(self, moments: Moments, variance_prior: float = 0.0) -> "Gmm":
        """The M-step. `variance_prior` frames' worth of the average variance steadies small components."""
        counts, total = moments.counts[:, None], moments.counts.sum()
        overall = moments.second.sum(axis=0) / total - (moments.first.sum(axis=0) / total) ** 2
        seen = counts >= MIN_COUNT
        means = np.where(seen, moments.first / counts.clip(MIN_COUNT), self.means)
        scatter = (moments.second - counts * means**2) * seen
        variances = (scatter + variance_prior * scatter.sum(axis=0) / total) / (counts + variance_prior).clip(1e-9)
        variances = np.maximum(np.where(seen, variances, self.variances), VARIANCE_FLOOR * overall + 1e-10)
        weights = moments.counts.reshape(self.states, -1) + 1e-3
        return Gmm((weights / weights.sum(axis=1, keepdims=True)).ravel(), means, variances, self.states)

    def adapt_means(self, moments: Moments, relevance: float) -> "Gmm":
        """Mean-only MAP, with this mixture as the prior."""
        return replace(self, means=(moments.first + relevance * self.means) / (moments.counts[:, None] + relevance))

    def split(self, size: int) -> "Gmm":
        """Split each state's heaviest components in two, until it has `size` components or all have been split."""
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


def chunks(values: np.ndarray) -> Iterator[np.ndarray]:
    """The rows, in chunks that fit the processor's cache."""
    return (values[start : start + CHUNK] for start in range(0, max(len(values), 1), CHUNK))


def chunked_powers(frames: np.ndarray) -> Iterator[np.ndarray]:
    return map(powers, chunks(frames))


def pruned(densities: Iterable[np.ndarray], floor: float) -> Posteriors:
    """Posteriors without the small ones, from the log densities (components, frames) of the frames' `chunks`."""
    return _joined([best_components(run, float(floor), len(run)) for run in densities])


def _joined(parts: list[Kept]) -> Posteriors:
    """From the posteriors of each of the frames' `chunks`."""
    if len(parts) == 1:
        return Posteriors(*parts[0])
    components, frames, weights, loglikes = zip(*parts, strict=True)
    frame = np.concatenate([own + number * CHUNK for number, own in enumerate(frames)])
    return Posteriors(np.concatenate(components), frame, np.concatenate(weights), sum(loglikes))
