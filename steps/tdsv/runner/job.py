"""One job: `python -m tdsv.runner.job FOLDER K N` does shard K of the work that a `Team` of N gets there."""

import logging
import sys
from pathlib import Path

from tdsv.errors import plain_errors
from tdsv.runner.children import collect_seldom
from tdsv.runner.team import serve

if __name__ == "__main__":
    collect_seldom()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with plain_errors():
        serve(Path(sys.argv[1]), *sys.argv[2:])
