"""The one way that work is spread: in this process for one shard, and through `--cmd` for several."""

import os
import pickle
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tdsv.errors import TdsvError
from tdsv.runner.children import call

SMALL_DATA = 5000  # utterances: below this, starting jobs costs more than it saves
CLUSTER_JOBS = 32


@dataclass
class Jobs:
    """Jobs log to `log`/`name`.<round>.<job>.log."""

    nj: int | None
    cmd: str
    log: Path
    name: str
    utterances: int = 0
    rounds: int = 0

    def __call__(self, function: Callable[[Iterable[Any]], Any], blocks: Sequence[Any]) -> Iterator[Any]:
        """The results are read one at a time, so that a sum over many jobs takes no more memory than one over two."""
        count = min(self.nj or _suitable_jobs(self.utterances, self.cmd), len(blocks))
        if count <= 1:
            yield function(_with_progress(blocks, self.name))
            return
        self.rounds += 1
        self.log.mkdir(parents=True, exist_ok=True)
        # A folder of its own, so that a job left over from a killed run cannot answer for this one.
        with tempfile.TemporaryDirectory(dir=self.log, prefix="jobs.", ignore_cleanup_errors=True) as folder:
            Path(folder, "function").write_bytes(pickle.dumps(function, pickle.HIGHEST_PROTOCOL))
            for job in range(count):
                Path(folder, f"{job + 1}.in").write_bytes(pickle.dumps(blocks[job::count], pickle.HIGHEST_PROTOCOL))
            index = "JOB"
            while index in folder or index in sys.executable:  # wrappers replace it wherever it stands
                index += "X"
            logs = f"{self.log}/{self.name}.{self.rounds}.{index}.log"
            command = sys.executable, "-m", "tdsv.runner.job", folder, index
            status = call([*shlex.split(self.cmd), f"{index}=1:{count}", logs, *command])
            outputs = [Path(folder, f"{job + 1}.out") for job in range(count)]
            if status or not {output.name for output in outputs} <= set(os.listdir(folder)):
                raise TdsvError(f"a job of {self.name} failed; see {logs.replace(index, '*')}")
            yield from map(unpickled, outputs)


def unpickled(path: Path) -> Any:
    with path.open("rb") as stream:
        return pickle.load(stream)


def _suitable_jobs(utterances: int, cmd: str) -> int:
    """The number of jobs when the user names none."""
    if utterances < SMALL_DATA:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores if Path(shlex.split(cmd)[0]).stem == "run" else CLUSTER_JOBS


def _with_progress(blocks: Sequence[Any], name: str) -> Iterable[Any]:
    if not sys.stderr.isatty():
        return blocks
    from tqdm import tqdm

    return tqdm(blocks, f"  {name}", leave=False, delay=2, unit="block")
