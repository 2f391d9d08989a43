"""Dynamic time warping with free ends.

A path takes one cell of every row. From row to row it advances one column, or none or two at a penalty.
"""

import numpy as np

from tdsv.kernels import kernel

MARGIN = 2  # columns before the first, which no path enters
NEVER = np.float32(-1e30)


@kernel
def _warp(similarity: np.ndarray, penalty: np.float32, room: np.ndarray, path: np.ndarray) -> np.float32:
    """Write each row's column to `path`, and return that path's total."""
    rows, columns = similarity.shape
    totals = room[: (rows + 1) * (MARGIN + columns)].reshape(rows + 1, MARGIN + columns)
    totals[0, :], totals[:, 0], totals[:, 1] = 0, NEVER, NEVER
    totals[0, 1] = 0
    for i in range(rows):
        skip, step, stay, after = totals[i], totals[i, 1:], totals[i, 2:], totals[i + 1, MARGIN:]
        for j in range(columns):
            after[j] = similarity[i, j] + max(step[j], max(stay[j], skip[j]) - penalty)
    j = int(np.argmax(totals[rows, MARGIN:])) + MARGIN
    total = totals[rows, j]
    for i in range(rows - 1, -1, -1):
        path[i] = j - MARGIN
        if totals[i, j - 1] >= max(totals[i, j], totals[i, j - 2]) - penalty:
            j -= 1
        elif totals[i, j - 2] > totals[i, j]:
            j -= 2
    return total


@kernel
def best_path(similarity: np.ndarray, penalty: float) -> tuple[np.ndarray, float]:
    """Each row's column on the best path through (rows, columns), and the path's mean score a row."""
    rows, columns = similarity.shape
    room, path = np.empty((rows + 1) * (MARGIN + columns), np.float32), np.empty(rows, np.int64)
    return path, _warp(similarity, np.float32(penalty), room, path) / rows


@kernel
def _mean_product(rows: np.ndarray, columns: np.ndarray, path: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(rows)):
        row, column = rows[i], columns[path[i]]
        for d in range(len(row)):
            total += row[d] * column[d]
    return total / np.float32(len(rows))


@kernel
def two_way_scores(
    similarity: np.ndarray, bounds: np.ndarray, models: np.ndarray, test: np.ndarray, penalty: float
) -> np.ndarray:
    """(2, models): the best path's mean score, and the mean product of the `models` and `test` rows that it pairs.

    similarity: (model frames, test frames), of which model m owns rows bounds[m] to bounds[m + 1]. Each figure is
    the mean over two paths, one through all of the model's frames and one through all of the test's.
    """
    longest, frames = (bounds[1:] - bounds[:-1]).max(), len(test)
    room, turning = np.empty((longest + MARGIN) * (frames + MARGIN), np.float32), np.empty(longest * frames, np.float32)
    path, scores = np.empty(max(longest, frames), np.int64), np.empty((2, len(bounds) - 1), np.float32)
    for m in range(len(bounds) - 1):
        own, model = similarity[bounds[m] : bounds[m + 1]], models[bounds[m] : bounds[m + 1]]
        turned = turning[: own.size].reshape(frames, len(own))
        for j in range(frames):
            for i in range(len(own)):
                turned[j, i] = own[i, j]
        scores[0, m] = _warp(own, np.float32(penalty), room, path) / len(own)
        scores[1, m] = _mean_product(model, test, path)
        scores[0, m] += _warp(turned, np.float32(penalty), room, path) / frames
        scores[1, m] += _mean_product(test, model, path)
    return scores / np.float32(2)
