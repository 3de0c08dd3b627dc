"""Cubes and points to pixels, with no display or GPU.

Under a parallel projection all cubes look alike, so one is ray-cast and then stamped from back to front.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxcli.support.extents import Box
from voxcli.view.colours import Pixels
from voxcli.view.framing import corners

Floats = NDArray[Any]

# Azimuth, from +y towards +x, and elevation, in degrees.
TOP, OBLIQUE = (0, 90), (38, 33)

FACE_LIGHT = np.array([0.62, 0.8, 1.0])
_STAMPS_AT_ONCE = 1 << 20  # pixels
_SHADOW_REACH = ((0, 3), (3, 0), (7, 7), (7, -7))  # pixels


@dataclass(frozen=True)
class Camera:
    axes: Floats  # rows: right, down, towards the viewer
    centre: Floats
    scale: float  # pixels per unit
    width: int
    height: int

    @classmethod
    def showing(cls, box: Box, angles: tuple[int, int], width: int, height: int, fill: float) -> Camera:
        """A camera in whose picture `box` takes the share `fill` of the width or the height."""
        turn, lift = map(math.radians, angles)
        right = (math.cos(turn), -math.sin(turn), 0)
        towards = (-math.cos(lift) * math.sin(turn), -math.cos(lift) * math.cos(turn), math.sin(lift))
        axes = np.array([right, np.cross(right, towards), towards]).round(12)
        extent = np.ptp(corners(box - box[0]) @ axes.T, axis=0)
        return cls(axes, box.mean(axis=0), fill / max(extent[0] / width, extent[1] / height), width, height)

    def project(self, xyz: ArrayLike) -> Floats:
        """Three rows, all in pixels: each point's column, its row and how near it is."""
        with np.errstate(all="ignore"):
            # Unlike `@`, einsum starts no threads, which cost more than this product.
            seen = np.einsum("ij,nj->in", self.axes * self.scale, np.atleast_2d(xyz) - self.centre)
        return seen + np.array([[self.width / 2], [self.height / 2], [0]])

    def visible(self) -> Box:
        """The box that the camera sees, if it looks straight down."""
        half = np.array([self.width, self.height, 0]) / (2 * self.scale)
        return np.array([self.centre - half, self.centre + half])


class _Stamp(NamedTuple):
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    nearness: Floats
    light: Floats


def _half_sides(camera: Camera, size: Floats, least: float) -> Floats:
    """In pixels. A cube is a little too large, so that rounding leaves no cracks."""
    return np.maximum(size * camera.scale + 0.9, least) / 2


def _stamp(camera: Camera, size: Floats, least: float) -> _Stamp:
    """The pixels of one cube."""
    half = _half_sides(camera, size, least)
    wide, tall = (math.ceil(np.abs(axis) @ half) for axis in camera.axes[:2])
    rows, columns = np.mgrid[-tall : tall + 1, -wide : wide + 1].reshape(2, -1)
    hit, nearness, light = _cast(camera, rows, columns, np.broadcast_to(half, (len(rows), 3)))
    return _Stamp(rows[hit], columns[hit], nearness, light)


def _cast(
    camera: Camera, rows: Floats, columns: Floats, half: Floats
) -> tuple[NDArray[np.bool_], Floats, Floats]:
    """Which pixels, each counted from the centre of its own box, show it. Then their nearness and light."""
    right, down, towards = camera.axes
    starts = columns[:, None] * right + rows[:, None] * down
    slope = np.where(towards == 0, 1e-12, towards)
    fronts, backs = (np.sign(slope) * half - starts) / slope, (-np.sign(slope) * half - starts) / slope
    hit = fronts.min(axis=1) >= backs.max(axis=1)
    face, nearness, half = fronts[hit].argmin(axis=1), fronts[hit].min(axis=1), half[hit]
    to_edge = np.sort(half - np.abs(starts[hit] + nearness[:, None] * towards), axis=1)[:, 1]
    outline = np.clip((half.min(axis=1) - 2) / 16, 0, 0.22) * np.clip(1.7 - to_edge, 0, 1)
    return hit, nearness, FACE_LIGHT[face] * (1 - outline)


def draw_cubes(
    image: Pixels, camera: Camera, centres: Floats, size: Floats, colours: Pixels, least: float
) -> None:
    """Draw lit cubes, at least `least` pixels wide, on an `[height, width, 3]` image."""
    column, row, nearness = camera.project(centres)
    order = np.flatnonzero(_inside(camera, column, row))
    if not len(order):
        return
    order = order[np.argsort(nearness[order])]
    stamp = _stamp(camera, size, least)
    # With a margin as wide as a stamp, nothing needs clipping.
    margin = max(int(stamp.rows.max()), int(stamp.columns.max()), int(np.max(_SHADOW_REACH)))
    pitch = camera.width + 2 * margin
    anchors = (row[order].astype(np.intp) + margin) * pitch + column[order].astype(np.intp) + margin
    offsets = stamp.rows * pitch + stamp.columns
    owners = np.zeros((camera.height + 2 * margin, pitch), np.int32)
    batch = _STAMPS_AT_ONCE // len(offsets) + 1
    for start in range(0, len(order), batch):
        places = anchors[start : start + batch, None] + offsets
        numbers = np.arange(start + 1, start + len(places) + 1, dtype=np.int32)
        owners.ravel()[places.ravel()] = np.repeat(numbers, len(offsets))  # the last of repeated places wins

    covered = np.flatnonzero(owners[margin:-margin, margin:-margin] != 0)
    places = covered + (covered // camera.width) * (2 * margin) + margin * (pitch + 1)
    cubes = owners.ravel()[places] - 1
    parts = np.zeros(offsets[-1] - offsets[0] + 1, np.intp)
    parts[offsets - offsets[0]] = np.arange(len(offsets))
    part = parts[places - anchors[cubes] - offsets[0]]
    depths = nearness[order].astype(np.float32)[cubes] + stamp.nearness.astype(np.float32)[part]
    light = stamp.light.astype(np.float32)[part] * _ambient_occlusion(depths, places, owners.size, pitch)
    _put(image, covered, (colours[order].take(cubes, axis=0) * light[:, None]).astype(np.uint8))


def draw_columns(
    image: Pixels, camera: Camera, tops: Floats, floor: float, size: Floats, colours: Pixels, least: float
) -> None:
    """Draw lit columns from the `floor` up to the centres of their `tops`, for a camera that is not overhead.

    All stand on one floor, so a pixel shows the nearest column whose top is at or above it, or else none.
    """
    flat = np.array([*size[:2], 0])
    stamp, margin = _stamp(camera, flat, least), int(np.max(_SHADOW_REACH))
    order = np.argsort(camera.project(tops * (1, 1, 0))[2])
    tops, colours = tops[order], colours[order]
    column, row = np.floor(camera.project(tops)[:2].clip(-1e9, 1e9)).astype(np.intp)
    # The outer columns and the last row take what lies beyond the picture.
    owners = np.zeros((camera.height + 1, camera.width + 2), np.int32)
    batch = _STAMPS_AT_ONCE // len(stamp.rows) + 1
    for part in (slice(start, start + batch) for start in range(0, len(tops), batch)):
        rows = (row[part, None] + stamp.rows).clip(0, camera.height)
        columns = (column[part, None] + stamp.columns + 1).clip(0, camera.width + 1)
        owners[rows, columns] = np.arange(part.start + 1, part.start + len(rows) + 1)[:, None]
    owners = np.maximum.accumulate(owners[:-1, 1:-1], axis=0)

    rows, columns = np.nonzero(owners)
    own, rises = owners[rows, columns] - 1, (tops[:, 2] - floor) * camera.scale / 2
    half = _half_sides(camera, flat, least) + rises[own, None] * (0, 0, 1)
    middles = row[own] - rises[own] * camera.axes[1, 2]
    hit, nearness, light = _cast(camera, rows - middles, columns - column[own], half)
    rows, columns, own, pitch = rows[hit], columns[hit], own[hit], camera.width + 2 * margin
    depths = (camera.project(tops)[2] - rises * camera.axes[2, 2])[own] + nearness
    places = (rows + margin) * pitch + columns + margin
    light *= _ambient_occlusion(depths, places, (camera.height + 2 * margin) * pitch, pitch)
    _put(image, rows * camera.width + columns, (colours[own] * light[:, None]).astype(np.uint8))


def _ambient_occlusion(depths: Floats, places: NDArray[np.intp], pixels: int, pitch: int) -> Floats:
    """A brightness factor per pixel (ambient occlusion), which darkens corners to show depth."""
    buffer = np.full(pixels, -np.inf, np.float32)
    buffer[places] = depths
    shadow = np.zeros(len(places), np.float32)
    for down, across in _SHADOW_REACH:
        offset = down * pitch + across
        # On a flat surface the two opposite neighbours cancel out.
        hollow = buffer.take(places + offset) + buffer.take(places - offset) - 2 * depths
        shadow += np.clip(hollow / (3 * math.hypot(down, across)), 0, 1)
    return 1 - 0.5 * shadow / len(_SHADOW_REACH)


def draw_points(image: Pixels, camera: Camera, xyz: Floats, colour: tuple[int, int, int], width: int) -> None:
    column, row, _ = camera.project(xyz)
    inside = _inside(camera, column, row, width - 1)
    places = row[inside].astype(np.intp) * camera.width + column[inside].astype(np.intp)
    for down, across in np.ndindex(width, width):
        _put(image, places + down * camera.width + across, np.array([colour], np.uint8))


def _inside(camera: Camera, column: Floats, row: Floats, spare: int = 0) -> NDArray[np.bool_]:
    return (column >= 0) & (column < camera.width - spare) & (row >= 0) & (row < camera.height - spare)


def _put(image: Pixels, places: NDArray[np.intp], colours: Pixels) -> None:
    """Set pixels by flat index. Copying each as one 3-byte item is several times faster than by channel."""
    image.reshape(-1).view("V3")[places] = colours.reshape(-1).view("V3")
