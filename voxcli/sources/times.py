"""The times and numbers of scans.

Times are integer nanoseconds, since float seconds since 1970 lack the precision.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from voxcli.errors import DataError
from voxcli.options.text_files import read_text
from voxcli.warning import DataWarning

SECOND = 10**9
MAX_FRAME_NUMBER = 10**8 - 1
TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), SECOND),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 10**6),
    **dict.fromkeys(("us", "µs", "μs", "usec", "micros", "microseconds"), 10**3),
    **dict.fromkeys(("ns", "nsec", "nsecs", "nanosec", "nanos", "nanoseconds"), 1),
}
_MAX_BYTES = 256 << 20
_A_RUN = 3  # so many scans in a row are not strays
_DATE = re.compile(r"((?:19|20)\d\d-\d\d-\d\d[ T][\d:.]+)(?:Z|\+00:?00)?")
_TIME_IN_NAME = re.compile(r"([0-9]{1,11}\.[0-9]{1,9})|(?:.*[_-])?(1[0-9]{9}\.[0-9]+|[1-9][0-9]{9,18})")


def billionths(text: str) -> int:
    """A decimal number times 10^9, with no digit lost to a float. A date in UTC gives seconds since 1970."""
    import decimal  # which a job with no times need not load

    try:
        if date := _DATE.fullmatch(text):
            return int(np.datetime64(date[1], "ns").astype(np.int64))
        value = decimal.Decimal(text.replace("\N{MINUS SIGN}", "-"))
        if abs(value) < 2**63:
            return round(value.scaleb(9))
    except (ArithmeticError, ValueError):
        pass
    raise ValueError(f"{text[:40]!r} is not a time")


def in_nanoseconds(values: list[int], unit: int | None = None) -> list[int]:
    """From the `billionths` of one clock's times. With no `unit`, the size of the largest tells it."""
    if unit is None:
        largest = max(map(abs, values), default=0) // SECOND
        unit = next((unit for unit in (SECOND, 10**6, 10**3) if largest * unit < 10**20), 1)
    return values if unit == SECOND else [(value * unit + SECOND // 2) // SECOND for value in values]


def usual_step(times: Sequence[int]) -> int:
    """The median step between ascending times that differ, or 0 if there is none."""
    steps = sorted(later - earlier for earlier, later in itertools.pairwise(times) if later > earlier)
    return steps[(len(steps) - 1) // 2] if steps else 0


def with_unset_stamps_filled(stamps: Sequence[int], recorded: Sequence[int]) -> list[int]:
    """One topic's. Some nodes leave a stamp at 0, and that message goes by the time at which it was recorded.

    A simulator's clock does start at 0, which shows in the stamps that follow.
    """
    first = next((place for place, stamp in enumerate(stamps) if stamp), None)
    starts_at_zero = first is not None and stamps[first] - (recorded[first] - recorded[0]) < SECOND
    return [
        stamp or (0 if starts_at_zero and place < (first or 0) else time)
        for place, (stamp, time) in enumerate(zip(stamps, recorded, strict=True))
    ]


def _stem(path: str) -> str:
    return re.sub(r"(\.pcd|\.copc)?\.[a-z]\w*$", "", os.path.basename(path), flags=re.I)


def number_in_name(path: str) -> int | None:
    """The frame number in a file's name, such as 5 for 000005.bin, or None."""
    return int(stem) if re.fullmatch(r"0*[0-9]{1,8}", stem := _stem(path)) else None


def _time_text(path: str) -> str | None:
    match = _TIME_IN_NAME.fullmatch(_stem(path))
    return text if match and float(text := match[1] or match[2]) < 2**63 else None


class NamedTimes(NamedTuple):
    times: list[int | None]
    doubt: str | None = None  # a name whose time can be read in two ways


def times_in_names(paths: Sequence[str]) -> NamedTimes:
    """The times in a recording's file names, as Argoverse, nuScenes and ROS's exporters write them."""
    texts = list(map(_time_text, paths))
    known = [text for text in texts if text]
    values, doubt = list(map(billionths, known)), None
    if short := _lacking_zeros(known):
        halves = (text.split(".") for text in known)
        padded = [int(seconds) * SECOND + int(nanoseconds) for seconds, nanoseconds in halves]
        as_padded, as_written = _unevenness(padded), _unevenness(values)
        # With eight decimals in every name, the padded times would only be closer, and so seem more even.
        has_nine = any(len(text.partition(".")[2]) == 9 for text in known)
        if has_nine and as_padded <= as_written:
            values = padded
        # Without such a name, every padded time is in a second's first tenth, as only one scan's can be.
        is_unclear = max(as_padded, as_written) <= 2 * min(as_padded, as_written)
        if is_unclear if has_nine else len({time // SECOND for time in padded}) == len(padded):
            doubt = paths[texts.index(short)]
    times = iter(in_nanoseconds(values))
    return NamedTimes([next(times) if text else None for text in texts], doubt)


def _lacking_zeros(texts: Sequence[str]) -> str | None:
    """A time whose nanoseconds may lack their leading zeros: ROS 2's exporter prints 0.07 as 0.70000000."""
    fractions = [text.partition(".")[2] for text in texts]
    if not all(fractions) or max(map(len, fractions), default=0) not in (8, 9):
        return None
    if any(fraction[0] == "0" and fraction != "0" for fraction in fractions):
        return None
    return next(
        (text for text, part in zip(texts, fractions, strict=True) if len(part) < 9 and part != "0"), None
    )


def _unevenness(times: Sequence[int]) -> int:
    ascending = sorted(times)
    step = usual_step(ascending)
    return sum(abs(later - earlier - step) for earlier, later in itertools.pairwise(ascending))


def natural_order(path: str) -> list[int | str]:
    """A sort key that puts 2.bin before 10.bin."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", path))]


def are_in_a_shells_order(paths: Sequence[str]) -> bool:
    """Which puts 10 before 2. Most locales sort without regard to punctuation and letter case."""
    return list(paths) in (sorted(paths), sorted(paths, key=lambda path: re.sub(r"[\W_]", "", path).lower()))


def in_recorded_order(paths: Sequence[str]) -> list[str]:
    """Sorted by the times in their names, and else by the numbers."""
    times = dict(zip(paths, times_in_names(paths).times, strict=True))
    return sorted(paths, key=lambda path: (times[path] or 0, natural_order(path)))


def read_times(path: str) -> list[int]:
    """Read a file of one time per line, such as KITTI's times.txt, as nanoseconds."""
    words = read_text(path, "one time on each line", _MAX_BYTES).split()
    try:
        return in_nanoseconds(list(map(billionths, words)))
    except ValueError as error:
        raise DataError(f"{path}: {error}; give seconds, one time on each line") from None


def unlikely_times(source: str, times: Sequence[int], fix: str, needs_unit: bool) -> Iterator[DataWarning]:
    """Warns of times that a lidar's scans would not have, and refuses those that would spoil the result.

    The `times` are in the scans' order. Their unit matters to `time_lag`, but not to poses on the same clock.
    """
    steps = [later - earlier for earlier, later in itertools.pairwise(times)]
    step = usual_step(sorted(times))
    # Dates that are minutes apart are those of a scanner on a tripod.
    longest = 7200 * SECOND if times and min(times) > 10**8 * SECOND else 20 * SECOND
    if 10 * steps.count(0) > len(steps):
        raise DataError(f"{source}: {steps.count(0):,} scans have the time of the scan before them; {fix}")
    jumps = [place for place, back in enumerate(steps, 1) if back < -2 * step]
    if (reset := next((place for place in jumps if _repeats_times(times, place)), None)) is not None:
        raise DataError(
            f"{source}: its clock goes back by {-steps[reset - 1] / 1e9:.3g} s after {reset:,} scans, so "
            f"later ones share the times of earlier ones; split the recording there, or {fix}"
        )
    if steps and not SECOND // 2000 <= step <= longest:
        cause = f"its scans are {step / 1e9:.3g} s apart, so their times may be in another unit"
        if needs_unit:
            raise DataError(f"{source}: {cause}, and time_lag would be too; {fix}")
        yield DataWarning("odd-times", cause, fix, source)
    elif jumps:
        yield DataWarning(
            "odd-times", f"the scans' times jump back by {-min(steps) / 1e9:.3g} s", fix, source
        )


def _repeats_times(times: Sequence[int], place: int) -> bool:
    """Whether the clock was reset there, as opposed to a message that is late or early, or swapped parts."""
    before, after = times[max(place - _A_RUN, 0) : place], times[place : place + _A_RUN]
    if len(after) < _A_RUN or len(before) < _A_RUN or max(after) >= min(before):
        return False
    return sum(times[0] <= time <= times[place - 1] for time in times[place:]) >= _A_RUN
