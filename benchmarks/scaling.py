"""Threads, cloud size, memory and start-up."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import _voxcli_kernels
import common
import numpy as np
from common import verdict

import voxcli

GRID = voxcli.Grid(0.1, common.map_range())


def call(points: Any, grid: voxcli.Grid, threads: int) -> Callable[[int], voxcli.Voxels]:
    return lambda _: voxcli.voxelize(points, grid, backend="cpu", threads=threads)


def threads() -> Iterator[list[str]]:
    for name, points, rounds in (
        ("10 M points", common.tiled_map(), 15),
        ("one scan", common.scan(common.KITTI[0]), 300),
    ):
        one, two = call(points, GRID, 1), call(points, GRID, 2)
        assert one(0).features.tobytes() == two(0).features.tobytes()
        times = common.medians({"one": one, "two": two}, rounds)
        gain = round(times["one"] / times["two"], 2)
        target = verdict(gain, 1.6) if len(points) > 1e6 else "never slower: it runs on one thread either way"
        figures = f"{times['one'] * 1e3:.3g} ms, then {times['two'] * 1e3:.3g} ms"
        yield [f"Two threads over one, {name}", figures, f"{gain:.2f}x", target]


def serial_share() -> list[str]:
    run, shares = call(common.tiled_map(), GRID, 1), []
    for _ in range(9):
        shared, start = _voxcli_kernels.parallel_seconds(), time.perf_counter()
        result = run(0)
        shares.append(1 - (_voxcli_kernels.parallel_seconds() - shared) / (time.perf_counter() - start))
        del result
    share = statistics.median(shares)
    return [
        "Serial share, 10 M points",
        f"{share:.1%}",
        f"{1 / (share + (1 - share) / 16):.1f}x",
        "Amdahl's bound on 16 cores",
    ]


def size() -> list[str]:
    clouds = {side: common.tiled_map(side) for side in (9, 29)}
    contenders = {
        str(side): call(points, voxcli.Grid(0.1, common.map_range(side)), 1)
        for side, points in clouds.items()
    }
    times = common.medians(contenders, rounds=5)
    small, large = (times[str(side)] / len(points) * 1e9 for side, points in clouds.items())
    figures = f"{small:.1f} ns, then {large:.1f} ns"
    return [
        "Time per point, 100 M over 10 M",
        figures,
        f"{large / small:.2f}x",
        verdict(large / small, 1.5, at_most=True),
    ]


def memory(folder: Path) -> list[str]:
    source, output, points = folder / "map.bin", folder / "map.npz", common.tiled_map()
    points.tofile(source)
    peak = common.measure(common.VOXCLI, "voxelize", source, "--voxel-size", 0.1, "-o", output).peak_bytes
    assert np.load(output)["counts"].sum() == len(points)
    extra = (peak - points.nbytes - output.stat().st_size) / len(points)
    met = "met" if extra <= 24 else "MISSED"
    return [
        "Peak memory beyond input and output, 10 M points",
        f"{peak / 2**20:.0f} MiB in all",
        f"{extra:.1f} B a point",
        f"at most 24: {met}",
    ]


def start_up(folder: Path) -> Iterator[list[str]]:
    plain = ("--voxel-size", "0.05,0.05,0.1", "--range", "0,-40,-3,70.4,40,1")
    steps = ("--min-range", 1, "--max-range", 70, "--transform", "1,0,0,0,0,1,0,0,0,0,1,0.1")
    jobs = {
        "": plain,
        ", with a preset, caps and three steps": ("--preset", "kitti-second", "--hard", *steps),
    }

    def command(name: str) -> Callable[[int], None]:
        job = (common.VOXCLI, "voxelize", common.KITTI[0], *jobs[name])
        return lambda turn: common.run(*job, "-o", folder / f"{turn}{name}.npz", stderr=subprocess.DEVNULL)

    contenders = {name: command(name) for name in jobs}
    contenders["numpy"] = lambda _: common.run(sys.executable, "-c", "import numpy")
    times = common.medians(contenders, rounds=40)
    for name in jobs:
        ratio = times[name] / times["numpy"]
        yield [
            f"Whole command on one scan over `import numpy`{name}",
            f"{times[name] * 1e3:.0f} ms and {times['numpy'] * 1e3:.0f} ms",
            f"{ratio:.2f}x",
            verdict(ratio, 1.7, at_most=True),
        ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [*start_up(Path(folder)), *threads(), serial_share(), size(), memory(Path(folder))]
    common.print_table("Scaling", ["Measure", "Figures", "Result", "Target"], rows)


if __name__ == "__main__":
    main()
