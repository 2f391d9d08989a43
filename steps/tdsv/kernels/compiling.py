"""From a kernel to machine code that runs without numba."""

from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tdsv.kernels import Kind, lowering

OPTIONS: dict[str, Any] = {"fastmath": set(lowering.FAST_MATH), "error_model": "numpy"}
WORD, RECORD = ir.IntType(64), types.CPointer(types.float64)
# The start of numpy's PyArrayObject, which is part of its C API: Python's header, data, axes, shape and strides.
ARRAY_OBJECT = ir.LiteralStructType(
    [ir.ArrayType(ir.IntType(8), object.__basicsize__), WORD, ir.IntType(32), WORD.as_pointer(), WORD.as_pointer()]
)


def callee_type(function: Callable[..., Any]) -> Any:
    return numba.typeof(_dispatcher(function))


def machine_code(
    function: Callable[..., Any], kinds: tuple[Kind, ...], name: str, target: Any
) -> tuple[list[str], bytes]:
    """The symbols that it needs from outside, and an object file that defines `name` alone.

    That function takes a record of the result and the arguments, and returns whether the kernel raised nothing.
    """
    compiled, arguments = _dispatcher(function), _reader(types.Tuple([_numba_type(kind) for kind in kinds]))

    @numba.cfunc(types.boolean(RECORD), **OPTIONS)
    def entry(record: Any) -> bool:
        try:
            record[0] = _number(compiled(*arguments(record)))
        except Exception:
            return False
        return True

    module = llvm.parse_assembly(entry.inspect_llvm())
    for value in *module.functions, *module.global_variables:
        if value.name == entry.native_name:
            value.name = name
        elif not value.is_declaration:
            value.linkage = "internal"
    # With no other caller left, LLVM sees that no array is reference-counted, and drops the calls to numba's runtime.
    passes = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    outside = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    return [symbol for symbol in outside if not symbol.startswith("llvm.")], target.emit_object(module)


@cache
def start_runtime() -> None:
    """For code that needs numba's runtime all the same. Numba gives that to LLVM when it first compiles."""
    numba.njit("void()")(lambda: None)


@cache
def _dispatcher(function: Callable[..., Any]) -> Any:
    return numba.njit(function, **OPTIONS)


@numba.njit
def _number(result: Any) -> float:
    return 0.0 if result is None else 1.0 * result


def _numba_type(kind: Kind) -> Any:
    if not isinstance(kind, tuple):
        return numba.typeof(kind())
    dtype, axes, contiguous, writeable = kind
    return types.Array(numba.from_dtype(dtype), axes, "C" if contiguous else "A", readonly=not writeable)


def _reader(arguments: Any) -> Any:
    """A function that gives a record's arguments as a tuple of this type."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        fields = (builder.gep(values[0], [WORD(1 + n)]) for n in range(len(arguments)))
        items = [_argument(context, builder, field, own) for field, own in zip(fields, arguments, strict=True)]
        return context.make_tuple(builder, arguments, items)

    return intrinsic(lambda context, record: (arguments(RECORD), build))


def _argument(context: Any, builder: Any, field: Any, own: Any) -> Any:
    if isinstance(own, types.Float):
        return context.cast(builder, builder.load(field), types.float64, own)
    word = builder.load(builder.bitcast(field, WORD.as_pointer()))
    if not isinstance(own, types.Array):
        return context.cast(builder, word, types.int64, own)
    source = builder.load(builder.inttoptr(word, ARRAY_OBJECT.as_pointer()))
    shape, strides = (
        [builder.load(builder.gep(builder.extract_value(source, place), [WORD(axis)])) for axis in range(own.ndim)]
        for place in (3, 4)
    )
    array = context.make_array(own)(context, builder)
    data = builder.inttoptr(builder.extract_value(source, 1), array.data.type)
    size = context.get_abi_sizeof(context.get_data_type(own.dtype))
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()
