"""A sensor swerves through a room. With `--deskew`, each point must land where its beam hit a wall."""

from pathlib import Path

import numpy as np
import pytest
from sources import bags

import voxcli

WALLS = np.array([[-12.1, -9.1, -1.6], [20.1, 11.1, 4.1]])
STAMPS, POSE_TIMES = (1.0, 1.1, 1.2, 1.3), np.arange(80, 160) / 100
MOUNT, MOUNT_YAW = np.array([0.6, 0.1, 0.9]), 0.4


def swerving(time):
    """The vehicle's position and heading."""
    return np.stack([9 * (time - 1), np.sin(time - 1), 0 * time], -1), 0.9 * (time - 1) + 0.3 * (
        time - 1
    ) ** 2


def steady(time):
    """A path that poses ten times a second describe exactly."""
    return np.stack([9 * (time - 1), 2 * (time - 1), 0 * time], -1), 0.9 * (time - 1)


def turned(vectors, yaw):
    x, y, z = np.moveaxis(vectors + 0 * np.asarray(yaw)[..., None], -1, 0)
    return np.stack([np.cos(yaw) * x - np.sin(yaw) * y, np.sin(yaw) * x + np.cos(yaw) * y, z], -1)


def scan(stamp, path=swerving, first=0.0, mounted=False):
    """The points as measured, their seconds after the stamp, and where their beams began and ended."""
    offsets, pitch = np.linspace(first, first + 0.0995, 1500), np.resize(np.linspace(-0.4, 0.3, 7), 1500)
    rays = turned(np.stack([np.cos(pitch), 0 * pitch, np.sin(pitch)], 1), offsets * 20 * np.pi + 0.01)
    starts, yaw = path(stamp + offsets)
    if mounted:
        starts, yaw = starts + turned(MOUNT, yaw), yaw + MOUNT_YAW
    ways = turned(rays, yaw)
    reach = ((WALLS[:, None] - starts) / ways).max(axis=0).min(axis=1, keepdims=True)
    return (rays * reach).astype("f4"), offsets, starts, starts + ways * reach


def since_1970(stamp, offsets):
    return bags.START / 1e9 + stamp + offsets


# The field, its values, and when the scan starts.
DRIVERS = {
    "Ouster": ("t", lambda stamp, offsets: np.rint(offsets * 1e9).astype("u4"), 0),
    "Velodyne": ("time", lambda stamp, offsets: offsets.astype("f4"), 0),
    "Velodyne, stamped at the end": ("time", lambda stamp, offsets: offsets.astype("f4"), -0.0995),
    "Hesai": ("timestamp", since_1970, 0),
    "RoboSense, stamped at the end": ("timestamp", since_1970, -0.0995),
    "Livox": ("timestamp", lambda stamp, offsets: since_1970(stamp, offsets) * 1e9, 0),
    "capitals": ("Time", lambda stamp, offsets: offsets.astype("f4"), 0),
}


def drive(field="t", values=DRIVERS["Ouster"][1], first=0, path=swerving, mounted=False):
    """Each scan's records, and the true ends of all the beams."""
    scans = [scan(stamp, path, first, mounted) for stamp in STAMPS]
    records = [
        np.rec.fromarrays([*points.T, values(stamp, offsets)], names=["x", "y", "z", field])
        for stamp, (points, offsets, *_) in zip(STAMPS, scans, strict=True)
    ]
    return records, np.concatenate([one[3] for one in scans])


def bag(records, poses=POSE_TIMES):
    return bags.write(
        "mcap", [*map(bags.cloud, STAMPS, records), *(bags.pose(t, *swerving(t)) for t in poses)]
    )


def tum(path, times):
    rows = [
        (since_1970(time, 0), *path(time)[0], 0, 0, np.sin(path(time)[1] / 2), np.cos(path(time)[1] / 2))
        for time in np.array(times)
    ]
    np.savetxt("poses.txt", rows, "%.9f")
    return "poses.txt"


def miss(source, truth, **options):
    cloud = voxcli.read(source, **options)
    return np.linalg.norm(cloud.table(("x", "y", "z"), np.float64) - truth, axis=1).max()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(cli):
    pass


@pytest.mark.parametrize("driver", DRIVERS)
def test_each_drivers_field(driver):
    records, truth = drive(*DRIVERS[driver])
    source = bag(records)
    assert miss(source, truth, poses="/pose", deskew=False) > 1
    assert miss(source, truth, poses="/pose", deskew=True) < 0.002


def test_livox_counts_from_its_timebase():
    records, truth = drive(
        "offset_time", first=-0.02, values=lambda _, offsets: np.rint((offsets + 0.02) * 1e9)
    )
    messages = [bags.pose(time, *swerving(time)) for time in POSE_TIMES]
    for stamp, own in zip(STAMPS, records, strict=True):
        points = [
            {"x": x, "y": y, "z": z, "offset_time": int(time), "reflectivity": 0, "tag": 0, "line": 0}
            for x, y, z, time in own.tolist()
        ]
        head = {"timebase": bags.START + round((stamp - 0.02) * 1e9), "lidar_id": 0, "rsvd": bytes(3)}
        kind = "livox_ros_driver2/CustomMsg"
        messages.append(
            bags.message("/livox", kind, stamp, "lidar", points=points, point_num=len(own), **head)
        )
    assert miss(bags.write("mcap", messages), truth, poses="/pose", deskew=True) < 0.002


@pytest.mark.parametrize("poses", ["/odom", "tf:odom"])
def test_a_mounted_sensor(poses):
    records, truth = drive(mounted=True)
    messages = [
        *map(bags.cloud, STAMPS, records),
        bags.link("/tf_static", 0, "base_link", "lidar", MOUNT, MOUNT_YAW),
    ]
    for time in POSE_TIMES:
        if poses == "tf:odom":
            messages.append(bags.link("/tf", time, "odom", "base_link", *swerving(time)))
        else:
            messages.append(bags.odometry(time, *swerving(time)))
    assert miss(bags.write("mcap", messages), truth, poses=poses, deskew=True) < 0.002


def test_poses_in_a_file():
    records, truth = drive()
    assert miss(bag(records), truth, poses=tum(swerving, POSE_TIMES), deskew=True) < 0.002


@pytest.mark.parametrize("first", [0, -0.0995])
def test_one_pose_a_scan_and_an_end_is_extrapolated(first):
    records, truth = drive(*DRIVERS["Velodyne"][:2], first, steady)
    source = bag(records)
    np.savetxt(
        "kitti.txt",
        [
            np.column_stack([turned(np.eye(3), yaw).T, at]).ravel()
            for at, yaw in map(steady, np.array(STAMPS))
        ],
    )
    for poses in (tum(steady, STAMPS), "kitti.txt"):
        assert miss(source, truth, poses=poses, deskew=True) < 0.002
        assert any("extrapolates" in line for line in voxcli.read(source, poses=poses, deskew=True).warnings)


def test_files_named_by_their_times():
    records, truth = drive()
    Path("scans").mkdir()
    for stamp, own in zip(STAMPS, records, strict=True):
        np.save(f"scans/{since_1970(stamp, 0):.6f}.npy", own)
    assert miss("scans", truth, poses=tum(swerving, POSE_TIMES), deskew=True) < 0.002


def test_a_window_is_in_its_scans_frame():
    records, truth = drive()
    at, yaw = swerving(np.array(STAMPS[2]))
    cloud = voxcli.read(bag(records), poses="/pose", scan=2, sweeps=2, deskew=True)
    expected = turned(np.concatenate([truth[3000:4500], truth[1500:3000]]) - at, -yaw)
    assert np.abs(cloud.table(("x", "y", "z"), np.float64) - expected).max() < 0.002


def test_each_beam_starts_where_the_sensor_was():
    grid = voxcli.Grid(0.25, (-13, -10, -2, 21, 12, 5))
    ours = voxcli.occupancy(bag(drive()[0]), grid, poses="/pose", frames=":1", deskew=True).state
    _, _, starts, ends = scan(STAMPS[0])

    def crossed(starts):
        state, along = np.zeros(ours.shape, bool), np.linspace(0, 1, 4000)[:, None]
        for start, end in zip(starts, ends, strict=True):
            state[tuple(((start + (end - start) * along - grid.range[:3]) // 0.25).astype(int).T[::-1])] = (
                True
            )
        return (state & (ours > 0)).sum() / (state | (ours > 0)).sum()

    assert crossed(starts) > 0.99 and crossed(starts[:1].repeat(len(ends), 0)) < 0.9


@pytest.mark.parametrize("command", ["voxelize", "downsample"])
def test_streaming_gives_the_same(cli, command):
    arguments = command, bag(drive()[0]), "--poses=/pose", "--deskew", "--voxel-size=0.5", "--json"
    assert (
        cli(*arguments, "-o", "a.csv").status
        == cli(*arguments, "-o", "b.csv", "--memory-limit=100G").status
        == 0
    )
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()


def test_missed_returns_have_no_time():
    records, truth = drive(*DRIVERS["Hesai"])
    for own in records:
        own[:5] = 0
    real = np.resize(np.arange(1500) >= 5, len(truth))
    assert miss(bag(records), truth[real], poses="/pose", deskew=True, min_range=0.1) < 0.002


def test_the_user_must_choose_only_where_it_matters(cli):
    arguments = "downsample", bag(drive()[0]), "--poses=/pose", "--overwrite", "-o", "a.ply"
    ran = cli(*arguments, "--voxel-size=0.2")
    assert ran.status == 1 and "--deskew, or --no-deskew" in ran.err and not Path("a.ply").exists()
    for flags in (["--voxel-size=5"], ["--voxel-size=0.2", "--deskew"], ["--voxel-size=0.2", "--no-deskew"]):
        assert not cli(*arguments, *flags, "--json").json["warnings"]


@pytest.mark.parametrize("driver", ["Ouster", "Hesai", "RoboSense, stamped at the end"])
def test_stamps_on_the_sensors_own_clock(driver):
    field, values, first = DRIVERS[driver]
    uptime = 700 - bags.START / 1e9
    records, truth = drive(field, lambda stamp, offsets: values(stamp + uptime, offsets), first)
    messages = [bags.pose(time, *swerving(time)) for time in POSE_TIMES]
    for stamp, own in zip(STAMPS, records, strict=True):
        topic, kind, _, cloud = bags.cloud(stamp + uptime, own)
        messages.append((topic, kind, bags.START + round((stamp + first + 0.0995) * 1e9), cloud))
    assert miss(bags.write("mcap", messages), truth, poses="/pose", deskew=True, clock="recorded") < 0.002


def test_a_few_points_with_stray_times_are_dropped(cli):
    records, truth = drive()
    records[1]["t"][[5, 700, 1400]] += 3_600_000_000
    source = bag(records)
    assert miss(source, np.delete(truth, [1505, 2200, 2900], axis=0), poses="/pose", deskew=True) < 0.002
    report = cli("voxelize", source, "--poses=/pose", "--deskew", "--voxel-size=1", "--json").json
    assert report["dropped"]["stray_times"] == 3


def test_a_field_of_another_name_and_unit():
    records, truth = drive("curvature", lambda stamp, offsets: (offsets * 1e3).astype("f4"))
    source = bag(records)
    with pytest.raises(voxcli.DataError, match=r"no times for --deskew .*curvature.*give --time-field"):
        voxcli.read(source, poses="/pose", deskew=True)
    assert miss(source, truth, poses="/pose", deskew=True, time_field="curvature") < 0.002
    assert (
        "milliseconds" in voxcli.read(source, poses="/pose", deskew=True, time_field="curvature").warnings[-1]
    )


@pytest.mark.parametrize(
    "values",
    [
        lambda stamp, offsets: 0 * offsets,
        lambda stamp, offsets: since_1970(stamp, offsets) - 37,  # another clock
        lambda stamp, offsets: since_1970(stamp, offsets).astype("f4"),  # rounded to minutes
        lambda stamp, offsets: offsets + 9 * (stamp == STAMPS[1]),
        lambda stamp, offsets: offsets * np.nan,
    ],
)
def test_a_field_that_cannot_be_times(cli, values):
    ran = cli(
        "downsample", bag(drive("t", values)[0]), "--poses=/pose", "--deskew", "--voxel-size=1", "-o", "a.ply"
    )
    assert ran.status and "within a scan" in " ".join(ran.err.split()) and not Path("a.ply").exists()


def test_without_poses_the_user_is_told(cli):
    assert "--deskew" in cli("voxelize", bag(drive()[0]), "--scan=0", "--deskew", "--voxel-size=1").err


@pytest.mark.parametrize("is_absolute", [False, True])
@pytest.mark.parametrize("first", [0, -0.0995])
def test_a_clock_that_starts_at_zero(monkeypatch, is_absolute, first):
    monkeypatch.setattr(bags, "START", -round(STAMPS[0] * 1e9) + 10**8)
    records, truth = drive(
        "timestamp", lambda stamp, offsets: since_1970(stamp, offsets) if is_absolute else offsets, first
    )
    source = bag(records, POSE_TIMES[POSE_TIMES >= 0.9])
    assert miss(source, truth[:1500], poses="/pose", deskew=True, scan=0) < 0.002
    assert miss(source, truth[:3000], poses="/pose", deskew=True, frames=":2") < 0.002
