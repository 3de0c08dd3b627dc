"""A whole command on one scan, against the last release: into a pipe, and on a terminal."""

from __future__ import annotations

import contextlib
import os
import pty
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence

import baseline
from common import KITTI, medians, print_table, scan

ROUNDS = 151
JOB = ("voxelize", KITTI[0], "--voxel-size", "0.1")


def contender(
    command: Sequence[str], open_pair: Callable[[], tuple[int, int]], first_lines: list[float]
) -> Callable[[int], None]:
    """It notes when the report starts, which is when the result has been made."""

    def run(_: int) -> None:
        (ours, theirs), start = open_pair(), time.perf_counter()
        with subprocess.Popen([*command, *JOB], stdout=theirs, cwd=KITTI[0].parent) as child:
            os.close(theirs)
            os.read(ours, 1)
            first_lines.append(time.perf_counter() - start)
            with contextlib.suppress(OSError):  # a terminal's end
                while os.read(ours, 1 << 16):
                    pass
        os.close(ours)
        assert child.returncode == 0

    return run


def main() -> None:
    scan(KITTI[0])
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    commands = {"now": ("env", sys.executable, "-m", "voxcli"), "release": baseline.command()}
    rows = []
    for name, open_pair in (("A pipe", os.pipe), ("A terminal", pty.openpty)):
        first_lines: dict[str, list[float]] = {key: [] for key in commands}
        ends = medians(
            {key: contender(one, open_pair, first_lines[key]) for key, one in commands.items()}, ROUNDS
        )
        starts = map(statistics.median, first_lines.values())
        for until, (now, release) in (("the first line", starts), ("the exit", ends.values())):
            times = (f"{seconds * 1e3:.0f}" for seconds in (now, release))
            rows.append((f"{name}, to {until}", *times, f"{now / release:.2f}x"))
    print_table("One scan from a shell", ("ms", "voxcli", "The last release", "Ratio"), rows)


if __name__ == "__main__":
    main()
