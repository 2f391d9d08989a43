#!/usr/bin/env python3
"""Run a stage's step scripts, each as `SCRIPT EXP`, unless its stamp says that it is done. Then stamp it."""

import argparse
from pathlib import Path

from tdsv.errors import TdsvError, plain_errors
from tdsv.experiment import paths
from tdsv.experiment.runner import run_once, run_stage
from tdsv.io.records import read_json
from tdsv.parallel.children import end_with_parent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("exp", type=Path)
parser.add_argument("stage", help="a number, or the name of a run that has one stage, such as score")
parser.add_argument("scripts", nargs="+", help="each may carry arguments of its own, inside one pair of quotes")
arguments = parser.parse_args()
with plain_errors():
    if not (run := read_json(arguments.exp / paths.PLAN)):
        raise TdsvError(f"{arguments.exp}: no run is planned there; start it with ./run.sh")
    end_with_parent(run.pop("pid"))
    if arguments.stage.isdecimal():
        run_stage(run, int(arguments.stage), arguments.scripts)
    else:
        run_once(run, arguments.scripts)
