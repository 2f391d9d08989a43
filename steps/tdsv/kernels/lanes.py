"""Sixteen float32 in vector registers, for kernels whose sums must stay there. Numba's loops keep theirs in memory.

Lanes add, subtract and multiply. The bodies here say what each function means; kernels run `lowering`'s
versions, which check no bounds and know no negative index.
"""

import numpy as np

Lanes = np.ndarray
LANES = 16


def load(matrix: np.ndarray, row: int, column: int) -> Lanes:
    return matrix[row, column : column + LANES].copy()


def store(matrix: np.ndarray, row: int, column: int, values: Lanes) -> None:
    matrix[row, column : column + LANES] = values


def transpose_square(source: np.ndarray, row: int, column: int, target: np.ndarray) -> None:
    """Write the LANES by LANES square at (row, column), transposed, to the target at (column, row)."""
    target[column : column + LANES, row : row + LANES] = source[row : row + LANES, column : column + LANES].T


def fit_one_register() -> bool:
    """Whether the processor holds all the lanes in one register, and so has room for more sums."""
    return False


def repeated(value: float | np.float32) -> Lanes:
    return np.full(LANES, value, np.float32)


def larger(a: Lanes, b: Lanes) -> Lanes:
    return np.maximum(a, b)


def below(values: Lanes, limits: Lanes) -> Lanes:
    """The values that are below their limits, and zeros."""
    return np.where(values < limits, values, 0)


def reaching(values: Lanes, limits: Lanes) -> int:
    """A bit for each lane that reaches its limit."""
    return sum(1 << int(lane) for lane in np.flatnonzero(values >= limits))


def lowest_bit(bits: int) -> int:
    return (bits & -bits).bit_length() - 1
