"""One run at a time in an exp directory."""

import fcntl
import os
import time
from pathlib import Path

from tdsv.errors import TdsvError

PATIENCE = 3.0  # seconds, for the children of a run that was just killed to end


def hold_lock(exp: Path) -> None:
    """Lock the directory for as long as this process or its children live. The system frees a dead run's lock."""
    exp.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(exp / ".lock", os.O_WRONLY | os.O_CREAT, 0o666)
    os.set_inheritable(descriptor, True)
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise TdsvError(f"{exp}: another run is using it; wait for that one, or give another --exp") from None
            time.sleep(0.05)
