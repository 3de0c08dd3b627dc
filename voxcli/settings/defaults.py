"""What a preset or a config file contributes, before flags override it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from voxcli.cloud import default_names
from voxcli.settings.frameworks.model import Model, of_preset
from voxcli.settings.presets import preset

if TYPE_CHECKING:
    from voxcli.settings.frameworks.backbones import Backbone

GIVE_FLAGS = "give --voxel-size and --range (and --max-points, --max-voxels, --columns) instead"

_PRESET_STEPS = {
    "kitti": "the crop to the camera's view",
    "nuscenes": "the merging of 10 sweeps",
    "waymo": "the tanh of the fourth column",
    "semantickitti-minkunet": "rounding to the nearest cell, with no range",
}


@dataclass(frozen=True)
class Unknown:
    """A config value that cannot be determined. It is an error only if no flag overrides it."""

    reason: str
    fix: str | None = None  # the flag to give, if not the value's own


class Defaults(NamedTuple):
    source: str
    options: Mapping[str, Any]  # by the flags' names, with underscores
    caps: Mapping[str, Any] = {}  # `max_points` and `max_voxels`, which only --hard switches on
    columns: tuple[str, ...] | None = None  # of the dataset's .bin files
    used_columns: Sequence[int] | None = None  # the positions that the model takes as features
    detection: bool = False
    unit_intensity: bool = False
    left_out: tuple[str, ...] = ()  # the model's steps that only --model-input applies, if it can
    model: Model | None = None  # None if the source describes no model
    names_tables: bool = False  # `columns` are also those of .npy files
    is_the_users: bool = False  # the user wrote `options`, so each is meant to have an effect
    backbone: Backbone | None = None


def from_preset(name: str) -> Defaults:
    found, name = preset(name), name.lower().replace("_", "-")
    training = {"max_voxels": found.max_voxels_training}
    caps = {"max_points": found.max_points, "max_voxels": found.max_voxels}
    own = None
    if "layout" not in found.options:
        own = of_preset(name, found.columns, found.grid.range or (), training)
        own = own._replace(options={**caps, **own.options})
    return Defaults(
        f"the preset {name}",
        {"voxel_size": found.grid.voxel_size, "range": found.grid.range, **found.options},
        caps,
        found.columns,
        detection=found.max_points is not None,
        unit_intensity=found.unit_intensity,
        left_out=tuple(step for key, step in _PRESET_STEPS.items() if name.startswith(key)),
        model=own,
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
