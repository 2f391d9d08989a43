"""From a kernel to machine code that runs without numba."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tdsv.kernels import Kind, lowering

OPTIONS: dict[str, Any] = {"fastmath": set(lowering.FAST_MATH), "error_model": "numpy"}
OBJECT = types.voidptr
NEW_FLOAT: Any = types.ExternalFunction("PyFloat_FromDouble", OBJECT(types.float64))
NEW_BOOL: Any = types.ExternalFunction("PyBool_FromLong", OBJECT(types.long_))
RELEASE_GIL: Any = types.ExternalFunction("PyEval_SaveThread", OBJECT())
TAKE_GIL: Any = types.ExternalFunction("PyEval_RestoreThread", types.void(OBJECT))

# From numpy's C API: PyArrayObject's fields, and two of its flags. Any Python object starts as it does, up to TYPE.
WORD, INT = ir.IntType(64), ir.IntType(32)
HEADER = ir.ArrayType(ir.IntType(8), object.__basicsize__ - 8)
ARRAY_OBJECT = ir.LiteralStructType([HEADER, WORD, WORD, INT, WORD.as_pointer(), WORD.as_pointer(), WORD, WORD, INT])
TYPE, DATA, AXES, SHAPE, STRIDES, BASE, DTYPE, FLAGS = range(1, 9)
CONTIGUOUS, WRITEABLE = 0x1, 0x400


def callee_type(function: Callable[..., Any]) -> Any:
    return numba.typeof(_dispatcher(function))


def machine_code(
    function: Callable[..., Any], kinds: tuple[Kind, ...], ordered: bool, name: str, target: Any
) -> tuple[list[str], bytes]:
    """The symbols that it needs from outside, and an object file that defines only `name`, an `Entry`."""
    compiled, own = _dispatcher(function), types.Tuple([_numba_type(kind) for kind in kinds])
    fit: Any = intrinsic(lambda _, examples, given: (types.boolean(OBJECT, OBJECT), partial(_fit, own)))
    unpacked: Any = intrinsic(lambda _, given: (own(OBJECT), partial(_unpacked, own)))

    @numba.cfunc(OBJECT(OBJECT, OBJECT), **OPTIONS)
    def entry(examples: Any, given: Any) -> Any:
        if not fit(examples, given):
            return NEW_BOOL(False)
        arguments, thread, result, raised = unpacked(given), RELEASE_GIL(), 0.0, False
        try:
            result = _number(compiled(*arguments))
        except Exception:
            raised = True
        TAKE_GIL(thread)
        return NEW_BOOL(True) if raised else NEW_FLOAT(result)

    code = entry.inspect_llvm()
    module = llvm.parse_assembly(code.replace(" reassoc ", " ") if ordered else code)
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


def _fit(arguments: Any, context: Any, builder: Any, _: Any, tuples: Any) -> Any:
    """Whether the given arguments are of the kinds compiled for. In Python this would outlast many a kernel.

    An example is read in the place of whatever is found not to fit, so that no branch is needed.
    """
    api, equal = context.get_python_api(builder), partial(builder.icmp_unsigned, "==")
    examples, given = tuples
    fits = equal(api.tuple_size(given), api.tuple_size(examples))
    for n, own in enumerate(arguments):
        item, example = api.tuple_getitem(builder.select(fits, given, examples), n), api.tuple_getitem(examples, n)
        fits = builder.and_(fits, equal(_field(builder, item, TYPE), _field(builder, example, TYPE)))
        if isinstance(own, types.Array):
            field = partial(_field, builder, builder.select(fits, item, example))
            flags = builder.and_(field(FLAGS), INT(CONTIGUOUS | WRITEABLE))
            fits = builder.and_(fits, equal(flags, INT(CONTIGUOUS * (own.layout == "C") | WRITEABLE * own.mutable)))
            fits = builder.and_(fits, equal(field(AXES), INT(own.ndim)))
            fits = builder.and_(fits, equal(field(DTYPE), _field(builder, example, DTYPE)))
    return fits


def _unpacked(arguments: Any, context: Any, builder: Any, _: Any, tuples: Any) -> Any:
    api = context.get_python_api(builder)
    items = [_native(context, builder, api.tuple_getitem(tuples[0], n), own) for n, own in enumerate(arguments)]
    return context.make_tuple(builder, arguments, items)


def _native(context: Any, builder: Any, item: Any, own: Any) -> Any:
    """Numba's form of a Python object. An array is borrowed from the caller, so it has no reference count."""
    api = context.get_python_api(builder)
    if not isinstance(own, types.Array):
        return api.to_native_value(own, item).value
    shape, strides = (
        [builder.load(builder.gep(_field(builder, item, place), [WORD(axis)])) for axis in range(own.ndim)]
        for place in (SHAPE, STRIDES)
    )
    array, size = context.make_array(own)(context, builder), context.get_abi_sizeof(context.get_data_type(own.dtype))
    data = builder.inttoptr(_field(builder, item, DATA), array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()


def _field(builder: Any, item: Any, place: int) -> Any:
    return builder.load(builder.gep(builder.bitcast(item, ARRAY_OBJECT.as_pointer()), [INT(0), INT(place)]))
