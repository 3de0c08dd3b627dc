"""Writing a cloud in the format that a file's suffix names."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxcli.cloud import DEGREES, METRES, XYZ, Cloud, as_cloud
from voxcli.errors import DataError, UsageError
from voxcli.io.atomic import PathLike, atomic_write, discard, together
from voxcli.io.formats import WRITABLE, Chunks, Format, output_format, suffix_of
from voxcli.support.meanings import unit
from voxcli.voxels import Voxels
from voxcli.warning import OutputWarning, Warnings, warn_caller

CHUNK_ROWS = 100_000
# What `downsample` may write beside a cloud.
SIDE_ARRAYS = ("point_to_voxel", "source_rows")


def write(
    points: Cloud | ArrayLike, path: PathLike, *, overwrite: bool = False, label_map: Any = None
) -> tuple[str, ...]:
    """Write a cloud. Returns its warnings, as lines.

    It raises `DataError`, and writes nothing, if the format cannot hold the values.

    Args:
        points: A `Cloud`, or an `[N, >=3]` array. A `.label` file takes one integer for each point, or a
            cloud's fields `label` and, if it has one, `instance`.
        path: Its suffix chooses the format.
        overwrite: Whether a file that is there may be replaced.
        label_map: For a `.label` file, the map that the labels went through, which is undone by its
            `learning_map_inv`. Without that, a class that stands for several labels is refused.
    """
    if isinstance(points, Voxels):
        raise DataError(f"{path}: write takes points; give voxels to voxcli.save")
    if suffix_of(os.fspath(path)) == "label":
        from voxcli.io.label_writer import write_labels

        write_labels(points, path, overwrite, label_map)
        return ()
    if label_map is not None:
        raise UsageError(f"{path}: label_map is undone only for a .label file; leave it out")
    cloud = as_cloud(points)
    if flags := [name for name, values in cloud.part(0, 0).fields.items() if values.dtype == bool]:
        cloud = cloud.with_fields({name: cloud[name].view(np.uint8) for name in flags})
    return warn_caller(write_chunks(path, len(cloud), lambda: cloud.parts(CHUNK_ROWS), overwrite))


def write_chunks(path: PathLike, count: int, chunks: Chunks, overwrite: bool) -> Warnings:
    """Write a cloud from chunks, and return any warnings.

    `chunks()` must yield `count` points in at least one chunk, and may be called several times.
    """
    entry = output_format(os.fspath(path))
    schema = first(chunks)
    for name, values in schema.fields.items():
        if values.dtype.kind not in "fiu" or values.itemsize > 8:
            raise DataError(f"{path}: no format holds {name}, which is {values.dtype}; make it float64")
    if os.fspath(path).lower().endswith(".pcd.bin") and (fields := len(schema.names)) != 5:
        raise DataError(
            f"{path}: .pcd.bin stands for nuScenes' 5 columns, and this cloud has {fields}; name it .bin"
        )
    with together():
        with atomic_write(path, overwrite) as file:
            try:
                warnings = entry.writing_function()(file, count, chunks)
            except DataError as error:
                raise DataError(f"{path}: {error}") from error
        if os.path.exists(path):
            _discard_companions(os.fspath(path), entry)
    return tuple(warning.about(os.fspath(path)) for warning in warnings + _crs_warnings(schema, entry))


def side_array_path(cloud_path: str, name: str) -> str:
    return f"{os.path.splitext(cloud_path)[0]}.{name}.npy"


def _discard_companions(path: str, entry: Format) -> None:
    """Those of the cloud that is being replaced, whose rows they refer to."""
    stem = os.path.splitext(path)[0]
    namesakes = [
        f"{stem}.{name}" for name in WRITABLE if name != entry.name and os.path.exists(f"{stem}.{name}")
    ]
    for name in SIDE_ARRAYS:
        discard(side_array_path(path, name), rival=namesakes[0] if namesakes else None)
    if entry.reader == "las":
        discard(f"{stem}.lax", rival=next((one for one in namesakes if one.endswith((".las", ".laz"))), None))


def _crs_warnings(cloud: Cloud, entry: Format) -> Warnings:
    if cloud.crs is None or cloud.crs in (METRES, DEGREES) or entry.reader == "las":
        return ()
    from voxcli.io.crs import definition

    if entry.reader == "arrow" and definition(cloud):
        return ()
    cause = f"{entry.name} cannot hold the coordinate system, {cloud.crs.name}"
    return (OutputWarning("no-crs", cause, "write .las or .laz"),)


def first(chunks: Chunks) -> Cloud:
    """An empty cloud with the fields and types of the chunks."""
    return next(iter(chunks())).part(0, 0)


def ordered(cloud: Cloud) -> list[str]:
    return [*XYZ, *(name for name in cloud.names if name not in XYZ)]


def one_word(names: list[str]) -> list[str]:
    """Make each name a unique word without white space, as PLY and PCD headers require."""
    words: dict[str, None] = {}
    for name in names:
        word = "_".join(name.replace("\0", " ").split())
        word = word if word.strip("_") else "field"  # PCD takes _ for padding
        while word in words or unit(word) != unit(name):
            word += "_"
        words[word] = None
    return list(words)


def record_type(columns: Mapping[str, NDArray[Any]]) -> np.dtype[Any]:
    return np.dtype([(name, values.dtype.newbyteorder("<")) for name, values in columns.items()])


def write_records(file: BinaryIO, columns: Mapping[str, NDArray[Any]]) -> None:
    records = np.empty(len(columns["x"]), record_type(columns))
    for name, values in columns.items():
        records[name] = values
    file.write(records.view(np.uint8).data)
