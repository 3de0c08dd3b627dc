"""Everything that says what is to be made of a cloud, as one frozen object."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.options import GROUPS, STEPS, options_in

FIELDS = options_in("request", "thinning", "occupancy", "running")


class Request:
    """A grid, and an attribute for each of `FIELDS`. One that was not given reads the class's default, so
    a request that an older release pickled has every newer option too."""

    grid: Grid

    def __init__(self, grid: Grid, **options: Any) -> None:
        if not isinstance(grid, Grid):
            raise UsageError(f"the grid is {grid!r}; pass voxcli.Grid(voxel_size, range)")
        for name, value in options.items():
            if name not in FIELDS:
                raise TypeError(f"there is no option {name!r}; choose from {', '.join(FIELDS)}")
            if value is not None or FIELDS[name].default is True:
                self.__dict__[name] = FIELDS[name].kind.checked(name, False if value is None else value)
        self.__dict__["grid"] = grid
        if self.mixed_labels == "ignore" and self.ignore_label is None:
            raise UsageError("voxels of mixed labels need a label to get; give --ignore-label as well")
        if self.image_size is not None and self.camera_view is None and not self.model_input:
            raise UsageError("--image-size alone crops nothing; give --camera-view or --model-input as well")
        if self.max_range is not None and (self.min_range or 0) > self.max_range:
            raise UsageError("--min-range is above --max-range, so no point would stay; swap them")

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__.copy()
        for name in ("steps", "is_for_recording", "has_cell_rule", "plans"):  # worked out from the rest
            state.pop(name, None)
        return state

    def replace(self, **changes: Any) -> Request:
        """A copy with other values, which are not checked."""
        other = object.__new__(Request)
        other.__dict__.update(self.__getstate__(), **changes)
        return other

    def without_steps(self) -> Request:
        return self.replace(**dict.fromkeys(self.steps))

    def stated(self, part: str) -> dict[str, Any]:
        """The options of one part of the table that differ from their defaults."""
        values = ((option, getattr(self, name)) for name, option in FIELDS.items() if option.part == part)
        return {option.name: value for option, value in values if value != option.default}

    @functools.cached_property
    def steps(self) -> tuple[str, ...]:
        stated = self.__dict__
        return tuple(step.name for step in STEPS if stated.get(step.name) is not None)

    @functools.cached_property
    def plans(self) -> dict[Any, Any]:
        """What `engine/plan.py` has worked out for each kind of array."""
        return {}

    @functools.cached_property
    def is_for_recording(self) -> bool:
        return any(getattr(self, option.name) is not None for option in GROUPS["Sequences"])

    @functools.cached_property
    def has_cell_rule(self) -> bool:
        plain = self.rounding == "floor" and self.coordinates == "cartesian" and self.rows == "zyx"
        return not plain or self.clamp or self.last_cells is not None

    @property
    def hard(self) -> bool:
        return self.max_points is not None or self.max_voxels is not None

    @property
    def makes_padded(self) -> bool:
        return self.max_points is not None and self.padded


# Backends get requests, and may copy or compare them as dataclasses.
for _name, _option in FIELDS.items():
    Request.__annotations__[_name] = "Any"
    setattr(Request, _name, _option.default)
dataclasses.dataclass(frozen=True, init=False)(Request)
