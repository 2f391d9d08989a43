"""Each kernel against a slow, obvious twin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sampled import all_paths, random_cases
from tdsv.errors import TdsvError
from tdsv.kernels import cholesky, gaussians, posteriors, products, scalars, subspaces, vectors, viterbi


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def test_exp_is_accurate_in_its_range_and_clamped_beyond():
    points = np.linspace(-80, 80, 4001, dtype=np.float32)
    assert_allclose([scalars.exp(x) for x in points], np.exp(points.astype(float)), rtol=1e-5)
    assert_allclose([scalars.exp(np.float32(x)) for x in (-np.inf, -500, 500)], np.exp([-80, -80, 80]), rtol=1e-5)


@random_cases(10)
def test_powers(rng):
    frames = normal(rng, rng.integers(0, 40), rng.integers(1, 20))
    assert_array_equal(gaussians.powers(frames), np.hstack([np.ones((len(frames), 1)), frames, frames**2]))


@random_cases(20)
def test_log_sums(rng):
    mixtures, size, frames = *rng.integers(1, 20, 2), rng.integers(50)
    densities = normal(rng, mixtures, size, frames) * np.float32(rng.choice([1, 100])) - 500
    loglikes = posteriors.log_sums(densities.reshape(mixtures * size, frames), mixtures)
    assert_allclose(loglikes, np.logaddexp.reduce(densities.astype(float), axis=1), atol=1e-4)


@random_cases(10)
def test_state_scores(rng):
    size, states = int(rng.integers(1, 5)), rng.integers(6, size=30)
    coefficients, rows = normal(rng, 6 * size, 19), normal(rng, 30, 19)
    expected = [coefficients.reshape(6, size, -1)[state] @ row for state, row in zip(states, rows, strict=True)]
    assert_allclose(gaussians.state_scores(coefficients, rows, states, size).T, expected, atol=1e-5)


@random_cases(60)
def test_best_components(rng):
    components, floor, most = (
        rng.integers(1, rng.choice([10, 200])),
        rng.choice([0, 0.05, 0.99]),
        int(rng.integers(1, 12)),
    )
    shares = rng.dirichlet(np.ones(components), rng.integers(50)).T
    loglikes, expected, found = rng.normal(-50, 10, shares.shape[1]), np.zeros_like(shares), np.zeros_like(shares)
    for frame, column in enumerate(shares.T):
        best, *others = np.argsort(-column)[:most]
        kept = [best, *(component for component in others if column[component] >= floor)]
        expected[kept, frame] = column[kept] / column[kept].sum()
    densities = (np.log(shares) + loglikes).astype(np.float32, order="C")
    component, frame, weight, loglike = posteriors.best_components(densities, floor, most)
    np.add.at(found, (component, frame), weight)
    untied = (np.diff(np.sort(densities, axis=0), axis=0)[-most:] > 0).all(axis=0)
    assert_allclose(found[:, untied], expected[:, untied], rtol=1e-4)
    assert_allclose(loglike, loglikes.sum(), rtol=1e-6)


@random_cases(60)
def test_best_gaussians(rng):
    components, dimension, count = rng.integers([1, 1, 0], [150, 40, 100])
    frames, means, floor = normal(rng, count, dimension), 3 * normal(rng, components, dimension), 0.025
    coefficients = np.column_stack([-np.vecdot(means, means) / 2, means, np.full_like(means, -0.5)])
    densities = coefficients.astype(float) @ gaussians.powers(frames).T
    shares = np.exp(densities - (loglikes := np.logaddexp.reduce(densities)))
    clear = (np.abs(shares / floor - 1) > 1e-3).all(axis=0)  # of the floor, where rounding would decide
    expected, found = shares * (shares >= np.minimum(floor, shares.max(axis=0))), np.zeros_like(shares)
    component, frame, weight, loglike = posteriors.best_gaussians(coefficients, frames, floor, int(components))
    np.add.at(found, (component, frame), weight)
    assert_allclose(found[:, clear], (expected / expected.sum(axis=0))[:, clear], rtol=1e-3)
    assert_allclose(loglike, loglikes.sum(), rtol=1e-5, atol=1e-4)


@random_cases(60)
def test_multiply_and_transpose(rng):
    rows, depth, columns = rng.integers([0, 0, 1], [40, 20, 100]).tolist()
    left, right, product = normal(rng, rows, depth), normal(rng, depth, columns), products.room(rows, columns)
    products.multiply(left, products.widened(right), product, columns)
    assert_allclose(product[:rows, :columns], left @ right, atol=1e-4)
    products.transpose(product, rows, columns, transposed := np.zeros((columns + 1, rows + 1), np.float32))
    assert_array_equal(transposed, np.pad(product[:rows, :columns].T, (0, 1)))


@random_cases(20)
def test_sum_by_cell(rng):
    count = rng.integers(0, 60)
    cell, frame, weight, rows = *rng.integers(20, size=(2, count)), normal(rng, count), normal(rng, 20, 7)
    expected = np.zeros((20, 7))
    np.add.at(expected, cell, weight[:, None] * rows[frame])
    found, visited = gaussians.sum_by_cell(cell, frame, weight, rows, 6), np.unique(cell)
    assert_array_equal(found[:, :2].T, np.divmod(visited, 6))
    assert_allclose(found[:, 2], np.bincount(cell, weight)[visited])
    assert_allclose(found[:, 3:], expected[visited], atol=1e-5)


@pytest.mark.parametrize(("cell", "frame", "weights"), [([0, -1], [0, 1], 2), ([0, 1], [0, 2], 2), ([0, 1], [0, 1], 1)])
def test_assignments_that_lead_outside_the_arrays_are_refused(cell, frame, weights):
    with pytest.raises(TdsvError, match="assignments"):
        gaussians.sum_by_cell(np.array(cell), np.array(frame), np.ones(weights, "f4"), np.ones((2, 3), "f4"), 2)


@random_cases(10)
def test_adapted_ratios(rng):
    sizes, mixtures = rng.permutation([0, 1, 40, gaussians.RUN, 600]), rng.integers(1, 40)
    component, frame = np.repeat(np.arange(5), sizes), rng.integers(50, size=sizes.sum())
    weight, rows, shifts = rng.random(len(frame), np.float32), normal(rng, len(frame), 4), normal(rng, 5, 4, mixtures)
    expected = np.zeros((50, mixtures))
    for i, c in enumerate(component):
        expected[frame[i]] += weight[i] * np.exp(rows[i] @ shifts[c])
    ratios = gaussians.adapted_ratios(np.cumsum([0, *sizes]), frame, weight, rows, shifts, 50)
    assert_allclose(ratios, expected, rtol=1e-4)


@random_cases(200)
def test_best_path_is_the_best_of_all_paths(rng):
    optional = rng.random(rng.integers(1, 6)) < 0.5
    optional[1:] &= ~optional[:-1]
    chain, frames = rng.integers(4, size=len(optional)), rng.integers(max(1, (~optional).sum()), 7)
    loglikes = rng.integers(-9, 0, (4, frames)).astype(np.float32)  # whole numbers, so that paths tie
    scores = {tuple(path): loglikes[chain[path], np.arange(frames)].sum() for path in all_paths(frames, optional)}
    assert scores[tuple(viterbi.best_path(loglikes, chain, optional))] == max(scores.values())


@random_cases(20)
def test_best_scores_are_the_best_of_all_paths(rng):
    first, states = int(rng.integers(2)), rng.integers(1, 4)
    bounds = np.cumsum([0, *rng.integers(1, 8, 3)])
    loglikes = normal(rng, bounds[-1], first + states, 5)
    for scores, own in zip(viterbi.best_scores(loglikes, first, bounds), np.split(loglikes, bounds[1:-1]), strict=True):
        totals = [own[np.arange(len(own)), first + path].sum(axis=0) for path in all_paths(len(own), [False] * states)]
        assert_allclose(scores, np.max([np.full(5, -np.inf), *totals], axis=0), atol=1e-5)


@random_cases(20)
def test_sparse_products(rng):
    component = np.sort(rng.choice([0, 2, 3], 12))  # components 1 and 4 have no cell
    dense = normal(rng, 12, 6) * (rng.random((12, 6)) < 0.4)
    cell, owner = np.nonzero(dense)
    bounds, starts = np.searchsorted(component, np.arange(6)), np.searchsorted(cell, np.arange(13))
    ties = subspaces.Ties(bounds, starts, owner.copy(), dense[cell, owner])
    dimension, rank = rng.integers(1, 40, 2)
    loadings, factors, values = normal(rng, 5, dimension, rank), normal(rng, 6, rank), normal(rng, 12, dimension)

    expanded = np.einsum("idr,io,or->id", loadings[component], dense, factors)
    projected = np.einsum("idr,io,id->or", loadings[component], dense, values)
    correlated = np.einsum("ic,id,io,or->cdr", np.eye(5)[component], values, dense, factors)
    assert_allclose(subspaces.expand(loadings.mT, ties, factors), expanded, atol=1e-4)
    assert_allclose(subspaces.project(loadings, ties, values, 6), projected, atol=1e-4)
    assert_allclose(subspaces.correlate(ties, values, factors), correlated, atol=1e-4)


@random_cases(40)
def test_cholesky_factors_and_what_follows_from_them(rng):
    rank = int(rng.integers(1, 70))
    roots, means, upper = normal(rng, 3, rank, rng.integers(2 * rank)), normal(rng, 3, rank), np.triu_indices(rank)
    precisions = roots.astype(float) @ roots.mT + np.eye(rank)
    triangles, covariances = (roots @ roots.mT)[:, *upper].copy(), np.linalg.inv(precisions)

    cholesky.factor_plus_identity(triangles, rank)
    assert_allclose(triangles, np.linalg.cholesky(precisions).mT[:, *upper], atol=1e-3)
    assert_allclose(cholesky.solve(triangles, means), np.vecdot(covariances, means[:, None]), atol=1e-4)
    matrices = normal(rng, 3, rank, width := rng.integers(1, 40))
    forms = (matrices.mT @ covariances @ matrices)[:, *np.triu_indices(width)]
    assert_allclose(cholesky.quadratic_forms(triangles, matrices), forms, atol=2e-3)
    cholesky.second_moments(triangles, means)
    assert_allclose(triangles, (covariances + means[:, :, None] * means[:, None])[:, *upper], atol=1e-4)


def test_a_matrix_that_is_not_finite_spoils_none_of_its_neighbours():
    triangles, means = np.ones((2, 20 * 21 // 2), np.float32), np.ones((2, 20), np.float32)
    triangles[0] = means[0] = np.nan
    cholesky.factor_plus_identity(triangles, 20)
    cholesky.second_moments(triangles, means)
    assert_allclose(triangles[1], (np.linalg.inv(1 + np.eye(20)) + 1)[np.triu_indices(20)], atol=1e-5)


@random_cases(10)
def test_standard_sums(rng):
    rows, means, scales, count = normal(rng, 9, 7), normal(rng, 3, 4), normal(rng, 3, 4), normal(rng, 9)
    order, component = rng.permutation(9), rng.integers(3, size=9)
    expected = (rows[order, 3:] - count[:, None] * means[component]) * scales[component]
    assert_allclose(subspaces.standard_sums(rows, order, component, count, means, scales), expected, atol=1e-5)


@random_cases(20)
def test_unit_vector(rng):
    held, centre, values = rng.random((3, 4)) < 0.3, normal(rng, 4, 5), normal(rng, 3, 4, 5)
    rows, vector = np.column_stack([*np.nonzero(held), np.ones(held.sum()), values[held]]).astype("f4"), 0 * centre
    for word in range(3):
        assert vectors.unit_vector(rows, word, centre, vector) == held[word].any()
        if held[word].any():
            expected = values[word] * held[word, :, None] - centre
            assert_allclose(vector, expected / np.linalg.norm(expected), atol=1e-6)


@pytest.mark.parametrize("row", [[0, 4, 1, 1, 1], [0, -1, 1, 1, 1], [0, 0, 1, 1]])
def test_factors_of_another_system_are_refused(row):
    with pytest.raises(TdsvError, match="do not fit"):
        vectors.unit_vector(np.float32([row]), 0, *np.zeros((2, 4, 2), np.float32))


@random_cases(10)
def test_jdb_side(rng):
    values, (mean, scales, weights), own = normal(rng, 3, 4, 5), normal(rng, 3, 4, 5), int(rng.integers(2))
    expected = np.dstack([standard := (values - mean) * scales, np.ones((3, 4, 2))])
    expected[..., 5 + own] = np.vecdot(standard**2, weights)
    assert_allclose(vectors.jdb_side(values, mean, scales, weights, own), expected, atol=1e-4)
