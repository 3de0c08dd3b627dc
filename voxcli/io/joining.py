"""Several inputs, such as neighbouring tiles, as one cloud."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from voxcli.cloud import Cloud, concatenate
from voxcli.errors import DataError
from voxcli.io.colour import channels, white

# `join` looks at no more of a cloud's values than its first so many.
SAMPLE_ROWS = 4096


def join(clouds: Sequence[Cloud]) -> Cloud:
    first = clouds[0]
    for cloud in clouds[1:]:
        check_joinable(first, cloud)
    if all(cloud.format in ("las", "laz") for cloud in clouds):
        from voxcli.io.las import share_header

        clouds = share_header(clouds)
    crs = next((cloud.crs for cloud in clouds if cloud.crs), None)
    joint, source = concatenate(clouds), f"{first.source} and {len(clouds) - 1} more"
    return dataclasses.replace(
        joint, source=source, crs=crs, warnings=joint.warnings + _depth_warnings(clouds)
    )


def _depth_warnings(clouds: Sequence[Cloud]) -> tuple[str, ...]:
    """Fields of one type can still hold colour at different depths, as LAS tiles' often do."""
    sources = {}
    for sample in (cloud.part(0, SAMPLE_ROWS) for cloud in clouds):
        if any(sample[name].any() for name in channels(sample)):
            sources[white([sample])] = sample.source
    if len(sources) < 2:
        return ()
    dark, bright = min(sources), max(sources)
    return (
        f"{sources[dark]}: its colours seem to run to {dark}, and those of {sources[bright]} to {bright}, so "
        "it will look black; process them apart",
    )


def check_joinable(first: Cloud, other: Cloud) -> None:
    """Either may be just a chunk of its file."""
    if sorted(map(str.casefold, other.names)) != sorted(map(str.casefold, first.names)):
        raise DataError(
            f"{other.source}: has the fields {', '.join(other.names)}, but {first.source} has "
            f"{', '.join(first.names)}; process them apart"
        )
    if first.crs and other.crs and first.crs != other.crs:
        raise DataError(
            f"{other.source}: is in {other.crs.name}, but {first.source} is in {first.crs.name}; "
            "reproject one of them first"
        )
    for name in channels(first)[:1]:
        ours, theirs = (cloud.part(0, 0)[name].dtype for cloud in (first, other))
        if ours != theirs and not ours.kind == theirs.kind == "f":
            raise DataError(
                f"{other.source}: stores colour as {theirs}, but {first.source} as {ours}; "
                "convert them to one format first"
            )
