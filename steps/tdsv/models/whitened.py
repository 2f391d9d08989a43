"""Statistics in which each component's frames are white, and the channel's constant colouring is gone.

Normalising an utterance's mean also removes part of the voice, and depends on what was said. Here the features keep
their mean, and what is removed is the offset that all the visited components have in common.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tdsv.core.utterance import MAIN, TrainingData, Utterance
from tdsv.core.workload import batches, spread, sum_over
from tdsv.kernels.gaussians import transform_rows
from tdsv.models.aligner import BLOCK
from tdsv.models.gmm import Gmm
from tdsv.models.statistics import COMPONENT, COUNT, VALUES, Assignments, Collector, SenoneStatistics
from tdsv.parts import learned, setting

MAX_UTTERANCES = 3000
PRIOR_FRAMES = 50.0  # the shared covariance counts as so many frames, which steadies seldom visited components
CORRELATION_FLOOR = 0.01
OFFSET_RELEVANCE = 4.0  # a component with many more frames than this gets no larger say in the common offset


@dataclass
class WhitenedStatistics(Collector):
    """Frames of `frontend`, summed under the assignments of another collector, whose front end may differ."""

    posteriors: Collector = field(default_factory=SenoneStatistics)
    frontend: str = MAIN
    shrinkage: float = setting(0.1, 1e-3, 1)  # of each component's covariance, toward the shared one
    remove_offset: bool = True
    centres: np.ndarray = learned()  # (components, dimension)
    whiteners: np.ndarray = learned()  # (components, dimension, dimension)

    def train(self, training: TrainingData) -> None:
        self.posteriors.train(training)
        utterances, components = spread(training.utterances, MAX_UTTERANCES), len(self.posteriors.gmm.weights)
        sums = training.workload(utterances, 2 * BLOCK).sum(partial(self._scatter_block, components))
        counts = sums[:, :1, :1]
        means = sums[:, :1, 1:] / counts.clip(1e-6)
        scatters = sums[:, 1:, 1:] - counts * means.mT * means
        shared, identity = scatters.sum(axis=0) / counts.sum(), np.eye(means.shape[2])
        scales = (np.diag(shared) + 1e-12)[:, None] ** -0.5
        common = scales * _inverse_root(scales * shared * scales.T + CORRELATION_FLOOR * identity)
        own = (common.T @ scatters @ common + PRIOR_FRAMES * identity) / (counts + PRIOR_FRAMES)
        self.whiteners = (common @ _inverse_root((1 - self.shrinkage) * own + self.shrinkage * identity)).astype("f4")
        self.centres = means[:, 0].astype(np.float32)
        self.gmm = Gmm(self.posteriors.gmm.weights, np.zeros(self.centres.shape), np.ones(self.centres.shape))

    def assign(self, utterance: Utterance) -> Assignments:
        return self.posteriors.assign(utterance)

    def collect(self, utterance: Utterance) -> np.ndarray:
        rows = super().collect(utterance)
        component, counts = rows[:, COMPONENT].astype(np.int64), rows[:, COUNT, None]
        sums = transform_rows(rows[:, VALUES] - counts * self.centres[component], self.whiteners, component)
        if self.remove_offset and len(rows):
            shares = 1 / (counts[:, 0] + OFFSET_RELEVANCE)
            sums -= counts * (shares @ sums / (shares @ counts))
        rows[:, VALUES] = sums
        return rows

    def _scatter_block(self, components: int, utterances: Sequence[Utterance]) -> np.ndarray:
        return sum_over(partial(self._scatter, components), batches(utterances, 100))

    def _scatter(self, components: int, utterances: Sequence[Utterance]) -> np.ndarray:
        """(components, 1 + dimension, 1 + dimension): the weighted sums of [1, x] [1, x]'."""
        matrices, assigned = [item.frames(self.frontend) for item in utterances], [*map(self.assign, utterances)]
        starts = np.cumsum([0, *map(len, matrices[:-1])])
        frame = np.concatenate([own.frame + start for own, start in zip(assigned, starts, strict=True)])
        component = np.concatenate([own.cell for own in assigned]) % components
        roots, rows = np.sqrt(np.concatenate([own.weight for own in assigned])), np.vstack(matrices)
        rows = np.column_stack([np.ones(len(rows), np.float32), rows])
        members = np.split(np.argsort(component), np.cumsum(np.bincount(component, minlength=components))[:-1])
        weighted = (rows[frame[own]] * roots[own, None] for own in members)
        return np.array([block.T @ block for block in weighted], np.float64)


def _inverse_root(covariances: np.ndarray) -> np.ndarray:
    """The symmetric inverse square root. It adds no rotation, so the components' axes stay comparable."""
    values, vectors = np.linalg.eigh(covariances)
    return vectors / np.sqrt(values.clip(1e-6))[..., None, :] @ vectors.mT
