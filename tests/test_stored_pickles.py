"""What a release pickled must load, and then work. store_files.py says how each pickle was made.

pickles-1 is from the first release, and so on. Only the public API is used here.
"""

import importlib
import os
import pickle

import numpy as np
import pytest
from stored_inputs import (
    BOX,
    DRIVE_SCAN,
    FIVE,
    FIVE_LABELS,
    KEY_FRAME,
    KITTI_SCAN,
    STORED,
    write_inputs,
)
from support import assert_same_bits

import voxcli

GRID = voxcli.Grid(1, BOX)
COORDS = [[0, 0, 0], [0, 1, 2]]
SUMS = [[1.5, 1.5, 1.5, 12], [2.5, 1.5, 0.5, 2]]
PADDED = [[[0.5, 0.5, 0.5, 1], [0.25, 0.75, 0.5, 4]], [[2.5, 1.5, 0.5, 2], [0, 0, 0, 0]]]
FIELDS = ["x", "y", "z", "intensity"]
KITTI_FILE = "kitti/training/velodyne/000000.bin"
CHECKED = set()


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs()


@pytest.fixture
def stored(request):
    if b"mmcv_ops" in (contents := request.param.read_bytes()):
        pytest.importorskip("torch")
    return pickle.loads(contents)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def each(*names):
    """Runs a test on every release's pickle of these names, which it gets loaded as `stored`."""
    paths = [path for name in names for path in sorted(STORED.glob(f"pickles-*/{name}.pickle"))]
    assert {path.stem for path in paths} == set(names)
    CHECKED.update(paths)
    ids = [f"{path.parent.name}/{path.stem}" for path in paths]
    return pytest.mark.parametrize("stored", paths, ids=ids, indirect=True)


def again(value):
    """What was loaded can be pickled anew, as a data loader does for its workers."""
    return pickle.loads(pickle.dumps(value))


def table(cloud, names=FIELDS):
    return np.column_stack([cloud[name] for name in names]).tolist()


def saved(result):
    voxcli.save(result, "saved.npz", overwrite=True)
    loaded = voxcli.load("saved.npz")
    assert loaded.meta == result.meta
    return loaded


def assert_voxels(result, coords, features, counts):
    for one in (result, saved(result), again(result)):
        assert isinstance(one, voxcli.Voxels)
        assert_same_bits(one.coords, np.int32(coords))
        assert_same_bits(one.features, np.float32(features))
        assert_same_bits(one.counts, np.int32(counts))


def test_every_pickle_is_checked():
    assert set(STORED.glob("pickles-*/*")) == CHECKED


@each("grid")
def test_a_grid(stored):
    assert stored == again(stored) == voxcli.Grid((1, 2, 0.5), BOX)
    assert_voxels(voxcli.voxelize(FIVE, stored), [[1, 0, 0], [1, 0, 2]], SUMS, [3, 1])


@each("grid-fitted")
def test_a_grid_with_no_range(stored):
    assert stored == voxcli.Grid(1, origin=(0.5, 0, 0))
    assert voxcli.voxelize(FIVE[:3], stored).centers().tolist() == [
        [0, 0.5, 0.5],
        [1, 0.5, 0.5],
        [3, 1.5, 0.5],
    ]


@each("cloud-array", "cloud-bin", "cloud-ply")
def test_a_cloud(stored):
    assert isinstance(stored, voxcli.Cloud)
    assert (len(stored), list(stored.names[:4]), stored.warnings) == (5, FIELDS, ())
    assert_voxels(voxcli.voxelize(stored, GRID, features=FIELDS), COORDS, SUMS, [3, 1])
    assert table(voxcli.downsample(stored, GRID, keep="first").cloud) == FIVE[:2].tolist()
    voxcli.write(stored, "copy.ply")
    assert table(stored) == table(again(stored)) == table(voxcli.read("copy.ply")) == FIVE.tolist()


@each("cloud-ply", "cloud-joined-files")
def test_a_cloud_keeps_its_types(stored):
    copies = len(stored) // 5
    assert_same_bits(stored["label"], np.tile(FIVE_LABELS, copies))
    result = voxcli.voxelize(stored, GRID, labels="label", features=FIELDS)
    assert_voxels(result, COORDS, np.multiply(SUMS, copies), [3 * copies, copies])
    assert result.labels.tolist() == [7, 9]


def assert_in_utm(cli, cloud, points):
    """The cloud is `points` in UTM zone 32N, and a file written from it says so."""
    voxcli.write(cloud, "copy.las")
    assert cli("info", "copy.las", "--json").json["crs"] == "EPSG:32632"
    for one in (cloud, again(cloud), voxcli.read("copy.las")):
        assert table(one) == (points + np.float64([500_000, 4_000_000, 0, 0])).tolist()


@each("cloud-las", "cloud-joined-las")
def test_a_georeferenced_cloud(cli, stored):
    copies = len(stored) // 5
    assert_in_utm(cli, stored, np.tile(FIVE, (copies, 1)))
    result = voxcli.voxelize(stored, voxcli.Grid(1), labels="classification")
    assert (result.counts.tolist(), result.labels.tolist()) == ([3 * copies, copies, copies], [7, 9, 1])
    assert (result.meta["dtype"], result.meta["fields"]) == ("float64", FIELDS)
    assert result.centers()[0].tolist() == [500_000.5, 4_000_000.5, 0.5]


@each("cloud-joined")
def test_a_cloud_of_posed_scans(stored):
    rows = [[1.5, 10], [3.5, 40], [2.5, 10], [4.5, 40], [3.5, 10], [5.5, 40]]
    voxcli.write(stored, "map.ply")
    assert table(stored, ["x", "label"]) == table(voxcli.read("map.ply"), ["x", "label"]) == rows
    assert voxcli.voxelize(stored, voxcli.Grid(1)).counts.tolist() == [1, 1, 2, 1, 1]
    grid = voxcli.occupancy(stored, voxcli.Grid(1, (0, 0, 0, 8, 1, 1)))
    assert grid.state.tolist() == [[[1, 2, 2, 2, 2, 2, 0, 0]]]
    assert grid.sensors.tolist() == [[0, 0, 0], [1, 0, 0], [2, 0, 0]]


@each("voxels")
def test_voxels(stored):
    assert_voxels(stored, COORDS, SUMS, [3, 1])
    assert stored.centers().tolist() == [[0.5, 0.5, 0.5], [2.5, 1.5, 0.5]]
    absent = ("point_to_voxel", "voxels", "labels", "dense", "points", "point_coords")
    assert [getattr(stored, name) for name in absent] == [None] * 6
    assert (stored.meta, stored.warnings) == (voxcli.voxelize(FIVE, GRID).meta, ())
    assert voxcli.collate([stored, voxcli.voxelize(FIVE, GRID)]).coords[:, 0].tolist() == [0, 0, 1, 1]


@each("voxels-hard")
def test_hard_voxels(stored):
    sums = [[0.75, 1.25, 1, 2.5], [2.5, 1.5, 0.5, 1]]
    assert_voxels(stored, COORDS, sums, [2, 1])
    for result in (stored, saved(stored)):
        assert_same_bits(result.voxels, np.float32(PADDED) * np.float32([1, 1, 1, 0.5]))
        assert result.dense[:, 0, [0, 1], [0, 2]].T.tolist() == sums
        assert result.to_points(result.labels, fill=0).tolist() == [7, 9, 7, 0, 0]
    meta = stored.meta
    assert (meta["where"], meta["scale"], meta["max_points"]) == ("intensity<16", {"intensity": 0.5}, 2)
    assert {cause: count for cause, count in meta["dropped"].items() if count} == {
        "where": 1,
        "max_points": 1,
    }


@each("voxels-steps")
def test_voxels_made_with_steps(stored):
    assert_voxels(stored, [[0, 0, 1], [0, 1, 3]], [[2.75, 1.25, 1, 5], [3.5, 1.5, 0.5, 2]], [2, 1])
    assert (stored.labels.tolist(), stored.point_to_voxel.tolist()) == ([2, 3], [0, 1, 0, -1, -1])
    meta = stored.meta
    assert (meta["max_range"], meta["dropped"]["max_range"]) == (12, 1)
    assert meta["transform"] == [1, 0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 0]
    assert dict(meta["label_map"]) == {1: 0, 3: 1, 7: 2, 9: 3, 10: 1, 40: 2}


@each("voxels-warned")
def test_warnings_that_were_stored_as_text(stored):
    (line,) = again(stored).warnings
    assert line.startswith("the result is empty: no point is inside the range")


@each("voxelizer-warned")
def test_a_voxelizer_still_gives_its_stored_warning(stored):
    with pytest.warns(voxcli.VoxcliWarning, match="padded is not used"):
        assert again(stored)(FIVE).counts.tolist() == [3, 1]


@each("batch")
def test_a_batch(stored):
    assert isinstance(stored, voxcli.Batch)
    assert (stored.batch_size, stored.dense, stored.points, stored.point_coords) == (2, None, None, None)
    assert stored.coords.tolist() == [[0, 0, 0, 0], [0, 0, 1, 2], [1, 0, 0, 0], [1, 0, 1, 2]]
    assert stored.features.tolist() == [[0.75, 1.25, 1, 5], [2.5, 1.5, 0.5, 2]] * 2
    assert (stored.counts.tolist(), stored.labels.tolist()) == ([2, 1] * 2, [7, 9] * 2)
    assert stored.point_to_voxel.tolist() == [0, 1, 0, -1, -1, 2, 3, 2, -1, -1]
    assert again(stored).voxels.tolist() == PADDED * 2


@each("batch")
def test_a_batch_becomes_tensors(torch, stored):
    assert torch.equal(stored.to("cpu").voxels, torch.tensor(PADDED * 2))


@each("downsampled")
def test_a_downsampled_cloud(stored):
    assert isinstance(stored, voxcli.Downsampled)
    assert (stored.counts.tolist(), stored.point_to_voxel.tolist()) == ([3, 1], [0, 1, 0, 0, -1])
    assert (stored.source_rows, stored.voxel_size, stored.warnings) == (None, (1, 1, 1), ())
    assert (stored.rules["intensity"], stored.rules["label"]) == ("mean", "vote")
    voxcli.write(stored.cloud, "small.ply")
    for cloud in (stored.cloud, again(stored).cloud, voxcli.read("small.ply")):
        assert table(cloud, [*FIELDS, "label"]) == [[0.5, 0.5, 0.5, 4, 7], [2.5, 1.5, 0.5, 2, 9]]


@each("downsampled-las")
def test_a_downsampled_georeferenced_cloud(cli, stored):
    assert (stored.source_rows.tolist(), stored.counts.tolist()) == ([0, 1, 4], [3, 1, 1])
    assert_in_utm(cli, stored.cloud, FIVE[[0, 1, 4]])


@each("occupancy")
def test_an_occupancy_grid(stored):
    for grid in (stored, saved(stored), again(stored)):
        assert isinstance(grid, voxcli.Occupancy)
        assert_same_bits(grid.state, np.uint8([[[1, 2, 2, 2, 2, 2, 0, 0], [0] * 8]]))
        assert_same_bits(grid.hits, np.uint32([[[0, 1, 1, 2, 1, 1, 0, 0], [0] * 8]]))
        assert_same_bits(grid.passes, np.uint32([[[1, 1, 2, 1, 1, 0, 0, 0], [0] * 8]]))
        assert grid.labels.tolist() == [[[0, 10, 10, 10, 40, 40, 0, 0], [0] * 8]]
        assert grid.sensors.tolist() == [[0, 0, 0], [1, 0, 0], [2, 0, 0]]
        assert grid.totals() == {"occupied": 5, "free": 1, "unknown": 10}
        assert grid.centers(free=True).tolist() == [[0.5, 0.5, 0.5]]
        assert (grid.meta["scans"], grid.meta["points"], grid.warnings) == (3, 6, ())


@each("voxelizer")
def test_a_voxelizer(stored):
    for voxelizer in (stored, again(stored)):
        assert isinstance(voxelizer, voxcli.Voxelizer)
        for _ in range(2):  # a second call may reuse what the first worked out
            assert_voxels(voxelizer(FIVE), COORDS, SUMS, [3, 1])
            assert_voxels(voxelizer.load("five.bin"), COORDS, SUMS, [3, 1])
    assert stored(FIVE, labels=FIVE_LABELS).labels.tolist() == [7, 9]
    assert stored.load("five.bin", transform="shift.txt").coords.tolist() == [[0, 0, 1]]


@each("voxelizer-steps")
def test_a_voxelizer_carries_its_matrix_and_label_map(stored):
    os.remove("shift.txt")
    os.remove("classes.yaml")
    for result in (stored(FIVE, labels=FIVE_LABELS), stored.load("five.bin", labels="beside/five.label")):
        assert_voxels(result, [[0, 0, 1], [0, 1, 3]], [[4.5, 1.5, 1.5, 12], [3.5, 1.5, 0.5, 2]], [3, 1])
        assert (result.labels.tolist(), result.meta["dropped"]["max_range"]) == ([2, 3], 1)


@each("voxelizer-sweeps")
def test_a_voxelizer_of_windows(stored):
    coords = [[0, 0, x] for x in range(4)]
    rows = [[0.5, 0.5, 0.5, 0.25, 0.5], [1.5, 0.5, 0.5, 0.25, 0], [2.5, 0.5, 0.5, 0.5, 0.5]]
    for result in (stored.load("drive/velodyne/000002.bin"), again(stored).load("drive", scan=1)):
        assert_voxels(result, coords, [*rows, [3.5, 0.5, 0.5, 0.5, 0]], [1] * 4)
        assert result.meta["fields"] == [*FIELDS, "time_lag"]
    assert stored.load("drive", scan=1, labels="auto").labels.tolist() == [10, 10, 40, 40]


@each("voxelizer-poses-file")
def test_a_voxelizer_with_a_file_of_poses(stored):
    rows = [[3, 1, 1, 0.75, 0.5], [3.5, 0.5, 0.5, 0.5, 0]]
    assert_voxels(stored.load("drive", scan=1), [[0, 0, 1], [0, 0, 3]], rows, [2, 1])


@each("voxelizer-poses-array")
def test_a_voxelizer_with_an_array_of_poses(stored):
    rows = [[3, 1, 1, 0.5, 0.5], [7, 1, 1, 1, 0.5]]
    assert_voxels(stored.load("drive", scan=1), [[0, 0, 1], [0, 0, 3]], rows, [2, 2])


@each("voxelizer-preset")
def test_a_voxelizer_of_a_preset(stored):
    for result in (stored(KITTI_SCAN), stored.load(KITTI_FILE)):
        assert result.coords.tolist() == [[0, 248, 62], [0, 373, 12], [0, 248, 125]]
        assert (result.counts.tolist(), result.voxels.shape) == ([2, 1, 1], (3, 32, 4))
        assert result.meta["max_voxels"] == 40_000


def assert_kitti_input(voxelizer, max_voxels):
    for one in (voxelizer, again(voxelizer)):
        result = saved(one.load(KITTI_FILE))
        assert (result.coords.tolist(), result.counts.tolist()) == ([[0, 248, 62], [0, 248, 125]], [2, 1])
        padded = np.zeros((2, 32, 4), np.float32)
        padded[0, :2], padded[1, 0] = KITTI_SCAN[:2], KITTI_SCAN[3]
        assert_same_bits(result.voxels, padded)
        assert result.meta["max_voxels"] == max_voxels
    with pytest.raises(voxcli.UsageError):  # an array has no calibration beside it
        voxelizer(KITTI_SCAN)


@each("voxelizer-kitti")
def test_a_voxelizer_of_a_kitti_model(stored):
    assert_kitti_input(stored, 40_000)


@each("voxelizer-kitti-used")
def test_a_voxelizer_that_had_read_a_file(stored):
    assert_kitti_input(stored, 16_000)


@each("voxelizer-nuscenes")
def test_a_voxelizer_of_a_nuscenes_model(stored):
    for voxelizer in (stored, again(stored)):
        result = saved(voxelizer.load("nuscenes/samples/LIDAR_TOP/key.pcd.bin"))
        assert result.coords.tolist() == [[0, 256, 306 + 5 * sweep] for sweep in range(10)]
        assert (result.counts.tolist(), result.voxels.shape) == ([1] * 10, (10, 20, 5))
        assert_same_bits(result.voxels[0, 0, :4], KEY_FRAME[0, :4])
        assert result.voxels[:, 0, 4].tolist() == [sweep / 16 for sweep in range(10)]


@each("voxelizer-minkunet")
def test_a_voxelizer_of_a_segmentation_model(stored):
    result = stored.load("drive/velodyne/000000.bin")
    assert_voxels(result, [[0, 0, 0], [40, 0, 0]], DRIVE_SCAN, [1, 1])
    assert (result.labels.tolist(), result.point_to_voxel.tolist()) == ([0, 8], [0, 1])  # car and road


@each("voxelizer-config")
def test_a_voxelizer_of_a_config(stored):
    os.remove("five.toml")
    cloud = voxcli.Cloud(dict(zip(("x", "y", "z", "kind"), FIVE.T, strict=True)))
    for result in (stored.load("five.bin"), stored(cloud)):
        assert (result.coords.tolist(), result.counts.tolist()) == (COORDS, [3, 1])
        assert result.labels.tolist() == [1, 2]  # the column `kind`


@each("errors")
def test_the_errors(stored):
    assert len(stored) == 5
    for name, error in stored.items():
        assert (type(error), str(error)) == (getattr(voxcli, name), "a.ply: a cause; a fix")


@each("reduced")
def test_a_backends_result(stored):
    assert isinstance(stored, importlib.import_module("voxcli.backends").Reduced)
    assert (stored.coords.tolist(), stored.features.tolist()) == ([[0, 1, 2]], [[2.5, 1.5, 0.5, 2]])
    assert (stored.counts.tolist(), stored.dropped) == ([1], {"where": 4})
    assert (stored.point_to_voxel, stored.voxels) == (None, None)


@each("numpy-backend")
def test_a_backend(stored):
    assert isinstance(stored, importlib.import_module("voxcli.backends").NumpyBackend)


@each("references")
def test_references_to_functions_and_classes(stored):
    """A data loader pickles its `collate_fn` by the name of the module that defines it."""
    for name, value in stored.items():
        module, _, member = name.rpartition(".")
        if name not in (
            "voxcli.read",
            "voxcli.load",
            "voxcli.save",
        ):  # the first release's took fewer options
            assert value is getattr(importlib.import_module(module), member), name
    stored["voxcli.save"](stored["voxcli.voxelize"](stored["voxcli.read"]("five.bin"), GRID), "five.npz")
    assert stored["voxcli.collate"]([stored["voxcli.load"]("five.npz")]).features.tolist() == SUMS


def assert_as_spconv(voxels, coords, counts):
    assert (voxels.tolist(), coords.tolist(), counts.tolist()) == (PADDED, COORDS, [2, 1])


@each("compat-point2voxel")
def test_spconvs_generator_of_arrays(stored):
    assert_as_spconv(*(array.numpy() for array in stored.point_to_voxel(FIVE)))


@each("compat-tensor")
def test_a_tensorview(stored):
    assert_same_bits(stored.numpy(), FIVE)


@each("compat-pointtovoxel", "compat-voxelization")
def test_the_generators_of_tensors(torch, stored):
    assert_as_spconv(*stored(torch.from_numpy(FIVE)))


@each("compat-dynamicscatter")
def test_dynamic_scatter(torch, stored):
    means, coords = stored(torch.tensor([[1.0], [5.0], [2.0]]), torch.tensor([*COORDS, COORDS[0]]))
    assert (means.tolist(), coords.tolist()) == ([[1.5], [5]], COORDS)


@each("compat-gridsample")
def test_grid_sample(stored):
    fragments = stored({"coord": FIVE[:4, :3]})
    assert [fragment["index"].tolist() for fragment in fragments] == [[0, 1], [2, 1], [3, 1]]
    assert fragments[0]["grid_coord"].tolist() == [[0, 0, 0], [2, 1, 0]]


@each("compat-minkowski")
def test_minkowskis_quantizer(torch, stored):
    assert stored(FIVE[:4, :3]).tolist() == [[0, 0, 0], [2, 1, 0]]
