"""Scan times and numbers.

Times are integer nanoseconds, since float seconds since 1970 lack the precision.
"""

from __future__ import annotations

import decimal
import os
import re

from voxcli.errors import DataError
from voxcli.options.text_files import read_text

MAX_BYTES = 256 << 20


def nanoseconds(text: str) -> int:
    """Parse a time into nanoseconds. It is taken as seconds, or by its magnitude as ms, µs or ns."""
    try:
        value = decimal.Decimal(text)
        ticks = next(10**power for power in (9, 6, 3, 0) if abs(value) < 10 ** (20 - power) or not power)
        if abs(value) < 2**63:
            return round(value * ticks)
    except ArithmeticError:
        pass
    raise ValueError(f"{text!r} is no time")


def _stem(path: str) -> str:
    return re.sub(r"(\.pcd|\.copc)?\.[a-z]\w*$", "", os.path.basename(path), flags=re.I)


def number_in_name(path: str) -> int | None:
    """The frame number in a file's name, such as 5 for 000005.bin, or None."""
    return int(stem) if re.fullmatch(r"0*[0-9]{1,8}", stem := _stem(path)) else None


def time_in_name(path: str) -> int | None:
    """The time in a file's name, as Argoverse, nuScenes and PCL's bag exporter write it, or None."""
    if match := re.fullmatch(
        r"([0-9]{1,11}\.[0-9]{1,9})|(?:.*[_-])?(1[0-9]{9}\.[0-9]+|[1-9][0-9]{9,18})", _stem(path)
    ):
        return nanoseconds(match[1] or match[2]) if float(match[1] or match[2]) < 2**63 else None
    return None


def natural_order(path: str) -> tuple[int, list[int | str]]:
    """A sort key that orders files by the time in their names, and puts 2.bin before 10.bin."""
    parts = re.split(r"([0-9]+)", path)
    return time_in_name(path) or 0, [int(part) if place % 2 else part for place, part in enumerate(parts)]


def read_times(path: str) -> list[int]:
    """Read a file of one time per line, such as KITTI's times.txt, as nanoseconds."""
    try:
        return list(map(nanoseconds, read_text(path, "one time on each line", MAX_BYTES).split()))
    except DataError:
        raise
    except ValueError as error:
        raise DataError(f"{path}: {error}; give seconds, one time on each line") from None
