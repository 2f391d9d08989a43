"""The options of run.sh."""

import argparse
import re
from typing import NoReturn

from tdsv.errors import nearest
from tdsv.experiment.stages import STAGES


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


def run_parser() -> Parser:
    parser = Parser(
        prog="./run.sh",
        description="Train and evaluate text-dependent speaker verification. With no options, on a generated corpus.",
        epilog="stages:\n" + "\n".join(f"  {number:2}  {stage.title}" for number, stage in enumerate(STAGES)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add, source = parser.add_argument, parser.add_mutually_exclusive_group()
    source.add_argument("--corpus", metavar="NAME", help="a corpus that local/ prepares, or a YAML file describing one")
    source.add_argument("--data", metavar="ROOT", help="Kaldi data directories ROOT/{train,dev,eval}")
    add("--corpus-dir", metavar="DIR", help="where the corpus lies (default: download it)")
    add("--ood-data", metavar="DIR", help="an out-of-domain data directory")
    add("--task", choices=["digits", "passphrase"], help="default: digits")
    add("--exp", metavar="DIR", help="where everything is written (default: exp/<corpus>-<task>)")
    add("--config", metavar="FILE", help="conf/default.yaml is our best, and conf/paper.yaml the papers' method")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="change a setting, such as ubm.components=512")
    add("--stage", type=_stage, metavar="N", help="recompute from this stage on (default: resume)")
    add("--stop-stage", "--stop_stage", type=_stage, default=len(STAGES) - 1, metavar="M", help="the last stage to run")
    add_job_options(parser)
    add("--model", metavar="MODEL", help="with --score: an exported model")
    add("--score", metavar="DIR", help="enrol and score this data directory into --exp, and train nothing")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 1 up")
    return int(text)


def _stage(text: str) -> int:
    if not text.isdecimal() or int(text) >= len(STAGES):
        raise argparse.ArgumentTypeError(f"{text} is no stage; they run from 0 to {len(STAGES) - 1}")
    return int(text)
