"""Batches that the second release made from recordings and side files must resume with no needless work.

stored_inputs.py has the inputs and the commands. Only the command is used here.
"""

import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from batches import counts, manifest, outputs
from stored_inputs import BATCHES, STORED, write_inputs
from support import assert_same_bits

import voxcli

LABELS = "drive/labels/00000{}.label".format
SCAN = "drive/velodyne/00000{}.bin".format

# For each batch: how many samples it has, and how many of them are made again when a file changes.
EXPECTED = {
    "window": (
        3,
        {SCAN(0): 2, LABELS(2): 2, "drive/poses.txt": 3, "drive/times.txt": 3, "drive/calib.txt": 3},
    ),
    "window-frames": (2, {SCAN(1): 0, SCAN(2): 1, SCAN(0): 2}),
    "window-poses-file": (2, {SCAN(1): 1, "lidar-poses.txt": 2, "drive/poses.txt": 0}),
    "window-calib": (1, {LABELS(1): 1, SCAN(2): 0, "drive/calib.txt": 1}),
    "posed-every": (2, {SCAN(1): 0, LABELS(2): 1, "drive/poses.txt": 2}),
    "sequence": (3, {LABELS(1): 1, "drive/poses.txt": 0}),
    "side-files": (1, {"shift.txt": 1, "classes.yaml": 1, "beside/five.label": 1}),
    "config": (1, {"five.toml": 0, "five.bin": 1}),
    "camera-auto": (1, {"kitti/training/calib/000000.txt": 1, "kitti/training/image_2/000000.png": 1}),
    "camera-file": (1, {"kitti/training/calib/000000.txt": 1, "kitti/training/image_2/000000.png": 0}),
    "model-kitti": (1, {"kitti/training/calib/000000.txt": 1}),
    "model-infos": (1, {"nuscenes/infos.pkl": 1, "nuscenes/sweeps/LIDAR_TOP/sweep.pcd.bin": 1}),
    "model-labels": (1, {LABELS(0): 1, LABELS(1): 0}),
    "labels-beside": (2, {"beside/five.label": 1}),
    "labels-apart": (1, {"apart/labels/five.label": 1}),
    "occupancy": (1, {SCAN(2): 1, LABELS(2): 1}),
    "occupancy-semantickitti": (2, {SCAN(1): 1, "drive/poses.txt": 2}),
    "scene": (1, {"scenes/room/color.npy": 1, "scenes/room/segment20.npy": 1}),
    "feather": (1, {"tables/five.feather": 1}),
    "feather-log": (2, {"log/city_SE3_egovehicle.feather": 2}),
    "bag": (2, {"drive.mcap": 2}),
    "bag-window": (2, {"drive.mcap": 2}),
}
OUTDATED = {"config"}  # it had its labels among its features


@pytest.fixture(params=BATCHES)
def name(request, cli):
    """A batch's name. Its inputs are in the working folder, and its stored outputs in `out`."""
    for start, library in {"feather": "pyarrow", "bag": "rosbags"}.items():
        if request.param.startswith(start):
            pytest.importorskip(library)
    write_inputs()
    shutil.copytree(STORED / "batches-2" / request.param, "out")
    for row in manifest("out"):
        first = Path("out", row["output"])
        suffixes = (".bin", ".label", ".invalid") if first.suffix == ".bin" else (first.suffix,)
        for suffix, stamp in zip(suffixes, row["output_stamp"].split("+"), strict=True):
            os.utime(first.with_suffix(suffix), ns=(int(stamp.partition(":")[2]),) * 2)  # git keeps no times
    return request.param


def batch(cli, name, folder="out"):
    return counts(cli("batch", *BATCHES[name].split(), "-o", folder, "--jobs", 1, "--json"))


def on_disk():
    times = {file: Path("out", file).stat().st_mtime_ns for file in outputs("out")}
    return outputs("out"), times, manifest("out")


def test_every_stored_batch_is_checked():
    assert {folder.name for folder in (STORED / "batches-2").iterdir()} == set(BATCHES) == set(EXPECTED)


def test_a_batch_resumes_and_rewrites_nothing(cli, name):
    if name == "scene" and os.stat("scenes/room").st_size != 4096:
        pytest.skip("inapplicable: the stored stamp holds the size that a folder has on ext4")
    if name in OUTDATED:
        assert batch(cli, name) == (1, 0, 0)
        assert voxcli.load("out/five.npz").meta["fields"] == ["x", "y", "z"]
    before = on_disk()
    assert batch(cli, name) == (0, EXPECTED[name][0], 0)
    assert on_disk() == before


@pytest.mark.slow
def test_a_changed_file_is_noticed_by_the_samples_that_hold_it(cli, name):
    samples, changes = EXPECTED[name]
    if name in OUTDATED:
        batch(cli, name)
    for file, done in changes.items():
        os.utime(file, (1_600_000_000,) * 2)
        assert batch(cli, name) == (done, samples - done, 0), file


@pytest.mark.parametrize("name", sorted(BATCHES.keys() - OUTDATED), indirect=True)
@pytest.mark.slow
def test_the_same_command_still_gives_the_stored_outputs(cli, name):
    assert batch(cli, name, "new") == (EXPECTED[name][0], 0, 0)
    old, new = outputs("out"), outputs("new")
    assert old.keys() == new.keys()
    for file in old:
        if not file.endswith(".npz"):
            assert new[file] == old[file], file
            continue
        # Zip headers differ between versions of Python.
        with np.load(Path("out", file)) as expected, np.load(Path("new", file)) as actual:
            assert actual.files == expected.files
            metas = [json.loads(str(one["meta"])) for one in (actual, expected)]
            for meta, key in itertools.product(metas, ("format_version", "free_seen_through", "freed")):
                meta.pop(key, None)
            assert metas[0] == metas[1]
            for array in set(expected.files) - {"meta"}:
                assert_same_bits(actual[array], expected[array])
