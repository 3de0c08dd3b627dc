"""Noticing that a file changes while a job reads it more than once."""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence

from voxcli.errors import DataError
from voxcli.io.reading import Reading
from voxcli.sources.scans import Scan


class Unchanged:
    """The scans' files as they are now. A pipe's copy cannot change, and is left out."""

    def __init__(self, scans: Sequence[Scan], reading: Reading) -> None:
        files = {scan.path for scan in scans if scan.cloud is None and reading.copy_of(scan.path) is None}
        self._scans, self._stamps = scans, {path: _stamp(path) for path in files}

    def require(self, scan: Scan) -> None:
        if scan.path in self._stamps and _stamp(scan.path) != self._stamps[scan.path]:
            raise changed_error(scan)

    def require_all(self) -> None:
        for scan in self._scans:
            self.require(scan)


def changed_error(scan: Scan) -> DataError:
    return DataError(f"{scan.path}: changed while it was read; run again once it is complete")


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None
