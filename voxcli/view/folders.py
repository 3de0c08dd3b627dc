"""Stored results, of voxels or of occupancy, and dense grids, alone or in a folder."""

from __future__ import annotations

import functools
import math
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from voxcli.batch.manifest import NAME as MANIFEST
from voxcli.batch.manifest import failures_in
from voxcli.errors import DataError
from voxcli.io.dense_grids import holds_grid, is_damaged, read_grid
from voxcli.io.formats import is_bag, suffix_of
from voxcli.io.npz import is_result
from voxcli.io.packed_grids import is_semantickitti
from voxcli.operations.occupancy.files import is_occupancy
from voxcli.operations.occupancy.result import Occupancy
from voxcli.options.table import GROUPS, OPTIONS, is_stated
from voxcli.results import open_result
from voxcli.sources.folders import files_in
from voxcli.sources.layouts import recognition as layouts
from voxcli.sources.recording import list_scans
from voxcli.sources.scans import Scan
from voxcli.sources.times import in_recorded_order
from voxcli.view.choices import OF_DENSE_GRIDS
from voxcli.view.dense import company_of, dense_scene
from voxcli.view.dense_axes import with_three_axes
from voxcli.view.dense_values import filling_of
from voxcli.view.occupancy import occupancy_scene
from voxcli.view.scene import Look, Scene, make_scene
from voxcli.view.stored_boxes import box_source, boxes_on
from voxcli.voxels import Record, Voxels

_TELLING_GRIDS = 16


def asks_for_a_cloud(flags: Mapping[str, Any]) -> bool:
    return bool(flags.get("format") or flags.get("columns"))


def asks_for_a_grid(flags: Mapping[str, Any]) -> bool:
    return any(flags.get(name) is not None for name in OF_DENSE_GRIDS)


def stored_kind(path: str, flags: Mapping[str, Any]) -> Literal["result", "grid"] | None:
    """None for anything else, such as a cloud."""
    if is_result(path) or (not asks_for_a_cloud(flags) and is_occupancy(path)):
        return "result"
    return "grid" if not asks_for_a_cloud(flags) and holds_grid(path, asks_for_a_grid(flags)) else None


def result_scene(source: str, result: Voxels | Occupancy, look: Look, flags: Mapping[str, Any]) -> Scene:
    if isinstance(result, Voxels):
        return make_scene(source, result, look=look, objects=boxes_on(source, result, flags))
    return occupancy_scene(source, result, look, flags)


def stored_scene(path: str, look: Look, flags: Mapping[str, Any], beside: Record | None = None) -> Scene:
    if suffix_of(path) == "npy" or stored_kind(path, flags) == "grid":
        return dense_scene(path, *read_grid(path), look, flags, beside)
    return result_scene(path, open_result(path), look, flags)


def results_in(path: str, flags: Mapping[str, Any]) -> list[str]:
    """The results or grids in a folder that `--frames` selects. Empty if `path` is a file or a recording."""
    given = {option.name for option in GROUPS["Recordings"] if is_stated(option.name, flags.get(option.name))}
    if not os.path.isdir(path) or is_bag(path) or given - {"frames"}:
        return []
    # A batch's output has the folders of its dataset, so those alone do not make a recording.
    layout, fault, has_scans = layouts.at(path) or layouts.around(path), None, False
    try:
        first = next((one for one in list_scans(path, layout) if not is_damaged(one)), None)
        has_scans = first is None or stored_kind(first, flags) is None
    except DataError as error:
        fault = error
    if layout and has_scans:
        return []
    found = _find_results(path, flags, with_grids=not has_scans)
    if fault and not found:
        raise DataError(f"{path}: holds no voxcli result (.npz), and is not a recording: {fault}")
    chosen = found[slice(*OPTIONS["frames"].kind.checked("frames", flags["frames"]))] if given else found
    if found and not chosen:
        raise DataError(f"{path}: has {len(found):,} results, and none is left to show; check --frames")
    if boxes := box_source(flags):
        boxes.check_scans([Scan(os.path.join(path, name)) for name in chosen])
    return chosen


def _find_results(folder: str, flags: Mapping[str, Any], with_grids: bool) -> list[str]:
    """Every result below `folder`, by its path from there. Damaged and failed ones count too."""
    files = list(files_in(folder, below=True))
    paths = set(filter(_is_stored, files))
    others = [path for path in files if with_grids and path not in paths]
    if grids := [path for path in others if counts_as_grid(path, flags)]:
        paths.update(grids, filter(is_damaged, others))
    names = [os.path.relpath(path, folder) for path in paths]
    return in_recorded_order(list({*names, *failures_below(folder)})) if names else []


def counts_as_grid(path: str, flags: Mapping[str, Any]) -> bool:
    """One that cannot be drawn counts, so that its frame says why."""
    try:
        return stored_kind(path, flags) == "grid"
    except DataError:
        return True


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
    stem, suffix = os.path.splitext(path)  # a grid's three files count once, and a prediction has one
    return (
        suffix == ".bin" or (suffix == ".label" and not os.path.exists(f"{stem}.bin"))
    ) and is_semantickitti(path)


def with_company(look: Look, folder: str, names: Sequence[str], flags: Mapping[str, Any]) -> Look:
    """So that a folder's grids are drawn by one rule. Some of them tell enough."""
    paths = [os.path.join(folder, name) for name in names[:: len(names) // _TELLING_GRIDS + 1]]
    grids = (functools.partial(read_grid, path) for path in paths if counts_as_grid(path, flags))
    return look._replace(company=company_of(grids, flags))


def count_voxels(path: str, look: Look, flags: Mapping[str, Any]) -> int | None:
    """A stored result's number of occupied voxels, or None if the file is unreadable."""
    try:
        if stored_kind(path, flags) == "grid":
            array, name = read_grid(path)
            grid = with_three_axes(path, array)
            return int(np.count_nonzero(filling_of(path, grid, name, flags, look.company).mask(grid)))
        if not is_result(path):
            return open_result(path).totals()["occupied"]  # type: ignore[union-attr]
        with zipfile.ZipFile(path) as archive, archive.open("counts.npy") as counts:
            np.lib.format.read_magic(counts)
            return math.prod(np.lib.format.read_array_header_1_0(counts)[0])
    except (DataError, OSError, KeyError, ValueError, zipfile.BadZipFile):
        return None
