import json
import os
import sqlite3
import subprocess
from pathlib import Path

import numpy as np
import pytest
from batches import counts, manifest, outputs, wait_until
from sources import bags
from sources.world import SCANS, assert_is_world, matrix, motion, pose, seen_from
from support import VOXCLI, assert_same_bits

import voxcli

MEAN = ("--voxel-size", 1, "--reduce", "mean")
MOUNT = (1.5, 0, 2), 0.4
POSE_TIMES = np.arange(-0.04, 0.6, 0.07).tolist()


def scan(number):
    return seen_from(pose(number / 10) @ matrix(*MOUNT))


def clouds(count=SCANS):
    return [bags.cloud(number / 10, scan(number)) for number in range(count)]


def drive():
    return [
        *clouds(),
        *(bags.odometry(time, *motion(time)) for time in POSE_TIMES),
        *(bags.link("/tf", time, "/odom", "base_link", *motion(time)) for time in POSE_TIMES),
        bags.link("/tf_static", 0.3, "base_link", "lidar", *MOUNT),
        bags.link("/tf_static", 0.3, "odom", "dock", (0, 0, 0), 0),
    ]


@pytest.mark.parametrize("kind", bags.KINDS)
def test_a_bag_becomes_a_map_and_its_frames_a_batch(cli, kind):
    bag = bags.write(kind, drive())
    for source in ("/odom", "auto", "tf:odom", "tf:dock"):
        assert cli("voxelize", bag, *MEAN, "--poses", source, "-o", "map.npz", "--overwrite").err == ""
        assert_is_world(voxcli.load("map.npz"))
    for number in (4, 1, 2, 5, 0):
        assert_same_bits(voxcli.read(bag, scan=number)["x"], scan(number)[:, 0])
    facts = cli("info", bag, "--json").json
    assert (facts["frames"], facts["coordinate_frames"]) == (SCANS, ["base_link", "dock", "lidar", "odom"])
    assert {"name": "/odom", "type": "nav_msgs/msg/Odometry", "messages": len(POSE_TIMES)} in facts["topics"]
    assert facts["duration"] == pytest.approx(POSE_TIMES[-1] + 0.03 - POSE_TIMES[0])
    planned = cli("batch", ".", "-o", "out", *MEAN, "--dry-run", "--json").json["planned"]
    assert [os.path.relpath(row["output"]) for row in planned] == [
        f"out/drive/{n:06}.npz" for n in range(SCANS)
    ]


def test_windows_slices_and_streams_of_a_bag(cli, every_strategy):
    bag = bags.write("mcap", drive())
    every_strategy("voxelize", bag, *MEAN, "--poses", "tf:odom", "--frames", "1::2")
    assert_is_world(voxcli.load("out/a.npz"), 3)
    window = voxcli.read(bag, scan=3, sweeps=2, ahead=1)
    assert window["time_lag"][:: len(scan(0))].tolist() == np.float32([0, 0.1, -0.1]).tolist()
    np.testing.assert_allclose(window["y"], np.tile(scan(3)[:, 1], 3), atol=2e-5)
    assert counts(cli("batch", bag, "-o", "all", *MEAN, "--sweeps", 2, "--ahead", 1, "--json")) == (
        SCANS,
        0,
        0,
    )
    assert_same_bits(
        voxcli.load("all/drive/000003.npz").features,
        voxcli.voxelize(window, voxcli.Grid(1), reduce="mean").features,
    )
    assert cli("survey", bag, "--voxel-size", 1, "--json").json["surveyed"] == SCANS
    assert "80 voxels" in cli("view", bag, "--voxel-size", 1, "-o", "a.png").out


def test_poses_from_a_pose_topic_and_from_a_file(cli):
    scans = [bags.cloud(number / 10, seen_from(pose(number / 10))) for number in range(SCANS)]
    bag = bags.write("sqlite", [*scans, *(bags.pose(time, *motion(time)) for time in POSE_TIMES)])
    np.save("poses.npy", [pose(number / 10) for number in range(SCANS)])
    for source in ("pose", "poses.npy"):
        assert_is_world(voxcli.voxelize(bag, voxcli.Grid(1), reduce="mean", poses=source))


@pytest.mark.parametrize("kind", ["ros1", "mcap"])
@pytest.mark.parametrize("order", "<>")
def test_any_layout_of_a_point_cloud(cli, kind, order):
    layout = {"t": ("f8", 1), "z": ("f4", 11), "x": ("f4", 23), "y": ("f8", 15), "ring": ("u2", 9)}
    layout.update(rgb=("f4", 28), echo=("(2,)i2", 33))
    dtype = np.dtype(
        {
            "names": list(layout),
            "formats": [code for code, _ in layout.values()],
            "offsets": [at for _, at in layout.values()],
            "itemsize": 41,
        }
    )
    records = np.zeros(6, dtype.newbyteorder(order))
    for number, name in enumerate(("x", "y", "z", "t", "ring")):
        records[name] = np.arange(6) + 10 * number
    records["rgb"], records["echo"] = np.uint32([0x00C86432]).view("f4"), (-1, 7)
    bag = bags.write(kind, [bags.cloud(0, records, height=2, row_padding=3), bags.cloud(1, records[:0])])
    cloud = voxcli.read(bag, scan=0)
    for name in ("x", "y", "z", "t", "ring"):
        assert_same_bits(cloud[name], records[name].astype(layout[name][0]))
    rest = [set(cloud[name].tolist()) for name in ("red", "green", "blue", "echo_0", "echo_1")]
    assert rest == [{200}, {100}, {50}, {-1}, {7}]
    assert len(voxcli.read(bag, poses="none")) == 6


@pytest.mark.parametrize("kind", ["ros1", "mcap"])
def test_livox(cli, kind):
    names = ("x", "y", "z", "reflectivity", "tag", "line", "offset_time")
    rows = [(1.5, 2.0, -3.0, 200, 16, 3, 70_000), (4.0, 5.0, 6.25, 9, 0, 1, 80_000)]
    values = {"timebase": 5, "point_num": 2, "lidar_id": 1, "rsvd": b"\0\0\0"}
    for frame in ("a", "livox", "livox_frame"):  # each shifts CDR's alignment
        points = [dict(zip(names, row, strict=True)) for row in rows]
        bag = bags.write(
            kind, [bags.message("/livox", "livox_ros_driver2/CustomMsg", 0, frame, points=points, **values)]
        )
        cloud = voxcli.read(bag)
        assert list(zip(*(cloud[name].tolist() for name in names), strict=True)) == rows


def real_message(data):
    """A bag of the one real cloud, and its fields as another library decodes them."""
    bag, raw = bags.write("sqlite", clouds(1)), (data / "ros/pointcloud2.cdr").read_bytes()
    with sqlite3.connect("drive/drive_0.db3") as database:
        database.execute("UPDATE messages SET data = ?", (raw,))
    kind, dynamic = "sensor_msgs/PointCloud2", pytest.importorskip("mcap_ros2._dynamic")
    theirs = dynamic.generate_dynamic(kind, bags.definition(kind, False))[kind](raw)
    types = {4: "<u2", 7: "<f4", 8: "<f8"}
    return bag, {
        field.name: np.ndarray(64_000, types[field.datatype], theirs.data, field.offset, 26)
        for field in theirs.fields
    }


def test_a_real_sensors_message(cli, data):
    bag, fields = real_message(data)
    cloud = voxcli.read(bag)
    for name, values in fields.items():
        assert_same_bits(cloud[name], values)


@pytest.mark.parametrize(
    ("more", "flags", "message"),
    [
        ([bags.cloud(0, scan(0), "/rear")], (), "give --topic, one of /points, /rear"),
        ([], ("--topic", "/front"), "no clouds on /front"),
        ([], ("--poses", "/odom"), "has no poses on /odom"),
        (
            [bags.link("/tf", 0, "map", "base_link", *MOUNT)],
            ("--poses", "tf:map"),
            "no tf link leads from map",
        ),
        ([bags.pose(8, *MOUNT), bags.pose(9, *MOUNT)], ("--poses", "/pose"), "drive.mcap#0: its time"),
        ([bags.pose(0, (np.nan, 0, 0), 0)], ("--poses", "/pose"), "pose 1 is not finite"),
        (None, (), "raw sensor packets"),
    ],
)
def test_bad_bags(cli, more, flags, message):
    packets = [bags.message("/velodyne_packets", "velodyne_msgs/VelodyneScan", 0, "lidar")]
    ran = cli(
        "voxelize",
        bags.write("mcap", packets if more is None else clouds() + more),
        *MEAN,
        *flags,
        "-o",
        "a.npz",
    )
    assert (
        ran.status == 1 and message in ran.err and "drive.mcap" in ran.err and os.listdir() == ["drive.mcap"]
    )


def test_a_file_that_is_no_bag(cli):
    pytest.importorskip("rosbags")
    Path("a.bag").write_bytes(b"version https://git-lfs")
    assert "a.bag: is not a ROS 1 bag" in cli("info", "a.bag").err


@pytest.mark.parametrize("kind", ["ros1", "ros1-lz4", "mcap", "mcap-plain", "sqlite"])
@pytest.mark.slow
def test_a_batch_does_the_whole_frames_of_a_cut_bag(cli, kind):
    bag = bags.write(kind, clouds(30))
    file = Path("drive/drive_0.db3" if kind == "sqlite" else bag)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    ran = cli("batch", bag, "-o", "out", *MEAN, "--json", "-j", 1)
    done, _, failed = counts(ran)
    assert 10 < done < 22 and failed == (30 - done if kind == "sqlite" else 1) and "cut short" in ran.err
    for number in (0, done - 1):
        expected = voxcli.voxelize(scan(number), voxcli.Grid(1), reduce="mean")
        assert_same_bits(voxcli.load(f"out/drive/{number:06}.npz").features, expected.features)
    report = cli("voxelize", bag, *MEAN, "--poses", "none", "--json").json
    assert report["points"] == done * len(scan(0)) and f"--frames :{done}" in report["warnings"][-1]
    assert cli("voxelize", bag, *MEAN, "--poses", "none", "--frames", f":{done}").status == 0


@pytest.mark.slow
def test_a_killed_batch_over_a_bag_resumes(cli):
    command = ("batch", bags.write("sqlite", clouds(600)), "--voxel-size", "1", "--json", "-j", "1", "-o")
    with subprocess.Popen([*VOXCLI, *command, "out"], stderr=subprocess.DEVNULL) as process:
        wait_until(Path("out/manifest.jsonl").exists)
        wait_until(Path("out/manifest.jsonl").read_bytes)
        process.kill()
    report = json.loads(cli(*command, "out").out)
    assert report["skipped"] and report["done"] and report["skipped"] + report["done"] == 600
    assert counts(cli(*command, "whole")) == (600, 0, 0)
    assert outputs("out") == outputs("whole") and len(manifest("out")) == 600


@pytest.mark.parametrize("poses", ["/odom", "tf:odom"])
@pytest.mark.usefixtures("cli")
def test_the_parts_of_a_recording_share_their_poses_and_fixed_links(poses):
    messages = sorted(drive(), key=lambda one: one[2])
    cut = next(
        place for place, one in enumerate(messages) if one[0] == "/points" and one[2] > bags.START + 4e8
    )
    for number, part in enumerate((messages[:cut], messages[cut:])):
        os.rename(bags.write("mcap", part), f"{number}.mcap")
    result = voxcli.voxelize(["0.mcap", "1.mcap"], voxcli.Grid(1), poses=poses, reduce="mean")
    assert_is_world(result)
    assert not result.warnings


def registered(frame):
    found = [bags.cloud(number / 10, seen_from(np.eye(4))) for number in range(SCANS)]
    for one in found:
        one[3]["header"]["frame_id"] = frame
    return found


@pytest.mark.usefixtures("cli")
def test_registered_clouds_are_seen_from_the_odometrys_position():
    bag = bags.write("mcap", [*registered("odom"), *(bags.odometry(t, *motion(t)) for t in POSE_TIMES)])
    places, world = np.array([motion(number / 10)[0] for number in range(SCANS)]), seen_from(np.eye(4))[:, :3]
    assert_is_world(voxcli.voxelize(bag, voxcli.Grid(1), poses="auto", reduce="mean"))
    posed = {"poses": "auto", "mount": (0, 0, 0)}
    np.testing.assert_allclose(voxcli.occupancy(bag, voxcli.Grid(1), **posed).sensors, places, atol=1e-6)
    near = voxcli.voxelize(bag, voxcli.Grid(1), **posed, max_range=15)
    assert near.counts.sum() == sum((np.linalg.norm(world - place, axis=1) <= 15).sum() for place in places)


@pytest.mark.usefixtures("cli")
def test_poses_in_the_clouds_own_frame_do_not_move_them_twice():
    bag = bags.write("mcap", [*registered("map"), *(bags.pose(t, *motion(t)) for t in POSE_TIMES)])
    assert_is_world(voxcli.voxelize(bag, voxcli.Grid(1), poses="/pose", reduce="mean"))
