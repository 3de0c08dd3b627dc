"""Options that cannot have an effect beside the other options, or on these inputs."""

from pathlib import Path

import numpy as np
import pytest
from support import SAMPLES

import voxcli

SCAN = SAMPLES / "drive" / "velodyne" / "000003.bin"
SIZE = ("--voxel-size", 2)
KITTI = ("--preset", "kitti-second", "--model-input", "--camera-view", "calib.txt", "--image-size", "400,200")
MINKUNET = ("--preset", "semantickitti-minkunet", "--model-input")


@pytest.fixture(autouse=True)
def calibration(cli):
    from steps.reference import CALIBRATION

    Path("calib.txt").write_text(CALIBRATION)


@pytest.mark.parametrize(
    ("command", "idle"),
    [
        (("voxelize", SCAN, *SIZE), ("--topic", "/points")),
        (("downsample", SCAN, *SIZE), ("--clamp",)),
        (("voxelize", SCAN, *SIZE), ("--no-voxels",)),
        (("voxelize", SCAN, *SIZE), ("--no-labels",)),
        (("voxelize", SCAN, *SIZE, "--labels", "auto"), ("--no-labels",)),
        (("occupancy", SCAN, *SIZE), ("--ignore-label", 0)),
        (("voxelize", SAMPLES / "room.ply", *SIZE), ("--columns", 4)),
        (("voxelize", SCAN, *KITTI), ("--infos", "no-such.pkl")),
        (("voxelize", SCAN, *MINKUNET), ("--image-size", "9,9")),
        (("occupancy", SCAN, *SIZE, "--layout", "occ3d", "-o", "a.npz", "--overwrite"), ("--scan-counts",)),
        (("batch", SCAN, *SIZE, "-o", "out", "--dry-run"), ("--topic", "/points")),
        (("batch", SCAN, *SIZE, "-o", "out", "--dry-run"), ("--clamp",)),
        (("survey", SCAN, *SIZE), ("--topic", "/points")),
        (("bench", SCAN, *SIZE, "--backend", "numpy", "--repeats", 1), ("--clamp",)),
        (("info", SCAN), ("--topic", "/points")),
        (("voxelize", SCAN, SCAN, *SIZE, "--scan", 3), ("--no-labels",)),
        (("batch", SCAN, *SIZE, "--to", "ply", "-o", "out", "--dry-run"), ("--no-labels",)),
        (("voxelize", SCAN, *SIZE, "--backend", "numpy"), ("--threads", 3)),
        (("voxelize", SCAN, *SIZE, "--max-points", 3), ("--hard",)),
        (("voxelize", SCAN, *SIZE), ("--frames", "::2")),
        (("voxelize", SCAN, *SIZE, "--features", "x,y"), ("--scale", "intensity=2")),
        (("occupancy", SCAN, *SIZE), ("--scale", "intensity=2")),
        (("downsample", SCAN, *SIZE), ("--point-map",)),
    ],
    ids=lambda words: str(words[0]),
)
def test_the_report_says_so(cli, command, idle):
    def told(*more):
        return [text for text in cli(*command, *more, "--json").json["warnings"] if "is not used" in text]

    assert told() == []
    (warning,) = told(*idle)
    assert warning.startswith(f"{idle[0]} is not used: ")


def test_info_of_a_result_takes_no_poses(cli):
    cli("voxelize", SCAN, *SIZE, "-o", "a.npz")
    assert "--poses is not used" in cli("info", "a.npz", "--poses", "auto").err


def test_python_calls_say_so():
    points, grid = np.eye(3, dtype="f4"), voxcli.Grid(1, (0, 0, 0, 2, 2, 2))
    with pytest.raises(TypeError, match="reduce is an option of voxelize"):
        voxcli.downsample(points, 1, reduce="max")
    with pytest.raises(TypeError, match="reduce is an option of voxelize"):
        voxcli.read(SCAN, reduce="max")
    with pytest.raises(TypeError, match=r"pass it to voxcli\.Grid"):
        voxcli.voxelize(points, grid, voxel_size=2)
    assert "--memory-limit is not used" in voxcli.voxelize(points, grid, memory_limit="1G").warnings[0]
    voxelizer = voxcli.Voxelizer(grid, padded=False)
    for _ in range(2):  # the second call too, which might take the short cut
        assert "padded is not used" in voxelizer(points).warnings[0]


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (MINKUNET, ("--origin", "1,1,1")),
        (MINKUNET, ("--reduce", "sum")),
        (MINKUNET, ("--label-map", "semantickitti")),
        (KITTI, ("--origin", "1,1,1")),
        (KITTI, ("--max-points", 2)),
        (KITTI, ("--min-range", 10)),
    ],
)
def test_overriding_a_model(cli, model, change):
    assert cli("voxelize", SCAN, *model, "--json").json["warnings"] == []
    (warning,) = cli("voxelize", SCAN, *model, *change, "--json").json["warnings"]
    assert warning.startswith(f"{change[0]} overrides the preset")


def test_overriding_a_model_with_points_in_memory():
    voxelizer = voxcli.Voxelizer.from_preset("semantickitti-minkunet", model_input=True, reduce="sum")
    assert "--reduce overrides" in voxelizer(np.ones((3, 4), "f4")).warnings[0]


@pytest.mark.parametrize("backend", ["numpy", "auto"])
def test_boxes_add_up(cli, backend):
    np.save("a.npy", np.float32([[x + 0.5, 0.5, 0.5] for x in range(5)]))
    boxes = ("--drop-box", "0,0,0,1,1,1", "--drop-box", "2,0,0,4,1,1")
    report = cli(
        "voxelize", "a.npy", "--voxel-size", 1, *boxes, "--backend", backend, "-o", "a.npz", "--json"
    ).json
    result = voxcli.load("a.npz")
    assert (result.features[:, 0].tolist(), report["dropped"]["drop_box"]) == ([1.5, 4.5], 3)
    assert not report["warnings"]
    assert voxcli.read("a.npy", drop_box=[(0, 0, 0, 1, 1, 1), (2, 0, 0, 4, 1, 1)])["x"].tolist() == [1.5, 4.5]


@pytest.mark.parametrize(
    "twice",
    [
        ("--reduce", "mean", "--reduce=max"),
        ("--output", "a.npz", "-o", "b.npz"),
        ("--scale", "x=2", "--scale", "y=2,x=3"),
    ],
)
def test_a_flag_that_does_not_add_up_warns(cli, twice):
    ran = cli("voxelize", SCAN, *SIZE, *twice, "--json")
    (warning,) = ran.json["warnings"]
    assert warning.startswith(twice[0]) and "only the last" in warning and ran.err.count(warning) == 1


def test_a_command_with_no_report_warns_too(cli):
    assert (
        "--color is given 2 times"
        in cli("view", SCAN, "--color", "count", "--color", "height", "-o", "a.png").err
    )


def test_a_batch_goes_by_the_voxel_size_that_it_uses(cli):
    def run(size):
        Path("job.toml").write_text(f"target_points = 50\nvoxel_size = {size}\n")
        return cli("batch", SCAN, "--config", "job.toml", "-o", "out")

    assert run(2).status == 0
    assert "other settings" in run(0.5).err


def test_a_presets_range_gives_way_to_the_calls_grid():
    assert "range is not used" in str(voxcli.voxelize(SCAN, voxcli.Grid(1), preset="kitti-second").warnings)
