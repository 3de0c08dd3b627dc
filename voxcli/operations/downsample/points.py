"""Reducing the points of each voxel to one point."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.cloud import XYZ, Cloud
from voxcli.grid import Lattice
from voxcli.operations.downsample.cells import places_in_range
from voxcli.operations.downsample.groups import Groups
from voxcli.operations.downsample.native import NativeGroups
from voxcli.operations.downsample.rules import choose_rules
from voxcli.request import Request
from voxcli.support import meanings
from voxcli.support.timing import Timer
from voxcli.voxels import Dropped, centres

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Slab(NamedTuple):
    """The result of downsampling the points of a set of complete voxels."""

    cloud: Cloud | None  # None if the result is just the `picked` points, which the caller copies in chunks
    picked: NDArray[Any] | None  # the indices of the input points kept, if any
    counts: NDArray[Any]
    point_to_voxel: NDArray[Any]
    dropped: Dropped


class Downsampler:
    """Downsamples clouds that have the fields of `outline`, on one lattice."""

    def __init__(
        self, outline: Cloud, request: Request, lattice: Lattice, backend: Backend, timer: Timer
    ) -> None:
        self.rules = choose_rules(outline, request.keep, request.rules or {})
        self._request = request.replace(point_map=True, order="xyz")
        self._lattice, self._backend, self._timer = lattice, backend, timer

    def downsample(self, cloud: Cloud) -> Slab:
        xyz = places_in_range(cloud, self._lattice, self._request, self._backend)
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
        members = (cloud, rows) if inside is None else (cloud.take(inside), rows[inside])
        if kernels := self._backend.column_kernels:
            groups: Groups = NativeGroups(*members, counts, kernels, self._request.threads)
        else:
            groups = Groups(*members, counts)
        part, picked = self.represent(groups, cells)
        picked = picked if picked is None or inside is None else inside[picked]
        self._timer.lap("thin" + self._backend.host_mark)
        return Slab(part, picked, counts, rows, Dropped(min_points=sparse).plus(dropped))

    def represent(self, groups: Groups, cells: NDArray[Any]) -> tuple[Cloud | None, Any]:
        """Compute a `Slab`'s `cloud` and `picked`. `cells` holds each voxel's x, y, z cell."""
        keep = self._request.keep
        with np.errstate(all="ignore"):
            picked = None if keep in ("centroid", "center") else _pick(groups, keep)
            if set(self.rules.values()) == {"point"}:
                return None, picked
            centers = centres(cells, self._lattice, self._request) if keep == "center" else None
            fields = _fields(groups, self.rules, picked, centers)
        outline = groups.cloud.part(0, 0)
        return dataclasses.replace(outline, fields=fields, sensors=outline.sensors.for_all()), picked


def _pick(groups: Groups, keep: str) -> NDArray[Any]:
    """The index of the input point that represents each voxel. Ties go to the earliest point."""
    if keep == "first":
        return groups.of(lambda _, rows: rows).first_where()
    if keep != "nearest":
        return groups.of(lambda cloud, _: cloud["z"] * np.array([1.0 if keep == "lowest" else -1.0])).lowest()
    return groups.nearest()


def _valid_points(groups: Groups, names: Sequence[str]) -> dict[str, Groups]:
    """For each field with an invalid flag, the points where it is valid; all points in a voxel with none."""

    def valid(flag: str) -> Groups:
        none_did = groups.of(lambda cloud, _: (cloud[flag] != 0).view(np.uint8)).min() != 0
        return groups.only(lambda cloud, rows: (cloud[flag] == 0) | none_did[rows])

    sources: dict[str, Groups] = {}
    for flag, voided in meanings.invalid_flags(names).items():
        sources.update(dict.fromkeys(voided, valid(flag)))
    return sources


def _joint_vote(groups: Groups, names: Sequence[str]) -> dict[str, NDArray[Any]]:
    """The most frequent combination of the fields `names` in each voxel, such as a whole colour.

    Voting on each channel alone could give a colour that no point has.
    """

    def ballots(cloud: Cloud, _: Any) -> NDArray[np.uint64]:
        columns, keys = [cloud[name] for name in names], np.zeros(len(cloud), np.uint64)
        packs = all(values.dtype.kind == "u" and values.itemsize <= 2 for values in columns)
        for values in columns:
            if packs:
                keys = keys << np.uint64(16) | values
            else:  # hash the values' float64 bits, with -0.0 turned into 0.0
                keys = (keys ^ (values.astype(np.float64) + 0.0).view(np.uint64)) * _HASH_MULTIPLIER
                keys = (keys ^ keys >> np.uint64(32)) * _HASH_MULTIPLIER
        return keys

    votes = groups.of(ballots)
    winners = votes.vote()
    first = votes.first_where(lambda keys, rows: keys == winners[rows])
    return {name: groups.field(name).take(first) for name in names}


def _fields(groups: Groups, rules: Mapping[str, str], picked: Any, centers: Any) -> dict[str, NDArray[Any]]:
    fields, outline = {}, groups.cloud.part(0, 0)
    if normal := {name: groups.field(name) for name, rule in rules.items() if rule == "unit"}:
        means = [values.average() for values in normal.values()]
        length, first = np.sqrt(np.square(means).sum(axis=0)), _pick(groups, "first")
        for (name, values), mean in zip(normal.items(), means, strict=True):
            # If the normals cancel out, use the first point's.
            fields[name] = np.where(length == 0, values.take(first), mean / length).astype(values.dtype)
    sources = _valid_points(groups, outline.names)
    for group in meanings.groups(outline.names):
        if len(voting := [name for name in group if rules[name] == "vote"]) > 1:
            fields.update(_joint_vote(sources.get(voting[0], groups), voting))

    def by_rule(name: str) -> NDArray[Any]:
        rule, dtype = rules[name], outline[name].dtype
        if name in XYZ and rule in ("mean", "center"):
            # A mean of whole coordinates is no whole number, and float16 would round it out of its voxel.
            dtype = np.promote_types(dtype, np.float32) if dtype.kind == "f" else np.dtype(np.float64)
        if rule == "center":
            return centers[:, XYZ.index(name)].astype(dtype)
        if rule == "point":
            return groups.field(name).take(picked)
        return getattr(sources.get(name, groups).field(name, dtype), rule)()

    rest = [name for name, rule in rules.items() if name not in fields and rule != "linked"]
    fields.update(zip(rest, groups.each(by_rule, rest), strict=True))
    if "linked" in rules.values():
        leader, follower = meanings.find(outline.names, meanings.RETURNS)
        # Take the first point that has the resulting return number, or the first of all if none has it.
        real = groups.of(lambda cloud, rows: (cloud[leader] != fields[leader][rows]).view(np.uint8)).lowest()
        fields[follower] = groups.field(follower).take(real)
    return {name: fields[name] for name in outline.names}
