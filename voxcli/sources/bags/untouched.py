"""Opening a SQLite database, with all that was committed to it, and changing nothing in its folder.

A read-only connection makes a `-shm` file beside a write-ahead log, and an immutable one ignores the log.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import uuid
from pathlib import Path
from typing import IO, Any

import apsw

from voxcli.errors import DataError
from voxcli.io.formats import sqlite_logs
from voxcli.sources.bags.records import folder_for_copies, reader_of

_NAME = "/bag"  # what SQLite is told that the database is called
_LOG_HEADER_BYTES = 32


def connect(path: str, cleanup: contextlib.ExitStack) -> apsw.Connection:
    logs = {log.rpartition("-")[2]: log for log in sqlite_logs(path)}
    if "journal" in logs and "wal" not in logs:
        return _rolled_back(path, logs["journal"], cleanup)
    file = cleanup.enter_context(open(path, "rb", buffering=0))  # noqa: SIM115
    header, size = file.read(32), os.fstat(file.fileno()).st_size
    page = max(int.from_bytes(header[16:18], "big"), 1)
    page = 65_536 if page == 1 else page
    if not logs and size % page == 0 and size >= page * int.from_bytes(header[28:32], "big"):
        file.close()
        address = f"{Path(path).absolute().as_uri()}?immutable=1"
        database = apsw.Connection(address, apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)
        cleanup.callback(database.close)
        return database
    # SQLite would fill up half a page with zeros, which would then be read as points.
    files = {_NAME: _File(file, size - size % page)}
    if "wal" in logs:
        files[f"{_NAME}-wal"] = _Log(cleanup.enter_context(open(logs["wal"], "rb", buffering=0)))  # noqa: SIM115
    system = _FileSystem(name := f"voxcli-{uuid.uuid4()}", files)
    cleanup.callback(system.unregister)
    database = apsw.Connection(_NAME, apsw.SQLITE_OPEN_READONLY, name)
    cleanup.callback(database.close)
    database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    database.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()  # the log's index then stays in memory
    return database


def _rolled_back(path: str, journal: str, cleanup: contextlib.ExitStack) -> apsw.Connection:
    """A journal holds the pages from before a write that was broken off. SQLite puts them back, in a copy."""
    with folder_for_copies(cleanup) as folder:
        copy = shutil.copyfile(path, os.path.join(folder, "part.db3"))
        shutil.copyfile(journal, f"{copy}-journal")
        with contextlib.closing(apsw.Connection(copy)) as database, contextlib.suppress(apsw.Error):
            database.execute("PRAGMA schema_version").fetchall()
        Path(f"{copy}-journal").unlink(missing_ok=True)
        return connect(copy, cleanup)


class _File:
    """A file as SQLite uses it, with no way to write or lock it. The methods' names are SQLite's."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._read, self._size = reader_of(file), size

    def xRead(self, amount: int, offset: int) -> bytes:
        if offset and offset + amount > self._size:
            raise EOFError("the file ends early")
        return self._read(offset, amount)

    def xFileSize(self) -> int:
        return self._size

    def xFileControl(self, operation: int, pointer: int) -> bool:
        return False

    def xCheckReservedLock(self) -> bool:
        return False

    def xDeviceCharacteristics(self) -> int:
        return 0

    def xSectorSize(self) -> int:
        return 4096

    def xLock(self, level: int) -> None:
        pass

    def xUnlock(self, level: int) -> None:
        pass

    def xClose(self) -> None:
        pass


class _Log(_File):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, os.fstat(file.fileno()).st_size)
        self._header = super().xRead(_LOG_HEADER_BYTES, 0)

    def xRead(self, amount: int, offset: int) -> bytes:
        data = super().xRead(amount, offset)
        # A running recorder starts its log over now and then, under a new header, and other pages lie here.
        if super().xRead(_LOG_HEADER_BYTES, 0) != self._header:
            raise DataError("is still being recorded; run again once the recorder has stopped")
        return data


class _FileSystem(apsw.VFS):
    def __init__(self, name: str, files: dict[str, _File]) -> None:
        super().__init__(name, "")
        self._files = files

    def xFullPathname(self, name: str) -> str:
        return name

    def xAccess(self, pathname: str, flags: int) -> bool:
        return pathname in self._files

    def xDelete(self, filename: str, syncdir: bool) -> None:
        pass

    def xOpen(self, name: Any, flags: list[int]) -> Any:
        if name is None:  # SQLite's own temporary file, for a long sort
            return super().xOpen(name, flags)
        flags[1] = apsw.SQLITE_OPEN_READONLY
        return self._files[name if isinstance(name, str) else name.filename()]
