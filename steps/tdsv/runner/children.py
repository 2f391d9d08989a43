"""Child processes that end when this process does."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence


def end_with_parent() -> None:
    """Make SIGTERM and SIGHUP an orderly exit, and exit likewise if the parent is killed outright."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGTERM)

    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    if "TDSV_RUNNING" in os.environ:  # a step that a user starts alone may outlive their shell
        threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()


def call(command: Sequence[str]) -> int:
    """Run a command and return its status. If this process is told to end, so is the child, and it is waited for."""
    with subprocess.Popen(command, close_fds=False) as child:  # it inherits the lock, and holds it while it writes
        try:
            return child.wait()
        except BaseException:
            child.terminate()
            child.wait()
            raise
