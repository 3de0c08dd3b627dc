"""What is done to points before they get cells. `options.STEPS` lists the steps, and each is a module here.

A step sees a chunk of any size, of arrays or of tensors, and so treats each point alone. It has one of

    keeps(chunk, value, request) -> mask      the points that stay, if its row in the table has `drops`
    apply(chunk, value, request) -> Chunk     the same points with other values, if it has not

where `value` is that of its option. Its row may also name a `check(value)`, which brings what the user gave,
or the contents of the file that they named, into a normal form.
Only `shuffle` differs: it reorders all the points that the other steps leave.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from voxcli.cloud import XYZ, Cloud, concatenate
from voxcli.options import CAUSES
from voxcli.request import Request
from voxcli.support.arrays import Array, cast, library, rows_where, take
from voxcli.support.copies import with_members
from voxcli.voxels import Dropped

if TYPE_CHECKING:
    from voxcli.backends import Backend

# A point's fate is 0 while it stays, and else the number of the first cause that dropped it.
FATE_CODES = {cause: code for code, cause in enumerate(CAUSES, 1)}
MOTIONS = ("pose", "sweep_pose", "transform")  # the steps that move points, in the order they run


class Chunk(NamedTuple):
    """Some points of one scan."""

    cloud: Cloud
    labels: Array = None
    label_field: str | None = None  # the field that holds them, if one does
    options: Mapping[str, Any] = {}  # the scan's own values for steps, which go before the request's

    @classmethod
    def labelled(cls, cloud: Cloud, labels: Any) -> Chunk:
        """`labels` is a field's name, one integer per point, or None."""
        field = labels if isinstance(labels, str) else None
        return cls(cloud, None if labels is None else cloud.labels(labels), field)

    def take(self, rows: Array) -> Chunk:
        labels = None if self.labels is None else take(self.labels, rows)
        options = self.options
        if "moving" in options:  # the one option that has a value for each point
            options = {**options, "moving": take(options["moving"], rows)}
        return self._replace(cloud=self.cloud.take(rows), labels=labels, options=options)

    def with_fields(self, changed: Mapping[str, Array]) -> Chunk:
        return self._replace(cloud=self.cloud.with_fields(changed))


class Selection(NamedTuple):
    """What the steps leave of some chunks."""

    cloud: Cloud
    labels: Array
    rows: Array  # each point's in the input; None if all are there, in order
    points: int  # of the input
    dropped: Dropped
    label_field: str | None = None  # the field that holds the labels, if one does


@functools.cache
def step(name: str) -> Any:
    return importlib.import_module(f"voxcli.steps.{name}")


def mark(chunk: Chunk, request: Request) -> tuple[Chunk, Array]:
    """Run the steps, but keep the dropped points. Gives each point's fate, or None if no step drops any."""
    request, fates = request.replace(**chunk.options) if chunk.options else request, None
    with np.errstate(all="ignore"):
        for name in request.steps:
            if name == "shuffle":
                continue
            if name not in FATE_CODES:
                chunk = step(name).apply(chunk, getattr(request, name), request)
            else:
                lost = ~step(name).keeps(chunk, getattr(request, name), request)
                codes = cast(lost if fates is None else lost & (fates == 0), np.uint8) * FATE_CODES[name]
                fates = codes if fates is None else fates + codes
    return chunk, fates


def apply_steps(
    chunks: Sequence[Chunk],
    request: Request,
    backend: Backend | None = None,
    *,
    dtype: str | None = None,
    rows: bool = True,
    rng: np.random.Generator | None = None,
    beams: bool = False,
    withheld: bool = True,
) -> Selection:
    """Run the steps on one or more chunks, join what they leave, and count what each step drops.

    With a `backend`, its native pass may do the work: `fused.py` says what `dtype` and `rows` then allow.
    `rng` shuffles the points, in place of the request's seed. `beams` says that they are for occupancy.
    With `withheld` false, the points that are flagged so stay.
    """
    implied = step("implied")
    chunks = [implied.with_implied_steps(chunk, request, beams, withheld) for chunk in chunks]
    first, chosen = chunks[0], None
    if not (request.steps or first.options):
        if len(chunks) == 1:
            chosen = Selection(first.cloud, first.labels, None, len(first.cloud), Dropped())
    elif backend is not None:
        from voxcli.steps.fused import in_one_pass

        chosen = in_one_pass(chunks, request, backend, dtype, rows)
    chosen = chosen or step_by_step(chunks, request)
    cloud = _described(implied.with_true_reference(chosen.cloud, request), first, request)
    if cloud is not chosen.cloud or first.label_field is not None:
        chosen = chosen._replace(cloud=cloud, label_field=first.label_field)
    if rng is None and request.shuffle is None:
        return chosen
    return step("shuffle").shuffled(chosen, request, rng)


def _described(cloud: Cloud, first: Chunk, request: Request) -> Cloud:
    """Notes that the points were moved, and takes the field of their labels out of the usual features."""
    if (request.steps or first.options) and any(
        name in request.steps or first.options.get(name) for name in MOTIONS
    ):
        cloud = with_members(cloud, is_moved=True)
    if first.label_field is not None and first.labels is not None:
        labels = first.cloud.resolve(first.label_field)
        features = tuple(name for name in cloud.feature_names(None) if name != labels or name in XYZ)
        cloud = dataclasses.replace(cloud, default_features=features)
    return cloud


def step_by_step(chunks: Sequence[Chunk], request: Request) -> Selection:
    """Every step but the shuffle, for any cloud. This is the reference for the native pass."""
    parts, places, points, dropped = [], [], 0, Dropped()
    for chunk, fates in (mark(chunk, request) for chunk in chunks):
        size, rows = len(chunk.cloud), None
        if fates is not None:
            rows = rows_where(fates == 0)
            causes = FATE_CODES.keys() & {*request.steps, *chunk.options}
            counts = {name: int(library(fates).count_nonzero(fates == FATE_CODES[name])) for name in causes}
            chunk, dropped = chunk.take(rows), dropped.plus(Dropped(**counts))
        parts.append(chunk)
        places.append((points, size, rows))
        points += size
    chunk, rows = parts[0], places[0][2]
    if len(parts) > 1:  # files, so no tensors
        labels = None if chunk.labels is None else np.concatenate([part.labels for part in parts])
        chunk = Chunk(concatenate([part.cloud for part in parts]), labels)
        if len(chunk.cloud) < points:
            rows = np.concatenate(
                [at + (np.arange(size) if own is None else own) for at, size, own in places]
            )
        else:
            rows = None
    return Selection(chunk.cloud, chunk.labels, rows, points, dropped)
