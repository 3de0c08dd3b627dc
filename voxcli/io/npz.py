"""Writing and reading the `.npz` files that hold results of any kind."""

from __future__ import annotations

import contextlib
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from voxcli.errors import DataError
from voxcli.io.atomic import PathLike
from voxcli.io.npy_writing import Pieces, npy_bytes
from voxcli.support.machine import require_memory


def write_npz(file: BinaryIO, arrays: Mapping[str, NDArray[Any] | Pieces], compressed: bool = False) -> None:
    """Write arrays like `numpy.savez`, but without copying them, and with reproducible bytes.

    The compression is for grids: it looks only for runs of one byte, which is several times faster.
    """
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            member.create_system, member.external_attr, member.CRC = 3, 0o600 << 16, 0
            member.compress_type = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
            member.header_offset = file.tell()
            if compressed or isinstance(array, Pieces):
                _write_then_describe(file, member, npy_bytes(array))
            else:
                _describe_then_write(file, member, list(npy_bytes(array)))
            archive.start_dir = file.tell()
            archive.filelist.append(member)


def _describe_then_write(file: BinaryIO, member: zipfile.ZipInfo, parts: Sequence[memoryview]) -> None:
    # `ZipFile.open` would use zlib's checksum, which takes as long as voxelizing does.
    for data in parts:
        member.CRC = zlib_ng.crc32(data, member.CRC)
    member.file_size = member.compress_size = sum(map(len, parts))
    file.write(member.FileHeader(zip64=True))
    file.writelines(parts)


def _write_then_describe(file: BinaryIO, member: zipfile.ZipInfo, parts: Iterable[memoryview]) -> None:
    """For data whose checksum or size is known only at its end. Going back costs several system calls."""
    file.write(member.FileHeader(zip64=True))
    deflater = zlib_ng.compressobj(wbits=-15, strategy=zlib_ng.Z_RLE) if member.compress_type else None
    for data in parts:
        member.CRC = zlib_ng.crc32(data, member.CRC)
        member.file_size += len(data)
        member.compress_size += file.write(deflater.compress(data) if deflater else data)
    member.compress_size += file.write(deflater.flush()) if deflater else 0
    end = file.tell()
    file.seek(member.header_offset)
    file.write(member.FileHeader(zip64=True))
    file.seek(end)


def members(archive: zipfile.ZipFile) -> set[str]:
    return {name.removesuffix(".npy") for name in archive.namelist()}


def members_of(path: PathLike) -> set[str]:
    """The names of the arrays in an `.npz`; empty if the file is unreadable or not a zip archive."""
    try:
        with zipfile.ZipFile(path) as archive:
            return members(archive)
    except (OSError, zipfile.BadZipFile):
        return set()


@contextlib.contextmanager
def loading(path: PathLike, what: str, fix: str) -> Iterator[None]:
    """Turn errors raised while loading `path` into a `DataError`. `what` names the expected kind of file."""
    try:
        yield
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror or error}); check the path") from error
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"{path}: is damaged or no {what} ({error}); {fix}") from error


def read_member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    member = archive.getinfo(f"{name}.npy")
    require_memory(member.file_size, f"the array {name}", "open it on a machine with more memory")
    with archive.open(member) as stream:
        old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if math.prod(shape) * dtype.itemsize > member.file_size:
            raise ValueError(f"{name} is shorter than its header says")
        stream.seek(0)
        return np.lib.format.read_array(stream)


def is_result(path: PathLike) -> bool:
    """Whether `path` holds voxels; an `.npz` may also hold a cloud."""
    return {"coords", "meta"} <= members_of(path)
