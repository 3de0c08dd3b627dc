"""A Pointcept scene: a folder with an .npy for each array."""

from __future__ import annotations

import dataclasses
import glob
import os
from collections.abc import Iterator

import numpy as np

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.io.npy import named_cloud
from voxcli.io.reading import Reading
from voxcli.sources.layouts.recognition import Layout
from voxcli.sources.scans import Scan
from voxcli.support.npy_files import mapped_array

SCANS = ""
BESIDE = ()
POINTS = "coord.npy"

_FEATURES = ("coord", "color", "normal", "strength")


def _arrays(root: str) -> dict[str, str]:
    labels = [
        path
        for kind in ("segment*", "instance")
        for path in sorted(glob.glob(f"{glob.escape(root)}/{kind}.npy"))
    ]
    paths = [*(os.path.join(root, f"{name}.npy") for name in _FEATURES), *labels]
    return {os.path.basename(path)[:-4]: path for path in paths if os.path.isfile(path)}


def layout(root: str) -> Layout | None:
    if not os.path.isfile(os.path.join(root, POINTS)):
        return None
    arrays = _arrays(root)
    labels = next((name for name in arrays if name.startswith("segment")), None)
    return Layout(
        "Pointcept scene", root, None, labels, reader=_read, is_sequence=False, files=(*arrays.values(),)
    )


def _read(scan: Scan, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    arrays = {}
    for name, path in _arrays(scan.path).items():
        arrays[name] = array = mapped_array(path)
        if arrays["coord"].shape[1:] != (3,) or array.shape[:1] != arrays["coord"].shape[:1]:
            raise DataError(f"{path}: has shape {list(array.shape)}; give a row for each x, y, z of {POINTS}")
    count = len(arrays["coord"])
    for start in range(0, count or 1, step := rows or count or 1):
        parts = {name: np.array(array[start : start + step]) for name, array in arrays.items()}
        features = named_cloud({name: part[:0] for name, part in parts.items() if name in _FEATURES}).names
        # ScanNet++ gives a point up to three labels. Pointcept trains on the first.
        firsts = {
            name: part[:, 0].copy()
            for name, part in parts.items()
            if name not in _FEATURES and part.ndim == 2 and part.shape[1] > 1
        }
        cloud = named_cloud(parts).with_fields(firsts)
        yield dataclasses.replace(cloud, source=scan.path, format="pointcept", default_features=features)
