"""Child processes that end when this process does."""

import atexit
import gc
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tdsv.parallel.lifetime import ENDING_SIGNALS, PARENT_CHECK_SECONDS, leave, watchdog

GRACE_SECONDS = 20  # for a child that was told to end: a wrapper has jobs to cancel


def collect_seldom() -> None:
    """Importing numba makes a million objects and no garbage: looking for it takes a sixth of start-up and exit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def end_with_parent() -> None:
    """Make signals an orderly exit, and die with the run.sh that TDSV_PARENT names, however that dies."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(PARENT_CHECK_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    for number in ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, leave)
    if parent := os.environ.pop("TDSV_PARENT", ""):  # given, since it may have died before we could ask
        threading.Thread(target=watch, args=(int(parent),), daemon=True).start()


def call(command: Sequence[str]) -> int:
    """Run a command and return its status."""
    with started(command) as child:
        return child.wait()


@contextmanager
def started(command: Sequence[str]) -> Iterator["subprocess.Popen[bytes]"]:
    """Neither the command nor its descendants outlive the block, or this process."""
    with watchdog("kill -KILL 0") as group:
        # It inherits the lock, and so holds it for as long as it can write.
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
