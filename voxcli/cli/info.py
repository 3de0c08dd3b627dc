"""`voxcli info`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.command import Command, show
from voxcli.options import GROUPS, READ
from voxcli.support.words import some_of
from voxcli.warning import UsageWarning

_FLAGS = [option.name for heading in ("Recordings", "Reading") for option in GROUPS[heading]]
_JOINING = ("poses", "calib", "sweeps", "ahead", "frames")


@click.command("info", cls=Command)
@click.argument("path", metavar="FILE", type=options.FILE)
@options.flags(*_FLAGS)
@options.json_option
def command(path: str, as_json: bool, **flags: Any) -> None:
    """Show what a cloud, a bag, a dataset folder or a result holds.

    \b
    Example:
      voxcli info scan.ply
    """
    import os

    from voxcli.operations.occupancy.files import is_occupancy
    from voxcli.operations.voxelize.files import is_result

    said = flags["format"] or flags["columns"]  # to be a cloud
    is_stored = os.path.isfile(path) and (is_result(path) or (not said and is_occupancy(path)))
    facts = _result(path) if is_stored else _cloud(path, flags)
    if is_stored and (given := options.given_flags(flags, _FLAGS)):
        cause = f"{given} is not used: {path} holds voxels, and no points to read"
        facts["warnings"].append(UsageWarning("unused-options", cause))
    show(facts, as_json, _print_facts)


def _print_facts(facts: dict[str, Any]) -> None:
    from voxcli.cli.tables import describe_trajectory, describe_voxels, print_facts, print_table
    from voxcli.grid import format_numbers
    from voxcli.io.crs import from_text

    lines = {"file": facts["file"], "format": facts["format"]}
    if "frames" in facts:
        _print_recording(lines, facts)
        if "points" not in facts:
            return
        lines = {"scan": facts["scan"]}
    lines.update({key: f"{facts[key]:,}" for key in ("scans", "points") if key in facts})
    if "arrays" in facts:
        if facts["format"] == "occupancy":
            from voxcli.cli.occupancy import describe

            print_facts({**lines, "layout": facts["layout"], **describe(facts)})
        else:
            packed = {"packed": "the file has packed_points in place of features and voxels"}
            lines.update({"voxels": f"{facts['voxels']:,}", **describe_voxels(facts)})
            if facts.get("crs") and (system := from_text(facts["crs"])):
                lines["unit"] = f"{system.unit or 'not stated'} ({system.name})"
            print_facts(lines | packed if facts.get("packed") else lines)
        print_table(
            ("array", "type", "shape"), [(name, *one.values()) for name, one in facts["arrays"].items()]
        )
        return
    lines.update({} if "frames" in facts else describe_trajectory(facts))
    lines["finite"] = f"{facts['finite_points']:,}"
    lines.update({end: format_numbers(corner) for end, corner in (facts["bounds"] or {}).items()})
    if facts["crs"]:
        lines["unit"] = f"{facts['unit'] or 'not stated'} ({facts['crs']})"
    print_facts(lines)
    print_table(("field", "type"), facts["types"].items())


def _print_recording(lines: dict[str, str], facts: dict[str, Any]) -> None:
    from voxcli.cli.tables import describe_trajectory, print_facts, print_line, print_table

    lines["frames"] = f"{facts['frames']:,}"
    if facts["duration"] is not None:
        lines["duration"] = f"{facts['duration']:,.3f} s"
    lines.update({key: facts[key] for key in ("poses", "labels") if facts.get(key)})
    lines.update(describe_trajectory(facts))
    if facts.get("coordinate_frames"):
        lines["tf frames"] = some_of(facts["coordinate_frames"], 40)
    print_facts(lines)
    if "topics" in facts:
        print_table(
            ("topic", "type", "messages"),
            [tuple(topic.values()) for topic in facts["topics"]],
            numeric=(2,),
            wraps=False,
        )
    print_line("")


def _cloud(path: str, flags: dict[str, Any]) -> dict[str, Any]:
    import dataclasses
    import os

    import numpy as np

    from voxcli.io.formats import is_bag
    from voxcli.io.georeference import crs_report
    from voxcli.settings import LabelSource
    from voxcli.settings.resolve import resolve
    from voxcli.sources.reading import read_cloud
    from voxcli.sources.samples import find_sample, find_samples
    from voxcli.sources.summary import own_trajectory, summarise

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


def _result(path: str) -> dict[str, Any]:
    from voxcli.results import open_result
    from voxcli.voxels import Voxels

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
