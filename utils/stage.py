#!/usr/bin/env python3
"""Run a stage's step scripts, each as `SCRIPT EXP`, unless its stamp says that it is done. Then stamp it."""

import argparse
from pathlib import Path

from tdsv.errors import plain_errors
from tdsv.experiment.runner import run_stage
from tdsv.parallel.children import end_with_parent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("exp", type=Path)
parser.add_argument("number", type=int)
parser.add_argument("scripts", nargs="+", help="each may carry arguments of its own, inside one pair of quotes")
arguments = parser.parse_args()
end_with_parent()
with plain_errors():
    run_stage(arguments.exp, arguments.number, arguments.scripts)
