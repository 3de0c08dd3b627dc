"""The input files as one cloud that is read in chunks, as often as needed."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from voxcli.cloud import Cloud
from voxcli.io.joining import SAMPLE_ROWS, conform, join
from voxcli.settings import Settings
from voxcli.sources.scans import Scan
from voxcli.sources.unchanged import Unchanged

NO_ROWS = np.empty(0, np.intp)


class ChunkedScans:
    def __init__(self, scans: Sequence[Scan], settings: Settings, rows: int) -> None:
        self.scans, self._rows, reading = scans, rows, settings.reading
        self._reading = dataclasses.replace(reading, learnt={})
        self._unchanged = Unchanged(scans, reading)
        samples = list(map(self._sample, scans))
        # No points, but the fields, types, header and warnings that the whole cloud would have.
        self.outline = (samples[0] if len(scans) == 1 else join(samples, settings.needs_field)).take(NO_ROWS)

    def _sample(self, scan: Scan) -> Cloud:
        with contextlib.closing(scan.chunks(self._reading, self._rows)) as chunks:  # type: ignore[type-var]
            chunk = next(chunks)
        return chunk.take(np.arange(min(len(chunk), SAMPLE_ROWS)))

    def read(self) -> Iterator[tuple[Scan, Iterator[Cloud]]]:
        for scan in self.scans:
            yield scan, map(self._conform, scan.chunks(self._reading, self._rows))
            self._unchanged.require(scan)

    def _conform(self, chunk: Cloud) -> Cloud:
        return chunk if len(self.scans) == 1 else conform(chunk, self.outline)
