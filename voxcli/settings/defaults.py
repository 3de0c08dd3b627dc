"""What a preset or a config file contributes, before flags override it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from voxcli.cloud import default_names
from voxcli.settings.presets import preset

GIVE_FLAGS = "give --voxel-size and --range (and --max-points, --max-voxels, --columns) instead"


@dataclass(frozen=True)
class Unknown:
    """A value that the config does not state plainly. It is an error only if no flag stands in for it."""

    reason: str


class Defaults(NamedTuple):
    source: str
    options: Mapping[str, Any]  # by the flags' names, with underscores
    caps: Mapping[str, Any] = {}  # `max_points` and `max_voxels`, which only --hard switches on
    columns: tuple[str, ...] | None = None  # of the dataset's .bin files
    used_columns: Sequence[int] | None = None  # the positions that the model takes as features
    detection: bool = False
    unit_intensity: bool = False
    warnings: tuple[str, ...] = ()


def from_preset(name: str) -> Defaults:
    found = preset(name)
    return Defaults(
        f"the preset {name}",
        {"voxel_size": found.grid.voxel_size, "range": found.grid.range, **found.options},
        {"max_points": found.max_points, "max_voxels": found.max_voxels},
        found.columns,
        detection=found.max_points is not None,
        unit_intensity=found.unit_intensity,
    )


def dataset_columns(dataset: str, count: int) -> tuple[str, ...]:
    """Names for the `count` columns of a dataset's raw files."""
    for keyword, name in (
        ("nusc", "nuscenes-second"),
        ("lyft", "nuscenes-second"),
        ("waymo", "waymo-second"),
    ):
        if keyword in dataset.lower() and count == len(preset(name).columns):
            return preset(name).columns
    return default_names(count)


def steps_warning(
    path: str, steps: Sequence[str], columns: tuple[str, ...] | None, sweeps: bool
) -> tuple[str, ...]:
    """Names the config's steps that voxcli leaves out."""
    if not steps:
        return ()
    warning = f"{path}: these steps are not applied: {', '.join(dict.fromkeys(steps))}"
    if sweeps and columns is not None and columns[4:] == ("ring",):
        warning += "; in one raw scan, column five is the ring, not time"
    return (warning,)
