"""Run an array of tasks on a cluster.

A scheduler's exit codes cannot be trusted: both report success for some cancelled arrays. So a task has succeeded
only when its status file says so, and the scheduler is asked only whether a file can still come.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tdsv.errors import TdsvError
from tdsv.parallel.children import watchdog
from tdsv.parallel.queue_config import submit_command
from tdsv.parallel.request import Request
from tdsv.parallel.schedulers import Listing, Scheduler

GRACE_SECONDS = 20
FILE_POLL_SECONDS = (0.02, 2.0)
QUEUE_POLL_SECONDS = (1.0, 15.0)
DRAIN_SECONDS = 10
# Sites and login shells drop or reset these. The scheduler carries the rest, so that no secret is written to disk.
PINNED_VARIABLES = re.compile(r"PATH|PYTHONPATH|LD_LIBRARY_PATH|LC_ALL|NUMBA_CACHE_DIR|[A-Z]+_NUM_THREADS")

# Grid Engine sends USR1 before it suspends a job, and USR2 before it kills one. The script outlives both, to write
# a status. It exits with 0, since Grid Engine reruns or holds a job that exits with 99 or 100.
SCRIPT = """\
#!/bin/bash
trap '' USR1
trap : USR2
{exports}
task={folder}/${task_variable}
cd {cwd} && bash "$task.sh"
echo $? >"$task.new" && mv "$task.new" "$task.status"
exit 0
"""


class Array:
    """One submission. Its name and folder are new, so nothing from an earlier attempt can count."""

    def __init__(self, scheduler: Scheduler, request: Request) -> None:
        self.scheduler, self.request = scheduler, request
        first_log = request.log(request.tasks[0]).absolute()
        label = re.sub(r"[^A-Za-z0-9]", "_", first_log.name.partition(".")[0])[:30]
        self.name = f"tdsv-{label}-{os.urandom(6).hex()}"
        self.folder = first_log.parent / self.name
        self.grace = int(request.options.get("grace", GRACE_SECONDS))
        self.unfinished = set(request.tasks)
        self.missing_since: dict[int, float] = {}
        self.reachable = True

    def write_scripts(self) -> str:
        """Write a script for each task, and return the one that the scheduler runs."""
        self.folder.mkdir()
        for task in self.request.tasks:
            (self.folder / f"{task}.sh").write_bytes(os.fsencode(self.request.script(task)))
        pinned = [f"{name}={value}" for name, value in os.environ.items() if PINNED_VARIABLES.fullmatch(name)]
        return SCRIPT.format(
            exports="\n".join(f"export {shlex.quote(variable)}" for variable in pinned),
            folder=shlex.quote(str(self.folder)),
            task_variable=self.scheduler.task_variable,
            cwd=shlex.quote(os.getcwd()),
        )

    def submit(self, command: list[str]) -> None:
        flags = self.scheduler.array_flags(self.name, self.request.tasks, self.request.options.get("max_jobs_run"))
        script, deadline = self.write_scripts(), time.monotonic() + self.grace
        while (result := call([*command, *flags], script)).returncode:
            if time.monotonic() > deadline or not re.search(self.scheduler.unreachable, result.stderr):
                raise TdsvError(f"`{shlex.join(command)}` did not submit the jobs:\n{result.stderr.strip()}")
            time.sleep(QUEUE_POLL_SECONDS[0])

    def wait(self) -> None:
        """Return when all tasks have succeeded; raise at the first failure."""
        start = asked = time.monotonic()
        while self.unfinished:
            elapsed = time.monotonic() - start
            time.sleep(pause(elapsed, FILE_POLL_SECONDS))
            listing = None
            if time.monotonic() - asked > pause(elapsed, QUEUE_POLL_SECONDS):
                listing, asked = self.ask(), time.monotonic()
            self.read_statuses()  # after asking, so that a task that has just ended is never missing from both
            if listing is not None:
                self.check_queue(listing, asked)

    def ask(self) -> Listing | None:
        """None if the scheduler does not answer, which says nothing about the tasks."""
        result = call(self.scheduler.list_command(self.name))
        if result.returncode and self.reachable:
            print(f"warning: the scheduler does not answer: {result.stderr.strip()}", file=sys.stderr)
        self.reachable = not result.returncode
        return self.scheduler.read_listing(self.name, result.stdout) if self.reachable else None

    def read_statuses(self) -> None:
        ended = {int(name.partition(".")[0]) for name in os.listdir(self.folder) if name.endswith(".status")}
        for task in sorted(ended & self.unfinished):
            self.request.check(task, int((self.folder / f"{task}.status").read_text()))
            self.unfinished.remove(task)

    def check_queue(self, listing: Listing, now: float) -> None:
        if failed := self.unfinished.intersection(listing.failed):
            task = min(failed)
            raise self.request.failure(task, f"was ended by the scheduler, in state {listing.failed[task]}")
        self.missing_since = {task: self.missing_since.get(task, now) for task in self.unfinished - listing.alive}
        for task, since in sorted(self.missing_since.items()):
            if now - since >= self.grace:
                causes = "cancelled, killed, or on a node that cannot write to the log's folder"
                raise self.request.failure(task, f"left the queue without a status ({causes})")
        if self.missing_since:
            self.folder.touch()  # a change makes NFS drop its cached listing

    def cancel(self) -> None:
        """Also wait a little for running tasks to go, so that they do not write into the next attempt."""
        command = self.scheduler.cancel_command(self.name)
        deadline = time.monotonic() + DRAIN_SECONDS
        while time.monotonic() < deadline:
            call(command)
            if (listing := self.ask()) is not None and not listing.alive:
                return
            time.sleep(QUEUE_POLL_SECONDS[0] / 2)
        print(f"warning: jobs may still be queued; `{shlex.join(command)}` cancels them", file=sys.stderr)


def run_on_cluster(scheduler: Scheduler, default_config: Path, request: Request) -> None:
    """Return when all tasks have succeeded; otherwise cancel what is left, and raise."""
    command = submit_command(Path(request.options.get("config", default_config)), request.options) + request.flags
    array = Array(scheduler, request)
    cancel = scheduler.cancel_command(array.name)
    for program in command[0], scheduler.list_command(array.name)[0], cancel[0]:
        if not shutil.which(program):
            raise TdsvError(f"{program} is not on PATH; run on a submit host of the cluster, or use utils/run.py")
    request.clear_logs()
    with watchdog(shlex.join(cancel)) as guard:
        try:
            array.submit(command)
            array.wait()
        finally:
            if array.unfinished:
                array.cancel()
            guard.communicate(b"\n")
            shutil.rmtree(array.folder, ignore_errors=True)


def call(command: list[str], text: str = "") -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, input=text, capture_output=True, errors="surrogateescape", check=False)


def pause(elapsed: float, limits: tuple[float, float]) -> float:
    """Seconds between polls: short jobs are seen to end at once, and long ones do not burden the cluster."""
    return min(max(elapsed / 20, limits[0]), limits[1])
