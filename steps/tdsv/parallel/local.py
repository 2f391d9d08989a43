"""Run an array of tasks on this machine."""

import os
import subprocess

from tdsv.parallel.children import watchdog
from tdsv.parallel.request import Request


def max_at_once(options: dict[str, str]) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(options.get("max_jobs_run", max(1, cores // int(options.get("num_threads", 1)))))


def run_locally(request: Request) -> None:
    """Return when all tasks have succeeded; raise at the first failure."""
    request.clear_logs()
    waiting = list(reversed(request.tasks))
    running: dict[int, tuple[int, subprocess.Popen[bytes]]] = {}
    limit = max_at_once(request.options)
    # Tasks join the watchdog's process group, so one signal reaches them and all their descendants.
    with watchdog("kill -KILL 0") as group:
        while waiting or running:
            while waiting and len(running) < limit:
                task = waiting.pop()
                process = subprocess.Popen(["bash", "-c", request.script(task)], process_group=group.pid)
                running[process.pid] = task, process
            pid, status = os.wait()
            if pid in running:
                task, process = running.pop(pid)
                process.returncode = os.waitstatus_to_exitcode(status)
                request.check(task, process.returncode)
