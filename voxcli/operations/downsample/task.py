"""What `downsample` aggregates: a point for each voxel, with all of the cloud's fields."""

from __future__ import annotations

import functools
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
from voxcli.support.copies import with_members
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
        types = tuple((name, values.dtype.str) for name, values in empty.fields.items())
        rules, key, parts = _compiled(
            types,
            request.keep,
            tuple((empty.resolve(name), rule) for name, rule in (request.rules or {}).items()),
        )
        self.rules = dict(rules)
        if set(rules.values()) == {"point"}:
            cloud: Reduction = Pick(WHOLE_POINT, key)
        else:
            centre = Derived(functools.partial(centres, lattice=lattice, request=request), (CELLS,))
            columns = (
                Derived(functools.partial(_axis, one), (centre,)) if type(one) is Field else one
                for one in parts
            )
            cloud = Derived(functools.partial(_as_cloud, empty), tuple(columns))
        reductions = {"cloud": cloud, COUNTS: COUNTS}
        if self._gives_rows:
            reductions["source_rows"] = Pick(INPUT_ROW, key)
        return Aggregation(
            request,
            lattice,
            reductions,
            empty.names,
            points_of=lambda chosen: Points(chosen.cloud, {}),
            places=lambda points: places_in_range(points.cloud, lattice, request, self.backend),
            stage="thin",
            needs_input_rows=self._gives_rows or "last" in (request.keep, *rules.values()),
        )


@functools.lru_cache(maxsize=16)
def _compiled(
    types: tuple[tuple[str, str], ...], keep: str, asked: tuple[tuple[str, str], ...]
) -> tuple[dict[str, str], Term, list[Reduction | Field]]:
    """The rules, the key that picks a point, and each field's reduction.

    An axis of the voxel's centre, which depends on the lattice, stays a `Field`.
    """
    fields = {name: Field(name, dtype) for name, dtype in types}
    rules = choose_rules({name: np.dtype(dtype) for name, dtype in types}, keep, dict(asked))
    key = (
        kinds.point_key(keep, [fields[axis] for axis in XYZ]) if keep not in ("centroid", "center") else None
    )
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
            found[name] = field
        elif rule == "point":
            found[name] = Pick(field, key)
        elif name not in found and rule != "linked":
            found[name] = kinds.rule(rule, field, valid.get(name))
    if "linked" in rules.values():
        leader, follower = meanings.find(fields, meanings.RETURNS)
        found[follower] = kinds.linked(fields[follower], fields[leader], found[leader])
    return rules, key, [found[name] for name in fields]


def _axis(axis: Field, places: NDArray[Any]) -> NDArray[Any]:
    return places[:, XYZ.index(str(axis.name))].astype(axis.dtype)


def _as_cloud(like: Cloud, *columns: NDArray[Any]) -> Cloud:
    fields = dict(zip(like.names, columns, strict=True))
    return with_members(like, fields=fields, sensors=like.sensors.for_all())
