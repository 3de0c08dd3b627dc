"""Running the steps on chunks of points."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud, concatenate
from voxcli.options.table import CAUSES
from voxcli.request import Request
from voxcli.steps.base import Chunk, Filter, Selection
from voxcli.steps.compiling import Steps, steps_of
from voxcli.steps.implied import with_implied_steps, with_true_reference
from voxcli.support.arrays import Array, cast, library, on_device_of, rows_where
from voxcli.support.copies import with_members
from voxcli.voxels import Dropped

if TYPE_CHECKING:
    from voxcli.backends import Backend

# A point's fate is 0 while it stays, and else the number of the first cause that dropped it.
FATE_CODES = {cause: code for code, cause in enumerate(CAUSES, 1)}


def mark(chunk: Chunk, steps: Steps) -> tuple[Chunk, Array]:
    """Run the steps, but keep the dropped points. Gives each point's fate, or None if no step drops any."""
    fates = None
    with np.errstate(all="ignore"):
        for step in steps:
            if isinstance(step, Filter):
                lost = ~step.keeps(chunk)
                codes = cast(lost if fates is None else lost & (fates == 0), np.uint8) * FATE_CODES[step.name]
                fates = codes if fates is None else fates + codes
            else:
                chunk = step.apply(chunk)
    return chunk, fates


def apply_steps(
    chunks: Sequence[Chunk],
    request: Request,
    backend: Backend | None = None,
    *,
    dtype: str | None = None,
    rows: bool = True,
    sensors: bool = False,
    rng: np.random.Generator | None = None,
    beams: bool = False,
    withheld: bool = True,
) -> Selection:
    """Run the steps on one or more chunks, join what they leave, and count what each step drops.

    With a `backend`, its native pass may do the work: `fused.py` explains `dtype`, `rows` and `sensors`.
    `rng` shuffles the points, in place of the request's seed. `beams` says that they are for occupancy.
    With `withheld` false, the points that are flagged so stay.
    """
    chunks = [with_implied_steps(chunk, request, backend, beams, withheld) for chunk in chunks]
    first, steps, chosen = chunks[0], [steps_of(request, chunk.options) for chunk in chunks], None
    if not any(steps):
        if len(chunks) == 1:
            chosen = Selection(first.cloud, first.labels, None, len(first.cloud), Dropped())
    elif backend is not None:
        from voxcli.steps.fused import in_one_pass

        chosen = in_one_pass(chunks, steps, request, backend, dtype, rows, sensors)
    chosen = chosen or step_by_step(chunks, steps)
    cloud = _described(with_true_reference(chosen.cloud, request), first, steps[0])
    if cloud is not chosen.cloud or first.label_field is not None:
        chosen = chosen._replace(cloud=cloud, label_field=first.label_field)
    if rng is None and request.shuffle is None:
        return chosen
    order = on_device_of(cloud.part(0, 0)["x"], permutation(len(cloud), request, rng))
    cloud, labels, *_ = Chunk(cloud, chosen.labels).take(order)
    return chosen._replace(
        cloud=cloud, labels=labels, rows=order if chosen.rows is None else chosen.rows[order]
    )


def permutation(count: int, request: Request, rng: np.random.Generator | None) -> NDArray[Any]:
    """For `--shuffle`: a random order, from `rng` if it is given and otherwise from the request's seed."""
    # RandomState's stream is frozen across NumPy versions, and is the one training code seeds.
    return (rng or np.random.RandomState(request.shuffle)).permutation(count)


def _described(cloud: Cloud, first: Chunk, steps: Steps) -> Cloud:
    """Notes that the points were moved, and takes the field of their labels out of the usual features."""
    if steps and any(step.moves for step in steps):
        cloud = with_members(cloud, is_moved=True)
    if first.label_field is not None and first.labels is not None:
        labels = first.cloud.resolve(first.label_field)
        features = tuple(name for name in cloud.feature_names(None) if name != labels or name in XYZ)
        cloud = dataclasses.replace(cloud, default_features=features)
    return cloud


def step_by_step(chunks: Sequence[Chunk], steps: Sequence[Steps]) -> Selection:
    """Each chunk's `steps`, for any cloud. This is the reference for the native pass."""
    parts, places, points, dropped = [], [], 0, Dropped()
    for (chunk, fates), own in zip(map(mark, chunks, steps), steps, strict=True):
        size, rows = len(chunk.cloud), None
        if fates is not None:
            rows = rows_where(fates == 0)
            causes = [step.name for step in own if isinstance(step, Filter)]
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
                [at + (np.arange(size) if kept is None else kept) for at, size, kept in places]
            )
        else:
            rows = None
    return Selection(chunk.cloud, chunk.labels, rows, points, dropped)
