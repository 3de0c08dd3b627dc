"""`--resolution`: a cube of cells around each input."""

import pickle

import numpy as np
import pytest
from backends.conftest import backend  # noqa: F401
from meshes.shapes import CORNERS, CUBE, cells_of, mesh
from support import SAMPLES

import voxcli
from voxcli import Grid, ops


@pytest.mark.parametrize("cells", [1, 4, 7])
def test_a_clouds_cells(backend, cells):  # noqa: F811
    points = np.random.default_rng(0).integers(0, (9, 3, 5), (200, 3)).astype("f4") * 7 + np.float32(
        [-3, 50, 1]
    )
    points[:2, 0] = np.nan, np.inf
    result = voxcli.voxelize(points, Grid(resolution=cells), backend=backend, point_map=True, order="xyz")
    corner, size = np.array([-3, 57 - 28, 15 - 28]), 56 / cells
    assert (result.spatial_shape, result.meta["grid"]["origin"]) == ((cells,) * 3, corner.tolist())
    assert (result.meta["grid"]["voxel_size"], result.meta["grid"]["resolution"]) == ([size] * 3, cells)
    expected = [[min(int(own // size), cells - 1) for own in point - corner] for point in points[2:]]
    assert result.to_points(result.coords, -1).tolist() == [[-1] * 3] * 2 + expected


def test_a_mesh_is_centred():
    result = voxcli.voxelize(mesh(CORNERS * (8, 3, 5) + 100, CUBE), Grid(resolution=8), mesh="solid")
    expected = np.zeros((8, 8, 8), bool)
    expected[1:7, 2:6] = True
    np.testing.assert_array_equal(result.to_mask(), expected)


def test_one_point_or_none():
    assert cells_of(voxcli.voxelize(np.ones((3, 3)), Grid(resolution=5))) == {(2, 2, 2)}
    assert voxcli.voxelize(np.ones((0, 3)), Grid(resolution=5)).to_mask().shape == (5, 5, 5)


@pytest.mark.slow
@pytest.mark.parametrize("source", [("street.bin",), ("drive", "--poses", "auto")])
def test_every_strategy_finds_the_same_cube(every_strategy, source):
    report = every_strategy(
        "voxelize", SAMPLES / source[0], *source[1:], "--resolution", 64, "--reduce", "mean"
    ).json
    assert (report["points_kept"], report["grid"]["shape"]) == (report["points"], [64] * 3)


def test_objects_of_any_size_collate():
    voxelizer = pickle.loads(pickle.dumps(voxcli.Voxelizer(Grid(resolution=4), mesh="solid")))
    voxcli.save(voxelizer(mesh(CORNERS, CUBE)), "a.npz")
    batch = voxcli.collate([voxcli.load("a.npz"), voxelizer(mesh(CORNERS * 30, CUBE))])
    assert (batch.coords.shape, batch.spatial_shape) == ((128, 4), (4, 4, 4))


def test_the_mask_of_a_tensor():
    torch = pytest.importorskip("torch")
    mask = voxcli.voxelize(torch.tensor([[0.0, 0, 0], [3, 2, 2]]), Grid(resolution=3), order="xyz").to_mask()
    assert (mask.dtype, mask.nonzero().tolist()) == (torch.bool, [[0, 0, 0], [2, 2, 2]])


def test_it_takes_the_place_of_a_presets_grid(cli):
    report = cli(
        "voxelize", SAMPLES / "street.bin", "--preset", "kitti-second", "--resolution", 8, "--json"
    ).json
    assert (report["grid"]["shape"], report["grid"]["range"]) == ([8] * 3, None)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Grid(),
        lambda: Grid(resolution=0),
        lambda: Grid(resolution=2.5),
        lambda: Grid(0.1, resolution=4),
        lambda: Grid(range=(0, 0, 0, 1, 1, 1), resolution=4),
        lambda: voxcli.voxelize(CORNERS, Grid(resolution=4), rounding="nearest"),
        lambda: voxcli.downsample(CORNERS, Grid(resolution=4)),
        lambda: voxcli.occupancy(CORNERS, Grid(resolution=4)),
        lambda: ops.dynamic_voxelize(CORNERS, Grid(resolution=4)),
    ],
)
def test_what_does_not_go_with_it(call):
    with pytest.raises(voxcli.UsageError, match="resolution"):
        call()
