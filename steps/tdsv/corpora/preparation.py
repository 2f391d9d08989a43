"""A preparer's output directory. It is written once, by one process at a time, and only its own files are replaced."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tdsv.errors import refuse
from tdsv.io.files import written_whole

LOCK, STAGING, RECORD, FINISHED = ".lock", ".unfinished", ".files", ".finished"
OLD_RECORD = ".made"  # up to version 0.2, which listed only the top folders
OLD_TABLES = "wav.scp utt2spk spk2utt text prompts spk2gender utt2session segments reco2file_and_channel enroll trials"
Writer = Callable[[Path], None]  # writes into this folder, whose files then move to the output directory


def prepare_once(
    out: Path, arguments: Mapping[str, object], entries: Sequence[str], plan: Callable[[], Writer]
) -> None:
    """Make the files or folders `entries` in `out`, unless that has been done with these arguments.

    `plan` reads the input and returns the writer. An earlier preparation stays whole until the writer has finished.
    """
    if not is_prepared(out, arguments, entries):
        from filelock import FileLock

        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / LOCK):
            if not is_prepared(out, arguments, entries):
                made = made_in(out)
                _refuse_others(out / entry for entry in entries if out / entry not in made)
                _write(out, plan())
                with written_whole(out / FINISHED) as stream:
                    stream.write(_stamp(out, arguments))
                return
    print(f"{out} is already prepared")


def is_prepared(out: Path, arguments: Mapping[str, object], entries: Sequence[str]) -> bool:
    """Whether `out` was finished with these arguments, by any version of tdsv."""
    stamps = [_text(out / FINISHED) or "{}", _stamp(out, arguments)]
    if "version" in json.loads(stamps[0]):  # up to 0.2, which downloaded a repository's head and not a fixed commit
        stamps = [re.sub(r"(github\.com/[\w./-]+/archive/)[\w./]+", r"\1", stamp) for stamp in stamps]
    ignored = {"version": None} | ({"out": None} if "url" in arguments else {})  # a download can move: it holds no path
    recorded, wanted = (json.loads(stamp) | ignored for stamp in stamps)
    return recorded == wanted and all((out / entry).exists() for entry in entries)


def made_in(out: Path) -> set[Path]:
    """The files and folders at the top of `out` that an earlier preparation wrote to."""
    return {out / name.partition("/")[0] for name in _recorded(out) | set(_text(out / OLD_RECORD).split())}


def _stamp(out: Path, arguments: Mapping[str, object]) -> str:
    settings = {name: value for name, value in arguments.items() if name != "nj"}
    return json.dumps({**settings, "out": out}, default=str, sort_keys=True)


def _write(out: Path, writer: Writer) -> None:
    staging = out / STAGING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        writer(staging)
        _replace(out, staging)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _replace(out: Path, staging: Path) -> None:
    """Put the new files in place of the recorded ones. The record names both meanwhile, in case we are killed."""
    new = {str(path.relative_to(staging)) for path in staging.rglob("*") if not path.is_dir()}
    old_folders = _text(out / OLD_RECORD).split()
    old = _recorded(out) | {name for name in new if name.partition("/")[0] in old_folders}
    _refuse_others(out / name for name in sorted(new - old))
    (out / FINISHED).unlink(missing_ok=True)
    _record(out, old | new)
    (out / OLD_RECORD).unlink(missing_ok=True)
    # A set without its wav.scp is no data directory, so that file goes first and comes last.
    for name in sorted(old, key=lambda name: not name.endswith("wav.scp")):
        (out / name).unlink(missing_ok=True)
    for folder in sorted({parent for name in old for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # it holds the user's files
            (out / folder).rmdir()
    for name in sorted(new, key=lambda name: name.endswith("wav.scp")):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(staging / name, out / name)
    _record(out, new)


def _refuse_others(paths: Iterable[Path]) -> None:
    remedy = "move it away, or choose another directory"
    refuse([f"{path}: exists, and no preparer made it; {remedy}" for path in paths if os.path.lexists(path)])


def _record(out: Path, names: set[str]) -> None:
    with written_whole(out / RECORD) as stream:
        json.dump(sorted(names), stream, indent=0)


def _recorded(out: Path) -> set[str]:
    """The files that a preparer made. In an old record's folders, those are the tables and the audio that they name."""
    names = set(json.loads(_text(out / RECORD) or "[]"))
    entries = _text(out / OLD_RECORD).split()
    for entry in entries:
        if not (out / entry).is_dir():
            names.add(entry)
            continue
        names |= {f"{entry}/{table}" for table in OLD_TABLES.split()}
        if "wav" in entries:
            names |= set(re.findall(r"/(wav/[^/\n]+/[^/\n]+\.wav)\n", _text(out / entry / "wav.scp")))
    return names


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8")
    except FileNotFoundError:
        return ""
