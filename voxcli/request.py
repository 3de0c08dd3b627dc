"""Everything that says what is to be made of a cloud, as one frozen value."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.options.reductions import FOLDS, parse_statistics
from voxcli.options.table import GROUPS, STEPS, Part, is_stated, options_in, taken_by

FIELDS = options_in("request", "downsampling", "occupancy", "running")

Numbers = tuple[float, ...]
_Derived = TypeVar("_Derived")
_Keywords = ParamSpec("_Keywords")

# For the operations that need no grid, and for a voxel size that is still to be found.
UNIT_GRID = Grid(1)


if TYPE_CHECKING:
    from dataclasses import dataclass
else:  # `Request` has its own constructor, and making this one would slow every start
    dataclass = functools.partial(dataclasses.dataclass, init=False)


@dataclass(frozen=True)
class _Fields:
    """The type of each option in `FIELDS`. The table in `options/` says what each means."""

    grid: Grid = UNIT_GRID
    dtype: str = "auto"
    mesh: str = "surface"

    model_input: bool = False
    camera_rule: str | None = None
    rows: str = "zyx"
    last_cells: Numbers | None = None
    prepared: str | None = None
    first_label: bool = False
    sample_voxels: int | None = None

    target_points: int | None = None
    keep: str = "centroid"
    rules: Mapping[str, str] | None = None
    min_points: int = 1

    sensor: Numbers | None = None
    scan_counts: bool = False
    no_beams: bool = False
    heights: Numbers | None = None
    layout: str | None = None

    reduce: str = "sum"
    features: tuple[str, ...] | None = None
    stats: tuple[str, ...] | None = None
    max_points: int | None = None
    max_voxels: int | None = None
    ignore_label: int | None = None
    mixed_labels: str = "majority"
    order: str = "zyx"
    point_map: bool = False
    packed: bool = False
    padded: bool = True
    dense: bool = False
    fill: float | None = None
    rounding: str = "floor"
    coordinates: str = "cartesian"
    clamp: bool = False

    label_map: tuple[tuple[int, int], ...] | None = None
    where: str | None = None
    scale: Mapping[str, float] | None = None
    tanh: tuple[str, ...] | None = None
    min_range: float | None = None
    max_range: float | None = None
    drop_box: Numbers | None = None  # six numbers for each box
    camera_view: Numbers | str | None = None  # text says where each scan's own calibration is
    transform: Numbers | None = None
    crop: Numbers | None = None
    polar: bool | None = None
    shuffle: int | None = None
    image_size: tuple[int, ...] | None = None

    poses: str | tuple[Numbers, ...] | None = None
    calib: str | None = None
    mount: Numbers | None = None
    pose_frame: str | None = None
    clock: str | None = None
    max_gap: float | None = None
    deskew: bool = False
    no_deskew: bool = False
    time_field: str | None = None
    drop_moving: bool = False
    sweeps: int | None = None
    ahead: int | None = None
    scan: int | None = None
    frames: tuple[int | None, ...] | None = None
    topic: str | None = None

    tiles: bool = False
    no_tiles: bool = False
    least_bounds: Numbers | None = None

    backend: str = "auto"
    device: str | None = None
    threads: int | None = None


def _with_keywords_of(
    constructor: Callable[_Keywords, object],
) -> Callable[[Callable[..., Request]], Callable[Concatenate[Request, _Keywords], Request]]:
    """Has the type checker hold a method's keywords to those of `constructor`."""
    return lambda method: method


_NAMES = frozenset(("grid", *FIELDS))
_CACHED = ("_derived", "steps", "is_for_recording", "has_cell_rule", "keeps_bits")
_OF_RECORDINGS = frozenset(option.name for option in GROUPS["Recordings"]) - {"no_deskew"}


class Request(_Fields):
    """A grid and the options. Making one checks each value, and brings it into its normal form.

    An instance stores only the options that were given, and reads the rest from the class. That makes copies
    cheap, and gives a request that an older release pickled the default of every newer option.
    """

    if not TYPE_CHECKING:  # The type checker is to see the fields' own signature.

        def __init__(self, grid: Grid = UNIT_GRID, **options: Any) -> None:
            self._store(grid, options)

        def __setattr__(self, name: str, value: object) -> None:
            raise dataclasses.FrozenInstanceError(f"cannot assign to {name!r}; call replace")

    def _store(self, grid: Grid, options: Mapping[str, Any]) -> None:
        if not isinstance(grid, Grid):
            raise UsageError(f"the grid is {grid!r}; pass voxcli.Grid(voxel_size, range)")
        for name, value in options.items():
            if name not in FIELDS:
                raise TypeError(f"there is no option {name!r}; choose from {', '.join(FIELDS)}")
            if value is not None or FIELDS[name].default is True:
                self.__dict__[name] = FIELDS[name].kind.checked(name, False if value is None else value)
        self.__dict__["grid"] = grid
        for name in ("deskew", "tiles"):
            is_denied = options.get(name) is not None and not getattr(self, name)
            if is_denied:  # unlike leaving it out, this decides
                self.__dict__[f"no_{name}"] = True
            if getattr(self, name) and getattr(self, f"no_{name}"):
                raise UsageError(f"--{name} and --no-{name} contradict each other; give one")
        if grid.resolution is not None and (self.rounding != "floor" or self.coordinates != "cartesian"):
            raise UsageError(
                "--resolution makes a cube of plain cells; leave out --rounding and --coordinates"
            )
        if self.mixed_labels == "ignore" and self.ignore_label is None:
            raise UsageError("voxels of mixed labels need a label to get; give --ignore-label as well")
        if self.image_size is not None and self.camera_view is None and not self.model_input:
            raise UsageError("--image-size alone crops nothing; give --camera-view or --model-input as well")
        if self.model_input and self.has_statistics:
            flag = "--stats" if self.stats else f"--reduce {self.reduce}"
            raise UsageError(
                f"a model's input has the model's own features; leave out {flag} or --model-input"
            )
        if self.max_range is not None and (self.min_range or 0) > self.max_range:
            raise UsageError("--min-range is above --max-range, so no point would stay; swap them")

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__.copy()
        for name in _CACHED:
            state.pop(name, None)
        return state

    @_with_keywords_of(_Fields)
    def replace(self, **changes: Any) -> Request:
        """A copy with other values, which must be in their normal form."""
        if not _NAMES.issuperset(changes):
            raise TypeError(f"there is no option {min(changes.keys() - _NAMES)!r}")
        other = object.__new__(Request)
        other.__dict__.update(self.__getstate__(), **changes)
        return other

    def derived(self, make: Callable[[Request], _Derived]) -> _Derived:
        """What `make` gives for this request, which is worked out only once."""
        known = self.__dict__.setdefault("_derived", {})
        return known[make] if make in known else known.setdefault(make, make(self))

    def reset(self, names: frozenset[str]) -> Request:
        """A copy in which the named options have their defaults."""
        if names.isdisjoint(self.__dict__):
            return self
        return self.replace(**{name: FIELDS[name].default for name in names & self.__dict__.keys()})

    def for_operation(self, operation: str) -> Request:
        """A copy with only the options that the operation takes."""
        return self.reset(_not_taken_by(operation))

    def stated(self, *parts: Part) -> dict[str, Any]:
        """The options that differ from their defaults, in the table's order: all, or those of some parts."""
        given = self.__dict__
        return {
            name: given[name]
            for name, option in FIELDS.items()
            if name in given and given[name] != option.default and (not parts or option.part in parts)
        }

    @functools.cached_property
    def steps(self) -> tuple[str, ...]:
        """The names of the options that become steps."""
        given = self.__dict__
        return tuple(step.name for step in STEPS if given.get(step.name) is not None)

    @property
    def causes(self) -> tuple[str, ...]:
        """The names of its steps. A report counts the points that a filter drops under the filter's name."""
        return (*self.steps, "moving") if self.drop_moving else self.steps

    @functools.cached_property
    def is_for_recording(self) -> bool:
        """Whether any option chooses scans, or gives them poses."""
        return any(is_stated(name, self.__dict__[name]) for name in _OF_RECORDINGS & self.__dict__.keys())

    @functools.cached_property
    def has_cell_rule(self) -> bool:
        """Whether cells are found in any other way than by rounding Cartesian coordinates down."""
        plain = self.rounding == "floor" and self.coordinates == "cartesian" and self.rows == "zyx"
        return not plain or self.clamp or self.last_cells is not None or self.grid.resolution is not None

    @property
    def takes_faces(self) -> bool:
        """Whether `voxelize` makes more of a mesh than its vertices."""
        return self.mesh != "vertices" and not (self.hard or self.model_input)

    @property
    def has_window(self) -> bool:
        """Whether each scan is merged with its neighbours in time."""
        return self.sweeps is not None or self.ahead is not None

    @property
    def needs_poses(self) -> bool:
        if self.poses is None:
            return (self.sweeps or 1) > 1 or bool(self.ahead)
        return self.poses != "none"

    @property
    def hard(self) -> bool:
        return self.max_points is not None or self.max_voxels is not None

    @functools.cached_property
    def keeps_bits(self) -> bool:
        """Whether the arithmetic is the frameworks' plain one, even where that loses digits."""
        return self.hard or self.model_input or self.dtype == "float32" or self.is_for_a_benchmark

    @property
    def is_for_a_benchmark(self) -> bool:
        """Whether an occupancy grid is made as a benchmark's own tools make theirs."""
        return self.layout not in (None, "voxcli")

    @property
    def makes_padded(self) -> bool:
        return self.max_points is not None and self.padded and not (self.sample_voxels or self.has_statistics)

    @property
    def has_statistics(self) -> bool:
        """Whether the features are computed in float64, and not by one of the backends' own folds."""
        return self.stats is not None or self.reduce not in FOLDS

    @property
    def keeps_input_points(self) -> bool:
        return self.keep not in ("centroid", "center")

    @property
    def reduction(self) -> str | None:
        """`reduce`, unless `stats` stands in its place."""
        return None if self.stats else self.reduce

    @property
    def used_fields(self) -> tuple[str, ...] | None:
        """Those from which the features are made. None stands for a cloud's usual ones."""
        return parse_statistics(self.stats).fields if self.stats else self.features

    def statistic_word(self, place: int) -> str | None:
        """Of the feature at `place`, such as "count" or "max". None without `stats`."""
        return parse_statistics(self.stats).items[place].word if self.stats else None

    def feature_names(self, fields: tuple[str, ...]) -> tuple[str, ...]:
        """`fields` are the used ones, as the cloud spells them. One that was asked for has the name given."""
        if (asked := self.used_fields) is not None and asked != fields:
            fields = tuple(map(_result_name, asked, fields))
        return parse_statistics(self.stats).names(fields) if self.stats else fields


def _result_name(asked: str, own: str) -> str:
    """A name that implies another unit than the values have would mislead."""
    from voxcli.support.meanings import unit

    return own if own in ("x", "y", "z") or unit(asked) != unit(own) else asked


@functools.cache
def _not_taken_by(operation: str) -> frozenset[str]:
    return frozenset(FIELDS) - taken_by(operation)
