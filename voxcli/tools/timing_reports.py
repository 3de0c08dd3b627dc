"""Saved timing reports: reading them, and comparing two."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from voxcli.errors import DataError
from voxcli.support.timing import work_seconds
from voxcli.warning import DataWarning

Report = Mapping[str, Any]

MOST_BYTES = 1 << 28
_FIX = "save one with --report on voxelize, downsample, occupancy, batch, op or bench"
_CIRCUMSTANCES = ("date", "version", "machine", "backend", "device", "threads")
# Two runs of one job agree in these.
_AMOUNTS = ("done", "points", "voxels")
_WORK = (*_AMOUNTS, "points_kept", "grid", "fields", "reduce", "keep", "dtype", "streamed")


def is_report(path: str) -> bool:
    """By its name, or else by how it starts. Whether it has timings shows when it is read."""
    if path.lower().endswith(".json"):
        return True
    try:
        with open(path, "rb") as file:
            return re.match(rb'\s*\{\s*"\w+"\s*:', file.read(100)) is not None
    except OSError:
        return False


def compare_reports(path_a: str, path_b: str) -> dict[str, Any]:
    """Each stage's seconds in both, and their ratio B / A. A stage that one lacks has None there."""
    (a, stages_a), (b, stages_b) = _read(path_a), _read(path_b)
    if "kernels" in stages_a or "kernels" in stages_b:
        stages_a, stages_b = _as_on_a_device(stages_a), _as_on_a_device(stages_b)
    if stages_a.keys().isdisjoint(stages_b):
        raise DataError(f"{path_a} and {path_b} have no stage in common; give two reports of one command")
    names = list(stages_a)
    for previous, name in zip([None, *stages_b], stages_b, strict=False):
        if name not in names:  # in its own place among the others
            names.insert(names.index(previous) + 1 if previous else 0, name)
    rows = []
    for name in names:
        first, second = stages_a.get(name), stages_b.get(name)
        ratio = second / first if first and second is not None else None
        rows.append({"stage": name, "a": first, "b": second, "ratio": ratio})
    unlike = [key for key in _WORK if key in a and key in b and a[key] != b[key]]
    cause = f"the two runs did different work: they differ in {', '.join(unlike)}"
    return {
        **{
            side: {"file": path} | {key: report[key] for key in (*_CIRCUMSTANCES, *_AMOUNTS) if key in report}
            for side, path, report in (("a", path_a, a), ("b", path_b, b))
        },
        "stages": rows,
        "warnings": [DataWarning("other-work", cause)] if unlike else [],
    }


def _as_on_a_device(stages: Mapping[str, float]) -> dict[str, float]:
    """A device times three of a CPU's stages as one, and marks those that it leaves to the host."""
    merged: dict[str, float] = {}
    for stage, seconds in stages.items():
        name = "kernels" if stage in ("cells", "group", "reduce") else stage.removesuffix(" (host)")
        merged[name] = merged.get(name, 0) + seconds
    return merged


def _read(path: str) -> tuple[Report, dict[str, float]]:
    try:
        if Path(path).stat().st_size > MOST_BYTES:
            raise DataError(f"{path}: is over {MOST_BYTES >> 20} MiB, too large for a timing report; {_FIX}")
        text = Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror or error}); check the path") from error
    try:
        report = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: is not one JSON object ({error}); {_FIX}") from error
    try:
        stages = _stages(report)
        if stages and all(0 <= seconds < math.inf for seconds in stages.values()):
            return report, stages
    except (KeyError, TypeError, AttributeError):
        pass
    raise DataError(f"{path}: has no timings; {_FIX}")


def _stages(report: Report) -> dict[str, float]:
    """In the order of the printed report."""
    if "backends" in report:
        return {
            f"{row['name']}: {stage}": seconds
            for row in report["backends"]
            for stage, seconds in row.get("seconds", {}).items()
        }
    seconds = report["seconds"]
    work = work_seconds(seconds)
    stages = {**work, "work": sum(work.values())} | seconds
    return stages | {"wall time": report["elapsed_seconds"]} if "elapsed_seconds" in report else stages
