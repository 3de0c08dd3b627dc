"""Reading a sample's scans, with their labels, into the chunks that the steps take."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from voxcli import backends
from voxcli.cloud import Cloud, Columns, Packed
from voxcli.io.reading import Reading
from voxcli.io.source import lacks_its_faces
from voxcli.settings.values import Settings
from voxcli.sources.sample import Sample
from voxcli.sources.scans import Scan
from voxcli.sources.unchanged import Unchanged, changed_error
from voxcli.steps.applying import apply_steps
from voxcli.steps.base import Chunk, ScanOptions
from voxcli.support.copies import with_members
from voxcli.support.timing import Progress

# Scans that have been read, by their names, for a caller that will need them again.
Kept = dict[str, Cloud]


def read_scan(scan: Scan, reading: Reading, kept: Kept | None) -> Cloud:
    if kept is None:
        return scan.read(reading)
    # A look at a recording's points, as for --deskew, leaves a mesh without its faces.
    if scan.name not in kept or (reading.faces and lacks_its_faces(kept[scan.name])):
        kept[scan.name] = scan.read(reading)
    return kept[scan.name]


def read_sample(
    sample: Sample, settings: Settings, as_field: bool = False, kept: Kept | None = None, faces: bool = False
) -> list[Chunk]:
    """All the sample's points, in the fields and types that its scans have as one cloud.

    With `as_field`, labels from a file or an array become the field `label`. With `faces`, a mesh has them.
    """
    scans, reading = (
        sample.placed(),
        with_members(settings.reading, faces=True) if faces else settings.reading,
    )
    clouds = [read_scan(scan, reading, kept) for scan in scans]
    if len(scans) == 1 and sample.labels is None and scans[0].labels is None:
        return [Chunk(clouds[0], options=_options_of(scans[0], 0, clouds[0]))]
    apart = are_apart(scans)
    if len(clouds) > 1 and not (apart and alike(clouds)):
        from voxcli.io.joining import join

        joint, ends = join(clouds, settings.needs_field), np.cumsum([len(cloud) for cloud in clouds]).tolist()
        if apart:
            clouds = [
                with_members(joint.part(end - len(cloud), end), faces=cloud.faces)
                for cloud, end in zip(clouds, ends, strict=True)
            ]
        else:
            scans, clouds = scans[:1], [joint]
    whole = zip(scans, ([cloud] for cloud in clouds), strict=True)
    return list(with_labels(whole, sample.labels, as_field, alone=len(clouds) == 1))


def _options_of(scan: Scan, start: int, cloud: Cloud) -> ScanOptions:
    """The scan's, for the part of its points from `start` on that `cloud` holds."""
    if (bits := scan.options.get("moving")) is None:
        return scan.options
    moving = np.unpackbits(bits[start // 8 : (start + len(cloud)) // 8 + 1])[start % 8 :][: len(cloud)]
    if len(moving) < len(cloud):
        raise changed_error(scan)
    return {**scan.options, "moving": moving.view(bool)}


def with_corrections(
    sample: Sample, settings: Settings, kept: Kept | None = None, progress: Progress | None = None
) -> tuple[Sample, Unchanged | None]:
    """The sample, checked against its poses, and ready to be read with `--deskew` or `--drop-moving`.

    What the latter finds holds only while the files stay as they are, which the caller must check at the end.
    """
    request = settings.request
    if len(sample.scans) > 1 and sample.scans[0].pose:
        from voxcli.sources.poses.jumps import require_steady

        require_steady(sample.scans, lambda scan: read_scan(scan, settings.reading, kept))
    if not (request.deskew or request.drop_moving):
        return sample, None
    from voxcli.sources.corrections import look_ahead

    unchanged = Unchanged(sample.nearby_scans, settings.reading) if request.drop_moving else None
    return look_ahead(sample, settings, kept, progress), unchanged


def read_cloud(sample: Sample, settings: Settings) -> Cloud:
    """The sample after its steps, as one cloud that carries all the warnings."""
    sample, unchanged = with_corrections(sample, settings)
    chunks = read_sample(sample, settings, as_field=True)
    if unchanged is not None:
        unchanged.require_all()
    cloud = apply_steps(chunks, settings.request, backends.shared("auto"), rows=False, withheld=False).cloud
    warnings = (
        *settings.warnings,
        *sample.warnings,
        *settings.model_warnings(chunks[0].cloud),
        *cloud.notices,
    )
    return dataclasses.replace(cloud, notices=tuple(dict.fromkeys(warnings)))


def are_apart(scans: Sequence[Scan]) -> bool:
    """Whether the scans have labels or steps of their own, and so are not simply joined into one cloud."""
    return any(scan.labels or scan.options for scan in scans)


def alike(clouds: Sequence[Cloud]) -> bool:
    """Whether joining would be a mere copy, which the steps then make anyway."""
    if any(isinstance(cloud.fields, Packed) or cloud.crs for cloud in clouds):
        return False
    return len({(cloud.names, _types(cloud)) for cloud in clouds}) == 1


def _types(cloud: Cloud) -> tuple[np.dtype[Any], ...]:
    if isinstance(fields := cloud.fields, Columns):
        return (fields.array.dtype,) * len(fields)
    return tuple(values.dtype for values in fields.values())


def with_labels(
    scans: Iterable[tuple[Scan, Iterable[Cloud]]], labels: Any, as_field: bool, alone: bool = False
) -> Iterator[Chunk]:
    """Each scan's clouds as chunks, with the scan's own labels or else the sample's `labels`.

    A scan that is given as a list is whole, and `alone` says that it is the only one. A label file's type
    can then be told from the number of points, and not merely from its contents.
    """
    total, shared_file = 0, None
    for scan, clouds in scans:
        first, file = total, None
        for cloud in clouds:
            source: Any = scan.labels or labels
            if isinstance(source, str):
                from voxcli.io.labels import LabelFile, is_label_file

                if is_label_file(source, cloud.names):
                    counted = isinstance(clouds, list) and (scan.labels or alone)
                    file = LabelFile(source, len(cloud) if counted else None, scan.label_copy)
                    shared_file = None if scan.labels else file
                    source = file.read(total - first if scan.labels else total, len(cloud))
            if as_field and not isinstance(source, str | None):
                cloud, source = (
                    cloud.with_fields({"label": cloud.labels(source) if file is None else source}),
                    "label",
                )
            chunk = Chunk(cloud, None, source) if as_field else Chunk.labelled(cloud, source)
            yield chunk._replace(options=_options_of(scan, total - first, cloud))
            total += len(cloud)
        if scan.labels and file:
            file.check_count(total - first)
    if shared_file is not None:
        shared_file.check_count(total)
