"""Poses as SLAM tools, datasets and spreadsheets write them."""

import os
from pathlib import Path

import numpy as np
import pytest

import voxcli
from voxcli.sources.poses.files import read_poses

COUNT = 5
TIMES = 1_700_000_000 * 10**9 + np.arange(COUNT) * 100_000_123
SHIFTS = np.array([[1.5 * row, 0.25 * row, -0.5] for row in range(COUNT)])
ANGLES = np.array([[0.1 + 0.02 * row, -0.3, 0.7 - 0.1 * row] for row in range(COUNT)])


def about(axis, angle):
    first, second = (axis + 1) % 3, (axis + 2) % 3
    turn = np.eye(3)
    turn[[first, second], [first, second]] = np.cos(angle)
    turn[second, first], turn[first, second] = np.sin(angle), -np.sin(angle)
    return turn


TURNS = np.array([about(2, yaw) @ about(1, pitch) @ about(0, roll) for roll, pitch, yaw in ANGLES])
MATRICES = np.concatenate([TURNS, SHIFTS[:, :, None]], axis=2).reshape(COUNT, 12)
W = np.sqrt(1 + np.trace(TURNS, axis1=1, axis2=2))[:, None] / 2
XYZ = (TURNS - TURNS.transpose(0, 2, 1))[:, [2, 0, 1], [1, 2, 0]] / (4 * W)
VECTORS = XYZ / np.linalg.norm(XYZ, axis=1, keepdims=True) * 2 * np.arccos(W)
SECONDS = [f"{one // 10**9}.{one % 10**9:09}" for one in TIMES]
ZEROS, GRAVITY = np.zeros((COUNT, 3)), [[0, 0, -9.809]] * COUNT


def table(header, separator, *columns):
    rows = (
        separator.join(str(cell) for column in columns for cell in np.ravel(column[row]).tolist())
        for row in range(COUNT)
    )
    return "\n".join(filter(None, (header, *rows))) + "\n"


ROS = ",".join(
    f"field.pose.pose.{name}"
    for name in [*map("position.{}".format, "xyz"), *map("orientation.{}".format, "xyzw")]
)
EUROC = (
    "#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z "
    "[], v_RS_R_x [m s^-1], v_RS_R_y [m s^-1], v_RS_R_z [m s^-1]"
)
TIMED = {
    "TUM": table("# ground truth\n# timestamp tx ty tz qx qy qz qw", " ", SECONDS, SHIFTS, XYZ, W),
    "GLIM": table("", " ", SECONDS, SHIFTS, XYZ, W),
    "EuRoC": table(EUROC, ",", TIMES, SHIFTS, W, XYZ, SHIFTS * 9),
    "OpenVINS": table("# timestamp(s) tx ty tz qx qy qz qw Pr11 Pr12", " ", SECONDS, SHIFTS, XYZ, W, W, W),
    "OpenVINS, converted": table(
        "# timestamp(s) tx ty tz qx qy qz qw Pr11 Pr12", " ", SECONDS, SHIFTS, XYZ, W
    ),
    "OpenVINS' state": table("# timestamp(s) q p v bg ba", " ", SECONDS, XYZ, W, SHIFTS, ZEROS, ZEROS, ZEROS),
    "MulRan": table("", ",", TIMES, MATRICES),
    "rot_w": table("time,x,y,z,rot_w,rot_x,rot_y,rot_z", ",", SECONDS, SHIFTS, W, XYZ),
    "axis first": table("Time;X Pos;Y Pos;Z Pos;W Quat;X Quat;Y Quat;Z Quat", ";", SECONDS, SHIFTS, W, XYZ),
    "bare axes": table("time,x,y,z,x,y,z,w", ",", SECONDS, SHIFTS, XYZ, W),
    "a sentence": table("# the path of our robot in the hall", " ", SECONDS, SHIFTS, XYZ, W),
    "units": table("t,x,y,z,roll,pitch,yaw\nns,m,m,m,deg,deg,deg", ",", TIMES, SHIFTS, np.degrees(ANGLES)),
    "two halves": table("#sec,nsec,x,y,z,qx,qy,qz,qw", ",", TIMES // 10**9, TIMES % 10**9, SHIFTS, XYZ, W),
    "rostopic": table(
        f"%time,field.header.seq,field.header.stamp,field.header.frame_id,{ROS}",
        *(",", TIMES + 10**8, range(COUNT), TIMES, ["odom"] * COUNT, SHIFTS, XYZ, W),
    ),
    "pandas": table(",t,x,y,z,qx,qy,qz,qw", ",", range(COUNT), SECONDS, SHIFTS, XYZ, W),
    "pandas, unnamed": table(",0,1,2,3,4,5,6,7", ",", range(COUNT), SECONDS, SHIFTS, XYZ, W),
    "no name for the time": table("# x y z qx qy qz qw", " ", SECONDS, SHIFTS, XYZ, W),
    "R": table("t x y z qx qy qz qw", " ", range(1, COUNT + 1), SECONDS, SHIFTS, XYZ, W),
    "row numbers": table("", ",", range(COUNT), SECONDS, SHIFTS, XYZ, W),
    "empty cells": table(
        "sats,t,note,x,y,z,qx,qy,qz,qw", ",", ["7", "", "7", "", "7"], SECONDS, [""] * COUNT, SHIFTS, XYZ, W
    ),
    "mixed units": table(
        "t,x,y,z,roll_rad,pitch_rad,yaw_deg", ",", SECONDS, SHIFTS, ANGLES * [1, 1, 180 / np.pi]
    ),
    "dates": table(
        "time,x,y,z,qx,qy,qz,qw", ",", [f"{one}Z" for one in TIMES.astype("M8[ns]")], SHIFTS, XYZ, W
    ),
    "named entries": table("stamp tx ty tz r11 r12 r13 r21 r22 r23 r31 r32 r33", " ", SECONDS, SHIFTS, TURNS),
}


def cells_of(text):
    return [
        line.replace(", ", ",").split("," if "," in line else ";" if ";" in line else " ")
        for line in text.splitlines()
    ]


def in_german(text):
    def cell(one):
        return one.replace(".", ",") if one.lstrip("-")[:1].isdigit() and ":" not in one else one

    return "\ufeffFahrt 7;;\r\n;;\r\n" + "".join(";".join(map(cell, row)) + "\r\n" for row in cells_of(text))


def padded(text):
    widest = max(map(len, rows := cells_of(text)))
    return "".join(",".join(row + [""] * (widest + 1 - len(row))) + "\r\n" for row in [*rows, []])


SAVED = {
    "as written": str,
    "with decimal commas": in_german,
    "padded": padded,
    "with tabs": lambda text: "".join("\t".join(row) + "\n" for row in cells_of(text)),
    "quoted": lambda text: "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in cells_of(text)),
    "in one column": lambda text: "".join(f'"{line}"\r\n' for line in text.splitlines()),
}


def read(tmp_path, text, name="poses.txt"):
    (tmp_path / name).write_bytes(text.encode())
    return read_poses(str(tmp_path / name))


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", TIMED)
def test_timed_forms(tmp_path, form, saved):
    poses = read(tmp_path, SAVED[saved](TIMED[form]))
    np.testing.assert_allclose(poses.matrices, MATRICES, atol=1e-12)
    assert (poses.times, poses.warnings) == (TIMES.tolist(), ())


@pytest.mark.parametrize("log", ["pos_log", "mat_out"])
def test_fast_lios_logs_count_from_its_first_scan(cli, log):
    since = np.arange(COUNT) / 10 + 0.2
    rest = (VECTORS, SHIFTS, ZEROS, SHIFTS) if log == "pos_log" else (ANGLES * 57.3, SHIFTS, ZEROS, SHIFTS)
    count = [[9]] * COUNT if log == "mat_out" else [[]] * COUNT
    Path("log.txt").write_text(table("", " ", since.round(1), *rest, ZEROS, ZEROS, ZEROS, GRAVITY, count))
    os.mkdir("scans")
    for number in range(COUNT + 2):
        np.save(f"scans/1700000000.{number}0.npy", [[1.0, 2, 3]])
    with pytest.raises(voxcli.DataError, match=r"poses of an IMU.*--mount"):
        voxcli.read("scans", poses="log.txt")
    cloud = voxcli.read("scans", poses="log.txt", mount="0,0,0")
    np.testing.assert_allclose(np.column_stack([cloud[axis] for axis in "xyz"]), TURNS @ [1, 2, 3] + SHIFTS)
    assert "2 of 7 scans" in " ".join(cloud.warnings)
    np.save("scans/1700000000.70.npy", [[1.0, 2, 3]])  # now it may have missed the first scan or the last
    with pytest.raises(voxcli.DataError, match="fit 2 of the scans"):
        voxcli.read("scans", poses="log.txt", mount="0,0,0")


def test_fast_lios_first_scan_is_found_by_the_scans_own_unevenness(cli):
    times = np.arange(COUNT + 5) / 2 + np.random.default_rng(0).integers(0, 900, COUNT + 5) / 1e6
    # It missed two scans, and took two to settle. It prints six digits.
    since = np.float64([f"{time:.6g}" for time in times[4 : COUNT + 4] - times[2]])
    rest = (VECTORS, SHIFTS, ZEROS, SHIFTS, ZEROS, ZEROS, ZEROS, GRAVITY)
    Path("log.txt").write_text(table("", " ", since, *rest))
    os.mkdir("scans")
    paths = [f"scans/{1700000000 + time:.6f}.npy" for time in times]
    for number, path in enumerate(paths):
        np.save(path, [[number, 2.0, 3]])
    cloud = voxcli.read("scans", poses="log.txt", mount="0,0,0")
    expected = [turn @ [row + 4, 2, 3] + SHIFTS[row] for row, turn in enumerate(TURNS)]
    np.testing.assert_allclose(np.column_stack([cloud[axis] for axis in "xyz"]), expected, atol=1e-4)
    with pytest.raises(voxcli.DataError, match=r"fit none.*whole recording"):
        voxcli.read(paths[3:], poses="log.txt", mount="0,0,0")


def test_lio_sams_key_poses(tmp_path):
    pypcd4 = pytest.importorskip("pypcd4")
    names, values = (
        ("x", "y", "z", "intensity", "roll", "pitch", "yaw", "time"),
        (SHIFTS, W, ANGLES, TIMES / 1e9),
    )
    cloud = pypcd4.PointCloud.from_points(np.column_stack(values), names, [np.float32] * 7 + [np.float64])
    cloud.save(tmp_path / "transformations.pcd")
    poses = read_poses(str(tmp_path / "transformations.pcd"))
    np.testing.assert_allclose(poses.matrices, MATRICES, atol=1e-6)
    assert np.abs(poses.times - TIMES).max() < 300 and not poses.warnings


def test_feather_with_arrows_timestamps(tmp_path):
    pyarrow, feather = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.feather")
    columns = dict(
        zip(
            ("qw", "qx", "qy", "qz", "tx_m", "ty_m", "tz_m"),
            np.hstack([W, XYZ, SHIFTS]).T.copy(),
            strict=True,
        )
    )
    times = pyarrow.array(TIMES // 1000, pyarrow.timestamp("us", "UTC"))
    feather.write_feather(pyarrow.table({"timestamp_ns": times, **columns}), tmp_path / "a.feather")
    poses = read_poses(str(tmp_path / "a.feather"))
    np.testing.assert_allclose(poses.matrices, MATRICES, atol=1e-12)
    assert poses.times == (TIMES // 1000 * 1000).tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("zeit,ost,nord,hoch,a,b,c,d", ",", SECONDS, SHIFTS, W, XYZ), "not known as a pose's"),
        (table("# t x y z q0 q1 q2 q3", " ", SECONDS, SHIFTS, W, XYZ), "not known as a pose's"),
        (table("t,lat,lon,alt,qx,qy,qz,qw", ",", SECONDS, SHIFTS, XYZ, W), "not known as a pose's"),
        (table("t,x,y,z,w,x,y,z", ",", SECONDS, SHIFTS, W, XYZ), "not known as a pose's"),
        (table("", " ", SHIFTS, XYZ, W), "rows of 7 numbers with no names"),
        ("#REF!" + TIMED["MulRan"][19:], "line 1 is not a pose"),
        (TIMED["EuRoC"].replace(",-0.5,", ",,"), "is not finite"),
        (TIMED["TUM"][:-60], "line 7 is not a pose"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(tmp_path, text, message):
    with pytest.raises(voxcli.DataError, match=f"poses.txt: .*{message}"):
        read(tmp_path, text)


def test_units_that_are_missing_or_odd_are_refused(tmp_path):
    with pytest.raises(voxcli.DataError, match="positions are in mm"):
        read(tmp_path, table("x_mm,y_mm,z_mm,qx,qy,qz,qw", ",", SHIFTS, XYZ, W))
    with pytest.raises(voxcli.DataError, match="angles have no unit"):
        read(tmp_path, table("x,y,z,roll,pitch,yaw", ",", SHIFTS, ANGLES))
    poses = read(tmp_path, table("x,y,z,roll_deg,pitch_deg,yaw_deg", ",", SHIFTS, np.degrees(ANGLES)))
    np.testing.assert_allclose(poses.matrices, MATRICES, atol=1e-12)


def test_one_clock_has_one_unit(tmp_path):
    uptime = 10**11 + (np.arange(COUNT) - 2) * 100
    assert np.diff(read(tmp_path, table("", ",", uptime, MATRICES)).times).tolist() == [10**8] * 4


def test_kitti_360s_frames_and_calibration(cli):
    camera_on_imu, camera_on_lidar = np.eye(4), np.eye(4)
    camera_on_imu[:3], camera_on_lidar[:3] = MATRICES[[1, 3]].reshape(2, 3, 4)
    scans, poses = "data_3d_raw/drive/velodyne_points/data", "data_poses/drive/poses.txt"
    for folder in (scans, "data_poses/drive", "calibration"):
        os.makedirs(folder)
    for number in range(8):
        np.save(f"{scans}/{number:010}.npy", [[number, 2.0, 3]])
    frames = [1, 2, 4, 5, 7]
    Path(poses).write_text(table("", " ", frames, MATRICES))
    with pytest.raises(voxcli.DataError, match="--mount"):
        voxcli.read(scans, poses=poses)
    Path("calibration/calib_cam_to_pose.txt").write_text("image_00: " + " ".join(map(str, MATRICES[1])))
    Path("calibration/calib_cam_to_velo.txt").write_text(" ".join(map(str, MATRICES[3])))
    cloud = voxcli.read([f"{scans}/{name}" for name in sorted(os.listdir(scans))], poses=poses)
    mount = camera_on_imu @ np.linalg.inv(camera_on_lidar)
    expected = [
        one.reshape(3, 4) @ mount @ [frame, 2, 3, 1] for frame, one in zip(frames, MATRICES, strict=True)
    ]
    np.testing.assert_allclose(np.column_stack([cloud[axis] for axis in "xyz"]), expected)
    (warning,) = cloud.warnings
    assert "3 of 8 scans have no pose" in warning and "0000000006.npy" in warning


@pytest.mark.parametrize(
    ("name", "separator", "order"), [("euroc.csv", ",", [4, 5, 6, 7]), ("openvins.txt", None, [7, 4, 5, 6])]
)
def test_real_trajectories(data, name, separator, order):
    rows, poses = (
        np.loadtxt(data / "poses" / name, delimiter=separator),
        read_poses(str(data / "poses" / name)),
    )
    np.testing.assert_allclose(np.divide(poses.times, 1 if separator else 1e9), rows[:, 0], rtol=1e-15)
    for row, pose in zip(rows, poses.matrices.reshape(-1, 3, 4), strict=True):
        w, *axis = row[order] / np.linalg.norm(row[order])
        turned = [one + 2 * np.cross(axis, np.cross(axis, one) + w * one) for one in np.eye(3)]
        np.testing.assert_allclose(pose, np.column_stack([*turned, row[1:4]]), atol=1e-12)


def test_which_columns_are_the_clock(tmp_path):
    def of(header, *columns):
        return read(tmp_path, table(f"{header},x,y,z,qx,qy,qz,qw", ",", *columns, SHIFTS, XYZ, W))

    poses = of("epoch", SECONDS)
    assert poses.times == TIMES.tolist() and "epoch, is taken as the time" in poses.warnings[0].cause
    poses = of("frame,processing_time", range(COUNT), [0.3, 0.1, 0.2, 0.5, 0.4])
    assert (poses.times, poses.numbers) == (None, list(range(COUNT)))
    poses = of("frame,sec,usec", range(7, 12), TIMES // 10**9, TIMES % 10**9 // 1000)
    assert (poses.times, poses.numbers) == ((TIMES // 1000 * 1000).tolist(), list(range(7, 12)))
    poses = of("timestamp [ns]", SECONDS)
    assert poses.times == TIMES.tolist() and "seconds since 1970" in poses.warnings[0].cause
