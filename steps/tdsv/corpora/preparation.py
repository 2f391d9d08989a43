"""An output directory that is filled once, by one process at a time, and counts as finished only when it is."""

import fcntl
import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tdsv import __version__
from tdsv.errors import refuse
from tdsv.io.files import written_whole

LOCK, MADE, FINISHED = ".lock", ".made", ".finished"


def prepare_once(out: Path, arguments: Mapping[str, object], entries: Sequence[str], fill: Callable[[], None]) -> None:
    """Call `fill`, which makes `entries` in `out`, unless it has already run to its end with these arguments."""
    settings = {name: value for name, value in arguments.items() if name != "nj"}
    stamp = json.dumps({**settings, "out": out, "version": __version__}, default=str, sort_keys=True)
    if not _finished(out, stamp, entries):
        out.mkdir(parents=True, exist_ok=True)
        with open(out / LOCK, "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not _finished(out, stamp, entries):
                _claim(out, entries)
                fill()
                with written_whole(out / FINISHED) as stream:
                    stream.write(stamp)
                return
    print(f"{out} is already prepared")


def _finished(out: Path, stamp: str, entries: Sequence[str]) -> bool:
    return _text(out / FINISHED) == stamp and all((out / entry).exists() for entry in entries)


def _claim(out: Path, entries: Sequence[str]) -> None:
    """Remove what an earlier preparation made, and nothing else."""
    made = [path for path in sorted(out.iterdir()) if path.name in _text(out / MADE).splitlines()]
    foreign = [out / entry for entry in entries if (out / entry).exists() and out / entry not in made]
    refuse([f"{path}: exists, and no preparer made it; move it away, or choose another directory" for path in foreign])
    (out / FINISHED).unlink(missing_ok=True)
    folders = [path for path in made if path.is_dir() and not path.is_symlink()]
    for folder in folders:
        (folder / "wav.scp").unlink(missing_ok=True)  # so that a half-removed set is no data directory
    for folder in folders:
        shutil.rmtree(folder)
    for path in made:
        path.unlink(missing_ok=True)
    with written_whole(out / MADE) as stream:
        stream.write("\n".join(entries))


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8")
    except FileNotFoundError:
        return ""
