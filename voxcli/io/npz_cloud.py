"""NumPy's `.npz`: one table of points, or x, y and z arrays, and any other arrays with a row per point."""

from __future__ import annotations

import contextlib
import dataclasses
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.io.names import POINT_ARRAYS
from voxcli.io.npy import NpyHeader, array_cloud, named_cloud, read_header
from voxcli.io.packed_grids import NO_POINTS, is_grid_archive
from voxcli.io.reading import Reading
from voxcli.io.source import Source, left_out
from voxcli.support.machine import require_memory


@contextlib.contextmanager
def _open(source: Source) -> Iterator[tuple[zipfile.ZipFile, dict[str, NpyHeader]]]:
    try:
        with zipfile.ZipFile(source.file) as archive:
            headers = {}
            for member in archive.infolist():
                with archive.open(member) as stream:
                    header = headers[member.filename.removesuffix(".npy")] = read_header(stream)
                    header.check_size(member.file_size - stream.tell())
            yield archive, headers
    except DataError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, RuntimeError) as error:
        raise DataError(f"is truncated, damaged or no .npz ({error}); copy or save it again") from None


def may_hold_points(header: NpyHeader) -> bool:
    return bool(header.dtype.names) or header.shape[1:] >= (3,)


def _main_array(headers: dict[str, NpyHeader]) -> str:
    if {"coords", "features", "meta"} <= set(headers):
        raise DataError("holds voxels, not points; give the cloud that they were made from")
    if is_grid_archive(set(headers)):
        raise DataError(f"holds an occupancy grid, {NO_POINTS}")
    lower = {name.lower(): name for name in headers}
    tables = [name for name, header in headers.items() if may_hold_points(header)]
    main = next((lower[name] for name in ("x", *POINT_ARRAYS) if name in lower), None)
    if main is None and len(tables) != 1:
        raise DataError(
            f"has the arrays {', '.join(headers) or '(none)'}; name the one with x, y, z 'points'"
        )
    return main or tables[0]


def count(source: Source, reading: Reading) -> int:
    with _open(source) as (_, headers):
        return headers[_main_array(headers)].points


def widths(source: Source, reading: Reading) -> list[int]:
    with _open(source) as (_, headers):
        main = headers[_main_array(headers)]
        loaded = [one for one in headers.values() if one is main or one.shape[:1] == (main.points,)]
        return [width for header in loaded for width in header.widths]


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    with _open(source) as (archive, headers):
        main = _main_array(headers)
        size = sum(member.file_size for member in archive.infolist())
        require_memory(size, "the cloud", "save it as .npy, which can be streamed")

        def load(name: str) -> NDArray[Any]:
            with archive.open(f"{name}.npy") as stream:
                return np.lib.format.read_array(stream)

        others = [
            name for name in headers if name != main and headers[name].shape[:1] == (headers[main].points,)
        ]
        if main.lower() == "x" and len(headers[main].shape) == 1:
            cloud = named_cloud({name: load(name) for name in (main, *others)})
        else:
            cloud = array_cloud(load(main), reading)
            if others:
                cloud = named_cloud({**cloud.fields, **{name: load(name) for name in others}})
    unread = [name for name in headers if name not in (main, *others)]
    notices = left_out(unread, "the arrays {} have no row per point and are left out")
    yield dataclasses.replace(cloud, notices=cloud.notices + notices)
