#!/usr/bin/env python3
"""usage: utils/find_exp.py CALLER_DIR OPTION...

Check run.sh's options, make its exp directory, and print that after the kind of run (train, score or calibrate) and its
last stage.
"""

import sys

from tdsv.errors import plain_errors
from tdsv.experiment.options import parse_run_options

with plain_errors():
    arguments = parse_run_options(sys.argv[1], sys.argv[2:])
    arguments.exp.mkdir(parents=True, exist_ok=True)
    print(arguments.mode, arguments.stop_stage, arguments.exp)
