"""The input files as one cloud that is read in chunks, as often as needed."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence

import numpy as np

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.io import Reading
from voxcli.io.joining import SAMPLE_ROWS, conform, join
from voxcli.sources.scans import Scan

NO_ROWS = np.empty(0, np.intp)


class ChunkedScans:
    def __init__(self, scans: Sequence[Scan], reading: Reading, rows: int) -> None:
        self.scans, self._rows = scans, rows
        self._reading = dataclasses.replace(reading, learnt={})
        self._stamps = [self._stamp(scan.path) for scan in scans]
        samples = list(map(self._sample, scans))
        # No points, but the fields, types, header and warnings that the whole cloud would have.
        self.outline = (samples[0] if len(scans) == 1 else join(samples)).take(NO_ROWS)

    def _sample(self, scan: Scan) -> Cloud:
        with contextlib.closing(scan.chunks(self._reading, self._rows)) as chunks:  # type: ignore[type-var]
            chunk = next(chunks)
        return chunk.take(np.arange(min(len(chunk), SAMPLE_ROWS)))

    def _stamp(self, path: str) -> tuple[int, ...] | None:
        if self._reading.copy_of(path) is not None or not os.path.exists(path):
            return None
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def read(self) -> Iterator[tuple[Scan, Iterator[Cloud]]]:
        for scan, stamp in zip(self.scans, self._stamps, strict=True):
            yield scan, map(self._conform, scan.chunks(self._reading, self._rows))
            if self._stamp(scan.path) != stamp:
                raise DataError(f"{scan.path}: changed while it was read; run again once it is complete")

    def _conform(self, chunk: Cloud) -> Cloud:
        return chunk if len(self.scans) == 1 else conform(chunk, self.outline)
