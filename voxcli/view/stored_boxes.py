"""Bounding boxes on a result that no longer has its points."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.boxes import corners_of
from voxcli.operations.voxelize.objects import Object, in_the_result
from voxcli.sources.boxes.source import BoxSource
from voxcli.sources.scans import Scan
from voxcli.steps.base import ScanOptions
from voxcli.view.objects import UNCOUNTED
from voxcli.view.tiling import Tiling
from voxcli.voxels import Voxels


def box_source(flags: Mapping[str, Any]) -> BoxSource | None:
    return None if flags.get("boxes") is None else BoxSource.of(flags["boxes"], flags)


def boxes_on(path: str, result: Voxels, flags: Mapping[str, Any]) -> list[Object]:
    """Any boxes that go with the file `path`. Each has the voxels that it overlaps."""
    if (source := box_source(flags)) is None:
        return []
    boxes, tiling = source.read(Scan(path)), Tiling.of(result.record)
    centres = tiling.place(result.cells() + 0.5)
    centres = centres[centres[:, 0].argsort()]
    half = tiling.size[[0, 0, 2] if tiling.polar else [0, 1, 2]] / 2
    corners = in_the_result(corners_of(boxes.rows), ScanOptions(), result.record.request)
    ascending = np.ascontiguousarray(centres[:, 0])
    starts = ascending.searchsorted(corners[..., 0].min(axis=1) - half[0])
    ends = ascending.searchsorted(corners[..., 0].max(axis=1) + half[0])
    return [
        Object(name, score, own, UNCOUNTED, _overlapping(own, centres[start:end], half), None)
        for name, score, own, start, end in zip(
            boxes.classes, boxes.scores, corners, starts, ends, strict=True
        )
    ]


def _overlapping(
    corners: NDArray[np.float64], centres: NDArray[np.float64], half: NDArray[np.float64]
) -> int:
    """How many cells no face parts from the box, be it their own or the box's."""
    middle, edges = corners.mean(axis=0), corners[[4, 2, 1]] - corners[0]
    normals = np.vstack([np.eye(3), np.cross(edges, np.roll(edges, 1, axis=0))])
    normals = normals[normals.any(axis=1)]
    reach = np.abs((corners - middle) @ normals.T).max(axis=0) + np.abs(normals) @ half
    return int((np.abs((centres - middle) @ normals.T) < reach).all(axis=1).sum())
