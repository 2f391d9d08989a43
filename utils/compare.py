#!/usr/bin/env python3
"""Compare two runs on the same trials: the settings that differ, and each metric with a paired interval.

Reads  run.json, sets/ and scores/ of both. Either may be the output of --score.
"""

import argparse
from pathlib import Path

from tdsv.errors import plain_errors

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("a", metavar="EXP_A", type=Path)
parser.add_argument("b", metavar="EXP_B", type=Path)
parser.add_argument("--system", default="final", help="the score to compare (default: final)")
parser.add_argument("--on", choices=("dev", "eval"), default="eval", help="use dev to choose settings (default: eval)")
args = parser.parse_args()
with plain_errors():
    from tdsv.experiment.directory import Experiment
    from tdsv.report.comparison import metrics_table, settings_table
    from tdsv.report.stored import one_score

    a, b = Experiment(args.a), Experiment(args.b)
    thresholds = a.threshold, b.threshold
    table = metrics_table(
        one_score(a, args.on, args.system), one_score(b, args.on, args.system), args.system, thresholds
    )
    print(f"A: {args.a}\nB: {args.b}\n\n{settings_table(a.settings.tree, b.settings.tree)}\n")
    print(f"{args.system} on {args.on}. The intervals are from a paired bootstrap over speakers.\n{table}")
