"""The input files as one cloud that is read in chunks, as often as needed."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence

import numpy as np

from voxcli.cloud import Cloud, Columns, Packed
from voxcli.errors import DataError
from voxcli.io import Reading, read_chunks
from voxcli.io.joining import SAMPLE_ROWS, join

NO_ROWS = np.empty(0, np.intp)


class Inputs:
    def __init__(self, paths: Sequence[str], reading: Reading, rows: int) -> None:
        self._paths, self._rows = paths, rows
        self._reading = dataclasses.replace(reading, learnt={})
        self._stamps = [self._stamp(path) for path in paths]
        samples = [self._sample(path) for path in paths]
        # No points, but the fields, types, header and warnings that the whole cloud would have.
        self.outline = (samples[0] if len(paths) == 1 else join(samples)).take(NO_ROWS)

    def _sample(self, path: str) -> Cloud:
        with contextlib.closing(read_chunks(path, self._reading, self._rows)) as chunks:  # type: ignore[type-var]
            chunk = next(chunks)
        return chunk.take(np.arange(min(len(chunk), SAMPLE_ROWS)))

    def _stamp(self, path: str) -> tuple[int, ...] | None:
        if self._reading.copy_of(path) is not None or not os.path.exists(path):
            return None
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def chunks(self) -> Iterator[Cloud]:
        for path, stamp in zip(self._paths, self._stamps, strict=True):
            yield from map(self._conform, read_chunks(path, self._reading, self._rows))
            if self._stamp(path) != stamp:
                raise DataError(f"{path}: changed while it was read; run again once it is complete")

    def _conform(self, chunk: Cloud) -> Cloud:
        if len(self._paths) == 1:
            return chunk
        joint, own = self.outline.fields, chunk.fields
        if isinstance(joint, Packed) and isinstance(own, Packed):
            return dataclasses.replace(self.outline, fields=joint.with_records(own.records))
        if isinstance(joint, Columns) and isinstance(own, Columns):
            table = own.array.astype(joint.array.dtype, copy=False)
            return dataclasses.replace(self.outline, fields=Columns(table, joint.names))
        fields = {name: chunk[name].astype(values.dtype, copy=False) for name, values in joint.items()}
        return dataclasses.replace(self.outline, fields=fields)
