#!/usr/bin/env python3
"""The start of run.sh: checks its options and settings, locks the exp directory, and prepares the corpus.

It then becomes run.sh again, holding the lock, with TDSV_RUNNING set to `train` or `score` and the exp directory
as the one argument.
"""

import os
import sys

from tdsv.errors import plain_errors
from tdsv.experiment.options import run_parser

arguments = run_parser().parse_args()
with plain_errors():
    from tdsv.errors import TdsvError
    from tdsv.experiment.lock import hold_lock
    from tdsv.experiment.plan import exp_dir, plan_scoring, plan_training, preparation
    from tdsv.experiment.stamps import write_json
    from tdsv.parallel.children import call, end_with_parent

    end_with_parent()
    if arguments.stage is not None and arguments.stage > arguments.stop_stage:
        raise TdsvError(f"--stage {arguments.stage} comes after --stop-stage {arguments.stop_stage}")
    exp = exp_dir(arguments)
    hold_lock(exp)
    if arguments.score:
        write_json(exp / "run.json", plan_scoring(arguments, exp))
    else:
        run = plan_training(arguments, exp)
        if (command := preparation(run)) and (status := call(command)):
            sys.exit(status)
        write_json(exp / "stamps" / "plan.json", run)
    os.environ["TDSV_RUNNING"] = "score" if arguments.score else "train"
    os.execvp("bash", ["bash", os.environ["TDSV_SCRIPT"], str(exp)])
