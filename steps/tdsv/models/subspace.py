"""A factor loading matrix, JFA's U or V, in units of the UBM's standard deviations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdsv.core.threads import in_threads
from tdsv.core.workload import Accumulator
from tdsv.kernels.cholesky import factor_plus_identity, second_moments
from tdsv.kernels.subspaces import Ties, correlate

RIDGE = 1e-3  # keeps the M-step solvable for components that nothing visits


@dataclass
class SubspaceSums(Accumulator):
    """Symmetric matrices are packed: the rows of the upper triangle, end to end."""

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
    def transposed(self) -> np.ndarray:
        """(components, rank, dimension)"""
        return np.ascontiguousarray(self.loadings.mT)

    @cached_property
    def _grams(self) -> np.ndarray:
        """U_c' U_c for each component c, packed."""
        upper = _upper_cells(self.rank)
        grams = np.empty((len(self.loadings), len(upper)), np.float32)
        for block, gram in zip(self.loadings, grams, strict=True):
            (block.T @ block).take(upper, out=gram, mode="clip")  # the default mode copies
        return grams

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {"loadings": self.loadings}  # a job computes `_grams` sooner than it would receive them

    def precisions(self, counts: np.ndarray, explained: np.ndarray | None = None) -> np.ndarray:
        """Posterior precisions I + U' N U - explained, as packed Cholesky factors. counts: (factors, components)."""
        triangles = counts @ self._grams
        if explained is not None:
            triangles -= explained
        factor_plus_identity(triangles, self.rank)
        return triangles

    def e_step(
        self, counts: np.ndarray, precisions: np.ndarray, means: np.ndarray, ties: Ties, residuals: np.ndarray
    ) -> SubspaceSums:
        """Accumulators from the factors' posteriors. `precisions` is overwritten."""
        second_moments(precisions, means)
        cross, second = correlate(ties, residuals, means), precisions.sum(axis=0, dtype=np.float64)
        return SubspaceSums(cross, counts.T @ precisions, second, len(means))

    def m_step(self, sums: SubspaceSums) -> "Subspace":
        """Solve U_c (sum of N_c E[x x']) = sum of F_c E[x]' for each component.

        The minimum-divergence step follows: it rescales U so that the factors' second moment is the identity.
        """
        from scipy.linalg import lapack

        rank = self.rank
        matrix, upper = np.zeros((rank, rank)), _upper_cells(rank)
        matrix.put(upper, sums.second / sums.factors)
        scale = np.linalg.cholesky(matrix.T)

        def solve(weighted: np.ndarray, cross: np.ndarray) -> np.ndarray:
            own = np.zeros(rank * rank)
            own[upper] = weighted
            own[:: rank + 1] += RIDGE
            solution = lapack.dposv(own.reshape(rank, rank).T, cross.T, lower=True, overwrite_a=True)[1]
            return (solution.T @ scale).astype(self.loadings.dtype)

        return Subspace(np.stack(in_threads(lambda c: solve(sums.weighted[c], sums.cross[c]), range(len(sums.cross)))))


def _upper_cells(rank: int) -> np.ndarray:
    """Where the upper triangle lies in a flattened square matrix."""
    return np.flatnonzero(np.tri(rank).T)
