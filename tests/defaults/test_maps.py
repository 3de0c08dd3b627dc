"""With no flag, a map is made from the right poses and sensors, or refused.

`tests/sources/` has the cases of times, frames, `--deskew` and `--drop-moving`.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from occupancy.test_robot_maps import as_the_server_reads
from sources import bags
from sources.test_bags import real_message
from support import SAMPLES

import voxcli
from voxcli import Grid

pytestmark = pytest.mark.usefixtures("cli")
DRIVE = SAMPLES / "drive"


@pytest.mark.parametrize("source", ["message", "ply"])
def test_real_missed_returns_are_no_obstacle(data, source):
    if source == "message":
        path, fields = real_message(data)
    else:
        path = data / "ply/lidar_scan.ply"
        fields = pytest.importorskip("plyfile").PlyData.read(path)["vertex"]
    missed = np.count_nonzero((fields["x"] == 0) & (fields["y"] == 0) & (fields["z"] == 0))
    grid = voxcli.occupancy(path, Grid(0.002, (-0.001,) * 3 + (0.001,) * 3))
    assert (grid.state.item(), grid.meta["dropped"]["missed_returns"]) == (1, missed) and missed > 1000
    posed = voxcli.voxelize([voxcli.read(path)] * 2, Grid(0.2), poses=[np.eye(4)] * 2)
    assert posed.meta["dropped"]["missed_returns"] == 2 * missed


@pytest.mark.parametrize("min_range", [None, 0.5])
def test_missed_returns_below_a_raised_sensor(min_range):
    points = np.float32([[0, 0, 0], [0, 0, 0], [5, 0, 0]])
    assert (
        voxcli.occupancy(points, Grid(1), sensor=(0, 0, 1.7), min_range=min_range).totals()["occupied"] == 1
    )


def test_a_survey_has_no_beams_from_the_origin(cli, data):
    job = "occupancy", data / "las/autzen_trim.laz", "--voxel-size=10"
    ran = cli(*job)
    assert ran.status == 1 and "--no-beams" in ran.err
    assert cli(*job, "--no-beams", "--json").json["free"] == 0


@pytest.mark.parametrize("suffix", ["ply", "pcd", "laz", "parquet"])
def test_nor_has_a_map_that_voxcli_merged(cli, suffix):
    if suffix == "parquet":
        pytest.importorskip("pyarrow")
    assert cli("downsample", DRIVE, "--voxel-size=0.5", "-o", f"map.{suffix}").status == 0
    assert cli("downsample", f"map.{suffix}", "--voxel-size=1", "-o", "again.ply").status == 0
    for path in (f"map.{suffix}", "again.ply"):
        ran = cli("occupancy", path, "--voxel-size=1")
        assert ran.status == 1 and "merged map" in ran.err


@pytest.mark.parametrize("suffix", ["bin", "npy", "csv"])
def test_nor_has_a_map_with_no_mark(cli, suffix):
    poses = np.tile(np.eye(4), (12, 1, 1))
    poses[:, 0, 3] = np.arange(12) * 8
    np.save("poses.npy", poses)
    job = *[SAMPLES / "street.bin"] * 12, "--poses=poses.npy", "--voxel-size=0.5"
    assert cli("downsample", *job, "-o", f"map.{suffix}").status == 0
    ran = cli("occupancy", f"map.{suffix}", "--voxel-size=1")
    assert ran.status == 1 and "merged map" in ran.err
    assert cli("occupancy", f"map.{suffix}", "--voxel-size=1", "--sensor=0,0,0", "--json").json["free"] > 0


@pytest.mark.parametrize("suffix", ["bin", "npy", "csv"])
@pytest.mark.parametrize("size", [0.1, 1])
@pytest.mark.slow
def test_nor_has_a_short_real_drive_that_looks_like_one_scan(cli, data, suffix, size):
    job = data / "moving/00", "--no-labels", f"--voxel-size={size}"
    assert cli("downsample", *job, "-o", f"map.{suffix}").status == 0
    ran = cli("occupancy", f"map.{suffix}", "--voxel-size=1")
    assert ran.status == 1 and "one scan or a merged map" in ran.err
    assert cli("occupancy", f"map.{suffix}", "--voxel-size=1", "--no-beams", "--json").json["free"] == 0


def test_nor_has_a_real_room_or_a_forest_near_the_origin(data):
    forest = pytest.importorskip("laspy").read(data / "forest/megaplot.laz").xyz
    np.save("forest.npy", forest - forest.mean(axis=0))
    for path, columns in (("forest.npy", None), (data / "indoor/scannet.bin", 6)):
        with pytest.raises(voxcli.DataError, match="merged map"):
            voxcli.occupancy(path, Grid(1), columns=columns)


@pytest.mark.parametrize("size", [None, 0.1, 0.5])
@pytest.mark.parametrize(
    "name",
    ["lidar/kitti_000000.bin", "lidar/nuscenes.pcd.bin", "pcd/table_scene_mug_stereo_textured.pcd"],
)
def test_a_real_scan_is_no_map_even_if_thinned(cli, data, name, size):
    path = data / name
    if size:
        assert cli("downsample", path, f"--voxel-size={size}", "-o", (path := "a.ply")).status == 0
    assert voxcli.occupancy(path, Grid(0.5)).totals()["free"] > 0


def test_nor_is_a_scan_with_two_returns_for_each_beam():
    first = np.fromfile(SAMPLES / "street.bin", "f4").reshape(-1, 4)
    np.vstack([first, first * 1.5]).astype("f4").tofile("a.bin")
    assert voxcli.occupancy("a.bin", Grid(1)).totals()["free"] > 0


@pytest.mark.parametrize("order", ["C", "F"])
def test_nor_is_a_scan_in_foliage(order):
    up, around = (angles.ravel(order) for angles in np.radians(np.mgrid[-20:20:64j, 0:360:1024j], dtype="f4"))
    rays = np.column_stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    np.save("a.npy", rays * np.random.default_rng(0).uniform(2, 20, (len(rays), 1)))
    assert voxcli.occupancy("a.npy", Grid(1)).totals()["free"] > 0


def test_a_thinned_scan_still_has_its_sensor(cli):
    assert cli("downsample", SAMPLES / "street.bin", "--voxel-size=0.5", "-o", "a.ply").status == 0
    assert cli("occupancy", "a.ply", "--voxel-size=1", "--json").json["free"] > 0


@pytest.mark.parametrize(("bar", "expected"), [(1.65, "occupied"), (1.8, "free")])
def test_a_bar_counts_by_its_own_height(cli, bar, expected):
    floor = np.indices((30, 30, 1)).reshape(3, -1).T / 5
    np.save("a.npy", np.vstack([floor, (3.1, 3.1, bar)]))
    job = "a.npy", "--sensor=0,0,1", "--voxel-size=0.4", "--heights=0.1,1.75"
    assert cli("occupancy", *job, "-o", "a.yaml").status == 0
    assert as_the_server_reads("a.yaml")(3.1, 3.1) == expected


def test_the_heights_follow_a_real_street_that_climbs(cli, data):
    feather = pytest.importorskip("pyarrow.feather")
    turn = pytest.importorskip("scipy.spatial.transform").Rotation
    log = data / "argoverse"
    first = min(int(path.stem) for path in (log / "sensors/lidar").iterdir())
    poses, boxes = (
        feather.read_table(log / f"{name}.feather").to_pandas().query(f"timestamp_ns == {first}")
        for name in ("city_SE3_egovehicle", "annotations")
    )
    start = poses[["tx_m", "ty_m", "tz_m"]].to_numpy()[0]
    to_world = turn.from_quat(poses[["qx", "qy", "qz", "qw"]].to_numpy()[0]).apply
    road = start[2] - 0.33  # the vehicle's frame is at its rear axle
    job = "--voxel-size=0.2", "--max-range=40", f"--heights={road + 0.3},{road + 1.8}"
    assert cli("occupancy", log, *job, "-o", "a.yaml").status == 0
    at = as_the_server_reads("a.yaml")

    def states(places):
        return [at(*place) for place in (to_world(places) + start)[:, :2]]

    path = feather.read_table(log / "city_SE3_egovehicle.feather").to_pandas()[["tx_m", "ty_m"]].to_numpy()
    distances = np.hypot(*(path - start[:2]).T)
    driven = [at(*place) for place in path[(distances > 8) & (distances < 30)]]
    assert driven.count("occupied") < 0.1 * len(driven) and driven.count("free") > 0.5 * len(driven)
    cars = boxes.query("category == 'REGULAR_VEHICLE' and num_interior_pts > 200 and abs(tx_m) < 30")
    assert len(cars) > 3
    around = np.indices((21, 11, 1)).reshape(3, -1).T / 5 - (2, 1, 0)
    for centre in cars[["tx_m", "ty_m", "tz_m"]].to_numpy():
        assert states(centre + around).count("occupied") > 10


def test_the_heights_follow_a_ramp(cli):
    ramp = np.indices((250, 30, 1)).reshape(3, -1).T / 5 - (0, 3, 0)
    ramp[:, 2] = 0.08 * ramp[:, 0]
    world, poses = np.vstack([ramp, (45.1, 1.1, 45.1 * 0.08 + 0.5)]), np.tile(np.eye(4), (20, 1, 1))
    poses[:, 0, 3] = np.arange(20) * 2 + 1
    poses[:, 2, 3] = 0.08 * poses[:, 0, 3] + 1.5
    scans = [(world - pose[:3, 3]).astype("f4") for pose in poses]
    voxcli.save(voxcli.occupancy(scans, Grid(0.2), poses=poses, heights=(0.3, 1.8)), "a.yaml")
    at = as_the_server_reads("a.yaml")
    assert {at(x, 0.1) for x in np.arange(2, 42) + 0.1} == {"free"} and at(45.1, 1.1) == "occupied"


def test_a_real_road_behind_the_start_of_the_path_is_no_obstacle(cli, data):
    folder = data / "moving/00"
    assert cli("occupancy", folder, "--voxel-size=0.2", "--heights=-1.4,0.2", "-o", "a.yaml").status == 0
    cloud, at = voxcli.read(folder), as_the_server_reads("a.yaml")
    pixels = np.floor(np.column_stack([cloud["x"], cloud["y"]]) / 0.2)
    is_road = cloud["label"] & 0xFFFF == 40
    only_road = {*map(tuple, pixels[is_road])} - {*map(tuple, pixels[~is_road])}
    states = [at((x + 0.5) * 0.2, (y + 0.5) * 0.2) for x, y in only_road]
    # A side street rises by 0.3 m, and its far end does reach the lower height.
    assert states.count("free") > 10_000 and states.count("occupied") < 0.01 * len(states)


def test_a_second_lap_whose_poses_have_drifted_is_no_obstacle():
    turn = np.arange(900) / 100
    poses = np.tile(np.eye(4), (900, 1, 1))
    poses[:, :3, 3] = np.column_stack([60 * np.cos(turn), 60 * np.sin(turn), turn / 15])
    floor = np.indices((13, 13, 1)).reshape(3, -1).T / 3 - (2, 2, 1.5)
    grid = voxcli.occupancy(
        [np.vstack([floor, (0, 0, 3)]).astype("f4")] * 900, Grid(0.4), poses=poses, heights=(-1.2, 0.3)
    )
    voxcli.save(grid, "a.yaml")
    at = as_the_server_reads("a.yaml")
    assert {at(*place) for place in poses[:, :2, 3] + 1e-6} == {"free"}


def test_a_path_that_crosses_itself_on_another_level(cli):
    turn = np.arange(60) * 2 * np.pi / 40  # one and a half times round a car park's ramp
    poses = np.tile(np.eye(4), (60, 1, 1))
    poses[:, :3, 3] = np.column_stack([10 * np.cos(turn), 10 * np.sin(turn), turn / 2])
    np.save("poses.npy", poses)
    Path("scans").mkdir()
    for number in range(60):
        np.save(f"scans/{number}.npy", np.float32([[0, 0, -1.5], [1, 1, -1.5], [0, 0, 0.9]]))
    job = "occupancy", "scans", "--poses=poses.npy", "--voxel-size=0.5", "--heights=-1,0.5"
    ran = cli(*job, "-o", "a.yaml")
    assert ran.status == 1 and "40.npy" in ran.err and "--frames" in ran.err and not Path("a.pgm").exists()
    assert cli(*job, "--frames=:30", "-o", "a.yaml").status == 0
    at = as_the_server_reads("a.yaml")  # the poses after those scans pass above them, and must not count
    assert {at(*place) for place in poses[:30, :2, 3] + 1e-6} == {"free"}


@pytest.mark.parametrize("as_files", [False, True])
def test_a_datasets_own_poses_are_used(data, as_files):
    folder = data / "moving/00"
    to_camera = np.eye(4)
    to_camera[:3] = np.float64((folder / "calib.txt").read_text().split("Tr:")[1].split()[:12]).reshape(3, 4)
    rows, paths, moved = np.loadtxt(folder / "poses.txt"), sorted((folder / "velodyne").iterdir()), []
    for path in paths:
        pose = (
            np.linalg.inv(to_camera)
            @ np.vstack([rows[int(path.stem)].reshape(3, 4), [0, 0, 0, 1]])
            @ to_camera
        )
        moved.append(np.fromfile(path, "<f4").reshape(-1, 4)[:, :3] @ pose[:3, :3].T + pose[:3, 3])
    result = voxcli.voxelize(paths if as_files else folder, Grid(0.5))
    assert len(result) == pytest.approx(len(np.unique(np.vstack(moved) // 0.5, axis=0)), abs=3)


def test_a_drive_whose_poses_are_missing(cli):
    shutil.copytree(DRIVE, "drive")
    Path("drive/poses.txt").unlink()
    ran = cli("voxelize", "drive", "--voxel-size=1")
    assert ran.status == 1 and "--poses none" in ran.err
    assert not cli("voxelize", "drive", "--voxel-size=1", "--poses=none", "--json").json["warnings"]


def test_a_bag_whose_sensor_moves_only_in_tf(cli):
    clouds = [bags.cloud(time, np.float32([[0, 1, 0, 0]])) for time in (0, 0.1)]
    bags.write(
        "mcap", [*clouds, *(bags.link("/tf", t, "odom", "lidar", (10 * t, 0, 0), 0) for t in (0, 0.1))]
    )
    assert "--poses tf:odom" in cli("voxelize", "drive.mcap", "--voxel-size=1").err
    ran = cli("voxelize", "drive.mcap", "--voxel-size=1", "--poses=tf:odom", "--mount=1,0,0")
    assert ran.status == 1 and "--mount is not needed" in ran.err


def test_occ3ds_grid_takes_no_scan_in_the_lidars_frame(cli, data):
    job = "occupancy", data / "lidar/nuscenes.pcd.bin", "--preset=occ3d-nuscenes", "--json"
    assert "--transform" in cli(*job).err
    mounted = cli(*job, "--transform=0,1,0,0.94,-1,0,0,0,0,0,1,1.84").json
    assert mounted["dropped"]["out_of_range"] < 0.15 * mounted["points"]


def test_a_cameras_poses_need_their_calibration(cli, data):
    shutil.copytree(data / "moving/00/velodyne", "scans")
    job = "voxelize", "scans", "--voxel-size=1", "--poses", data / "moving/00/poses.txt"
    ran = cli(*job)
    assert ran.status == 1 and "--calib" in ran.err
    assert cli(*job, "--calib", data / "moving/00/calib.txt").status == 0


def test_a_simulators_stamps_start_at_zero(monkeypatch):
    monkeypatch.setattr(bags, "START", 0)
    messages = [
        (topic, kind, recorded + 1_700_000_000 * 10**9, values)
        for time in (0, 0.1, 0.2)
        for topic, kind, recorded, values in (
            bags.cloud(time, np.float32([[0, 1, 0, 0]])),
            bags.pose(time, (10 * time, 0, 0), 0),
        )
    ]
    window = voxcli.read(bags.write("mcap", messages), scan=2, sweeps=3)
    assert window["time_lag"].tolist() == np.float32([0, 0.1, 0.2]).tolist()
    assert window["x"].tolist() == pytest.approx([0, -1, -2])
