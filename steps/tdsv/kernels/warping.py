"""Dynamic time warping with free ends.

A path takes one cell of every row. From row to row it advances one column, or none or two at a penalty.

Against numpy, this saves about half of stage 7 with the default pass-phrase settings.
"""

import numpy as np

from tdsv.kernels import kernel
from tdsv.kernels.lanes import LANES, larger, load, repeated, store

MARGIN = 2  # columns before the first, which no path enters
NEVER = np.float32(-1e30)


def _room(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """For similarities and for totals. The last lanes spill over to the right, from where no path comes back."""
    totals = np.zeros((rows + 1, MARGIN + columns + LANES), np.float32)
    totals[:, 0], totals[1:, 1] = NEVER, NEVER
    return np.zeros((rows, columns + LANES), np.float32), totals


@kernel
def _warp(
    similarity: np.ndarray, penalty: float, cells: np.ndarray, totals: np.ndarray, path: np.ndarray
) -> np.float32:
    """Write each row's column to `path`, and return that path's mean score a row."""
    (rows, columns), cost = similarity.shape, np.float32(penalty)
    for i in range(rows):
        for j in range(columns):
            cells[i, j] = similarity[i, j]
    for i in range(rows):
        for j in range(0, columns, LANES):
            skip, step, stay = load(totals, i, j), load(totals, i, j + 1), load(totals, i, j + MARGIN)
            store(totals, i + 1, j + MARGIN, load(cells, i, j) + larger(step, larger(stay, skip) - repeated(cost)))
    j = int(np.argmax(totals[rows, MARGIN : MARGIN + columns]))
    total = totals[rows, MARGIN + j]
    for i in range(rows - 1, -1, -1):
        path[i] = j
        skipped, stepped = totals[i, np.uint64(j)], totals[i, np.uint64(j + 1)]
        stayed = totals[i, np.uint64(j + MARGIN)]
        if stepped >= max(stayed, skipped) - cost:
            j -= 1
        elif skipped > stayed:
            j -= 2
    return total / np.float32(rows)


def best_path(similarity: np.ndarray, penalty: float) -> tuple[np.ndarray, float]:
    """Each row's column on the best path through (rows, columns), and the path's mean score a row."""
    path = np.empty(len(similarity), np.int64)
    return path, _warp(similarity, penalty, *_room(*similarity.shape), path)


@kernel
def _mean_product(rows: np.ndarray, columns: np.ndarray, path: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(rows)):
        row, column = rows[i], columns[path[i]]
        for d in range(len(row)):
            total += row[d] * column[d]
    return total / np.float32(len(rows))


def two_way_scores(
    similarity: np.ndarray, bounds: np.ndarray, models: np.ndarray, test: np.ndarray, penalty: float, spare: int
) -> np.ndarray:
    """(2, models): the best path's mean score, and the mean product of the `models` and `test` rows that it pairs.

    similarity: (model frames, test frames), of which model m owns rows bounds[m] to bounds[m + 1]. Each figure is
    the mean over two paths, one through all of the model's frames and one through all of the test's. The second may
    leave out `spare` frames that lie beyond the ends of the first, but takes no fewer frames than the model has.
    """
    longest, frames = (bounds[1:] - bounds[:-1]).max(), len(test)
    path, scores = np.empty(max(longest, frames), np.int64), np.empty((2, len(bounds) - 1), np.float32)
    rooms = *_room(longest, frames), *_room(frames, longest)
    _two_way_sums(similarity, bounds, models, test, penalty, spare, *rooms, path, scores)
    return scores / np.float32(2)


@kernel
def _two_way_sums(
    similarity: np.ndarray,
    bounds: np.ndarray,
    models: np.ndarray,
    test: np.ndarray,
    penalty: float,
    spare: int,
    cells: np.ndarray,
    totals: np.ndarray,
    turned_cells: np.ndarray,
    turned_totals: np.ndarray,
    path: np.ndarray,
    scores: np.ndarray,
) -> None:
    frames = len(test)
    for m in range(len(bounds) - 1):
        own, model = similarity[bounds[m] : bounds[m + 1]], models[bounds[m] : bounds[m + 1]]
        scores[0, m] = _warp(own, penalty, cells, totals, path)
        scores[1, m] = _mean_product(model, test, path)
        first, end = path[0], path[len(model) - 1] + 1
        size = min(frames, max(end - first, len(model), frames - spare))
        start = max(0, min(frames - size, (first + end - size) // 2))
        scores[0, m] += _warp(own.T[start : start + size], penalty, turned_cells, turned_totals, path)
        scores[1, m] += _mean_product(test[start : start + size], model, path)
