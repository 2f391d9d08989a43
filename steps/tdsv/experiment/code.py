"""Digests of the code that a step or a part runs, so that an edit redoes only the work that it can change."""

import hashlib
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

LIBRARY = f"{Path(__file__).resolve().parents[1]}/"  # plain strings, since every stage looks up thousands of names
IMPORT = re.compile(r"^([ \t]*)(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
NAME = re.compile(r"[\w.]+")
RUNNER = "guards", "ledger", "lock", "migration", "options", "stages", "stamps", "targets"
NO_EFFECT_ON_RESULTS = "parallel/", *(f"experiment/{module}.py" for module in RUNNER)
# It imports every kind of part on first use. Each part's code is watched with that part.
LOADS_PARTS = f"{LIBRARY}config/settings.py"


def digest(files: Iterable[str | Path]) -> str:
    contents = (Path(file).read_bytes() for file in files if os.path.isfile(file))
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def code_digests(files: Iterable[str]) -> tuple[str, str]:
    """Two digests of these files and all that they import: one of the library's files, and one of all others."""
    found, waiting = set(), [os.path.realpath(file) for file in files]
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _used_by(file)
    ours = {file for file in found if file.startswith(LIBRARY)}
    others = sorted(map(Path, found - ours), key=lambda file: (file.name, file))
    return hashlib.sha256("".join(map(_own_digest, sorted(ours))).encode()).hexdigest()[:16], digest(others)


@cache
def _own_digest(file: str) -> str:
    return digest([file])


@cache
def _used_by(file: str) -> list[str]:
    """The modules that a Python file imports from the library, PYTHONPATH or its own folder, and its templates."""
    if not (file.endswith(".py") and os.path.isfile(file)):
        return []
    folder = os.path.dirname(file)
    names = os.listdir(folder) if file.startswith(LIBRARY) else []
    used = [f"{folder}/{name}" for name in names if name.endswith((".jinja", ".css"))]
    for indent, package, imported in IMPORT.findall(Path(file).read_text("utf-8", "replace")):
        if not (indent and file == LOADS_PARTS):
            for module in [package, *(f"{package}.{name}".lstrip(".") for name in NAME.findall(imported))]:
                used += _files_of(module.replace(".", "/"), folder)
    return used


def _files_of(module: str, beside: str) -> list[str]:
    """The files that a module, written as a path, may be to a file in the folder `beside`."""
    top, _, inside = f"{module}.py".partition("/")
    if top == "tdsv":
        return [] if inside.startswith(NO_EFFECT_ON_RESULTS) else _files(LIBRARY + inside)
    folders = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)), beside]
    places = (f"{folder}/{module}" for folder in folders)
    return [os.path.realpath(file) for place in places for file in _files(f"{place}.py", f"{place}/__init__.py")]


@cache
def _files(*paths: str) -> list[str]:
    return list(filter(os.path.isfile, paths))
