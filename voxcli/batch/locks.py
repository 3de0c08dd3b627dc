"""Locks between runs that share a folder, where its file system has any."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterator

from filelock import FileLock

_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
_POLL_SECONDS = 0.005


@contextlib.contextmanager
def locked(path: str | os.PathLike[str], timeout: float = -1) -> Iterator[bool]:
    """Hold a file lock, and yield whether the file system supports locking.

    NFS with no lock daemon and Lustre without `flock` do not, and the block then runs unlocked.
    """
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, timeout=timeout).acquire(poll_interval=_POLL_SECONDS))
            real = True
        except (OSError, NotImplementedError) as error:
            if isinstance(error, OSError) and error.errno not in _UNSUPPORTED:
                raise
            real = False
        yield real
