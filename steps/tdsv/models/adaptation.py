"""Mixtures whose means alone are adapted from a UBM, scored many at a time.

Such a mixture is kept as its *shifts* (components, dimension): how far each mean moved, in standard deviations.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tdsv.kernels.gaussians import adapted_ratios, standardised
from tdsv.models.gmm import Gmm


def shifts_of(adapted: Gmm, ubm: Gmm) -> np.ndarray:
    return ((adapted.means - ubm.means) / np.sqrt(ubm.variances)).astype(np.float32)


def shifted(ubm: Gmm, shifts: np.ndarray) -> Gmm:
    return replace(ubm, means=ubm.means + shifts * np.sqrt(ubm.variances))


def stack_shifts(shifts: np.ndarray) -> np.ndarray:
    """From (mixtures, components, dimension) to the (components, dimension + 1, mixtures) that scoring multiplies."""
    halves = -0.5 * np.einsum("mcd,mcd->mc", shifts, shifts)
    return np.ascontiguousarray(np.dstack([shifts, halves]).transpose(1, 2, 0))


@dataclass(frozen=True)
class GaussianSelection:
    """The UBM's best components for each frame of some tests. It is computed once, and serves every model."""

    utterance_bounds: np.ndarray
    component_bounds: np.ndarray
    frame: np.ndarray
    weight: np.ndarray
    rows: np.ndarray  # each listed frame, standardised by its component, then a 1

    @classmethod
    def of(cls, ubm: Gmm, utterances: Sequence[np.ndarray], top: int) -> "GaussianSelection":
        frames = np.concatenate(utterances)
        component, frame, weight, _ = ubm.posteriors(frames, 0, top)
        order = np.argsort(component.astype(np.int16), kind="stable")
        component, frame, weight = component[order], frame[order], weight[order]
        bounds = np.searchsorted(component, np.arange(ubm.size + 1))
        means, scales = ubm.means.astype(np.float32), (ubm.variances**-0.5).astype(np.float32)
        standard = standardised(frames, frame, component, means, scales)
        return cls(np.cumsum([0, *map(len, utterances)]), bounds, frame, weight, standard)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.utterance_bounds)

    def log_ratios(self, stacked: np.ndarray) -> np.ndarray:
        """(frames, mixtures): log-likelihood ratios of `stack_shifts` mixtures against the UBM."""
        frames = self.utterance_bounds[-1]
        ratios = adapted_ratios(self.component_bounds, self.frame, self.weight, self.rows, stacked, frames)
        return np.log(ratios, out=ratios)

    def means(self, values: np.ndarray) -> np.ndarray:
        """(utterances, mixtures): the average of (frames, mixtures) values over each utterance."""
        return np.stack([run.mean(axis=0) for run in np.split(values, self.utterance_bounds[1:-1])])
