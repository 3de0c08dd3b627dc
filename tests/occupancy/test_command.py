"""`voxcli occupancy`, and `batch`, `info` and `diff` on its files."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from batches import counts
from support import SAMPLES, assert_same_bits

import voxcli

DRIVE, STREET = SAMPLES / "drive", SAMPLES / "street.bin"
MAP = ("--voxel-size", 0.4, "--range", "-20,-12,-2.2,32,12,2.2")
SSC = ("--preset", "semantickitti-ssc")
OCC3D = ("--preset", "occ3d-nuscenes", "--columns", 4)
MOUNTED = ("--transform", "1,0,0,0,0,1,0,0,0,0,1,1.73")


def made(cli, *arguments, name="grid.npz"):
    report = cli("occupancy", *arguments, "-o", name, "--overwrite", "--json").json
    return voxcli.load(name), report


def drive():
    """Each scan's points and sensor in the world, and its labels, by the dataset's own formula."""
    lines = dict(line.split(":") for line in (DRIVE / "calib.txt").read_text().splitlines())
    camera = np.vstack([np.array(lines["Tr"].split(), float).reshape(3, 4), [0, 0, 0, 1]])
    for number, row in enumerate(np.loadtxt(DRIVE / "poses.txt")):
        pose = np.linalg.inv(camera) @ np.vstack([row.reshape(3, 4), [0, 0, 0, 1]]) @ camera
        points = np.fromfile(DRIVE / f"velodyne/{number:06}.bin", np.float32).reshape(-1, 4)[:, :3]
        labels = np.fromfile(DRIVE / f"labels/{number:06}.label", np.uint16)[::2]
        yield points @ pose[:3, :3].T + pose[:3, 3], pose[:3, 3], labels


def test_a_sequence_is_its_scans_each_from_its_own_sensor(cli):
    grid, report = made(cli, DRIVE, "--poses", "auto", *MAP, "--scan-counts")
    box = voxcli.Grid(0.4, (-20, -12, -2.2, 32, 12, 2.2))
    states = np.array([voxcli.occupancy(points, box, sensor=sensor).state for points, sensor, _ in drive()])
    # BLAS may round a moved point otherwise.
    assert np.count_nonzero(grid.state != states.max(axis=0)) <= 5
    assert np.count_nonzero(grid.passes != (states == 1).sum(axis=0)) <= 20
    assert np.allclose(grid.sensors, [sensor for _, sensor, _ in drive()])
    assert (report["scans"], report["occupied"]) == (8, np.count_nonzero(grid.state == 2))
    assert_same_bits(voxcli.occupancy(DRIVE, box, poses="auto", scan_counts=True).passes, grid.passes)


@pytest.mark.parametrize(
    "options",
    [
        ("--poses", "auto", "--voxel-size", 0.5),
        ("--scan", 3, "--sweeps", 2, "--ahead", 2, *MAP, "--min-range", 4, "--label-map", "semantickitti"),
        (
            "--scan",
            1,
            "--voxel-size",
            0.5,
            "--transform",
            "0,-1,0,5e5,1,0,0,4e6,0,0,1,0",
            "--ignore-label",
            40,
        ),
    ],
)
def test_the_occupied_voxels_are_voxelizes(cli, options):
    grid, report = made(cli, DRIVE, *options)
    expected = cli("voxelize", DRIVE, *options, "-o", "voxels.npz", "--json").json
    voxels = voxcli.load("voxels.npz")
    assert_same_bits(grid.centers(), voxels.centers())
    assert_same_bits(grid.labels[grid.state == 2], voxels.labels)
    assert all(report[key] == expected[key] for key in ("points", "points_kept", "voxels", "dtype"))


def test_beams_start_at_a_pcds_viewpoint_unless_told_otherwise(cli):
    header = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 1\nHEIGHT 1\n"
    Path("a.pcd").write_text(header + "VIEWPOINT 4.5 0.5 0.5 1 0 0 0\nPOINTS 1\nDATA ascii\n2.5 0.5 0.5\n")
    row = ("a.pcd", "--voxel-size", 1, "--range", "0,0,0,6,1,1")
    assert made(cli, *row)[0].state.tolist() == [[[0, 0, 2, 1, 1, 0]]]
    assert made(cli, *row, "--sensor", "1.5,0.5,0.5")[0].state.tolist() == [[[0, 1, 2, 0, 0, 0]]]
    moved = made(cli, *row, "--sensor", "1.5,0.5,0.5", "--transform", "1,0,0,2,0,1,0,0,0,0,1,0")[0]
    assert moved.state.tolist() == [[[0, 0, 0, 1, 2, 0]]]


def test_each_scan_of_an_e57_has_its_own_sensor(cli):
    pye57 = pytest.importorskip("pye57")
    with pye57.E57("two.e57", mode="w") as file:
        for sensor, x in ((5.5, -1.0), (0.5, 1.0)):
            points = {
                "cartesianX": np.array([x, x + 0.1]),
                "cartesianY": np.zeros(2),
                "cartesianZ": np.zeros(2),
            }
            file.write_scan_raw(
                points, rotation=np.array([1.0, 0, 0, 0]), translation=np.array([sensor, 0.5, 0.5])
            )
    grid, report = made(cli, "two.e57", "--voxel-size", 1, "--range", "0,0,0,6,1,1")
    assert (report["scans"], grid.sensors[:, 0].tolist()) == (2, [5.5, 0.5])
    assert grid.state.tolist() == [[[1, 2, 0, 0, 2, 1]]]


def test_argoverses_beams_start_at_the_mounts(cli, data):
    feather = pytest.importorskip("pyarrow.feather")
    grid, report = made(cli, data / "argoverse", "--scan", 0, "--preset", "occ3d-nuscenes")
    mounts = feather.read_table(data / "argoverse/calibration/egovehicle_SE3_sensor.feather").to_pylist()
    lidars = [[row[f"t{axis}_m"] for axis in "xyz"] for row in mounts if "lidar" in row["sensor_name"]]
    assert report["warnings"] == [] and grid.state.shape == (16, 200, 200)
    own, _ = made(cli, data / "argoverse", "--scan", 0, "--preset", "occ3d-nuscenes", "--layout", "voxcli")
    assert np.allclose(sorted(own.sensors.tolist()), sorted(lidars))
    assert_same_bits(own.state, grid.state)


@pytest.mark.parametrize("given", [("", "--scan", 0), ("velodyne/000000.bin",)])
def test_the_preset_gives_the_official_input_grid(cli, data, given):
    folder = data / "semantickitti/sequences/00"
    grid, report = made(cli, folder / given[0], *given[1:], *SSC, name="000000.bin")
    assert (report["scans"], report["files"]) == (3, ["000000.bin", "000000.label", "000000.invalid"])
    # This copy is from the release in which every bit is one place late.
    official, invalid = (
        np.roll(np.unpackbits(np.fromfile(folder / f"voxels/000000.{suffix}", np.uint8)), -1)
        for suffix in ("bin", "invalid")
    )
    assert Path("000000.bin").read_bytes() == np.packbits(official).tobytes()
    seen, valid = grid.state.T.ravel() > 0, invalid == 0
    assert (seen & valid).sum() / seen.sum() > 0.96  # the docs quote this


@pytest.mark.parametrize(
    ("options", "name"), [(MAP, "a.npz"), (SSC, "a.bin"), ((*OCC3D, *MOUNTED), "labels.npz")]
)
def test_info_and_diff(cli, options, name):
    Path("few.json").write_text(str({str(label): label % 16 + 1 for label in range(260)}).replace("'", '"'))
    for folder, scan in (("one", 0), ("same", 0), ("other", 1)):
        os.mkdir(folder)
        _, report = made(
            cli, DRIVE, "--label-map", "few.json", *options, "--scan", scan, name=f"{folder}/{name}"
        )
    facts = cli("info", f"other/{name}", "--json").json
    assert facts["format"] == "occupancy"
    assert all(facts[key] == report[key] for key in ("occupied", "free", "unknown", "grid"))
    assert f"{report['free']:,} free" in cli("info", f"other/{name}").out
    assert cli("diff", f"one/{name}", f"same/{name}").status == 0
    ran = cli("diff", f"one/{name}", f"other/{name}")
    assert ran.status == 1 and "are free in A and occupied in B" in ran.out
    assert cli("voxelize", STREET, "--voxel-size", 1, "-o", "voxels.npz").status == 0
    ran = cli("diff", "voxels.npz", f"one/{name}")
    assert ran.status == 1 and "kind: voxels in A, occupancy in B" in ran.out


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--voxel-size", 0.001, "-o", "a.npz"), 1, "the occupancy grid, "),
        ((*MAP, "-o", "a.bin"), 2, "change the name or --layout"),
        ((*MAP, "--sensor", "1,2", "-o", "a.npz"), 2, "three finite numbers"),
        (
            (*MAP, "--layout", "semantickitti", "--labels", "a.label", "-o", "a.bin", "--overwrite"),
            1,
            "also an input",
        ),
        ((*MAP, "--layout", "occ3d", "--labels", "a.label", "-o", "a.npz"), 1, "from 0 to 16"),
    ],
)
def test_a_refusal_writes_nothing(cli, options, status, message):
    shutil.copy(SAMPLES / "street.label", "a.label")
    ran = cli("occupancy", STREET, *options)
    assert (ran.status, os.listdir()) == (status, ["a.label"]) and message in ran.err


def test_warnings_and_the_plain_report(cli):
    assert "not occ3d's own grid" in cli("occupancy", STREET, *MAP, "--layout", "occ3d").err
    np.save("map.npy", np.array([[5e5, 4e6, 10], [5e5 + 9, 4e6 + 9, 12]]))
    assert "lies far from 0,0,0" in cli("occupancy", "map.npy", "--voxel-size", 1).err
    assert "or --ahead 0" in cli("occupancy", STREET, *SSC).err
    ran = cli("occupancy", STREET, "--voxel-size", 1, "--range", "500,0,0,501,1,1")
    assert "no voxel is occupied" in ran.err and "0 occupied, 0 free, 1 unknown" in ran.out


def test_batch_does_every_nth_scan_with_its_whole_window_and_resumes(cli):
    command = ("batch", DRIVE / "velodyne", "-o", "voxels", *SSC, "--jobs", 1, "--json")
    assert counts(cli(*command, "--every", 5)) == (2, 0, 0)
    made(cli, DRIVE, "--scan", 5, *SSC, name="alone.bin")
    for suffix in (".bin", ".label", ".invalid"):
        assert Path(f"voxels/000005{suffix}").read_bytes() == Path(f"alone{suffix}").read_bytes()
    os.remove("voxels/000000.invalid")
    assert counts(cli(*command, "--every", 5)) == (1, 1, 0)
    assert counts(cli(*command, "--every", 7)) == (1, 1, 0)
    assert "other settings" in cli(*command, "--every", 5, "--sensor", "0,0,1").err
    ran = cli(*command, "--every", 7, "--no-labels", "--overwrite")
    assert ran.status == 1 and ".label: would not match" in ran.err


def test_batch_without_labels_and_in_voxclis_layout(cli):
    command = ("batch", DRIVE / "velodyne", "--every", 4, "--jobs", 1, "--json")
    assert counts(cli(*command, "-o", "bits", *SSC, "--no-labels")) == (2, 0, 0)
    assert counts(cli(*command, "-o", "bits", *SSC, "--no-labels")) == (0, 2, 0)
    assert sorted(path.name for path in Path("bits").glob("000004.*")) == ["000004.bin", "000004.invalid"]
    assert counts(cli(*command, "-o", "own", *MAP, "--to", "occupancy")) == (2, 0, 0)
    assert_same_bits(voxcli.load("own/000004.npz").state, made(cli, DRIVE, "--scan", 4, *MAP)[0].state)
    assert "other settings" in cli(*command, "-o", "own", *MAP).err
    assert cli(*command, "-o", "x", *MAP, "--to", "occupancy", "--reduce", "max").status == 2
    assert cli(*command, "-o", "x", *MAP, "--to", "ply", "--scan-counts").status == 2


def test_batch_on_dask(cli):
    distributed = pytest.importorskip("distributed")
    options = (DRIVE / "velodyne", *MAP, "--sweeps", 3, "--scan-counts")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0", host="127.0.0.1"
    ) as cluster:
        ran = cli(
            "batch", *options, "--every", 4, "-o", "out", "--scheduler", cluster.scheduler_address, "--json"
        )
    assert counts(ran) == (2, 0, 0)
    made(cli, *options, "--scan", 4)
    assert Path("out/000004.npz").read_bytes() == Path("grid.npz").read_bytes()


@pytest.mark.parametrize("rule", ['rounding = "nearest"', 'coordinates = "cylindrical"', "clamp = true"])
def test_a_configs_cell_rule_is_refused(cli, rule):
    Path("job.toml").write_text(f"voxel_size = 1\n{rule}\n")
    np.save("a.npy", np.float32([[1, 2, 3]]))
    assert "plain Cartesian cells" in cli("occupancy", "a.npy", "--config", "job.toml").err
