"""`voxcli.voxelize` in memory on one thread, beside the peers: the four cases, other clouds and hard mode."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import chart
import common
import numpy as np
import peers
from peers import Peer, Points

import voxcli
from voxcli.settings.presets import preset

CUBES = voxcli.Grid(0.1, (-80, -80, -6, 80, 80, 4))
PEERS = ("spconv", "small_gicp", "Open3D")


def ours(
    clouds: Sequence[Points], grid: voxcli.Grid, backend: str = "cpu", **options: Any
) -> Callable[[int], Any]:
    return lambda turn: voxcli.voxelize(
        clouds[turn % len(clouds)], grid, backend=backend, threads=1, **options
    )


def race(
    clouds: Sequence[Points], grid: voxcli.Grid, full: bool = False, spconv: Peer | None = None
) -> dict[str, float]:
    """Median seconds of each contender, once its result is checked. `full` adds slow ones and the floor."""
    expected = [peers.numpy_sums(points, grid) for points in clouds]
    if spconv is None and peers.shape(grid).prod() <= peers.MOST_SPCONV_CELLS:
        # One point a voxel and no clearing: less work than a sum, and the least that it can be asked for.
        spconv = peers.spconv(clouds, grid, 1, max(len(coords) for coords, _ in expected), clear=False)
    rivals = {
        "spconv": spconv,
        "small_gicp": peers.gicp(clouds, grid),
        "Open3D": full and peers.o3d(clouds, grid),
    }
    contenders = {"cpu": ours(clouds, grid)} | ({"numpy": ours(clouds, grid, "numpy")} if full else {})
    for turn, (coords, sums) in enumerate(expected):
        for name, contender in contenders.items():
            result = contender(turn)
            assert np.array_equal(result.coords, coords) and np.array_equal(result.features, sums), name
        for name, rival in rivals.items():
            # small_gicp splits voxels at its block borders, and a tile moved in float32 rounds differently.
            assert not rival or abs(rival.count(rival.run(turn)) / len(coords) - 1) < 0.02, name
    contenders |= {name: rival.run for name, rival in rivals.items() if rival}
    if full:
        contenders["floor"] = lambda turn: voxcli.ops.dynamic_voxelize(
            clouds[turn % len(clouds)], grid, backend="cpu"
        )
    return common.medians(contenders, rounds=60 if len(clouds[0]) < 1e6 else 5)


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


def four_cases() -> dict[str, dict[str, float]]:
    scans = [common.scan(path) for path in common.KITTI]
    grids = {
        "second": preset("kitti-second").grid,
        "pillars": preset("kitti-pointpillars").grid,
        "cubes": CUBES,
    }
    results = {name: race(scans, grid, full=True) for name, grid in grids.items()}
    tiles = [scans[number % 2].copy() for number in range(81)]
    by_tile = peers.spconv_by_tile(tiles, voxcli.Grid(0.1, common.map_range(1)), 70_000)
    results["map"] = race(
        [common.tiled_map()], voxcli.Grid(0.1, common.map_range()), full=True, spconv=by_tile
    )
    return results


def other_clouds() -> Iterator[tuple[str, list[Points], voxcli.Grid]]:
    nuscenes = [common.scan(common.DATA / "lidar" / "nuscenes.pcd.bin", 5)]
    for name in ("nuscenes-second", "nuscenes-pointpillars", "nuscenes-centerpoint"):
        yield name, nuscenes, preset(name).grid
    files = {
        "indoor/scannet.bin": (0.02, 6),
        "ply/lidar_scan.ply": (0.1, None),
        "ply/bunny.ply": (0.002, None),
        "pcd/table_scene_mug_stereo_textured.pcd": (0.005, None),
        "pcd/milk_color.pcd": (0.005, None),
        "las/autzen_trim.laz": (2, None),
        "lidar/waymo_excerpt.bin": (0.1, 6),
        "lidar/semantickitti_excerpt.bin": (0.1, 4),
    }
    for name, (size, columns) in files.items():
        cloud = voxcli.read(common.DATA / name, columns=columns)
        points = cloud.table(cloud.feature_names(None), np.float64)
        points[:, :3] -= np.nanmin(points[:, :3], axis=0)
        highest = (np.floor(np.nanmax(points[:, :3], axis=0) / size) + 2) * size
        yield (
            name.partition("/")[2],
            [points.astype(np.float32, order="C")],
            voxcli.Grid(size, (0, 0, 0, *highest)),
        )

    random = np.random.RandomState(0)
    scans = [common.scan(path) for path in common.KITTI]
    yield "KITTI, shuffled", [random.permutation(points) for points in scans], CUBES
    yield "map, shuffled", [random.permutation(common.tiled_map())], voxcli.Grid(0.1, common.map_range())
    yield "KITTI, 64 features", [np.tile(points, 16) for points in scans], CUBES
    for count, side in ((120_000, 100), (10_000_000, 400)):
        grid = voxcli.Grid(1, (0, 0, 0, side, side, side))
        yield "all in one voxel", [random.rand(count, 4).astype(np.float32) * 0.9], grid
        cells = np.unravel_index(random.permutation(side**3)[:count], (side,) * 3)
        yield "each in its own voxel", [np.column_stack([*cells, cells[0]]).astype(np.float32) + 0.5], grid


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


def main() -> None:
    names = ("cpu", *PEERS, "numpy", "floor")
    cases = four_cases()
    common.print_table(
        "The four cases (ms)",
        ["Case", *names, "Lead", "Target", "Over the floor", "numpy over Open3D", "Target"],
        (
            [
                *(
                    case,
                    *(ms(times, name) for name in names),
                    f"{lead(times):.1f}x",
                    common.verdict(lead(times), 4),
                ),
                f"{times['cpu'] / times['floor']:.1f}x",
                f"{times['Open3D'] / times['numpy']:.1f}x",
                common.verdict(times["Open3D"] / times["numpy"], 1.5),
            ]
            for case, times in cases.items()
        ),
    )
    chart.write(cases, ("cpu", *PEERS), common.ROOT / "build" / "speed.svg")
    common.print_table(
        "Hard mode, padded voxels included (ms)", ["Preset", "cpu", "spconv", "Lead", "Target"], hard_mode()
    )
    rows = []
    for name, clouds, grid in other_clouds():
        times = race(clouds, grid)
        figures = [ms(times, contender) for contender in names[:3]]
        rows.append(
            [name, f"{len(clouds[0]):,}", *figures, f"{lead(times):.1f}x", common.verdict(lead(times), 1)]
        )
    common.print_table("Other clouds (ms)", ["Cloud", "Points", *names[:3], "Lead", "Target"], rows)


if __name__ == "__main__":
    main()
