"""Telling a reader which fields a job uses, so that it need not decode the others."""

from __future__ import annotations

import functools

from voxcli.cloud import XYZ, Cloud
from voxcli.job import Job
from voxcli.request import Request
from voxcli.steps.implied import fields_looked_at
from voxcli.support.copies import with_members
from voxcli.support.meanings import invalid_flags

# The steps whose fields `_needed` knows. With any other one, and so with any new one, all are decoded.
_KNOWN_STEPS = frozenset(("where", "min_range", "max_range", "drop_box", "transform", "crop", "shuffle"))


def with_needed_fields(job: Job) -> Job:
    """Only for one file by itself: joining files compares all their fields, and a picture may show any."""
    scan, settings = job.sample.scans[0], job.settings
    is_alone = len(job.sample.scans) == 1 and scan.cloud is None and not (scan.pose or scan.options)
    if not is_alone or job.wants == "points" or job.kept is not None or settings.unit_intensity:
        return job
    if not _KNOWN_STEPS.issuperset(job.request.steps) or job.request.model_input:
        return job
    labels = (job.sample.labels,) if isinstance(job.sample.labels, str) else ()
    reading = with_members(settings.reading, needed=functools.partial(_needed, job.request, labels))
    return job._replace(settings=with_members(settings, reading=reading))


def _needed(request: Request, labels: tuple[str, ...], schema: Cloud) -> set[str]:
    return {*XYZ, *fields_used(request, labels, schema)}


def fields_used(request: Request, labels: tuple[str, ...], schema: Cloud) -> set[str]:
    """The coordinates are among them only as features, or for `--where`."""
    from voxcli.steps.where import fields_in

    named = map(schema.resolve, (*labels, *fields_in(request.where)))
    features = schema.feature_names(request.used_fields)
    return {*features, *named, *fields_looked_at(schema), *invalid_flags(schema.names)}
