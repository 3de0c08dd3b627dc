"""Writing Feather and Parquet, which hold every field under its own name and type.

A cloud with a coordinate reference system also gets GeoParquet's column of points, by which a GIS finds it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from voxcli.cloud import XYZ
from voxcli.io.arrow.geometry import OWN_KEY, as_wkb, geo_metadata
from voxcli.io.arrow.reader import load_pyarrow
from voxcli.io.crs import definition
from voxcli.io.formats import Chunks
from voxcli.io.source import NO_SENSOR_MARK
from voxcli.io.writing import first, ordered
from voxcli.warning import Warnings

# Loaded with this module, so that a memory limit counts it. If it is missing, `load_pyarrow` says so.
with contextlib.suppress(ImportError):
    import pyarrow.parquet  # noqa: F401

_BATCH_BYTES = 2 << 20


def write_feather(file: BinaryIO, count: int, chunks: Chunks) -> Warnings:
    schema = _schema(chunks)
    with load_pyarrow().ipc.new_file(file, schema) as writer:
        for batch in _batches(chunks, schema):
            writer.write_batch(batch)
    return ()


def write_parquet(file: BinaryIO, count: int, chunks: Chunks) -> Warnings:
    schema = _schema(chunks)
    from pyarrow import parquet

    # Measurements hardly repeat, so a dictionary of them would only cost time.
    whole = [field.name for field in schema if load_pyarrow().types.is_integer(field.type)]
    with parquet.ParquetWriter(file, schema, use_dictionary=whole) as writer:
        for batch in _batches(chunks, schema):
            writer.write_batch(batch)
    return ()


def _schema(chunks: Chunks) -> Any:
    arrow, empty = load_pyarrow(), first(chunks)
    types = {name: arrow.from_numpy_dtype(empty[name].dtype.newbyteorder("=")) for name in ordered(empty)}
    metadata: dict[Any, str] = {} if empty.sensors.is_origin else {NO_SENSOR_MARK: ""}
    if (system := definition(empty)) is not None:
        metadata[OWN_KEY], column = system, "geometry"
        while column in types:
            column += "_"
        if described := geo_metadata(column, system):
            metadata[b"geo"], types[column] = described, arrow.binary()
    return arrow.schema(types.items(), metadata or None)


def _batches(chunks: Chunks, schema: Any) -> Iterator[Any]:
    """Regroup the chunks into batches of a fixed size, so that the file does not depend on the chunking."""
    arrow, empty = load_pyarrow(), first(chunks)
    types = {name: empty[name].dtype.newbyteorder("=") for name in ordered(empty)}
    rows = max(1, _BATCH_BYTES // sum(dtype.itemsize for dtype in types.values()))
    buffers, filled = {name: np.empty(rows, dtype) for name, dtype in types.items()}, 0

    def batch() -> Any:
        arrays = [
            arrow.Array.from_buffers(
                field.type, filled, [None, arrow.py_buffer(buffers[field.name][:filled])]
            )
            for field in map(schema.field, buffers)
        ]
        if len(schema) > len(buffers):
            points = as_wkb(*(buffers[axis][:filled] for axis in XYZ))
            ends = np.arange(filled + 1, dtype=np.int32) * points.itemsize
            stored = [None, arrow.py_buffer(ends), arrow.py_buffer(points.view(np.uint8))]
            arrays.append(arrow.Array.from_buffers(arrow.binary(), filled, stored))
        return arrow.RecordBatch.from_arrays(arrays, schema=schema)

    for chunk in chunks():
        start = 0
        while len(part := chunk.part(start, start + rows - filled)):
            for name, buffer in buffers.items():
                buffer[filled : filled + len(part)] = part.fields[name]
            start, filled = start + len(part), filled + len(part)
            if filled == rows:
                yield batch()
                filled = 0
    if filled:
        yield batch()
