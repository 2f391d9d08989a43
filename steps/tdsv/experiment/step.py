"""What every step script starts with."""

import argparse
import glob
import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from tdsv.errors import JobError, TdsvError, plain_errors
from tdsv.experiment.directory import Experiment
from tdsv.experiment.ledger import ONE_STAGE
from tdsv.experiment.lock import is_locked
from tdsv.experiment.migration import migrate
from tdsv.experiment.options import Parser, add_job_options
from tdsv.experiment.stages import REFUSED, STAGES
from tdsv.experiment.stamps import forget_outdated
from tdsv.experiment.targets import Targets, maker
from tdsv.parallel.children import collect_seldom, exit_in_order

log = logging.getLogger("tdsv")  # to the step's log file; warnings also reach the terminal


@contextmanager
def step(description: str | None, folder: str) -> Iterator[Experiment]:
    """Parse `EXP [--nj N] [--cmd CMD]`, log to EXP/folder/log, and show users' errors plainly."""
    parser = Parser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("exp", type=Path, help="an exp directory, with the run.json that ./run.sh leaves there")
    parser.add_argument("--missing-only", action="store_true", help="keep the outputs that exist, as run.sh does")
    add_job_options(parser)
    arguments = parser.parse_args()
    exit_in_order()
    collect_seldom()
    with plain_errors():
        root, name = arguments.exp.resolve(), Path(sys.argv[0]).stem
        migrate(root)
        exp, logs = Experiment(root, arguments.missing_only), root / folder / "log"
        _log_to(logs / f"{name}.log")
        try:
            with _recorded(exp, folder), exp.use_jobs(arguments.nj, arguments.cmd, logs, name):
                yield exp
        except TdsvError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(1 if isinstance(error, JobError) else REFUSED)


def _recorded(exp: Experiment, folder: str) -> AbstractContextManager[None]:
    """A step that runs alone enters its outputs in the ledger, as run.sh would, or they would pass for a user's."""
    if is_locked(exp.root):
        return nullcontext()
    if "model" in exp.run["options"]:
        return exp.ledger.writing({ONE_STAGE: [*map(glob.escape, exp.run["outputs"]), *exp.run["globs"]]})
    stages = [number for number, stage in enumerate(STAGES) if stage.folder == folder.replace("screen", "ubm")]
    if not stages:
        return nullcontext()
    forget_outdated(exp.run, stages[0], exp.ledger)
    return exp.ledger.writing({maker(stages[0], one): one.patterns for one in Targets(exp.run).of(stages[0])})


def _log_to(path: Path) -> None:
    """Everything goes to the file, and warnings to the terminal as well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file, terminal = logging.FileHandler(path, "w", "utf-8"), logging.StreamHandler()
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    terminal.setFormatter(logging.Formatter("  %(message)s"))
    terminal.setLevel(logging.WARNING)
    logging.raiseExceptions = False  # a full disk is reported once, by the output that it stops
    log.setLevel(logging.INFO)
    log.handlers = [file, terminal]
