"""What `downsample` aggregates: a point for each voxel, with all of the cloud's fields."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.aggregation import kinds
from voxcli.aggregation.points import Points
from voxcli.aggregation.reductions import (
    CELLS,
    COUNTS,
    INPUT_ROW,
    WHOLE_POINT,
    Derived,
    Field,
    Pick,
    Reduction,
    Term,
)
from voxcli.aggregation.task import Aggregation, Task
from voxcli.cloud import XYZ, Cloud
from voxcli.grid import Bounds, Lattice
from voxcli.job import Job
from voxcli.operations.downsample.cells import downsampling_lattice, places_in_range
from voxcli.operations.downsample.rules import choose_rules, with_label_vote
from voxcli.operations.downsample.target import grid_for_target
from voxcli.request import Request
from voxcli.steps.base import Selection
from voxcli.support import meanings
from voxcli.voxels import centres
from voxcli.warning import Warnings

_TARGET = ("--target-points needs the whole cloud at once", "give --voxel-size instead")
_SCRATCH = 192  # working memory for each point, beyond its fields: the worst case over backends and rules


class DownsampleTask(Task):
    keeps_fields = True

    def __init__(self, job: Job) -> None:
        super().__init__(job.request, job.backend, job.timer)
        self.needs_whole_cloud = None if job.request.target_points is None else _TARGET
        is_returned = job.wants != "file"
        self._gives_rows = job.request.keeps_input_points and (is_returned or job.settings.source_rows)
        # Only in memory does an input point keep the position of its own sensor.
        self.prefers_memory = job.request.keeps_input_points and is_returned

    def inspect(self, chosen: Selection) -> None:
        self.request = request = with_label_vote(self.request, chosen.label_field)
        if request.target_points is not None:
            grid = grid_for_target(chosen.cloud, request.target_points, request, self.backend)
            self.request = request.replace(grid=grid)
            self.timer.lap("search")

    def lattice(self, cloud: Cloud, request: Request, bounds: Bounds | None) -> tuple[Lattice, Warnings]:
        return downsampling_lattice(cloud, request, bounds)

    def scratch_bytes(self, schema: Selection) -> int:
        return _SCRATCH + 2 * sum(values.itemsize for values in schema.cloud.fields.values())

    def aggregation(self, schema: Selection, lattice: Lattice, is_streamed: bool = False) -> Aggregation:
        request, empty = self.request.replace(order="xyz"), schema.cloud.part(0, 0)
        self.rules = rules = choose_rules(empty, request.keep, request.rules or {})
        fields = {name: Field(name, values.dtype.str) for name, values in empty.fields.items()}
        key = (
            kinds.point_key(request.keep, [fields[axis] for axis in XYZ])
            if request.keeps_input_points
            else None
        )
        if set(rules.values()) == {"point"}:
            cloud: Reduction = Pick(WHOLE_POINT, key)
        else:
            parts = _by_rules(fields, rules, key, functools.partial(_centre, lattice, request))
            cloud = Derived(functools.partial(_as_cloud, empty), tuple(parts[name] for name in fields))
        reductions = {"cloud": cloud, COUNTS: COUNTS}
        if self._gives_rows:
            reductions["source_rows"] = Pick(INPUT_ROW, key)
        return Aggregation(
            request,
            lattice,
            reductions,
            empty.names,
            lambda chosen: Points(chosen.cloud, {}),
            lambda points: places_in_range(points.cloud, lattice, request, self.backend),
            dict.fromkeys(reductions, "thin"),
            needs_input_rows=self._gives_rows or "last" in (request.keep, *rules.values()),
        )


def _by_rules(
    fields: Mapping[str, Field], rules: Mapping[str, str], key: Term, centre: Any
) -> dict[str, Reduction]:
    """Each field's reduction. `key` picks the point that is kept, and `centre` works out a voxel's."""
    valid: dict[str, Term] = {}
    for flag, voided in meanings.invalid_flags(fields).items():
        valid |= dict.fromkeys(voided, kinds.validity(fields[flag])[0])
    found: dict[str, Reduction] = {}
    if normal := [name for name, rule in rules.items() if rule == "unit"]:
        found.update(zip(normal, kinds.unit_vector([fields[name] for name in normal]), strict=True))
    for group in meanings.groups(fields):
        if len(voting := [name for name in group if rules[name] == "vote"]) > 1:
            joint = kinds.joint_vote([fields[name] for name in voting], valid.get(voting[0]))
            found.update(zip(voting, joint, strict=True))
    for name, rule in rules.items():
        field = fields[name]
        if name in XYZ and rule in ("mean", "center"):
            # A mean of whole coordinates is not a whole number, and float16 would round it out of its voxel.
            dtype = np.dtype(field.dtype)
            field = Field(
                name, (np.promote_types(dtype, np.float32) if dtype.kind == "f" else np.dtype(np.float64)).str
            )
        if rule == "center":
            found[name] = Derived(functools.partial(centre, field), (CELLS,))
        elif rule == "point":
            found[name] = Pick(field, key)
        elif name not in found and rule != "linked":
            found[name] = kinds.rule(rule, field, valid.get(name))
    if "linked" in rules.values():
        leader, follower = meanings.find(fields, meanings.RETURNS)
        found[follower] = kinds.linked(fields[follower], fields[leader], found[leader])
    return found


def _centre(lattice: Lattice, request: Request, axis: Field, cells: NDArray[Any]) -> NDArray[Any]:
    return centres(cells, lattice, request)[:, XYZ.index(str(axis.name))].astype(axis.dtype)


def _as_cloud(like: Cloud, *columns: NDArray[Any]) -> Cloud:
    fields = dict(zip(like.names, columns, strict=True))
    return dataclasses.replace(like, fields=fields, sensors=like.sensors.for_all())
