"""Numba kernels: arrays in, arrays out."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile once for all jobs, release the GIL, and let sums vectorise. Infinities keep their meaning."""
    return numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz", "arcp"}, error_model="numpy")(
        function
    )
