"""Supervectors on their way to scoring. They are larger than the cache, so each is passed over once.

Against numpy, this saves about a quarter of stage 8 for digits with conf/paper.yaml.
"""

import numpy as np

from tdsv.errors import TdsvError
from tdsv.kernels import kernel

FOUND, ABSENT, MISFIT = range(3)


def unit_vector(rows: np.ndarray, word: int, centre: np.ndarray, vector: np.ndarray) -> bool:
    """Write a word's factors to vector: (components, dimension), centred and of unit length, if the rows hold it.

    A row is a word, a component, a count and values, and the rows are sorted by word.
    """
    found = _unit_vector(rows, word, centre, vector)
    if found == MISFIT:
        raise TdsvError("the factors do not fit the trained system; run from --stage 6")
    return found == FOUND


@kernel
def _unit_vector(rows: np.ndarray, word: int, centre: np.ndarray, vector: np.ndarray) -> int:
    first = 0
    while first < len(rows) and rows[first, 0] < word:
        first += 1
    if first == len(rows) or rows[first, 0] != word:
        return ABSENT
    flat, flat_centre, square = vector.flat, centre.flat, np.float32(0)
    for i in range(vector.size):
        flat[i] = -flat_centre[i]
    for row in rows[first:]:
        if row[0] != word:
            break
        if not (0 <= row[1] < len(vector) and len(row) == 3 + vector.shape[1]):
            return MISFIT
        target = vector[int(row[1])]
        for d in range(len(target)):
            target[d] += row[3 + d]
    for i in range(vector.size):
        square += flat[i] * flat[i]
    scale = np.float32(1) / (np.sqrt(square) + np.float32(1e-12))
    for i in range(vector.size):
        flat[i] *= scale
    return FOUND


def jdb_side(vectors: np.ndarray, mean: np.ndarray, scales: np.ndarray, weights: np.ndarray, own: int) -> np.ndarray:
    """Each component of (vectors - mean) * scales, then two ones, of which number `own` is its weighted square."""
    side = np.empty((*vectors.shape[:2], vectors.shape[2] + 2), np.float32)
    _jdb_side(vectors, mean, scales, weights, own, side)
    return side


@kernel
def _jdb_side(
    vectors: np.ndarray, mean: np.ndarray, scales: np.ndarray, weights: np.ndarray, own: int, side: np.ndarray
) -> None:
    count, components, dimension = vectors.shape
    for n in range(count):
        for c in range(components):
            row, square = side[n, c], np.float32(0)
            for d in range(dimension):
                row[d] = value = (vectors[n, c, d] - mean[c, d]) * scales[c, d]
                square += weights[c, d] * value * value
            row[dimension] = row[dimension + 1] = 1
            row[dimension + own] = square
