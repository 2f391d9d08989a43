"""How kernels are compiled, and kept in numba's cache."""

import os
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from llvmlite.binding import get_host_cpu_name

from tdsv.kernels import lowering

SOURCES = {path.stem: path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))}
IMPORTED = re.findall(r"tdsv\.kernels(?:\.| import )(\w+)", "".join(SOURCES.values()))
BLAS = "scipy.linalg.cython_blas"

# Before it loads any kernel, numba imports this module, which imports scipy only to speed up functions that no kernel
# uses, such as np.convolve. Hiding scipy from it saves a fifth of a step's start-up. np.dot still finds BLAS.
if BLAS not in sys.modules:
    sys.modules[BLAS] = None  # type: ignore[assignment]
    try:
        import_module("numba.np.arraymath")
    finally:
        del sys.modules[BLAS]


def dispatcher(function: Callable[..., Any]) -> Any:
    function.__qualname__ = f"{function.__name__}_{_cache_tag(function)}"  # numba names its cache files after this
    options: dict[str, Any] = {"nogil": True, "fastmath": set(lowering.FAST_MATH), "error_model": "numpy"}
    try:
        compiled: Any = numba.njit(function, cache=True, **options)
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return numba.njit(function, **options)
    load_or_compile = compiled.compile

    def compile_despite_damage(signature: Any) -> Any:
        with suppress(EOFError, UnpicklingError, OSError):  # a cache file was cut short, or the disk is full
            return load_or_compile(signature)
        for path in Path(compiled.stats.cache_path).glob(f"*.{function.__qualname__}-*.nb[ic]"):
            path.unlink(missing_ok=True)
        return load_or_compile(signature)

    compiled.compile = compile_despite_damage
    return compiled


def _cache_tag(function: Callable[..., Any]) -> str:
    """A checksum of all that must not share a cache file.

    Numba would not notice an edit to a file that kernels import. It also takes no lock, so jobs that write different
    machine code at once, as different users or on different processors, each need files of their own.
    """
    sources = [text for name, text in SOURCES.items() if name in (*IMPORTED, function.__module__.rpartition(".")[2])]
    facts = *sources, numba.__version__, get_host_cpu_name(), str(os.getuid())
    return f"{zlib.crc32(''.join(facts).encode()):08x}"
