"""The times of scans and of poses, checked against each other."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from batches import counts

import voxcli

pytestmark = pytest.mark.usefixtures("cli")

EPOCH = 1_700_000_000
SIZE = ("--voxel-size", 0.5)


def scans(names, points=((0, 1, 0),)):
    """Each has a point beside the sensor, so that its x in the map is the sensor's."""
    os.makedirs("scans", exist_ok=True)
    for name in names:
        np.save(f"scans/{name}.npy", np.float64(points))


def tenths(count, start=EPOCH):
    return [f"{start + number / 10:.6f}" for number in range(count)]


def poses(times, xs, header=""):
    rows = (f"{time} {x} 0 0 0 0 0 1\n" for time, x in zip(times, xs, strict=True))
    Path("poses.txt").write_text(header + "".join(rows))


def mapped(**options):
    cloud = voxcli.read("scans", poses="poses.txt", **options)
    return pytest.approx(cloud["x"].tolist(), abs=1e-4), " ".join(cloud.warnings)


def refusal(**options):
    with pytest.raises(voxcli.DataError) as raised:
        mapped(**options)
    return str(raised.value)


def test_nanoseconds_without_their_leading_zeros():
    scans(["499.970000001", "500.70000001", "500.170000001", "500.270000001"])
    poses([499.5, 500, 500.5], [-5, 0, 5])
    assert mapped() == ([-0.3, 0.7, 1.7, 2.7], "")


def test_decimals_without_their_trailing_zeros():
    scans(["500.500000001", "500.60000001", "500.700000001", "500.8"])
    poses([500.5, 501], [5, 10])
    assert mapped() == ([5, 6, 7, 8], "")


def test_two_names_leave_a_doubt():
    scans(["500.70000001", "500.170000001"])
    poses([500, 501], [0, 10])
    assert "two readings" in refusal()


@pytest.mark.parametrize(
    ("unit", "header"), [(1e3, ""), (1e6, ""), (1e9, ""), (1e3, "t_ms x y z qx qy qz qw\n")]
)
def test_poses_that_count_from_a_start_in_a_small_unit(unit, header):
    scans(tenths(6, start=0))
    poses([round(step * 0.07 * unit) for step in range(9)], np.arange(9) * 0.7, header)
    xs, said = mapped()
    assert xs == [0, 1, 2, 3, 4, 5] and ("smaller" in said) == (not header)


def test_scans_named_by_a_sensors_uptime():
    scans([1234_000_000_000 + number * 10**8 for number in range(4)])
    poses([1233.9, 1234.1, 1234.3, 1234.5, 1234.7], [-1, 1, 3, 5, 7])
    xs, said = mapped()
    assert xs == [0, 1, 2, 3] and "scans: its times fit only in a unit 1,000,000 times smaller" in said


def test_a_window_refuses_times_that_are_no_lidars():
    os.makedirs("velodyne")
    for number in range(4):
        np.ones((2, 4), "f4").tofile(f"velodyne/{number:06}.bin")
    np.savetxt("times.txt", np.arange(4) * 100)
    with pytest.raises(voxcli.DataError, match=r"100 s apart.*time_lag.*since 1970"):
        voxcli.read(".", scan=2, sweeps=1)
    assert voxcli.voxelize(".", voxcli.Grid(1), scan=2, sweeps=1, features="x").features.tolist() == [[2]]
    np.savetxt("times.txt", EPOCH + np.arange(4) * 100)
    assert voxcli.read(".", scan=2, sweeps=2, poses=[np.eye(4)] * 4)["time_lag"].tolist() == [0, 0, 100, 100]


def test_kiss_icp_counts_the_scans_whose_times_it_does_not_know():
    scans(tenths(6))
    poses([f"{number:.4f}" for number in range(6)], range(6))
    xs, said = mapped()
    assert xs == [0, 1, 2, 3, 4, 5] and "taken as frame numbers" in said


def test_times_rounded_to_four_decimals_are_the_scans_own():
    times = [EPOCH + 0.00004 + number * 0.10003 for number in range(5)]
    scans([f"{time:.6f}" for time in times])
    poses([f"{time:.4f}" for time in times], [0, 5, 6, 11, 12])
    assert mapped() == ([0, 5, 6, 11, 12], "")


def test_another_clock():
    scans(tenths(5))
    poses(tenths(5, start=40), range(5))
    xs, said = mapped()
    assert xs == [0, 1, 2, 3, 4] and "another clock" in said
    poses(tenths(9, start=40), range(9))
    with pytest.raises(
        voxcli.DataError, match=r"is outside those of poses\.txt.*no scan of scans has a pose"
    ):
        mapped()


def test_one_pose_for_each_scan_a_little_later():
    scans(tenths(5))
    poses(tenths(5, start=EPOCH + 0.08), range(5))
    assert "+0.080 s from its time" in mapped()[1]


def test_one_pose_for_each_scan_several_scans_later():
    scans(tenths(20))
    poses(tenths(20, start=EPOCH + 0.37), range(20))
    assert "+0.370 s from them at both ends" in refusal()
    poses(tenths(20, start=EPOCH + 0.37)[1:], range(19))
    assert "if its clock is off" in refusal()
    poses(tenths(16, start=EPOCH + 0.37), range(16))
    assert mapped()[0] == [number + 0.3 for number in range(15)]


def test_whole_numbers_that_fit_as_seconds_and_as_frames():
    scans([f"{number / 2:.1f}" for number in range(8)])
    poses(range(8), range(8))
    assert "seconds or frame numbers" in refusal()
    poses(range(8), range(8), "frame x y z qx qy qz qw\n")
    assert mapped()[0] == list(range(8))
    poses(range(8), range(8), "time_s x y z qx qy qz qw\n")
    assert mapped()[0] == [number / 2 for number in range(8)]


@pytest.mark.parametrize(("start", "keys"), [(0, range(30)), (0, range(0, 41, 5)), (EPOCH, range(5))])
def test_whole_numbers_for_only_some_scans(start, keys):
    scans(tenths(41, start))
    poses(keys, keys)
    assert "seconds or frame numbers" in refusal()


def test_whole_seconds_that_last_as_long_as_the_scans():
    scans(tenths(41, start=0))
    poses(range(5), range(0, 50, 10))
    assert mapped() == (list(range(41)), "")


def test_poses_that_are_seconds_apart():
    scans(tenths(91))
    poses(tenths(91)[::30], [0, 30, 60, 90])
    xs, said = mapped()
    assert xs == [0, 30, 60, 90] and "87 of 91 scans" in said and "--max-gap" in said
    assert mapped(max_gap=3) == (list(range(91)), "")
    poses(tenths(91)[::30], [5] * 4)
    assert mapped() == ([5] * 91, "")


def test_times_that_a_spreadsheet_has_rounded():
    scans(tenths(4))
    poses(["1.7E+09"] * 4, range(4))
    xs, said = mapped()
    assert xs == [0, 1, 2, 3] and "spreadsheet" in said
    poses(["1.7E+09"] * 9, range(9))
    with pytest.raises(voxcli.DataError, match="save them with all their digits"):
        mapped()


def test_a_hole_in_the_poses():
    times = [*np.arange(0, 1, 0.05), *np.arange(21, 22, 0.05)]
    scans([f"{EPOCH + time:.3f}" for time in (0.525, 10.0, 21.525)])
    poses([f"{EPOCH + time:.3f}" for time in times], times)
    xs, said = mapped()
    assert xs == [0.525, 21.525] and "a gap of 20.1 s" in said and "--max-gap" in said
    xs, said = mapped(max_gap=1)
    assert xs == [0.525, 21.525] and f"leaves out {EPOCH + 10}.000.npy" in said
    assert mapped(max_gap=30) == ([0.525, 10, 21.525], "")


def test_the_report_and_info_give_the_path(cli):
    scans(tenths(8))
    poses([EPOCH + 0.25, EPOCH + 0.45, EPOCH + 0.65], [0, 2, 6])
    for command in (("voxelize", *SIZE), ("downsample", *SIZE), ("occupancy", *SIZE), ("info",)):
        facts = cli(*command, "scans", "--poses", "poses.txt", "--json").json["trajectory"]
        assert (facts["path_length"], facts["top_speed"]) == pytest.approx((4.5, 20))
        assert (facts["matched"], facts["scans"]) == ("interpolated in time", 4)
        assert facts["scans_without_pose"] == [f"scans/{tenths(8)[number]}.npy" for number in (0, 1, 2, 7)]
        assert "4.5 m long, top speed 20.0 m/s" in cli(*command, "scans", "--poses", "poses.txt").out
    ran = cli("batch", "scans", "--poses", "poses.txt", *SIZE, "-o", "out", "--json")
    assert counts(ran) == (4, 0, 4)
    assert json.loads(ran.out)["trajectories"][0]["path_length"] == pytest.approx(4.5)


def test_info_gives_a_real_drives_path(cli, data):
    rows = np.loadtxt(data / "moving/00/poses.txt")[3:10, 3::4]
    facts = cli("info", data / "moving/00", "--json").json
    camera_path = np.linalg.norm(np.diff(rows, axis=0), axis=1).sum()
    assert (
        facts["trajectory"]["path_length"] == pytest.approx(camera_path, rel=0.01) and not facts["warnings"]
    )


def test_a_speed_that_no_vehicle_has():
    scans(tenths(3))
    poses(tenths(3), [0, 1000, 2000])
    assert "give poses in the points' unit" in refusal()
    scans(tenths(3), [(0, 1, 0), (800, 0, 0)])
    assert "is only 800 m across" in refusal()
    scans(tenths(3), [(0, 1, 0), (30_000, 0, 0)])  # in millimetres too
    assert "10,000 m/s" in mapped()[1]


@pytest.mark.parametrize("timed", [False, True])
def test_a_jump_of_five_kilometres(timed):
    scans(tenths(6) if timed else range(6))
    xs = [0, 1, 2, 5003, 5004, 5005]
    poses(tenths(6) if timed else range(6), xs, "" if timed else "frame x y z qx qy qz qw\n")
    assert "5,001 m" in refusal() and "--frames" in refusal()
    assert mapped(frames="3:")[0] == xs[3:]
    assert "5,001 m" in refusal(frames="2:4")


def test_more_poses_than_numbered_scans():
    scans(range(4))
    np.savetxt("poses.txt", np.tile(np.eye(4)[:3].ravel(), (40, 1)))
    assert "40 poses for 4 scans" in refusal()


def test_a_lidars_poses_beside_a_cameras_calibration():
    os.makedirs("velodyne")
    for number in range(3):
        np.ones((2, 4), "f4").tofile(f"velodyne/{number:06}.bin")
    np.savetxt("poses.txt", [[1, 0, 0, number, 0, 1, 0, 0, 0, 0, 1, 0] for number in range(3)])
    Path("calib.txt").write_text("Tr: 0 -1 0 0 0 0 -1 0 1 0 0 0")
    with pytest.raises(voxcli.DataError, match=r"move along x, as a lidar's do.*--mount 0,0,0"):
        voxcli.read(".", poses="auto")
    assert voxcli.read(".", poses="auto", mount="0,0,0")["x"][::2].tolist() == [1, 2, 3]
    os.rename("poses.txt", "lidar.txt")
    cloud = voxcli.read(".", poses="lidar.txt")
    assert (cloud["x"][::2].tolist(), cloud.warnings) == ([1, 2, 3], ())


@pytest.mark.parametrize("mount", ["0,0,2,0,0,1,0", "-1 0 0 0 0 -1 0 0 0 0 1 2", "mount.txt"])
def test_a_mount(mount):
    Path("mount.txt").write_text("# x y z qx qy qz qw\n0 0 2 0 0 1 0\n")
    scans(tenths(2), [(3, 1, 0)])
    poses(tenths(2), [0, 1])
    cloud = voxcli.read("scans", poses="poses.txt", mount=mount)
    assert [cloud[axis].tolist() for axis in "xyz"] == [[-3, -2], [-1, -1], [2, 2]]


@pytest.mark.parametrize("mount", ["0,0,2,0,0,90", "2 0 0 0 0 2 0 0 0 0 2 0", "0,0,0,0,0,0,0"])
def test_what_is_no_mount(cli, mount):
    ran = cli("voxelize", "scans", *SIZE, "--mount", mount)
    assert ran.status == 2 and "X,Y,Z,QX,QY,QZ,QW" in ran.err


def test_missed_returns(cli):
    scans(tenths(3), [(5, 1, 0), (0, 0, 0), (0, 0, 0)])
    poses(tenths(3), range(3))
    job = ("scans", *SIZE, "--poses", "poses.txt")
    for command in (("voxelize",), ("downsample",), ("occupancy",), ("voxelize", "--memory-limit", "100G")):
        report = cli(*command, *job, "--json").json
        assert (report["dropped"]["missed_returns"], report["voxels"], report["warnings"]) == (6, 3, [])
    assert cli("voxelize", f"scans/{tenths(1)[0]}.npy", *SIZE, "--json").json["points_kept"] == 3
    exact = cli("voxelize", *job, "--max-points", 5, "--json").json
    assert exact["points_kept"] == 9 and "--min-range" in exact["warnings"][0]


def test_names_with_eight_decimals_are_taken_as_they_are():
    scans(["500.51234567", "500.61334567", "500.71134567"])
    poses([500, 502, 504], [0, 2, 4])
    assert mapped()[0] == [0.5123, 0.6133, 0.7113]


def test_a_few_scans_of_a_long_drive_keep_their_unit():
    scans(tenths(6, start=0))
    poses(times := np.arange(1500) * 0.3, 10 * times)
    assert mapped() == ([0, 1, 2, 3, 4, 5], "")


@pytest.mark.parametrize(
    ("count", "frames", "xs"), [(5, None, range(5)), (5, "2:", range(5)), (7, None, range(7))]
)
def test_kiss_icps_count_for_some_scans_of_a_sequence(count, frames, xs):
    scans(tenths(7, start=0))
    poses([f"{number:.4f}" for number in range(count)], range(count))
    assert mapped(frames=frames)[0] == list(xs)


@pytest.mark.parametrize("decimals", [1, 2])
def test_times_rounded_to_a_spreadsheets_format(decimals):
    times = [EPOCH + 0.0133 + number * 0.1013 for number in range(6)]
    scans([f"{time:.6f}" for time in times])
    poses([f"{time:.{decimals}f}" for time in times], range(6))
    xs, said = mapped()
    assert xs == [0, 1, 2, 3, 4, 5] and "its own row" in said


def test_poses_that_differ_at_one_time():
    scans(tenths(3))
    poses([time for time in tenths(9) for _ in range(2)], [0, 3] * 9)
    assert "9 poses have the time of another" in refusal()


def test_frames_that_count_from_one():
    scans(range(4))
    poses(range(1, 5), range(4), "id x y z qx qy qz qw\n")
    xs, said = mapped()
    assert xs == [0, 1, 2, 3] and "counts from 1 and the scans from 0" in said


def test_one_row_for_each_scan_of_an_excerpt():
    scans(range(3, 7))
    np.savetxt("poses.txt", [[1, 0, 0, x, 0, 1, 0, 0, 0, 0, 1, 0] for x in range(4)])
    xs, said = mapped()
    assert xs == [0, 1, 2, 3] and "paired in order" in said


def test_frame_numbers_for_scans_that_have_none():
    scans(["scan_5", "scan_6"])
    poses(range(9), range(9), "frame x y z qx qy qz qw\n")
    assert "they count from 0" in mapped()[1]
