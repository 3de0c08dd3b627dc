"""Files that each format version's release wrote must go on opening. Never regenerate those in stored/."""

import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from batches import counts, manifest
from support import ROOT, assert_same_bits

import voxcli

STORED = ROOT / "tests" / "stored"
VERSIONS = sorted(STORED.glob("version-*"))
each_version = pytest.mark.parametrize("stored", VERSIONS, ids=lambda folder: folder.name)

# Each folder is the output of this batch on these two files.
BATCH = (
    *("batch", "scans", "-o", "out", "--voxel-size", 1, "--range", "0,0,0,3,2,1", "--labels", "label"),
    *("--features", "x,y,z,intensity", "--max-points", 2, "--point-map", "--dense"),
)
NEW_IN = {
    "version-1": (),
    "version-2": ("--max-range", 99, "--drop-box=-inf,5,5,6,6,6", "--transform", "1,0,0,0,0,1,0,0,0,0,1,0"),
    "version-3": ("--drop-box=-inf,5,5,6,6,6", "--drop-box=7,7,7,8,8,8"),
    "version-4": ("--packed",),
    "version-5": ("--fill", 0),
    "version-6": (),
}
# Each folder of stored/batches is the output of one of these, which set every option of the first release.
OLDER_BATCHES = {
    "plain": "--voxel-size 1",
    "voxelize": "--voxel-size 1,2,0.5 --origin 0.25,0,0 --dtype float64 --reduce max --order xyz "
    "--where intensity<16 --scale intensity=1/255 --shuffle 0 --max-points 2 --max-voxels 9 --no-voxels "
    "--format csv --labels label --ignore-label 0 --mixed-labels ignore",
    "preset": "--preset kitti-pointpillars --hard --no-labels --columns x,y,z,intensity,label",
    "thin": "--to csv --voxel-size 1",
    "downsample": "--to csv --voxel-size 1 --keep nearest --rule label=vote,intensity=max --min-points 2 "
    "--source-rows --point-map --where z<5 --labels label",
    "target": "--to csv --target-points 2",
}
SCANS = {
    "five.csv": b"x,y,z,intensity,label\n0.5,0.5,0.5,1,7\n2.5,1.5,0.5,2,9\n0.25,0.75,0.5,4,7\n"
    b"0.75,0.25,0.25,8,3\n9,9,9,16,1\n",
    "bad.ply": b"no cloud\n",
}
META = {
    "format_version": 1,
    "grid": {
        "voxel_size": [1, 1, 1],
        "range": [0, 0, 0, 3, 2, 1],
        "origin": [0, 0, 0],
        "offset": [0, 0, 0],
        "shape": [3, 2, 1],
    },
    "dtype": "float32",
    "order": "zyx",
    "fields": ["x", "y", "z", "intensity"],
    "reduce": "sum",
    "max_points": 2,
    "max_voxels": None,
    "where": None,
    "scale": {},
    "shuffle": None,
    "ignore_label": None,
    "mixed_labels": "majority",
    "points": 5,
    "dropped": {"non_finite": 0, "out_of_range": 1, "max_points": 1, "max_voxels": 0, "where": 0},
    "cloud_bounds": None,
}
META_OF = {
    "version-1": META,
    "version-2": {
        **META,
        "format_version": 2,
        "max_range": 99,
        "drop_box": ["-inf", 5, 5, 6, 6, 6],
        "transform": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0],
        "dropped": {**META["dropped"], "max_range": 0, "drop_box": 0},
    },
    "version-3": {
        **META,
        "format_version": 3,
        "drop_box": ["-inf", 5, 5, 6, 6, 6, 7, 7, 7, 8, 8, 8],
        "dropped": {**META["dropped"], "drop_box": 0},
    },
    "version-4": {**META, "format_version": 4, "packed": True},
    "version-5": {**META, "format_version": 5, "fill": 0},
    "version-6": {**META, "format_version": 6},
}


def test_the_current_versions_are_stored(cli):
    Path("five.csv").write_bytes(SCANS["five.csv"])
    assert cli("batch", "five.csv", *BATCH[2:], *NEW_IN[VERSIONS[-1].name]).status == 0
    newest = voxcli.load("out/five.npz").meta["format_version"]
    assert newest in [voxcli.load(folder / "five.npz").meta["format_version"] for folder in VERSIONS]
    assert manifest("out")[0]["format_version"] in [manifest(one)[0]["format_version"] for one in VERSIONS]


@each_version
def test_a_result_opens_whole(stored):
    result = voxcli.load(stored / "five.npz")
    sums = np.float32([[0.75, 1.25, 1, 5], [2.5, 1.5, 0.5, 2]])
    dense = np.zeros((4, 1, 2, 3), np.float32)
    dense[:, 0, 0, 0], dense[:, 0, 1, 2] = sums
    padded = [[[0.5, 0.5, 0.5, 1], [0.25, 0.75, 0.5, 4]], [[2.5, 1.5, 0.5, 2], [0, 0, 0, 0]]]
    assert_same_bits(result.coords, np.int32([[0, 0, 0], [0, 1, 2]]))
    assert_same_bits(result.features, sums)
    assert_same_bits(result.counts, np.int32([2, 1]))
    assert_same_bits(result.point_to_voxel, np.int32([0, 1, 0, -1, -1]))
    assert_same_bits(result.voxels, np.float32(padded))
    assert_same_bits(result.dense, dense)
    assert result.labels.tolist() == [7, 9]
    assert result.centers().tolist() == [[0.5, 0.5, 0.5], [2.5, 1.5, 0.5]]
    assert (result.points, result.point_coords) == (None, None)
    assert result.meta == META_OF[stored.name]


def test_a_result_with_statistics_opens_whole():
    """Of five.csv's points in EPSG:26917, with --voxel-size 4,4,inf and --dense --fill nan."""
    result = voxcli.load(STORED / "statistics-5.npz")
    assert_same_bits(result.features, np.float32([[4, 3], [1, 16]]))
    assert np.isnan(result.dense).sum() == 14 and result.centers().tolist() == [[2, 2, 5], [10, 10, 5]]
    expected = {"stats": ["count", "intensity:p50"], "fields": ["count", "intensity_p50"], "reduce": None}
    assert result.meta.items() >= {**expected, "fill": "nan", "crs": "EPSG:26917"}.items()
    assert result.meta["grid"]["columns"]


def occupancy_meta(shape, **others):
    grid = {"voxel_size": [1, 1, 1], "origin": [0, 0, 0], "offset": [0, 0, 0], "shape": shape}
    return {"kind": "occupancy", "format_version": 1, "grid": grid, "dtype": "float32", **others}


# row.npz is one scan of three points. drive.npz is the drive of stored_inputs.py, made with --poses auto,
# --label-map classes.yaml, --max-range 50, --free-seen-through 0.6 and --ignore-label 0.
OCCUPANCY = {
    "row.npz": {
        "state": np.uint8([[[0, 1, 2, 1], [0] * 4]]),
        "labels": np.uint8([[[0, 0, 7, 0], [0] * 4]]),
        "hits": np.uint32([[[0, 0, 1, 0], [0] * 4]]),
        "passes": np.uint32([[[0, 1, 0, 1], [0] * 4]]),
        "sensors": np.float64([[1.5, 0.5, 0.5]]),
        "meta": occupancy_meta(
            [4, 2, 1],
            scan_counts=True,
            free_seen_through=None,
            ignore_label=None,
            mixed_labels="majority",
            scans=1,
            points=3,
            dropped={"non_finite": 1, "out_of_range": 1},
            freed=0,
        ),
    },
    "drive.npz": {
        "state": np.uint8([[[1, 2, 1, 2, 2, 2, 0, 0]]]),
        "labels": np.int32([[[0, 1, 0, 1, 2, 2, 0, 0]]]),
        "hits": np.uint32([[[0, 1, 1, 2, 1, 1, 0, 0]]]),
        "passes": np.uint32([[[1, 1, 2, 1, 1, 0, 0, 0]]]),
        "sensors": np.float64([[0, 0, 0], [1, 0, 0], [2, 0, 0]]),
        "meta": occupancy_meta(
            [8, 1, 1],
            ignore_label=0,
            label_map=[[1, 0], [3, 1], [7, 2], [9, 3], [10, 1], [40, 2]],
            max_range=50,
            sensor=None,
            free_seen_through=0.6,
            scans=3,
            points=6,
            dropped={"non_finite": 0, "out_of_range": 0, "max_range": 0},
            freed=1,
        ),
    },
}


@pytest.mark.parametrize("name", OCCUPANCY)
def test_an_occupancy_file_opens_whole(cli, name):
    path, expected = STORED / "occupancy-1" / name, OCCUPANCY[name]
    with np.load(path) as file:
        assert set(file.files) == set(expected)
    voxcli.save(voxcli.load(path), "copy.npz")
    for grid in (voxcli.load(path), voxcli.load("copy.npz")):
        assert grid.meta == expected["meta"]
        for array in expected.keys() - {"meta"}:
            assert_same_bits(getattr(grid, array), expected[array])
    assert cli("info", path, "--json").json["occupied"] == np.count_nonzero(expected["state"] == 2)
    assert cli("diff", path, "copy.npz").status == 0
    assert cli("view", path, "-o", "grid.png").status == 0


@each_version
def test_the_commands_take_a_result(cli, stored):
    assert cli("info", stored / "five.npz", "--json").json["voxels"] == 2
    assert cli("view", stored / "five.npz", "-o", "five.png").status == 0


def assert_resumes(cli, stored, command, is_outdated=False):
    shutil.copytree(stored, "out")
    os.mkdir("scans")
    for name, contents in SCANS.items():
        Path("scans", name).write_bytes(contents)
    (done,) = [row for row in manifest("out") if row["status"] == "done"]
    files = ["scans/five.csv", *sorted(Path("out").glob("five.*"))]
    for path, stamp in zip(files, [done["input_stamp"], *done["output_stamp"].split("+")], strict=True):
        os.utime(path, ns=(int(stamp.partition(":")[2]),) * 2)  # git keeps no modification times
    assert counts(cli(*command, "--json")) == ((1, 0, 1) if is_outdated else (0, 1, 1))
    assert (done in manifest("out")) != is_outdated


@each_version
def test_a_batch_resumes_from_a_manifest(cli, stored):
    assert_resumes(cli, stored, (*BATCH, *NEW_IN[stored.name]))


@pytest.mark.skipif(
    sys.version_info < (3, 11, 4), reason="inapplicable: older Pythons write other zip headers"
)
def test_a_job_still_writes_the_bytes_of_the_newest_version(cli):
    Path("five.csv").write_bytes(SCANS["five.csv"])
    assert cli("voxelize", "five.csv", *BATCH[4:], "-o", "five.npz").status == 0
    assert Path("five.npz").read_bytes() == (VERSIONS[-1] / "five.npz").read_bytes()


@pytest.mark.parametrize("name", OLDER_BATCHES)
@pytest.mark.slow
def test_every_older_option_keeps_its_fingerprint(cli, name):
    """With another fingerprint, the batch would stop. Two of them had the label among their features."""
    command = (*BATCH[:4], *OLDER_BATCHES[name].split())
    assert_resumes(cli, STORED / "batches" / name, command, is_outdated=name in ("plain", "voxelize"))


def test_a_pickled_voxelizer_works():
    """Made on Grid(1, (0, 0, 0, 3, 2, 1)) with reduce, where, scale, max_points and order."""
    voxelizer = pickle.loads((STORED / "voxelizer.pickle").read_bytes())
    points = [[2.5, 1.5, 0.5, 2], [0.5, 0.5, 0.5, 1], [0.5, 0.5, 0.5, 99], [0.25, 0, 0, 4], [0, 0, 0, 8]]
    result = voxelizer(np.float32(points))
    assert_same_bits(result.coords, np.int32([[2, 1, 0], [0, 0, 0]]))
    assert_same_bits(result.features, np.float32([[2.5, 1.5, 0.5, 1], [0.375, 0.25, 0.25, 1.25]]))
    assert (result.meta["dropped"]["where"], result.meta["dropped"]["max_points"]) == (1, 1)


def test_a_stored_solid():
    """Of a cube from 0 to 6."""
    result = voxcli.load(STORED / "mesh-6.npz")
    assert result.to_mask().shape == (3, 3, 3) and result.to_mask().all()
    assert (result.meta["mesh"], result.meta["grid"]["resolution"]) == ("solid", 3)
    assert result.meta["mesh_counts"] == {"vertices": 8, "triangles": 12, "filled_voxels": 1}
    assert result.point_to_voxel.tolist() == [0, 18, 6, 24, 2, 20, 8, 26]
    assert np.flatnonzero(result.counts == 0).tolist() == [13]
