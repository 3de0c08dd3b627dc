"""Voxels as a cloud, with a point at each one's centre, so that every writer of clouds takes them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from voxcli.cloud import UNKNOWN_SENSOR, XYZ, Cloud
from voxcli.io import crs
from voxcli.io.atomic import PathLike
from voxcli.io.formats import Format, output_format
from voxcli.io.writing import write_chunks
from voxcli.options.reductions import OUTSIDE_THE_VALUES, kind_of
from voxcli.support.meanings import colour_with_alpha, find, is_categorical
from voxcli.voxels import ROW_ARRAYS, Record, Voxels
from voxcli.warning import Warnings

HELD_ARRAYS = frozenset(ROW_ARRAYS)


def write_table(
    path: PathLike, record: Record, count: int, parts: Callable[[], Iterable[Voxels]], overwrite: bool
) -> Warnings:
    """`parts()` gives the `count` rows in at least one part, as often as it is called."""
    system = None if record.crs is None else crs.from_text(record.crs)
    names = _feature_columns(record, output_format(str(path)))

    def chunks() -> Iterator[Cloud]:
        for part in parts():
            labels = {} if part.labels is None else {"label": part.labels}
            features = {name: part.features[:, place] for place, name in names.items()}
            centres = dict(zip(XYZ, part.centers().T, strict=True))
            yield Cloud(
                {**centres, "count": part.counts, **features, **labels}, crs=system, sensors=UNKNOWN_SENSOR
            )

    return write_chunks(path, count, chunks, overwrite)


def _feature_columns(record: Record, entry: Format) -> dict[int, str]:
    """The name of each feature's column, by the feature's place."""
    reduction, taken, names = record.request.reduction, {*XYZ, "count", "label"}, {}
    if entry.interprets_fields:
        taken |= {field.casefold() for field in _changed_in_kind(record.fields, reduction)}
    own = {field.casefold() for field in record.fields}
    for place, field in enumerate(record.fields):
        if record.request.statistic_word(place) == "count":  # the table has that anyway
            continue
        name = f"{field}_{reduction}" if reduction and field.casefold() in taken else field
        while name.casefold() in taken or (name != field and name.casefold() in own):
            name += "_"
        names[place] = name
        taken.add(name.casefold())
    return names


def _changed_in_kind(fields: tuple[str, ...], reduction: str | None) -> list[str]:
    """A sum of colours is not a colour, nor a mean of classes a class, though a format takes them so."""
    classes = [field for field in fields if is_categorical(field)]
    if reduction in OUTSIDE_THE_VALUES:
        return [*classes, *colour_with_alpha(fields), *find(fields, ["gps_time"])]
    return classes if reduction and kind_of(reduction) in ("mean", "median", "percentile") else []
