"""mmcv's modules, tensors and data loaders."""

import multiprocessing

import numpy as np
import oracle
import pytest
from support import assert_same_bits

import voxcli
from voxcli import compat

torch = pytest.importorskip("torch")

SIZE, BOX = (1, 1, 2), (0, 0, 0, 5, 4, 4)
POINTS = (np.random.RandomState(0).rand(120, 4) * 6 - 0.5).astype(np.float32)


def test_voxelization_takes_the_training_or_the_testing_cap():
    layer = compat.Voxelization(SIZE, BOX, 2, max_voxels=(5, 30))
    assert layer.grid_size.tolist() == [5, 4, 2]
    for training, cap in ((True, 5), (False, 30)):
        expected = oracle.voxelize(POINTS, SIZE, BOX, max_points=2, max_voxels=cap)
        arrays = layer.train(training)(torch.from_numpy(POINTS))
        for array, name in zip(arrays, ("voxels", "coords", "counts"), strict=True):
            assert_same_bits(array, getattr(expected, name))


def test_voxelization_with_no_cap_gives_each_points_cell():
    cells = compat.Voxelization(SIZE, BOX, -1, -1)(torch.from_numpy(POINTS))
    expected = [cell[::-1] if cell else (-1, -1, -1) for cell in oracle.cells(POINTS, SIZE, BOX)]
    assert_same_bits(cells, np.array(expected, np.int32))


@pytest.mark.parametrize("average", [True, False])
def test_dynamic_scatter_values_and_gradients(average):
    points = torch.from_numpy(POINTS)
    cells = compat.Voxelization(SIZE, BOX, -1, -1)(points)
    scatter = compat.DynamicScatter(SIZE, BOX, average)
    expected = oracle.voxelize(POINTS, SIZE, BOX, reduce="mean" if average else "max")
    features, coords = scatter(points, cells)
    assert_same_bits(features, expected.features)
    assert_same_bits(coords, expected.coords)

    batched = torch.cat([torch.nn.functional.pad(cells, (1, 0), value=number) for number in (0, 1)])
    features, coords = scatter(torch.cat([points, points]), batched)
    assert coords.tolist() == [[number, *cell] for number in (0, 1) for cell in expected.coords.tolist()]
    assert_same_bits(features, np.concatenate([expected.features] * 2))
    assert torch.autograd.gradcheck(
        lambda values: scatter(values, cells[:40])[0], points[:40].double().requires_grad_()
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("count", [2000, 70_000])
def test_dynamic_scatter_s_mean_in_half_precision(dtype, count):
    values = torch.full((count, 2), 40, dtype=dtype, requires_grad=True)
    means, _ = compat.DynamicScatter(SIZE, BOX, True)(values, torch.zeros(count, 3, dtype=torch.int32))
    assert means.dtype == dtype and means.tolist() == [[40, 40]]
    means.sum().backward()
    assert (values.grad == torch.tensor(1 / count, dtype=dtype)).all()


def test_voxelization_by_grid_shape():
    expected = oracle.voxelize(POINTS, SIZE, BOX, max_points=2, max_voxels=30)
    for grid, shape in (({"voxel_size": SIZE}, [5, 4, 2]), ({"grid_shape": [6, 5, 3]}, [6, 5, 3])):
        layer = compat.VoxelizationByGridShape(BOX, 2, max_voxels=(5, 30), **grid).eval()
        assert list(layer.voxel_size) == list(SIZE) and layer.grid_shape == shape
        for array, name in zip(layer(torch.from_numpy(POINTS)), ("voxels", "coords", "counts"), strict=True):
            assert_same_bits(array, getattr(expected, name))
    assert compat.VoxelizationByGridShape(BOX, 2, (2, 2, 2)).grid_shape == [2, 2, 2]
    for grid in ({}, {"voxel_size": SIZE, "grid_shape": [6, 5, 3]}, {"grid_shape": [6, 5, 1]}):
        with pytest.raises(ValueError, match="grid_shape"):
            compat.VoxelizationByGridShape(BOX, 2, **grid)


def test_the_first_of_equal_maxima_gets_the_whole_gradient():
    values = torch.tensor([[1.0], [3.0], [3.0], [9.0]], requires_grad=True)
    huge = 2**31 - 2
    coords = torch.tensor([[huge] * 3] * 3 + [[0, -1, 0]], dtype=torch.int32)
    compat.DynamicScatter(SIZE, BOX, False)(values, coords)[0].sum().backward()
    assert values.grad.ravel().tolist() == [0, 1, 0, 0]


def test_tensors_in_give_tensors_out():
    labels = torch.arange(len(POINTS)) % 3
    result = voxcli.voxelize(torch.from_numpy(POINTS), voxcli.Grid(SIZE, BOX), point_map=True, labels=labels)
    expected = oracle.voxelize(POINTS, SIZE, BOX)
    assert all(isinstance(array, torch.Tensor) for array in result.arrays().values())
    assert_same_bits(result.features, expected.features)
    np.testing.assert_allclose(result.centers(), (expected.coords[:, ::-1] + 0.5) * SIZE)
    scores = torch.arange(len(result), dtype=torch.float32, requires_grad=True)
    carried = result.to_points(scores, fill=-1)
    assert carried.tolist() == expected.point_to_voxel.tolist()
    carried.sum().backward()
    assert scores.grad.tolist() == expected.counts.tolist()


class Scans(torch.utils.data.Dataset):
    """Large enough for the kernels to start threads."""

    def __init__(self):
        self.voxelizer = voxcli.Voxelizer(voxcli.Grid(SIZE, BOX), threads=2)

    def __len__(self):
        return 4

    def __getitem__(self, number):
        return self.voxelizer(torch.from_numpy(np.tile(POINTS, (5000 + number, 1))))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_data_loader_after_the_parent_has_used_threads():
    scans = Scans()
    scans[0]
    loader = torch.utils.data.DataLoader(
        scans,
        batch_size=2,
        num_workers=2,
        collate_fn=voxcli.collate,
        multiprocessing_context="fork",
        timeout=120,
    )
    once = oracle.voxelize(POINTS, SIZE, BOX).counts
    counts = [batch.counts[batch.coords[:, 0] == number].tolist() for batch in loader for number in (0, 1)]
    assert counts == [(once * (5000 + number)).tolist() for number in range(4)]
