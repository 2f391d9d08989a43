"""Run an array of tasks on a cluster.

Slurm and Grid Engine both report success for some cancelled arrays. So each task writes its exit status to a file,
and only that file counts. The scheduler is asked only whether a task without one is still in the queue.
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
from tdsv.parallel.folders import label, new_folder, remove_folder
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
# A submission that timed out may reach the queue after we have repeated it, so the first to start a task claims it.
SCRIPT = """\
#!/bin/bash
trap '' USR1
trap : USR2
{exports}
task={folder}/${task_variable}
(set -C && echo {attempt} >"$task.attempt") || [ "$(<"$task.attempt")" = {attempt} ] || exit 0
cd {cwd} && bash "$task.sh"
echo $? >"$task.new" && mv "$task.new" "$task.status"
exit 0
"""


class Array:
    """The tasks of one request. The array's name and folder are new, so no earlier run's jobs can count as its own."""

    def __init__(self, scheduler: Scheduler, request: Request) -> None:
        self.scheduler, self.request = scheduler, request
        first_log = request.log(request.tasks[0])
        self.name = f"tdsv-{label(first_log.name)}-{os.urandom(6).hex()}"
        self.folder = new_folder(first_log)
        self.grace = int(request.options.get("grace", GRACE_SECONDS))
        self.unfinished = set(request.tasks)
        self.missing_since: dict[int, float] = {}
        self.reachable = True

    def script(self, attempt: int) -> str:
        """What the scheduler runs for each task."""
        pinned = [f"{name}={value}" for name, value in os.environ.items() if PINNED_VARIABLES.fullmatch(name)]
        return SCRIPT.format(
            exports="\n".join(f"export {shlex.quote(variable)}" for variable in pinned),
            folder=shlex.quote(str(self.folder)),
            task_variable=self.scheduler.task_variable,
            attempt=attempt,
            cwd=shlex.quote(os.getcwd()),
        )

    def submit(self) -> None:
        """Submit the array. If the scheduler does not answer, try again after pauses of 1, 2, 4... seconds."""
        for task in self.request.tasks:
            (self.folder / f"{task}.sh").write_bytes(os.fsencode(self.request.script(task)))
        command = self.scheduler.submit_command
        flags = self.scheduler.array_flags(self.name, self.request.tasks, self.request.options.get("max_jobs_run"))
        waited = 0
        while (result := call([*command, *flags], self.script(waited))).returncode:
            if not re.search(self.scheduler.no_answer, result.stderr):
                break
            listing = None
            while listing is None and waited <= self.grace:
                time.sleep(waited + 1)
                waited, listing = 2 * waited + 1, self.ask()
            if (listing and (listing.alive or listing.failed)) or any(self.folder.glob("*.attempt")):
                return  # only the answer was lost
            if listing is None:
                break
        if result.returncode:
            raise TdsvError(f"`{shlex.join(command)}` did not submit the jobs:\n{result.stderr.strip()}")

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
        """The array's tasks in the queue, or None if the scheduler does not answer."""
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
        """Cancel the array, and wait a little for its running tasks to end, so that they do not disturb a rerun."""
        command = self.scheduler.cancel_command(self.name)
        deadline = time.monotonic() + DRAIN_SECONDS
        while time.monotonic() < deadline:
            call(command)
            if (listing := self.ask()) is not None and not listing.alive:
                return
            time.sleep(QUEUE_POLL_SECONDS[0] / 2)
        print(f"warning: jobs may still be queued; `{shlex.join(command)}` cancels them", file=sys.stderr)


def run_on_cluster(kind: type[Scheduler], default_config: Path, request: Request) -> None:
    """Return when all tasks have succeeded; otherwise cancel what is left, and raise."""
    command = submit_command(Path(request.options.get("config", default_config)), request.options) + request.flags
    scheduler = kind(command)
    for program in command[0], scheduler.list_command("")[0], scheduler.cancel_command("")[0]:
        if not shutil.which(program):
            raise TdsvError(f"{program} is not on PATH; run on a submit host of the cluster, or use utils/run.py")
    for name in [name for name in os.environ if name.startswith(scheduler.filter_variables)]:
        del os.environ[name]
    request.clear_logs()
    array = Array(scheduler, request)
    with watchdog(shlex.join(scheduler.cancel_command(array.name))) as guard:
        try:
            array.submit()
            array.wait()
        finally:
            if array.unfinished:
                array.cancel()
            guard.communicate(b"\n")
            remove_folder(array.folder)


def call(command: list[str], text: str = "") -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, input=text, capture_output=True, errors="surrogateescape", check=False)


def pause(elapsed: float, limits: tuple[float, float]) -> float:
    """Seconds between polls: short jobs are seen to end at once, and long ones do not burden the cluster."""
    return min(max(elapsed / 20, limits[0]), limits[1])
