"""Processes that never outlive the one that started them, however that one ends."""

import atexit
import gc
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PARENT_CHECK_SECONDS = 0.1
GRACE_SECONDS = 20  # for a child that was told to end: a wrapper has jobs to cancel


def collect_seldom() -> None:
    """Run the garbage collector less often, and not at exit.

    Imports make many objects and no garbage, and searching them slows start-up and exit.
    """
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def end_with_parent(parent: int | None = None) -> None:
    """Exit in order on Ctrl-C, SIGTERM or SIGHUP, and die at once when the parent process does.

    `parent` is its process id, by default that of the present parent. A parent that passes its own id is noticed
    even if it has died before this call.
    """

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(PARENT_CHECK_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)  # watchdogs then end our own children

    exit_in_order()
    threading.Thread(target=watch, args=[parent or os.getppid()], daemon=True).start()


def exit_in_order() -> None:
    """On Ctrl-C, SIGTERM or SIGHUP, leave through every `with` block."""
    for number in ENDING_SIGNALS:
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP on purpose
            signal.signal(number, _raise_exit)


def _raise_exit(number: int, _frame: object) -> None:
    """Raise SystemExit, so that `with` blocks end their jobs. A second signal does not interrupt them."""
    for other in ENDING_SIGNALS:
        signal.signal(other, lambda *_: None)
    sys.exit(128 + number)


def call(command: Sequence[str]) -> int:
    """Run a command and return its status."""
    with started(command) as child:
        return child.wait()


@contextmanager
def started(command: Sequence[str]) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a command. Neither it nor its descendants outlive the block, or this process."""
    with watchdog("kill -KILL 0") as group:
        # The child inherits the exp directory's lock, and so holds it for as long as it can write there.
        child = subprocess.Popen(command, close_fds=False, process_group=group.pid)
        try:
            yield child
        except BaseException:
            os.killpg(group.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_SECONDS)
            with suppress(ProcessLookupError, PermissionError):  # how systems say that all have ended
                os.killpg(group.pid, signal.SIGKILL)
            raise


def watchdog(command: str) -> "subprocess.Popen[bytes]":
    """A process that runs `command` when its input closes, unless it was sent a line first.

    The input closes at the end of a `with` block, and also when this process dies. The watchdog leads a process
    group of its own, so it outlives even a `kill -9` of ours.
    """
    return subprocess.Popen(
        ["bash", "-c", f"read -r || {command}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )
