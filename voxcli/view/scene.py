"""What every kind of view draws: cubes in world coordinates, source points, and the words beside them."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.reference import group
from voxcli.errors import UsageError
from voxcli.grid import format_numbers
from voxcli.operations.voxelize.objects import Object
from voxcli.steps.base import Chunk
from voxcli.support.extents import Box, sample, span, without_strays
from voxcli.view.classes import ClassScheme, after_map, renumbered
from voxcli.view.colours import Colouring, choose, colourings, find
from voxcli.view.columns import ColumnTops, column_tops
from voxcli.view.dense_values import Filling
from voxcli.view.framing import close_up, format_tick, widened
from voxcli.view.objects import with_boxes
from voxcli.view.overlay import FATES, MAX_POINTS, Overlay, overlay, sensor_path
from voxcli.view.space import Space
from voxcli.view.tiling import Tiling, bounds
from voxcli.view.upright import turned, turned_result
from voxcli.voxels import Record, Voxels, explain_empty
from voxcli.warning import OutputWarning, VoxcliWarning, Warnings

MAX_CUBES = 1_000_000
CROWDED = 2048  # points in a voxel

# In voxels: nothing this close to the bulk is a stray, however small the bulk is.
_NEAR = 50
# In cells: a range up to this wide is framed whole, even if only a corner of it holds voxels.
_ALWAYS_FRAMED = 10_000
# The page's float32 camera cannot frame coordinates beyond this.
_FARTHEST = 1e15


class Look(NamedTuple):
    """The display options of a view."""

    colour: str | None = None
    dataset: ClassScheme | None = None  # the dataset that the labels come from
    height: float | None = None  # of an occupancy grid's slice
    hidden: frozenset[str] = frozenset()  # of occupied, free, unknown and path
    up: str = "z"  # the axis that is drawn upwards
    cubes: int = MAX_CUBES  # at most
    points: int = MAX_POINTS  # at most
    company: Sequence[Filling] = ()  # of the dense grids that are shown together


@dataclass(frozen=True, eq=False)
class Scene:
    """Places are as `upright.py` turns them, so the third axis is always up."""

    title: str
    voxels: int
    record: Record  # of the result, before it is turned
    shown: Voxels  # one row per cube: the whole result, unless the view is coarsened
    step: NDArray[np.int64]  # voxels per cube along each axis
    tiling: Tiling
    centres: NDArray[np.float64]  # of the cubes, or of the columns' tops
    columns: ColumnTops | None
    colourings: list[Colouring]
    colouring: Colouring
    points: Overlay
    outline: NDArray[np.float64]  # the grid's edges
    close: Box  # nearly all the cubes
    focus: Box  # all the cubes but strays
    frame: Box  # `focus`, widened to the grid's box and the dropped points
    facts: dict[str, str]
    summary: str
    tallies: dict[str, int]  # how many points met each of the `FATES`, for those that any did
    crowding: NDArray[np.intp] | None  # how many voxels hold 0, 1, 2... points; the last stands for more too
    notes: Warnings
    hidden: frozenset[str]
    up: str
    space: Space | None = None
    path: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 3)))  # the sensor's
    objects: Sequence[Object] = ()
    is_placed: bool = True  # if not, its coordinates only count its cells

    @property
    def cubes(self) -> NDArray[np.int64]:
        return self.shown.cells() // self.step

    @property
    def box(self) -> Box:
        return bounds(self.outline)

    @property
    def axis_names(self) -> str:
        return "xyz" if self.up == "z" else "xzy"

    def tops(self, rows: Any = slice(None)) -> NDArray[np.float64] | None:
        return None if self.columns is None else self.columns.drawn[rows]

    def y_tick(self, y: float) -> str:
        """The text for a place along the second axis."""
        return format_tick(y if self.up == "z" else -y)


def grid_facts(record: Record) -> dict[str, str]:
    lattice, request = record.lattice, record.request
    decimals = 9 if request.grid.resolution is None else 2 - math.floor(math.log10(lattice.size[0]))
    extent = format_numbers(request.grid.range or np.round(lattice.box(), decimals)).replace(",", ", ")
    size = (*lattice.size[:2], math.inf) if request.grid.has_columns else lattice.size
    return {
        **({"axes": "radius, angle, z"} if request.coordinates == "cylindrical" else {}),
        "voxel size": " x ".join(f"{edge:g}" for edge in size),
        "cells": " x ".join(map(str, lattice.shape)),
        "range" if request.grid.range else "fitted range": extent,
    }


def _facts(result: Voxels) -> dict[str, str]:
    record, request = result.record, result.record.request
    facts = {
        "points": f"{record.points:,}",
        "kept": f"{record.kept:,}",
        "NaN or infinite": record.dropped.non_finite and f"{record.dropped.non_finite:,}",
        "voxels": f"{len(result):,}",
        "most in one": f"{result.counts.max(initial=0):,}",
        **grid_facts(record),
        "max points": request.max_points and f"{request.max_points:,}",
        "max voxels": request.max_voxels and f"{request.max_voxels:,}",
        "where": request.where,
        "reduce": request.reduction,
        "precision": record.lattice.dtype,
    }
    return {name: str(fact) for name, fact in facts.items() if fact}


def make_scene(
    source: str,
    result: Voxels,
    chunks: Sequence[Chunk] = (),
    look: Look | None = None,
    counted: bool = True,
    objects: Sequence[Object] = (),
) -> Scene:
    """Build the scene of `result`, with the source points of `chunks`.

    `counted` is False if the result's counts are placeholders, as for an occupancy grid.
    """
    record, look, notes = result.record, look or Look(), list[VoxcliWarning]()
    chunks = () if record.mesh else chunks  # its vertices are not the points that were counted
    shown, step = _coarsened(turned_result(source, result, look.up), look.cubes)
    if shown.labels is not None and look.dataset:
        shown = replace(shown, labels=renumbered(shown.labels, look.dataset))
    tiling, cubes = Tiling.of(shown.record, step), shown.cells() // step
    centres, outline = tiling.place(cubes + 0.5), Tiling.of(shown.record).outline(shown.record.lattice.shape)
    widths, box = tiling.widths(cubes), bounds(outline)
    if columns := column_tops(shown, tiling) if look.up == "z" else None:
        centres[:, 2], widths = columns.drawn, np.array([*widths[:2], widths[0]])
    if len(shown) < len(result):
        cause = (
            f"coarsened: {len(result):,} voxels are drawn as {len(shown):,} cubes of "
            f"{' x '.join(map(str, step))} voxels, each with the values of its fullest voxel"
        )
        notes.append(OutputWarning("coarsened", cause))
    stride = max(-(-record.points // look.points), 1)
    points = overlay(chunks, result, stride) if chunks else {}
    points = {fate: turned(xyz, look.up) for fate, xyz in points.items()}
    if chunks and stride > 1:
        notes.append(OutputWarning("thinned", f"one source point in {stride:,} is drawn"))

    close = focus = frame = box
    if len(result):
        focus, strays = without_strays(centres, _NEAR * widths.max())
        reach = np.array([*[widths[:2].max()] * 2, widths[2]]) if tiling.polar else widths
        focus = frame = focus + np.array([-reach, reach]) / 2
        close = close_up(centres, focus, widths.max())
        if columns and close[0, 2] - box[0, 2] < span(close):  # a floor far below the tops is left out
            close[0, 2] = focus[0, 2] = box[0, 2]
        if strays:
            cause = f"the view is framed without {strays:,} stray voxel{'s' * (strays > 1)} far from the rest"
            notes.append(OutputWarning("not-framed", cause))
        if not record.request.grid.grows_to_fit:
            frame = box if max(record.lattice.shape) <= _ALWAYS_FRAMED else widened(focus, box)
    else:
        notes.append(explain_empty(record))
    if points.keys() - {"kept"}:
        xyz = sample(np.concatenate(list(points.values()))).clip(-_FARTHEST, _FARTHEST)
        cloud = close_up(xyz, without_strays(xyz)[0], widths.max())
        if len(result):
            frame = widened(frame, cloud)
        else:  # the cloud is all that there is to see, however far from the box
            margin = max(widths.max(), np.abs(cloud).max() * 1e-6)
            close = focus = frame = widened(cloud + np.array([[-margin], [margin]]), box)
    objects = [one._replace(corners=turned(one.corners, look.up)) for one in objects]
    frame, close = with_boxes(frame, objects), with_boxes(close, (one for one in objects if one.voxels))

    dataset = after_map(look.dataset, record.request.label_map)
    available = colourings(shown, columns.heights if columns else centres[:, 2], dataset, counted)
    facts, counts = _facts(result), {"kept": record.kept, **record.dropped._asdict()}
    if columns and columns.title:
        facts["drawn up to"] = columns.title
    return Scene(
        title="standard input" if source == "-" else os.path.basename(source.rstrip(os.sep)),
        voxels=len(result),
        record=record,
        shown=Voxels(shown.coords, shown.features, shown.counts, shown.record, labels=shown.labels),
        step=step,
        tiling=tiling,
        centres=centres,
        columns=columns,
        colourings=available,
        colouring=choose(available, [look.colour, record.fields[0] if record.request.stats else None]),
        points=points,
        outline=outline,
        close=close,
        focus=focus,
        frame=frame,
        facts=facts,
        summary="{points} points, {kept} kept, {voxels} voxels of {voxel size}".format_map(facts),
        tallies={name: counts[name] for name in FATES if counts[name]},
        crowding=np.bincount(np.minimum(result.counts, CROWDED)) if counted else None,
        notes=tuple(notes),
        hidden=look.hidden,
        up=look.up,
        path=turned(sensor_path(chunks, record.request), look.up),
        objects=objects,
    )


def _coarsened(result: Voxels, most: int) -> tuple[Voxels[Any], NDArray[np.int64]]:
    """The fullest voxel of each block of cells, for the smallest blocks that leave at most `most`."""
    shape, step = result.record.lattice.shape, np.ones(3, np.int64)
    if len(result) <= most:
        return result, step
    cells = result.cells()
    rows: NDArray[Any] = np.arange(len(result))
    while len(rows) > most:
        step = np.minimum(step * 2, shape)
        order, sizes = group(cells[rows] // step, np.arange(len(rows)), shape)
        ranks = result.counts[rows[order]].astype(np.int64) << 32 | rows[order]
        rows = np.maximum.reduceat(ranks, np.cumsum(sizes) - sizes) & 0xFFFFFFFF
    labels = None if result.labels is None else result.labels[rows]
    shown = Voxels(
        result.coords[rows], result.features[rows], result.counts[rows], result.record, labels=labels
    )
    return shown, step


def check_look(path: str, look: Look, scenes: Sequence[Scene]) -> None:
    """Refuses what none of the scenes can show. A scene that lacks what others have is drawn without it."""
    if look.colour is not None and not any(find(scene.colourings, look.colour) for scene in scenes):
        names = ", ".join(dict.fromkeys(each.name for scene in scenes for each in scene.colourings))
        raise UsageError(f"{path}: cannot be coloured by {look.colour!r}; give --color one of {names}")
    spaces = [scene.space for scene in scenes if scene.space]
    if (look.height is not None or look.hidden - {"path"}) and not spaces:
        raise UsageError(
            f"{path}: is not an occupancy grid; leave out --slice and --hide, or run voxcli occupancy"
        )
    if look.height is not None and not any(space.is_as_asked for space in spaces):
        lows, highs = zip(*(space.reach for space in spaces), strict=True)
        raise UsageError(
            f"{path}: has no layer at a height of {look.height:g}; "
            f"give --slice a height from {min(lows):.10g} to under {max(highs):.10g}"
        )
