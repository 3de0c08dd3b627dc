"""Voxelizing a map of many posed scans, a scan at a time."""

from __future__ import annotations

import numpy as np

from voxcli.backends.maps import Running
from voxcli.cloud import Cloud
from voxcli.operations.base import Job
from voxcli.operations.common import folding
from voxcli.operations.common.ballots import Ballots
from voxcli.operations.common.lattices import crowding_warnings, damage_warnings, lattice_for, prepare_for
from voxcli.operations.common.voting import vote_labels
from voxcli.operations.voxelize.carrying import finished
from voxcli.steps import Selection
from voxcli.voxels import Voxels

_ALLOWED = ("reduce", "features", "order", "ignore_label", "mixed_labels", "padded", "packed")


def fold_voxels(job: Job) -> tuple[Voxels, Cloud] | None:
    """The voxels and the first scan, or None if the map has to be made the long way."""
    return folding.try_folding(job, _ALLOWED, _fold)


def _fold(job: Job, dtype: str) -> tuple[Voxels, Cloud]:
    request, folded = job.request, folding.FoldedMap(job, dtype)
    outline, labelled = folded.outline.cloud, folded.outline.labels is not None
    fields = outline.feature_names(request.features)
    running = Running(folded.lattice.dtype, len(fields), request.reduce)
    ballots = Ballots(folded.outline.labels.dtype) if labelled else None
    damage: dict[str, str] = {}  # the first warning about each field

    def share_of(chosen: Selection) -> folding.Share:
        xyz, features, _, _, warnings = prepare_for(folded.lattice, (), chosen.cloud, request)
        if warnings:
            damage.update(
                damage_warnings(chosen.cloud, fields, features, folded.lattice.dtype, request) | damage
            )
        votes = [] if ballots is None else [(ballots, chosen.labels)]
        return folding.Share(lambda: xyz, [(running, features), *votes])

    folded.visit(share_of)
    lattice, warnings = lattice_for(outline, request, folded.bounds)
    folded.require_precision(lattice)
    cells, rows = folded.finish(lattice)
    features, counts = running.take(rows, request.threads)
    features, labels = finished(features, counts, request.reduce), None
    coords = cells if request.order == "zyx" else np.ascontiguousarray(cells[:, ::-1])
    job.timer.lap("reduce")
    if ballots is not None:
        values, places, votes = ballots.counted(rows)
        labels = vote_labels(values, places, len(rows), request, votes)
        job.timer.lap("labels")
    crowding = crowding_warnings(request, lattice, int(counts.max())) if fields else ()
    warnings = (*folded.warnings, *warnings, *(damage[name] for name in fields if name in damage), *crowding)
    record = folded.record(request, lattice, fields)
    return Voxels(coords, features, counts, record, labels=labels, warnings=warnings), folded.first.cloud
