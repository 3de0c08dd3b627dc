"""Voxels as a cloud, with a point at each one's centre, so that every writer of clouds takes them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from voxcli.cloud import XYZ, Cloud
from voxcli.io import crs
from voxcli.io.atomic import PathLike
from voxcli.io.formats import output_format
from voxcli.io.writing import write_chunks
from voxcli.support.meanings import colour_with_alpha
from voxcli.voxels import Record, Voxels

_WITH_COLOUR = ("ply", "pcd", "las", "laz")  # formats that bring red, green and blue to a depth of their own


def write_table(
    path: PathLike, record: Record, count: int, parts: Callable[[], Iterable[Voxels]], overwrite: bool
) -> tuple[str, ...]:
    """`parts()` gives the `count` rows in at least one part, as often as it is called."""
    system = None if record.crs is None else crs.from_text(record.crs)
    has_colour = output_format(str(path)).name in _WITH_COLOUR

    def chunks() -> Iterator[Cloud]:
        for part in parts():
            labels = {} if part.labels is None else {"label": part.labels}
            names = _feature_columns(record, (*XYZ, "count", *labels), has_colour)
            features = {name: part.features[:, place] for place, name in names.items()}
            centres = dict(zip(XYZ, part.centers().T, strict=True))
            yield Cloud({**centres, "count": part.counts, **features, **labels}, crs=system)

    return write_chunks(path, count, chunks, overwrite)


def _feature_columns(record: Record, others: tuple[str, ...], has_colour: bool) -> dict[int, str]:
    """The name of each feature's column, by the feature's place. `others` name the table's other columns."""
    reduction, taken, names = record.request.reduction, set(others), {}
    if has_colour and reduction in ("sum", "prod"):  # these are no colours, and would be clipped as such
        taken |= {name.casefold() for name in colour_with_alpha(record.fields)}
    own = {field.casefold() for field in record.fields}
    for place, field in enumerate(record.fields):
        if reduction is None and field == "count":  # the table has that statistic anyway
            continue
        name = f"{field}_{reduction}" if reduction and field.casefold() in taken else field
        while name.casefold() in taken or (name != field and name.casefold() in own):
            name += "_"
        names[place] = name
        taken.add(name.casefold())
    return names
