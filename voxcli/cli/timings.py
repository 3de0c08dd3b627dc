"""The timing report: a row for each stage, rounded so that the rows add up to the total."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence

import click

# What is done in each stage. A device backend's stages may have " (host)" after these names.
_STAGES = {
    "startup": "start Python, load the code and the backend",
    "read": "find and read the inputs",
    "moving": "find the points that other scans saw through",
    "search": "find the voxel size",
    "prepare": "run the steps, fit the grid",
    "surface": "find the cells that each triangle touches",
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
    "kernels": "find the cells, group and reduce, on the device",
    "crowded": "reduce the largest voxels",
    "write": "write the output",
    "preview": "draw the preview",
    "transfer": "fetch remote inputs, move the output into place",
    "total": "wall time",
}
_NO_WORK = ("startup", "preview", "total")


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


def print_stages(seconds: Mapping[str, float], other_meanings: Mapping[str, str] = {}) -> None:
    meanings = {**_STAGES, **other_meanings}
    stages = {stage: spent for stage, spent in seconds.items() if stage != "total"}
    unit, ticks_a_second = ("ms", 100_000) if seconds["total"] < 10 else ("s", 100)
    ticks = _apportioned(list(stages.values()), round(seconds["total"] * ticks_a_second))
    shares = _apportioned(list(stages.values()), 100)
    rows = [
        ("downsample" if stage == "thin" else stage, spent, share, meanings.get(stage.partition(" ")[0], ""))
        for stage, spent, share in zip(stages, ticks, shares, strict=True)
    ]
    cells = [("stage", "time", "share", "")] + [
        (stage, f"{spent / 100:.2f} {unit}", f"{share}%", meaning)
        for stage, spent, share, meaning in [*rows, ("total", sum(ticks), 100, meanings["total"])]
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    heading, *lines = (
        f"{stage:{widths[0]}}   {spent:>{widths[1]}}   {share:>{widths[2]}}   {meaning}".rstrip()
        for stage, spent, share, meaning in cells
    )
    rule = "─" if "utf" in str(getattr(sys.stdout, "encoding", "")).lower() else "-"
    click.echo("\n".join(["", click.style(heading, bold=True), rule * len(heading), *lines]))


def print_timings(seconds: Mapping[str, float], count: int, unit: str = "points") -> None:
    """For a command that did one job, on `count` points or values."""
    print_stages(seconds)
    work = sum(spent for stage, spent in seconds.items() if stage not in _NO_WORK)
    click.echo(f"\n{format_rate(count, work)} {unit}/s, not counting startup")
