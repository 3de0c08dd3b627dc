"""What is done to points before they get cells. `options.STEPS` lists the steps, and each is a module here.

A step sees a chunk of any size, of arrays or of tensors, and so treats each point alone. It has one of

    keeps(chunk, value, request) -> mask      the points that stay, if its row in the table has `drops`
    apply(chunk, value, request) -> Chunk     the same points with other values, if it has not

where `value` is that of its option. Its row may also name a `check(value)`, which brings what the user gave,
or the contents of the file that they named, into a normal form.
Only `shuffle` differs: it reorders all the points that the other steps leave.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from voxcli.cloud import Cloud, concatenate
from voxcli.options import CAUSES
from voxcli.request import Request
from voxcli.support.arrays import Array, cast, library, rows_where, take
from voxcli.voxels import Dropped

if TYPE_CHECKING:
    from voxcli.backends import Backend

# A point's fate is 0 while it stays, and else the number of the first cause that dropped it.
FATE_CODES = {cause: code for code, cause in enumerate(CAUSES, 1)}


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
) -> Selection:
    """Run the steps on one or more chunks, join what they leave, and count what each step drops.

    With a `backend`, its native pass may do the work: `fused.py` says what `dtype` and `rows` then allow.
    `rng` shuffles the points, in place of the request's seed. `beams` says that they are for occupancy.
    """
    first, chosen = chunks[0], None
    if not (request.steps or first.options):
        if len(chunks) == 1:
            chosen = Selection(first.cloud, first.labels, None, len(first.cloud), Dropped())
    elif backend is not None:
        from voxcli.steps.fused import in_one_pass

        chosen = in_one_pass(chunks, request, backend, dtype, rows)
    chosen = chosen or step_by_step(chunks, request)
    if beams or "pose" in first.options:
        from voxcli.steps.missed_returns import with_warning

        # A window's other scans are looked at when they are key scans.
        own = chunks[:1] if first.options.get("time_lag") is not None else chunks
        chosen = with_warning(chosen, own, request)
    if rng is None and request.shuffle is None:
        return chosen
    return step("shuffle").shuffled(chosen, request, rng)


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
