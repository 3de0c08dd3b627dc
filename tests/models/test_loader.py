"""A Voxelizer in a data loader."""

import numpy as np
import oracle
import pytest
from steps import reference
from support import assert_same_bits

import voxcli

BOX = (-4, -4, -4, 4, 4, 4)
POINTS = np.random.RandomState(0).uniform(-4, 4, (300, 4)).astype("f4")
VOXELIZER = voxcli.Voxelizer(voxcli.Grid(2, BOX), max_points=2, max_voxels=30)


def test_a_transform_and_a_shuffle_for_one_call():
    matrix = np.reshape([*reference.MATRIX, 0, 0, 0, 1], (4, 4))
    ours, same = np.random.default_rng(1), np.random.default_rng(1)
    moved = np.array([[*reference.apply(reference.MATRIX, p[:3]), p[3]] for p in POINTS], "f4")
    for _ in range(2):
        expected = oracle.voxelize(moved[same.permutation(300)], (2, 2, 2), BOX, max_points=2, max_voxels=30)
        assert_same_bits(VOXELIZER(POINTS, transform=matrix, rng=ours).voxels, expected.voxels)
    expected = oracle.voxelize(POINTS, (2, 2, 2), BOX, max_points=2, max_voxels=30)
    assert_same_bits(VOXELIZER(POINTS).voxels, expected.voxels)


def test_samples_keep_their_shape():
    one, two = VOXELIZER(POINTS), VOXELIZER(POINTS[:5])
    joined = voxcli.collate([{"in": (one, 1), "name": "a"}, {"in": (two, 2), "name": "b"}])
    assert (joined["name"], joined["in"][1]) == (["a", "b"], [1, 2])
    assert joined["in"][0].coords[:, 0].tolist() == [0] * len(one) + [1] * len(two)
    with pytest.raises(voxcli.VoxcliError, match="differ in their keys"):
        voxcli.collate([{"a": one}, {"b": two}])


def test_a_batch_moves_as_tensors_do():
    torch = pytest.importorskip("torch")
    batch = voxcli.collate([VOXELIZER(POINTS)])
    moved = batch.to("meta", torch.float16)
    assert (moved.voxels.dtype, moved.coords.dtype) == (torch.float16, torch.int32)
    assert moved.counts.is_meta and moved.labels is None
    assert_same_bits(batch.to("cpu").voxels, batch.voxels)


def test_a_data_frame_is_read_by_name():
    frame = pytest.importorskip("pandas").DataFrame(POINTS, columns=["intensity", "Z", "y", "x"])
    result = voxcli.voxelize(frame, voxcli.Grid(2, BOX), features=["x", "y", "z", "intensity"])
    assert_same_bits(result.features, oracle.voxelize(POINTS[:, ::-1], (2, 2, 2), BOX).features)
