"""The timing report: a row for each stage, rounded so that the rows add up to the total."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from voxcli.cli.columns import TimingRow, print_timing_table
from voxcli.support.timing import work_seconds

# What is done in each stage. A device backend's stages may have " (host)" after these names.
_STAGES = {
    "startup": "start Python, load the code",
    "read": "find and read the inputs",
    "moving": "find the moving points",
    "search": "find the voxel size",
    "prepare": "run the steps, fit the grid",
    "surface": "find each triangle's cells",
    "solid": "fill the inside",
    "upload": "copy to the device",
    "cells": "find each point's cell",
    "group": "group the points by voxel",
    "reduce": "combine each voxel's features",
    "download": "copy from the device",
    "thin": "make one point of each voxel",
    "labels": "vote on the labels",
    "dense": "fill the dense array",
    "spill": "write and read temporary files",
    "beams": "trace the beams",
    "finish": "give each voxel its state",
    "kernel": "run the operator",
    "kernels": "find cells, group, reduce",
    "crowded": "reduce the largest voxels",
    "write": "write the output",
    "preview": "draw the preview",
    "transfer": "fetch inputs, place the output",
    "total": "wall time",
}


def format_seconds(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"


def format_rate(count: float, seconds: float) -> str:
    """A count a second, to about three digits."""
    if seconds <= 0:
        return "-"
    rate = count / seconds
    return f"{rate / 1e6:,.1f} M" if rate >= 1e6 else f"{rate:,.0f}"


def _apportioned(values: Sequence[float], whole: int) -> list[int]:
    """Whole numbers in the proportion of `values` that add up to `whole`: the largest remainders round up."""
    exact = [value * whole / (sum(values) or 1) for value in values]
    rounded = list(map(int, exact))
    for place in sorted(range(len(exact)), key=lambda one: rounded[one] - exact[one])[: whole - sum(rounded)]:
        rounded[place] += 1
    return rounded


def stage_name(stage: str) -> str:
    return "downsample" if stage == "thin" else stage


def print_stages(seconds: Mapping[str, float], notes: Mapping[str, str]) -> None:
    """The job's own stages with their shares, and below them the rest. `notes` go before the usual ones."""
    notes, work = {**_STAGES, **notes}, work_seconds(seconds)
    apart = {stage: spent for stage, spent in seconds.items() if stage not in work and stage != "total"}
    unit, ticks_a_second = ("ms", 100_000) if seconds["total"] < 10 else ("s", 100)
    total = round(seconds["total"] * ticks_a_second)
    ticks = dict(zip(work | apart, _apportioned([*work.values(), *apart.values()], total), strict=True))
    ticks.update(work=sum(ticks[stage] for stage in work), total=total)
    shares, longest = _apportioned(list(work.values()), 100), max(work.values(), default=0)

    def row(stage: str, share: str = "", **looks: Any) -> TimingRow:
        cells = stage_name(stage), f"{ticks[stage] / 100:.2f} {unit}", share
        return TimingRow(cells, notes.get(stage.partition(" ")[0], ""), **looks)

    rows = [
        row(
            stage, f"{share}%", bar=spent / (longest or 1), bar_style="yellow" if spent == longest else "cyan"
        )
        for (stage, spent), share in zip(work.items(), shares, strict=True)
    ]
    rest = (row(stage, style="dim") for stage in (*apart, "total"))
    print_timing_table(("stage", "time", "share"), [*rows, row("work", "100%", style="bold"), None, *rest])


def print_timings(
    seconds: Mapping[str, float], count: int, unit: str = "points", reduce: str | None = None
) -> None:
    """For a command that did one job, on `count` points or values, with this reduction of their features."""
    notes = {"work": f"{format_rate(count, sum(work_seconds(seconds).values()))} {unit}/s"}
    if reduce in ("sum", "mean", "max", "min"):
        notes.update(reduce=f"scatter-{reduce} the features", kernels=f"find cells, group, scatter-{reduce}")
    print_stages(seconds, notes)
