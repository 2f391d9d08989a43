"""Numba kernels: arrays in, arrays out."""

import fcntl
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba

# Sums may be reordered, so that they vectorise. Infinities keep their meaning.
_jit = partial(numba.njit, nogil=True, fastmath={"reassoc", "contract", "nsz", "arcp"}, error_model="numpy")


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, once for all jobs and runs."""
    try:
        dispatcher: Any = _jit(cache=True)(function)
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return _jit()(function)
    dispatcher.compile = partial(_in_turn, dispatcher.compile, Path(dispatcher.stats.cache_path), function.__name__)
    return dispatcher


def _in_turn(compile_for: Callable[[Any], Any], cache: Path, name: str, signature: Any) -> Any:
    """While a kernel is not yet cached, one job compiles it and the others wait to load it."""
    if any(cache.glob(f"*.{name}-*.nbc")):
        return compile_for(signature)
    with open(cache / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return compile_for(signature)
