"""What the benchmarks share: the real scans, the large map, fair timing and Markdown tables."""

from __future__ import annotations

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("VOXCLI_DATA", ROOT.parent / "shared" / "data"))
KITTI = [DATA / "lidar" / "kitti_000000.bin", DATA / "lidar" / "kitti_000001.bin"]
VOXCLI = str(Path(sys.executable).with_name("voxcli"))
TILE_SPACING = 160


def scan(path: Path, columns: int = 4) -> NDArray[np.float32]:
    if not path.exists():
        sys.exit(f"{path} is missing; set VOXCLI_DATA as docs/reference/performance.md says")
    return np.fromfile(path, np.float32).reshape(-1, columns)


def tiles(side: int) -> Iterable[NDArray[np.float32]]:
    scans = [scan(path) for path in KITTI]
    for number in range(side * side):
        row, column = divmod(number, side)
        yield scans[number % 2] + np.array([column * TILE_SPACING, row * TILE_SPACING, 0, 0], np.float32)


def tiled_map(side: int = 9) -> NDArray[np.float32]:
    """The KITTI scans tiled `side` x `side`: about 10 M points at 9, and 100 M at 29."""
    return np.concatenate(list(tiles(side)))


def map_range(side: int = 9) -> tuple[float, ...]:
    far = (side - 0.5) * TILE_SPACING
    return (-80, -80, -8, far, far, 4)


def medians(
    contenders: Mapping[str, Callable[[int], object]], rounds: int, cold: bool = False
) -> dict[str, float]:
    """Each contender's median seconds. They take turns, so that noise hits all alike.

    The order changes every round: whoever follows another finds their shared input in the cache.
    A contender gets the round's number, with which it can alternate between inputs. Round 0 only warms up.
    With `cold`, other work empties the caches before each call, as in a data loader.
    """
    other_work = np.zeros(256 << 20 if cold else 0, np.uint8)
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    turns, shuffle = list(contenders.items()), random.Random(0).shuffle
    for number in range(rounds + 1):
        shuffle(turns)
        for name, contender in turns:
            other_work[::64] += 1
            start = time.perf_counter()
            result = contender(number)
            samples[name].append(time.perf_counter() - start)
            del result
    return {name: statistics.median(seconds[1:]) for name, seconds in samples.items()}


def run(*command: object, **options: Any) -> None:
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL, **options)


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int


# A child starts with its parent's peak memory on record, so a small process has to be the parent.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[2:], check=True)
seconds = time.perf_counter() - start
with open(sys.argv[1], "w") as out:
    print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, file=out)
"""


def measure(*command: object) -> Usage:
    """Wall time and peak resident memory of a whole command (Linux)."""
    with tempfile.NamedTemporaryFile("r") as figures:
        run(sys.executable, "-S", "-c", _MEASURE, figures.name, *command)
        seconds, peak = figures.read().split()
    return Usage(float(seconds), int(peak))


def race_commands(
    commands: Mapping[str, Sequence[object]], output: Path, digest: Callable[[Path], bytes], rounds: int
) -> dict[str, Usage]:
    """Each command's median usage, with `-o output`. A first round checks that all write the same."""

    def usage_of(name: str) -> Usage:
        output.unlink(missing_ok=True)
        return measure(*commands[name], "-o", output)

    if len({usage_of(name) and digest(output) for name in commands}) > 1:
        sys.exit(f"{', '.join(commands)} do not write the same {output.name}")
    usages: dict[str, list[Usage]] = {name: [] for name in commands}
    for number in range(rounds):
        for name in random.Random(number).sample(list(commands), len(commands)):
            usages[name].append(usage_of(name))
    return {name: Usage(*map(statistics.median, zip(*own, strict=True))) for name, own in usages.items()}


def verdict(ratio: float, target: float | None, at_most: bool = False) -> str:
    if target is None:  # the case is near its floor
        return "no target"
    met = ratio <= target if at_most else ratio >= target
    return f"{'at most' if at_most else 'at least'} {target:g}x: {'met' if met else 'MISSED'}"


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
