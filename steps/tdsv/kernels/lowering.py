"""Teaches numba the functions of `lanes`, as LLVM's vector instructions, which serve any processor."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from tdsv.kernels import lanes
from tdsv.kernels.loading import processor

# Sums may be reordered, so that they vectorise. Infinities keep their meaning.
FAST_MATH = "reassoc", "contract", "nsz", "arcp"
VECTOR = ir.VectorType(ir.FloatType(), lanes.LANES)


class LanesType(types.Type):
    """Numba's name for a vector."""


LANES, MATRIX, INDEX = LanesType("lanes"), types.float32[:, ::1], types.int64
SOURCE = types.Array(types.float32, 2, "C", readonly=True)
register_model(LanesType)(lambda manager, own: models.PrimitiveModel(manager, own, VECTOR))


def _define(function: Callable[..., Any], signature: Any, build: Callable[..., Any]) -> None:
    """`build` takes numba's context, LLVM's builder and the arguments."""

    @type_callable(function)
    def _typer(context: Any) -> Any:
        def typer(a: Any = None, b: Any = None, c: Any = None, d: Any = None) -> Any:
            given = [kind for kind in (a, b, c, d) if kind is not None]
            fits = len(given) == len(signature.args) and all(map(context.can_convert, given, signature.args))
            return signature if fits else None

        return typer

    lower_builtin(function, *signature.args)(lambda context, builder, _, values: build(context, builder, *values))


def _address(context: Any, builder: Any, matrix: Any, *index: Any) -> Any:
    first = cgutils.get_item_pointer(
        context, builder, MATRIX, context.make_array(MATRIX)(context, builder, matrix), index
    )
    return builder.bitcast(first, VECTOR.as_pointer())


def _load(context: Any, builder: Any, *place: Any) -> Any:
    return builder.load(_address(context, builder, *place), align=4)


def _store(context: Any, builder: Any, matrix: Any, row: Any, column: Any, values: Any) -> Any:
    builder.store(values, _address(context, builder, matrix, row, column), align=4)
    return context.get_dummy_value()


def _transpose_square(context: Any, builder: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Interleaving the first half of the rows with the second, four times over, transposes them."""
    size, half = lanes.LANES, lanes.LANES // 2
    order = ir.VectorType(ir.IntType(32), size)
    picks = [order([first + i // 2 + size * (i % 2) for i in range(size)]) for first in (0, half)]
    rows = [_load(context, builder, source, builder.add(row, row.type(i)), column) for i in range(size)]
    for _ in range(half.bit_length()):
        rows = [builder.shuffle_vector(rows[i], rows[half + i], pick) for i in range(half) for pick in picks]
    for i, values in enumerate(rows):
        _store(context, builder, target, builder.add(column, column.type(i)), row, values)
    return context.get_dummy_value()


def _repeated(context: Any, builder: Any, value: Any) -> Any:
    first = builder.insert_element(VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes.LANES)(None))


def _larger(context: Any, builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _below(context: Any, builder: Any, values: Any, limits: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", values, limits), values, VECTOR(None))


def _reaching(context: Any, builder: Any, values: Any, limits: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">=", values, limits), ir.IntType(lanes.LANES))
    return builder.zext(bits, ir.IntType(64))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda context, builder, a, b: getattr(builder, name)(a, b, flags=FAST_MATH)


_define(lanes.load, LANES(SOURCE, INDEX, INDEX), _load)
_define(lanes.store, types.none(MATRIX, INDEX, INDEX, LANES), _store)
_define(lanes.transpose_square, types.none(SOURCE, INDEX, INDEX, MATRIX), _transpose_square)
_define(lanes.fit_one_register, types.boolean(), lambda context, builder: ir.IntType(1)("+avx512f" in processor()[1]))
_define(lanes.repeated, LANES(types.float32), _repeated)
_define(lanes.larger, LANES(LANES, LANES), _larger)
_define(lanes.below, LANES(LANES, LANES), _below)
_define(lanes.reaching, INDEX(LANES, LANES), _reaching)
_define(lanes.lowest_bit, INDEX(INDEX), lambda context, builder, bits: builder.cttz(bits, cgutils.true_bit))
for operation, name in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"):
    for form in operation, f"i{operation}":
        _define(getattr(operator, form), LANES(LANES, LANES), _arithmetic(name))
