"""Opening one file of a bag, as the kind that its first bytes say it is."""

from __future__ import annotations

import contextlib
import os

from voxcli.errors import DataError
from voxcli.sources.bags import mcap, ros1, sqlite, untouched
from voxcli.sources.bags.part import Part
from voxcli.sources.bags.records import Bytes, folder_for_copies, zstd


def open_storage(path: str, cleanup: contextlib.ExitStack) -> Part | None:
    """None if nothing was written to the file. It stays open until `cleanup` closes it."""
    if not path.lower().endswith(".zstd"):
        return _open(path, cleanup)
    with folder_for_copies(cleanup) as folder:
        unpacked = os.path.join(folder, "part")
        with zstd.open(path) as source, open(unpacked, "wb") as copy, contextlib.suppress(EOFError):
            while block := source.read1(1 << 20):  # a truncated file gives a truncated copy
                copy.write(block)
        return _open(unpacked, cleanup)


def _open(path: str, cleanup: contextlib.ExitStack) -> Part | None:
    file = cleanup.enter_context(open(path, "rb", buffering=0))  # noqa: SIM115
    data = Bytes.of_file(file)
    head = data.read(0, min(data.size, len(sqlite.MAGIC)))
    if head.startswith(ros1.MAGIC):
        return ros1.Ros1(path, data)
    if head.startswith(mcap.MAGIC):
        return mcap.Mcap(data)
    if head == sqlite.MAGIC:
        file.close()
        return sqlite.Sqlite(untouched.connect(path, cleanup))
    if not data.written().size:
        return None
    raise DataError("is not a ROS 1 bag, MCAP file or SQLite bag; check the file, or copy it again")
