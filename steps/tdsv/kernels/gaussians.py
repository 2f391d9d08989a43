"""Gaussian log densities, and sums of frames under their posteriors.

Against numpy and scipy's sparse products, this saves about two fifths of stage 4 for digits.
"""

import numpy as np

from tdsv.errors import TdsvError
from tdsv.kernels import kernel
from tdsv.kernels.products import multiply, room, widened
from tdsv.kernels.scalars import exp

RUN = 252  # rows in one product, so that it stays in cache


def powers(frames: np.ndarray) -> np.ndarray:
    """Rows [1, x, x squared]: a log density is linear in them, and their sums are EM's accumulators."""
    _powers(frames, rows := np.empty((len(frames), 1 + 2 * frames.shape[1]), np.float32))
    return rows


@kernel
def _powers(frames: np.ndarray, rows: np.ndarray) -> None:
    count, dimension = frames.shape
    for t in range(count):
        frame, linear, square = frames[t], rows[t, 1:], rows[t, 1 + dimension :]
        rows[t, 0] = 1
        for d in range(dimension):
            linear[d] = frame[d]
            square[d] = frame[d] * frame[d]


def state_scores(coefficients: np.ndarray, rows: np.ndarray, states: np.ndarray, size: int) -> np.ndarray:
    """Log densities (size, frames) of each frame under the `size` components of its own state alone."""
    _state_scores(coefficients, rows, states, scores := np.empty((size, len(rows)), np.float32))
    return scores


@kernel
def _state_scores(coefficients: np.ndarray, rows: np.ndarray, states: np.ndarray, scores: np.ndarray) -> None:
    size = len(scores)
    for t in range(len(rows)):
        row = rows[t]
        for g in range(size):
            weights, total = coefficients[states[t] * size + g], np.float32(0)
            for k in range(len(row)):
                total += weights[k] * row[k]
            scores[g, t] = total


@kernel
def add_by_cell(cell: np.ndarray, frame: np.ndarray, weight: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    """Add weight[i] * rows[frame[i]] into the last columns of sums[cell[i]]."""
    for i in range(len(cell)):
        total, row, share = sums[cell[i], sums.shape[1] - rows.shape[1] :], rows[frame[i]], weight[i]
        for k in range(len(row)):
            total[k] += share * row[k]


def sum_by_cell(cell: np.ndarray, frame: np.ndarray, weight: np.ndarray, rows: np.ndarray, size: int) -> np.ndarray:
    """A row for each visited cell, in order: divmod(cell, size), its total weight, and what `add_by_cell` gives it."""
    cells = _cell_count(cell, frame, len(rows)) if len(cell) == len(frame) == len(weight) else -1
    if cells < 0:
        raise TdsvError("a collector's assignments differ in length, or name a cell or frame that is not there")
    sums = np.empty((min(int(cells), len(cell)), 3 + rows.shape[1]), np.float32)
    scratch = np.zeros(int(cells), np.int64), np.zeros(len(sums)), np.empty(len(cell), np.int64)
    return sums[: int(_sum_by_cell(cell, frame, weight, rows, size, *scratch, sums))].copy()


@kernel
def _cell_count(cell: np.ndarray, frame: np.ndarray, frames: int) -> int:
    """One more than the highest cell, or -1 if a cell or frame is out of range."""
    cells = 0
    for i in range(len(cell)):
        if not (cell[i] >= 0 and 0 <= frame[i] < frames):
            return -1
        cells = max(cells, cell[i] + 1)
    return cells


@kernel
def _sum_by_cell(
    cell: np.ndarray,
    frame: np.ndarray,
    weight: np.ndarray,
    rows: np.ndarray,
    size: int,
    places: np.ndarray,
    weights: np.ndarray,
    renumbered: np.ndarray,
    sums: np.ndarray,
) -> int:
    count = 0
    for i in range(len(cell)):
        places[cell[i]] = 1
    for number in range(len(places)):
        if places[number]:
            sums[count].fill(0)
            sums[count, 0], sums[count, 1] = divmod(number, size)
            places[number], count = count, count + 1
    for i in range(len(cell)):
        renumbered[i] = places[cell[i]]
        weights[renumbered[i]] += weight[i]
    for place in range(count):
        sums[place, 2] = weights[place]
    add_by_cell(renumbered, frame, weight, rows, sums)
    return count


def standardised(
    frames: np.ndarray, frame: np.ndarray, component: np.ndarray, means: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Rows of frames[frame[i]] less the mean of component[i], times its scales, and then a 1."""
    rows = np.empty((len(frame), frames.shape[1] + 1), np.float32)
    _standardise(frames, frame, component, means, scales, rows)
    return rows


@kernel
def _standardise(
    frames: np.ndarray,
    frame: np.ndarray,
    component: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    rows: np.ndarray,
) -> None:
    for i in range(len(frame)):
        row, values, mean, scale = rows[i], frames[frame[i]], means[component[i]], scales[component[i]]
        for d in range(len(values)):
            row[d] = (values[d] - mean[d]) * scale[d]
        row[-1] = 1


def adapted_ratios(
    bounds: np.ndarray, frame: np.ndarray, weight: np.ndarray, rows: np.ndarray, shifts: np.ndarray, frames: int
) -> np.ndarray:
    """Likelihood ratios (frames, mixtures) of mean-adapted mixtures against the one they came from.

    Entries bounds[c]:bounds[c + 1] of frame, weight and rows belong to component c, and one product with
    shifts[c]: (width, mixtures) gives that component's log ratios under all mixtures.
    """
    ratios = np.zeros((frames, shifts.shape[2]), np.float32)
    _add_ratios(bounds, frame, weight, rows, widened(shifts), room(RUN, shifts.shape[2]), ratios)
    return ratios


@kernel
def _add_ratios(
    bounds: np.ndarray,
    frame: np.ndarray,
    weight: np.ndarray,
    rows: np.ndarray,
    shifts: np.ndarray,
    logs: np.ndarray,
    ratios: np.ndarray,
) -> None:
    for c in range(len(shifts)):
        for start in range(bounds[c], bounds[c + 1], RUN):
            stop = min(start + RUN, bounds[c + 1])
            multiply(rows[start:stop], shifts[c], logs, ratios.shape[1])
            for i in range(start, stop):
                total, row, share = ratios[frame[i]], logs[i - start], weight[i]
                for m in range(len(total)):
                    total[m] += share * exp(row[m])


def transform_rows(rows: np.ndarray, matrices: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each row times its own one of the matrices: rows[i] @ matrices[chosen[i]]."""
    _transform_rows(rows, matrices, chosen, products := np.zeros((len(rows), matrices.shape[2]), np.float32))
    return products


@kernel
def _transform_rows(rows: np.ndarray, matrices: np.ndarray, chosen: np.ndarray, products: np.ndarray) -> None:
    for i in range(len(rows)):
        total = products[i]
        for j in range(rows.shape[1]):
            value, line = rows[i, j], matrices[chosen[i], j]
            for k in range(len(line)):
                total[k] += value * line[k]
