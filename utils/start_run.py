#!/usr/bin/env python3
"""usage: utils/start_run.py PID CALLER_DIR OPTION...

The start of run.sh, whose process is PID: lock the exp directory, check the settings, prepare the corpus, and write
the plan that the stages follow, EXP/stamps/plan.json.
"""

import sys
from pathlib import Path

from tdsv.errors import plain_errors
from tdsv.experiment import paths
from tdsv.experiment.guards import check_unclaimed
from tdsv.experiment.lock import locking
from tdsv.experiment.migration import migrate
from tdsv.experiment.options import parse_run_options
from tdsv.experiment.plan import plan_training, plan_with_model, preparation, settings_in_force, suited_to_data
from tdsv.experiment.recipe import version_warning
from tdsv.experiment.variants import share_outputs
from tdsv.io.records import write_json
from tdsv.parallel.children import call, collect_seldom, end_with_parent

pid = int(sys.argv[1])
end_with_parent(pid)
collect_seldom()
with plain_errors():
    arguments = parse_run_options(sys.argv[2], sys.argv[3:])
    with locking(arguments.exp, descriptor=9, pid=pid):
        if warning := version_warning():
            print(warning, file=sys.stderr)
        migrate(arguments.exp)
        if arguments.mode == "train":
            run = plan_training(arguments)
            print(settings_in_force(run), flush=True)
            if arguments.origin:
                share_outputs(Path(arguments.origin), run)
            check_unclaimed(run)
            if (command := preparation(run)) and (status := call(command)):
                sys.exit(status)
            run = suited_to_data(run)
        else:
            run = plan_with_model(arguments)
        write_json(arguments.exp / paths.PLAN, run | {"pid": pid})
