"""Cuts a trial list into blocks of models by tests, since a system scores a whole block in one matrix product."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

MAX_MODELS, MIN_MODELS, MAX_TESTS = 256, 4, 256
MIN_DENSITY = 1 / 8  # a block with a smaller share of trials is split, so that sparse lists stay cheap


@dataclass(frozen=True)
class TrialBlock:
    """The block's rows are `models`, and its columns `tests`. Trial `trials[i]` is cell `cells[i]`, counted by rows."""

    models: np.ndarray
    tests: np.ndarray
    trials: np.ndarray
    cells: np.ndarray


def trial_blocks(
    model: np.ndarray, test: np.ndarray, wanted: np.ndarray, group: np.ndarray, by_tests: bool = False
) -> Iterator[TrialBlock]:
    """Cover the trials where `wanted` is true. `group` has a value for each model, and no block mixes two values.

    Two blocks have the same models or none in common. With `by_tests`, that holds for the tests of a group instead.
    """
    for value in np.unique(group):
        rows = np.flatnonzero(wanted & (group == value)[model]).astype(np.int32)
        if len(rows):
            yield from map(_transposed, _cover(test, model, rows)) if by_tests else _cover(model, test, rows)


def _cover(model: np.ndarray, test: np.ndarray, rows: np.ndarray) -> Iterator[TrialBlock]:
    (models, row), (tests, column) = renumbered(model[rows]), renumbered(test[rows])
    sparse = len(rows) < MIN_DENSITY * len(models) * len(tests)
    if len(models) > (MIN_MODELS if sparse else MAX_MODELS):
        first_half = row < len(models) // 2
        del row, column
        yield from _cover(model, test, rows[first_half])
        yield from _cover(model, test, rows[~first_half])
        return
    run = (column // MAX_TESTS).astype(np.min_scalar_type(len(tests) // MAX_TESTS))
    for number, inside in enumerate(np.split(np.argsort(run, kind="stable"), np.cumsum(np.bincount(run))[:-1])):
        side = tests[number * MAX_TESTS : (number + 1) * MAX_TESTS]
        yield TrialBlock(
            models, side, rows[inside], (row[inside] * len(side) + column[inside] % MAX_TESTS).astype(np.uint16)
        )


def _transposed(block: TrialBlock) -> TrialBlock:
    row, column = np.divmod(block.cells, len(block.tests))
    return TrialBlock(block.tests, block.models, block.trials, column * len(block.models) + row)


def renumbered(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same as np.unique(numbers, return_inverse=True), but without the cost of a sort."""
    present = np.bincount(numbers) > 0
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[numbers]
