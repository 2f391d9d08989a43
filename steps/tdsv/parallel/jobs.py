"""The one way that work is spread: in this process for one shard, and through `--cmd` for several."""

import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tdsv.parallel.local import most_at_once
from tdsv.parallel.pool import WorkerPool

SMALL_DATA = 5000  # utterances: below this, starting jobs costs more than it saves
CLUSTER_JOBS = 32


class Jobs(ExitStack):
    """A context, at whose end all jobs have ended. They log to `log`/`name`.<team>.<job>.log."""

    def __init__(self, nj: int | None, cmd: str, log: Path, name: str, cwd: Path | None = None) -> None:
        super().__init__()
        self.nj, self.cmd, self.log, self.name, self.cwd, self.utterances = nj, cmd, log.absolute(), name, cwd, 0
        self._teams: list[WorkerPool] = []

    def __call__(self, function: Callable[[Iterable[Any]], Any], blocks: Sequence[Any]) -> Iterable[Any]:
        count = min(self.nj or _suitable_jobs(self.utterances, self.cmd), len(blocks))
        if count <= 1:
            return [function(_with_progress(blocks, self.name))]
        if not (self._teams and self._teams[-1].can_take(count)):
            self.close()
            log = self.log / f"{self.name}.{len(self._teams) + 1}"
            self._teams.append(self.enter_context(WorkerPool(self.cmd, log, count, self.cwd)))
        return self._teams[-1].work(function, [blocks[job::count] for job in range(count)])


def _suitable_jobs(utterances: int, cmd: str) -> int:
    """The number of jobs when the user names none."""
    if utterances < SMALL_DATA:
        return 1
    return most_at_once({}) if Path(shlex.split(cmd)[0]).stem == "run" else CLUSTER_JOBS


def _with_progress(blocks: Sequence[Any], name: str) -> Iterable[Any]:
    if not sys.stderr.isatty():
        return blocks
    from tqdm import tqdm

    return tqdm(blocks, f"  {name}", leave=False, delay=2, unit="block")
