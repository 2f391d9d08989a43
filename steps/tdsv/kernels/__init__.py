"""Numba kernels: arrays in, arrays out.

Each module says what share of a stage's CPU time it saves, on real speech. One that saves under a tenth should give way
to numpy. The front end's kernels and those of the statistics call no BLAS, so that their steps need not import scipy.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function

    @cached_property
    def _compiled(self) -> Any:
        from tdsv.kernels.compiling import dispatcher

        return dispatcher(self._function)

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(*arguments)

    @property
    def _numba_type_(self) -> Any:
        """What numba asks for when one kernel calls another."""
        return self._compiled._numba_type_


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, once for all jobs and runs. A step that calls no kernel never imports numba."""
    return _Kernel(function)
