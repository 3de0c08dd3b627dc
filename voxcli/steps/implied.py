"""What the points call for with no flag: dropping those that are void, and a stale reference system."""

from __future__ import annotations

import copy
import dataclasses

import numpy as np

from voxcli.backends import Backend
from voxcli.cloud import METRES, XYZ, Cloud
from voxcli.request import Request
from voxcli.steps.base import Chunk
from voxcli.steps.compiling import steps_of
from voxcli.support.meanings import find
from voxcli.support.motion import IDENTITY
from voxcli.warning import DataWarning

_OF_A_SURVEY = ("classification", "return_number")  # with both, the classes are LAS's
_NOISE = DataWarning(
    "noise",
    "has points of the classes 7 or 18, which are noise, and they count",
    "--where 'classification!=7 and classification!=18' drops them",
)
_KEPT_MISSED_RETURNS = DataWarning(
    "missed-returns",
    "the scans have points at exactly 0,0,0, which are missed returns, and which the frameworks keep",
    "drop them with --min-range 0.1",
)


def fields_looked_at(cloud: Cloud) -> tuple[str, ...]:
    """Besides the coordinates."""
    return find(cloud.names, ("withheld",)) + find(cloud.names, _OF_A_SURVEY)


def with_implied_steps(
    chunk: Chunk, request: Request, backend: Backend | None = None, beams: bool = False, withheld: bool = True
) -> Chunk:
    """The chunk with the options for the steps `withheld` and `missed_returns`, if they would drop a point.

    Missed returns do harm only with `beams` or a pose.
    """
    if withheld and fields_looked_at(chunk.cloud):
        chunk = _with_survey_flags(chunk, request)
    cloud, is_posed = chunk.cloud, "pose" in chunk.options
    if "missed_returns" in chunk.options or not (beams or is_posed):
        return chunk
    if request.min_range and cloud.sensors.is_origin:  # which drops them anyway
        return chunk
    from voxcli.steps.missed_returns import rows_of

    rows = rows_of(cloud, None if backend is None else backend.scan_kernels)
    # In a cloud that is not in its sensor's frame, a single point may well lie at 0,0,0.
    if len(rows) < (1 if is_posed or cloud.sensors.is_origin else 2):
        return chunk
    if not (request.hard or request.model_input):
        return chunk._replace(options={**chunk.options, "missed_returns": True})
    from voxcli.steps.applying import mark

    if (
        fates := mark(missed := chunk.take(rows), steps_of(request, missed.options))[1]
    ) is not None and fates.all():
        return chunk
    return chunk._replace(cloud=dataclasses.replace(cloud, notices=(*cloud.notices, _KEPT_MISSED_RETURNS)))


def _with_survey_flags(chunk: Chunk, request: Request) -> Chunk:
    """`--where` decides about any flag that it mentions."""
    from voxcli.steps.where import mentions

    cloud = chunk.cloud
    for name in find(cloud.names, ("withheld",)):
        if not mentions(request.where, name) and cloud.fields[name].any():
            chunk = chunk._replace(options={**chunk.options, "withheld": name})
    for name in find(cloud.names, _OF_A_SURVEY)[:1]:
        if not mentions(request.where, name):
            is_noise = ((classes := cloud.fields[name]) == 7) | (classes == 18)
            if "withheld" in chunk.options:
                is_noise &= cloud.fields[chunk.options["withheld"]] == 0
            if is_noise.any():
                notices = (*cloud.notices, _NOISE.about(cloud.source))
                chunk = chunk._replace(cloud=dataclasses.replace(cloud, notices=notices))
    return chunk


def with_true_reference(cloud: Cloud, request: Request) -> Cloud:
    """Without a reference system that the steps make wrong, and with LAS's resolution scaled as they do."""
    if cloud.crs is None and cloud.header is None:
        return cloud
    factors = {cloud.resolve(name): factor for name, factor in (request.scale or {}).items()}
    stretch = np.abs([factors.get(axis, 1.0) for axis in XYZ])
    causes = ["--scale"] if any(factors.get(axis, 1) != 1 for axis in XYZ) else []
    if request.transform not in (None, IDENTITY):
        stretch *= (
            min(np.linalg.norm(np.reshape(request.transform, (3, 4))[:, :3], axis=0).round(3).min(), 1) or 1
        )
        causes += [] if cloud.crs == METRES else ["--transform"]
    if request.needs_poses and not request.has_window and cloud.crs != METRES:
        causes.append("--poses")
    if hasattr(cloud.header, "scales") and ((stretch > 0) & (stretch < 1)).any():
        header = copy.copy(cloud.header)
        header.scales = header.scales * np.where(stretch > 0, stretch.clip(max=1), 1)
        cloud = dataclasses.replace(cloud, header=header)
    if cloud.crs is None or not causes:
        return cloud
    cause = f"{causes[0]} changes coordinates, so {cloud.crs.name} no longer describes them, and is left out"
    stale = DataWarning("no-crs", cause, source=cloud.source)
    return dataclasses.replace(cloud, crs=None, notices=(*cloud.notices, stale))
