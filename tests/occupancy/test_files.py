"""voxcli's own file and the benchmarks' layouts."""

import dataclasses
import json
import os

import numpy as np
import pytest
from support import ROOT, assert_same_bits

import voxcli
from voxcli.operations.occupancy import comparison
from voxcli.operations.occupancy.files import is_occupancy

KITTI = voxcli.Grid(0.2, (0, -25.6, -2, 51.2, 25.6, 4.4))
OCC3D = voxcli.Grid(0.4, (-40, -40, -1, 40, 40, 5.4))
STORED = sorted((ROOT / "tests" / "stored").glob("occupancy-*/row.npz"))


def row(**options):
    """What each stored file holds."""
    points, grid = [[2.5, 0.5, 0.5], [9, 0.5, 0.5], [np.nan, 0, 0]], voxcli.Grid(1, (0, 0, 0, 4, 2, 1))
    options = {"sensor": (1.5, 0.5, 0.5), "labels": np.uint8([7, 8, 9]), "scan_counts": True} | options
    return voxcli.occupancy(np.float32(points), grid, **options)


@pytest.mark.parametrize("path", [*STORED, None])
def test_a_file_opens_whole(path, tmp_path):
    if path is None:
        voxcli.save(row(), path := tmp_path / "row.npz")
        assert voxcli.load(path).meta == row().meta
        assert row().meta["format_version"] in [voxcli.load(old).meta["format_version"] for old in STORED]
    grid = voxcli.load(path)
    assert_same_bits(grid.state, np.uint8([[[0, 1, 2, 1], [0] * 4]]))
    assert_same_bits(grid.labels, np.uint8([[[0, 0, 7, 0], [0] * 4]]))
    assert_same_bits(grid.hits, np.uint32([[[0, 0, 1, 0], [0] * 4]]))
    assert_same_bits(grid.passes, np.uint32([[[0, 1, 0, 1], [0] * 4]]))
    assert (grid.sensors.tolist(), grid.centers().tolist()) == ([[1.5, 0.5, 0.5]], [[2.5, 0.5, 0.5]])
    assert (grid.meta["kind"], grid.meta["points"], grid.meta["dropped"]["non_finite"]) == ("occupancy", 3, 1)
    assert_same_bits(np.load(path)["state"], grid.state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state": np.zeros((1, 2, 5), np.uint8)}, "state has shape"),
        ({"state": np.full((1, 2, 4), 3, np.uint8)}, "other values"),
        ({"meta": "{"}, "is damaged"),
        ({"meta": json.dumps({"kind": "occupancy", "format_version": 99})}, "from a newer voxcli"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, change, message):
    np.savez(tmp_path / "bad.npz", **{**np.load(STORED[0]), **change})
    with pytest.raises(voxcli.DataError, match=f"bad.npz: .*{message}"):
        voxcli.load(tmp_path / "bad.npz")


def test_semantickittis_layout(tmp_path):
    # A beam along x through the cells (0 to 2, 128, 11), and one straight up to an unlabelled point.
    points = np.float32([[0.5, 0.1, 0.3], [0.1, 0.1, 0.5]])
    grid = voxcli.occupancy(points, KITTI, sensor=(0.1, 0.1, 0.3), labels=[259, 0])
    voxcli.save(grid, tmp_path / "a.bin", layout="semantickitti")
    places = [(x * 256 + 128) * 32 + 11 for x in range(3)]
    bits = bytearray(262144)
    bits[places[2] // 8] = 0x80 >> places[2] % 8
    assert (tmp_path / "a.bin").read_bytes() == bits
    labels = np.fromfile(tmp_path / "a.label", "<u2")
    assert (labels.size, np.flatnonzero(labels).tolist(), labels.max()) == (2**21, places[2:], 259)
    valid = np.flatnonzero(np.unpackbits(np.fromfile(tmp_path / "a.invalid", np.uint8)) == 0)
    assert valid.tolist() == sorted([*places, places[0] + 1])
    for suffix in (".bin", ".label", ".invalid"):
        assert differences(grid, voxcli.load(tmp_path / f"a{suffix}"))[1:] == [
            "state: 1 are occupied in A and free in B"  # the layout cannot tell label 0 from empty
        ]


def test_the_files_of_a_grid_appear_together_or_not_at_all(tmp_path):
    (tmp_path / "a.label").write_text("older")
    with pytest.raises(voxcli.OutputError, match="exists already"):
        voxcli.save(row(), tmp_path / "a.bin", layout="semantickitti")
    with pytest.raises(voxcli.OutputError, match="would not match"):
        voxcli.save(row(labels=None), tmp_path / "a.bin", layout="semantickitti", overwrite=True)
    with pytest.raises(voxcli.DataError, match="from 0 to 65535, not 65536"):
        voxcli.save(row(labels=[65536] * 3), tmp_path / "b.bin", layout="semantickitti")
    with pytest.raises(voxcli.UsageError, match=r"to a \.bin file"):
        voxcli.save(row(), tmp_path / "b.npz", layout="semantickitti")
    assert os.listdir(tmp_path) == ["a.label"]


def test_a_scan_of_a_grids_size_is_no_grid(tmp_path):
    np.ones((16384, 4), np.float32).tofile(tmp_path / "scan.bin")
    assert not is_occupancy(tmp_path / "scan.bin")


def test_the_official_input_grid(data, tmp_path):
    folder = data / "semantickitti/sequences/00"
    points = np.fromfile(folder / "velodyne/000000.bin", np.float32).reshape(-1, 4)
    labels = np.fromfile(folder / "labels/000000.label", np.uint16)[::2]
    (x, y), distance = points.T[:2], np.linalg.norm(points[:, :3], axis=1)
    kept = (distance >= 2.5) & (distance <= 70) & ~((x > -2) & (x < 3) & (abs(y) < 2))
    voxcli.save(
        voxcli.occupancy(points[kept], KITTI, labels=labels[kept]), tmp_path / "a.bin", layout="semantickitti"
    )
    official = np.unpackbits(np.fromfile(folder / "voxels/000000.bin", np.uint8))
    # This copy is from the release in which every bit is one place late.
    assert (tmp_path / "a.bin").read_bytes() == np.packbits(np.roll(official, -1)).tobytes()
    assert voxcli.load(folder / "voxels/000000.bin").totals()["occupied"] == official.sum() == 11_677


def test_occ3ds_layout(tmp_path):
    grid = voxcli.occupancy(np.float32([[1, 0.5, 0]]), OCC3D, sensor=(0.1, 0.5, 0), labels=[4])
    voxcli.save(grid, tmp_path / "labels.npz", layout="occ3d")
    semantics, mask = np.full((200, 200, 16), 17, np.uint8), np.zeros((200, 200, 16), np.uint8)
    semantics[102, 101, 2], mask[100:103, 101, 2] = 4, 1
    with np.load(tmp_path / "labels.npz") as stored:
        assert_same_bits(stored["semantics"], semantics)
        assert_same_bits(stored["mask_lidar"], mask)
    np.savez_compressed(tmp_path / "theirs.npz", semantics=semantics, mask_lidar=mask, mask_camera=mask)
    assert differences(grid, voxcli.load(tmp_path / "theirs.npz")) == []
    with pytest.raises(voxcli.DataError, match="from 0 to 16, not 17"):
        voxcli.save(row(labels=[17] * 3), tmp_path / "b.npz", layout="occ3d")


def differences(a, b):
    return list(map(str, comparison.differences(a, b)))


def test_differences():
    assert differences(row(), row()) == []
    assert differences(row(), row(sensor=(0.5, 0.5, 0.5), scan_counts=False)) == [
        "state: 1 of 8 voxels differ; the first is x, y, z = [0, 0, 0]: 0 in A, 1 in B",
        "state: 1 are unknown in A and free in B",
        "hits: only in A",
        "passes: only in A",
        "sensors: the paths differ, with 1 positions in A and 1 in B",
    ]
    moved = dataclasses.replace(row(), lattice=dataclasses.replace(row().lattice, anchor=(1, 0, 0)))
    origin, *others = differences(row(), moved)
    assert origin == "origin: [0.0, 0.0, 0.0] in A, [1, 0, 0] in B" and others[0].startswith("state: ")
