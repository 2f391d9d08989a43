"""Supervectors on their way to scoring. They are larger than the cache, so each is passed over once.

Against numpy, this saves about a quarter of stage 8 for digits with conf/paper.yaml.
"""

import numpy as np

from tdsv.errors import TdsvError
from tdsv.kernels import kernel


@kernel
def unit_vector(rows: np.ndarray, word: int, centre: np.ndarray, vector: np.ndarray) -> bool:
    """Write a word's factors to vector: (components, dimension), centred and of unit length, if the rows hold it.

    A row is a word, a component, a count and values, and the rows are sorted by word.
    """
    first = 0
    while first < len(rows) and rows[first, 0] < word:
        first += 1
    if first == len(rows) or rows[first, 0] != word:
        return False
    flat, flat_centre, square = vector.reshape(-1), centre.reshape(-1), np.float32(0)
    for i in range(len(flat)):
        flat[i] = -flat_centre[i]
    for row in rows[first:]:
        if row[0] != word:
            break
        if not (0 <= row[1] < len(vector) and len(row) == 3 + vector.shape[1]):
            raise TdsvError("the factors do not fit the trained system; run from --stage 6")
        target = vector[int(row[1])]
        for d in range(len(target)):
            target[d] += row[3 + d]
    for i in range(len(flat)):
        square += flat[i] * flat[i]
    scale = np.float32(1) / (np.sqrt(square) + np.float32(1e-12))
    for i in range(len(flat)):
        flat[i] *= scale
    return True


@kernel
def jdb_side(vectors: np.ndarray, mean: np.ndarray, scales: np.ndarray, weights: np.ndarray, own: int) -> np.ndarray:
    """Each component of (vectors - mean) * scales, then two ones, of which number `own` is its weighted square."""
    count, components, dimension = vectors.shape
    side = np.empty((count, components, dimension + 2), np.float32)
    for n in range(count):
        for c in range(components):
            row, square = side[n, c], np.float32(0)
            for d in range(dimension):
                row[d] = value = (vectors[n, c, d] - mean[c, d]) * scales[c, d]
                square += weights[c, d] * value * value
            row[dimension] = row[dimension + 1] = 1
            row[dimension + own] = square
    return side
