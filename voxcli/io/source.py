"""An open input, and the checks that every format shares."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.support.machine import require_memory
from voxcli.support.meanings import is_quantity
from voxcli.support.words import counted
from voxcli.warning import DataWarning, Warnings

HEAD_BYTES = 512

# In a header that voxcli wrote: the points are of a merged map or a survey, and not of a scan from 0,0,0.
NO_SENSOR_MARK = "voxcli: sensor position unknown"
WITH_A_SENSOR_MARK = ("ply", "pcd", "feather", "arrow", "parquet")  # the formats that have a place for it
ONLY_VERTICES = "mesh"  # a warning's code
STREAM_IT = "split it; voxelize and downsample can also stream it, with --memory-limit"
_DOWNLOAD = "download the file itself"
_UNPACK = "unpack it first"

# Each entry: a file's first bytes in lower case, what they identify, the fix, and the readers that accept it.
_SIGNATURES: tuple[tuple[tuple[bytes, ...], str, str, tuple[str, ...]], ...] = (
    ((b"version https://git-lfs",), "a Git LFS pointer", "run git lfs pull", ()),
    ((b"/annex/objects/",), "a git-annex pointer", "run git annex get", ()),
    ((b"<!doctype html", b"<html", b"<head>", b"<!--"), "an HTML page", _DOWNLOAD, ()),
    ((b"<?xml",), "an XML or HTML page", _DOWNLOAD, ()),
    ((b"\x1f\x8b\x08\x00\x00\x00\x00\x00",), "a gzip archive", _UNPACK, ()),
    ((b"pk\x03\x04",), "a zip archive or a spreadsheet", "unpack it, or save it as CSV", ("npz_cloud",)),
    ((b"ply\n", b"ply\r"), "a PLY file", "rename it or give --format ply", ("ply",)),
    ((b"# .pcd",), "a PCD file", "rename it or give --format pcd", ("pcd",)),
    ((b"lasf",), "a LAS file", "rename it or give --format las", ("las",)),
    ((b"\x93numpy",), "a NumPy file", "rename it or give --format npy", ("npy",)),
    ((b"astm-e57",), "an E57 file", "rename it or give --format e57", ("e57",)),
    ((b"arrow1\0",), "a Feather file", "rename it or give --format feather", ("arrow",)),
    ((b"par1\x15",), "a Parquet file", "rename it or give --format parquet", ("arrow",)),
    ((b"ccb2",), "a CloudCompare project", "export it as PLY or LAS", ()),
    ((b"\x9c\xad" * 4,), "NCLT's log of packets", "read the scans in velodyne_sync instead", ()),
)


class CannotStream(DataError):
    """The work needs the whole cloud in memory. Its arguments are the cause and the fix."""

    def __str__(self) -> str:
        return "; ".join(self.args)


class OtherLayout(DataError):
    """A `.bin` is not what was assumed. Its arguments are the message, and the likely columns or None."""

    @property
    def columns(self) -> int | tuple[str, ...] | None:
        return self.args[1]

    def __str__(self) -> str:
        return str(self.args[0])


class Source(NamedTuple):
    name: str  # as the user gave it
    file: IO[bytes]  # seekable; for E57 and formats that do not stream, its `name` opens it again
    size: int
    head: bytes

    @property
    def has_no_sensor_mark(self) -> bool:
        return NO_SENSOR_MARK.encode() in self.head

    def read_at(self, offset: int, size: int) -> bytes:
        self.file.seek(offset)
        return self.file.read(size)


def standard_input() -> IO[bytes]:
    if sys.stdin is None or sys.stdin.closed:
        raise OSError(errno.EBADF, "it is closed")
    return sys.stdin.buffer


def named_temporary_file(cleanup: contextlib.ExitStack, parent: str | None = None) -> IO[bytes]:
    """One that can be opened again by its name, which on Windows `tempfile`'s own cannot."""
    import tempfile

    folder = tempfile.TemporaryDirectory(prefix=".voxcli-", dir=parent, ignore_cleanup_errors=True)
    return cleanup.enter_context(open(os.path.join(cleanup.enter_context(folder), "copy"), "w+b"))


@contextlib.contextmanager
def open_source(path: str, reader: str, copy: IO[bytes] | None = None) -> Iterator[Source]:
    """Open an input as a seekable `Source`. `copy` is read instead of a pipe that was already drained."""
    with contextlib.ExitStack() as stack:
        file: IO[bytes] = copy or (standard_input() if path == "-" else stack.enter_context(open(path, "rb")))
        if copy is None and (path == "-" or not stat.S_ISREG(os.fstat(file.fileno()).st_mode)):
            import shutil

            # Every reader checks a header against the file's size, which a pipe does not have.
            pipe, file = file, named_temporary_file(stack)
            shutil.copyfileobj(pipe, file)
        size = file.seek(0, os.SEEK_END)
        if not size:
            raise DataError("is empty (0 bytes); copy or export it again")
        file.seek(0)
        head = file.read(HEAD_BYTES)
        file.seek(0)
        start = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
        for signatures, what, fix, readers in _SIGNATURES:
            if start.startswith(signatures) and reader not in readers:
                raise DataError(f"is {what}, not what its name says; {fix}")
        yield Source(path, file, size, head)


def truncated(expected: int, found: int, what: str = "points") -> DataError:
    return DataError(
        f"the header promises {expected:,} {what} but the file holds {found:,}: it is truncated or the "
        "header is wrong; copy or export it again"
    )


def overlong(expected: int, rest: str) -> DataError:
    return DataError(
        f"the header promises {expected:,} points but the file goes on for {rest}: the count is wrong; "
        "correct it, or export the file again"
    )


def only_vertices(faces: int) -> Warnings:
    """The warning for a mesh that is read without its faces."""
    cause = f"is a mesh with {counted(faces, 'face')}, and only its vertices count here"
    fix = "voxelize takes its whole surface, unless it has caps or --model-input"
    return (DataWarning(ONLY_VERTICES, cause, fix),) if faces else ()


def lacks_its_faces(cloud: Cloud) -> bool:
    return any(warning.code == ONLY_VERTICES for warning in cloud.notices)


def left_out(names: Sequence[str], cause: str) -> Warnings:
    """The warning for parts of a file that become no fields, if any. `cause` has {} for their names."""
    return (DataWarning("fields-left-out", cause.format(", ".join(names))),) if names else ()


def rounded_integers(name: str, cause: str, fix: str) -> DataWarning:
    """For long integers that have to become float64. A time stays right to 16 digits, but an id would not."""
    if not is_quantity(name):
        raise DataError(f"{name} {cause}, and as float64 any ids would change; {fix}, or remove that column")
    return DataWarning("long-integers", f"{name} {cause}, so float64 keeps 16 digits of each", fix)


def unreadable(path: str, error: OSError) -> DataError:
    name, fix = ("standard input", "pipe it in, or name a file") if path == "-" else (path, "check the path")
    return DataError(f"{name}: cannot be read ({error.strerror or error}); {fix}")


def require_room(size: int) -> None:
    require_memory(size, "the cloud", STREAM_IT)


def read_records(
    source: Source, offset: int, dtype: np.dtype[Any], count: int, rows: int | None
) -> Iterator[NDArray[Any]]:
    """`count` binary records, `rows` at a time. Nothing is allocated that the file cannot fill."""
    found = max(source.size - offset, 0) // dtype.itemsize
    if found < count:
        raise truncated(count, found)
    step = rows or count or 1
    for start in range(0, count or 1, step):
        size = min(step, count - start) * dtype.itemsize
        require_room(size)
        raw = np.empty(size, np.uint8)
        source.file.seek(offset + start * dtype.itemsize)
        if (got := source.file.readinto(raw.data)) < size:  # type: ignore[attr-defined]
            raise truncated(count, start + got // dtype.itemsize)
        yield np.ndarray(size // dtype.itemsize, dtype, raw)
