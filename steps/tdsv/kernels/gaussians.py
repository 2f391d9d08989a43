"""Gaussian log densities, and sums of frames under their posteriors.

Against numpy and scipy's sparse products, this saves about two fifths of stage 4 for digits.
"""

import numpy as np

from tdsv.errors import TdsvError
from tdsv.kernels import kernel
from tdsv.kernels.scalars import exp


@kernel
def powers(frames: np.ndarray) -> np.ndarray:
    """Rows [1, x, x squared]: a log density is linear in them, and their sums are EM's accumulators."""
    count, dimension = frames.shape
    rows = np.empty((count, 1 + 2 * dimension), np.float32)
    for t in range(count):
        frame, linear, square = frames[t], rows[t, 1:], rows[t, 1 + dimension :]
        rows[t, 0] = 1
        for d in range(dimension):
            linear[d] = frame[d]
            square[d] = frame[d] * frame[d]
    return rows


@kernel
def state_scores(coefficients: np.ndarray, rows: np.ndarray, states: np.ndarray, size: int) -> np.ndarray:
    """Log densities (size, frames) of each frame under the `size` components of its own state alone."""
    scores = np.empty((size, len(rows)), np.float32)
    for t in range(len(rows)):
        row = rows[t]
        for g in range(size):
            weights, total = coefficients[states[t] * size + g], np.float32(0)
            for k in range(len(row)):
                total += weights[k] * row[k]
            scores[g, t] = total
    return scores


@kernel
def add_by_cell(cell: np.ndarray, frame: np.ndarray, weight: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    """Add weight[i] * rows[frame[i]] into sums[cell[i]]."""
    for i in range(len(cell)):
        total, row, share = sums[cell[i]], rows[frame[i]], weight[i]
        for k in range(len(row)):
            total[k] += share * row[k]


@kernel
def sum_by_cell(cell: np.ndarray, frame: np.ndarray, weight: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """The cells that are visited, in order, their total weights, and what `add_by_cell` gives for them."""
    cells = 0
    for i in range(len(cell)):
        if not (len(cell) == len(frame) == len(weight) and cell[i] >= 0 and 0 <= frame[i] < len(rows)):
            raise TdsvError("a collector's assignments differ in length, or name a cell or frame that is not there")
        cells = max(cells, cell[i] + 1)
    place, visited, count = np.zeros(cells, np.int64), np.empty(len(cell), np.int64), 0
    for i in range(len(cell)):
        place[cell[i]] = 1
    for number in range(cells):
        if place[number]:
            place[number], visited[count] = count, number
            count += 1
    renumbered, weights = np.empty(len(cell), np.int64), np.zeros(count)
    for i in range(len(cell)):
        renumbered[i] = place[cell[i]]
        weights[renumbered[i]] += weight[i]
    sums = np.zeros((count, rows.shape[1]), np.float32)
    add_by_cell(renumbered, frame, weight, rows, sums)
    return visited[:count], weights, sums


@kernel
def standardised(
    frames: np.ndarray, frame: np.ndarray, component: np.ndarray, means: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Rows of frames[frame[i]] less the mean of component[i], times its scales, and then a 1."""
    rows = np.empty((len(frame), frames.shape[1] + 1), np.float32)
    for i in range(len(frame)):
        row, values, mean, scale = rows[i], frames[frame[i]], means[component[i]], scales[component[i]]
        for d in range(len(values)):
            row[d] = (values[d] - mean[d]) * scale[d]
        row[-1] = 1
    return rows


@kernel
def adapted_ratios(
    bounds: np.ndarray, frame: np.ndarray, weight: np.ndarray, rows: np.ndarray, shifts: np.ndarray, frames: int
) -> np.ndarray:
    """Likelihood ratios (frames, mixtures) of mean-adapted mixtures against the one they came from.

    Entries bounds[c]:bounds[c + 1] of frame, weight and rows belong to component c, and one product with
    shifts[c]: (width, mixtures) gives that component's log ratios under all mixtures.
    """
    ratios = np.zeros((frames, shifts.shape[2]), np.float32)
    for c in range(len(shifts)):
        for start in range(bounds[c], bounds[c + 1], 256):
            logs = np.dot(rows[start : min(start + 256, bounds[c + 1])], shifts[c])
            for i in range(len(logs)):
                total, row, share = ratios[frame[start + i]], logs[i], weight[start + i]
                for m in range(len(row)):
                    total[m] += share * exp(row[m])
    return ratios


@kernel
def transform_rows(rows: np.ndarray, matrices: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each row times its own one of the matrices: rows[i] @ matrices[chosen[i]]."""
    products = np.zeros((len(rows), matrices.shape[2]), np.float32)
    for i in range(len(rows)):
        total = products[i]
        for j in range(rows.shape[1]):
            value, line = rows[i, j], matrices[chosen[i], j]
            for k in range(len(line)):
                total[k] += value * line[k]
    return products
