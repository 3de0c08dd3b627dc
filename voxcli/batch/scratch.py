"""A run's folder of unfinished files, and sweeping up after runs that were killed."""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from voxcli.batch import storage
from voxcli.batch.locks import locked
from voxcli.batch.manifest import LOCK_NAME
from voxcli.io.atomic import writing

_PREFIX = ".unfinished-"
_DAY = 86_400


@contextlib.contextmanager
def scratch_folder(folder: str) -> Iterator[str | None]:
    """Inside the output folder, so that a finished file only needs renaming. None for a URL."""
    if storage.is_url(folder):
        yield None
        return
    own = Path(folder, f"{_PREFIX}{socket.gethostname()}-{os.urandom(8).hex()}")
    with contextlib.ExitStack() as stack:
        with writing(folder):
            os.makedirs(folder, exist_ok=True)
            # No other run may sweep between the making of the folder and its locking.
            with locked(Path(folder, LOCK_NAME)) as has_locks:
                _sweep(Path(folder), has_locks)
                own.mkdir()
                stack.callback(shutil.rmtree, own, ignore_errors=True)
                stack.enter_context(locked(own / "alive"))
        yield str(own)


def _sweep(folder: Path, has_locks: bool) -> None:
    for other in folder.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # which a lock's timeout is too
            # Some cluster file systems keep locks per machine. A folder whose lock says nothing must be old.
            lock_tells = has_locks and other.name.startswith(f"{_PREFIX}{socket.gethostname()}-")
            if lock_tells or other.stat().st_mtime < time.time() - _DAY:
                with locked(other / "alive", timeout=0):
                    pass
                shutil.rmtree(other)
