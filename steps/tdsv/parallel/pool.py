"""The jobs of one call of a queue wrapper, and the folder through which they get their work.

A step works in rounds, such as the passes of EM. For each, the folder gets the pickled `function`, and job K reads
its blocks from `K.in` and writes its result to `K.out`. `python3 FOLDER/job.py K` is that job, from any shell.

Jobs that all run at once on this machine stay for the step's later rounds, so that they start up and read their
features only once. That saves over a third of the CPU time of a default digit run in two jobs, on 1,600 utterances.
Elsewhere each round starts new jobs, so that none sits idle in a cluster's queue.
"""

import logging
import os
import pickle
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tdsv.errors import JobError, plain_errors
from tdsv.io.files import written_whole
from tdsv.parallel.children import collect_seldom, started
from tdsv.parallel.folders import new_folder, remove_folder

# The step's own search path lets a job import all that the step can, whatever its environment.
JOB_SCRIPT = """\
import sys

sys.path[:] = {path!a}
from tdsv.parallel.pool import run_job

run_job(__file__, sys.argv[1])
"""


class WorkerPool(ExitStack):
    """A context, at whose end the jobs end. They log to `log`.<job>.log, and their folder is kept if one fails."""

    def __init__(self, cmd: str, log: Path, size: int, stays: bool) -> None:
        super().__init__()
        self._cmd, self._log, self._size, self._stays = cmd, log, size, stays
        self._wrapper: subprocess.Popen[bytes] | None = None
        self._folder, self._failed = new_folder(log), False
        self.callback(lambda: None if self._failed else remove_folder(self._folder))

    def can_take(self, shards: int) -> bool:
        """Whether enough jobs are waiting for another round."""
        return self._wrapper is not None and self._wrapper.poll() is None and shards <= self._size

    def work(self, function: Callable[[Any], Any], shards: Sequence[Any]) -> Iterator[Any]:
        """Run one round. Results are read one at a time, so that summing those of many jobs takes little memory."""
        folder, outputs = self._folder, [f"{job + 1}.out" for job in range(len(shards))]
        _save(folder / "function", function)
        for job, shard in enumerate(shards, 1):
            _save(folder / f"{job}.in", shard)
            if self._stays:
                (folder / f"{job}.go").touch()
        self._wrapper = wrapper = self._wrapper or self._start()

        def answered() -> bool:
            return set(outputs) <= set(os.listdir(folder))

        _wait_until(lambda: wrapper.poll() is not None or (self._stays and answered()))
        if wrapper.returncode or not answered():
            self._failed = True
            remedy = "the command at the top of its log runs it again alone"
            raise JobError(f"a job of {self._log.stem} failed; see {self._log}.*.log: {remedy}")
        for name in outputs:
            yield _load(folder / name)
            (folder / name).unlink()

    def _start(self) -> "subprocess.Popen[bytes]":
        script, index = self._folder / "job.py", "JOB"
        script.write_text(JOB_SCRIPT.format(path=[os.path.abspath(folder) for folder in sys.path]))
        while index in str(script) or index in sys.executable:  # wrappers replace it wherever it stands
            index += "X"
        queue = [*shlex.split(self._cmd), f"{index}=1:{self._size}", f"{self._log}.{index}.log"]
        wrapper = self.enter_context(started([*queue, sys.executable, str(script), index]))

        def dismiss(failure: type[BaseException] | None, *_: object) -> None:
            (self._folder / "dismissed").touch()
            if not failure:
                wrapper.wait()

        self.push(dismiss)
        return wrapper


def run_job(script: str, job: str) -> None:
    """The body of job.py."""
    collect_seldom()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with plain_errors():
        try:
            _serve(Path(script).absolute().parent, job)
        except SystemExit as early:  # with a status of 0, the step would go on waiting for this job
            sys.exit(early.code or "error: the job exited before its work was done")


def _serve(folder: Path, job: str) -> None:
    """A `K.go` file starts a round of a job that stays. The job removes it, so a rerun by hand does one round."""
    go = folder / f"{job}.go"
    while True:
        stays = go.exists()
        go.unlink(missing_ok=True)
        _save(folder / f"{job}.out", _load(folder / "function")(_load(folder / f"{job}.in")))
        if stays:
            _wait_until(lambda: go.exists() or (folder / "dismissed").exists())
        if not go.exists():
            return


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
