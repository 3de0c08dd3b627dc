"""Stored results, of voxels or of occupancy, alone or in a folder."""

from __future__ import annotations

import math
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from voxcli.batch.manifest import NAME as MANIFEST
from voxcli.batch.manifest import failures_in
from voxcli.errors import DataError
from voxcli.io.npz import is_result
from voxcli.io.packed_grids import is_semantickitti
from voxcli.operations.occupancy.files import is_occupancy
from voxcli.results import open_result
from voxcli.sources.folders import files_in
from voxcli.sources.times import in_recorded_order
from voxcli.view.occupancy import occupancy_scene
from voxcli.view.scene import Look, Scene, make_scene
from voxcli.view.stored_boxes import boxes_on
from voxcli.voxels import Voxels


def stored_scene(path: str, look: Look, flags: Mapping[str, Any]) -> Scene:
    result = open_result(path)
    if isinstance(result, Voxels):
        return make_scene(path, result, look=look, objects=boxes_on(path, result, flags))
    return occupancy_scene(path, result, look, flags)


def find_results(folder: str) -> list[str]:
    """Every result below `folder`, by its path from there. Damaged and failed ones count too."""
    names = [os.path.relpath(path, folder) for path in files_in(folder, below=True) if _is_stored(path)]
    return in_recorded_order(list({*names, *failures_below(folder)})) if names else []


def failures_below(folder: str) -> dict[str, tuple[str, str]]:
    """`failures_in` for all that should lie below `folder`, which may be part of a batch, or hold several."""
    own = Path(os.path.abspath(folder))
    inner = [Path(path).parent for path in files_in(str(own), below=True) if Path(path).name == MANIFEST]
    return {
        str(output.relative_to(own)): failure
        for batch in (*own.parents, *inner)
        for name, failure in failures_in(str(batch)).items()
        if (output := batch / name).is_relative_to(own)
    }


def require_made(name: str, failures: Mapping[str, tuple[str, str]]) -> None:
    if name in failures:
        raise DataError(f"{name}: its scan failed in the batch ({failures[name][1]})")


def _is_stored(path: str) -> bool:
    if path.lower().endswith(".npz"):
        return is_result(path) or is_occupancy(path) or not zipfile.is_zipfile(path)
    return path.endswith(".bin") and is_semantickitti(path)


def count_voxels(path: str) -> int | None:
    """A stored result's number of occupied voxels, or None if the file is unreadable."""
    try:
        if not is_result(path):
            return open_result(path).totals()["occupied"]  # type: ignore[union-attr]
        with zipfile.ZipFile(path) as archive, archive.open("counts.npy") as counts:
            np.lib.format.read_magic(counts)
            return math.prod(np.lib.format.read_array_header_1_0(counts)[0])
    except (DataError, OSError, KeyError, ValueError, zipfile.BadZipFile):
        return None
