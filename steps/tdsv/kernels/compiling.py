"""How kernels are compiled and cached."""

import fcntl
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from tdsv.kernels import lowering

SHARED_SOURCES = "compiling.py", "lanes.py", "lowering.py", "scalars.py"
SHARED_CHECKSUM = zlib.crc32(b"".join(Path(__file__).with_name(name).read_bytes() for name in SHARED_SOURCES))


class _Cache(FunctionCache):
    """While a kernel is not yet cached, one job holds `turn` and compiles it, and the others wait to load it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.turn, self._lock = ExitStack(), Path(self.cache_path, f"{function.__module__}.{function.__name__}.lock")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # numba would import its whole compiler, and scipy: a third of the start-up
        if (found := self._load_overload(sig, target_context)) is not None:
            return found
        fcntl.flock(self.turn.enter_context(self._lock.open("w")), fcntl.LOCK_EX)
        return self._load_overload(sig, target_context)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        """Numba notices a change to a kernel's own file, but not to the files of those that it calls."""
        return *super()._index_key(sig, codegen), SHARED_CHECKSUM


def dispatcher(function: Callable[..., Any]) -> Any:
    compiled: Any = numba.njit(function, nogil=True, fastmath=set(lowering.FAST_MATH), error_model="numpy")
    try:
        compiled._cache = cache = _Cache(function)
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return compiled
    load_or_compile = compiled.compile

    def compile_in_turn(signature: Any) -> Any:
        with global_compiler_lock, cache.turn:
            return load_or_compile(signature)

    compiled.compile = compile_in_turn
    return compiled
