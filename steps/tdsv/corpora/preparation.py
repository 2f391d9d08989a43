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
Writer = Callable[[], None]


def prepare_once(
    out: Path, arguments: Mapping[str, object], entries: Sequence[str], plan: Callable[[], Writer]
) -> None:
    """Make `entries` in `out`, unless that has been finished with these arguments.

    `plan` reads the input and returns what writes the entries, so that bad input leaves an earlier preparation whole.
    """
    settings = {name: value for name, value in arguments.items() if name != "nj"}
    stamp = json.dumps({**settings, "out": out, "version": __version__}, default=str, sort_keys=True)
    if not _finished(out, stamp, entries):
        out.mkdir(parents=True, exist_ok=True)
        with open(out / LOCK, "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not _finished(out, stamp, entries):
                write = plan()
                _claim(out, entries)
                write()
                with written_whole(out / FINISHED) as stream:
                    stream.write(stamp)
                return
    print(f"{out} is already prepared")


def made_in(out: Path) -> list[Path]:
    """What an earlier preparation put there, and the next one will replace."""
    return [path for path in sorted(out.glob("*")) if path.name in _text(out / MADE).splitlines()]


def _finished(out: Path, stamp: str, entries: Sequence[str]) -> bool:
    return _text(out / FINISHED) == stamp and all((out / entry).exists() for entry in entries)


def _claim(out: Path, entries: Sequence[str]) -> None:
    """Remove what an earlier preparation made, and nothing else."""
    made = made_in(out)
    foreign = [out / entry for entry in entries if (out / entry).exists() and out / entry not in made]
    refuse([f"{path}: exists, and no preparer made it; move it away, or choose another directory" for path in foreign])
    (out / FINISHED).unlink(missing_ok=True)
    folders = [path for path in made if path.is_dir() and not path.is_symlink()]
    for listing in [folder / "wav.scp" for folder in folders] + [path for path in made if path.name == "wav.scp"]:
        listing.unlink(missing_ok=True)  # first, so that a half-removed set is no data directory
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
