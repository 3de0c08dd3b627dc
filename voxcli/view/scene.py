"""What every kind of view draws: cubes in world coordinates, source points, and the words beside them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.reference import group
from voxcli.grid import format_numbers
from voxcli.steps import Chunk
from voxcli.view.colours import Colouring, choose, colourings
from voxcli.view.framing import Box, close_up, sample, widened, without_strays
from voxcli.view.overlay import FATES, Overlay, overlay, stride_for
from voxcli.voxels import Voxels, explain_empty
from voxcli.voxels import centres as centres_of

MAX_CUBES = 1_000_000

# In voxels: nothing this close to the bulk is a stray, however small the bulk is.
_NEAR = 50
# In cells: a range up to this wide is framed whole, even if only a corner of it holds voxels.
_ALWAYS_FRAMED = 10_000


@dataclass(frozen=True, eq=False)
class Scene:
    title: str
    result: Voxels
    shown: Voxels  # one row per cube: all of `result`, unless the view is coarsened
    step: NDArray[np.int64]  # voxels per cube along x, y, z
    centres: NDArray[np.float64]
    colourings: list[Colouring]
    colouring: Colouring
    points: Overlay
    close: Box  # nearly all the cubes
    focus: Box  # all the cubes but strays
    frame: Box  # that, with the grid's box and the dropped points
    notes: tuple[str, ...]

    @property
    def size(self) -> NDArray[np.float64]:
        return self.step * np.array(self.result.record.lattice.size)

    @property
    def box(self) -> Box:
        return np.reshape(self.result.record.lattice.box(), (2, 3))

    def tallies(self) -> dict[str, int]:
        """How many points met each of the `FATES`, for those that any did."""
        record = self.result.record
        counts = {"kept": record.points - sum(record.dropped), **record.dropped._asdict()}
        return {name: counts[name] for name in FATES if counts[name]}

    def facts(self) -> dict[str, str]:
        record = self.result.record
        request, lattice = record.request, record.lattice
        facts = {
            "points": f"{record.points:,}",
            "kept": f"{record.points - sum(record.dropped):,}",
            "NaN or infinite": record.dropped.non_finite and f"{record.dropped.non_finite:,}",
            "voxels": f"{len(self.result):,}",
            "most in one": f"{self.result.counts.max(initial=0):,}",
            "voxel size": " x ".join(f"{edge:g}" for edge in lattice.size),
            "cells": " x ".join(map(str, lattice.shape)),
            "range" if request.grid.range else "fitted range": format_numbers(
                request.grid.range or np.round(lattice.box(), 9)
            ).replace(",", ", "),
            "max points": request.max_points and f"{request.max_points:,}",
            "max voxels": request.max_voxels and f"{request.max_voxels:,}",
            "where": request.where,
            "reduce": request.reduce,
            "precision": lattice.dtype,
        }
        return {name: str(fact) for name, fact in facts.items() if fact}

    def summary(self) -> str:
        return "{points} points, {kept} kept, {voxels} voxels of {voxel size}".format_map(self.facts())


def make_scene(
    source: str,
    result: Voxels,
    chunks: Sequence[Chunk] = (),
    colour: str | None = None,
    most: int = MAX_CUBES,
) -> Scene:
    """The scene of `result`, with the points of its source `chunks`, in at most `most` cubes."""
    lattice, notes = result.record.lattice, []
    shown, step = _coarsened(result, most)
    size = step * np.array(lattice.size)
    centres = centres_of((shown.cells() // step + 0.5) * step - 0.5, lattice, result.record.request)
    if len(shown) < len(result):
        notes.append(
            f"coarsened: {len(result):,} voxels are drawn as {len(shown):,} cubes of "
            f"{' x '.join(map(str, step))} voxels, each with the values of its fullest voxel"
        )
    points = overlay(chunks, result) if chunks else {}
    if chunks and stride_for(result) > 1:
        notes.append(f"one source point in {stride_for(result):,} is drawn")

    close = focus = frame = box = np.reshape(lattice.box(), (2, 3))
    if len(result):
        focus, strays = without_strays(centres, _NEAR * size.max())
        focus = frame = focus + np.array([-size, size]) / 2
        close = close_up(centres, focus, size.max())
        if strays:
            notes.append(
                f"the view is framed without {strays:,} stray voxel{'s' * (strays > 1)} far from the rest"
            )
        if result.record.request.grid.range is not None:
            frame = box if max(lattice.shape) <= _ALWAYS_FRAMED else widened(focus, box)
    else:
        notes.append(explain_empty(result.record))
    if points.keys() - {"kept"}:
        xyz = sample(np.concatenate(list(points.values())))
        frame = widened(frame, close_up(xyz, without_strays(xyz)[0], size.max()))

    available = colourings(shown, centres[:, 2])
    title = "standard input" if source == "-" else os.path.basename(source)
    chosen = choose(available, colour, source)
    return Scene(
        title, result, shown, step, centres, available, chosen, points, close, focus, frame, tuple(notes)
    )


def _coarsened(result: Voxels, most: int) -> tuple[Voxels, NDArray[np.int64]]:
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
