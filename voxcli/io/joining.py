"""Several inputs, such as neighbouring tiles, as one cloud."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import METRES, Cloud, Columns, Packed, concatenate
from voxcli.errors import DataError
from voxcli.io.colour import channels, white
from voxcli.support.casting import cast, common_type, holds
from voxcli.support.meanings import in_unit_of, unit
from voxcli.warning import DataWarning, Warnings

# `join` infers a cloud's colour depth from this many leading points.
SAMPLE_ROWS = 4096

# Fields that LAS's older point formats lack. Zero is right for them: no overlap, and a single channel.
_ZERO_IN_OLD_LAS = ("overlap", "scanner_channel")


def join(clouds: Sequence[Cloud], is_needed: Callable[[str], bool]) -> Cloud:
    """`is_needed` says whether the job uses a field."""
    source, clouds = f"{clouds[0].source} and {len(clouds) - 1} more", _without_blanks(clouds)
    first = clouds[0]
    tiles = all(cloud.format in ("las", "laz") for cloud in clouds)
    _check_systems(clouds)
    names, left_out = _tile_fields(clouds) if tiles else (_same_fields(clouds), ())
    if set(channels(first)) <= set(names):
        _check_colour_types(clouds)
        depths = ColourDepths()
        for cloud in clouds:
            depths.add([cloud.part(0, SAMPLE_ROWS)])
    if tiles and "gps_time" in names and not _share_a_clock(clouds, is_needed):
        names = tuple(name for name in names if name != "gps_time")
    if tiles:
        from voxcli.io.las.tiles import share_header

        clouds = share_header(clouds)
    are_packed = all(
        isinstance(cloud.fields, Packed) and cloud.header is clouds[0].header for cloud in clouds
    )
    if not are_packed or len(names) < len(clouds[0].names):
        clouds = _with_common_types(clouds, names)
    crs = min((cloud.crs for cloud in clouds if cloud.crs), key=METRES.__eq__, default=None)
    joint = concatenate(clouds)
    features = joint.default_features and tuple(name for name in joint.default_features if name in names)
    notices = joint.notices + left_out
    return dataclasses.replace(joint, source=source, crs=crs, default_features=features, notices=notices)


def conform(chunk: Cloud, joint: Cloud) -> Cloud:
    """Convert a chunk of one input to the fields and types of `joint`, the cloud that `join` returned."""
    ours, own = joint.fields, chunk.fields
    fields: Mapping[str, NDArray[Any]]
    if not len(chunk):
        fields = joint.part(0, 0).fields
    elif isinstance(ours, Packed) and isinstance(own, Packed):
        fields = ours.with_records(own.records)
    else:
        fields = _fields_as(chunk, {name: values.dtype for name, values in ours.items()})
        fields = fields if isinstance(ours, Columns) else dict(fields)
    return dataclasses.replace(joint, fields=fields, sensors=chunk.sensors, notices=chunk.notices)


def _without_blanks(clouds: Sequence[Cloud]) -> Sequence[Cloud]:
    """Without the clouds that have no points and other fields, as a filter that was left with none writes."""
    full = next(filter(len, clouds), clouds[0])
    if full.format in ("las", "laz"):  # tiles may differ in their fields anyway
        return clouds
    names = sorted(map(str.casefold, full.names))
    return [cloud for cloud in clouds if len(cloud) or sorted(map(str.casefold, cloud.names)) == names]


def _with_common_types(clouds: Sequence[Cloud], names: Sequence[str]) -> list[Cloud]:
    types = {name: common_type([_field(cloud, name) for cloud in clouds]) for name in names}
    return [dataclasses.replace(cloud, fields=_fields_as(cloud, types)) for cloud in clouds]


def _fields_as(cloud: Cloud, types: Mapping[str, np.dtype[Any]]) -> Mapping[str, NDArray[Any]]:
    own = cloud.fields
    if (
        isinstance(own, Columns)
        and own.names == tuple(types)
        and len(set(types.values())) == 1
        and holds(types["x"], own.array)
    ):
        return Columns(own.array.astype(types["x"], copy=False), own.names)
    fix = "store it in one type in all inputs, or process them apart"
    return {
        name: cast(
            _field(cloud, name), dtype, f"{cloud.source}: to join the other inputs, {name} must be", fix
        )
        for name, dtype in types.items()
    }


def _field(cloud: Cloud, name: str) -> NDArray[Any]:
    """This input's values for the joined cloud's field `name`, which it may spell or scale differently."""
    if name in cloud.names:
        return cloud.fields[name]
    if name in _ZERO_IN_OLD_LAS and cloud.format in ("las", "laz"):
        return np.zeros(len(cloud), np.uint8)
    if name == "scan_angle" and "scan_angle_rank" in cloud.names and cloud.format in ("las", "laz"):
        return np.rint(in_unit_of(name, "scan_angle_rank", cloud["scan_angle_rank"])).astype(np.int16)
    own = cloud.resolve(name)
    return cloud[own] if unit(own) == unit(name) else in_unit_of(name, own, cloud[own])


def _same_fields(clouds: Sequence[Cloud]) -> tuple[str, ...]:
    first = clouds[0]
    for other in clouds[1:]:
        if sorted(map(str.casefold, other.names)) != sorted(map(str.casefold, first.names)):
            raise DataError(
                f"{other.source}: has the fields {', '.join(other.names)}, but {first.source} has "
                f"{', '.join(first.names)}; process them apart"
            )
    return first.names


def _tile_fields(clouds: Sequence[Cloud]) -> tuple[tuple[str, ...], Warnings]:
    """The fields that all LAS tiles share, and a warning about the rest.

    If any tile has a LAS 1.4 point format, the fields have that format's names.
    """
    new = [cloud for cloud in clouds if "scan_angle" in cloud.header.point_format.standard_dimension_names]

    def fields(cloud: Cloud) -> set[str]:
        if not new or cloud in new:
            return set(cloud.names)
        return {*cloud.names, "scan_angle", *_ZERO_IN_OLD_LAS} - {"scan_angle_rank"}

    each = [fields(cloud) for cloud in clouds]
    common = set.intersection(*each)
    names = tuple(name for name in (new or clouds)[0].names if name in common)
    if not (partial := sorted(set.union(*each) - common)):
        return names, ()
    poorest = min(zip(clouds, each, strict=True), key=lambda pair: len(pair[1]))[0]
    cause = f"not all inputs have {', '.join(partial)}, so they are left out"
    return names, (
        DataWarning("fields-left-out", cause, "process the inputs apart to keep them", poorest.source),
    )


def _share_a_clock(tiles: Sequence[Cloud], is_needed: Callable[[str], bool]) -> bool:
    """Raises if they do not, and the job uses their times."""
    timed = {one.header.global_encoding.gps_time_type: one.source for one in tiles if one.header.point_count}
    if len(timed) > 1 and is_needed("gps_time"):
        one, other = timed.values()
        raise DataError(
            f"{other}: counts GPS time from another start than {one} (the week's, or adjusted standard "
            "time), and one gps_time cannot hold both; convert one first, or process them apart"
        )
    return len(timed) < 2


def _check_systems(clouds: Sequence[Cloud]) -> None:
    if len(placed := [cloud for cloud in clouds if cloud.crs]) > 1:
        from voxcli.io.crs import check_same

        check_same(placed)


def _check_colour_types(clouds: Sequence[Cloud]) -> None:
    first = clouds[0]
    for name in channels(first):
        for other in clouds[1:]:
            ours, theirs = (cloud.part(0, 0)[name].dtype for cloud in (first, other))
            if ours != theirs and not ours.kind == theirs.kind == "f":
                raise DataError(
                    f"{other.source}: stores colour as {theirs}, but {first.source} as {ours}; "
                    "convert them to one format first"
                )


class ColourDepths:
    """The inputs' colours may have different depths despite one type, as is common among LAS tiles."""

    def __init__(self) -> None:
        self._sources: dict[int, str] = {}

    def add(self, samples: Sequence[Cloud]) -> None:
        """Some points of one input. Raises if their depth is not that of the inputs before."""
        if any(sample[name].any() for sample in samples for name in channels(sample)):
            self._sources[white(samples)] = samples[0].source
        if len(sources := self._sources) > 1:
            dark, bright = min(sources), max(sources)
            raise DataError(
                f"{sources[dark]}: its colours seem to run to {dark}, and those of {sources[bright]} to "
                f"{bright}, so it would look black; convert one first, or process them apart"
            )
