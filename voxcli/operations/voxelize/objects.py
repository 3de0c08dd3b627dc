"""What a result keeps of the objects in its scans."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.boxes import Rows, corners_of, first_boxes
from voxcli.cloud import XYZ, Cloud
from voxcli.errors import UsageError
from voxcli.operations.voxelize.fates import fates_of, with_point_map
from voxcli.request import Request
from voxcli.sources.boxes.source import BoxSource
from voxcli.sources.sample import Sample
from voxcli.sources.scans import Scan
from voxcli.steps.applying import FATE_CODES, mark
from voxcli.steps.base import Chunk, ScanOptions
from voxcli.steps.compiling import Steps, steps_of
from voxcli.voxels import Voxels

_CAUSES = {code: name for name, code in FATE_CODES.items()}


class Object(NamedTuple):
    name: str  # of its class
    score: float | None
    corners: NDArray[np.float64]  # in the result's frame, in the order of `corners_of`
    points: int
    voxels: int  # that its points reach
    cause: str | None  # if it has points and no voxel: what dropped most of them


def objects_of(source: BoxSource, sample: Sample, chunks: Sequence[Chunk], result: Voxels) -> list[Object]:
    """`chunks` are the sample's points, from which the `result` was made."""
    mapped, objects = with_point_map(chunks, result), []
    fates = functools.cache(lambda: fates_of(chunks, mapped)[1])
    for scan, own, start in _with_boxes(source, sample, chunks):
        boxes = source.read(scan)
        xyz = np.concatenate([own[0].cloud.table(XYZ, np.float64), *(_moved(one) for one in own[1:])])
        corners = in_the_result(corners_of(boxes.rows), own[0].options, result.record.request)
        for name, score, ends, rows in zip(
            boxes.classes, boxes.scores, corners, _members(xyz, boxes.rows), strict=True
        ):
            voxels = len(np.unique((reached := mapped.point_to_voxel[start + rows])[reached >= 0]))
            cause = (
                _CAUSES.get(int(np.bincount(fates()[start + rows]).argmax()))
                if len(rows) and not voxels
                else None
            )
            objects.append(Object(name, score, ends, len(rows), voxels, cause))
    return objects


def _with_boxes(
    source: BoxSource, sample: Sample, chunks: Sequence[Chunk]
) -> Iterator[tuple[Scan, Sequence[Chunk], int]]:
    """Each scan whose boxes count, the chunks in its frame, and the number of their first point.

    That is the key scan alone where others are merged into its frame.
    """
    if sample.is_window or len(sample.scans) == 1 or "time_lag" in chunks[0].options:
        yield sample.scans[0], chunks, 0
        return
    if len(chunks) != len(sample.scans):
        raise UsageError("--boxes cannot place the boxes of scans that have no poses; give --poses or --scan")
    source.check_scans(sample.scans)
    start = 0
    for scan, chunk in zip(sample.scans, chunks, strict=True):
        yield scan, [chunk], start
        start += len(chunk.cloud)


def _motions(options: ScanOptions, request: Request) -> Steps:
    return tuple(step for step in steps_of(request, options) if step.moves)


def _moved(chunk: Chunk) -> NDArray[np.float64]:
    return mark(chunk, _motions(chunk.options, Request()))[0].cloud.table(XYZ, np.float64)


def in_the_result(
    corners: NDArray[np.float64], options: ScanOptions, request: Request
) -> NDArray[np.float64]:
    """They move as the points of a scan with these options do."""
    from voxcli.steps.fields import Scale

    cloud = Cloud(dict(zip(XYZ, corners.reshape(-1, 3).T, strict=True)))
    scale = Scale({name: factor for name, factor in (request.scale or {}).items() if name in XYZ})
    return (
        mark(Chunk(cloud), (scale, *_motions(options, request)))[0]
        .cloud.table(XYZ, np.float64)
        .reshape(-1, 8, 3)
    )


def _members(xyz: NDArray[np.float64], boxes: Rows) -> Iterator[NDArray[np.intp]]:
    """The points in each box. Where boxes overlap, a point counts for all of them."""
    inside = np.flatnonzero(first_boxes(xyz, boxes) >= 0)
    inside = inside[xyz[inside, 0].argsort()]
    ascending = xyz[inside, 0]
    for box in boxes:
        reach = np.hypot(box[3], box[4]) * 0.501 + abs(box[0]) * 1e-12
        near = inside[
            ascending.searchsorted(box[0] - reach) : ascending.searchsorted(box[0] + reach, "right")
        ]
        yield near[first_boxes(xyz[near], box[None]) == 0]
