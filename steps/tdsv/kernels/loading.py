"""The cache of kernels' machine code, and loading that into the process."""

import ctypes
import hashlib
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from tdsv.kernels import Kind

PACKAGE = Path(__file__).parent
IMPORT = re.compile(r"from tdsv\.kernels(\.\w+| import \([^)]*| import .*)")
CHECKSUM_BYTES = hashlib.sha256().digest_size
LOCK = threading.Lock()  # LLVM serves one thread at a time


def entry_address(function: Callable[..., Any], kinds: tuple[Kind, ...], ordered: bool) -> int:
    """Where the function's machine code for such arguments starts. It is compiled unless the cache has it."""
    facts = _shared_facts(), _source(function.__code__.co_filename), function.__qualname__, kinds, ordered
    name = f"{function.__name__}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:24]}"
    with LOCK:
        if not (content := _read(name)):
            from tdsv.kernels.compiling import machine_code

            needed, code = machine_code(function, kinds, ordered, name, _target())
            _write(name, content := f"{' '.join(needed)}\n".encode() + code)
        line, _, code = content.partition(b"\n")
        if not all(hasattr(ctypes.pythonapi, symbol) for symbol in line.decode().split()):
            from tdsv.kernels.compiling import start_runtime

            start_runtime()
        engine = _engine()
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return engine.get_function_address(name)


@cache
def processor() -> tuple[str, str]:
    """Its name and features. Numba's variables can stand in another's."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
    return name or llvm.get_host_cpu_name(), features


def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(*processor(), opt=3, jit=True)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())


@cache
def _source(file: str | Path) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


@cache
def _shared_facts() -> str:
    """All that any kernel's code depends on, besides its own file. The user is among it, as a folder may be shared."""
    text = "".join(path.read_text("utf-8") for path in PACKAGE.glob("*.py"))
    imported = {"__init__", *re.findall(r"\w+", " ".join(IMPORT.findall(text)))}
    sources = [_source(path) for path in sorted(PACKAGE.glob("*.py")) if path.stem in imported]
    numba = find_spec("numba")  # asking for its version would import it
    assert numba and numba.origin
    versions = int(os.path.getmtime(numba.origin)), llvm.llvm_version_info, np.__version__, sys.version
    options = sorted(item for item in os.environ.items() if re.match("NUMBA_(?!CACHE_DIR|NUM_THREADS)", item[0]))
    return repr((sources, versions, options, processor(), os.getuid()))


def _files(name: str) -> Iterator[Path]:
    """The places for a cache file, best first."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folders = os.environ.get("NUMBA_CACHE_DIR"), PACKAGE / "__pycache__", f"{home}/tdsv/kernels"
    return (Path(folder, f"{name}.kernel") for folder in folders if folder)


def _read(name: str) -> bytes | None:
    for path in _files(name):
        with suppress(OSError):
            stored = path.read_bytes()
            if stored[:CHECKSUM_BYTES] == _checksum(name, stored[CHECKSUM_BYTES:]):
                return stored[CHECKSUM_BYTES:]
    return None


def _write(name: str, content: bytes) -> None:
    """It takes no lock. A file that is cut short, or that two jobs write at once, fails its checksum."""
    for path in _files(name):
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_checksum(name, content) + content)
            return


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
