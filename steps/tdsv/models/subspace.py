"""A factor loading matrix, JFA's U or V, in units of the UBM's standard deviations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from tdsv.kernels.subspaces import Ties, correlate, pack_second_moments, unpack_plus_identity
from tdsv.workload import Accumulator

RIDGE = 1e-3  # keeps the M-step solvable for components that nothing visits


@dataclass
class SubspaceSums(Accumulator):
    """Symmetric matrices are packed: the rows of the lower triangle, end to end."""

    cross: np.ndarray  # (components, dimension, rank): residual statistics times E[x]
    weighted: np.ndarray  # (components, packed): counts times E[x x']
    second: np.ndarray  # (packed,): E[x x']
    factors: int


@dataclass(frozen=True)
class Subspace:
    """loadings: (components, dimension, rank)"""

    loadings: np.ndarray

    @classmethod
    def random(cls, shape: tuple[int, ...], rank: int, seed: int) -> "Subspace":
        noise = np.random.default_rng(seed).standard_normal((*shape, rank), np.float32)
        return cls(noise * np.float32(0.2 / np.sqrt(rank)))

    @property
    def rank(self) -> int:
        return self.loadings.shape[2]

    @cached_property
    def _grams(self) -> np.ndarray:
        lower = np.flatnonzero(np.tri(self.rank))
        return np.stack([(block.T @ block).take(lower) for block in self.loadings])

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {"loadings": self.loadings}  # the cache is quicker to compute than to send to a job

    def precisions(self, counts: np.ndarray) -> np.ndarray:
        """Lower Cholesky factors of I + sum of N_c U_c' U_c, for counts: (factors, components)."""
        lowers = unpack_plus_identity(counts @ self._grams, self.rank)
        for matrix in lowers:
            lapack.spotrf(matrix.T, overwrite_a=True, clean=False)
        return lowers

    def expect(
        self, counts: np.ndarray, precisions: np.ndarray, means: np.ndarray, ties: Ties, residuals: np.ndarray
    ) -> SubspaceSums:
        """Accumulators from the factors' posteriors. `precisions` is overwritten."""
        for matrix in precisions:
            lapack.spotri(matrix.T, overwrite_c=True)
        second = pack_second_moments(precisions, means)
        return SubspaceSums(
            correlate(ties, residuals, means).astype(np.float64),
            (counts.T @ second).astype(np.float64),
            second.sum(axis=0, dtype=np.float64),
            len(means),
        )

    def maximise(self, sums: SubspaceSums) -> "Subspace":
        """The M-step, then minimum divergence: rescale so that the factors' second moment is the identity."""
        rank, loadings = self.rank, np.empty_like(self.loadings)
        matrix, lower = np.zeros((rank, rank)), np.flatnonzero(np.tri(rank))
        matrix.put(lower, sums.second / sums.factors)
        scale = np.linalg.cholesky(matrix)
        for component, (weighted, cross) in enumerate(zip(sums.weighted, sums.cross, strict=True)):
            matrix.put(lower, weighted)
            loadings[component] = lapack.dposv(matrix.T + RIDGE * np.eye(rank), cross.T)[1].T @ scale
        return Subspace(loadings)
