"""`voxcli.voxelize` in memory on one thread, beside the peers: the four cases, and hard mode."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import baseline
import chart
import common
import numpy as np
import peers
from peers import Peer, Points

import voxcli
from voxcli.settings.presets import preset

CUBES = voxcli.Grid(0.1, (-80, -80, -6, 80, 80, 4))
PEERS = ("spconv", "small_gicp", "Open3D")
TARGETS = {"second": 5, "cubes": 5, "map": 4}

Cases = dict[str, dict[str, float]]


def ours(
    clouds: Sequence[Points], grid: voxcli.Grid, backend: str = "cpu", **options: Any
) -> Callable[[int], Any]:
    return lambda turn: voxcli.voxelize(
        clouds[turn % len(clouds)], grid, backend=backend, threads=1, **options
    )


def contenders(
    clouds: Sequence[Points], grid: voxcli.Grid, full: bool = False, spconv: Peer | None = None
) -> dict[str, Callable[[int], Any]]:
    """Each with its result checked. `full` adds slow ones, the earlier commit and the floor."""
    expected = [peers.numpy_sums(points, grid) for points in clouds]
    if spconv is None and peers.shape(grid).prod() <= peers.MOST_SPCONV_CELLS:
        # One point a voxel and no clearing: less work than a sum, and the least that it can be asked for.
        spconv = peers.spconv(clouds, grid, 1, max(len(coords) for coords, _ in expected), clear=False)
    rivals = {
        "spconv": spconv,
        "small_gicp": peers.gicp(clouds, grid),
        "Open3D": full and peers.o3d(clouds, grid),
    }
    calls = {"cpu": ours(clouds, grid)}
    if full:
        earlier = baseline.load()
        same_grid = earlier.Grid(grid.voxel_size, grid.range)
        calls["numpy"] = ours(clouds, grid, "numpy")
        calls[baseline.COMMIT] = lambda turn: earlier.voxelize(
            clouds[turn % len(clouds)], same_grid, backend="cpu", threads=1
        )
    for turn, (coords, sums) in enumerate(expected):
        for name, call in calls.items():
            result = call(turn)
            assert np.array_equal(result.coords, coords) and np.array_equal(result.features, sums), name
        for name, rival in rivals.items():
            # small_gicp splits voxels at its block borders, and a tile moved in float32 rounds differently.
            assert not rival or abs(rival.count(rival.run(turn)) / len(coords) - 1) < 0.02, name
    if full:
        calls["floor"] = lambda turn: voxcli.ops.dynamic_voxelize(
            clouds[turn % len(clouds)], grid, backend="cpu"
        )
    return calls | {name: rival.run for name, rival in rivals.items() if rival}


def ms(times: dict[str, float], name: str) -> str:
    return (
        f"{times[name] * 1e3:.3g}"
        if times.get(name, 1) < 1
        else f"{times[name] * 1e3:,.0f}"
        if name in times
        else "-"
    )


def lead(times: dict[str, float]) -> float:
    return min(times[name] for name in PEERS if name in times) / times["cpu"]


def four_cases() -> tuple[Cases, Cases]:
    """Median seconds with the calls back to back, and with the caches emptied between them."""
    scans = [common.scan(path) for path in common.KITTI]
    grids = {
        "second": preset("kitti-second").grid,
        "pillars": preset("kitti-pointpillars").grid,
        "cubes": CUBES,
    }
    hot, cold = {}, {}
    for name, grid in grids.items():
        calls = contenders(scans, grid, full=True)
        hot[name], cold[name] = common.medians(calls, rounds=60), common.medians(calls, rounds=40, cold=True)
    tiles = [scans[number % 2].copy() for number in range(81)]
    by_tile = peers.spconv_by_tile(tiles, voxcli.Grid(0.1, common.map_range(1)), 70_000)
    calls = contenders([common.tiled_map()], voxcli.Grid(0.1, common.map_range()), full=True, spconv=by_tile)
    slow = {name: calls.pop(name) for name in ("numpy", "Open3D")}
    # The map is far larger than any cache, so it has one figure.
    hot["map"] = cold["map"] = common.medians(calls, rounds=9, cold=True) | common.medians(slow, rounds=1)
    return hot, cold


def hard_mode() -> Iterator[list[str]]:
    scans = {"kitti": [common.scan(path) for path in common.KITTI]}
    scans["nuscenes"] = [common.scan(common.DATA / "lidar" / "nuscenes.pcd.bin", 5)]
    for name in (
        "kitti-second",
        "kitti-pointpillars",
        "nuscenes-second",
        "nuscenes-pointpillars",
        "nuscenes-centerpoint",
    ):
        clouds, (grid, max_points, max_voxels, *_) = scans[name.partition("-")[0]], preset(name)
        mine = ours(clouds, grid, max_points=max_points, max_voxels=max_voxels)
        theirs = peers.spconv(clouds, grid, max_points, max_voxels, clear=True).run
        for turn in range(len(clouds)):
            result, arrays = mine(turn), [array.numpy() for array in theirs(turn)]
            assert all(map(np.array_equal, (result.voxels, result.coords, result.counts), arrays)), name
        times = common.medians({"cpu": mine, "spconv": theirs}, rounds=60)
        yield [
            name,
            ms(times, "cpu"),
            ms(times, "spconv"),
            f"{lead(times):.1f}x",
            common.verdict(lead(times), 2),
        ]


def print_cases(title: str, cases: Cases) -> None:
    names = ("cpu", baseline.COMMIT, *PEERS, "numpy", "floor")
    common.print_table(
        title,
        ["Case", *names, "Over the floor", "Lead", "Target", f"Over {baseline.COMMIT}"],
        (
            [
                *(case, *(ms(times, name) for name in names), f"{times['cpu'] / times['floor']:.1f}x"),
                *(f"{lead(times):.2f}x", common.verdict(lead(times), TARGETS.get(case))),
                f"{times[baseline.COMMIT] / times['cpu']:.2f}x",
            ]
            for case, times in cases.items()
        ),
    )


def main() -> None:
    hot, cold = four_cases()
    print_cases("The four cases, with the caches emptied between calls (ms)", cold)
    print_cases("The four cases, back to back (ms)", hot)
    chart.write(cold, ("cpu", *PEERS), common.ROOT / "build" / "speed.svg")
    common.print_table(
        "Hard mode, padded voxels included (ms)", ["Preset", "cpu", "spconv", "Lead", "Target"], hard_mode()
    )


if __name__ == "__main__":
    main()
