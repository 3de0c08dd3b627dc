import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from batches import counts, outputs
from PIL import Image
from support import SAMPLES

import voxcli


def planned(cli, folder):
    report = cli("batch", folder, "-o", "out", "--voxel-size", 1, "--dry-run", "--json").json
    assert not report["warnings"]
    return [os.path.relpath(row["output"], "out") for row in report["planned"]]


def write_scene(folder):
    os.makedirs(folder)
    arrays = {
        "coord": np.float32([[0.5, 0, 0], [0.6, 0, 0], [3, 0, 0]]),
        "color": np.uint8([[10, 20, 30]] * 3),
        "normal": np.float32([[0, 0, 1]] * 3),
        "segment20": np.int16([4, 4, -1]),
        "segment200": np.int16([44, 44, 7]),
    }
    for name, array in arrays.items():
        np.save(f"{folder}/{name}.npy", array)


def test_a_batch_takes_only_a_datasets_scans(cli):
    shutil.copytree(SAMPLES / "drive", "data/sequences/00")
    write_scene("data/train/scene0000_00")
    for name in (
        "sequences/00/voxels/000000.bin",
        "training/velodyne/7.bin",
        "training/velodyne_reduced/7.bin",
        "training/calib/7.txt",
        "other/a.bin",
    ):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_bytes(bytes(64))
    scans = [f"sequences/00/velodyne/{number:06}.npz" for number in range(8)]
    assert planned(cli, "data") == [
        "other/a.npz",
        *scans,
        "train/scene0000_00.npz",
        "training/velodyne/7.npz",
    ]
    assert planned(cli, "data/train/scene0000_00") == ["scene0000_00.npz"]


def test_a_pointcept_scene(cli):
    write_scene("scenes/room")
    result = voxcli.voxelize("scenes/room", voxcli.Grid(1))
    assert result.meta["fields"] == ["x", "y", "z", "red", "green", "blue", "nx", "ny", "nz"]
    assert (result.labels.tolist(), result.features[0, 3]) == ([4, -1], 20)
    assert voxcli.voxelize("scenes/room", voxcli.Grid(1), labels="segment200").labels.tolist() == [44, 7]
    command = ("batch", "scenes", "-o", "out", "--voxel-size", 1, "--json")
    assert counts(cli(*command)) == (1, 0, 0) and voxcli.load("out/room.npz").labels.tolist() == [4, -1]
    np.save("scenes/room/color.npy", np.zeros((2, 3)))
    ran = cli(*command)
    assert counts(ran) == (0, 0, 1) and "color.npy: has shape [2, 3]" in ran.err


def test_a_kitti_object_folder_finds_calibrations_and_image_sizes(cli, data):
    shutil.copytree(data / "kitti/calib", "training/calib")
    for folder in ("velodyne", "image_2"):
        os.mkdir(f"training/{folder}")
    for name, size in (("000000", (1224, 370)), ("000001", (1242, 375))):
        shutil.copy(data / f"lidar/kitti_{name}.bin", f"training/velodyne/{name}.bin")
        Image.new("L", size).save(f"training/image_2/{name}.png")
    asked = ("--voxel-size", 1, "--camera-view", "auto", "--json")
    assert cli("voxelize", "training", "--scan", 1, *asked).json["points_kept"] == 18_619
    assert cli("batch", "training", "-o", "out", *asked).json["points_kept"] == 20_259 + 18_619
    assert cli("survey", "training", *asked).json["grids"][0]["dropped"]["camera_view"] == 235_652 - 38_878
    os.remove("training/image_2/000000.png")
    ran = cli("batch", "training", "-o", "out", *asked)
    assert counts(ran) == (0, 1, 1) and "give --image-size" in ran.err
    assert "use voxcli batch" in cli("voxelize", "training", *asked).err


def test_an_argoverse_log(cli, data):
    feather = pytest.importorskip("pyarrow.feather")
    log, first, second = data / "argoverse", 315966265259836000, 315966265360032000
    assert planned(cli, log) == [f"sensors/lidar/{first}.npz", f"sensors/lidar/{second}.npz"]
    sweep = feather.read_table(log / f"sensors/lidar/{second}.feather")
    xyz = np.column_stack([sweep[axis].to_numpy() for axis in "xyz"]).astype(float)
    mounts = np.where(
        sweep["laser_number"].to_numpy()[:, None] < 32, (1.35018, 0, 1.64042), (1.346761, 0.004567, 1.525496)
    )
    near = voxcli.read(log, scan=1, max_range=10)
    assert len(near) == (np.linalg.norm(xyz - mounts, axis=1) <= 10).sum()

    (row,) = [
        row
        for row in feather.read_table(log / "city_SE3_egovehicle.feather").to_pylist()
        if row["timestamp_ns"] == second
    ]
    axis = np.array([row["qx"], row["qy"], row["qz"]])
    turned = xyz + 2 * np.cross(axis, np.cross(axis, xyz) + row["qw"] * xyz)
    placed = voxcli.read(log, scan=second, poses="auto")
    np.testing.assert_allclose(placed["y"], turned[:, 1] + row["ty_m"], atol=1e-8)
    assert voxcli.read(log, scan=1, sweeps=2)["time_lag"][-1] == np.float32((second - first) / 1e9)


def test_a_batch_among_its_outputs(cli):
    os.mkdir("d")
    for name in "ab":
        shutil.copy(SAMPLES / "drive/velodyne/000000.bin", f"d/{name}.bin")
    thin = ("batch", "d", "--to", "ply", "--voxel-size", 1, "--json", "-o")
    assert counts(cli(*thin, "d/o1")) == (2, 0, 0)
    assert counts(cli(*thin, "d/o2")) == (2, 0, 0) and sorted(outputs("d/o2")) == ["a.ply", "b.ply"]
    assert counts(cli(*thin, "d")) == (2, 0, 0)
    Path("d/manifest.jsonl").write_text("")  # as Ctrl-C leaves it between an output and its row
    Path("d/b.ply").write_bytes(b"somebody's own")
    assert counts(cli(*thin, "d", "--overwrite")) == (1, 0, 1)
    assert Path("d/b.ply").read_bytes() == b"somebody's own"


def test_a_link_to_itself_fails_alone(cli):
    os.mkdir("d")
    shutil.copy(SAMPLES / "drive/velodyne/000000.bin", "d/a.bin")
    os.symlink("loop.bin", "d/loop.bin")
    assert counts(cli("batch", "d", "-o", "out", "--voxel-size", 1, "--json")) == (1, 0, 1)
