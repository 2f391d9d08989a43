"""The jobs of one call of a queue wrapper, and the folder through which they get work.

Where the wrapper runs them all at once on this machine, they stay for the step's further rounds, with their kernels
loaded and their features in memory. Elsewhere each round is a new team, so no job holds a place in a queue idly.
"""

import os
import pickle
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tdsv.errors import TdsvError
from tdsv.io.files import written_whole
from tdsv.parallel.children import started
from tdsv.parallel.local import ALL_AT_ONCE

FUNCTION, STAYING, DISMISSED = "function", "{}.staying", "dismissed"
GATHERING_SECONDS = 5  # a job that starts any later was queued after all, by a site's wrapper around ours


class WorkerPool(ExitStack):
    """A context, at whose end the jobs end. They log to `log`.<job>.log."""

    def __init__(self, cmd: str, log: Path, size: int, cwd: Path | None) -> None:
        super().__init__()
        self._cmd, self._log, self._size, self._cwd = cmd, log, size, cwd
        self._wrapper: subprocess.Popen[bytes] | None = None
        # A folder of its own, so that a job left over from a killed run cannot answer for this one.
        scratch = tempfile.TemporaryDirectory(dir=log.parent, prefix="jobs.", ignore_cleanup_errors=True)
        self._folder = Path(self.enter_context(scratch))

    def can_take(self, shards: int) -> bool:
        running = self._wrapper is not None and self._wrapper.poll() is None
        return running and shards <= self._size and not (self._folder / DISMISSED).exists()

    def work(self, function: Callable[[Any], Any], shards: Sequence[Any]) -> Iterator[Any]:
        """The results are read one at a time, so that a sum over many jobs takes no more memory than one over two."""
        folder, outputs = self._folder, [f"{job + 1}.out" for job in range(len(shards))]
        _save(folder / FUNCTION, function)
        for job, shard in enumerate(shards, 1):
            _save(folder / f"{job}.in", shard)
        self._wrapper = wrapper = self._wrapper or self._start()

        def answered() -> bool:
            return set(outputs) <= set(os.listdir(folder))

        _wait_until(lambda: wrapper.poll() is not None or ((folder / STAYING.format(1)).exists() and answered()))
        if wrapper.returncode or not answered():
            raise TdsvError(f"a job of {self._log.stem} failed; see {self._log}.*.log")
        for name in outputs:
            yield _load(folder / name)
            (folder / name).unlink()

    def _start(self) -> "subprocess.Popen[bytes]":
        index = "JOB"
        while index in str(self._folder) or index in sys.executable:  # wrappers replace it wherever it stands
            index += "X"
        command = sys.executable, "-m", "tdsv.parallel.worker", str(self._folder), index, str(self._size)
        os.environ.pop(ALL_AT_ONCE, None)  # which would be of a wrapper that runs this whole step
        queue = [*shlex.split(self._cmd), f"{index}=1:{self._size}", f"{self._log}.{index}.log"]
        wrapper = self.enter_context(started([*queue, *command], self._cwd))

        def dismiss(failure: type[BaseException] | None, *_: object) -> None:
            if not failure:
                (self._folder / DISMISSED).touch()
                wrapper.wait()

        self.push(dismiss)
        return wrapper


def serve(folder: Path, job: str, size: str) -> None:
    """Be one of the team."""
    shard, stays = folder / f"{job}.in", os.environ.get(ALL_AT_ONCE) == size
    if stays:
        _gather(folder, job, int(size))
    while True:
        function, blocks = _load(folder / FUNCTION), _load(shard)
        if stays:
            shard.unlink()
        _save(folder / f"{job}.out", function(blocks))
        _wait_until(lambda: not stays or shard.exists() or (folder / DISMISSED).exists())
        if not (stays and shard.exists()):
            return


def _gather(folder: Path, job: str, size: int) -> None:
    """Unless all turn up, none stays: those that did would keep the others in the queue for ever."""
    (folder / STAYING.format(job)).touch()
    deadline = time.monotonic() + GATHERING_SECONDS

    def complete() -> bool:
        return len(list(folder.glob(STAYING.format("*")))) == size

    _wait_until(lambda: complete() or time.monotonic() > deadline or (folder / DISMISSED).exists())
    if not complete():
        (folder / DISMISSED).touch()


def _wait_until(condition: Callable[[], bool]) -> None:
    """Look often at first, and then seldom, so that the delay stays a small share of the wait."""
    began = time.monotonic()
    while not condition():
        time.sleep(min(0.002 + (time.monotonic() - began) / 200, 0.5))


def _save(path: Path, value: Any) -> None:
    """Unlike pickle, cloudpickle also stores lambdas, and the functions and classes that a step script defines."""
    import cloudpickle

    with written_whole(path, "wb") as stream:
        cloudpickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)


def _load(path: Path) -> Any:
    with path.open("rb") as stream:
        return pickle.load(stream)
