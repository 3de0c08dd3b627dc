"""What a cloud, a bag, a dataset folder or a result holds."""

from __future__ import annotations

import dataclasses
import os
from typing import Any

import numpy as np

from voxcli.io.formats import is_bag
from voxcli.io.georeference import crs_report
from voxcli.io.npz import is_result
from voxcli.operations.occupancy.files import is_occupancy
from voxcli.options.table import READ, given_flags
from voxcli.results import open_result
from voxcli.settings.resolve import resolve
from voxcli.settings.values import LabelSource
from voxcli.sources.reading import read_cloud
from voxcli.sources.samples import find_sample, find_samples
from voxcli.sources.summary import own_trajectory, summarise
from voxcli.voxels import Voxels
from voxcli.warning import UsageWarning

_JOINING = ("poses", "calib", "sweeps", "ahead", "frames")


def facts_of(path: str, flags: dict[str, Any]) -> dict[str, Any]:
    is_said_to_be_a_cloud = flags["format"] or flags["columns"]
    if not (os.path.isfile(path) and (is_result(path) or (not is_said_to_be_a_cloud and is_occupancy(path)))):
        return _cloud_facts(path, flags)
    facts = _result_facts(path)
    if given := given_flags(flags, flags.keys()):
        cause = f"{given} is not used: {path} holds voxels, and no points to read"
        facts["warnings"].append(UsageWarning("unused-options", cause))
    return facts


def _cloud_facts(path: str, flags: dict[str, Any]) -> dict[str, Any]:

    settings = resolve(flags, READ)
    recording = summarise(path) if is_bag(path) or os.path.isdir(path) else {}
    if len(recording.get("cloud_topics", [None])) != 1 and not settings.stated:  # no scan is meant
        return {"file": path, **recording}
    joins = any(flags[name] is not None for name in _JOINING)
    if not joins:  # one scan, with the fields that its file has
        settings = dataclasses.replace(settings, labels=LabelSource())
    if recording and not joins and flags["scan"] is None:
        samples = find_samples([path], settings, per_scan=True)
        sample = samples[0]._replace(warnings=tuple(samples.warnings))
    else:
        sample = find_sample([path], settings)
    if recording:
        recording["scan"] = "all, joined" if joins and flags["scan"] is None else sample.name
        for topic in recording.get("topics", ()):
            if topic["name"].lstrip("/") == (flags["topic"] or "").lstrip("/"):
                recording["frames"] = topic["messages"]
    if sample.trajectory:
        recording["trajectory"] = sample.trajectory
    elif recording.get("poses"):
        recording.update(own_trajectory(path))
    cloud = read_cloud(sample, settings)
    bounds = cloud.bounds()
    return {
        "file": path,
        "format": cloud.format,
        "points": len(cloud),
        "finite_points": int(
            (np.isfinite(cloud["x"]) & np.isfinite(cloud["y"]) & np.isfinite(cloud["z"])).sum()
        ),
        "bounds": bounds and {"min": bounds[0], "max": bounds[1]},
        "fields": cloud.names,
        "types": {name: values.dtype.name for name, values in cloud.part(0, 0).fields.items()},
        **crs_report(cloud),
        **recording,
        "warnings": list(dict.fromkeys([*recording.get("warnings", ()), *cloud.notices])),
    }


def _result_facts(path: str) -> dict[str, Any]:

    result = open_result(path)
    arrays = {
        name: {"type": one.dtype.name, "shape": list(one.shape)} for name, one in result.arrays().items()
    }
    kind: dict[str, Any] = (
        {"format": "voxels", "voxels": len(result)}
        if isinstance(result, Voxels)
        else {"format": "occupancy", "layout": "voxcli", **result.totals()}
    )
    return {"file": path, **kind, **result.meta, "arrays": arrays, "warnings": list(result.notices)}
