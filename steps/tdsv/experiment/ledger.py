"""The record of the files that runs made in an exp directory. A run removes no file that is not in it."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import xxhash

from tdsv.experiment import paths
from tdsv.io.records import read_json, write_json
from tdsv.parallel.children import started

# The name is taken a run of plain characters at a time, which is nine times as quick as one by one.
SCP_FILE = re.compile(r"^\S+[ \t]+((?:[^:\[ \t\n]++|.)+?)(?::\d+)?(?:\[[\d:,]*\])?[ \t]*$", re.MULTILINE)
ONE_STAGE = "once"  # the target of all that --score or --calibrate makes
HEARTBEAT = "stamps/heartbeat"  # touched every second while steps run, so that it shows when a killed run ended
MARGIN_SECONDS = 5  # for a late heartbeat, and for the clocks of a cluster

# A run made the file, and it is as it was (ours), gone or emptied (lost), or different (changed). Or no run made it,
# and it exists (foreign) or does not (absent).
State = Literal["ours", "lost", "changed", "foreign", "absent"]


class Ledger:
    """Names are paths from the exp directory. `cwd` is where relative paths in users' scp files start."""

    def __init__(self, root: Path, cwd: str, prefix: str = "") -> None:
        self.root, self.cwd = root, cwd
        stored = read_json(root / paths.LEDGER)
        self.made: dict[str, list] = stored.get("made", {})  # the target that made it, its size and its digest
        self._known: dict[str, list] = stored.get("known", {})  # a signature, and the digest and arks that it had
        self._writing: dict[str, dict] = stored.get("writing", {})
        self._prefix: str = stored.get("prefix", prefix or f"{root}/")  # of our own arks in scp files
        self._saved = repr(stored)
        self._record_written(self._dates_from_run)  # by a run that was killed, or that is still at work

    def save(self) -> None:
        record = {"made": self.made, "known": self._known, "writing": self._writing, "prefix": self._prefix}
        if repr(record) != self._saved:
            write_json(self.root / paths.LEDGER, record)
            self._saved = repr(record)

    def state(self, name: str) -> State:
        exists = os.path.lexists(self.root / name)
        if name not in self.made:
            return "foreign" if exists else "absent"
        if not exists:
            return "lost"
        if self._described(name)[1] == self.made[name][2]:
            return "ours"
        return "lost" if self.size(name) == 0 else "changed"

    def size(self, name: str) -> int | None:
        return status[0] if (status := signature(self.root / name)) else None

    def digest(self, name: str) -> str | None:
        """Of a file's content, and for an scp also of its arks'. It does not depend on where the directory is."""
        digests = [self._described(file)[1] for file in (name, *self.arks(name))]
        return digests[0] and xxhash.xxh3_64_hexdigest(repr([digest for digest in digests if digest]).encode())

    def arks(self, name: str) -> list[str]:
        """The files that an scp points to."""
        folder = (self.root / name).parent
        bases = self.cwd, folder, folder.parent
        found = (os.path.join(base, ark) for ark in self._described(name)[2] for base in bases)
        return [ark.removeprefix(f"{self.root}/") for ark in dict.fromkeys(found)]

    def matching(self, patterns: Iterable[str]) -> list[str]:
        return sorted({name for pattern in patterns for name in glob.glob(pattern, root_dir=self.root)})

    def record(self, name: str, target: str) -> None:
        self.made[name] = [target, self.size(name), self._described(name)[1]]

    def remove(self, names: Iterable[str]) -> None:
        """Delete the files, and the folders that this leaves empty."""
        for name in names:
            (self.root / name).unlink(missing_ok=True)
            self.made.pop(name, None)
            self._known.pop(name, None)
            with suppress(OSError):
                for folder in Path(name).parents[:-1]:
                    (self.root / folder).rmdir()

    @contextmanager
    def writing(self, patterns: Mapping[str, Sequence[str]]) -> Iterator[None]:
        """Record the files that the block writes under each target's names, even if this process is killed in it."""
        existing = self.matching(pattern for own in patterns.values() for pattern in own)
        self._writing = {"patterns": dict(patterns), "before": {name: self._written(name) for name in existing}}
        self.save()
        (heartbeat := self.root / HEARTBEAT).touch()
        try:
            with started(["sh", "-c", 'while touch -c "$0"; do sleep 1; done', str(heartbeat)]) as beating:
                yield
                beating.kill()
                beating.wait()
        finally:
            self._record_written(lambda name: True)
            self.remove(self.matching(_temporary(pattern) for own in patterns.values() for pattern in own))
            self.save()
            heartbeat.unlink(missing_ok=True)

    def shares_with_old_place(self, name: str) -> bool:
        """Whether this directory is a copy, in which a linked folder leads to the very file that the original has."""
        old = Path(self._prefix).resolve()
        return old != self.root and (old / name).parent.resolve() == (self.root / name).parent.resolve()

    def forget_old_place(self) -> None:
        """In a directory that was moved or copied, delete our scp files, which still point to the old one.

        They stay in the record, as lost files, so that the next run makes them again.
        """
        if self._prefix != f"{self.root}/":
            for name in [name for name in self.made if name.endswith(".scp") and self.state(name) == "ours"]:
                (self.root / name).unlink()
            self._prefix, self._known = f"{self.root}/", {}

    def _record_written(self, is_the_runs: Callable[[str], bool]) -> None:
        for target, patterns in self._writing.get("patterns", {}).items():
            for name in self.matching(patterns):
                if self._written(name) != self._writing["before"].get(name) and is_the_runs(name):
                    self.record(name, target)
        self._writing = {}

    def _dates_from_run(self, name: str) -> bool:
        """After a run was killed, a user may have put files under its names. Their times tell them from the run's."""
        if not (self.root / HEARTBEAT).exists():
            return True
        began, written, ended = (os.lstat(self.root / file).st_mtime for file in (paths.LEDGER, name, HEARTBEAT))
        return began - MARGIN_SECONDS <= written <= ended + MARGIN_SECONDS

    def _written(self, name: str) -> list[int] | None:
        """The part of the signature that changes when the file is written, but not when a link to it is made."""
        status = signature(self.root / name)
        return status and status[:3]

    def _described(self, name: str) -> list:
        """The file's signature, digest and arks. It is read again only when its signature has changed."""
        path = self.root / name
        if not (current := signature(path)) or not path.is_file():
            return [None, None, []]
        if self._known.get(name, [None])[0] != current:
            digest, arks = xxhash.xxh3_64(), []
            if name.endswith(".scp"):
                text = path.read_text("utf-8", "replace")
                digest.update(text.replace(f" {self._prefix}", " ").encode())
                arks = sorted(set(SCP_FILE.findall(text)))
            else:
                with path.open("rb", buffering=0) as stream:
                    while block := stream.read(1 << 20):
                        digest.update(block)
            self._known[name] = [current, digest.hexdigest(), arks]
        return self._known[name]


def signature(path: Path | str) -> list[int] | None:
    """A file's size, time of writing, inode, and time of its last change of status, which no copy can set back."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns]


def _temporary(pattern: str) -> str:
    """The name that `written_whole` gives such a file while it is incomplete."""
    folder, name = os.path.split(pattern)
    return os.path.join(folder, f".{name[:50]}*.{'[0-9a-f]' * 12}.tmp")
