"""One run at a time in an exp directory."""

import errno
import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tdsv.errors import TdsvError

PATIENCE = 3.0  # seconds, for the children of a run that was just killed to end
NO_FLOCK = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP


@contextmanager
def locking(exp: Path, descriptor: int, pid: int) -> Iterator[None]:
    """Lock the open file EXP/.lock. The lock outlasts the block, and the system frees it when the file is closed.

    Where the file system has no locks, as Lustre may not, a link names the host and the process `pid` instead.
    """
    owner = exp / ".lock.owner"
    deadline = time.monotonic() + PATIENCE
    while holder := _holder(descriptor, owner, pid):
        if time.monotonic() > deadline:
            raise TdsvError(f"{exp}: {holder} is using it; wait for that one, or give another --exp")
        time.sleep(0.05)
    try:
        yield
    except BaseException:
        owner.unlink(missing_ok=True)
        raise


def _holder(descriptor: int, owner: Path, pid: int) -> str:
    """Try to take the lock. If another run has it, describe that run."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return ""
    except BlockingIOError:
        return "another run"
    except OSError as error:
        if error.errno not in NO_FLOCK:
            raise
    try:
        owner.symlink_to(f"{socket.gethostname()}:{pid}")
        return ""
    except FileExistsError:
        host, _, other = os.readlink(owner).rpartition(":")
    if host == socket.gethostname() and not _is_alive(int(other)):
        owner.unlink(missing_ok=True)
    return f"another run (process {other} on {host}; if that has died, remove {owner})"


def _is_alive(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except ProcessLookupError:
        return False
    return True


def is_locked(exp: Path) -> bool:
    try:
        with open(exp / ".lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError) or (exp / ".lock.owner").is_symlink()
    return False
