"""How a step spreads its work: one shard runs in this process, and several run as jobs through `--cmd`."""

import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tdsv.parallel.folders import clear_leftovers
from tdsv.parallel.local import max_at_once
from tdsv.parallel.pool import WorkerPool
from tdsv.parallel.request import parse_request

SMALL_DATA = 5000  # utterances: below this, starting jobs costs more than it saves
CLUSTER_JOBS = 32
MAX_THREADS = 4  # each takes memory, and Python's lock leaves little to gain from more


class Jobs(ExitStack):
    """A `MapJobs`, and a context at whose end all its jobs have ended.

    Jobs log to `log`/`name`.<pool>.<job>.log. Without `nj`, their number
    depends on `utterances`, the size of the data.
    """

    def __init__(self, nj: int | None, cmd: str, log: Path, name: str) -> None:
        super().__init__()
        self.nj, self.cmd, self.log, self.name, self.utterances = nj, cmd, log.absolute(), name, 0
        self._pools: list[WorkerPool] = []
        clear_leftovers(log, name)

    @property
    def threads(self) -> int:
        """How many cores of this machine the jobs may take, and so may work that does not split into jobs."""
        jobs = self.nj or _default_jobs(self.utterances, self.cmd)
        return max(1, min(jobs, MAX_THREADS, max_at_once({}), _local_slots(self.cmd))) if jobs > 1 else 1

    def __call__(self, function: Callable[[Iterable[Any]], Any], blocks: Sequence[Any]) -> Iterable[Any]:
        count = min(self.nj or _default_jobs(self.utterances, self.cmd), len(blocks))
        if count <= 1:
            return [function(_with_progress(blocks, self.name))]
        if not (self._pools and self._pools[-1].can_take(count)):
            self.close()
            log, stays = self.log / f"{self.name}.{len(self._pools) + 1}", count <= _local_slots(self.cmd)
            self._pools.append(self.enter_context(WorkerPool(self.cmd, log, count, stays)))
        return self._pools[-1].work(function, [blocks[job::count] for job in range(count)])


def _default_jobs(utterances: int, cmd: str) -> int:
    if utterances < SMALL_DATA:
        return 1
    return max_at_once({}) if Path(shlex.split(cmd)[0]).stem == "run" else CLUSTER_JOBS


def _local_slots(cmd: str) -> int:
    """How many jobs are sure to run at once on this machine. That is known only of our own local wrapper."""
    program, *options = shlex.split(cmd)
    if not Path(program).match("utils/run.py"):
        return 0
    request = parse_request([*options, "log", "command"])
    return max_at_once(request.options)


def _with_progress(blocks: Sequence[Any], name: str) -> Iterable[Any]:
    if not sys.stderr.isatty():
        return blocks
    from tqdm import tqdm

    return tqdm(blocks, f"  {name}", leave=False, delay=2, unit="block")
