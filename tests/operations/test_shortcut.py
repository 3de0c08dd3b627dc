"""A second array of the same kind skips the driver, and must not notice."""

import numpy as np
import oracle
import pytest
from backends.conftest import backend  # noqa: F401
from support import assert_same_bits

import voxcli

BOX = (0, 0, 0, 4, 4, 4)
POINTS = np.random.RandomState(0).uniform(-1, 5, (200, 4)).astype("f4")


@pytest.mark.parametrize("options", [{}, {"max_points": 2, "max_voxels": 9}, {"reduce": "max"}])
def test_the_second_call(backend, monkeypatch, options):  # noqa: F811
    voxelizer = voxcli.Voxelizer(voxcli.Grid(1, BOX), backend=backend, point_map=True, **options)
    first = voxelizer(POINTS)
    monkeypatch.setattr("voxcli.voxelizer.compute", None)
    assert voxelizer(POINTS).meta == first.meta
    result, expected = voxelizer(POINTS[50:]), oracle.voxelize(POINTS[50:], (1, 1, 1), BOX, **options)
    for name, array in result.arrays().items():
        assert_same_bits(array, getattr(expected, name))
    assert result.arrays().keys() == first.arrays().keys()


@pytest.mark.parametrize(
    "other",
    [
        *(POINTS[:0], POINTS + 9, POINTS[::2], POINTS[:, :3], POINTS.astype(">f4"), POINTS.astype("f8") / 3),
        np.ones((60_000, 4), "f4"),
    ],
)
def test_other_arrays_get_what_a_new_voxelizer_gives(other):
    used, new = (voxcli.Voxelizer(voxcli.Grid(1, BOX)) for _ in range(2))
    used(POINTS)
    result, expected = used(other), new(other)
    assert (result.meta, result.warnings) == (expected.meta, expected.warnings)
    assert_same_bits(result.features, expected.features)


def test_a_crowded_float32_sum_is_warned_of():
    points = np.full((60_000, 4), 0.1, "f4")
    assert "--dtype float64" in voxcli.voxelize(points, voxcli.Grid(1, BOX)).warnings[0]
    assert not voxcli.voxelize(points, voxcli.Grid(1, BOX), dtype="float64").warnings


def test_a_kept_request_is_not_taken_for_one_of_another_type():
    voxcli.voxelize(POINTS, voxcli.Grid(1, BOX), max_points=1)
    with pytest.raises(voxcli.UsageError):
        voxcli.voxelize(POINTS, voxcli.Grid(1, BOX), max_points=True)
