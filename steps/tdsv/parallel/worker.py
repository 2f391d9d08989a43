"""One job: `python -m tdsv.parallel.worker FOLDER K N` does shard K of the work that a `WorkerPool` of N gets there."""

import logging
import sys
from pathlib import Path

from tdsv.errors import plain_errors
from tdsv.parallel.children import collect_seldom
from tdsv.parallel.pool import serve

if __name__ == "__main__":
    collect_seldom()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with plain_errors():
        try:
            serve(Path(sys.argv[1]), *sys.argv[2:])
        except SystemExit as early:  # with a status of 0, the step would go on waiting for this job
            sys.exit(early.code or "error: the job exited before its work was done")
