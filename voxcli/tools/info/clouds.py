"""What a cloud, a bag or a recording's folder holds."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.io.columns import as_typed
from voxcli.io.formats import is_bag
from voxcli.io.georeference import crs_report, is_in_degrees
from voxcli.io.pipes import copied
from voxcli.io.reading import is_pipe
from voxcli.io.source import OtherLayout
from voxcli.operations.schema import scales_of
from voxcli.options.table import READ
from voxcli.settings.resolve import resolve
from voxcli.settings.values import LabelSource, Settings
from voxcli.sources.reading import read_cloud
from voxcli.sources.sample import Sample
from voxcli.sources.samples import find_sample, find_samples
from voxcli.sources.summary import own_trajectory, summarise
from voxcli.support.extents import without_strays
from voxcli.support.spacing import SIZING_POINTS, spacing, suited_size
from voxcli.tools.info.ranges import extent_facts, range_of
from voxcli.warning import DataWarning

_JOINING = ("poses", "calib", "sweeps", "ahead", "frames")
_BLOCK_ROWS = 1 << 20


def cloud_facts(paths: Sequence[str], flags: dict[str, Any], with_spacing: bool = True) -> dict[str, Any]:
    """Of one input, or of several as the scans of one recording."""
    settings, path = resolve(flags, READ), paths[0]
    recording = summarise(path) if len(paths) == 1 and (is_bag(path) or os.path.isdir(path)) else {}
    if len(recording.get("cloud_topics", [None])) != 1 and not settings.stated:  # no scan is meant
        return {"file": path, **recording}
    joins = any(flags[name] is not None for name in _JOINING)
    if not joins:  # one scan, with the fields that its file has
        settings = dataclasses.replace(settings, labels=LabelSource())
    if recording and not joins and flags["scan"] is None:
        samples = find_samples(paths, settings, per_scan=True)
        sample = samples[0]._replace(warnings=tuple(samples.warnings))
    else:
        sample = find_sample(paths, settings)
    if recording:
        recording["scan"] = "all, joined" if joins and flags["scan"] is None else sample.name
        for topic in recording.get("topics", ()):
            if topic["name"].lstrip("/") == (flags["topic"] or "").lstrip("/"):
                recording["frames"] = topic["messages"]
    if sample.trajectory:
        recording["trajectory"] = sample.trajectory
    elif recording.get("poses"):
        recording.update(own_trajectory(path))
    settings = dataclasses.replace(settings, reading=dataclasses.replace(settings.reading, faces=True))
    cloud, likely_columns = _read(sample, settings)
    return {
        "file": path,
        "format": cloud.format,
        **({"likely_columns": likely_columns} if likely_columns else {}),
        **_point_facts(cloud, with_spacing),
        **crs_report(cloud),
        **recording,
        "warnings": list(dict.fromkeys([*recording.get("warnings", ()), *cloud.notices])),
    }


def _read(sample: Sample, settings: Settings) -> tuple[Cloud, str | None]:
    """A `.bin` that is not what is assumed is read by its likely layout, which is then returned too."""
    pipes = [scan.path for scan in sample.scans if is_pipe(scan.path)]
    with copied(pipes, settings.reading, None) as reading:
        try:
            return read_cloud(sample, dataclasses.replace(settings, reading=reading)), None
        except OtherLayout as doubt:
            if doubt.columns is None:
                raise
            likely = dataclasses.replace(reading, columns=doubt.columns)
            cloud = read_cloud(sample, dataclasses.replace(settings, reading=likely))
            spelled = str(doubt.columns) if isinstance(doubt.columns, int) else ",".join(doubt.columns)
            fix = f"other commands need --columns {as_typed(doubt.columns)}"
            warning = DataWarning("likely-layout", "is shown by its likely layout", fix, cloud.source)
            return dataclasses.replace(cloud, notices=(warning, *cloud.notices)), spelled


def _point_facts(cloud: Cloud, with_spacing: bool) -> dict[str, Any]:
    bounds = cloud.bounds()
    finite = int((np.isfinite(cloud["x"]) & np.isfinite(cloud["y"]) & np.isfinite(cloud["z"])).sum())
    facts = {
        "points": len(cloud),
        "finite_points": finite,
        **({"triangles": len(cloud.faces.triangles)} if cloud.faces else {}),
        **extent_facts(bounds),
        "spacing": None,
        "suggested_voxel_size": None,
        "fields": cloud.names,
        "types": {name: values.dtype.name for name, values in cloud.part(0, 0).fields.items()},
        "ranges": {name: range_of(values) for name, values in cloud.fields.items()},
        "scales": dict(scales_of(cloud, cloud.names)),
    }
    # A distance would mix degrees with a height's unit.
    if with_spacing and bounds and not is_in_degrees(cloud, bounds):
        some = np.concatenate(list(_places(cloud.every(finite // SIZING_POINTS + 1))))
        if len(some) and (apart := spacing(_places(cloud), finite, without_strays(some)[0])):
            facts.update(spacing=apart, suggested_voxel_size=suited_size(some))
    return facts


def _places(cloud: Cloud) -> Iterator[NDArray[np.float64]]:
    """Without the points that are so far out that a squared distance would overflow."""
    for part in cloud.parts(_BLOCK_ROWS):
        xyz = part.table(XYZ, np.float64)
        yield xyz[(np.abs(xyz) < 1e100).all(axis=1)]
