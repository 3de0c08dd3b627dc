"""A batch that is run again loses no work of the user's, and keeps no output that may be wrong."""

import json
import os
import shutil
from pathlib import Path

import laspy
import numpy as np
import pytest
from batches import counts, manifest, outputs
from support import SAMPLES

import voxcli

BATCH = "batch", "in", "-o", "out", "--jobs=1", "--json"
JOB = *BATCH, "--voxel-size=1"


@pytest.fixture(autouse=True)
def scans(cli):
    Path("in").mkdir()
    for name in "ab":
        np.float32([[0.5, 1.5, 2.5, 1]] * 30).tofile(f"in/{name}.bin")


def test_an_edited_output_is_kept(cli):
    assert counts(cli(*JOB, "--to=csv")) == (2, 0, 0)
    made = Path("out/a.csv").read_text()
    Path("out/a.csv").write_text(made + "9,9,9,9\n")
    os.utime("out/b.csv", (1, 1))  # as after a copy
    for expected in ((1, 0, 1), (0, 1, 1)):
        ran = cli(*JOB, "--to=csv")
        assert counts(ran) == expected and "--overwrite" in ran.out
        os.utime("in/a.bin", (1, 1))  # not even a changed input takes the edit away
    assert Path("out/a.csv").read_text() == made + "9,9,9,9\n"
    assert counts(cli(*JOB, "--to=csv", "--overwrite")) == (1, 1, 0)
    assert Path("out/a.csv").read_text() == made


def test_the_output_of_a_scan_that_broke_loses_its_name(cli):
    assert counts(cli(*JOB)) == (2, 0, 0)
    before = outputs("out")
    Path("in/a.bin").write_bytes(b"\1")
    assert counts(cli(*JOB)) == (0, 1, 1)
    assert outputs("out") == {"a.npz.stale": before["a.npz"], "b.npz": before["b.npz"]}
    shutil.copy("in/b.bin", "in/a.bin")
    assert counts(cli(*JOB)) == (1, 1, 0)


def test_a_slip_with_overwrite_leaves_the_outputs_alone(cli):
    assert counts(cli(*JOB)) == (2, 0, 0)
    before = outputs("out")
    for _ in range(2):
        assert counts(cli(*JOB, "--features=intensty", "--overwrite")) == (0, 0, 2)
        assert outputs("out") == before


def test_other_frames_are_other_settings_under_drop_moving(cli):
    pytest.importorskip("_voxcli_kernels")
    job = "batch", SAMPLES / "drive", *JOB[2:], "--poses=auto", "--drop-moving"
    assert counts(cli(*job, "--frames=:4")) == (4, 0, 0)
    before, ran = outputs("out"), cli(*job, "--frames=::2")
    assert ran.status == 1 and "other settings" in ran.err and outputs("out") == before


def test_the_page_of_a_failed_scan_names_no_folder(cli, tmp_path):
    Path("in/a.bin").write_bytes(b"\1")
    assert counts(cli(*JOB)) == (1, 0, 1)
    assert cli("view", tmp_path / "out", "-o", "a.html").status == 0
    page = Path("a.html").read_text()
    assert "a.bin" in page and tmp_path.name not in page and str(tmp_path.parent) not in page


def as_of_an_earlier_release(warnings=()):
    rows = [
        {**row, "format_version": 1, "warnings": [*row["warnings"], *warnings]} for row in manifest("out")
    ]
    Path("out/manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_las(path):
    las = laspy.create(point_format=6)
    las.x, las.y, las.z = np.ones((3, 2))
    las.write(path)


def write_classes(path):
    np.save(path, np.zeros(2, [*((axis, "f4") for axis in "xyz"), ("classification", "u1")]))


def write_spelled(path):
    names = "x", "y", "z", "scalar_intensity", "f_dc_0", "f_dc_1", "f_dc_2"
    voxcli.write(voxcli.Cloud(dict.fromkeys(names, np.ones(2, "f4"))), path)


def write_mesh(path):
    shutil.copy(SAMPLES / "shapes/knot.ply", path)


def write_crowd(path):
    np.save(path, np.full((9000, 3), 90.5, "f4"))


@pytest.mark.parametrize(
    ("name", "write", "flags", "is_outdated"),
    [
        ("c.las", write_las, (), True),
        ("c.las", write_las, ("--max-points=5",), False),
        ("c.las", write_las, ("--to=csv",), False),
        ("c.las", write_las, ("--to=ply",), True),
        ("c.las", write_las, ("--max-points=5", "--range=0,0,0,4.3,4,4"), False),
        ("c.npy", write_classes, (), True),
        ("c.npy", write_classes, ("--reduce=max",), False),
        ("c.npy", write_crowd, ("--reduce=mean",), True),
        ("c.npy", write_crowd, (), False),
        ("c.npy", write_classes, ("--features=X,Y,Z",), False),
        ("c.ply", write_spelled, ("--stats=intensity:max",), True),
        ("c.ply", write_spelled, (), True),  # these are splats too
        ("c.ply", write_mesh, (), True),  # of which the first releases gave no warning
    ],
)
@pytest.mark.slow
def test_only_what_a_corrected_default_can_change_is_made_again(cli, name, write, flags, is_outdated):
    write(f"in/{name}")
    assert counts(cli(*JOB, *flags)) == (3, 0, 0)
    as_of_an_earlier_release()
    assert counts(cli(*JOB, *flags)) == ((1, 2, 0) if is_outdated else (0, 3, 0))
    assert counts(cli(*JOB, *flags)) == (0, 3, 0)


@pytest.mark.parametrize(
    ("flags", "warnings"), [(("--to=occupancy", "--max-range=9"), ()), ((), ["a doubt"])]
)
def test_outputs_with_changed_settings_or_a_warning_are_made_again(cli, flags, warnings):
    assert counts(cli(*JOB, *flags)) == (2, 0, 0)
    as_of_an_earlier_release(warnings)
    assert counts(cli(*JOB, *flags)) == (2, 0, 0)
    assert voxcli.load("out/a.npz").meta["points"] == 30


def test_an_old_grid_of_a_map_with_beams_from_the_origin_loses_its_name(cli):
    layered = np.random.default_rng(0).uniform(-9, 9, (20_000, 3)).astype("f4")
    np.save("in/c.npy", layered / np.linalg.norm(layered, axis=1, keepdims=True))
    assert counts(cli(*JOB, "--to=occupancy")) == (3, 0, 0)
    stamp = os.stat("in/c.npy").st_mtime_ns
    np.save("in/c.npy", layered)  # as if that had been the input, which this release would not have taken
    os.utime("in/c.npy", ns=(stamp, stamp))
    as_of_an_earlier_release()
    assert counts(cli(*JOB, "--to=occupancy")) == (0, 2, 1) and not Path("out/c.npz").exists()


def test_an_earlier_output_of_a_bin_that_was_misread_loses_its_name(cli):
    shutil.copy(SAMPLES / "street.bin", "in/a.bin")
    assert counts(cli(*JOB)) == (2, 0, 0)
    changed = os.stat("in/a.bin").st_mtime_ns
    np.fromfile("in/a.bin", "f4").reshape(-1, 4).T.copy().tofile("in/a.bin")
    os.utime("in/a.bin", ns=(changed, changed))
    as_of_an_earlier_release()
    assert counts(cli(*JOB)) == (0, 1, 1) and set(outputs("out")) == {"a.npz.stale", "b.npz"}
