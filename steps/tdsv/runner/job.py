"""One job: `python -m tdsv.runner.job FOLDER N` does shard N of the work that `Jobs` left in the folder."""

import logging
import pickle
import sys
from pathlib import Path

from tdsv.errors import plain_errors
from tdsv.io.files import written_whole
from tdsv.runner.children import collect_seldom
from tdsv.runner.jobs import unpickled

if __name__ == "__main__":
    collect_seldom()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    folder, number = Path(sys.argv[1]), sys.argv[2]
    with plain_errors():
        function, blocks = (unpickled(folder / name) for name in ("function", f"{number}.in"))
        result = function(blocks)
        with written_whole(folder / f"{number}.out", "wb") as stream:
            pickle.dump(result, stream, pickle.HIGHEST_PROTOCOL)
