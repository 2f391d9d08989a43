"""Trials are cut into rectangles, and work into blocks, with nothing lost or done twice."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sampled import random_cases, seeded
from tdsv.core.threads import THREADS, in_threads
from tdsv.core.trial_blocks import MAX_MODELS, MAX_TESTS, MIN_DENSITY, trial_blocks
from tdsv.core.workload import Workload, batches, spread


def checked_tiles(model, test, wanted, group, by_tests=False):
    found = list(trial_blocks(model, test, wanted, group, by_tests))
    assert_array_equal(np.sort(np.concatenate([[], *(tile.trials for tile in found)])), np.flatnonzero(wanted))
    for tile in found:
        row, column = np.divmod(tile.cells.astype(int), len(tile.tests))
        assert_array_equal([tile.models[row], tile.tests[column]], [model[tile.trials], test[tile.trials]])
        assert len(set(group[tile.models])) == 1
        assert len(tile.models) <= MAX_MODELS and len(tile.tests) <= MAX_TESTS
    return found


def area(model, test):
    found = checked_tiles(model, test, np.ones(len(model), bool), np.zeros(model.max() + 1))
    return sum(len(tile.models) * len(tile.tests) for tile in found)


@random_cases(40)
def test_tiles_cover_each_wanted_trial_once(rng):
    models, tests, trials = (rng.choice(sizes) for sizes in ([1, 7, 300], [1, 257, 900], [1, 50, 20_000]))
    model, test = rng.integers(models, size=trials, dtype="i4"), rng.integers(tests, size=trials, dtype="i4")
    wanted, group = rng.random(trials) < rng.choice([0, 0.7, 1]), rng.choice(["m", "f"], models)
    checked_tiles(model, test, wanted, group)
    sides = {(group[tile.models[0]], *tile.tests) for tile in checked_tiles(model, test, wanted, group, by_tests=True)}
    extracted = [(side[0], key) for side in sides for key in side[1:]]
    assert len(extracted) == len(set(extracted))


@pytest.mark.parametrize(("models", "tests"), [(MAX_MODELS, MAX_TESTS), (600, 300), (1, 257 * MAX_TESTS)])
def test_a_full_list_wastes_nothing(models, tests):
    assert area(*np.divmod(np.arange(models * tests), tests)) == models * tests


def test_a_sparse_list_stays_sparse():
    model, test = np.random.default_rng(0).integers(2000, size=(2, 10_000))
    assert area(model, test) <= len(model) / MIN_DENSITY


@seeded(100)
@given(st.integers(0, 60), st.integers(1, 20))
def test_batches_and_spread(count, most):
    items = list(range(count))
    runs, chosen = batches(items, most), spread(items, most)
    assert [item for run in runs for item in run] == items
    assert len(runs) == np.ceil(count / most)
    assert all(count // len(runs) <= len(run) <= most for run in runs)
    assert len(set(chosen)) == min(count, most)
    assert (np.diff([*chosen, count]) <= np.ceil(count / most)).all()


@pytest.mark.parametrize("jobs", [1, 3, 7])
def test_results_do_not_depend_on_the_number_of_jobs(jobs):
    workload = Workload(range(7), lambda function, blocks: [function(blocks[job::jobs]) for job in range(jobs)])
    assert workload.map(str) == list("0123456")
    assert workload.sum(lambda block: 2**block) == 127


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_keep_the_order_and_pass_errors_on(monkeypatch, threads):
    monkeypatch.setenv(THREADS, str(threads))
    assert in_threads(str, range(7)) == list("0123456")
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda number: 1 / number, [2, 0, 1])
