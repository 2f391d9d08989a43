"""Numba kernels: arrays in, arrays out.

Each module says what share of a stage's CPU time it saves, on real speech. One that saves under a tenth should give way
to numpy.

Starting numba takes longer than most steps' work, so kernels are cached as machine code that runs without it. For that
a kernel makes no array and calls no BLAS. A plain function allocates its results and scratch space, and calls it.
"""

import ctypes
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import Any

import numpy as np

# An array's dtype, its number of axes, and whether it is contiguous and writeable; or a number's type.
Kind = tuple[np.dtype, int, bool, bool] | type
# It takes examples of the arguments and the arguments, and returns a float, or else whether the kernel ran and raised.
Entry = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object)


class _Kernel:
    def __init__(self, function: Callable[..., Any], ordered: bool = False) -> None:
        update_wrapper(self, function)
        self._function, self._ordered, self._versions = function, ordered, dict[tuple[Kind, ...], Any]()
        self._latest: Callable[[tuple[Any, ...]], float | bool] = lambda _: False

    def __call__(self, *arguments: Any) -> float:
        if (result := self._latest(arguments)) is False:  # it is for other kinds of argument
            self._latest = version = self._version(arguments)
            result = version(arguments)
        if isinstance(result, bool):
            raise RuntimeError(f"the kernel {self._function.__name__} failed")
        return result

    @cached_property
    def ordered(self) -> "_Kernel":
        """The same kernel, without reordering its sums to suit the processor. Its `lanes` then agree to the bit."""
        return _Kernel(self._function, ordered=True)

    def _version(self, arguments: tuple[Any, ...]) -> Callable[[tuple[Any, ...]], float | bool]:
        if (kinds := tuple(map(_kind, arguments))) not in self._versions:
            from tdsv.kernels.loading import entry_address

            self._versions[kinds] = Entry(entry_address(self._function, kinds, self._ordered))
        examples = tuple(np.empty_like(one, shape=0) if isinstance(one, np.ndarray) else one for one in arguments)
        return partial(self._versions[kinds], examples)

    @cached_property
    def _numba_type_(self) -> Any:
        """What numba asks for when one kernel calls another."""
        from tdsv.kernels.compiling import callee_type

        return callee_type(self._function)


def _kind(argument: Any) -> Kind:
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim, argument.flags.c_contiguous, argument.flags.writeable
    return type(argument)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, once for all jobs and runs.

    From Python, a kernel takes arrays and numbers, and returns its one number as a float, or 0.0 if it has none.
    Among themselves, kernels pass whatever numba can.
    """
    return _Kernel(function)
