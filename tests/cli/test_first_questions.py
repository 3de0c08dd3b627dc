"""What a newcomer types first, and what the command then answers."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import SAMPLES

import voxcli

SCAN = SAMPLES / "street.bin"


@pytest.mark.parametrize(
    "command", [["voxelize"], ["downsample"], ["occupancy"], ["survey"], ["batch", "-o", "out"]]
)
def test_a_missing_size_is_suggested(cli, command):
    # On a plane of points 0.01 apart, 0.02 is the first round size that gives a voxel two of them.
    plane = np.stack(np.meshgrid(np.arange(200), np.arange(200), [0]), -1).reshape(-1, 3) / 100
    np.save("plane.npy", plane)
    ran = cli(*command, "plane.npy")
    assert ran.status == 2 and ran.err.endswith("For plane.npy, try --voxel-size 0.02\n")


def test_advice_for_other_inputs(cli):
    assert cli("voxelize", SAMPLES / "shapes" / "vase.obj").err.endswith("try --resolution 64\n")
    Path("bad.ply").write_text("nothing")
    for other in (SAMPLES / "drive", "bad.ply", "absent.ply", "-"):
        assert "voxcli info suggests a size" in cli("voxelize", other).err


@pytest.mark.parametrize(
    "words",
    [
        "SCAN --voxel-size 0.1 0.1 0.2 --range -40 -40 -3 40 40 1",
        "--voxel-size=.1 .1 2e-1 --range -40, -40, -3, 40, 40, 1 SCAN",
        "--range -40,-40,-3 40 40 1 --voxel-size 0.1,0.1,0.2 -- SCAN",
    ],
)
def test_numbers_with_spaces_between_them(cli, words):
    grid = cli("voxelize", "--json", *(SCAN if word == "SCAN" else word for word in words.split())).json[
        "grid"
    ]
    assert (grid["voxel_size"], grid["range"]) == ([0.1, 0.1, 0.2], [-40, -40, -3, 40, 40, 1])


def test_a_number_that_names_a_file_is_an_input(cli):
    np.ones((3, 4), np.float32).tofile("7")
    assert cli("voxelize", "--voxel-size", 1, 7, "--format", "bin", "--json").json["inputs"] == ["7"]
    assert cli("voxelize", "--voxel-size", 1, "08").err.startswith("error: 08: ")
    assert "suffix" not in cli("voxelize", SCAN, "--voxel-size", 0.1, 0.2).err


def test_long_lists_and_folders_named_by_numbers(cli):
    Path("10").mkdir()
    np.save("a.npy", np.array([[1.5, 0.5, 0.5]]))
    words = "--range -10 -10 -10 10 10 10 --transform 0 -1 0 0 1 0 0 0 0 0 1 2"
    cli("voxelize", "a.npy", "--voxel-size", 1, *words.split(), "-o", "a.npz")
    assert voxcli.load("a.npz").centers().tolist() == [[-0.5, 1.5, 2.5]]


def test_a_batch_into_a_folder_named_after_its_size_can_be_run_again(cli):
    job = ("batch", SCAN, "--voxel-size", 0.4, 0.4, 0.4, "-o", 0.4, "-j", 1, "--json")
    assert [cli(*job).json["done"] for _ in range(2)] == [1, 0]


def test_the_advice_names_the_columns_too(cli):
    np.fromfile(SCAN, np.float32).reshape(-1, 4)[:, :3].tofile("three.bin")
    advice = cli("voxelize", "three.bin").err.rpartition(" try ")[2].split()
    assert cli("voxelize", "three.bin", *advice, "--json").json["points"] == SCAN.stat().st_size // 16


def test_errors_with_other_fixes_stay_apart(cli):
    Path("scans").mkdir()
    points = np.fromfile(SCAN, np.float32).reshape(-1, 4)[:12_000]
    points[:, :3].tofile("scans/three.bin")
    np.column_stack([points, np.arange(len(points), dtype=np.float32) % 32]).tofile("scans/five.bin")
    said = cli("batch", "scans", "-o", "out", "--voxel-size", 1, "-j", 1).err
    assert "--columns 3" in said and "--columns 5" in said and "likewise" not in said


def test_like_errors_of_a_batch_are_one_line(cli):
    Path("scans").mkdir()
    for number in range(10):
        Path(f"scans/{number}.ply").write_text("no cloud")
    Path("scans/empty.ply").touch()
    np.save("scans/good.npy", np.ones((2, 3)))
    ran = cli("batch", "scans/*", "-o", "out", "--voxel-size", 1, "-j", 1, "--json")
    errors = [line for line in ran.err.splitlines() if line.startswith("error")]
    assert len(json.loads(ran.out)["failures"]) == 11 and len(errors) <= 2
    assert re.search(r"scans/0.ply: .* likewise (9|10) other files: \S*scans/1.ply, ", errors[0])


@pytest.mark.parametrize("shape", [(32, 32, 32), (200, 200, 16), (200, 200, 8), (10, 10, 10), (3, 64, 512)])
def test_a_dense_grid_is_not_taken_for_points(cli, shape):
    np.save("a.npy", values := np.random.RandomState(0).rand(*shape))
    np.savez("a.npz", semantics=values)
    for name in ("a.npy", "a.npz"):
        assert "dense grid" in cli("voxelize", name, "--voxel-size", 1).err
        report = cli("voxelize", name, "--voxel-size", 1, "--columns", shape[-1], "--json").json
        assert report["points"] == shape[0] * shape[1]


def test_a_wide_grid_of_classes_is_not_taken_for_points(cli):
    np.save("a.npy", np.ones((200, 100, 8), np.int64))
    assert "dense grid" in cli("voxelize", "a.npy", "--voxel-size", 1).err


def test_an_organised_cloud_with_many_fields_is_read(cli):
    np.save("a.npy", np.ones((16, 512, 9)))
    assert cli("voxelize", "a.npy", "--voxel-size", 1, "--json").json["points"] == 16 * 512


def test_an_empty_result_names_the_filter_too(cli):
    np.save("a.npy", np.array([[0.5, 0.5, 0.5], [0.5, 0.5, 0.6], [7, 7, 7]]))
    said = cli("voxelize", "a.npy", "--voxel-size", 1, "--range", "0,0,0,1,1,1", "--where", "z>5").err
    assert "2 by --where" in said and "they span 7,7,7,7,7,7" in said and "the cloud spans" not in said


def result(name, points, *grid):
    voxcli.save(voxcli.voxelize(np.float32(points), voxcli.Grid(*grid)), name)


def test_cells_of_two_sizes_are_not_compared(cli):
    points = [[0.5, 0.5, 0.5], [1.5, 0.5, 0.5]]
    result("a.npz", points, 1)
    result("b.npz", points, 2)
    ran = cli("diff", "a.npz", "b.npz", "--json")
    assert ran.status == 1 and json.loads(ran.out)["details"] == [
        {"name": "voxel_size", "kind": "setting", "a": [1, 1, 1], "b": [2, 2, 2]},
        {"name": "voxels", "kind": "not compared", "a": 2, "b": 1},
    ]
    for name, size in (("c.npz", 1), ("d.npz", 2)):
        grid = voxcli.Grid(size, (0, 0, 0, *[4 * size] * 3))
        voxcli.save(voxcli.occupancy(np.float32(points), grid, sensor=(3.5, 0.5, 0.5)), name)
    assert "not compared" in (out := cli("diff", "c.npz", "d.npz").out) and "state" not in out


def test_columns_of_other_heights_are_compared(cli):
    for name, top in (("a.npz", 1), ("b.npz", 9)):
        result(name, [[0.5, 0.5, -top], [1.5, 0.5, 0]], (1, 1, np.inf))
    assert "features: 1 of 6 values differ, by up to 8" in cli("diff", "a.npz", "b.npz").out


def test_cells_are_matched_by_place_across_ranges(cli):
    result("a.npz", [[0.5, 0.5, 0.5, 1], [1.5, 0.5, 0.5, 2]], 1, (0, 0, 0, 4, 4, 4))
    result("b.npz", [[0.5, 0.5, 0.5, 1], [1.5, 0.5, 0.5, np.nan]], 1, (-2, 0, 0, 4, 4, 4))
    result("c.npz", [[0.5, 0.5, 0.5, 1]], 1, (-0.25, 0, 0, 3.75, 4, 4))
    details = json.loads(cli("diff", "a.npz", "b.npz", "--json").out)["details"]
    assert [one["name"] for one in details] == ["origin", "shape", "features"]
    figures = {
        "count": 1,
        "of": 8,
        "largest_gap": "nan",
        "index": [1, 3],
        "cell": [1, 0, 0],
        "a": 2,
        "b": "nan",
    }
    assert details[-1] == {"name": "features", "kind": "values", **figures}
    assert "not compared" in cli("diff", "a.npz", "c.npz").out


@pytest.mark.parametrize("name", ["a.laz", "a.ply", "a.csv", "a.bin"])
def test_a_good_cloud_is_not_called_damaged(cli, name):
    cli("downsample", SCAN, "--voxel-size", 1, "-o", name)
    ran = cli("diff", name, name)
    assert ran.status == 2 and "damaged" not in ran.err and "an .npz as its output" in ran.err
