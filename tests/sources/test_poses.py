import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from batches import counts
from sources.world import SCANS, WORLD, assert_is_world, matrix, motion, pose, seen_from
from support import SAMPLES, assert_same_bits

import voxcli
from voxcli.io.bin import reader as bin_format
from voxcli.sources.poses.files import read_poses

GRID = voxcli.Grid(1)
MEAN = ("--voxel-size", 1, "--reduce", "mean")
POSES = np.array([pose(number / 10) for number in range(SCANS)])
TO_CAMERA = np.array([[0, -1, 0, 0.1], [0, 0, -1, -0.2], [1, 0, 0, -0.3], [0, 0, 0, 1]])
CALIB = "Tr: " + " ".join(map(str, TO_CAMERA[:3].ravel()))


def write_scans(folder="scans", name="{:06}.bin".format):
    os.makedirs(folder)
    for number, sensor in enumerate(POSES):
        seen_from(sensor).tofile(f"{folder}/{name(number)}")


def tum(times, start=0, order=(0, 1, 2, 3)):
    rows = []
    for flip, time in enumerate(times):
        shift, yaw = motion(time)
        quaternion = np.array([0, 0, np.sin(yaw / 2), np.cos(yaw / 2)]) * (-1) ** flip
        rows.append(" ".join([f"{start + time:.6f}", *map(str, (*shift, *quaternion[list(order)]))]))
    return "\n".join(rows)


def text(rows, separator=" "):
    return "\n".join(separator.join(map(str, row.ravel())) for row in rows)


@pytest.fixture
def sequence(cli):
    write_scans("sequences/07/velodyne")
    os.mkdir("sequences/07/labels")
    for number in range(SCANS):
        np.full(len(WORLD), 40 + (number > 3), "<u4").tofile(f"sequences/07/labels/{number:06}.label")
    Path("sequences/07/poses.txt").write_text(text((TO_CAMERA @ POSES @ np.linalg.inv(TO_CAMERA))[:, :3]))
    Path("sequences/07/calib.txt").write_text(CALIB)
    np.savetxt("sequences/07/times.txt", np.arange(SCANS) / 10, "%e")
    return "sequences/07"


FILES = {
    "12": text(POSES[:, :3]),
    "16": text(POSES),
    "4 x 4": text(POSES.reshape(-1, 4)),
    "spreadsheet": "\ufeffDrive 7;;\r\n\r\n" + text(POSES[:, :3], ";").replace("\n", ";\r\n") + "\r\n;;\r\n",
    "TUM in order": "# timestamp tx ty tz qx qy qz qw\n" + tum(np.arange(SCANS) / 10),
    "w first": "t,x,y,z,qw,qx,qy,qz\n" + tum(np.arange(SCANS) / 10, order=(3, 0, 1, 2)).replace(" ", ","),
}


@pytest.mark.parametrize("form", FILES)
def test_files_of_poses(cli, form):
    write_scans()
    Path("poses.txt").write_bytes(FILES[form].encode())
    assert_is_world(voxcli.voxelize("scans", GRID, poses="poses.txt", reduce="mean"))


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"1700000000.{n}00000.bin",
        lambda n: f"n008__LIDAR_TOP__1700000000{n}00000.bin",
        lambda n: f"1700000000{n}00000000.bin",
    ],
)
def test_poses_are_interpolated_to_the_times_in_names(cli, name):
    write_scans(name=name)
    Path("poses.tum").write_text(tum([0.52, -0.125, 0.25], 1_700_000_000))
    assert_is_world(voxcli.voxelize("scans", GRID, poses="poses.tum", reduce="mean"))


def test_a_numbered_scan_takes_its_row_and_others_pair_in_order(cli):
    write_scans(name="{}.bin".format)
    np.save("poses.npy", POSES)
    assert_is_world(
        voxcli.voxelize(["scans/5.bin", "scans/2.bin"], GRID, poses="poses.npy", reduce="mean"), 2
    )
    clouds = [seen_from(sensor) for sensor in POSES]
    assert_is_world(voxcli.voxelize(clouds, GRID, poses=POSES, reduce="mean"))
    with pytest.raises(voxcli.DataError, match="6 poses for 2 scans"):
        voxcli.voxelize(clouds[:2], GRID, poses=POSES)


def test_poses_in_utm_keep_their_precision(cli):
    write_scans()
    shift = (500_000, 4_000_000, 0)
    np.savetxt("poses.txt", (matrix(shift, 0) @ POSES).reshape(-1, 16))
    assert_is_world(voxcli.voxelize("scans", GRID, poses="poses.txt", reduce="mean"), shift=shift)
    near = voxcli.read("scans", poses="poses.txt", scan=1, sweeps=2)
    np.testing.assert_allclose(near["x"], np.tile(seen_from(POSES[1])[:, 0], 2), atol=1e-5)


def test_a_sequence_folder_in_memory_streamed_and_thinned(sequence, every_strategy):
    every_strategy("voxelize", sequence, *MEAN, "--poses", "auto", "--point-map")
    assert_is_world(result := voxcli.load("out/a.npz"))
    assert set(result.labels) == {40}
    every_strategy(
        "downsample", sequence, "--voxel-size", 1, "--poses", "auto", "--frames", "3:", output="a.ply"
    )
    thinned = voxcli.read("out/a.ply")
    assert len(thinned) == len(WORLD) and set(thinned["label"]) == {41}


def test_the_odometry_benchmark_keeps_its_poses_apart(sequence):
    os.mkdir("poses")
    shutil.move(f"{sequence}/poses.txt", "poses/07.txt")
    assert_is_world(voxcli.voxelize(sequence, GRID, poses="auto", reduce="mean"))


@pytest.mark.parametrize(
    ("scan", "options", "members"),
    [(3, {"sweeps": 3}, [3, 2, 1]), (1, {"sweeps": 4, "ahead": 2}, [1, 0, 2, 3]), (5, {"ahead": 9}, [5])],
)
def test_a_window_is_in_its_scans_frame(sequence, scan, options, members):
    window, own = voxcli.read(sequence, scan=scan, **options), seen_from(POSES[scan])
    lags = np.float32([(scan - member) / 10 for member in members]).repeat(len(own))
    assert_same_bits(window["time_lag"], lags)
    assert window["x"][: len(own)].tolist() == own[:, 0].tolist()
    np.testing.assert_allclose(window["x"], np.tile(own[:, 0], len(members)), atol=2e-5)
    loaded = voxcli.Voxelizer(GRID, **options).load(f"{sequence}/velodyne/{scan:06}.bin")
    assert loaded.meta["fields"][-1] == "time_lag" and loaded.counts.sum() == len(lags)


def test_steps_run_in_each_scans_own_frame(sequence):
    near = sum(int((np.linalg.norm(seen_from(sensor)[:, :3], axis=1) < 15).sum()) for sensor in POSES)
    result = voxcli.voxelize(sequence, GRID, poses="auto", min_range=15, point_map=True)
    assert result.meta["dropped"]["min_range"] == near == (result.point_to_voxel < 0).sum()


def test_a_batch_of_windows_resumes_and_follows_its_poses(cli, sequence):
    command = ("batch", "sequences", "-o", "out", *MEAN, "--sweeps", 3, "--json")
    assert [counts(cli(*command)) for _ in range(2)] == [(SCANS, 0, 0), (0, SCANS, 0)]
    assert cli("voxelize", sequence, *MEAN, "--sweeps", 3, "--scan", 4, "-o", "one.npz").status == 0
    assert Path("one.npz").read_bytes() == Path("out/07/velodyne/000004.npz").read_bytes()
    os.utime(f"{sequence}/velodyne/000001.bin", (1, 1))
    assert counts(cli(*command)) == (3, 3, 0)
    os.utime(f"{sequence}/poses.txt", (1, 1))
    assert counts(cli(*command)) == (SCANS, 0, 0)


def test_a_worker_decodes_each_scan_of_its_windows_once(cli, sequence, monkeypatch):
    def in_this_process(pool, work, items, *_):
        return (work([item]) for item in items)

    read, chunks = [], bin_format.chunks
    monkeypatch.setattr("voxcli.batch.run.spread", in_this_process)
    monkeypatch.setattr(
        bin_format, "chunks", lambda source, *rest: read.append(source.name) or chunks(source, *rest)
    )
    assert counts(cli("batch", sequence, "-o", "out", *MEAN, "--sweeps", 3, "--ahead", 1, "--json")) == (
        SCANS,
        0,
        0,
    )
    assert len(read) == SCANS


def changed(row, column, value):
    poses = POSES.copy()
    poses[row, column] = value
    return poses


@pytest.mark.parametrize(
    ("poses", "message"),
    [
        (text(POSES[:4, :3]), "has 4 poses, too few for scans/000004.bin"),
        (text(changed(2, 1, np.nan)[:, :3]), "pose 3 is not finite"),
        (text(POSES.transpose(0, 2, 1)), "pose 2 does not end in 0 0 0 1"),
        (text(POSES[:, :3].transpose(0, 2, 1)), "pose 1 is not a rigid motion"),
        (text(POSES[:, :3]) + "\n1 2 3", "line 7 is not a pose"),
        (tum([0, 1]), "has 2 poses for 6 scans"),
        ("0 1 2 3 0 0 0 0", "quaternion is not 1 long"),
        ("", "holds no pose"),
    ],
)
def test_bad_poses(cli, poses, message):
    write_scans()
    Path("poses.txt").write_text(poses)
    ran = cli("voxelize", "scans", *MEAN, "--poses", "poses.txt", "-o", "a.npz")
    assert ran.status == 1 and "poses.txt: " in ran.err and message in ran.err and not Path("a.npz").exists()


def test_a_scan_outside_the_poses_times_fails_alone(cli, sequence):
    Path("late.txt").write_text(tum([0.05, 0.5]))
    ran = cli("batch", sequence, "-o", "out", *MEAN, "--poses", "late.txt", "--json")
    assert counts(ran) == (SCANS - 1, 0, 1) and "000000.bin: its time, 0.000000 s, is outside" in ran.err


def test_slips_are_named(cli, sequence):
    def said(*arguments):
        return cli("voxelize", *arguments, *MEAN).err

    assert "give --scan N" in said(sequence, "--sweeps", 2)
    assert "has no scan 9" in said(sequence, "--scan", 9)
    assert "none is left" in said(sequence, "--frames", "9:")
    assert "needs poses" in said(SAMPLES / "street.bin", "--poses", "auto")
    assert "is also an input" in said(
        sequence, "--poses", shutil.copy(f"{sequence}/poses.txt", "p.npz"), "-o", "p.npz", "--overwrite"
    )
    shutil.copytree(SAMPLES / "drive/velodyne", "scans")
    assert "as a camera's do" in said("scans", "--poses", SAMPLES / "drive/poses.txt")
    assert said("scans", "--poses", SAMPLES / "drive/poses.txt", "--calib", SAMPLES / "drive/calib.txt") == ""
    Path(sequence, "calib.txt").write_text(CALIB.replace("Tr", "P0"))
    assert "calib.txt: has no entry Tr" in said(sequence, "--poses", "auto")


def test_a_label_file_for_each_input(cli, sequence):
    scans, labels = (
        [f"{sequence}/{kind}/{n:06}.{suffix}" for n in (0, 5)]
        for kind, suffix in (("velodyne", "bin"), ("labels", "label"))
    )
    flags = [word for file in labels for word in ("--labels", file)]
    assert cli("voxelize", *scans, "--voxel-size", 0.01, "--poses", "none", *flags, "-o", "a.npz").status == 0
    assert np.bincount(voxcli.load("a.npz").labels)[40:].tolist() == [len(WORLD)] * 2
    assert "2 times for 1 input;" in cli("voxelize", scans[0], *MEAN, *flags).err


def test_the_sample_drive_lies_on_the_sample_street():
    cloud = voxcli.read(SAMPLES / "drive", poses="auto")
    fence = cloud["label"] == 51
    assert np.abs(cloud["y"][fence] + 10.55).max() < 0.1 and np.ptp(cloud["x"][fence]) > 20


def test_semantickitti_against_a_plain_product(data):
    folder = data / "semantickitti/sequences/00"
    whole = np.tile(np.eye(4), (4, 1, 1))
    whole[:3, :3] = np.loadtxt(folder / "poses.txt").reshape(3, 3, 4)
    whole[3, :3] = np.array((folder / "calib.txt").read_text().split("Tr:")[1].split(), float).reshape(3, 4)
    expected = []
    for number, lidar in enumerate(np.linalg.inv(whole[3]) @ whole[:3] @ whole[3]):
        points = np.fromfile(folder / f"velodyne/{number:06}.bin", "<f4").reshape(-1, 4)[:, :3]
        expected.append(points @ lidar[:3, :3].T + lidar[:3, 3])
    cloud = voxcli.read(folder, poses="auto")
    np.testing.assert_allclose(
        np.column_stack([cloud[axis] for axis in "xyz"]), np.vstack(expected), atol=1e-10
    )


@pytest.mark.parametrize("separator", [",", " "])
def test_a_header_says_which_column_is_which(tmp_path, separator):
    text = "qw,qx,qy,qz,note,Z,Y,X,timestamp\n0.8,0,0,0.6,fine,3,2,1,7.5\n"
    (tmp_path / "poses.csv").write_text(text.replace(",", separator))
    poses = read_poses(str(tmp_path / "poses.csv"))
    assert poses.times == [7_500_000_000]
    assert poses.matrices[0] == pytest.approx((0.28, -0.96, 0, 1, 0.96, 0.28, 0, 2, 0, 0, 1, 3))


def test_info_describes_a_map_and_a_window(cli):
    Path("scans").mkdir()
    for number in range(3):
        np.save(f"scans/{number}.npy", np.float32([[1, 2, 3]]))
    np.save("poses.npy", [matrix((10 * number, 0, 0), 0) for number in range(3)])

    def ends(*flags):
        facts = json.loads(cli("info", "scans", "--poses", "poses.npy", "--json", *flags).out)
        return facts["points"], facts["bounds"]["min"][0], facts["bounds"]["max"][0]

    assert ends() == (3, 1, 21)
    assert ends("--frames", "1:") == (2, 11, 21)
    assert ends("--scan", 2, "--sweeps", 2) == (2, -9, 1)


def test_scans_in_a_shells_order_get_their_own_poses(cli):
    for number in (2, 10):
        np.save(f"scan_{number}.npy", np.float32([[number, 0, 0]]))
    poses = [matrix((0, 0, 0), 0), matrix((100, 0, 0), 0)]
    natural = voxcli.read(["scan_2.npy", "scan_10.npy"], poses=poses)
    assert (natural["x"].tolist(), natural.warnings) == ([2, 110], ())
    assert voxcli.read(["scan_10.npy", "scan_2.npy"], poses=poses)["x"].tolist() == [110, 2]
    assert voxcli.read(["scan_10.npy", "scan_2.npy"], poses=poses, frames="1:")["x"].tolist() == [110]
