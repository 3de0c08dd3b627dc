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
    """Yield a temporary folder inside `folder`, or None if `folder` is a URL.

    It is on the output's disk, so a finished file only needs renaming.
    """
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
        # Includes the lock's timeout, which means that the other run is alive.
        with contextlib.suppress(OSError):
            # Some cluster file systems lock per machine, so a folder from another machine, or one that cannot
            # be locked, is removed only after a day.
            lock_tells = has_locks and other.name.startswith(f"{_PREFIX}{socket.gethostname()}-")
            if lock_tells or other.stat().st_mtime < time.time() - _DAY:
                with locked(other / "alive", timeout=0):
                    pass
                shutil.rmtree(other)
