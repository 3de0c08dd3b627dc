"""A scan: where some points are stored, and what goes with them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from voxcli.cloud import Cloud, concatenate
from voxcli.io import Reading, read_chunks
from voxcli.steps import Chunk


class Scan(NamedTuple):
    path: str
    labels: str | None = None  # a file of its own labels
    options: Mapping[str, Any] = {}  # its own values for steps

    def chunks(self, reading: Reading, rows: int | None) -> Iterator[Cloud]:
        return read_chunks(self.path, reading, rows)


def read_scans(
    scans: Sequence[Scan], reading: Reading, labels: str | None, as_field: bool = False
) -> list[Chunk]:
    """The scans whole, with the fields and types that they have as one cloud."""
    clouds = [concatenate(list(scan.chunks(reading, None))) for scan in scans]
    if len(clouds) > 1:
        from voxcli.io.joining import join

        joint, ends = join(clouds), np.cumsum([len(cloud) for cloud in clouds]).tolist()
        if any(scan.labels or scan.options for scan in scans):
            clouds = [joint.part(end - len(cloud), end) for cloud, end in zip(clouds, ends, strict=True)]
        else:
            scans, clouds = scans[:1], [joint]
    return list(with_labels(zip(scans, ([cloud] for cloud in clouds), strict=True), labels, as_field))


def with_labels(
    scans: Iterable[tuple[Scan, Iterable[Cloud]]], labels: str | None, as_field: bool
) -> Iterator[Chunk]:
    """`labels` is a field, or one file for all scans. `as_field` makes a file's labels the field `label`."""
    total, common = 0, None
    for scan, clouds in scans:
        first = total
        for cloud in clouds:
            source: Any = scan.labels or labels
            if source is not None:
                from voxcli.io.labels import LabelFile, is_label_file

                if scan.labels or is_label_file(source, cloud.names):
                    file, start = LabelFile(source), total - first if scan.labels else total
                    common, source = None if scan.labels else file, file.read(start, len(cloud))
                    if as_field:
                        cloud, source = cloud.with_fields({"label": source}), "label"
            chunk = Chunk(cloud, None, source) if as_field else Chunk.labelled(cloud, source)
            yield chunk._replace(options=scan.options)
            total += len(cloud)
        if scan.labels:
            file.check_count(total - first)
    if common is not None:
        common.check_count(total)
