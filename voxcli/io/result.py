"""The result file: an uncompressed `.npz` whose bytes depend only on its contents."""

from __future__ import annotations

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from voxcli.errors import DataError
from voxcli.grid import Grid, Lattice
from voxcli.io.atomic import PathLike, atomic_write
from voxcli.request import FIELDS, Request
from voxcli.support.arrays import on_host
from voxcli.support.machine import require_memory
from voxcli.voxels import ARRAYS, FORMAT_VERSION, Dropped, Record, Voxels


class Pieces(NamedTuple):
    """An array too large for memory: its values in C order, a piece at a time."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # of Python integers, which the header spells out
    pieces: Iterable[NDArray[Any]]


def save(result: Voxels, path: PathLike, *, overwrite: bool = False) -> None:
    """Write `result` as an `.npz` that `load` and `numpy.load` open."""
    write_result(
        path, {name: on_host(one) for name, one in result.arrays().items()}, result.record, overwrite
    )


def write_result(
    path: PathLike, arrays: Mapping[str, NDArray[Any] | Pieces], record: Record, overwrite: bool
) -> None:
    """The arrays are written in the order of `ARRAYS`, each to its end before the next is begun."""
    members = {name: arrays[name] for name in ARRAYS if name in arrays}
    with atomic_write(path, overwrite) as file:
        _write_npz(file, {**members, "meta": np.array(json.dumps(record.to_meta()))})


def _write_npz(file: BinaryIO, arrays: Mapping[str, NDArray[Any] | Pieces]) -> None:
    """`numpy.savez`, less its copies and anything that would depend on the clock or the platform."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            member.create_system, member.external_attr, member.CRC = 3, 0o600 << 16, 0
            member.header_offset = file.tell()
            file.write(member.FileHeader(zip64=True))
            # `archive.open` would use zlib's checksum, which takes as long as voxelizing does.
            for data in _npy_bytes(array):
                member.CRC = zlib_ng.crc32(data, member.CRC)
                member.compress_size = member.file_size = member.file_size + file.write(data)
            archive.start_dir = file.tell()
            file.seek(member.header_offset)
            file.write(member.FileHeader(zip64=True))
            file.seek(archive.start_dir)
            archive.filelist.append(member)


def write_array(file: IO[bytes], array: NDArray[Any] | Pieces) -> None:
    file.writelines(_npy_bytes(array))


def _npy_bytes(array: NDArray[Any] | Pieces) -> Iterator[memoryview]:
    layout = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), layout)
    yield header.getbuffer()
    for piece in array.pieces if isinstance(array, Pieces) else [array]:
        yield np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data


def is_result(path: PathLike) -> bool:
    """Whether `path` holds voxels; an `.npz` may also hold a cloud."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {"coords.npy", "meta.npy"} <= set(archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


def load(path: PathLike) -> Voxels:
    """Open a result that `voxcli voxelize` or `save` wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            stored = {name.removesuffix(".npy") for name in archive.namelist()}
            if missing := {"coords", "features", "counts", "meta"} - stored:
                raise DataError(
                    f"is no voxcli result (it lacks {', '.join(sorted(missing))}); voxelize it first"
                )
            record = _record(json.loads(str(_read_member(archive, "meta"))))
            arrays: dict[str, Any] = {name: _read_member(archive, name) for name in ARRAYS if name in stored}
        _check_shapes(arrays, record)
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror or error}); check the path") from error
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, TypeError) as error:
        raise DataError(
            f"{path}: is damaged or no voxcli result ({error}); voxelize the cloud again"
        ) from error
    return Voxels(record=record, **arrays)


def _read_member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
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


def _record(meta: dict[str, Any]) -> Record:
    if meta["format_version"] > FORMAT_VERSION:
        raise DataError(
            f"has format version {meta['format_version']}, from a newer voxcli; upgrade to open it"
        )
    stored, bounds = meta["grid"], meta["cloud_bounds"]
    grid = Grid(stored["voxel_size"], stored["range"], None if stored["range"] else stored["origin"])
    origin, offset, shape = (tuple(stored[key]) for key in ("origin", "offset", "shape"))
    return Record(
        Request(grid, **{name: meta[name] for name in FIELDS.keys() & meta}),
        Lattice(meta["dtype"], grid.voxel_size, origin, offset, shape),
        tuple(meta["fields"]),
        meta["points"],
        Dropped(**meta["dropped"]),
        None if bounds is None else (tuple(bounds[0]), tuple(bounds[1])),
    )


def _check_shapes(arrays: Mapping[str, NDArray[Any]], record: Record) -> None:
    rows, channels = len(arrays["coords"]), len(record.fields)
    expected = {
        "coords": (rows, 3),
        "features": (rows, channels),
        "counts": (rows,),
        "point_to_voxel": (record.points,),
        "voxels": (rows, record.request.max_points, channels),
        "labels": (rows,),
        "points": (len(arrays.get("points", ())), channels),
        "point_coords": (len(arrays.get("points", ())), 3),
        "dense": (channels, *record.lattice.shape[::-1]),
    }
    for name, array in arrays.items():
        if array.shape != expected[name]:
            raise ValueError(f"{name} has shape {array.shape} instead of {expected[name]}")
