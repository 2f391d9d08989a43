"""Cholesky factors of many small matrices, on which LAPACK spends most of its time getting ready.

Triangles are packed, a matrix a row: the rows of the upper triangle, end to end. A kernel unpacks one at a time into
a square, whose cells below the diagonal and beyond the rank take part in the sums but never reach a result.

Against LAPACK, this saves about a quarter of stage 5 with conf/paper.yaml and 300 training speakers.
"""

import numpy as np

from tdsv.kernels import kernel
from tdsv.kernels.lanes import LANES, load, repeated, store
from tdsv.kernels.products import BLOCK, block_product, room


@kernel
def _unpack(triangle: np.ndarray, rank: int, square: np.ndarray) -> None:
    for i in range(rank):
        row, source = square[i, i:], triangle[i * rank - i * (i - 1) // 2 :]
        for j in range(rank - i):
            row[j] = source[j]


@kernel
def _pack(square: np.ndarray, rank: int, triangle: np.ndarray) -> None:
    for i in range(rank):
        row, target = square[i, i:], triangle[i * rank - i * (i - 1) // 2 :]
        for j in range(rank - i):
            target[j] = row[j]


@kernel
def _subtract_earlier(upper: np.ndarray, target: np.ndarray, first: int, column: int, start: int) -> None:
    """Eliminate the target's rows start:first from its block of rows at `first`, in LANES columns."""
    for i, sums in enumerate(block_product(upper.T, first, target, column, start, first)):
        store(target, first + i, column, load(target, first + i, column) - sums)


@kernel
def _finish_row(upper: np.ndarray, target: np.ndarray, first: int, row: int, columns: range, pivot: np.float32) -> None:
    """Eliminate the block's earlier rows from the target's row, and divide it by the pivot."""
    scale = repeated(np.float32(1) / pivot)
    for column in columns:
        rest = load(target, row, column)
        for k in range(first, row):
            rest -= repeated(upper[k, row]) * load(target, k, column)
        store(target, row, column, rest * scale)


def factor_plus_identity(triangles: np.ndarray, rank: int) -> None:
    """Replace each positive semi-definite A by R, where R'R = I + A."""
    _factor_plus_identity(triangles, rank, room(rank, rank))


@kernel
def _factor_plus_identity(triangles: np.ndarray, rank: int, upper: np.ndarray) -> None:
    for triangle in triangles:
        _unpack(triangle, rank, upper)
        for first in range(0, rank, BLOCK):
            columns = range(first // LANES * LANES, rank, LANES)
            for column in columns:
                _subtract_earlier(upper, upper, first, column, 0)
            for row in range(first, min(first + BLOCK, rank)):
                rest = upper[row, row]
                for k in range(first, row):
                    rest -= upper[k, row] * upper[k, row]
                pivot = np.sqrt(np.float32(1) + max(rest, np.float32(0)))
                _finish_row(upper, upper, first, row, columns, pivot)
                upper[row, row] = pivot
        _pack(upper, rank, triangle)


@kernel
def _substitute(upper: np.ndarray, rank: int, target: np.ndarray, width: int, triangular: bool) -> None:
    """Multiply the target by inverse(R'). The zeros of a lower `triangular` one are skipped."""
    for first in range(0, rank, BLOCK):
        for column in range(0, first if triangular else width, LANES):
            _subtract_earlier(upper, target, first, column, column if triangular else 0)
        for row in range(first, min(first + BLOCK, rank)):
            _finish_row(upper, target, first, row, range(0, row + 1 if triangular else width, LANES), upper[row, row])


@kernel
def _gram(matrix: np.ndarray, rows: int, width: int, triangular: bool, square: np.ndarray) -> None:
    """The upper triangle of the matrix's transpose times itself."""
    for first in range(0, width, BLOCK):
        for column in range(first // LANES * LANES, width, LANES):
            start = max(first, column) if triangular else 0
            for i, sums in enumerate(block_product(matrix.T, first, matrix, column, start, rows)):
                store(square, first + i, column, sums)


def second_moments(triangles: np.ndarray, means: np.ndarray) -> None:
    """Replace each factor R by inverse(R'R) + mean mean', which is W'W if W is inverse(R') with the mean under it."""
    rank = means.shape[1]
    _second_moments(triangles, means, rank, room(rank, rank), room(rank, rank))


@kernel
def _second_moments(
    triangles: np.ndarray, means: np.ndarray, rank: int, upper: np.ndarray, stacked: np.ndarray
) -> None:
    for n in range(len(means)):
        _unpack(triangles[n], rank, upper)
        stacked.fill(0)
        for j in range(rank):
            stacked[j, j] = 1
        _substitute(upper, rank, stacked, rank, True)
        for j in range(rank):
            stacked[rank, j] = means[n, j]
        _gram(stacked, rank + 1, rank, True, upper)
        _pack(upper, rank, triangles[n])


def quadratic_forms(triangles: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """C' inverse(R'R) C, packed, for each factor R and each C of matrices: (n, rank, width)."""
    count, rank, width = matrices.shape
    forms = np.empty((count, width * (width + 1) // 2), np.float32)
    _quadratic_forms(triangles, matrices, room(rank, rank), room(rank, width), room(width, width), forms)
    return forms


@kernel
def _quadratic_forms(
    triangles: np.ndarray,
    matrices: np.ndarray,
    upper: np.ndarray,
    whitened: np.ndarray,
    square: np.ndarray,
    forms: np.ndarray,
) -> None:
    count, rank, width = matrices.shape
    for n in range(count):
        _unpack(triangles[n], rank, upper)
        for i in range(rank):
            for j in range(width):
                whitened[i, j] = matrices[n, i, j]
        _substitute(upper, rank, whitened, width, False)
        _gram(whitened, rank, width, False, square)
        _pack(square, width, forms[n])


def solve(triangles: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Solve R'R x = target, for each factor and each of targets: (n, rank)."""
    _solve(triangles, solutions := targets.copy())
    return solutions


@kernel
def _solve(triangles: np.ndarray, solutions: np.ndarray) -> None:
    rank = solutions.shape[1]
    for n in range(len(solutions)):
        for i in range(rank):
            row, x = triangles[n, i * rank - i * (i - 1) // 2 :], solutions[n, i:]
            x[0] = value = x[0] / row[0]
            for j in range(1, rank - i):
                x[j] -= value * row[j]
        for i in range(rank - 1, -1, -1):
            row, x, total = triangles[n, i * rank - i * (i - 1) // 2 :], solutions[n, i:], np.float32(0)
            for j in range(1, rank - i):
                total += row[j] * x[j]
            x[0] = (x[0] - total) / row[0]
