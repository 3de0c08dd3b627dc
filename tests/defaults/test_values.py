"""With no flag, each voxel has the right points and the right values, or the job is refused."""

import collections
import pickle
from pathlib import Path

import laspy
import numpy as np
import pytest
from sources.test_bags import real_message

import voxcli
from voxcli import Grid

pytestmark = pytest.mark.usefixtures("cli")
STREAMED = [(), ("--memory-limit", "100G")]


def by_row(result, values, how):
    """A plain loop over the points of each voxel."""
    members = collections.defaultdict(list)
    for row, value in zip(result.point_to_voxel.tolist(), values.tolist(), strict=True):
        members[row].append(value)
    return np.array([how(members[row], axis=0) for row in range(len(result))])


def write_las(path, xyz, point_format=6, **fields):
    las = laspy.create(point_format=point_format)
    las.header.scales, las.header.offsets = [0.01] * 3, np.floor(np.min(xyz, axis=0))
    las.x, las.y, las.z = np.transpose(xyz)
    for name, values in fields.items():
        las[name] = values
    las.write(path)


def test_the_mean_of_large_voxels_of_a_survey(data):
    las = laspy.read(data / "las/autzen_trim.laz")
    result = voxcli.voxelize(data / "las/autzen_trim.laz", Grid(100), reduce="mean", point_map=True)
    assert np.abs(result.features[:, :3] - by_row(result, las.xyz, np.mean)).max() < 100 / 100


@pytest.mark.parametrize("backend", ["numpy", "auto"])
@pytest.mark.parametrize(("start", "size", "count"), [(8000, 1, 40_000), (50, 0.1, 9000), (3e6, 2, 999)])
def test_the_mean_of_a_crowded_voxel_far_out(backend, start, size, count):
    points = (start + np.random.default_rng(0).uniform(0, size, (count, 3))).astype("f4")
    voxelizer = voxcli.Voxelizer(
        Grid(size, (start,) * 3 + (start + size,) * 3), reduce="mean", backend=backend
    )
    inside = points[(points < start + size).all(axis=1)].astype("f8")
    for _ in range(2):  # the second call takes the short cut
        assert np.abs(voxelizer(points).features - inside.mean(axis=0)).max() < size / 100


@pytest.mark.parametrize("limit", STREAMED)
def test_hard_mode_says_that_it_loses_a_surveys_digits(cli, data, limit):
    job = "voxelize", data / "las/autzen_trim.laz", "--voxel-size=100", "--reduce=mean", "--max-voxels=999"
    assert "--dtype float64" in cli(*job, *limit).err
    assert not cli(*job, *limit, "--dtype=float64", "--json").json["warnings"]


def test_the_nanoseconds_within_a_scan_fit_float32(cli, data):
    pytest.importorskip("pyarrow")
    sweep = min((data / "argoverse/sensors/lidar").iterdir())
    assert voxcli.voxelize(sweep, Grid(1)).features.dtype == np.float32
    assert cli("downsample", sweep, "--voxel-size=1", "-o", "a.bin").status == 0


def test_the_mean_of_a_map_far_from_its_origin(cli, every_strategy):
    scans = np.random.default_rng(0).uniform(0.1, 0.9, (20, 900, 3)).astype("f4")
    Path("scans").mkdir()
    for number, scan in enumerate(scans):
        np.save(f"scans/{number}.npy", scan)
    np.savetxt("poses.txt", [[1, 0, 0, 8000, 0, 1, 0, 0, 0, 0, 1, 0]] * len(scans))
    every_strategy("voxelize", "scans", "--poses=poses.txt", "--voxel-size=1", "--reduce=mean")
    expected = scans.astype("f8").mean(axis=(0, 1)) + np.array([8000, 0, 0])
    assert np.abs(voxcli.load("out/a.npz").features - expected).max() < 0.001


def test_an_ordinary_scans_sums_are_still_those_of_numpy(data):
    points = np.fromfile(data / "lidar/nuscenes.pcd.bin", "<f4").reshape(-1, 5)
    result = voxcli.voxelize(data / "lidar/nuscenes.pcd.bin", Grid(20), point_map=True)
    np.add.at(expected := np.zeros((len(result), 5), "f4"), result.point_to_voxel, points)
    assert result.features.tobytes() == expected.tobytes()


@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_a_real_sensors_timestamps(data, reduce):
    bag, fields = real_message(data)
    result = voxcli.voxelize(bag, Grid(0.5), reduce=reduce, point_map=True)
    found = result.features[:, result.meta["fields"].index("timestamp")]
    assert np.abs(found - by_row(result, fields["timestamp"], getattr(np, reduce))).max() < 1e-3


@pytest.mark.parametrize("limit", STREAMED)
@pytest.mark.parametrize("start", [0, 300, 5e5])
def test_points_on_borders_go_by_the_stored_integers(cli, start, limit):
    x, y = np.indices((100, 100)).reshape(2, -1) / 100 + start
    write_las("a.las", np.column_stack([x, y, 0 * x]))
    assert (
        cli("voxelize", "a.las", "--voxel-size=0.1,0.1,inf", "--stats=count", *limit, "-o", "a.npz").status
        == 0
    )
    assert voxcli.load("a.npz").counts.tolist() == [100] * 100
    assert (
        cli("occupancy", "a.las", "--voxel-size=0.01", "--no-beams", *limit, "--json").json["occupied"]
        == 10_000
    )


@pytest.mark.parametrize("options", [{}, {"reduce": "max"}, {"max_points": 2}])
def test_the_label_is_no_feature(options):
    cloud = voxcli.Cloud({**dict.fromkeys("xyz", np.zeros(2, "f4")), "kind": np.float32([7, 7])})
    result = voxcli.voxelize(cloud, Grid(1), labels="Kind", **options)
    assert (result.meta["fields"], result.labels.tolist()) == (["x", "y", "z"], [7])


def test_classes_are_summed_only_if_asked_for(data):
    path = data / "pcd/autzen-utm.pcd"
    fields = {name.lower() for name in voxcli.voxelize(path, Grid(100)).meta["fields"]}
    assert "intensity" in fields and fields.isdisjoint({"classification", "returnnumber", "pointsourceid"})
    asked = voxcli.voxelize(path, Grid(100), features="classification")
    assert asked.features.sum() == voxcli.read(path)["classification"].sum()


@pytest.mark.parametrize("limit", STREAMED)
@pytest.mark.parametrize("command", [["voxelize"], ["downsample"], ["occupancy", "--no-beams"]], ids=str)
def test_withheld_points_are_left_out_and_counted(cli, command, limit):
    write_las("a.las", [(0, 0, 0)] * 5 + [(0, 0, 200)] * 3, withheld=np.arange(8) >= 5)
    job = (*command, "a.las", "--voxel-size=1", "--json", *limit)
    report = cli(*job).json
    assert (report["voxels"], report["dropped"]["withheld"], report["warnings"]) == (1, 3, [])
    assert cli(*job, "--where", "withheld>=0").json["voxels"] == 2


def test_the_viewer_shows_withheld_points_as_dropped(cli):
    write_las("a.las", [(0, 0, 0)] * 5 + [(0, 0, 200)] * 3, withheld=np.arange(8) >= 5)
    assert "3 withheld" in cli("view", "a.las", "--voxel-size=1", "--terminal").out


@pytest.mark.parametrize("noise", [7, 18])
def test_noise_counts_with_a_warning_whose_fix_works(cli, noise):
    write_las("a.las", [(0, 0, 0), (0, 0, 200)], classification=[2, noise])
    with pytest.warns(voxcli.DataWarning, match="noise") as given:
        assert len(voxcli.voxelize("a.las", Grid(1))) == 2
    result = voxcli.voxelize("a.las", Grid(1), where=given[0].message.fix.split("'")[1])
    assert len(result) == 1 and not result.warnings


@pytest.mark.parametrize(
    "options", [{"reduce": "max", "features": "z,intensity"}, {"stats": "z:max,intensity:max"}]
)
def test_values_flagged_invalid_are_left_out(options):
    fields = {"x": [0.5, 0.5, 1.5], "y": [0] * 3, "z": [0.25, 0.5, 0.75], "intensity": [3, 999, 999]}
    cloud = voxcli.Cloud({name: np.float32(values) for name, values in fields.items()})
    result = voxcli.voxelize(
        cloud.with_fields({"isIntensityInvalid": np.uint8([0, 1, 1])}), Grid(1), **options
    )
    np.testing.assert_array_equal(result.features, [[0.5, 3], [0.75, np.nan]])
    assert "no valid intensity for 2 points" in result.warnings[0]


@pytest.mark.parametrize("command", ["voxelize", "downsample"])
def test_a_forest_in_degrees(cli, data, command):
    import pyproj

    las = laspy.read(data / "forest/megaplot.laz")
    to_degrees = pyproj.Transformer.from_crs(26917, 4326, always_xy=True).transform
    np.save("a.npy", np.column_stack([*to_degrees(np.array(las.x), np.array(las.y)), las.z]))
    ran = cli(command, "a.npy", "--voxel-size=0.5")
    assert ran.status == 1 and "degrees" in ran.err
    assert cli(command, "a.npy", "--voxel-size=4.5e-6,4.5e-6,0.5", "--json").json["voxels"] > 70_000


@pytest.mark.parametrize("limit", STREAMED)
def test_downsample_takes_every_point_in_the_range_and_no_other(cli, data, limit):
    points = np.fromfile(data / "lidar/kitti_000000.bin", "<f4").reshape(-1, 4)[:, :3]
    job = data / "lidar/kitti_000000.bin", "--voxel-size=0.3", "--range=-40,-40,-3,40,40,1", "--point-map"
    assert not cli("downsample", *job, *limit, "-o", "a.ply", "--json").json["warnings"]
    inside = ((points >= (-40, -40, -3)) & (points < (40, 40, 1))).all(axis=1)
    assert np.array_equal(np.load("a.point_to_voxel.npy") >= 0, inside)


@pytest.mark.parametrize("index", ["__null_dask_index__", "row"])
def test_a_tables_index_is_no_feature(index):
    pandas, _ = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    rows = pandas.Index([7, 3, 5], name=index)
    pandas.DataFrame({name: [0.5] * 3 for name in ("x", "y", "z", "intensity")}, rows).to_parquet("a.parquet")
    assert voxcli.voxelize("a.parquet", Grid(1)).features.tolist() == [[1.5] * 4]


def test_a_kitti_model_takes_no_intensity_up_to_255(cli, data):
    points = np.fromfile(data / "lidar/kitti_000000.bin", "<f4").reshape(-1, 4)
    (points * np.float32([1, 1, 1, 256])).tofile("bright.bin")
    model = "--preset=kitti-pointpillars", "--model-input", "--image-size=1224,370"
    model += ("--camera-view", data / "kitti/calib/000000.txt")
    ran = cli("voxelize", "bright.bin", *model, "-o", "a.npz")
    assert ran.status == 1 and "--scale intensity=1/255" in ran.err and not Path("a.npz").exists()
    assert cli("voxelize", "bright.bin", *model, "--scale=intensity=1/256", "-o", "a.npz").status == 0
    assert cli("voxelize", data / "lidar/kitti_000000.bin", *model, "-o", "b.npz").status == 0
    assert np.array_equal(voxcli.load("a.npz").voxels, voxcli.load("b.npz").voxels)


def test_points_in_boxes_goes_by_the_names_of_columns():
    pandas = pytest.importorskip("pandas")
    points = pandas.DataFrame({"id": [5, 0], "x": [0, 5], "y": [0, 0], "z": [0, 0]})
    box = {
        "id": [9],
        "heading": [0],
        "x": [5],
        "y": [0],
        "z": [0],
        "length": [1],
        "width": [1],
        "height": [1],
    }
    assert voxcli.points_in_boxes(points, [[5, 0, 0, 1, 1, 1, 0]]).tolist() == [-1, 0]
    assert voxcli.points_in_boxes(points, pandas.DataFrame(box)).tolist() == [-1, 0]


def objects(cli, *flags):
    Path("points").mkdir(exist_ok=True)
    np.float32([[0.5, 0.5, 0.5, 0, 0]]).tofile("points/a.pcd.bin")
    return cli("survey", "points", "--voxel-size=1", "--jobs=1", "--json", *flags)


def test_a_box_that_starts_with_a_spreadsheets_error(cli):
    Path("a.txt").write_text("# x y z l w h yaw class\n0,0,0,2,2,2,0,Car\n#N/A,0,0,2,2,2,0,Car\n")
    ran = objects(cli, "--boxes=a.txt")
    assert ran.status == 1 and "a.txt: line 3: " in ran.err


def test_mmdetection3ds_class_minus_one_is_no_box(cli):
    boxes = [{"bbox_3d": [0, 0, 0, 2, 2, 2, 0], "bbox_label_3d": label} for label in (0, -1)]
    row = {"lidar_points": {"lidar_path": "a.pcd.bin"}, "timestamp": 0, "instances": boxes}
    infos = {"metainfo": {"dataset": "nuscenes", "categories": {"car": 0, "animal": -1}}, "data_list": [row]}
    Path("infos.pkl").write_bytes(pickle.dumps(infos))
    (grid,) = objects(cli, "--boxes=auto", "--infos=infos.pkl").json["grids"]
    assert {name: facts["boxes"] for name, facts in grid["objects"].items()} == {"car": 1}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_long_ids_among_gaps_are_not_rounded(suffix):
    def written(name):
        columns = {"x": [0.5, 1.5], "y": [0.5, 0.5], "z": [0.5, 0.5], name: [2**60 + 1, None]}
        if suffix == "csv":
            Path("a.csv").write_text(f"x,y,z,{name}\n0.5,0.5,0.5,{2**60 + 1}\n1.5,0.5,0.5,\n")
        else:
            pytest.importorskip("pyarrow.parquet").write_table(
                pytest.importorskip("pyarrow").table(columns), "a.parquet"
            )
        return f"a.{suffix}"

    for name in ("track_id", "uuid", "h3"):
        with pytest.raises(voxcli.DataError, match=rf"a\.\w+: {name} .* ids would change"):
            voxcli.read(written(name))
    assert voxcli.read(written("timestamp"))["timestamp"][0] == float(2**60)


def test_each_call_in_a_loop_warns_of_its_own_long_sum():
    voxelizer = voxcli.Voxelizer(Grid(1, (0, 0, 0, 2, 2, 2)))
    for points in (60_000, 100, 70_000):
        result = voxelizer(np.full((points, 3), 0.1, "f4"))
        assert [f"has {points:,} points" in line for line in result.warnings] == [True] * (points > 100)
        assert result.features[0, 0] == np.full(points, 0.1, "f4").cumsum()[-1]
