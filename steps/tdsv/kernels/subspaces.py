"""Products of a loading matrix (components, dimension, rank) with sparse statistics.

A cell is one visited component of one supervector. Cells bounds[c]:bounds[c + 1] belong to component c, so each
component takes one matrix product. Cell i is tied to factors[owner[j]] with weight[j], for each j in
starts[i]:starts[i + 1].

Against numpy and scipy's sparse products, this saves an eighth or more of stage 5 with conf/paper.yaml.
"""

from typing import NamedTuple

import numpy as np

from tdsv.kernels import kernel
from tdsv.kernels.products import copy_corner, multiply, room, widened


class Ties(NamedTuple):
    bounds: np.ndarray
    starts: np.ndarray
    owner: np.ndarray
    weight: np.ndarray

    def room(self, columns: int) -> np.ndarray:
        """For a row for each cell of any one component."""
        return room((self.bounds[1:] - self.bounds[:-1]).max(), columns)


@kernel
def _pool(starts: np.ndarray, owner: np.ndarray, weight: np.ndarray, factors: np.ndarray, pooled: np.ndarray) -> None:
    """Write the weighted sum of each cell's factors, for the cells that `starts` bounds."""
    for i in range(len(starts) - 1):
        total = pooled[i]
        total.fill(0)
        for j in range(starts[i], starts[i + 1]):
            factor, share = factors[owner[j]], weight[j]
            for r in range(len(factor)):
                total[r] += share * factor[r]


def expand(transposed: np.ndarray, ties: Ties, factors: np.ndarray) -> np.ndarray:
    """(cells, dimension): the loadings times the weighted sum of each cell's factors.

    transposed: (components, rank, dimension)
    """
    _, rank, dimension = transposed.shape
    values = np.empty((ties.bounds[-1], dimension), np.float32)
    _expand(widened(transposed), *ties, factors, ties.room(rank), ties.room(dimension), values)
    return values


@kernel
def _expand(
    transposed: np.ndarray,
    bounds: np.ndarray,
    starts: np.ndarray,
    owner: np.ndarray,
    weight: np.ndarray,
    factors: np.ndarray,
    pooled: np.ndarray,
    product: np.ndarray,
    values: np.ndarray,
) -> None:
    for c in range(len(transposed)):
        first, last = bounds[c], bounds[c + 1]
        _pool(starts[first : last + 1], owner, weight, factors, pooled)
        multiply(pooled[: last - first, : factors.shape[1]], transposed[c], product, values.shape[1])
        copy_corner(product, values[first:last])


def project(loadings: np.ndarray, ties: Ties, values: np.ndarray, owners: int) -> np.ndarray:
    """(owners, rank): the transpose of `expand`."""
    factors = np.zeros((owners, loadings.shape[2]), np.float32)
    _project(widened(loadings), *ties, values, ties.room(loadings.shape[2]), factors)
    return factors


@kernel
def _project(
    loadings: np.ndarray,
    bounds: np.ndarray,
    starts: np.ndarray,
    owner: np.ndarray,
    weight: np.ndarray,
    values: np.ndarray,
    product: np.ndarray,
    factors: np.ndarray,
) -> None:
    for c in range(len(loadings)):
        first, last = bounds[c], bounds[c + 1]
        multiply(values[first:last], loadings[c], product, factors.shape[1])
        for i in range(first, last):
            row = product[i - first]
            for j in range(starts[i], starts[i + 1]):
                total, share = factors[owner[j]], weight[j]
                for r in range(len(total)):
                    total[r] += share * row[r]


def correlate(ties: Ties, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """(components, dimension, rank): the sum of each cell's values times its factors."""
    sums = np.empty((len(ties.bounds) - 1, values.shape[1], factors.shape[1]), np.float32)
    _correlate(*ties, values, factors, ties.room(factors.shape[1]), room(*sums.shape[1:]), sums)
    return sums


@kernel
def _correlate(
    bounds: np.ndarray,
    starts: np.ndarray,
    owner: np.ndarray,
    weight: np.ndarray,
    values: np.ndarray,
    factors: np.ndarray,
    pooled: np.ndarray,
    product: np.ndarray,
    sums: np.ndarray,
) -> None:
    for c in range(len(sums)):
        first, last = bounds[c], bounds[c + 1]
        _pool(starts[first : last + 1], owner, weight, factors, pooled)
        multiply(values[first:last].T, pooled, product, factors.shape[1])
        copy_corner(product, sums[c])


def standard_sums(
    rows: np.ndarray, order: np.ndarray, component: np.ndarray, count: np.ndarray, means: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """The sums that end rows[order[i]], less count[i] times the mean of component[i], and times its scales."""
    sums = np.empty((len(order), means.shape[1]), np.float32)
    _standard_sums(rows, order, component, count, means, scales, sums)
    return sums


@kernel
def _standard_sums(
    rows: np.ndarray,
    order: np.ndarray,
    component: np.ndarray,
    count: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    sums: np.ndarray,
) -> None:
    for i in range(len(order)):
        total, values, frames = sums[i], rows[order[i], rows.shape[1] - means.shape[1] :], count[i]
        mean, scale = means[component[i]], scales[component[i]]
        for d in range(len(total)):
            total[d] = (values[d] - frames * mean[d]) * scale[d]
