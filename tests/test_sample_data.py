import subprocess
import sys

import numpy as np
import plyfile
import pytest
from support import SAMPLES

import voxcli

FILES = ("street.bin", "street.label", "room.ply")


def street(folder=SAMPLES):
    return np.fromfile(folder / "street.bin", "<f4").reshape(-1, 4), np.fromfile(
        folder / "street.label", "<u4"
    )


def test_the_samples_are_small():
    assert sum((SAMPLES / name).stat().st_size for name in FILES) < 3_000_000


@pytest.mark.slow
def test_the_script_makes_the_committed_files(tmp_path):
    subprocess.run([sys.executable, SAMPLES / "generate.py", tmp_path], check=True)
    # Another maths library may round a point to the next step.
    np.testing.assert_allclose(street(tmp_path)[0], street()[0], atol=0.011)
    np.testing.assert_array_equal(street(tmp_path)[1], street()[1])
    for name in ("drive/velodyne/000007.bin", "drive/labels/000007.label"):
        made, kept = (np.fromfile(folder / name, "<f4") for folder in (tmp_path, SAMPLES))
        np.testing.assert_allclose(made, kept, atol=0.0011)
    np.testing.assert_allclose(*(np.loadtxt(folder / "drive/poses.txt") for folder in (tmp_path, SAMPLES)))
    made, kept = (plyfile.PlyData.read(folder / "room.ply")["vertex"].data for folder in (tmp_path, SAMPLES))
    for name in kept.dtype.names:
        np.testing.assert_allclose(made[name], kept[name], atol=0.0011)
    for name in ("shapes/knot.ply", "shapes/vase.obj"):
        made, kept = (voxcli.read(folder / name).table("xyz", float) for folder in (tmp_path, SAMPLES))
        np.testing.assert_allclose(made, kept, atol=0.00011)


def test_the_street_is_laid_out_as_kitti_is():
    points, labels = street()
    millimetres = points[:, :3].astype(np.float64) * 1000
    assert np.abs(millimetres - millimetres.round()).max() < 0.01
    assert 0 <= points[:, 3].min() < points[:, 3].max() <= 1
    assert len(labels) == len(points)
    assert set((labels & 0xFFFF).tolist()) == {10, 30, 40, 48, 50, 51, 60, 70, 71, 80, 81}
    assert np.abs(points[labels == 40, 2] + 1.73).max() < 0.05  # the road lies below the sensor
    assert (labels[labels & 0xFFFF == 10] >> 16).all()  # every car is an instance


def test_the_room_is_a_binary_coloured_ply():
    room = plyfile.PlyData.read(SAMPLES / "room.ply")
    assert not room.text
    assert room["vertex"].data.dtype.names == ("x", "y", "z", "red", "green", "blue")
    np.testing.assert_allclose([np.ptp(room["vertex"][axis]) for axis in "xyz"], (5, 4, 2.5), atol=0.03)
