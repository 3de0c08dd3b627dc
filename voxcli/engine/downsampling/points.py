"""From points that have their voxels to one point per voxel."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.cloud import ORIGIN, XYZ, Cloud
from voxcli.engine.downsampling.groups import Groups, Values
from voxcli.engine.downsampling.rules import RETURNS, choose_rules
from voxcli.grid import Lattice
from voxcli.request import Request
from voxcli.support.meanings import find
from voxcli.support.timing import Timer
from voxcli.voxels import Dropped


class Slab(NamedTuple):
    """What became of the points of some whole voxels."""

    cloud: Cloud | None  # None where it would be the `picked` points, which the caller can copy in chunks
    picked: NDArray[Any] | None  # the positions of the real points kept, if any
    counts: NDArray[Any]
    point_to_voxel: NDArray[Any]
    dropped: Dropped


class Thinner:
    """For points like those of `outline`, on one lattice."""

    def __init__(
        self, outline: Cloud, request: Request, lattice: Lattice, backend: Backend, timer: Timer
    ) -> None:
        self.rules = choose_rules(outline, request.keep, request.rules or {})
        self._request = request.replace(point_map=True, order="xyz")
        self._lattice, self._backend, self._timer = lattice, backend, timer

    def thin(self, cloud: Cloud) -> Slab:
        xyz = cloud.table(XYZ, self._lattice.dtype)
        self._timer.lap("prepare" + self._backend.host_mark)
        cells, _, counts, dropped, rows, _ = self._backend.voxelize(
            xyz, xyz[:, :0], self._lattice, self._request, self._timer
        )
        del xyz
        sparse = 0
        if self._request.min_points > 1:
            full = counts >= self._request.min_points
            rows = np.append(np.where(full, np.cumsum(full, dtype=np.int32) - 1, -1), np.int32(-1))[rows]
            cells, counts, sparse = cells[full], counts[full], int(counts[~full].sum())
        inside = None if counts.sum() == len(rows) else np.flatnonzero(rows >= 0)
        groups = (
            Groups(cloud, rows, counts)
            if inside is None
            else Groups(cloud.take(inside), rows[inside], counts)
        )
        part, picked = self.represent(groups, cells)
        picked = picked if picked is None or inside is None else inside[picked]
        self._timer.lap("thin" + self._backend.host_mark)
        return Slab(part, picked, counts, rows, Dropped(min_points=sparse).plus(dropped))

    def represent(self, groups: Groups, cells: NDArray[Any]) -> tuple[Cloud | None, Any]:
        """A slab's `cloud` and `picked`. `cells` are the voxels', as x, y, z."""
        keep = self._request.keep
        with np.errstate(all="ignore"):
            picked = None if keep in ("centroid", "center") else _pick(groups, keep)
            if set(self.rules.values()) == {"point"}:
                return None, picked
            centers = self._lattice.position(cells + 0.5) if keep == "center" else None
            fields = _fields(groups, self.rules, picked, centers)
        return dataclasses.replace(groups.cloud.part(0, 0), fields=fields, sensors=ORIGIN), picked


def _field(groups: Groups, name: str, dtype: Any = None) -> Values:
    return groups.of(lambda cloud, _: np.asarray(cloud[name], dtype))


def _pick(groups: Groups, keep: str) -> NDArray[Any]:
    """The real point that stands for each voxel; the first of equals."""
    if keep == "first":
        return groups.of(lambda _, rows: rows).first_where()
    if keep != "nearest":
        return groups.of(lambda cloud, _: cloud["z"] * np.array([1.0 if keep == "lowest" else -1.0])).lowest()
    axes = [_field(groups, axis) for axis in XYZ]
    centroids = [values.average() for values in axes]

    def distances() -> Any:
        for pieces in zip(*(values.pieces() for values in axes), strict=True):
            squares = np.zeros(len(pieces[0][1]))
            for (values, rows), centroid in zip(pieces, centroids, strict=True):
                away = centroid[rows]
                away -= values
                squares += np.square(away, out=away)
            yield squares, rows

    return groups.held(distances).lowest()


def _fields(groups: Groups, rules: Mapping[str, str], picked: Any, centers: Any) -> dict[str, NDArray[Any]]:
    fields, outline = {}, groups.cloud.part(0, 0)
    if normal := {name: _field(groups, name) for name, rule in rules.items() if rule == "unit"}:
        means = [values.average() for values in normal.values()]
        length, first = np.sqrt(np.square(means).sum(axis=0)), _pick(groups, "first")
        for (name, values), mean in zip(normal.items(), means, strict=True):
            # Opposite normals cancel; the first is then as good as any.
            fields[name] = np.where(length == 0, values.take(first), mean / length).astype(values.dtype)
    for name, rule in rules.items():
        dtype = outline[name].dtype
        if name in XYZ and dtype.kind != "f" and rule in ("mean", "center"):
            dtype = np.dtype(np.float64)  # a mean of whole coordinates is no whole number
        if rule == "center":
            fields[name] = centers[:, XYZ.index(name)].astype(dtype)
        elif rule == "point":
            fields[name] = _field(groups, name).take(picked)
        elif rule not in ("unit", "linked"):
            fields[name] = getattr(_field(groups, name, dtype), rule)()
    if "linked" in rules.values():
        leader, follower = find(outline.names, RETURNS)
        # An averaged return number may be no real point's, and then all points are equals.
        real = groups.of(lambda cloud, rows: (cloud[leader] != fields[leader][rows]).view(np.uint8)).lowest()
        fields[follower] = _field(groups, follower).take(real)
    return {name: fields[name] for name in outline.names}
