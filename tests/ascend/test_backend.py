"""The backend on the real kernels, at the sizes where their work is split, on chips of several sizes."""

import numpy as np
import pytest
from backends.allowances import assert_same_sums
from support import assert_same_bits

import voxcli

GRID = voxcli.Grid(0.5, (0, 0, 0, 128, 128, 128))
FOLDS = ("sum", "max", "mean", "min")


def cloud(random, count, sites, channels=4):
    """Multiples of a quarter, whose sums are exact in any order. They crowd in `sites` voxels of GRID."""
    points = random.randint(-40, 40, (count, channels)) / 4
    cells = random.randint(0, (256, 256, 256), (sites, 3))[random.randint(0, sites, count)]
    points[:, :3] = cells / 2 + random.randint(0, 2, (count, 3)) / 4
    return points.astype(np.float32)


def assert_equals_the_reference(points, reduce):
    result, expected = (
        voxcli.voxelize(points, GRID, reduce=reduce, point_map=True, backend=backend)
        for backend in ("ascend", "numpy")
    )
    for array in ("coords", "counts", "point_to_voxel", "features"):
        assert_same_bits(getattr(result, array), getattr(expected, array))


def test_the_check_passes(cores, cli):
    (row,) = cli("backends", "--check", "ascend", "--json").json["backends"]
    assert [case["case"] for case in row["cases"] if case["result"] != "pass"] == ["float64"]


def test_1_to_100_points(cores):
    random = np.random.RandomState(cores)
    for count in range(1, 101):
        points = cloud(random, count, random.randint(1, count + 1))
        points[random.rand(count) < 0.1, random.randint(3)] = random.choice([-0.25, 128, np.nan, np.inf])
        assert_equals_the_reference(points, random.choice(FOLDS))


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_crowded_voxels(cores, reduce):
    random = np.random.RandomState(cores)
    # Around a piece of `max` and a batch of `sum`, then at random.
    for count, channels in [(2048, 7), (2049, 7), (2816, 7), (2817, 7), (2 * 2816 + 1, 4)]:
        assert_equals_the_reference(cloud(random, count, 1, channels), reduce)
    for _ in range(3):
        count, sites, channels = random.randint((1000, 1, 3), (12_000, 5, 140))
        assert_equals_the_reference(cloud(random, count, sites, channels), reduce)


def assert_features_reduce(random, width, reduce):
    points = cloud(random, 12, 2, max(width, 3))
    features = {"features": list("xyz"[:width])} if width < 3 else {}
    result = voxcli.voxelize(points, GRID, reduce=reduce, backend="ascend", **features)
    cells = (points[:, 2::-1] * 2).astype(int)
    voxels = [points[(cells == cell).all(axis=1), :width] for cell in np.unique(cells, axis=0)]
    assert np.array_equal(result.features, [getattr(voxel, reduce)(axis=0) for voxel in voxels]), width


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_1_to_2050_features(library, reduce):
    random = np.random.RandomState(0)
    for width in range(1, 2051):
        assert_features_reduce(random, width, reduce)


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_features_around_the_multiples_of_256(cores, reduce):
    random = np.random.RandomState(cores)
    for multiple in range(256, 2049, 256):
        for width in (multiple - 1, multiple, multiple + 1):
            assert_features_reduce(random, width, reduce)


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_around_the_lengths_of_the_kernels_tasks(cores, reduce):
    """Nearly every point has a voxel of its own, which fills the outputs as well."""
    random = np.random.RandomState(cores)
    for count in (2815, 2816, 2817, 4002, 4003, 5632, 5633, 3 * 5632 + 1):
        points = cloud(random, count, 50 * count)
        points[1] = points[0]  # or there would be nothing to reduce
        assert_equals_the_reference(points, reduce)


@pytest.mark.parametrize(
    ("name", "preset", "reduce"),
    [("kitti_000001.bin", "kitti-second", "sum"), ("nuscenes.pcd.bin", "nuscenes-pointpillars", "max")],
)
def test_real_scans(cores, data, name, preset, reduce):
    scan = voxcli.read(data / "lidar" / name)
    result, expected = (
        voxcli.Voxelizer.from_preset(preset, backend=backend, reduce=reduce, point_map=True)(scan)
        for backend in ("ascend", "numpy")
    )
    for array in ("coords", "counts", "point_to_voxel"):
        assert_same_bits(getattr(result, array), getattr(expected, array))
    if reduce == "max":
        assert_same_bits(result.features, expected.features)
    else:
        terms = np.zeros((len(expected) + 1, len(scan.names)))
        np.add.at(terms, expected.point_to_voxel, np.abs(scan.table(scan.names, np.float64)))
        assert_same_sums("ascend", result.features, expected.features, terms[:-1])


def test_a_sort_that_takes_subnormal_numbers_for_zero(library, monkeypatch):
    from ascend import binding

    exact, tiny = binding.argsort_floats, np.finfo("f4").tiny
    monkeypatch.setattr(binding, "argsort_floats", lambda keys: exact(np.where(np.abs(keys) < tiny, 0, keys)))
    points = cloud(np.random.RandomState(0), 500, 100)
    assert_equals_the_reference(points, "sum")
    monkeypatch.setattr("voxcli.backends.torch.ascend.FIRST_KEY", 0)
    with pytest.raises(voxcli.BackendError, match="do not add up"):
        assert_equals_the_reference(points, "sum")
