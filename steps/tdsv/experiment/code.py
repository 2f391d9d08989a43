"""Digests of the code that a step or a part runs, so that an edit redoes only the work that it can change."""

import hashlib
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[1]
IMPORT = re.compile(r"^([ \t]*)(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
RUNNER = "guards", "ledger", "lock", "migration", "options", "stages", "stamps", "targets"
NO_EFFECT_ON_RESULTS = "parallel/", *(f"experiment/{module}.py" for module in RUNNER)
# It imports every kind of part on first use. Each part's code is watched with that part.
LOADS_PARTS = LIBRARY / "config" / "settings.py"


def digest(files: Iterable[str | Path]) -> str:
    contents = (Path(file).read_bytes() for file in files if os.path.isfile(file))
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def code_digests(files: Iterable[str]) -> tuple[str, str]:
    """Two digests of these files and all that they import: one of the library's files, and one of all others."""
    found, waiting = set(), [Path(file).resolve() for file in files]
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _used_by(file)
    ours = {file for file in found if file.is_relative_to(LIBRARY)}
    return digest(sorted(ours)), digest(sorted(found - ours, key=lambda file: (file.name, file)))


@cache
def _used_by(file: Path) -> list[Path]:
    """The modules that a Python file imports from the library, PYTHONPATH or its own folder, and its templates."""
    if file.suffix != ".py" or not file.is_file():
        return []
    folders = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)), str(file.parent)]
    used = [*file.parent.glob("*.jinja"), *file.parent.glob("*.css")] if file.is_relative_to(LIBRARY) else []
    for indent, package, imported in IMPORT.findall(file.read_text("utf-8", "replace")):
        if indent and file == LOADS_PARTS:
            continue
        for module in [package, *(f"{package}.{name}".lstrip(".") for name in re.findall(r"[\w.]+", imported))]:
            top, _, inside = (path := f"{module.replace('.', '/')}.py").partition("/")
            if top != "tdsv":
                names = path, f"{path.removesuffix('.py')}/__init__.py"
                places = (Path(f"{folder}/{name}") for folder in folders for name in names)
                used += [place.resolve() for place in places if place.is_file()]
            elif not inside.startswith(NO_EFFECT_ON_RESULTS) and (LIBRARY / inside).is_file():
                used.append(LIBRARY / inside)
    return used
