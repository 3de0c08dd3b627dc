"""A scene, or frames that play, as one HTML file that needs no network."""

from __future__ import annotations

import base64
import json
import string
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ
from voxcli.view.colours import MISSING, MISSING_TITLE, RAMP, Colouring
from voxcli.view.framing import EDGES, corners, union
from voxcli.view.objects import (
    CAPTION_LINES,
    COLOURS,
    MOST_CAPTIONS,
    MOVING_CAPTIONS,
    TITLES,
    caption_of,
    facts_of,
    lines_of,
    with_boxes,
)
from voxcli.view.overlay import FATES
from voxcli.view.raster import OBLIQUE
from voxcli.view.scene import Scene
from voxcli.view.series import FAR, Frame
from voxcli.view.space import PATH_COLOUR, STATES, Space

# Feature values in one page. A browser cannot hold a string of much more.
MAX_VALUES = 24_000_000
NOTEBOOK_VALUES = 500_000

_KINDS = {True: "objects", False: "lost-objects"}
_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = (
    "data",
    "shaders",
    "stage",
    "picking",
    "panel",
    "objects",
    "axes",
    "readout",
    "keys",
    "player",
    "main",
)


def write(scene: Scene, file: BinaryIO) -> None:
    write_frames(scene.title, [Frame(scene.title, scene.voxels, scene)], file, plays=False)


def write_frames(
    title: str, frames: Sequence[Frame], file: BinaryIO, plays: bool, is_inline: bool = False
) -> None:
    """Write a page that plays `frames`, or shows them side by side.

    At least one must have a scene, and all scenes the same colourings.
    """

    def asset(name: str) -> str:
        return (_ASSETS / name).read_text("utf-8")

    page = string.Template(asset("page.html")).substitute(
        style=asset("page.css"),
        licence=asset("vendor/three.LICENSE"),
        three=asset("vendor/three.min.js"),
        # With no "<" left, no name can end the script element.
        data=json.dumps(
            _describe(title, frames, plays and len(frames) > 1, is_inline), allow_nan=False
        ).replace("<", "\\u003c"),
        script="\n".join(asset(f"{name}.js") for name in _SCRIPTS),
    )
    file.write(page.encode())


def _describe(title: str, frames: Sequence[Frame], plays: bool, is_inline: bool) -> dict[str, Any]:
    scenes = [frame.scene for frame in frames if frame.scene]
    usual = [frame.scene for frame in frames if frame.scene and frame.odd != FAR]
    filled = [scene for scene in usual if scene.voxels] or scenes
    first, names = filled[0], ("box", "close", "focus", "frame")
    boxes = {name: union(*(getattr(scene, name) for scene in filled)) for name in names}
    # Unlike a picture, a page has no second view in which to show the boxes that have no voxel.
    boxes["close"] = with_boxes(boxes["close"], (box for scene in filled for box in scene.objects))
    # The page works relative to a cube in the middle, since a GPU's float32 cannot hold world coordinates.
    origin = first.tiling.corner + _middle(first) * first.tiling.size
    if any(scene.tiling.polar for scene in scenes):
        origin[:2] = 0
    room = (NOTEBOOK_VALUES if is_inline else MAX_VALUES) // max(sum(len(scene.shown) for scene in scenes), 1)
    listed, left_out = _colourings_that_fit(first, room, plays or is_inline)
    how = "color=" if is_inline else "--color"
    outline = first.outline if first.tiling.polar else corners(boxes["box"])[np.array(EDGES)]
    return {
        "title": title,
        "plays": plays,
        "isInline": is_inline,
        "notes": [f"{left_out:,} features did not fit; {how} brings one in"] if left_out else [],
        "origin": origin.tolist(),
        "size": first.tiling.size.tolist(),
        **{name: (box - origin).tolist() for name, box in boxes.items()},
        "outline": (outline - origin).reshape(-1, 3).tolist(),
        "oblique": OBLIQUE,
        "opening": "top" if first.columns and first.columns.title is None else "oblique",
        "axes": first.axis_names,
        "captions": {"lines": CAPTION_LINES, "moving": MOVING_CAPTIONS, "most": MOST_CAPTIONS},
        "ramp": RAMP.tolist(),
        "missing": {"title": MISSING_TITLE, "colour": MISSING.tolist()},
        "colourings": [_colouring(first.colourings[number]) for number in listed],
        "colouring": [first.colourings[number] is first.colouring for number in listed].index(True),
        "fates": [
            {"name": name, **fate._asdict()}
            for name, fate in FATES.items()
            if any(name in scene.points for scene in scenes)
        ],
        "states": [{"name": name, **state._asdict()} for name, state in STATES.items()],
        "objectKinds": [
            {"name": _KINDS[kind], "title": TITLES[kind], "colour": COLOURS[kind]}
            for kind in _KINDS
            if any(scene.objects for scene in scenes)
        ],
        "pathColour": PATH_COLOUR,
        "hidden": sorted(first.hidden),
        "frames": [
            {
                "name": frame.name,
                "voxels": frame.voxels,
                "odd": frame.odd,
                "notes": [f"cannot read {frame.shown_fault}"],
            }
            | (_scene(frame.scene, origin, listed) if frame.scene else {})
            for frame in frames
        ],
    }


def _middle(scene: Scene) -> NDArray[np.float64]:
    """The cube near the scene's centre that the page uses as its origin."""
    middle = np.floor((scene.focus.mean(axis=0) - scene.tiling.corner) / scene.tiling.size)
    return middle * (0, 0, 1) if scene.tiling.polar else middle


def _colourings_that_fit(scene: Scene, room: int, is_lean: bool) -> tuple[list[int], int]:
    """The indices of the colourings that fit in the page, and how many were left out for lack of room."""
    listed, left_out = [], 0
    for number, each in enumerate(scene.colourings):
        is_feature = each.scale == "linear" and each.name != "height"
        # The x, y and z features would fill an animation or a notebook, and only repeat the positions.
        if is_feature and is_lean and each.name in XYZ and each is not scene.colouring:
            continue
        room -= is_feature
        if room >= 0 or not is_feature or each is scene.colouring:
            listed.append(number)
        else:
            left_out += 1
    return listed, left_out


def _scene(scene: Scene, origin: NDArray[np.float64], listed: Sequence[int]) -> dict[str, Any]:
    tiling, middle, tops = scene.tiling, _middle(scene), scene.tops()
    undrawn = {name: count for name, count in scene.tallies.items() if name not in ("kept", *scene.points)}
    return {
        "summary": scene.summary,
        "facts": [*scene.facts.items(), *((FATES[name].title, f"{n:,}") for name, n in undrawn.items())],
        "notes": list(map(str, scene.notes)),
        "order": scene.shown.record.request.order,
        "base": (tiling.corner + middle * tiling.size - origin).tolist(),
        "middle": middle.tolist(),
        "step": scene.step.tolist(),
        "size": tiling.size.tolist(),
        "polar": tiling.polar,
        "chords": tiling.chords(),
        "cells": [_packed(axis) for axis in scene.shown.cells().T],
        "depth": scene.shown.record.lattice.shape[1],
        "fills": None if tops is None else _packed(((tops - tiling.corner[2]) / tiling.size[2]).astype("f4")),
        "values": [_values(scene.colourings[number], tops is None) for number in listed],
        "tallies": {
            name: f"{count:,}"
            for name, count in (scene.space.totals if scene.space else scene.tallies).items()
        }
        | {
            name: f"{sum((box.voxels > 0) == kind for box in scene.objects):,}"
            for kind, name in _KINDS.items()
        },
        "points": {
            name: _points(xyz - origin, tiling.widths(scene.cubes)) for name, xyz in scene.points.items()
        },
        "space": scene.space and _space(scene.space, origin),
        "objects": [
            {
                "kind": _KINDS[box.voxels > 0],
                "caption": caption_of(box),
                "facts": facts_of(box),
                "lines": (lines_of(box) - origin).round(4).ravel().tolist(),
            }
            for box in scene.objects
        ],
        "path": (scene.path - origin).tolist(),
    }


def _colouring(colouring: Colouring) -> dict[str, Any]:
    facts = {name: getattr(colouring, name) for name in ("name", "title", "scale", "remark", "has_missing")}
    if colouring.scale == "classes":
        return facts | {"names": colouring.class_names(), "palette": colouring.palette().tolist()}
    return (
        facts
        if colouring.scale == "rgb"
        else facts | {"domain": colouring.domain, "marks": colouring.marks()}
    )


def _values(colouring: Colouring, are_whole: bool) -> dict[str, str] | None:
    if colouring.is_absent:
        return {}
    if colouring.name == "height" and are_whole:  # the page has it from the cells
        return None
    return _packed(colouring.classes().astype(np.int32) if colouring.scale == "classes" else colouring.values)


def _space(space: Space, origin: NDArray[np.float64]) -> dict[str, Any]:
    return {
        "state": _packed(space.state),
        "shape": space.state.shape[::-1],
        "base": (space.tiling.corner - origin).tolist(),
        "size": space.tiling.size.tolist(),
        "step": space.step.tolist(),
        "layer": space.layer,
        "isAsAsked": space.is_as_asked,
    }


def _points(xyz: NDArray[np.float64], size: NDArray[np.float64]) -> dict[str, Any]:
    """Points as `low + values * unit`: in 16 bits if that is far finer than a voxel, or else as float32."""
    axes = np.ascontiguousarray(xyz.T).clip(-1e30, 1e30)
    low, unit = axes.min(axis=1), np.maximum(np.ptp(axes, axis=1) / 65535, size / 256)
    if (unit <= size / 16).all():
        values = ((axes - low[:, None]) / unit[:, None]).round().astype(np.uint16)
    else:
        low, unit, values = np.zeros(3), np.ones(3), axes.astype(np.float32)
    return {"low": low.tolist(), "unit": unit.tolist(), "axes": [_packed(axis) for axis in values]}


def _packed(values: NDArray[Any]) -> dict[str, str]:
    """Compress an array for the page. Bytes are grouped by significance, which deflates much better."""
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).reshape(-1)
    planes = flat.view(np.uint8).reshape(-1, flat.itemsize).T.tobytes()
    deflater = zlib.compressobj(1, strategy=zlib.Z_RLE)
    deflated = deflater.compress(planes) + deflater.flush()
    return {"type": flat.dtype.name, "deflated": base64.b64encode(deflated).decode()}
