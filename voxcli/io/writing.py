"""Writing a cloud in the format that a file's suffix names."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxcli.cloud import DEGREES, METRES, XYZ, Cloud, as_cloud
from voxcli.errors import DataError, UsageError
from voxcli.io.atomic import PathLike, atomic_write
from voxcli.io.formats import Chunks, Format, output_format, suffix_of
from voxcli.support.meanings import unit
from voxcli.voxels import Voxels

CHUNK_ROWS = 100_000


def write(
    points: Cloud | ArrayLike, path: PathLike, *, overwrite: bool = False, label_map: Any = None
) -> tuple[str, ...]:
    """Write a cloud in the format that the suffix names. Returns a warning for anything lost.

    A `.label` file takes one integer per point, or a cloud's field `label`. If those went through a
    `label_map`, pass that too, and it is undone.
    """
    if isinstance(points, Voxels):
        raise DataError(f"{path}: write takes points; give voxels to voxcli.save")
    if suffix_of(os.fspath(path)) == "label":
        from voxcli.io.label_writer import write_labels

        return write_labels(points, path, overwrite, label_map)
    if label_map is not None:
        raise UsageError(f"{path}: label_map is undone only for a .label file; leave it out")
    cloud = as_cloud(points)
    if flags := [name for name, values in cloud.part(0, 0).fields.items() if values.dtype == bool]:
        cloud = cloud.with_fields({name: cloud[name].view(np.uint8) for name in flags})
    return write_chunks(path, len(cloud), lambda: cloud.parts(CHUNK_ROWS), overwrite)


def write_chunks(path: PathLike, count: int, chunks: Chunks, overwrite: bool) -> tuple[str, ...]:
    """Write a cloud from chunks, and return any warnings.

    `chunks()` must yield `count` points in at least one chunk, and may be called several times.
    """
    entry = output_format(os.fspath(path))
    outline = first(chunks)
    for name, values in outline.fields.items():
        if values.dtype.kind not in "fiu" or values.itemsize > 8:
            raise DataError(f"{path}: no format holds {name}, which is {values.dtype}; make it float64")
    with atomic_write(path, overwrite) as file:
        try:
            warnings = entry.writing_function()(file, count, chunks)
        except DataError as error:
            raise DataError(f"{path}: {error}") from error
    fields = len(outline.names)
    if os.fspath(path).lower().endswith(".pcd.bin") and fields != 5:
        warnings.append(f".pcd.bin stands for nuScenes' 5 columns, and this cloud has {fields}; name it .bin")
    warnings += _crs_warnings(outline, entry)
    return tuple(f"{path}: {warning}" for warning in warnings)


def _crs_warnings(cloud: Cloud, entry: Format) -> list[str]:
    if cloud.crs is None or cloud.crs in (METRES, DEGREES) or entry.reader == "las":
        return []
    from voxcli.io.crs import definition

    lost = f"cannot hold the coordinate system, {cloud.crs.name}"
    if entry.reader == "arrow" and definition(cloud):
        lost = f"has the coordinate system, {cloud.crs.name}, only in its metadata, where a GIS does not look"
    return [f"{entry.name} {lost}; write .las or .laz"]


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
