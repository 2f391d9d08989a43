"""Products of a loading matrix (components, dimension, rank) with sparse statistics.

A cell is one visited component of one supervector. Cells bounds[c]:bounds[c + 1] belong to component c, so each
component takes one matrix product. Cell i is tied to factors[owner[j]] with weight[j], for each j in
starts[i]:starts[i + 1].

Against numpy and scipy's sparse products, this saves an eighth or more of stage 5 with conf/paper.yaml.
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
def standard_sums(
    rows: np.ndarray, order: np.ndarray, component: np.ndarray, count: np.ndarray, means: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """The sums that end rows[order[i]], less count[i] times the mean of component[i], and times its scales."""
    sums = np.empty((len(order), means.shape[1]), np.float32)
    for i in range(len(order)):
        total, values, frames = sums[i], rows[order[i], rows.shape[1] - means.shape[1] :], count[i]
        mean, scale = means[component[i]], scales[component[i]]
        for d in range(len(total)):
            total[d] = (values[d] - frames * mean[d]) * scale[d]
    return sums
