"""Products of a loading matrix (components, dimension, rank) with sparse statistics.

A cell is one visited component of one supervector. Cells bounds[c]:bounds[c + 1] belong to component c, so each
component takes one matrix product. Cell i is tied to factors[owner[j]] with weight[j], for each j in
starts[i]:starts[i + 1].
"""

from typing import NamedTuple

import numpy as np

from tdsv.kernels import kernel


class Ties(NamedTuple):
    bounds: np.ndarray
    starts: np.ndarray
    owner: np.ndarray
    weight: np.ndarray


@kernel
def _pooled(ties: Ties, component: int, factors: np.ndarray) -> np.ndarray:
    first, rank = ties.bounds[component], factors.shape[1]
    pooled = np.zeros((ties.bounds[component + 1] - first, rank), np.float32)
    for i in range(len(pooled)):
        total = pooled[i]
        for j in range(ties.starts[first + i], ties.starts[first + i + 1]):
            factor, weight = factors[ties.owner[j]], ties.weight[j]
            for r in range(rank):
                total[r] += weight * factor[r]
    return pooled


@kernel
def expand(loadings: np.ndarray, ties: Ties, factors: np.ndarray) -> np.ndarray:
    """(cells, dimension): the loadings times the weighted sum of each cell's factors."""
    values = np.empty((ties.bounds[-1], loadings.shape[1]), np.float32)
    for c in range(len(loadings)):
        if ties.bounds[c + 1] > ties.bounds[c]:
            np.dot(_pooled(ties, c, factors), loadings[c].T, values[ties.bounds[c] : ties.bounds[c + 1]])
    return values


@kernel
def project(loadings: np.ndarray, ties: Ties, values: np.ndarray, owners: int) -> np.ndarray:
    """(owners, rank): the transpose of `expand`."""
    rank = loadings.shape[2]
    factors = np.zeros((owners, rank), np.float32)
    for c in range(len(loadings)):
        first, last = ties.bounds[c], ties.bounds[c + 1]
        if last > first:
            projected = np.dot(values[first:last], loadings[c])
            for i in range(last - first):
                row = projected[i]
                for j in range(ties.starts[first + i], ties.starts[first + i + 1]):
                    total, weight = factors[ties.owner[j]], ties.weight[j]
                    for r in range(rank):
                        total[r] += weight * row[r]
    return factors


@kernel
def correlate(ties: Ties, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """(components, dimension, rank): the sum of each cell's values times its factors."""
    sums = np.zeros((len(ties.bounds) - 1, values.shape[1], factors.shape[1]), np.float32)
    for c in range(len(sums)):
        if ties.bounds[c + 1] > ties.bounds[c]:
            np.dot(values[ties.bounds[c] : ties.bounds[c + 1]].T, _pooled(ties, c, factors), sums[c])
    return sums


@kernel
def unpack_plus_identity(packed: np.ndarray, rank: int) -> np.ndarray:
    """(n, rank, rank) matrices whose lower triangles are I plus the rows of `packed`."""
    matrices = np.zeros((len(packed), rank, rank), np.float32)
    for n in range(len(packed)):
        for i in range(rank):
            row, source = matrices[n, i], packed[n, i * (i + 1) // 2 :]
            for j in range(i + 1):
                row[j] = source[j]
            row[i] += 1
    return matrices


@kernel
def pack_second_moments(covariances: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The lower triangles of covariance + mean mean', a row each."""
    count, rank = means.shape
    packed = np.empty((count, rank * (rank + 1) // 2), np.float32)
    for n in range(count):
        mean = means[n]
        for i in range(rank):
            row, target, scale = covariances[n, i], packed[n, i * (i + 1) // 2 :], mean[i]
            for j in range(i + 1):
                target[j] = row[j] + scale * mean[j]
    return packed


@kernel
def cholesky_solve(lowers: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Solve L L' x = target for each of lowers: (n, rank, rank) and targets: (n, rank)."""
    solutions = targets.copy()
    for n in range(len(lowers)):
        x = solutions[n]
        for i in range(len(x)):
            row, total = lowers[n, i], np.float32(0)
            for j in range(i):
                total += row[j] * x[j]
            x[i] = (x[i] - total) / row[i]
        for i in range(len(x) - 1, -1, -1):
            row = lowers[n, i]
            x[i] = value = x[i] / row[i]
            for j in range(i):
                x[j] -= value * row[j]
    return solutions
