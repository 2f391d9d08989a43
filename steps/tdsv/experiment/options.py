"""The options of run.sh."""

import argparse
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from tdsv.data.sheet import is_unsplit, likely_task
from tdsv.errors import TdsvError, nearest
from tdsv.experiment.stages import LAST, STAGES


class Parser(argparse.ArgumentParser):
    """Names the nearest option, where argparse would list its usage."""

    def error(self, message: str) -> NoReturn:
        known = [name for action in self._actions for name in action.option_strings]
        if unknown := re.match(r"unrecognized arguments: (-[^\s=]+)", message):
            message = f"no option {unknown[1]}; {nearest(unknown[1], known)}"
        elif choice := re.search(r"invalid choice: '(.*)' \(choose from (.*)\)", message):
            message = f"{message.partition(' (')[0]}; {nearest(choice[1], choice[2].replace(chr(39), '').split(', '))}"
        self.exit(2, f"error: {message}\n")


def add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nj", type=_count, help="jobs a step (default: one for small data, else as many as suit it)")
    parser.add_argument("--cmd", help='the queue wrapper, such as "utils/slurm.py --mem 4G" (default: from cmd.sh)')


def parse_run_options(caller: str, words: Sequence[str]) -> argparse.Namespace:
    """Paths become absolute, starting at `caller`, the directory where the user stood. `mode` is the kind of run."""
    arguments = _run_parser().parse_args(words, argparse.Namespace(caller=caller))
    if arguments.stage is not None and arguments.stage > arguments.stop_stage:
        raise TdsvError(f"--stage {arguments.stage} comes after --stop-stage {arguments.stop_stage}")
    mode = "score" if arguments.score else "calibrate" if arguments.calibrate else "train"
    if bool(arguments.model) != (mode != "train") or (arguments.model and not arguments.exp):
        raise TdsvError("--model, --exp and either --score or --calibrate go together: ./run.sh --help shows how")
    if arguments.origin and not arguments.exp:
        raise TdsvError("--from needs --exp, the folder of the new variant")
    arguments.mode, arguments.exp_given = mode, bool(arguments.exp)
    names = ["corpus_dir", "data", "ood_data", "config", "exp", "origin", "model", "score", "calibrate"]
    for name in names + [name for name in ("corpus", "encoder") if re.search("[./]", getattr(arguments, name) or "")]:
        if value := getattr(arguments, name):
            setattr(arguments, name, users_path(caller, value))
    data = Path(arguments.data or arguments.corpus or "synthetic")
    source = data.name if arguments.data and not data.is_file() else data.stem
    arguments.exp = exp = Path(
        arguments.exp or f"exp/{source}-{arguments.task or default_task(arguments.data)}"
    ).resolve()
    if (exp / "run.sh").exists() or (exp / "wav.scp").exists():
        raise TdsvError(f"--exp {exp}: is a recipe or data directory; give a folder of its own, such as exp/mine")
    return arguments


def default_task(data: str | None) -> str:
    return likely_task(Path(data)) if data and is_unsplit(Path(data)) else "digits"


def users_path(caller: str, path: str) -> str:
    """Relative paths start where the user stood; failing that, in the recipe, as conf/paper.yaml does."""
    there = os.path.join(caller, os.path.expanduser(path))
    return os.path.realpath(path if os.path.isfile(path) and not os.path.exists(there) else there)


def _run_parser() -> Parser:
    parser = Parser(
        prog="./run.sh",
        description="Train and evaluate text-dependent speaker verification. With no options, on a generated corpus.",
        epilog="stages:\n" + "\n".join(f"  {number:2}  {stage.title}" for number, stage in enumerate(STAGES)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add, source = parser.add_argument, parser.add_mutually_exclusive_group()
    source.add_argument("--corpus", metavar="NAME", help="a corpus that local/ prepares, or a YAML file describing one")
    source.add_argument("--data", metavar="DATA", help="a CSV sheet, one data directory, or DATA/{train,dev,eval}")
    add("--corpus-dir", metavar="DIR", help="where the corpus lies (default: download it)")
    add("--ood-data", metavar="DIR", help="an out-of-domain data directory")
    add("--task", choices=["digits", "passphrase"], help="default: digits, or what a sheet's texts suggest")
    add("--exp", metavar="DIR", help="where everything is written (default: exp/<corpus>-<task>)")
    add("--from", dest="origin", metavar="EXP", help="make --exp a variant of EXP, reusing all that is unchanged")
    add("--config", metavar="FILE", help="conf/default.yaml is our best, and conf/paper.yaml the papers' method")
    add("--encoder", metavar="NAME", help="add a pretrained encoder: campplus (a 28 MB download), FILE.onnx, or none")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="such as ubm.components=512; NAME= forgets it")
    add("--stage", type=_stage, metavar="N", help="recompute from this stage on (default: resume)")
    add("--stop-stage", "--stop_stage", type=_stage, default=LAST, metavar="M", help="the last stage to run")
    add_job_options(parser)
    add("--model", metavar="MODEL", help="with --score or --calibrate: an exported model")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--score", metavar="DIR", help="enrol and score this data directory into --exp, and train nothing")
    add("--calibrate", metavar="DATA", help="adapt the model to a sheet or data directory of five speakers or more")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 1 up")
    return int(text)


def _stage(text: str) -> int:
    if not text.isdecimal() or int(text) > LAST:
        raise argparse.ArgumentTypeError(f"{text} is no stage; they run from 0 to {LAST}")
    return int(text)
