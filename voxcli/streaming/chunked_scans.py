"""A sample's scans as one cloud that is read in chunks, as often as needed."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from voxcli.cloud import Cloud
from voxcli.io.formats import input_format
from voxcli.io.reading import Reading, estimate_points
from voxcli.io.source import CannotStream
from voxcli.settings.values import Settings
from voxcli.sources.reading import alike, are_apart
from voxcli.sources.scans import Scan
from voxcli.sources.unchanged import Unchanged

NO_ROWS = np.empty(0, np.intp)


class ScansDiffer(Exception):
    """A scan's fields are not the first one's, so the scans have to be read again with `joins`."""


def is_read_whole(scan: Scan, reading: Reading) -> bool:
    """Whether, with memory to spare, its chunks are impossible or cost another pass."""
    if scan.reader or scan.cloud is not None:
        return False
    entry = input_format(scan.path, reading.format)
    return entry.reads_twice or not entry.streams


class ChunkedScans:
    def __init__(
        self, scans: Sequence[Scan], settings: Settings, rows: int, is_limited: bool, joins: bool = False
    ) -> None:
        """Scans that stay apart, as those of a map do, are taken to be alike, unless it `joins` them.

        Joining looks at the start of every scan first, which is as slow as reading small ones.
        """
        self.scans, self._rows, self._is_limited = scans, rows, is_limited
        self._reading = dataclasses.replace(settings.reading, learnt={})
        self._unchanged, self._was_read = Unchanged(scans, self._reading), False
        self.joint: Cloud | None = None  # no points, but the fields, header and warnings of all together
        if len(scans) > 1 and (joins or not are_apart(scans)):
            from voxcli.io.joining import SAMPLE_ROWS, join

            starts = [self._start(scan, SAMPLE_ROWS) for scan in scans]
            self.joint = join(starts, settings.needs_field).take(NO_ROWS)

    def _reader(self, scan: Scan) -> str | None:
        return (
            None
            if scan.reader or scan.cloud is not None
            else input_format(scan.path, self._reading.format).reader
        )

    def _start(self, scan: Scan, rows: int) -> Cloud:
        # LAZ is slow to decode. Other readers may need whole chunks.
        with contextlib.closing(
            self._chunks(scan, rows if self._reader(scan) == "las" else self._rows)
        ) as chunks:
            chunk = next(chunks)
        return chunk.take(np.arange(min(len(chunk), rows)))

    def _chunks(self, scan: Scan, rows: int) -> Generator[Cloud, None, None]:
        """One of several scans is read whole if it has to be, and if it is no larger than a chunk."""
        is_whole = not self._is_limited and is_read_whole(scan, self._reading)
        chunks = iter([scan.read(self._reading)]) if is_whole else scan.chunks(self._reading, rows)
        try:
            first = next(chunks)
        except CannotStream:
            if len(self.scans) == 1 or self._reader(scan) in (None, "meshes"):  # trimesh takes much memory
                raise
            if (estimate_points(scan.path, self._reading) or 0) > rows:
                raise
            first = scan.read(self._reading)
        yield first
        del first
        yield from chunks

    def read(self) -> Iterator[tuple[Scan, Iterator[Cloud]]]:
        """From the second time on, a file that has changed is an error."""
        is_again, self._was_read, first = self._was_read, True, list[Cloud]()
        if is_again:
            self._reading = dataclasses.replace(self._reading, checks_every_bin=False)

        def clouds(scan: Scan) -> Iterator[Cloud]:
            for cloud in self._chunks(scan, self._rows):
                if is_again:
                    self._unchanged.require(scan)
                if self.joint is not None:
                    from voxcli.io.joining import conform

                    cloud = conform(cloud, self.joint)
                elif len(self.scans) > 1 and not is_again:
                    first[:] = first or [cloud.take(NO_ROWS)]
                    if not alike([*first, cloud]):
                        raise ScansDiffer
                yield cloud

        return ((scan, clouds(scan)) for scan in self.scans)
