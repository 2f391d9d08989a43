"""Numba kernels: arrays in, arrays out.

Each module says what share of a stage's CPU time it saves, on real speech. One that saves under a tenth should give way
to numpy.

Starting numba takes longer than most steps' work, so kernels are cached as machine code that runs without it. For that
a kernel makes no array and calls no BLAS. A plain function allocates its results and scratch space, and calls it.
"""

import ctypes
from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any

import numpy as np

# An array's dtype, its number of axes, and whether it is contiguous and writeable; or a number's type.
Kind = tuple[np.dtype, int, bool, bool] | type


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function, self._versions = function, dict[tuple[Kind, ...], Any]()

    def __call__(self, *arguments: Any) -> float:
        kinds = tuple(
            [
                (one.dtype, one.ndim, (flags := one.flags).c_contiguous, flags.writeable)
                if isinstance(one, np.ndarray)
                else type(one)
                for one in arguments
            ]
        )
        entry, record = self._versions.get(kinds) or self._load(kinds)
        if not entry(call := record(0, *arguments)):
            raise RuntimeError(f"the kernel {self._function.__name__} raised an exception")
        return call.result

    def _load(self, kinds: tuple[Kind, ...]) -> Any:
        """The machine code's entry point, and the record that it takes: the result, then the arguments."""
        from tdsv.kernels.loading import entry_address

        fields = [("result", ctypes.c_double), *((f"_{n}", _field(kind)) for n, kind in enumerate(kinds))]
        record = type("Call", (ctypes.Structure,), {"_fields_": fields})
        entry = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.POINTER(record))(entry_address(self._function, kinds))
        return self._versions.setdefault(kinds, (entry, record))

    @cached_property
    def _numba_type_(self) -> Any:
        """What numba asks for when one kernel calls another."""
        from tdsv.kernels.compiling import callee_type

        return callee_type(self._function)


def _field(kind: Kind) -> Any:
    """Each takes eight bytes."""
    if isinstance(kind, tuple):
        return ctypes.py_object
    return ctypes.c_double if np.dtype(kind).kind == "f" else ctypes.c_int64


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, once for all jobs and runs.

    From Python, a kernel takes arrays and numbers, and returns its one number as a float, or 0.0 if it has none.
    Among themselves, kernels pass whatever numba can.
    """
    return _Kernel(function)
