"""Results go to spconv and to Open3D with all their voxels."""

import functools

import numpy as np
import oracle
import pytest
from support import SAMPLES

import voxcli

POINTS = np.fromfile(SAMPLES / "street.bin", "<f4").reshape(-1, 4)[::20]
GRID = voxcli.Grid((1, 2, 1), (0, -20, -3, 70, 20, 1))


@pytest.mark.parametrize(("order", "shape"), [("zyx", (4, 20, 70)), ("xyz", (70, 20, 4))])
def test_the_spatial_shape_is_in_the_order_of_the_coords(order, shape):
    result = voxcli.voxelize(POINTS, GRID, order=order)
    assert result.spatial_shape == voxcli.collate([result, result]).spatial_shape == shape
    assert (result.coords < shape).all() and not (result.coords < shape[::-1]).all()


def test_a_batch_of_fitted_grids_has_room_for_each():
    clouds = np.float32([[[0, 0, 0], [4, 1, 0]], [[0, 0, 0], [1, 2, 6]]])
    assert voxcli.collate([voxcli.voxelize(cloud, voxcli.Grid(1)) for cloud in clouds]).spatial_shape == (
        7,
        3,
        5,
    )


def test_a_batch_s_way_back_to_points():
    clouds = POINTS[:900], POINTS[:0], POINTS[900:2000]
    batch = voxcli.collate([voxcli.voxelize(cloud, GRID, point_map=True) for cloud in clouds])
    expected = [
        [number, *cell[::-1]] if cell else [-1] * 4
        for number, cloud in enumerate(clouds)
        for cell in oracle.cells(cloud, GRID.voxel_size, GRID.range)
    ]
    assert batch.to_points(batch.coords, -1).tolist() == expected
    with pytest.raises(voxcli.UsageError, match="point_map=True"):
        voxcli.collate([voxcli.voxelize(POINTS, GRID)]).to_points([])


@pytest.mark.slow
@pytest.mark.parametrize("source", ["collate", "nn"])
def test_a_sparse_convolution_keeps_every_voxel(source, request):
    torch, spconv = pytest.importorskip("torch"), pytest.importorskip("spconv.pytorch")
    # On a CPU, the threads of spconv's `scatter_add` share their pointers, and often give wrong sums.
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    clouds = [torch.from_numpy(POINTS[start::2].copy()) for start in (0, 1)]
    batch = voxcli.collate([voxcli.voxelize(cloud, GRID) for cloud in clouds]).to("cpu")
    batch = voxcli.nn.group(clouds, GRID) if source == "nn" else batch
    halving = spconv.SparseConv3d(1, 1, 2, 2, bias=False, algo=spconv.ConvAlgo.Native).requires_grad_(False)
    halving.weight.fill_(1)
    sparse = spconv.SparseConvTensor(
        batch.counts[:, None].float(), batch.coords, batch.spatial_shape, batch.batch_size
    )
    inside = sum(cell is not None for cell in oracle.cells(POINTS, GRID.voxel_size, GRID.range))
    assert halving(sparse).features.sum() == inside


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"reduce": "mean", "order": "xyz"}, {"rounding": "nearest"}])
def test_open3d_finds_each_point_in_its_voxel(options):
    open3d = pytest.importorskip("open3d")
    cloud = voxcli.read(SAMPLES / "room.ply").part(0, 3000)
    xyz, rgb = cloud.table("xyz", "f8"), cloud.table(("red", "green", "blue"), "f8")
    grid = voxcli.voxelize(cloud, voxcli.Grid(0.25, origin=(0.0101, 0.0202, -0.0303)), **options).to_open3d()
    assert isinstance(grid, open3d.geometry.VoxelGrid) and grid.voxel_size == 0.25
    members = {}
    for point, colour in zip(xyz, rgb, strict=True):
        members.setdefault(tuple(grid.get_voxel(point)), []).append(colour)
    colours = {tuple(voxel.grid_index): voxel.color for voxel in grid.get_voxels()}
    assert colours.keys() == members.keys()
    for cell, own in members.items():
        np.testing.assert_allclose(colours[cell] * 255, np.mean(own, 0), atol=0.501)


@pytest.mark.slow
def test_open3d_takes_tensors_and_empty_results():
    torch, _ = pytest.importorskip("torch"), pytest.importorskip("open3d")
    points, grid = torch.tensor([[0.5, 1.5, 2.5]], requires_grad=True), voxcli.Grid(1, (0, 0, 0, 3, 3, 3))
    assert [
        voxel.grid_index.tolist() for voxel in voxcli.voxelize(points, grid).to_open3d().get_voxels()
    ] == [[0, 1, 2]]
    assert not voxcli.voxelize(points + 9, grid).to_open3d().has_voxels()


@pytest.mark.parametrize(("grid", "options"), [(GRID, {}), (voxcli.Grid(1), {"coordinates": "cylindrical"})])
def test_open3d_has_only_cubes(grid, options):
    with pytest.raises(voxcli.UsageError, match="cubes"):
        voxcli.voxelize(POINTS, grid, **options).to_open3d()
