"""A run's folder of unfinished files, and sweeping up after runs that were killed."""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from voxcli.batch import storage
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
    alive = FileLock(own / "alive")
    with writing(folder):
        os.makedirs(folder, exist_ok=True)
        # No other run may sweep between the making of the folder and its locking.
        with FileLock(Path(folder, LOCK_NAME)):
            _sweep(Path(folder))
            own.mkdir()
            alive.acquire()
    try:
        yield str(own)
    finally:
        alive.release()
        shutil.rmtree(own, ignore_errors=True)


def _sweep(folder: Path) -> None:
    for other in folder.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # which a lock's timeout is too
            # Some cluster file systems keep locks per machine, so another machine's folder must also be old.
            if (
                other.name.startswith(f"{_PREFIX}{socket.gethostname()}-")
                or other.stat().st_mtime < time.time() - _DAY
            ):
                with FileLock(other / "alive", timeout=0):
                    pass
                shutil.rmtree(other)
