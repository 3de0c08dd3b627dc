"""Poses from a file or an array."""

from __future__ import annotations

import bisect
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from voxcli.errors import DataError, install_hint
from voxcli.options.text_files import read_text, table_of
from voxcli.options.values import parse_numbers
from voxcli.sources.times import MAX_BYTES, nanoseconds
from voxcli.steps.transform import is_affine
from voxcli.support.motion import Matrix, from_quaternion, interpolate, is_rigid, relative

# Times this many nanoseconds apart are the same: text files round theirs to microseconds.
_SAME_TIME = 1000
_FORMS = "give rows of 12 or 16 numbers, or TUM's rows of time, x, y, z, qx, qy, qz, qw"
_TUM_NAMES = (
    r"t|ts|time|(time_?)?stamp(_\w+)?",
    *(rf"(t|p|pos|position|translation)?[._]?{axis}(_m)?" for axis in "xyz"),
    *(rf"(q|quat|orientation|rotation)[._]?{axis}" for axis in "xyzw"),
)
_ARGOVERSE = ("qw", "qx", "qy", "qz", "tx_m", "ty_m", "tz_m")


class Poses(NamedTuple):
    source: str
    matrices: Sequence[Matrix]
    times: Sequence[int] | None = None  # ascending

    @classmethod
    def timed(cls, source: str, rows: Iterable[tuple[int, Matrix]]) -> Poses:
        ascending = sorted(rows, key=lambda row: row[0])
        return cls(source, [matrix for _, matrix in ascending], [time for time, _ in ascending]).checked()

    def checked(self) -> Poses:
        if not self.matrices:
            raise DataError(f"{self.source}: holds no pose; {_FORMS}")
        for number, matrix in enumerate(self.matrices, 1):
            if not all(map(math.isfinite, matrix)):
                raise DataError(
                    f"{self.source}: pose {number} is not finite, or its quaternion is not 1 long; correct it"
                )
            if not is_rigid(matrix, 0.01):
                raise DataError(
                    f"{self.source}: pose {number} is no rigid motion; give each matrix row by row"
                )
        return self

    def at(self, time: int) -> Matrix:
        times = self.times or ()
        after = bisect.bisect_left(times, time)
        nearest = min({max(after - 1, 0), min(after, len(times) - 1)}, key=lambda row: abs(times[row] - time))
        if abs(times[nearest] - time) <= _SAME_TIME:
            return self.matrices[nearest]
        if after in (0, len(times)):
            raise DataError(
                f"its time, {time / 1e9:.6f} s, is outside those of {self.source}, {times[0] / 1e9:.6f} to "
                f"{times[-1] / 1e9:.6f} s; leave it out with --frames, or give poses on the scans' clock"
            )
        share = (time - times[after - 1]) / (times[after] - times[after - 1])
        return interpolate(self.matrices[after - 1], self.matrices[after], share)

    def look_like_a_cameras(self) -> bool:
        """Whether the poses seem to be a camera's: they move mostly along z, which is up for a lidar."""
        some = self.matrices[:: len(self.matrices) // 500 + 1]
        steps = [relative(*pair)[3::4] for pair in itertools.pairwise(some)]
        x, y, z = (sum(abs(step[axis]) for step in steps) for axis in range(3))
        return z > max(0.5, 2 * (x + y))


def read_poses(source: Any) -> Poses:
    if not isinstance(source, str):
        return _of_array("the poses", source)
    if source.lower().endswith(".npy"):
        try:
            array = np.load(source, mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise DataError(
                f"{source}: is no readable .npy ({error}); save [N, 4, 4] poses with numpy.save"
            ) from error
        return _of_array(source, array)
    if source.lower().endswith(".feather"):
        return Poses.timed(source, argoverse_rows(source, "timestamp_ns"))
    return _of_text(source)


def argoverse_rows(path: str, key: str) -> list[tuple[Any, Matrix]]:
    """Read an Argoverse Feather table as pairs of its column `key` and a pose."""
    try:
        from pyarrow import feather

        table = feather.read_table(path, columns=[key, *_ARGOVERSE]).to_pydict()
        rows = zip(*(table[name] for name in (key, *_ARGOVERSE)), strict=True)
        return [(row[0], from_quaternion(row[1:5], tuple(map(float, row[5:])))) for row in rows]
    except ImportError as error:
        raise DataError(f"{path}: needs pyarrow; {install_hint('arrow')}") from error
    except (OSError, ValueError, TypeError, KeyError) as error:
        columns = ", ".join((key, *_ARGOVERSE))
        raise DataError(f"{path}: cannot be read ({error}); give Argoverse's columns, {columns}") from error


def _of_array(source: str, given: Any) -> Poses:
    array = np.asarray(given)
    if array.dtype.kind not in "fiu" or array.shape[1:] not in ((4, 4), (3, 4), (12,), (16,)):
        raise DataError(f"{source}: has shape {list(array.shape)} of {array.dtype}; give [N, 4, 4] numbers")
    return _of_rows(source, [row.ravel().astype(float).tolist() for row in array])


def _of_rows(source: str, rows: Sequence[Sequence[float]]) -> Poses:
    for number, row in enumerate(rows, 1):
        if all(map(math.isfinite, row[:12])) and not is_affine(row):
            raise DataError(f"{source}: pose {number} does not end in 0 0 0 1; give each matrix row by row")
    return Poses(source, [tuple(row[:12]) for row in rows]).checked()


def _named_columns(titles: str) -> list[int] | None:
    """The indices of TUM's eight columns in a header, or None unless it names each exactly once."""
    header = titles.rpartition("\n")[2].lstrip("#% ").lower()
    names = re.split(r"\s*[,;\t]\s*" if re.search("[,;\t]", header) else " +", header.strip())
    found = [[place for place, name in enumerate(names) if re.fullmatch(one, name)] for one in _TUM_NAMES]
    return [places[0] for places in found] if all(len(places) == 1 for places in found) else None


def _of_text(path: str) -> Poses:
    rows: list[tuple[float, ...]] = []
    stamps, (titles, lines) = [], table_of(read_text(path, "a file of poses", MAX_BYTES))
    named = _named_columns(titles)
    for number, text in lines:
        if named and len(cells := re.split(r"\s*[,;]\s*|\s+", text)) > max(named):
            text = ",".join(cells[place] for place in named)
        try:
            rows.append(parse_numbers(text))
            if len(rows[-1]) != len(rows[0]) or len(rows[0]) not in (4, 8, 12, 16):
                raise ValueError(f"it has {len(rows[-1])} numbers")
            if len(rows[0]) == 8:
                stamps.append(nanoseconds(re.split(r"[\s,;]", text, maxsplit=1)[0]))
        except ValueError as error:
            raise DataError(f"{path}: line {number} is no pose: {error}; {_FORMS}") from None
    if stamps:
        # EuRoC's files, unlike TUM's, have w first, and their header says so.
        parts = re.findall(r"\bq(?:\w*[_.])?([wxyz])\b", titles, re.I)
        w_first = not named and "".join(parts).lower().endswith("wxyz")
        matrices = (from_quaternion(row[4:] if w_first else (row[7], *row[4:7]), row[1:4]) for row in rows)
        return Poses.timed(path, zip(stamps, matrices, strict=True))
    if rows and len(rows[0]) == 4:  # a matrix on four lines
        if len(rows) % 4:
            raise DataError(
                f"{path}: has {len(rows)} lines of 4 numbers, which are no 4 x 4 matrices; {_FORMS}"
            )
        rows = [sum(rows[start : start + 4], ()) for start in range(0, len(rows), 4)]
    return _of_rows(path, rows)
