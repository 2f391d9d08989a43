#!/usr/bin/env python3
"""Print one score as `model utterance score` lines, in the order of the trial list.

A score of the classes has four columns: genuine, playback, sly and naive. EXP may be the output of --score.
"""

import argparse
import signal
import sys
from pathlib import Path

from tdsv.errors import plain_errors

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("exp", metavar="EXP", type=Path)
parser.add_argument("score", metavar="SCORE", help="a system's or a fusion's, as named in results.tsv")
parser.add_argument("set", metavar="SET", nargs="?", choices=("dev", "eval"), default="eval", help="default: eval")
args = parser.parse_args()
with plain_errors():
    from tdsv.experiment.directory import Experiment
    from tdsv.io.scores import score_lines
    from tdsv.report.stored import one_score

    scored = one_score(Experiment(args.exp), args.set, args.score)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly under `| head`
    sys.stdout.writelines(score_lines(scored.trials, scored.scores[args.score]))
