"""Writing files whole, and finding the files that tables name."""

import filecmp
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

from tdsv.errors import TdsvError

BUFFER_BYTES = 1 << 18  # several archive entries a system call


@contextmanager
def written_whole(path: Path | str, mode: str = "w", permissions: int | None = None) -> Iterator[IO[Any]]:
    """Open a file ("w" for UTF-8 text, or "wb") that takes its name only once all of it is written."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name[:50]}.{os.urandom(6).hex()}.tmp")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if permissions is None else permissions)
    try:
        with open(descriptor, mode, BUFFER_BYTES, encoding=None if "b" in mode else "utf-8") as stream:
            yield stream
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def locate(name: str, table: Path, start: str = ".") -> str:
    """The absolute path of a file that a table names: from `start`, the table's folder, or the one above.

    A name that leads to different files from those places is refused, since either could be meant.
    """
    if os.path.isabs(name):
        return name
    folder = os.path.dirname(os.path.abspath(table))
    candidates = [os.path.join(base, name) for base in (os.path.abspath(start), folder, os.path.dirname(folder))]
    first, *others = list(filter(os.path.exists, dict.fromkeys(candidates))) or candidates[:1]
    for other in others:
        if not (os.path.samefile(first, other) or filecmp.cmp(first, other, shallow=False)):
            raise TdsvError(f"{name} could be {first} or {other}, which differ; write its absolute path in {table}")
    return first


def locked(path: str | os.PathLike[str]) -> AbstractContextManager[Any]:
    """Keeps other processes out of a block that reads and then replaces the file."""
    from filelock import FileLock

    real = Path(os.path.realpath(path))
    return FileLock(real.with_name(f".{real.name[:200]}.lock"))
