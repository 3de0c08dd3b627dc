"""`voxcli.voxelize` beside the peers on clouds of other kinds, sizes and orders."""

from __future__ import annotations

from collections.abc import Iterator

import common
import numpy as np
from kernels import CUBES, contenders, lead, ms
from peers import Points

import voxcli
from voxcli.settings.presets import preset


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


def row(name: str, clouds: list[Points], grid: voxcli.Grid) -> list[str]:
    times = common.medians(contenders(clouds, grid), rounds=60 if len(clouds[0]) < 1e6 else 3)
    figures = [ms(times, contender) for contender in ("cpu", "spconv", "small_gicp")]
    return [
        name,
        f"{len(clouds[0]):,}",
        *figures,
        f"{lead(times):.1f}x",
        common.verdict(lead(times), 1 if len(clouds[0]) > 1000 else None),
    ]


if __name__ == "__main__":
    common.print_table(
        "Other clouds (ms)",
        ["Cloud", "Points", "cpu", "spconv", "small_gicp", "Lead", "Target"],
        (row(*case) for case in other_clouds()),
    )
