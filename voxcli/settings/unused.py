"""Warnings about options that the user gave, and that will have no effect.

Those that depend on the kind of input are in `sources/unused.py`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator

from voxcli.errors import UsageError
from voxcli.options.reductions import fraction_of, parse_statistics
from voxcli.options.table import GROUPS, OCCUPANCY, OPTIONS, VOXELIZE, taken_by
from voxcli.request import Request
from voxcli.settings.values import Settings
from voxcli.warning import UsageWarning

_CELL_RULES = frozenset(option.name for option in GROUPS["Cells"])
_TORCH_BACKENDS = ("torch", "cuda", "ascend", "npu")


def not_used(name: str, reason: str, fix: str | None = None) -> UsageWarning:
    return UsageWarning(_code_for(name), f"{OPTIONS[name].flag} is not used: {reason}", fix)


def _code_for(name: str) -> str:
    return f"unused-{name.replace('_', '-')}"


def not_taken_warnings(stated: Collection[str], operation: str) -> list[UsageWarning]:
    """For the options that belong to another operation."""
    others = [name for name in stated if name not in taken_by(operation)]
    if operation == OCCUPANCY and not _CELL_RULES.isdisjoint(others):  # the grid's numbers would be misread
        raise UsageError(
            "an occupancy grid has plain Cartesian cells; leave out rounding, coordinates and clamp"
        )
    return [
        not_used(name, f"it is an option of {OPTIONS[name].operations[0]}, not of {operation}")
        for name in others
    ]


def idle_warnings(settings: Settings) -> Iterator[UsageWarning]:
    """For the options that the operation takes, but that do nothing beside the other settings."""
    request, stated, labels, operation = (
        settings.request,
        settings.stated,
        settings.labels,
        settings.operation,
    )
    if "clamp" in stated and request.grid.range is None:
        yield not_used("clamp", "a grid with no --range holds every point already")
    if "mesh" in stated and request.mesh == "solid" and not request.takes_faces:
        yield not_used("mesh", "caps and a model's input take a mesh's vertices")
    if request.max_points is None:
        for name in {"no_voxels", "padded"} & stated:
            yield not_used(name, "there is a padded array only with --hard or --max-points")
    if request.has_statistics:
        yield from _statistics_warnings(request, stated)
    if "fill" in stated and not request.dense:
        yield not_used("fill", "it is for the empty cells of --dense, and a raster's are always NaN")
    if "packed" in stated and not (request.makes_padded or request.has_statistics):
        yield not_used(
            "packed", "it packs the padded array, which needs --hard or --max-points, and no --no-voxels"
        )
    if "time_field" in stated and not request.deskew:
        yield not_used("time_field", "only --deskew reads the points' times")
    if "sensor" in stated and request.no_beams:
        yield not_used("sensor", "with --no-beams no beam starts there")
    if "ignore_key" in stated and not request.model_input:
        yield not_used("ignore_key", "only --model-input looks at all of a config's keys")
    if "infos" in stated and settings.sweeps is None:
        yield not_used("infos", "the model merges no sweeps")
    if "image_size" in stated and request.camera_view is None:
        yield not_used("image_size", "the model does not crop to a camera's view")
    if "no_labels" in stated and (labels.named or labels.files or labels.search == "required"):
        yield not_used("no_labels", "--labels is given too")
    if "source_rows" in stated and not request.keeps_input_points:
        yield not_used("source_rows", f"a {request.keep} is no input row", "give --keep first or nearest")
    if "threads" in stated and request.backend in _TORCH_BACKENDS:
        yield not_used("threads", f"the {request.backend} backend leaves its threads to torch")
    if request.backend == "numpy" and (request.threads or 1) > 1:
        yield not_used("threads", "the numpy backend runs on one thread")
    if "no_voxels" in stated and request.makes_padded:
        yield not_used("no_voxels", "padded=True is given too")
    if "scale" in stated:
        used = request.used_fields if operation == VOXELIZE else () if operation == OCCUPANCY else None
        spare = {name.casefold() for name in request.scale or ()} - set("xyz")
        if used is not None and (spare := spare - {name.casefold() for name in used}):
            yield not_used("scale", f"{min(spare)} is not in the result")


def _statistics_warnings(request: Request, stated: frozenset[str]) -> Iterator[UsageWarning]:
    for name in sorted({"reduce", "features"} & stated) if request.stats else ():
        yield not_used(name, "--stats stands in its place")
    if "packed" in stated:
        flag = "--stats" if request.stats else f"--reduce {request.reduce}"
        yield not_used("packed", f"with {flag} there is no padded array")
    for one in parse_statistics(request.stats or ()).items:
        if 0.005 < fraction_of(one.word) < 0.01:  # p0.1 and p0.5 are usual, and p0.95 is a slip
            cause = f"{one.item} is near the lowest value, since percentiles run from p0 to p100"
            yield UsageWarning("low-percentile", cause)


def without_warning(settings: Settings, name: str) -> Settings:
    """Without the warning that an option is not used, for a command that uses it in another way."""
    kept = tuple(warning for warning in settings.warnings if warning.code != _code_for(name))
    return dataclasses.replace(settings, warnings=kept)
