"""Hard mode and `voxcli.compat` against spconv itself."""

import numpy as np
import pytest
from clouds import scenes
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLES, assert_same_bits

import voxcli
from voxcli import compat
from voxcli.settings.presets import presets

spconv_utils = pytest.importorskip("spconv.utils")
tv = pytest.importorskip("cumm.tensorview")

SCANS = {
    "lidar/kitti_000000.bin": 4,
    "lidar/kitti_000001.bin": 4,
    "lidar/nuscenes.pcd.bin": 5,
    "lidar/waymo_excerpt.bin": 6,
    "lidar/semantickitti_excerpt.bin": 4,
    "indoor/scannet.bin": 6,
}
KITTI = ([0.16, 0.16, 4], [0, -39.68, -3, 69.12, 39.68, 1])


def spconv_arrays(points, size, box, max_points, max_voxels):
    generator = spconv_utils.Point2VoxelCPU3d(list(size), list(box), points.shape[1], max_voxels, max_points)
    return [array.numpy() for array in generator.point_to_voxel(tv.from_numpy(points))]


def check(points, size, box, max_points, max_voxels):
    expected = spconv_arrays(points, size, box, max_points, max_voxels)
    for backend in ("numpy", "auto"):
        grid = voxcli.Grid(size, box)
        result = voxcli.voxelize(points, grid, max_points=max_points, max_voxels=max_voxels, backend=backend)
        for ours, theirs in zip((result.voxels, result.coords, result.counts), expected, strict=True):
            assert_same_bits(ours, theirs)


@pytest.mark.parametrize("name", presets())
@pytest.mark.slow
def test_every_real_scan_under_every_preset(data, name):
    preset = presets()[name]
    size, box = preset.grid.voxel_size, preset.grid.range
    if preset.max_points is None:
        box = (-20, -20, -3, 20, 20, 2)  # spconv's table of the whole grid would take 51 GB
    for scan, columns in SCANS.items():
        points = np.fromfile(data / scan, np.float32).reshape(-1, columns)
        check(points, size, box, preset.max_points or 5, preset.max_voxels or 200_000)
        check(points, size, box, 2, 300)


def test_caps_that_do_not_bind(data):
    points = np.fromfile(data / "lidar/kitti_000001.bin", np.float32).reshape(-1, 4)
    check(points, *KITTI, 128, 15_000)


@given(scenes(shapes=[(3, 2, 1), (7, 5, 4), (100, 90, 20)]), st.sampled_from([(1, 1), (2, 5), (200, 200)]))
def test_awkward_clouds(scene, caps):
    check(scene.points, scene.size, scene.box, *caps)


@pytest.fixture(params=[np.float32, np.float64])
def street(request):
    return np.fromfile(SAMPLES / "street.bin", np.float32).reshape(-1, 4).astype(request.param).round(3)


def test_point2voxel_cpu3d(street):
    settings = {
        "vsize_xyz": KITTI[0],
        "coors_range_xyz": KITTI[1],
        "num_point_features": 4,
        "max_num_voxels": 3000,
        "max_num_points_per_voxel": 7,
    }
    ours, theirs = compat.Point2VoxelCPU3d(**settings), spconv_utils.Point2VoxelCPU3d(**settings)
    assert ours.grid_size == theirs.grid_size
    expected = theirs.point_to_voxel(tv.from_numpy(street))
    for points in (tv.from_numpy(street), compat.tensorview.from_numpy(street), street):
        for mine, other in zip(ours.point_to_voxel(points), expected, strict=True):
            assert_same_bits(mine.numpy(), other.numpy())
            assert mine.dim(0) == other.dim(0)


def test_point_to_voxel(street):
    torch = pytest.importorskip("torch")
    theirs = pytest.importorskip("spconv.pytorch.utils").PointToVoxel(*KITTI, 4, 3000, 7)
    ours = compat.PointToVoxel(*KITTI, 4, 3000, 7)
    assert (ours.vsize, ours.grid_size, ours.coors_range) == (
        theirs.vsize,
        theirs.grid_size,
        theirs.coors_range,
    )
    assert ours.grid_stride == theirs.grid_stride
    points = torch.from_numpy(street)
    for mine, other in zip(
        ours.generate_voxel_with_id(points), theirs.generate_voxel_with_id(points), strict=True
    ):
        assert_same_bits(mine, other)
    assert len(ours(points)) == 3


def test_empty_mean_pads_with_each_voxels_own_mean():
    points = np.array([[0.25, 0.5, 0.5, 2], [1.5, 0.5, 0.5, 7], [0.75, 0.5, 0.5, 4]], np.float32)
    padded, _, _ = compat.Point2VoxelCPU3d([1] * 3, [0, 0, 0, 2, 1, 1], 4, 9, 3).point_to_voxel_empty_mean(
        points
    )
    assert padded[:, :, 3].tolist() == [[2, 4, 3], [7, 7, 7]]
