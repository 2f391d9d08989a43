#!/usr/bin/env python3
"""usage: utils/sge.py [options] [JOB=1:N] LOG COMMAND...

Run COMMAND as a Grid Engine array job, once for each value of JOB, and write its output to LOG.
JOB is replaced in both. The first job that fails cancels the rest, and the end of its log is shown.

  --config FILE      the site's options (default: conf/sge.conf)
  --max-jobs-run N   most jobs at once
  --grace SECONDS    how long a job that has left the queue may take to show its status (default: 20)
  --mem 4G, --num-threads N, --gpu N, and any other option that the config file defines

Options with one dash go to qsub as they are. See docs/clusters.md."""

from functools import partial
from pathlib import Path

from tdsv.parallel.cluster import run_on_cluster
from tdsv.parallel.request import main
from tdsv.parallel.schedulers import GridEngine

if __name__ == "__main__":
    main(partial(run_on_cluster, GridEngine, Path(__file__).absolute().parents[1] / "conf/sge.conf"), __doc__)
