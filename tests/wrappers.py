"""Helpers for the tests of the queue wrappers."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
AWKWARD = "é 'a' \"b\" $(touch x) `c` %a,:\\ <d>"
# A job that records the id of a descendant in pid.JOB, then waits for longer than any test.
SLEEPER = ["bash", "-c", "sleep 600 & echo $! > new.JOB; mv new.JOB pid.JOB; wait"]


def default_signals():
    """The wrappers leave ignored signals ignored, and a test run in the background inherits some."""
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def started(name, folder, *arguments, parent=(), **variables):
    """The wrapper utils/NAME.py, running in a process group of its own."""
    with subprocess.Popen(
        [*parent, sys.executable, ROOT / f"utils/{name}.py", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT / "steps")} | variables,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=default_signals,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def outcome(process):
    errors = process.communicate(timeout=90)[1]
    assert "Traceback" not in errors
    return process.returncode, errors


def finished(name, folder, *arguments, **variables):
    with started(name, folder, *arguments, **variables) as process:
        return outcome(process)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def sleeper_pid(folder, task):
    eventually((folder / f"pid.{task}").exists)
    return int((folder / f"pid.{task}").read_text())


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] in ("", "Z")


def output(log):
    """A log without its header and footer."""
    return [line for line in log.read_text().splitlines() if not line.startswith("#")]
