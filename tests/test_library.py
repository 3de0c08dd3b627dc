"""The Python API around the backends: grids, precision, results and batches."""

import pickle

import numpy as np
import oracle
import pytest
from support import SAMPLES, assert_same_bits

import voxcli
from voxcli.support.machine import resident_memory

BOX = (0, 0, 0, 4, 4, 4)
CUBE = voxcli.Grid(1, BOX)
POINTS = (np.random.RandomState(0).rand(200, 4) * 5).astype(np.float32)
UTM = np.array([[493_994.873, 4_877_429.623, 123.933], [493_994.883, 4_877_429.633, 123.933]])


@pytest.mark.parametrize(
    ("extent", "size", "cells"), [(1, 0.4, 3), (70.4, 0.05, 1408), (0.9, 0.4, 2), (4, 4, 1)]
)
def test_cells_round_to_nearest_with_ties_away_from_zero(extent, size, cells):
    result = voxcli.voxelize(POINTS, voxcli.Grid(size, (0, 0, 0, extent, extent, extent)))
    assert result.meta["grid"]["shape"] == [cells] * 3
    warned = any(f"ends at x = {cells * size:g} instead" in warning for warning in result.warnings)
    assert warned == (size == 0.4)


def test_a_stray_point_moves_no_other_point_and_costs_no_memory():
    grid = voxcli.Grid(0.05)
    alone = voxcli.voxelize(POINTS, grid)
    joined = voxcli.voxelize(np.vstack([POINTS, np.float32([[-90_000.013, -7e4, -3e4, 0]])]), grid)
    assert_same_bits(joined.features[1:], alone.features)
    np.testing.assert_allclose(joined.centers()[1:], alone.centers())


def test_grids_that_cannot_be_indexed_are_refused():
    with pytest.raises(voxcli.UsageError, match="2,147,483,647"):
        voxcli.voxelize(POINTS, voxcli.Grid(1e-9, BOX))
    for stray in (1e12, 3e38):
        with pytest.raises(voxcli.DataError, match="--range"):
            voxcli.voxelize(np.float32([[0, 0, 0], [stray, 0, 0]]), voxcli.Grid(0.1))


def test_doubles_near_the_origin_give_float32s_voxels():
    assert_same_bits(
        voxcli.voxelize(POINTS.astype(float), CUBE).features, voxcli.voxelize(POINTS, CUBE).features
    )


def test_georeferenced_doubles_switch_to_float64():
    result = voxcli.voxelize(UTM, voxcli.Grid(0.01))
    assert_same_bits(result.features, UTM)
    np.testing.assert_allclose(result.centers(), UTM + 0.002, atol=1e-6, rtol=0)
    assert voxcli.voxelize(UTM.astype(np.float32), voxcli.Grid(0.01)).meta["dtype"] == "float32"
    assert "too coarse" in voxcli.voxelize(UTM, voxcli.Grid(0.01), dtype="float32").warnings[0]


@pytest.mark.parametrize(
    ("value", "damaged"), [(300000001.25, True), (2**24 + 1, True), (0.1, False), (2**24, False)]
)
def test_features_are_float64_if_float32_would_damage_a_field(value, damaged):
    cloud = voxcli.Cloud({**dict.fromkeys("xyz", np.ones(1, np.float32)), "stamp": np.array([value])})
    result = voxcli.voxelize(cloud, CUBE)
    assert result.features[0, 3] == (value if damaged else np.float32(value)) and not result.warnings
    assert (result.features.dtype == np.float64) == damaged
    assert bool(voxcli.voxelize(cloud, CUBE, dtype="float32").warnings) == damaged


def test_a_dropped_point_gets_the_fill_value():
    result = voxcli.voxelize([[2.5, 0, 0], [9, 9, 9], [0.5, 0, 0]], CUBE, point_map=True)
    assert result.to_points([[1, 2], [3, 4]]).tolist() == [[3, 4], [0, 0], [1, 2]]
    assert result.to_points(np.uint8([200, 7]), fill=-1).tolist() == [7, -1, 200]
    assert np.isnan(result.to_points([1, 2], fill=np.nan)[1])
    with pytest.raises(voxcli.UsageError, match="one row per voxel"):
        result.to_points([1, 2, 3])


def test_shuffle_is_numpys_seeded_permutation_and_the_map_follows_the_file():
    order = np.random.RandomState(7).permutation(len(POINTS))
    expected = oracle.voxelize(POINTS[order], (1, 1, 1), BOX, max_points=2, max_voxels=20)
    result = voxcli.voxelize(POINTS, CUBE, max_points=2, max_voxels=20, shuffle=7, point_map=True)
    assert_same_bits(result.voxels, expected.voxels)
    assert_same_bits(result.point_to_voxel[order], expected.point_to_voxel)


def test_where_counts_its_points_apart_and_the_map_follows_the_file():
    passing = POINTS[:, 3] > 2
    expected = oracle.voxelize(POINTS[passing], (1, 1, 1), BOX)
    result = voxcli.voxelize(POINTS, CUBE, where="intensity>2", point_map=True)
    assert_same_bits(result.point_to_voxel[passing], expected.point_to_voxel)
    assert (result.point_to_voxel[~passing] == -1).all()
    assert result.meta["dropped"]["where"] == (~passing).sum()


def test_a_voxelizer_survives_pickling():
    voxelizer = voxcli.Voxelizer(CUBE, reduce="max", max_points=2)
    voxelizer(POINTS)
    expected = oracle.voxelize(POINTS, (1, 1, 1), BOX, reduce="max", max_points=2)
    result = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(voxelizer))(POINTS)))
    assert_same_bits(result.features, expected.features)


def test_collate():
    voxelizer = voxcli.Voxelizer(CUBE, point_map=True, max_points=2, dense=True)
    clouds = [[[1.5, 0, 0]], np.empty((0, 3)), [[9, 9, 9], [0, 2.5, 0], [0, 0, 3.5]]]
    batch = voxcli.collate([voxelizer(points) for points in clouds])
    assert_same_bits(batch.coords, np.int32([[0, 0, 0, 1], [2, 0, 2, 0], [2, 3, 0, 0]]))
    assert batch.point_to_voxel.tolist() == [0, -1, 1, 2]
    assert (batch.batch_size, batch.voxels.shape, batch.dense.shape) == (3, (3, 2, 3), (3, 3, 4, 4, 4))
    with pytest.raises(voxcli.UsageError, match="differ"):
        voxcli.collate([voxcli.voxelize(POINTS, CUBE), voxcli.voxelize(POINTS, CUBE, order="xyz")])


def test_a_dense_array_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(voxcli.DataError, match=r"4 x 40000 x 40000 x 40000, would take 931\.3 TiB"):
        voxcli.voxelize(POINTS, voxcli.Grid(1e-4, BOX), dense=True)


@pytest.mark.parametrize(
    "grid", [CUBE, voxcli.Grid(0.5, origin=(0.1, 0, -2)), voxcli.Grid(1, (9, 9, 9, 10, 10, 10))]
)
def test_what_is_saved_loads_whole(tmp_path, grid, capsys):
    result = voxcli.voxelize(
        POINTS, grid, max_points=2, point_map=True, dense=True, labels=np.arange(200), order="xyz"
    )
    voxcli.save(result, tmp_path / "a.npz")
    loaded = voxcli.load(tmp_path / "a.npz")
    assert loaded.meta == result.meta
    assert len(loaded.arrays()) == 7
    for name, array in result.arrays().items():
        assert_same_bits(getattr(loaded, name), array)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("options", [{"shuffle": True}, {"max_points": True}, {"scale": {"x": "1/2"}}])
def test_an_option_of_another_type_is_refused(options):
    with pytest.raises(voxcli.UsageError):
        voxcli.voxelize(np.zeros((1, 3)), voxcli.Grid(1), **options)


def test_options_and_points_as_numpy_users_give_them():
    points = np.array([(0, 0, 0, n) for n in range(9)], [("z", "f4"), ("x", "f4"), ("y", "f4"), ("id", "u1")])
    result = voxcli.voxelize(points, voxcli.Grid(1), dtype=np.float64, shuffle=False, reduce="first")
    assert result.features.dtype == np.float64 and result.features.tolist() == [[0, 0, 0, 0]]
    with pytest.raises(TypeError, match="stack"):
        np.asarray(voxcli.Cloud({name: points[name] for name in "xyz"}))


def test_a_fill_widens_a_tensor_that_cannot_hold_it():
    torch = pytest.importorskip("torch")
    result = voxcli.voxelize(
        torch.tensor([[0.0, 0, 0], [9, 9, 9]]), voxcli.Grid(1, (0, 0, 0, 1, 1, 1)), point_map=True
    )
    assert result.to_points(torch.tensor([200], dtype=torch.uint8), fill=-1).tolist() == [200, -1]


def test_a_far_origin_counts_in_the_choice_of_precision():
    points = np.random.RandomState(0).rand(5000, 3)
    result = voxcli.voxelize(points, voxcli.Grid(0.1, origin=(500_000, 4_000_000, 0)))
    assert (result.meta["dtype"], len(result)) == ("float64", len({tuple(p) for p in np.floor(points * 10)}))


@pytest.mark.parametrize(
    ("rule", "values", "expected"),
    [
        ("min", [0.0, -0.0], 0.0),
        ("min", [-0.0, 0.0], -0.0),
        ("max", [-0.0, 0.0], -0.0),
        ("mean", [np.inf, -np.inf], np.nan),
    ],
)
@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_one_rule_gives_one_answer(rule, values, expected, backend):
    points = np.array([[0.5, 0.5, 0.5, value] for value in values], "f4")
    reduced = voxcli.voxelize(points, CUBE, reduce=rule, backend=backend).features[0, 3]
    thinned = voxcli.downsample(points, 1, rules={"intensity": rule}, backend=backend).cloud["intensity"][0]
    assert reduced.tobytes() == np.float32(thinned).tobytes() == np.float32(expected).tobytes()


def test_results_of_other_features_are_not_collated():
    with pytest.raises(voxcli.UsageError, match="differ"):
        voxcli.collate([voxcli.voxelize(POINTS, CUBE, features=[name]) for name in "xy"])


def test_a_memory_limit_is_spelled_as_its_flag_is():
    with pytest.raises(voxcli.DataError, match="occupancy grid"):
        voxcli.occupancy(
            SAMPLES / "street.bin",
            voxcli.Grid(0.01, (0, 0, 0, 10, 10, 10)),
            memory_limit=f"{resident_memory() // 10**6 + 900}M",  # earlier tests' memory counts too
            scan_counts=True,
        )
