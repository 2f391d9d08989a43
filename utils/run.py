#!/usr/bin/env python3
"""usage: utils/run.py [options] [JOB=1:N] LOG COMMAND...

Run COMMAND on this machine, once for each value of JOB, and write its output to LOG.
JOB is replaced in both. The first job that fails ends the rest, and the end of its log is shown.

  --max-jobs-run N   most jobs at once (default: the usable cores, divided by --num-threads)
  --num-threads N    cores that one job uses (default: 1)

Options meant for a cluster, such as --mem, are accepted and ignored. See docs/clusters.md.

example: utils/run.py JOB=1:4 exp/log/count.JOB.log seq JOB \\| wc -l"""

from tdsv.parallel.local import run_locally
from tdsv.parallel.request import main

if __name__ == "__main__":
    main(run_locally, __doc__)
