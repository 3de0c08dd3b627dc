"""Every command and call finds the same samples, and sees the files as they are now."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from batches import counts
from PIL import Image
from steps.reference import CALIBRATION

import voxcli
from voxcli.sources import opening
from voxcli.support.file_cache import FileCache

SIZE = ("--voxel-size", 1)


def write_scan(path, *xs):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.float32([[x, 0.5, 0.5, 1] for x in xs]).tofile(path)


def write_poses(root, step, count=4):
    Path(root, "poses.txt").write_text("".join(f"1 0 0 {n * step} 0 1 0 0 0 0 1 0\n" for n in range(count)))


def write_drive(root, scans=4):
    for number in range(scans):
        write_scan(f"{root}/velodyne/{number:06}.bin", 0.5)
    write_poses(root, 1, scans)


def let_the_clock_tick():
    """Files that have only just been written are not cached at all."""
    time.sleep(0.05)


@pytest.mark.parametrize("labels", ["ds/labels/000000.label", "ds/scans/000000.label"])
def test_labels_are_found_alike(cli, labels):
    write_scan("ds/scans/000000.bin", 0.5, 3.5)
    Path(labels).parent.mkdir(exist_ok=True)
    np.uint32([40, 10]).tofile(labels)
    assert cli("voxelize", "ds/scans/000000.bin", *SIZE, "--labels", "auto", "-o", "a.npz").status == 0
    assert cli("batch", "ds/scans", *SIZE, "-o", "out").status == 0
    assert voxcli.load("a.npz").labels.tolist() == voxcli.load("out/000000.npz").labels.tolist() == [40, 10]
    assert voxcli.read("ds/scans/000000.bin", labels="auto")["label"].tolist() == [40, 10]


@pytest.mark.parametrize("more", [(), ("--memory-limit", "100G")])
def test_where_sees_the_labels_of_a_file(cli, more):
    write_scan("a.bin", 0.5, 3.5, 5.5)
    np.uint32([40, 10, 40]).tofile("a.label")
    chosen = ("a.bin", *SIZE, "--labels", "a.label", "--where", "label==40", *more)
    assert cli("voxelize", *chosen, "-o", "a.npz").status == 0
    assert voxcli.load("a.npz").features.tolist() == [[0.5, 0.5, 0.5, 1], [5.5, 0.5, 0.5, 1]]
    assert cli("occupancy", *chosen, "--json").json["occupied"] == 2
    assert cli("downsample", *chosen, "--json").json["voxels"] == 2


@pytest.mark.parametrize("pause", [let_the_clock_tick, lambda: None])
def test_a_voxelizer_sees_the_files_as_they_are(cli, pause):
    def xs(*arguments, **options):
        pause()
        return sorted(voxelizer.load(*arguments, **options).features[:, 0].tolist())

    write_drive("drive")
    voxelizer = voxcli.Voxelizer(voxcli.Grid(1), ahead=1)
    assert xs("drive/velodyne/000002.bin") == xs("drive", scan=2) == [0.5, 1.5]
    assert xs("drive/velodyne/000003.bin") == xs("drive", scan=3) == [0.5]
    write_poses("drive", 2)  # as many bytes as before
    assert xs("drive/velodyne/000002.bin") == xs("drive", scan=2) == [0.5, 2.5]
    write_scan("drive/velodyne/000004.bin", 0.5)
    write_poses("drive", 2, 5)
    assert xs("drive/velodyne/000003.bin") == xs("drive", scan=3) == [0.5, 2.5]
    np.savetxt("drive/times.txt", np.arange(5))
    pause()
    assert "time_lag" in voxelizer.load("drive", scan=3).meta["fields"]


def test_several_recordings_stay_open(cli, monkeypatch):
    opened, real = [], opening.open_recording
    monkeypatch.setattr(opening, "open_recording", lambda *given: opened.append(given) or real(*given))
    for root in "abc":
        write_drive(root)
    let_the_clock_tick()
    voxelizer = voxcli.Voxelizer(voxcli.Grid(1), sweeps=2)
    for number in (1, 2, 3):
        for root in "abc":
            assert len(voxelizer.load(root, scan=number)) == 2
            assert len(voxelizer.load(f"{root}/velodyne/{number:06}.bin")) == 2
    assert len(opened) == 6


def test_the_cache_drops_what_was_used_longest_ago():
    cache, made = FileCache(2), []
    for key in "abacab":
        cache.get(key, lambda key=key: made.append(key), lambda _: [])
    assert made == list("abcb")


def test_a_missing_scan_is_not_blamed_on_the_poses(cli):
    write_drive("drive")
    assert (
        "000007.bin: cannot be read" in cli("voxelize", "drive/velodyne/000007.bin", *SIZE, "--sweeps", 2).err
    )


def test_a_batch_stops_at_other_frames_for_its_windows(cli):
    write_drive("drive", 6)
    batch = ("batch", "drive", *SIZE, "--sweeps", 2, "-o", "out", "--json")
    assert counts(cli(*batch, "--frames", ":3")) == (3, 0, 0)
    assert counts(cli(*batch)) == (3, 3, 0)  # more scans change no earlier window
    before = Path("out/velodyne/000002.npz").read_bytes()
    ran = cli(*batch, "--frames", "::2")
    assert ran.status == 1 and "other settings" in ran.err
    assert Path("out/velodyne/000002.npz").read_bytes() == before
    assert cli(*batch, "--frames", "::2", "--overwrite").status == 0
    assert voxcli.load("out/velodyne/000002.npz").features[:, 0].tolist() == [-1.5, 0.5]


def test_a_batch_stops_at_another_side_file(cli):
    write_scan("scans/a.bin", 0.5)
    for name, shift in (("a.txt", 1), ("b.txt", 2)):
        Path(name).write_text(f"1 0 0 {shift} 0 1 0 0 0 0 1 0")
        os.utime(name, ns=(0, 0))
    batch = ("batch", "scans", *SIZE, "-o", "out", "--json", "--transform")
    assert counts(cli(*batch, "a.txt")) == (1, 0, 0)
    assert "other settings" in cli(*batch, "b.txt").err
    shutil.copy2("a.txt", "moved.txt")
    assert counts(cli(*batch, "moved.txt")) == (0, 1, 0)
    Path("a.txt").write_text("1 0 0 3 0 1 0 0 0 0 1 0")  # an edit is a changed input
    assert counts(cli(*batch, "a.txt")) == (1, 0, 0)
    assert counts(cli(*batch, "b.txt", "--overwrite")) == (1, 0, 0)
    assert voxcli.load("out/a.npz").features[0, 0] == 2.5


def test_view_does_not_write_over_the_cameras_image(cli):
    write_scan("velodyne/000000.bin", 5.5)
    for folder in ("calib", "image_2"):
        os.mkdir(folder)
    Path("calib/000000.txt").write_text(CALIBRATION)
    Image.new("RGB", (400, 200)).save(image := Path("image_2/000000.png"))
    before = image.read_bytes()
    ran = cli("view", "velodyne/000000.bin", "--camera-view", "calib/000000.txt", "-o", image, "--overwrite")
    assert ran.status == 1 and "is also an input" in ran.err and image.read_bytes() == before


def test_a_recording_and_a_batch_pass_over_the_same_files(cli):
    for number in range(2):
        write_scan(f"drive/{number}.bin", 0.5)
    write_poses("drive", 1, 2)
    np.uint8([1]).tofile("drive/0_lidarseg.bin")
    cli("voxelize", "drive/0.bin", *SIZE, "-o", "drive/result.npz")
    assert cli("voxelize", "drive", "--poses", "drive/poses.txt", *SIZE, "--json").json["points"] == 2
    assert counts(cli("batch", "drive", "-o", "out", *SIZE, "--json")) == (2, 0, 0)


def test_a_pose_file_is_never_taken_for_a_scan(cli):
    Path("drive").mkdir()
    Path("drive/0.txt").write_text("0.5 0.5 0.5\n")
    write_poses("drive", 1, 1)
    assert "name the scans' files" in cli("voxelize", "drive", "--poses", "drive/poses.txt", *SIZE).err
