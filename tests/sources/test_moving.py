"""`--drop-moving`, against the labels of real scans and of simulated ones."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import scenes
from sources import bags
from support import SAMPLES

import voxcli

pytest.importorskip("_voxcli_kernels")

DRIVE, GRID = SAMPLES / "drive", voxcli.Grid(0.5)


def dropped(source, **options):
    return voxcli.voxelize(source, GRID, drop_moving=True, point_map=True, **options).point_to_voxel < 0


def test_ten_real_scans(data):
    clouds, labels, poses = scenes.real_drive(data)
    static, poles, moving = scenes.shares(dropped(clouds, poses=poses), np.concatenate(labels))
    assert static >= 0.999 and poles >= 0.98 and moving >= 0.7


@pytest.mark.parametrize(
    ("scene", "sensor"),
    [("street", "16 beams"), ("parked", "rosette"), *(("hall", sensor) for sensor in scenes.SENSORS)],
)
@pytest.mark.slow
def test_other_sensors_and_scenes(scene, sensor):
    clouds, labels, poses = scenes.record(scene, sensor)
    static, poles, moving = scenes.shares(dropped(clouds, poses=poses), np.concatenate(labels))
    assert static >= 0.998 and poles >= 0.98 and moving >= 0.4


def test_every_operation_drops_the_same_points(cli):
    gone, points = dropped(DRIVE, poses="auto"), voxcli.read(DRIVE, poses="auto")
    assert gone.sum() > 100 and (points["label"][gone] >= scenes.MOVING).mean() > 0.9
    cells = np.unique(points.table(("x", "y", "z"), np.float64)[~gone] // 0.5, axis=0)
    arguments = DRIVE, "--poses=auto", "--drop-moving", "--voxel-size=0.5", "--json", "--overwrite"
    for command, output in (("voxelize", "a.npz"), ("downsample", "a.ply"), ("occupancy", "a.bt")):
        for more in ([], ["--threads=1"], ["--backend=numpy"], ["--memory-limit=100G"]):
            report = cli(command, *arguments, *more, "-o", output).json
            assert (report["dropped"]["moving"], report["voxels"]) == (gone.sum(), len(cells))
    assert voxcli.load("a.npz").meta["dropped"]["moving"] == gone.sum()


def test_a_scan_is_judged_by_the_whole_recording(cli):
    sizes = [path.stat().st_size // 16 for path in sorted((DRIVE / "velodyne").iterdir())]
    by_scan = np.split(dropped(DRIVE, poses="auto"), np.cumsum(sizes)[:-1])
    assert dropped(DRIVE, poses="auto", scan=3).tolist() == by_scan[3].tolist()
    assert (
        cli(
            "batch", DRIVE, "-o", "out", "--poses=auto", "--sweeps=1", "--drop-moving", "--voxel-size=1"
        ).status
        == 0
    )
    counts = [voxcli.load(path).meta["dropped"]["moving"] for path in sorted(Path("out").rglob("*.npz"))]
    assert counts == [one.sum() for one in by_scan]


def test_the_viewer_draws_what_it_dropped(cli):
    arguments = "view", DRIVE, "--poses=auto", "--voxel-size=0.5", "--overwrite", "-o", "a.html"
    assert cli(*arguments).status == 0
    plain = Path("a.html").read_text().count('"moving"')
    assert cli(*arguments, "--drop-moving").status == 0
    assert Path("a.html").read_text().count('"moving"') > plain


def test_the_user_is_told_where_it_cannot_work(cli):
    assert (
        "give --poses"
        in cli("voxelize", *[SAMPLES / "street.bin"] * 2, "--voxel-size=1", "--drop-moving").err
    )
    angles = np.linspace(0, 6.28, 720)
    flat = np.float32([5 * np.cos(angles), 5 * np.sin(angles), 0 * angles]).T
    with pytest.raises(voxcli.DataError, match="above and below"):
        voxcli.voxelize([flat, flat / 2], GRID, poses=[np.eye(4)] * 2, drop_moving=True)


def test_points_in_a_robots_frame():
    clouds, _, poses = scenes.record("hall", "16 beams", 6)
    mount = np.eye(4)
    mount[:3, 3] = -1.5, 0, -0.5
    own = voxcli.occupancy(clouds, GRID, poses=poses, drop_moving=True)
    moved = voxcli.occupancy(
        [points - mount[:3, 3] for points in clouds],
        GRID,
        poses=poses @ mount,
        drop_moving=True,
        sensor=(1.5, 0, 0.5),
    )
    assert moved.meta["dropped"]["moving"] == pytest.approx(own.meta["dropped"]["moving"], rel=0.01)


def test_a_bags_clouds_in_the_robots_frame(cli):
    clouds, _, poses = scenes.record("hall", "16 beams", 6)
    mount, messages = np.float32([1.5, 0, 0.5]), []
    for number, (points, pose) in enumerate(zip(clouds, poses, strict=True)):
        messages.append(bags.cloud(number / 10, np.rec.fromarrays((points + mount).T, names="x,y,z")))
        messages[-1][3]["header"]["frame_id"] = "base_link"
        yaw = np.arctan2(pose[1, 0], pose[0, 0])
        messages.append(bags.odometry(number / 10, pose[:3, 3] - pose[:3, :3] @ mount, yaw))
    for call in (dropped, lambda bag: voxcli.occupancy(bag, GRID)):
        with pytest.raises(voxcli.DataError, match="sensor's place is not known"):
            call(bags.write("mcap", messages))
    bag = bags.write("mcap", [*messages, bags.link("/tf_static", 0, "base_link", "velodyne", mount, 0)])
    assert np.count_nonzero(dropped(bag) != dropped(clouds, poses=poses)) < 5
    np.testing.assert_allclose(voxcli.occupancy(bag, GRID).sensors, poses[:, :3, 3], atol=1e-6)


def test_scans_in_the_world_frame_that_say_where_the_sensor_was(cli):
    clouds, labels, poses = scenes.record("hall", "16 beams", 12)
    Path("scans").mkdir()
    for number, (points, pose) in enumerate(zip(clouds, poses, strict=True)):
        rows, viewpoint = len(points), " ".join(map(str, pose[:3, 3]))
        header = (
            f"VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH {rows}\nHEIGHT 1\n"
            f"VIEWPOINT {viewpoint} 1 0 0 0\nPOINTS {rows}\nDATA binary\n"
        )
        world = (points @ pose[:3, :3].T + pose[:3, 3]).astype("<f4")
        Path(f"scans/{number:06}.pcd").write_bytes(header.encode() + world.tobytes())
    static, _, moving = scenes.shares(dropped("scans"), np.concatenate(labels))
    assert static >= 0.998 and moving >= 0.4


@pytest.mark.parametrize("command", ["voxelize", "downsample", "occupancy"])
def test_a_scan_that_is_replaced_between_the_passes(cli, monkeypatch, command):
    from voxcli.sources import corrections

    shutil.copytree(DRIVE, "drive")
    look_ahead, scan = corrections.look_ahead, Path("drive/velodyne/000002.bin")

    def and_then_replace(*arguments):
        sample = look_ahead(*arguments)
        np.fromfile(scan, "<f4").reshape(-1, 4)[::-1].tofile(scan)
        return sample

    monkeypatch.setattr(corrections, "look_ahead", and_then_replace)
    output = "a.ply" if command == "downsample" else "a.npz"
    ran = cli(command, "drive", "--drop-moving", "--voxel-size=1", "-o", output)
    assert "000002.bin: changed while it was read" in ran.err and not Path(output).exists()


def test_missed_returns_other_units_and_wrong_poses():
    clouds, _, poses = scenes.record("hall", "16 beams", 6)
    padded = [np.vstack([np.zeros((50, 3), "f4"), points]) for points in clouds]
    assert dropped(padded, poses=poses).sum() == dropped(clouds, poses=poses).sum() + 6 * 50
    with pytest.raises(voxcli.DataError, match="--scale"):
        dropped([points * 1000 for points in clouds], poses=poses)
    poses[:, 0, 3] *= 15
    poses[:, 1, 3] += np.arange(6)
    with pytest.raises(voxcli.DataError, match="check the poses"):
        dropped(clouds, poses=poses)
