"""Every backend against the plain-loop oracle."""

import numpy as np
import oracle
import pytest
from backends.allowances import assert_same_sums, need_float64
from clouds import SHAPES, scenes
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_bits

import voxcli
from voxcli import backends

reductions = st.sampled_from(["sum", "mean", "max", "min", "prod", "first", "last"])
CUBE = voxcli.Grid(1, (0, 0, 0, 4, 4, 4))


def check(result, expected, points):
    for name in ("coords", "counts", "point_to_voxel"):
        assert_same_bits(getattr(result, name), getattr(expected, name))
    request = result.record.request
    if request.reduce in ("sum", "mean"):
        terms = np.zeros((len(result) + 1, points.shape[1]))
        np.add.at(terms, expected.point_to_voxel, np.abs(points.astype(np.float64)))
        terms = terms[:-1] / (expected.counts[:, None] if request.reduce == "mean" else 1)
        assert_same_sums(request.backend, result.features, expected.features, terms)
    else:
        assert_same_bits(result.features, expected.features)
    assert result.meta["dropped"] == expected.dropped
    if expected.voxels is None:
        assert result.voxels is None
    else:
        assert_same_bits(result.voxels, expected.voxels)


def compare(backend, scene, **options):
    dtype = scene.points.dtype
    before = scene.points.copy()
    grid = voxcli.Grid(scene.size, scene.box)
    result = voxcli.voxelize(scene.points, grid, backend=backend, point_map=True, dtype=dtype.name, **options)
    check(result, oracle.voxelize(before, scene.size, scene.box, dtype=dtype.type, **options), before)
    assert_same_bits(scene.points, before)


@given(scenes(), reductions)
def test_dynamic_mode(backend, scene, reduce):
    compare(backend, scene, reduce=reduce)


@given(scenes(np.float64), reductions, st.sampled_from([None, 2]))
def test_float64(backend, scene, reduce, max_points):
    need_float64(backend)
    compare(backend, scene, reduce=reduce, max_points=max_points)


@given(scenes(), reductions, st.sampled_from([(1, 1), (2, 5), (5, 1000), (3, None), (None, 2)]))
def test_hard_mode(backend, scene, reduce, caps):
    compare(backend, scene, reduce=reduce, max_points=caps[0], max_voxels=caps[1])


@given(
    scenes(shapes=SHAPES, special=[np.nan, np.inf, -np.inf, -0.0, 3e6, -2e6]),
    st.sampled_from([(0, 0, 0), (0.013, -7, 1e3), (-3e9, 5e9, 0)]),
)
def test_a_fitted_grid_keeps_every_finite_point(backend, scene, origin):
    result = voxcli.voxelize(
        scene.points, voxcli.Grid(scene.size, origin=origin), backend=backend, point_map=True
    )
    check(result, oracle.voxelize(scene.points, scene.size, origin=origin), scene.points)
    assert result.counts.sum() == np.isfinite(scene.points[:, :3]).all(axis=1).sum()


def test_every_millimetre_step_lands_where_a_true_float32_division_puts_it(backend):
    points = np.zeros((70_400, 3), np.float32)
    points[:, 0] = np.arange(70_400) / 1000
    grid = voxcli.Grid(0.05, (0, 0, 0, 70.4, 0.05, 0.05))
    result = voxcli.voxelize(points, grid, backend=backend, point_map=True)
    expected = np.floor(points[:, 0] / np.float32(0.05))
    assert (expected != np.floor(points[:, 0] * (1 / np.float32(0.05)))).any()
    np.testing.assert_array_equal(result.coords[result.point_to_voxel, 2], expected)


def test_one_voxel_with_every_point_adds_them_in_order(backend):
    points = np.random.RandomState(0).rand(3000, 4).astype(np.float32)
    check(
        voxcli.voxelize(points, CUBE, backend=backend, point_map=True),
        oracle.voxelize(points, (1,) * 3, CUBE.range),
        points,
    )


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "prod", "first", "last"])
@pytest.mark.parametrize("max_points", [None, 90])
def test_long_runs_of_points_that_come_back_to_their_voxel(backend, reduce, max_points):
    points = np.random.RandomState(0).rand(600, 5).astype(np.float32) * 0.5 + 0.5
    points[:, 0] += np.repeat([2, 0, 2, 3, 0, 2], 100)
    points[250, 4] = np.nan
    options = {"reduce": reduce, "max_points": max_points}
    result = voxcli.voxelize(points, CUBE, backend=backend, point_map=True, **options)
    check(result, oracle.voxelize(points, (1,) * 3, CUBE.range, **options), points)


@pytest.mark.parametrize("first", [2**24 - 16, 2**24 - 4, -(2**24) - 4, -(2**24) + 2])
def test_cells_where_float32_starts_to_skip_whole_numbers(backend, first):
    points = np.zeros((12, 3), np.float32)
    points[:, 0] = first + np.arange(12)
    result = voxcli.voxelize(points, voxcli.Grid(1), backend=backend, point_map=True)
    check(result, oracle.voxelize(points, (1,) * 3, origin=(0, 0, 0)), points)


def test_a_capped_voxel_always_keeps_its_first_points(backend):
    points = np.full((100, 4), 0.5, np.float32)
    points[:, 3] = np.arange(100)
    for _ in range(20):
        assert voxcli.voxelize(points, CUBE, backend=backend, max_points=5).voxels[0, :, 3].tolist() == [
            0,
            1,
            2,
            3,
            4,
        ]


def test_xyz_order_flips_the_columns_and_not_the_rows(backend):
    points = np.array([[3.5, 0.5, 0.5], [0.5, 1.5, 2.5], [1.5, 2.5, 0.5]], np.float32)
    result = voxcli.voxelize(points, CUBE, backend=backend, order="xyz")
    assert result.coords.tolist() == [[3, 0, 0], [1, 2, 0], [0, 1, 2]]


@pytest.mark.parametrize("features", [(), ("intensity",), ("intensity", "z", "z")])
def test_chosen_features(backend, features):
    points = np.random.RandomState(1).rand(50, 4).astype(np.float32) * 4
    columns = [("x", "y", "z", "intensity").index(name) for name in features]
    result = voxcli.voxelize(points, CUBE, backend=backend, features=features)
    expected = oracle.voxelize(points, (1,) * 3, CUBE.range).features[:, columns]
    assert_same_sums(backend, result.features, expected, expected)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        unaligned,
        lambda a: a[::-1],
        lambda a: a[::-1][:1],
        lambda a: np.array([(0, a[0])], "u1,6f4")["f1"],
        lambda a: a[::3, :4],
        lambda a: a[:, ::2],
        lambda a: a.astype(">f4"),
        lambda a: a.astype(np.float16),
        lambda a: a.astype(np.int16),
        lambda a: np.broadcast_to(a[0], a.shape),
    ],
)
def test_any_memory_layout(backend, arrange):
    points = arrange(np.random.RandomState(2).rand(90, 6).astype(np.float32) * 4)
    check(
        voxcli.voxelize(points, CUBE, backend=backend, point_map=True),
        oracle.voxelize(points, (1,) * 3, CUBE.range),
        points,
    )


def test_results_own_their_memory(backend):
    voxelizer = voxcli.Voxelizer(CUBE, backend=backend, max_points=2, point_map=True, dense=True)
    first = voxelizer(np.full((1, 3), 0.5, np.float32))
    kept = {name: array.copy() for name, array in first.arrays().items()}
    assert voxelizer(np.full((1, 3), 2.5, np.float32)).coords.tolist() == [[2, 2, 2]]
    for name, array in first.arrays().items():
        assert array.flags.owndata and array.flags.c_contiguous, name
        assert_same_bits(array, kept[name])


def test_dense_holds_each_voxel_at_its_cell(backend):
    points = np.random.RandomState(3).rand(40, 4).astype(np.float32) * (5, 3, 2, 1)
    box = (0, 0, 0, 5, 3, 2)
    expected = oracle.voxelize(points, (1,) * 3, box)
    dense = np.zeros((4, 2, 3, 5), np.float32)
    for (z, y, x), row in zip(expected.coords, expected.features, strict=True):
        dense[:, z, y, x] = row
    result = voxcli.voxelize(points, voxcli.Grid(1, box), backend=backend, dense=True, order="xyz")
    assert_same_sums(backend, result.dense, dense, dense)


def test_padding_that_cannot_fit_is_refused_with_its_size(backend):
    points = np.random.RandomState(4).rand(1000, 4).astype(np.float32)
    with pytest.raises(voxcli.DataError, match=r"TiB.*--no-voxels"):
        voxcli.voxelize(points, voxcli.Grid(0.01), backend=backend, max_points=2**31 - 1)


@pytest.mark.parametrize(
    ("name", "preset", "dynamic", "hard"),
    [
        ("kitti_000000.bin", "kitti-second", (62_853, 41_281, 30), (58_238, 40_000)),
        ("kitti_000000.bin", "kitti-pointpillars", (62_853, 8_235, 370), (52_305, 8_235)),
        ("kitti_000001.bin", "kitti-second", (61_544, 44_279, 9), (50_504, 40_000)),
        ("kitti_000001.bin", "kitti-pointpillars", (61_544, 14_840, 127), (60_096, 14_840)),
        ("nuscenes.pcd.bin", "nuscenes-second", (32_264, 15_307, 1_512), (25_037, 15_307)),
        ("nuscenes.pcd.bin", "nuscenes-pointpillars", (32_264, 7_896, 2_232), (24_490, 7_896)),
        ("nuscenes.pcd.bin", "nuscenes-centerpoint", (32_330, 17_509, 1_131), (25_694, 17_509)),
    ],
)
@pytest.mark.slow
def test_counts_that_spconv_gives_for_real_scans(backend, data, name, preset, dynamic, hard):
    if "interpreter" in backends.shared(backend, None).device and name.startswith("kitti"):
        pytest.skip("inapplicable: too large for Triton's interpreter")
    cloud = voxcli.read(data / "lidar" / name)
    counts = voxcli.Voxelizer.from_preset(preset, backend=backend)(cloud).counts
    assert (counts.sum(), len(counts), counts.max()) == dynamic
    counts = voxcli.Voxelizer.from_preset(preset, hard=True, backend=backend)(cloud).counts
    assert (counts.sum(), len(counts)) == hard


def test_mmcvs_golden_file(backend, data):
    golden = np.load(data / "golden" / "mmcv_test_voxel.npz")
    grid = voxcli.Grid(0.5, (0, -40, -3, 70.4, 40, 1))
    result = voxcli.voxelize(golden["points"], grid, backend=backend, max_points=1000, max_voxels=20000)
    # Two of the file's keys are swapped at the source.
    np.testing.assert_array_equal(result.voxels, golden["coors"])
    np.testing.assert_array_equal(result.coords, golden["voxels"])
    np.testing.assert_array_equal(result.counts, golden["num_points_per_voxel"])
