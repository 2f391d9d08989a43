"""A wrapper's start and end: however it ends, its jobs end with it."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from tdsv.errors import plain_errors
from tdsv.parallel.request import Request, parse_request

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PARENT_CHECK_SECONDS = 0.1


def main(run: Callable[[Request], None], usage: str) -> None:
    """The body of a wrapper script."""
    if sys.argv[1:2] in (["-h"], ["--help"]):
        print(usage)
        return
    for number in ENDING_SIGNALS:
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, leave)
    threading.Thread(target=follow_parent, args=[os.getppid()], daemon=True).start()
    with plain_errors():
        run(parse_request(sys.argv[1:]))


def leave(number: int, _frame: object) -> None:
    """Unwind, so that jobs are ended on the way out. A second signal does not cut that short."""
    for other in ENDING_SIGNALS:
        signal.signal(other, lambda *_: None)
    sys.exit(128 + number)


def follow_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(PARENT_CHECK_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)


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
