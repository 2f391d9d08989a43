"""Small matrix products and transpositions inside kernels, which have no BLAS."""

import numpy as np

from tdsv.kernels import kernel
from tdsv.kernels.lanes import LANES, Lanes, fit_one_register, load, repeated, store, transpose_square

BLOCK = 6  # rows whose sums, with their operands, fill the sixteen registers of AVX2


def room(rows: int, columns: int) -> np.ndarray:
    """Zeros, with a margin for the last block of rows and the last lanes."""
    return np.zeros((rows + BLOCK, (columns + BLOCK + LANES) // LANES * LANES), np.float32)


def widened(matrices: np.ndarray) -> np.ndarray:
    """Contiguous matrices of at least LANES columns, of which the added ones are zero."""
    if matrices.shape[-1] >= LANES:
        return np.ascontiguousarray(matrices, np.float32)
    wide = np.zeros((*matrices.shape[:-1], LANES), np.float32)
    wide[..., : matrices.shape[-1]] = matrices
    return wide


@kernel
def block_product(
    left: np.ndarray, row: int, right: np.ndarray, column: int, start: int, stop: int
) -> tuple[Lanes, ...]:
    """BLOCK rows from `row`, and LANES columns from `column`, of left[:, start:stop] @ right[start:stop].

    Rows past the end repeat the last one.
    """
    a = b = c = d = e = f = repeated(0)
    rows = left[row:]
    last = len(rows) - 1
    for k in range(np.uint64(start), np.uint64(stop)):
        line = load(right, k, column)
        a += repeated(rows[0, k]) * line
        b += repeated(rows[min(1, last), k]) * line
        c += repeated(rows[min(2, last), k]) * line
        d += repeated(rows[min(3, last), k]) * line
        e += repeated(rows[min(4, last), k]) * line
        f += repeated(rows[min(5, last), k]) * line
    return a, b, c, d, e, f


@kernel
def _plus_scaled(sums: tuple[Lanes, Lanes], scale: np.float32, line: tuple[Lanes, Lanes]) -> tuple[Lanes, Lanes]:
    return sums[0] + repeated(scale) * line[0], sums[1] + repeated(scale) * line[1]


@kernel
def _wide_block(left: np.ndarray, row: int, right: np.ndarray, column: int, product: np.ndarray) -> None:
    """Write two blocks that lie side by side. One alone has too few sums to keep AVX-512's multipliers busy."""
    a = b = c = d = e = f = repeated(0), repeated(0)
    rows = left[row:]
    last = len(rows) - 1
    for k in range(np.uint64(left.shape[1])):
        line = load(right, k, column), load(right, k, column + LANES)
        a = _plus_scaled(a, rows[0, k], line)
        b = _plus_scaled(b, rows[min(1, last), k], line)
        c = _plus_scaled(c, rows[min(2, last), k], line)
        d = _plus_scaled(d, rows[min(3, last), k], line)
        e = _plus_scaled(e, rows[min(4, last), k], line)
        f = _plus_scaled(f, rows[min(5, last), k], line)
    for i, sums in enumerate((a, b, c, d, e, f)):
        store(product, row + i, column, sums[0])
        store(product, row + i, column + LANES, sums[1])


@kernel
def multiply(left: np.ndarray, right: np.ndarray, product: np.ndarray, columns: int) -> None:
    """Write left @ right[:, :columns] to the corner of a `room`. `right` must be `widened`."""
    width = min(right.shape[1], -(-columns // LANES) * LANES)
    wide = width - width % (2 * LANES) if fit_one_register() else 0
    for column in range(0, wide, 2 * LANES):
        for row in range(0, len(left), BLOCK):
            _wide_block(left, row, right, column, product)
    for lanes in range(wide, width, LANES):
        column = min(lanes, width - LANES)  # the last lanes step back to fit
        for row in range(0, len(left), BLOCK):
            for i, sums in enumerate(block_product(left, row, right, column, 0, left.shape[1])):
                store(product, row + i, column, sums)


@kernel
def transpose(source: np.ndarray, rows: int, columns: int, target: np.ndarray) -> None:
    """Write the transpose of source[:rows, :columns] to the target's corner. Both must be contiguous."""
    if min(rows, columns) < LANES:
        for i in range(rows):
            for j in range(columns):
                target[j, i] = source[i, j]
        return
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            transpose_square(source, min(i, rows - LANES), min(j, columns - LANES), target)


@kernel
def copy_corner(source: np.ndarray, target: np.ndarray) -> None:
    """Fill the target from the first rows and columns of the source."""
    for i in range(len(target)):
        row, values = target[i], source[i]
        for j in range(len(row)):
            row[j] = values[j]
