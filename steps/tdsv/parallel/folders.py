"""The `jobs.*` folders beside a step's logs, through which jobs get their work and report their status."""

import os
import re
from contextlib import suppress
from pathlib import Path

JOB_FILE = r"(job\.py|function|dismissed|\d+\.(in|out|go|sh|attempt|new|status))"


def new_folder(log: Path) -> Path:
    """The name is new, so that a job left over from a killed run cannot answer for this one."""
    folder = log.absolute().with_name(f"jobs.{label(log.name)}.{os.urandom(6).hex()}")
    folder.mkdir(parents=True)
    return folder


def label(name: str) -> str:
    """The step's part of a log's name, in characters that schedulers accept."""
    return re.sub(r"[^A-Za-z0-9]", "_", name.partition(".")[0])[:30]


def remove_folder(folder: Path) -> None:
    """Remove the jobs' files, whole or half-written. The folder stays if someone has put others there."""
    with suppress(OSError):
        for path in folder.iterdir():
            if re.fullmatch(rf"{JOB_FILE}|\.{JOB_FILE}\.\w+\.tmp", path.name):
                path.unlink(missing_ok=True)
        folder.rmdir()


def clear_leftovers(logs: Path, step: str) -> None:
    """Remove the folders of a step's earlier jobs, which failed or were killed."""
    for folder in logs.glob(f"jobs.{label(step)}.{'[0-9a-f]' * 12}"):
        remove_folder(folder)
