"""The scene of a dense grid of booleans, classes or values, such as a model's prediction."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError, UsageError
from voxcli.grid import Lattice
from voxcli.io.dense_grids import BENCHMARK_ARRAYS
from voxcli.operations.occupancy.layouts import LATTICES
from voxcli.support.machine import require_memory
from voxcli.view import dense_axes as axes
from voxcli.view.classes import numbering, of_layout
from voxcli.view.dense_values import Filling, filling_of
from voxcli.view.scene import Look, Scene, grid_facts, make_scene
from voxcli.view.stored_boxes import boxes_on
from voxcli.voxels import Record, Voxels
from voxcli.warning import DataWarning

_BYTES_A_VOXEL = 100  # while its scene is made


def dense_scene(
    source: str, array: NDArray[Any], name: str, look: Look, flags: Mapping[str, Any], beside: Record | None
) -> Scene:
    """`name` is the array's in an `.npz`. Unless it is placed, it lies on the grid that it is `beside`."""
    grid, request = axes.with_three_axes(source, array), axes.stated_request(flags)
    expected = axes.stated_cells(request, flags) or (beside.lattice.shape if beside else None)
    order = flags.get("order") or axes.order_of(source, grid.shape, name in BENCHMARK_ARRAYS, expected)
    grid = grid.T if order == "xyz" else grid
    cells, filling = grid.shape[::-1], filling_of(source, grid, name, flags, look.company)
    layout = filling.layout
    is_on_its_grid = layout is not None and cells == LATTICES[layout].shape

    if beside and beside.lattice.shape == cells and not (request and request.grid.range):
        record = axes.on_cells(beside.lattice, beside.request)
    elif request and (not beside or request.grid.range or flags.get("origin") is not None):
        record = axes.stated_record(source, cells, request, flags)
    elif layout and is_on_its_grid:
        record = axes.on_cells(LATTICES[layout])
    elif beside:
        raise UsageError(
            f"{source}: has {axes.spelt(cells)} cells in x, y and z, and the other input has "
            f"{axes.spelt(beside.lattice.shape)}, so its place is not known; give --range"
        )
    else:
        record = axes.on_cells(Lattice("float64", (1.0,) * 3, (0.0,) * 3, (0, 0, 0), cells))

    result = _voxels(grid, filling, record)
    if flags.get("classes") == "semantickitti" and numbering(result.labels) == "semantickitti-mapped":
        raise UsageError(
            f"{source}: has training classes, and not raw labels; give --classes semantickitti-mapped"
        )
    # SemanticKITTI's grid also serves datasets with other classes.
    look = look._replace(dataset=look.dataset or (of_layout("occ3d") if layout == "occ3d" else None))
    if look.colour is None and len(np.unique(result.features[:: len(result) // 1000 + 1])) > 1:
        look = look._replace(colour="value")
    scene = make_scene(source, result, look=look, counted=False, objects=boxes_on(source, result, flags))
    notes = scene.notes if len(result) else (DataWarning("empty", f"no cell is {filling}"),)
    facts = {
        "voxels": f"{len(result):,}",
        "cells drawn": str(filling),
        "array": f"[{', '.join(order.upper())}]",
    }
    facts |= grid_facts(record)
    return dataclasses.replace(
        scene,
        facts=facts,
        summary="{voxels} voxels of {voxel size}, where the {array} array is {cells drawn}".format_map(facts),
        notes=notes,
        is_placed=bool(beside or request or is_on_its_grid),
    )


def company_of(
    grids: Iterable[Callable[[], tuple[NDArray[Any], str]]], flags: Mapping[str, Any]
) -> list[Filling]:
    """How each fills alone. A callable gives an array and its name. A fault shows when that is drawn."""
    found = []
    for read in grids:
        with contextlib.suppress(DataError):
            array, name = read()
            found.append(filling_of("", axes.with_three_axes("", array), name, flags))
    return found


def _voxels(grid: NDArray[Any], filling: Filling, record: Record) -> Voxels:
    count = int(np.count_nonzero(mask := filling.mask(grid)))
    require_memory(_BYTES_A_VOXEL * count, f"a view of {count:,} voxels", "draw a part, or every second cell")
    values, has_values = np.ma.getdata(grid)[mask], filling.holds == "values"
    number = np.float32 if grid.dtype.itemsize < 4 or grid.dtype == np.float32 else np.float64
    return Voxels(
        np.argwhere(mask).astype(np.int32),
        values.astype(number)[:, None] if has_values else np.empty((count, 0), number),
        np.ones(count, np.int32),
        record._replace(fields=("value",) if has_values else ()),
        labels=values.astype(np.int64) if filling.holds == "classes" else None,
    )
