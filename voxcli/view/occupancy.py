"""The scene of an occupancy grid: its occupied voxels as cubes, the rest as a slice."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.beams import FREE
from voxcli.grid import Grid
from voxcli.operations.occupancy.result import Occupancy
from voxcli.request import Request
from voxcli.view.classes import of_layout
from voxcli.view.framing import union, widened
from voxcli.view.scene import Look, Scene, grid_facts, make_scene
from voxcli.view.space import Space, pooled
from voxcli.view.stored_boxes import boxes_on
from voxcli.view.tiling import Tiling
from voxcli.view.upright import turned, turned_grid
from voxcli.voxels import Dropped, Record, Voxels
from voxcli.warning import DataWarning, OutputWarning

# A voxel's state takes a byte where a cube takes dozens.
_CELLS_A_CUBE = 32


def occupancy_scene(source: str, grid: Occupancy, look: Look, flags: Mapping[str, Any]) -> Scene:
    result, totals = _occupied(grid), grid.totals()
    look = look._replace(
        dataset=look.dataset or of_layout(None if grid.warnings else grid.history.get("layout"))
    )
    scene = make_scene(source, result, look=look, counted=False, objects=boxes_on(source, result, flags))
    state, step = pooled(turned_grid(grid.state, look.up), _CELLS_A_CUBE * look.cubes)
    tiling = Tiling.of(scene.shown.record, step)
    notes = scene.notes if len(result) else (DataWarning("empty", "no voxel is occupied"),)
    if step.max() > 1:
        cause = f"free and unknown space is drawn in blocks of {' x '.join(map(str, step))} voxels"
        notes += (OutputWarning("coarsened", cause),)
    wanted = _layer(state, tiling, look.height)
    layer = math.floor(np.clip(np.nan_to_num(wanted), 0, len(state) - 1))
    space = Space(state, tiling, step, layer, totals, bool(0 <= wanted < len(state)), look.up)
    if not space.is_as_asked:
        cause = f"this grid does not reach the height {look.height:g}, so its nearest layer is shown"
        notes += (OutputWarning("not-drawn", cause),)
    counts = {name: grid.history[name] for name in ("scans", "points") if name in grid.history} | totals
    facts = {name: f"{count:,}" for name, count in counts.items()} | grid_facts(result.record)
    path = turned(grid.sensors[np.isfinite(grid.sensors).all(axis=1)], look.up)
    frame = widened(scene.box, np.array([path.min(axis=0), path.max(axis=0)])) if len(path) else scene.box
    return dataclasses.replace(
        scene,
        facts=facts,
        summary="{occupied} occupied, {free} free, {unknown} unknown voxels of {voxel size}".format_map(
            facts
        ),
        tallies={},
        frame=union(scene.frame, frame),
        notes=notes,
        space=space,
        path=path,
    )


def _occupied(grid: Occupancy) -> Voxels:
    cells, lattice = grid.cells().astype(np.int32), grid.lattice
    where = tuple(cells.T[::-1])
    fields = {name: array[where] for name in ("hits", "passes") if (array := getattr(grid, name)) is not None}
    features = np.array(list(fields.values()), np.uint32).reshape(len(fields), len(cells)).T
    steps: dict[str, Any] = {name: grid.history.get(name) for name in ("label_map", "scale", "transform")}
    request = Request(Grid(lattice.size, lattice.box())).replace(**steps)
    return Voxels(
        cells[:, ::-1],
        features,
        np.ones(len(cells), np.int32),
        Record(request, lattice, tuple(fields), 0, Dropped()),
        labels=None if grid.labels is None else grid.labels[where],
    )


def _layer(state: NDArray[np.uint8], tiling: Tiling, height: float | None) -> float:
    """`height` in layers, or by default the index of the layer with the most free voxels."""
    if height is None:
        return int(
            np.argmax([(np.count_nonzero(one == FREE) << 32) + np.count_nonzero(one) for one in state])
        )
    return round((height - tiling.corner[2]) / tiling.size[2], 6)
