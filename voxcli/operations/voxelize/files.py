"""The result file: an uncompressed `.npz` whose bytes depend only on its contents."""

from __future__ import annotations

import dataclasses
import json
import math
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError
from voxcli.grid import Grid, Lattice
from voxcli.io.atomic import PathLike, atomic_write
from voxcli.io.npy_writing import Pieces
from voxcli.io.npz import loading, members, read_member, write_npz
from voxcli.operations.voxelize import packing
from voxcli.request import FIELDS, Request
from voxcli.support.arrays import on_host
from voxcli.voxels import ARRAYS, FORMAT_VERSION, Dropped, MeshCounts, Record, Voxels

_PACKED = "packed_points"
_FIX = "give an .npz that voxelize or occupancy wrote, or voxelize the cloud again"


def save(result: Voxels, path: PathLike, *, overwrite: bool = False) -> None:
    """Write `result` as an `.npz` that `load` and `numpy.load` open.

    A result whose arrays were changed, so that they no longer follow from its points, is not packed.
    """
    if result.record.is_packed and not packing.loses_nothing(result):
        record = result.record._replace(request=result.record.request.replace(packed=False))
        result = dataclasses.replace(result, record=record)
    save_unchanged(result, path, overwrite)


def save_unchanged(result: Voxels, path: PathLike, overwrite: bool) -> None:
    """For a result that no caller has had in hand."""
    arrays = {name: on_host(one) for name, one in result.arrays().items()}
    if result.record.is_packed:
        arrays["voxels"] = packing.packed(arrays["voxels"], arrays["counts"])
    write_result(path, arrays, result.record, overwrite)


def write_result(
    path: PathLike, arrays: Mapping[str, NDArray[Any] | Pieces], record: Record, overwrite: bool
) -> None:
    """The arrays are written in the order of `ARRAYS`, each to its end before the next is begun.

    If the record is packed, `voxels` must be so already.
    """
    ordered = {name: arrays[name] for name in ARRAYS if name in arrays}
    if record.is_packed:
        del ordered["features"]
        ordered[_PACKED] = ordered.pop("voxels")
    meta = record._replace(format_version=FORMAT_VERSION).to_json()
    with atomic_write(path, overwrite) as file:
        write_npz(file, {**ordered, "meta": np.array(meta)})


def load(path: PathLike, stays_packed: bool = True) -> Voxels:
    """Open a result. If a packed one `stays_packed`, its `voxels` are `PackedVoxels`, and not an array."""
    with loading(path, "voxcli result", _FIX), zipfile.ZipFile(path) as archive:
        stored = members(archive)
        if missing := {"coords", _PACKED if _PACKED in stored else "features", "counts", "meta"} - stored:
            raise DataError(
                f"is not a voxcli result (it lacks {', '.join(sorted(missing))}); voxelize it first"
            )
        record = _record(json.loads(str(read_member(archive, "meta"))))
        arrays: dict[str, Any] = {name: read_member(archive, name) for name in ARRAYS if name in stored}
        if record.is_packed:
            arrays.update(_unpacked(read_member(archive, _PACKED), arrays["counts"], record, stays_packed))
        _check_shapes(arrays, record)
    return Voxels(record=record, **arrays)


def _unpacked(
    points: NDArray[Any], counts: NDArray[Any], record: Record, stays_packed: bool
) -> dict[str, Any]:
    fit = packing.are_counts(counts, record.request) and points.dtype == record.lattice.dtype
    if not fit or points.shape != (counts.sum(dtype=np.int64), len(record.fields)):
        raise ValueError(f"{_PACKED} does not match counts")
    if not stays_packed:
        return packing.unpacked(points, counts, record.request)
    voxels = packing.PackedVoxels(points, counts, record.request)
    return {"features": voxels.features(), "voxels": voxels}


def _record(meta: dict[str, Any]) -> Record:
    if meta["format_version"] > FORMAT_VERSION:
        raise DataError(
            f"has format version {meta['format_version']}, from a newer voxcli; upgrade to open it"
        )
    stored, bounds = meta["grid"], meta["cloud_bounds"]
    size = tuple(map(float, stored["voxel_size"]))
    origin, offset, shape = (tuple(stored[key]) for key in ("origin", "offset", "shape"))
    options = {name: meta[name] for name in FIELDS.keys() & meta}
    return Record(
        Request(_grid(stored), **options, dense="fill" in options),  # a fill is stored only if it was used
        Lattice(meta["dtype"], size, origin, offset, shape),
        tuple(meta["fields"]),
        meta["points"],
        Dropped(**meta["dropped"]),
        None if bounds is None else (tuple(bounds[0]), tuple(bounds[1])),
        meta.get("crs"),
        meta["format_version"],
        MeshCounts(**meta["mesh_counts"]) if "mesh_counts" in meta else None,
    )


def _grid(stored: dict[str, Any]) -> Grid:
    """As it was asked for. `meta` has the height that columns were given."""
    if "resolution" in stored:
        return Grid(resolution=stored["resolution"])
    size, origin = stored["voxel_size"], stored["origin"]
    if stored.get("columns"):
        size, origin = (*size[:2], math.inf), (*origin[:2], 0)
    return Grid(size, stored["range"], None if stored["range"] else origin)


def _check_shapes(arrays: Mapping[str, NDArray[Any]], record: Record) -> None:
    rows, channels = len(arrays["coords"]), len(record.fields)
    expected = {
        "coords": (rows, 3),
        "features": (rows, channels),
        "counts": (rows,),
        "point_to_voxel": (record.mesh.vertices if record.mesh else record.points,),
        "voxels": (rows, record.request.max_points, channels),
        "labels": (rows,),
        "points": (len(arrays.get("points", ())), channels),
        "point_coords": (len(arrays.get("points", ())), 3),
        "dense": (channels, *record.lattice.shape[::-1]),
    }
    for name, array in arrays.items():
        if array.shape != expected[name]:
            raise ValueError(f"{name} has shape {array.shape} instead of {expected[name]}")
