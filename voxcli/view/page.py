"""A scene as one HTML file that needs no network."""

from __future__ import annotations

import base64
import json
import string
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxcli.view.colours import CLASSES, MISSING, RAMP, Colouring
from voxcli.view.overlay import FATES
from voxcli.view.raster import OBLIQUE
from voxcli.view.scene import Scene

# Feature values in one page. A browser cannot hold a string of much more.
MAX_VALUES = 24_000_000

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("data.js", "stage.js", "panel.js", "main.js")


def write(scene: Scene, file: BinaryIO) -> None:
    def asset(name: str) -> str:
        return (_ASSETS / name).read_text("utf-8")

    page = string.Template(asset("page.html")).substitute(
        style=asset("page.css"),
        licence=asset("vendor/three.LICENSE"),
        three=asset("vendor/three.min.js"),
        # With no "<" left, no name can end the script element.
        data=json.dumps(_describe(scene), allow_nan=False).replace("<", "\\u003c"),
        script="\n".join(map(asset, _SCRIPTS)),
    )
    file.write(page.encode())


def _describe(scene: Scene) -> dict[str, Any]:
    shown, record = scene.shown, scene.result.record
    # The page works relative to a cube in the middle, since a GPU's float32 cannot hold world coordinates.
    middle = np.floor((scene.focus.mean(axis=0) - scene.box[0]) / scene.size)
    origin = record.lattice.position(middle * scene.step)
    first_feature = len(scene.colourings) - len(record.fields)
    room = first_feature + MAX_VALUES // max(len(shown), 1)
    listed = [(n, each) for n, each in enumerate(scene.colourings) if n < room or each is scene.colouring]
    notes = list(scene.notes)
    if len(listed) < len(scene.colourings):
        notes.append(f"{len(scene.colourings) - len(listed):,} features did not fit; --color brings one in")
    return {
        "title": scene.title,
        "facts": list(scene.facts().items()),
        "notes": notes,
        "origin": origin.tolist(),
        "middle": middle.tolist(),
        "step": scene.step.tolist(),
        "size": scene.size.tolist(),
        **{name: (getattr(scene, name) - origin).tolist() for name in ("box", "close", "focus", "frame")},
        "oblique": OBLIQUE,
        "order": record.request.order,
        "cells": [_packed(axis) for axis in shown.cells().T],
        "palettes": {"ramp": RAMP.tolist(), "classes": CLASSES.tolist(), "missing": MISSING.tolist()},
        "colourings": [_colouring(each) for _, each in listed],
        "colouring": [each is scene.colouring for _, each in listed].index(True),
        "fates": [
            {
                **FATES[name]._asdict(),
                "name": name,
                "count": f"{count:,}",
                "points": _points(scene.points[name] - origin, scene.size) if name in scene.points else None,
            }
            for name, count in scene.tallies().items()
        ],
    }


def _colouring(colouring: Colouring) -> dict[str, Any]:
    classes = colouring.scale == "classes"
    return {
        "name": colouring.name,
        "title": colouring.title,
        "scale": colouring.scale,
        "domain": None if classes else colouring.domain,
        "marks": colouring.marks(),
        "values": _packed(colouring.classes().astype(np.int32) if classes else colouring.values),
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
    """Every value's first byte, then every second one, and so on: numbers deflate much better that way."""
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).reshape(-1)
    planes = flat.view(np.uint8).reshape(-1, flat.itemsize).T.tobytes()
    deflater = zlib.compressobj(1, strategy=zlib.Z_RLE)
    deflated = deflater.compress(planes) + deflater.flush()
    return {"type": flat.dtype.name, "deflated": base64.b64encode(deflated).decode()}
