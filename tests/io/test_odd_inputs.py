"""Inputs that are valid but other than they seem, and those that need a clear refusal."""

import os
import shutil
import sys

import numpy as np
import pytest
from support import assert_same_bits

import voxcli

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder

POINTS = np.random.default_rng(0).uniform(-9, 9, (300, 4)).astype(np.float32)


def test_a_scannetpp_scene_is_labelled_by_its_first_column(every_strategy):
    os.mkdir("scene")
    np.save("scene/coord.npy", np.float32([[0.5, 0, 0], [1.5, 0, 0]]))
    np.save("scene/segment.npy", np.int16([[4, 9, -1], [-1, 8, 7]]))
    np.save("scene/instance.npy", np.int16([[1, 2, 3], [5, 6, 7]]))
    every_strategy("voxelize", "scene", "--voxel-size", 1)
    result = voxcli.load("out/a.npz")
    assert (result.labels.tolist(), result.meta["fields"]) == ([4, -1], ["x", "y", "z"])
    for field, labels in (("instance", [1, 5]), ("segment_1", [9, 8])):
        assert voxcli.voxelize("scene", voxcli.Grid(1), labels=field).labels.tolist() == labels


def test_an_empty_file_with_other_fields_adds_no_points(every_strategy):
    voxcli.write(POINTS[:0, :3], "empty.pcd")
    voxcli.write(POINTS, "full.pcd")
    every_strategy("downsample", "empty.pcd", "full.pcd", "empty.pcd", "--voxel-size", 1e-3, output="a.pcd")
    assert_same_bits(np.sort(voxcli.read("out/a.pcd")["intensity"]), np.sort(POINTS[:, 3]))


def test_an_npz_that_is_named_npy(cli):
    np.savez("m.npz", np.eye(4))
    POINTS.tofile("a.bin")
    os.mkdir("scene")
    for path in ("m.npy", "scene/coord.npy"):
        shutil.copy("m.npz", path)
    for arguments in (("a.bin", "--transform", "m.npy"), ("scene",)):
        assert ".npy: is an .npz archive" in cli("voxelize", *arguments, "--voxel-size", 1).err


@pytest.mark.parametrize(
    "command",
    [
        "info - --format bin",
        "voxelize - --format bin --voxel-size 1",
        "voxelize - --format bin --voxel-size 1 --memory-limit 100G",
        "occupancy - --format bin --voxel-size 1",
        "batch --files-from - --voxel-size 1 -o out",
    ],
)
def test_standard_input_that_is_closed(cli, monkeypatch, command):
    monkeypatch.setattr(sys, "stdin", None)  # as Python leaves it then
    ran = cli(*command.split())
    assert ran.status == 1 and "standard input: cannot be read (it is closed)" in ran.err


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("name", ["強度", "höhe", "a\\u5f37 'b"])
def test_an_npy_keeps_a_name_in_any_script(tmp_path, name):
    records = np.ones(2, [("x", "f4"), ("y", "f4"), ("z", "f4"), (name, "u2")])
    np.save(tmp_path / "a.npy", records)
    np.savez(tmp_path / "a.npz", points=records)
    for path in ("a.npy", "a.npz"):
        cloud = voxcli.read(tmp_path / path)
        assert cloud.names == records.dtype.names
    voxcli.write(cloud, tmp_path / "b.npy")
    assert np.load(tmp_path / "b.npy").dtype == records.dtype
