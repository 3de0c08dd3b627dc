"""`voxcli info`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.messages import print_json, print_warnings


@click.command("info")
@click.argument("path", metavar="FILE", type=options.FILE)
@options.flags("Reading", "Sequences")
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
    print_warnings(facts["warnings"])
    if as_json:
        print_json(facts)
        return
    from voxcli.cli.tables import format_grid, print_facts, print_table
    from voxcli.grid import format_numbers

    lines = {"file": path, "format": facts["format"]}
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
            lines.update(voxels=f"{facts['voxels']:,}", grid=format_grid(facts["grid"]))
            print_facts({**lines, "fields": ", ".join(facts["fields"]), "reduce": facts["reduce"]})
        print_table(
            ("array", "type", "shape"), [(name, *one.values()) for name, one in facts["arrays"].items()]
        )
        return
    lines["finite"] = f"{facts['finite_points']:,}"
    lines.update({end: format_numbers(corner) for end, corner in (facts["bounds"] or {}).items()})
    if facts["crs"]:
        lines["unit"] = f"{facts['unit'] or 'not stated'} ({facts['crs']})"
    print_facts(lines)
    print_table(("field", "type"), facts["types"].items())


def _print_recording(lines: dict[str, str], facts: dict[str, Any]) -> None:
    from voxcli.cli.tables import print_facts, print_line, print_table

    lines["frames"] = f"{facts['frames']:,}"
    if facts["duration"] is not None:
        lines["duration"] = f"{facts['duration']:,.3f} s"
    lines.update({key: facts[key] for key in ("poses", "labels") if facts.get(key)})
    if facts.get("coordinate_frames"):
        lines["tf frames"] = ", ".join(facts["coordinate_frames"])
    print_facts(lines)
    if "topics" in facts:
        print_table(
            ("topic", "type", "messages"), [tuple(topic.values()) for topic in facts["topics"]], numeric=(2,)
        )
    print_line("")


def _cloud(path: str, flags: dict[str, Any]) -> dict[str, Any]:
    import os

    import numpy as np

    from voxcli.io import Reading
    from voxcli.io.formats import is_bag
    from voxcli.io.georeference import crs_report
    from voxcli.sources.scans import Scan

    scan: Scan | None = Scan(path)
    recording: dict[str, Any] = {}
    if is_bag(path) or os.path.isdir(path):
        from voxcli.sources.summary import summarise

        recording, scan = summarise(path, flags["topic"], flags["scan"])
    if any(flags[name] is not None for name in ("poses", "calib", "sweeps", "ahead", "frames")):
        from voxcli.voxelizer import read

        cloud = read(path, **flags)
        if recording and flags["scan"] is None:
            recording["scan"] = "all, joined"
    elif scan is None:
        return {"file": path, **recording}
    else:
        cloud = scan.read(Reading(flags["format"], flags["columns"]))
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
        "warnings": [*recording.get("warnings", ()), *cloud.warnings],
    }


def _result(path: str) -> dict[str, Any]:
    from voxcli.results import load
    from voxcli.voxels import Voxels

    result = load(path)
    arrays = {
        name: {"type": one.dtype.name, "shape": list(one.shape)} for name, one in result.arrays().items()
    }
    kind: dict[str, Any] = (
        {"format": "voxels", "voxels": len(result)}
        if isinstance(result, Voxels)
        else {"format": "occupancy", "layout": "voxcli", **result.totals()}
    )
    return {"file": path, **kind, **result.meta, "arrays": arrays, "warnings": list(result.warnings)}
