"""A scan: where some points are stored, and what goes with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from voxcli.cloud import Cloud, Packed, concatenate
from voxcli.io import Reading, read_chunks
from voxcli.steps import Chunk
from voxcli.support.motion import Matrix

# Gives a scan's points as `read_chunks` gives a file's.
Reader = Callable[["Scan", Reading, "int | None"], Iterator[Cloud]]


class Scan(NamedTuple):
    path: str
    labels: str | None = None  # a file of its own labels, or their field
    options: Mapping[str, Any] = {}  # its own values for steps
    reader: Reader | None = None  # None: the file's format has it
    files: tuple[str, ...] = ()  # whatever else went into it
    frame: int | None = None  # in a bag
    number: int | None = None  # that it is named by
    time: int | None = None  # in nanoseconds
    pose: Matrix | None = None  # from its own frame to the world's
    fault: str | None = None  # why it cannot be used, which spares a recording's other scans

    @property
    def name(self) -> str:
        return self.path if self.frame is None else f"{self.path}#{self.frame}"

    def with_options(self, *files: str, **options: Any) -> Scan:
        """`files` are where the options come from."""
        return self._replace(options={**self.options, **options}, files=self.files + files)

    def chunks(self, reading: Reading, rows: int | None) -> Iterator[Cloud]:
        return self.reader(self, reading, rows) if self.reader else read_chunks(self.path, reading, rows)

    def read(self, reading: Reading) -> Cloud:
        recent, key = reading.recent, self.name
        if recent is None or key not in recent:
            cloud = concatenate(list(self.chunks(reading, None)))
            if recent is None:
                return cloud
            recent[key] = cloud
        return recent[key]


def read_scans(scans: Sequence[Scan], reading: Reading, labels: Any, as_field: bool = False) -> list[Chunk]:
    """The scans whole, with the fields and types that they have as one cloud."""
    clouds = [scan.read(reading) for scan in scans]
    apart = any(scan.labels or scan.options for scan in scans)
    if len(clouds) > 1 and not (apart and _alike(clouds)):
        from voxcli.io.joining import join

        joint, ends = join(clouds), np.cumsum([len(cloud) for cloud in clouds]).tolist()
        if apart:
            clouds = [joint.part(end - len(cloud), end) for cloud, end in zip(clouds, ends, strict=True)]
        else:
            scans, clouds = scans[:1], [joint]
    return list(
        with_labels(
            zip(scans, ([cloud] for cloud in clouds), strict=True), labels, as_field, len(clouds) == 1
        )
    )


def _alike(clouds: Sequence[Cloud]) -> bool:
    """Whether joining would be a mere copy, which the steps then make anyway."""
    if any(isinstance(cloud.fields, Packed) or cloud.crs for cloud in clouds):
        return False
    return (
        len({tuple((name, values.dtype) for name, values in cloud.fields.items()) for cloud in clouds}) == 1
    )


def with_labels(
    scans: Iterable[tuple[Scan, Iterable[Cloud]]], labels: str | None, as_field: bool, alone: bool = False
) -> Iterator[Chunk]:
    """`labels` is a field, or one file for all scans. `as_field` makes a file's labels the field `label`.

    `alone` says that there is only one scan.
    """
    total, common = 0, None
    for scan, clouds in scans:
        first, file = total, None
        for cloud in clouds:
            source: Any = scan.labels or labels
            if source is not None:
                from voxcli.io.labels import LabelFile, is_label_file

                if is_label_file(source, cloud.names):
                    # A list is a whole scan, and one file for several scans is told by its contents.
                    whole = isinstance(clouds, list) and (scan.labels or alone)
                    file, start = (
                        LabelFile(source, len(cloud) if whole else None),
                        total - first if scan.labels else total,
                    )
                    common, source = None if scan.labels else file, file.read(start, len(cloud))
                    if as_field:
                        cloud, source = cloud.with_fields({"label": source}), "label"
            chunk = Chunk(cloud, None, source) if as_field else Chunk.labelled(cloud, source)
            yield chunk._replace(options=scan.options)
            total += len(cloud)
        if scan.labels and file:
            file.check_count(total - first)
    if common is not None:
        common.check_count(total)
