"""What every step script starts with."""

from __future__ import annotations

import argparse
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tdsv.errors import plain_errors
from tdsv.experiment.options import Parser, add_job_options
from tdsv.parallel.children import collect_seldom, end_with_parent

if TYPE_CHECKING:
    from tdsv.experiment.directory import Experiment


@contextmanager
def step(description: str | None, folder: str) -> Iterator[Experiment]:
    """Parse `EXP [--nj N] [--cmd CMD]`, log to EXP/folder/log, and show users' errors plainly."""
    parser = Parser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("exp", type=Path, help="an exp directory, with the run.json that ./run.sh leaves there")
    add_job_options(parser)
    arguments = parser.parse_args()
    end_with_parent()
    collect_seldom()
    with plain_errors():
        from tdsv.experiment.directory import Experiment

        exp, name = Experiment(arguments.exp), Path(sys.argv[0]).stem
        logs = exp.root / folder / "log"
        logs.mkdir(parents=True, exist_ok=True)
        _log_to(logs / f"{name}.log")
        with exp.use_jobs(arguments.nj, arguments.cmd, logs, name):
            yield exp


def _log_to(path: Path) -> None:
    """Everything goes to the file, and warnings to the terminal as well."""
    file, terminal = logging.FileHandler(path, "w", "utf-8"), logging.StreamHandler()
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    terminal.setFormatter(logging.Formatter("  %(message)s"))
    terminal.setLevel(logging.WARNING)
    logging.raiseExceptions = False  # a full disk is reported once, by the output that it stops
    logger = logging.getLogger("tdsv")
    logger.setLevel(logging.INFO)
    logger.handlers = [file, terminal]
