"""Settings from the keywords of a Python call."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from voxcli.grid import Grid
from voxcli.options.table import OPTIONS, READ, VOXELIZE, is_stated, options_in, taken_by
from voxcli.request import FIELDS, Request
from voxcli.settings.unused import idle_warnings
from voxcli.settings.values import LabelSource, Settings, default_search
from voxcli.warning import UsageWarning

_PUBLIC = {name: option for name, option in OPTIONS.items() if option.is_public}
_OF_THE_GRID = options_in("grid")
_IN_THE_REQUEST = frozenset(FIELDS) - {"model_input"}


def from_keywords(grid: Grid, options: Mapping[str, Any], operation: str) -> Settings:
    """For a call that has its grid as an argument, which goes before any preset's or config's."""
    check_names(options)
    for name in options:
        if name not in taken_by(operation):
            raise TypeError(f"{name} is an option of {OPTIONS[name].operations[0]}")
        if name in _OF_THE_GRID:
            raise TypeError(f"there is no option {name!r} in this call; pass it to voxcli.Grid")
    if operation != VOXELIZE and isinstance(grid, Grid):
        grid.require_voxel_size(operation)
    if options.get("target_points") is not None:  # the grid only stands in until the search has run
        return merged({}, options, operation)
    if _IN_THE_REQUEST.issuperset(options):
        return _unmerged(grid, options, operation)
    Request(grid)  # refuses whatever is not a Grid
    of_grid = {name: getattr(grid, name) or None for name in _OF_THE_GRID}
    settings, warnings = merged({} if operation == READ else of_grid, options, operation), []
    if operation != READ and grid.range is None and settings.request.grid.range is not None:
        cause = "the preset's or config's range is not used: the grid that is passed has none"
        warnings.append(UsageWarning("unused-range", cause))
    request = settings.request.replace(grid=grid)
    return dataclasses.replace(settings, request=request, warnings=(*settings.warnings, *warnings))


def merged(fixed: Mapping[str, Any], options: Mapping[str, Any], operation: str) -> Settings:
    """Keywords over any preset or config. Unlike a flag that is not given, None clears a preset's value."""
    from voxcli.settings.resolve import resolve

    check_names(options)
    outside_request = {name for name, value in options.items() if name not in FIELDS and value is not None}
    checked = {name: OPTIONS[name].kind.checked(name, options[name]) for name in outside_request}
    settings = resolve({**fixed, **options, **checked}, operation)
    cleared = frozenset(name for name, value in options.items() if value is None and name in FIELDS)
    return settings.with_request(settings.request.reset(cleared))


def check_names(options: Mapping[str, Any], known: Collection[str] = _PUBLIC) -> None:
    if unknown := options.keys() - known:
        import difflib

        near = difflib.get_close_matches(name := min(unknown), known, 1)
        fix = f"did you mean {near[0]}?" if near else f"choose from {', '.join(known)}"
        raise TypeError(f"there is no option {name!r}; {fix}")


def _unmerged(grid: Grid, options: Mapping[str, Any], operation: str) -> Settings:
    """The same settings as `merged` would give. With no preset, config or file to read, this is faster."""
    request = Request(grid, **options)
    settings = Settings(
        request,
        labels=LabelSource(search=default_search(request, no_labels=False)),
        stated=frozenset(name for name, value in options.items() if is_stated(name, value)),
        operation=operation,
    )
    warnings = tuple(idle_warnings(settings))
    return dataclasses.replace(settings, warnings=warnings) if warnings else settings
