"""Voxelizing a map of many posed scans, a scan at a time."""

from __future__ import annotations

import numpy as np

from voxcli.backends import Reduced
from voxcli.backends.maps import Running
from voxcli.cloud import Cloud
from voxcli.operations.base import Job
from voxcli.operations.common import folding
from voxcli.operations.common.ballots import Ballots
from voxcli.operations.common.lattices import lattice_for
from voxcli.operations.common.voting import vote_labels
from voxcli.operations.voxelize.carrying import finished
from voxcli.operations.voxelize.features import FeatureType
from voxcli.operations.voxelize.memory import tables_of
from voxcli.operations.voxelize.mending import LongSums, WideSums, crowding_warnings
from voxcli.steps import Selection, apply_steps
from voxcli.voxels import Dropped, Voxels

_ALLOWED = ("reduce", "features", "order", "ignore_label", "mixed_labels", "padded", "packed")


def fold_voxels(job: Job) -> tuple[Voxels, Cloud] | None:
    """The voxels and the first scan, or None if the map has to be made the long way."""
    return folding.try_folding(job, _ALLOWED, _fold)


def _fold(job: Job, dtype: str, feature_dtype: str | None = None) -> tuple[Voxels, Cloud]:
    """With no `feature_dtype`, the first scan decides on one."""
    request, folded = job.request, folding.FoldedMap(job, dtype, lattice_for)
    outline, labelled = folded.outline.cloud, folded.outline.labels is not None
    feature_type = FeatureType(outline, request)
    if feature_dtype is None:
        feature_type.add(apply_steps([folded.first], request).cloud)
        feature_dtype = feature_type.dtype(folded.lattice)
    fields = feature_type.fields
    running = Running(feature_dtype, len(fields), request.reduce)
    ballots = Ballots(folded.outline.labels.dtype) if labelled else None

    def share_of(chosen: Selection, sums: folding.Accumulator) -> folding.Share:
        xyz, values = tables_of(chosen.cloud, fields, folded.lattice, request, feature_dtype, job.backend)
        return folding.Share(lambda: xyz, [(sums, values)])

    def first_share_of(chosen: Selection) -> folding.Share:
        feature_type.add(chosen.cloud)
        share, votes = share_of(chosen, running), [] if ballots is None else [(ballots, chosen.labels)]
        return share._replace(additions=[*share.additions, *votes])

    folded.visit(first_share_of)
    lattice, warnings = lattice_for(outline, request, folded.bounds)
    folded.require_precision(lattice)
    if feature_type.dtype(lattice) != feature_dtype:
        return _fold(job, dtype, feature_type.dtype(lattice))
    long_sums = LongSums.of(outline, fields, lattice, request, feature_dtype)
    if long_sums is not None and running.most_points(folded.voxels) <= long_sums.harmless_count:
        long_sums = None
    cells, rows = folded.finish(lattice, may_revisit=long_sums is not None)
    features, counts = running.take(rows, request.threads)
    features, labels = finished(features, counts, request.reduce), None
    coords = cells if request.order == "zyx" else np.ascontiguousarray(cells[:, ::-1])
    if long_sums is not None and len(long := long_sums.voxels(Reduced(coords, features, counts, Dropped()))):
        wide = WideSums(rows[long], len(rows), len(fields), job.backend)
        folded.revisit(lambda chosen: share_of(chosen, wide))
        features[long] = wide.features(counts[long], request.reduce)
    job.timer.lap("reduce")
    if ballots is not None:
        values, places, votes = ballots.counted(rows)
        labels = vote_labels(values, places, len(rows), request, votes)
        job.timer.lap("labels")
    crowding = crowding_warnings(outline, request, lattice, feature_dtype, counts.max) if fields else ()
    notices = (*folded.warnings, *warnings, *feature_type.warnings(lattice), *crowding)
    record = folded.record(request, lattice, fields)
    return Voxels(coords, features, counts, record, labels=labels, notices=notices), folded.first.cloud
