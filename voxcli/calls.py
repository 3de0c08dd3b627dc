"""From the arguments of a Python call to a request, settings and chunks."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from voxcli import backends
from voxcli.backends import Backend
from voxcli.cloud import XYZ, Cloud, as_cloud
from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.operations.voxelize.memory import voxelize_chunks
from voxcli.operations.voxelize.shortcut import planned, remember
from voxcli.options import OPTIONS, options_in
from voxcli.request import FIELDS, Request
from voxcli.steps import Chunk
from voxcli.support.arrays import is_tensor, on_host
from voxcli.support.timing import Timer
from voxcli.voxels import Voxels

if TYPE_CHECKING:
    from voxcli.settings.resolve import Settings

# The options that only one other function takes, and that function.
_OF_OTHERS = dict.fromkeys(options_in("thinning"), "downsample") | dict.fromkeys(
    options_in("occupancy"), "occupancy"
)
_PUBLIC = {name: option for name, option in OPTIONS.items() if option.is_public}
_FOR_FILES = frozenset(options_in("reading", "job")) | {"model_input"}

# Requests of these options are kept, and with them their plans. None of them names a file.
_PLAIN = frozenset(
    (
        "reduce",
        "order",
        "dtype",
        "max_points",
        "max_voxels",
        "padded",
        "point_map",
        "backend",
        "device",
        "threads",
    )
)
_SCALARS = frozenset((str, int, bool, type(None)))
_plain_request = functools.lru_cache(maxsize=32, typed=True)(Request)


def settle(
    grid: Grid, options: Mapping[str, Any], function: str = "voxelize"
) -> tuple[Request, Settings | None]:
    """Most calls need no more than a request, and are spared the rest."""
    if _PLAIN.issuperset(options) and _SCALARS.issuperset(map(type, options.values())) and type(grid) is Grid:
        return _plain_request(grid, **options), None
    for name in options:
        if name not in _PUBLIC:
            raise TypeError(f"there is no option {name!r}; choose from {', '.join(_PUBLIC)}")
        if _OF_OTHERS.get(name, function) != function:
            raise TypeError(f"{name} is an option of {_OF_OTHERS[name]}")
    if _FOR_FILES.isdisjoint(options):
        return Request(grid, **options), None
    Request(grid)
    searched = options.get("target_points") is not None
    settings = resolve_call(
        {name: getattr(grid, name) for name in options_in("grid") if not searched}, options
    )
    return settings.request.replace(grid=grid), settings


def resolve_call(fixed: Mapping[str, Any], options: Mapping[str, Any]) -> Settings:
    """Unlike a flag that is not given, an option of None overrides a preset's value."""
    from voxcli.settings.resolve import resolve

    if unknown := options.keys() - _PUBLIC:
        raise TypeError(f"there is no option {min(unknown)!r}; choose from {', '.join(_PUBLIC)}")
    own = {name: value for name, value in options.items() if name not in FIELDS and value is not None}
    checked = {name: OPTIONS[name].kind.checked(name, value) for name, value in own.items()}
    settings = resolve({**fixed, **options, **checked})
    cleared = {name: FIELDS[name].default for name in FIELDS.keys() & options if options[name] is None}
    return dataclasses.replace(settings, request=settings.request.replace(**cleared))


def recording_in(points: Any) -> Sequence[Any] | None:
    """Its paths or clouds, or None if the points are one cloud."""
    items = points if isinstance(points, list | tuple) and points else [points]
    several = items is points and (isinstance(items[0], Cloud) or np.ndim(items[0]) == 2)
    return items if several or isinstance(items[0], str | os.PathLike) else None


def _layouts(request: Request, settings: Settings | None) -> tuple[tuple[str, ...], ...]:
    """What a config calls the columns of an array: its files', or else those that its model takes."""
    if settings is None or settings.reading.table_columns is None:
        return ()
    if settings.sweeps is not None:
        raise UsageError("the model merges sweeps from other files; give the scan's path to load")
    taken = request.features or ()
    return settings.reading.table_columns, taken if taken[:3] == XYZ else ()


def for_this_call(request: Request, transform: Any, rng: Any, scan: int | None = None) -> Request:
    changes: dict[str, Any] = {} if scan is None else {"scan": FIELDS["scan"].kind.checked("scan", scan)}
    if transform is not None:
        from voxcli.support.motion import compose

        matrix = FIELDS["transform"].kind.checked("transform", transform)
        changes["transform"] = matrix if request.transform is None else compose(matrix, request.transform)
    if rng is not None:
        changes["shuffle"] = (
            rng if hasattr(rng, "permutation") else FIELDS["shuffle"].kind.checked("rng", rng)
        )
    return request.replace(**changes) if changes else request


def chunks_of(
    points: Any,
    labels: Any,
    request: Request,
    settings: Settings | None,
    known: Any = None,
    as_field: bool = False,
) -> tuple[Sequence[Chunk], tuple[str, ...]]:
    """The points as the steps take them, and any warnings. A list of clouds or of paths is a recording."""
    labels = settings.labels if labels is None and settings else labels
    if (items := recording_in(points)) is None:
        if request.is_for_recording:
            raise UsageError("poses and windows are for several scans; pass a path, or a list of clouds")
        cloud = as_cloud(on_host(points) if is_tensor(points) else points, _layouts(request, settings))
        if as_field and not isinstance(labels, str | None):
            cloud, labels = cloud.with_fields({"label": cloud.labels(labels)}), "label"
        return [Chunk(cloud, None, labels) if as_field else Chunk.labelled(cloud, labels)], ()
    from voxcli.settings.resolve import Settings
    from voxcli.sources.samples import read_given

    if settings is not None and settings.request is not request:
        settings = dataclasses.replace(settings, request=request)
    return read_given(items, labels, settings or Settings(request), known, as_field)


def voxelize_call(
    points: Any,
    labels: Any,
    request: Request,
    settings: Settings | None,
    own: Backend | None,
    known: Any = None,
) -> Voxels:
    is_array = type(points) is np.ndarray and labels is None
    if (
        is_array
        and (result := planned(points, request, own or backends.shared(request.backend, request.device)))
        is not None
    ):
        return result
    if is_tensor(points) and not request.is_for_recording:
        from voxcli.operations.voxelize.tensors import voxelize_tensor

        return voxelize_tensor(
            points,
            settings.labels if labels is None and settings else labels,
            request,
            own,
            _layouts(request, settings),
        )
    chunks, warnings = chunks_of(points, labels, request, settings, known)
    result = voxelize_chunks(
        chunks, request, own or backends.shared(request.backend, request.device), Timer()
    )
    if is_array and result.labels is None:
        remember(points, chunks[0].cloud.names, result)
    return dataclasses.replace(result, warnings=warnings + result.warnings) if warnings else result
