"""Bytes from a file of records and compressed chunks, as ROS 1 bags and MCAP files are."""

from __future__ import annotations

import bz2
import contextlib
import functools
import os
import shutil
import struct
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any

import lz4.frame

from voxcli.errors import DataError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# The size limit for one decompressed chunk.
MAX_BYTES = 2 << 30
# What half a record, or one that is overwritten, raises.
DAMAGE = (EOFError, KeyError, UnicodeError, OverflowError, struct.error)

_STEP_BYTES = 4 << 20
_SECTOR_BYTES = 512
_DECOMPRESSORS: dict[bytes, Any] = {
    b"bz2": bz2.BZ2Decompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"zstd": zstd.ZstdDecompressor,
}


def reader_of(file: IO[bytes]) -> Callable[[int, int], bytes]:
    """A function from a start and a size to the file's bytes, which several threads may call."""
    if hasattr(os, "pread"):
        return lambda start, size: os.pread(file.fileno(), size, start)
    lock = threading.Lock()

    def read(start: int, size: int) -> bytes:
        with lock:
            file.seek(start)
            return file.read(size)

    return read


class Bytes:
    """Some bytes, in a file or in memory. No stated length is believed beyond their end."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self.size = read, size

    @classmethod
    def of(cls, data: bytes) -> Bytes:
        return cls(lambda start, size: data[start : start + size], len(data))

    @classmethod
    def of_file(cls, file: IO[bytes]) -> Bytes:
        return cls(reader_of(file), os.fstat(file.fileno()).st_size)

    def part(self, start: int, size: int) -> Bytes:
        """As much of that stretch as there is."""
        return Bytes(lambda at, count: self._read(start + at, count), max(min(size, self.size - start), 0))

    def read(self, start: int, size: int) -> bytes:
        if start < 0 or not 0 <= size <= self.size - start or len(data := self._read(start, size)) < size:
            raise EOFError("a record ends early")
        return data

    def numbers(self, layout: str, start: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(start, struct.calcsize(layout)))

    def sized(self, start: int) -> tuple[bytes, int]:
        """The bytes that follow a length of 32 bits, and where they end."""
        (size,) = self.numbers("<I", start)
        return self.read(start + 4, size), start + 4 + size

    def written(self) -> Bytes:
        """Without the zeros that a power cut leaves where a file had grown and was not yet written."""
        end = self.size
        while end:
            start = max(end - (1 << 16), 0)
            if kept := len(self.read(start, end - start).rstrip(b"\0")):
                end = start + kept
                break
            end = start
        return self.part(0, end) if self.size - end >= _SECTOR_BYTES else self


def decompressed(compression: bytes, stored: Bytes) -> Bytes:
    """The records of a chunk, or as many of their bytes as a truncated chunk gives."""
    if compression in (b"", b"none"):
        return stored
    if compression not in _DECOMPRESSORS:
        if not compression.isalnum():
            raise EOFError("a chunk's header is overwritten")
        raise DataError(f"is compressed with {compression.decode()}; convert it to zstd, lz4 or none")
    decompressor, data = _DECOMPRESSORS[compression](), stored.read(0, stored.size)
    pieces, size = list[bytes](), 0
    try:
        while size < MAX_BYTES:
            pieces.append(decompressor.decompress(data, _STEP_BYTES))
            data, size = b"", size + len(pieces[-1])
            if decompressor.eof and (data := decompressor.unused_data or b""):
                decompressor = _DECOMPRESSORS[compression]()
            elif decompressor.eof or not pieces[-1]:
                break
    except (OSError, RuntimeError, zstd.ZstdError) as error:
        raise EOFError(f"a chunk cannot be decompressed: {error}") from error
    return Bytes.of(b"".join(pieces))


@contextlib.contextmanager
def folder_for_copies(cleanup: contextlib.ExitStack) -> Iterator[str]:
    """A temporary folder for files that are opened within the block, and stay open until `cleanup`.

    Where an open file can be deleted, it is at once, so that a killed process leaves none behind.
    """
    folder = tempfile.mkdtemp(prefix="voxcli-")
    cleanup.callback(remove := functools.partial(shutil.rmtree, folder, ignore_errors=True))
    try:
        yield folder
    finally:
        remove()


class ChunkCache:
    """The latest chunk of each channel, since channels that are read together may lie far apart."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[int, Bytes]] = {}

    def get(self, channel: int, block: int, load: Callable[[int], Bytes]) -> Bytes:
        known = next((records for at, records in self._latest.values() if at == block), None)
        self._latest.pop(channel, None)
        self._latest[channel] = block, known or load(block)
        if len(self._latest) > 4:
            del self._latest[next(iter(self._latest))]
        return self._latest[channel][1]
