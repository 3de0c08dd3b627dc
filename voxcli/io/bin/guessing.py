"""The likely layout of a file that is not what was assumed. A wrong guess is worse than none."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, default_names
from voxcli.io.bin.periods import LONG_WINDOW, MOST_COLUMNS, WINDOW, Periods, width_of
from voxcli.io.bin.planes import PLANES, is_planar
from voxcli.io.bin.records import Values, record_type
from voxcli.io.bin.values import are_ordinary, impossible_value
from voxcli.io.columns import NAMED_LAYOUTS, SKIP, layout_of
from voxcli.io.source import Source

_ROWS = 80  # in each run of a sample
_FEWEST_ROWS = 12
_MOST_RECORD_BYTES = 256
_MOST_USUAL_COLUMNS = 8
_MOST_TIME = 1e19  # in nanoseconds since 1970
_NANOSECONDS_A_SCAN = 10**9
# The highest magnitude of these fields in the named layouts.
_HIGHEST = {
    **dict.fromkeys(("t", "offset_time", "time_offset"), _NANOSECONDS_A_SCAN // 4),
    "ring": 127,
    "line": 127,
    "cos_angle": 1.001,
    "object_idx": 1 << 24,
    "object_tag": 255,
    "time": 1,
}
_NCLT_HIGHEST, _NCLT_LASERS = 40_000, 32


class Guess(NamedTuple):
    title: str
    columns: int | tuple[str, ...] | None  # as `--columns` takes them, if it can describe the file


def likely_layout(source: Source, width: int | None) -> Guess | None:
    """`width` is the number of columns that the file seems to have as float32."""
    return next(_guesses(source, width), None)


def table_layout(source: Source, kind: str) -> Guess | None:
    """For a file that might as well be float32, which a lattice's pattern must not turn into wide rows."""
    return next(_tables(source, kind, _MOST_USUAL_COLUMNS), None)


def _guesses(source: Source, width: int | None) -> Iterator[Guess]:
    yield from _tables(source, "f8")
    if width is not None and _holds_float32(source, width):
        yield Guess(f"rows of {width} float32 columns", width)
    for name, named in NAMED_LAYOUTS.items():
        if not named.is_planar and _has_layout(source, name):
            yield Guess(named.title, (name,))
    yield from _tables(source, ">f4")
    yield from _tables(source, ">f8")
    yield from _records(source)
    for kind in ("f2", "i2", "i4"):
        yield from _tables(source, kind, _MOST_USUAL_COLUMNS)


def _type(kind: str) -> np.dtype[Any]:
    return np.dtype(kind if kind.startswith(">") else f"<{kind}")


def _rows(source: Source, dtype: np.dtype[Any], width: int) -> NDArray[Any]:
    """A sample, as a table."""
    return Values.of(source, dtype).windows(_ROWS * width, width).rows(width)


def _are_points(xyz: NDArray[Any]) -> bool:
    """Of an `[N, 3]` sample. A flat cloud has one constant axis, but two suggest padding."""
    if len(xyz) < _FEWEST_ROWS:
        return False
    if xyz.dtype.kind == "f":
        is_missing = ~np.isfinite(xyz)
        # A missed return lacks all three.
        if (is_missing.any(axis=1) & ~is_missing.all(axis=1)).mean() > 0.01 or not all(
            map(are_ordinary, xyz.T)
        ):
            return False
    else:
        # The lower half of a float or a longer integer fills its type's range, and the upper has few values.
        is_small = np.median(np.abs(xyz.astype(np.int64)), axis=0).max() < min(
            2 ** (8 * xyz.itemsize - 3), 2**24
        )
        return bool(is_small) and all(len(np.unique(axis)) > 8 for axis in xyz.T[:2])
    return sum(len(np.unique(axis)) > 2 for axis in xyz.T) >= 2


def _holds_float32(source: Source, width: int) -> bool:
    table = _rows(source, _type("f4"), width)
    records = np.ascontiguousarray(table).view(f"V{4 * width}")
    if impossible_value(table) is not None or any(_is_time(records, 4 * place) for place in range(width)):
        return False
    return len(table) < _FEWEST_ROWS or _are_points(table[:, :3])


def _is_time(records: NDArray[Any], offset: int) -> bool:
    """Whether a float64 there counts seconds since 1970. Its halves would pass for two float32."""
    if offset + 8 > records.itemsize:
        return False
    times = _field(records, offset, "f8")
    return bool(
        times.min() > 1e9 and times.max() < min(4e9, times.min() + 1000) and times.max() > times.min()
    )


def _tables(source: Source, kind: str, most_columns: int = MOST_COLUMNS) -> Iterator[Guess]:
    """The guess that every value has this type, if it fits."""
    dtype = _type(kind)
    name = "big-endian " * kind.startswith(">") + dtype.name
    if source.size % dtype.itemsize:
        return
    file = Values.of(source, dtype).as_float32()
    sample, width = file.windows(WINDOW), width_of(file.windows(LONG_WINDOW))
    if dtype.kind == "f" and kind != "f2" and all(map(are_ordinary, sample.values)):
        periods = Periods(sample, 3)
        if not periods.plainly_fits and is_planar(periods):
            yield Guess(f"{PLANES}, in {name}", None)
    if width is None or width > most_columns:
        return
    if not _are_points((table := _rows(source, dtype, width))[:, :3]):
        return
    if dtype.kind == "f" and not all(are_ordinary(column, _MOST_TIME) for column in table.T[3:]):
        return
    if kind == "f8":  # two float32 may pass for a double, but the lower half of a double is no measurement
        lower = np.ascontiguousarray(table[:, 0]).view("<f4")[::2]
        if len(np.unique(lower)) > 8 and are_ordinary(lower) and np.isfinite(lower).all():
            return
    # Any two bytes are a float16, and those of positive integers look ordinary.
    if kind == "f2" and not (
        (table[:, :3] < 0).any() and np.isfinite(table).all() and are_ordinary(table[:, :3])
    ):
        return
    if dtype.kind != "f" and np.abs(table.astype(np.int64)).max() > 1 << 28:  # floats among the integers
        return
    yield Guess(f"rows of {width} {name}", tuple(f"{field}:{kind}" for field in default_names(width)))


def _has_layout(source: Source, name: str) -> bool:
    layout = layout_of((name,), source.name)
    if source.size % (dtype := record_type(layout)).itemsize:
        return False
    records = Values.of(source, dtype).windows(_ROWS).values.ravel()
    xyz = np.stack([records[axis] for axis in XYZ], 1)
    if layout.steps is not None:
        centred = (xyz.astype(np.int32) - layout.steps[0]).astype(np.int16)
        return bool(
            _are_points(centred) and xyz.max() <= _NCLT_HIGHEST and records["ring"].max() < _NCLT_LASERS
        )
    if not _are_points(xyz):
        return False
    for field in layout.fields[3:]:
        values = records[field]
        if values.dtype.kind == "f" and not are_ordinary(values):
            return False
        if not (np.abs(values.astype(np.float64)) <= _HIGHEST.get(field, np.inf)).all():
            return False
    return True


def _records(source: Source) -> Iterator[Guess]:
    """Records that start with x, y, z, or with a time and those."""
    for size in (size for size in range(13, _MOST_RECORD_BYTES + 1) if source.size % size == 0):
        file = Values.of(source, np.dtype(f"V{size}"))
        records = file.windows(_ROWS).values
        first = ("time:f8",) if _is_time(records, 0) else ()
        for kind, suffix in (("f4", ""), ("f8", ":f8")):
            start = 8 * len(first)
            if (end := start + 3 * _type(kind).itemsize) > size:
                continue
            if not _are_points(_field(records, start, kind, 3).reshape(-1, 3)):
                continue
            if not _are_whole_rows(file, start, kind):
                continue
            rest = tuple(_rest(records, end))
            # Values of one type show no end of a record. Had they a period, they would be a table.
            if not first and all(column.partition(":")[1:] == suffix.partition(":")[1:] for column in rest):
                return
            if not _repeats_within(records, start, kind):
                yield Guess(f"records of {size} bytes", (*first, *(axis + suffix for axis in XYZ), *rest))
            return


def _field(records: NDArray[Any], offset: int, kind: str, count: int = 1) -> NDArray[Any]:
    layout = {"names": ["own"], "formats": [(_type(kind), (count,))], "offsets": [offset]}
    return records.view(np.dtype({**layout, "itemsize": records.itemsize}))["own"]  # type: ignore[call-overload]


def _are_whole_rows(records: Values, offset: int, kind: str) -> bool:
    """They are not if the true records are longer, and only some of these have x, y, z at that offset."""

    def read(start: int, count: int) -> NDArray[Any]:
        own = records.read(start // 3, -(-(start % 3 + count) // 3))
        return _field(own, offset, kind, 3).ravel()[start % 3 :][:count]

    xyz = Values(read, 3 * records.total).as_float32()
    return Periods(xyz.windows(3 * _ROWS, 3), 3).any_better_width() is None


def _repeats_within(records: NDArray[Any], offset: int, kind: str) -> bool:
    """Whether they are several true records each, so that most points would be skipped."""
    size, x = records.itemsize, _field(records, offset, kind)
    sizes = (part for part in range(3 * x.itemsize, size // 2 + 1) if size % part == 0)
    others = (_field(records, offset + part, kind) for part in sizes if offset + part + x.itemsize <= size)
    usual = np.median(np.abs(x))
    return size > 48 and any(0.5 < np.median(np.abs(other)) / usual < 2 for other in others)


def _rest(records: NDArray[Any], offset: int) -> Iterator[str]:
    """The columns from `offset` on, as far as their types are evident. Any other bytes are skipped."""
    number = 4
    while left := records.itemsize - offset:
        kinds = ("f8",) if _is_time(records, offset) else ("f4", "i4", "f8")
        kind = next((kind for kind in kinds if _is_evident(records, offset, kind)), None)
        if kind is None:
            yield f"{SKIP}:{left}"
            return
        yield f"column{number}" + f":{kind}" * (kind != "f4")
        offset, number = offset + _type(kind).itemsize, number + 1


def _is_evident(records: NDArray[Any], offset: int, kind: str) -> bool:
    if offset + _type(kind).itemsize > records.itemsize:
        return False
    values = _field(records, offset, kind)
    if kind == "i4":  # two short integers would give larger numbers
        return bool(values.min() >= -1 and values.max() < 1 << 16)
    return bool(np.isfinite(values).all()) and are_ordinary(values, _MOST_TIME)
