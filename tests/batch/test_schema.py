"""The results of a mixed dataset fit together, or voxcli says why they do not."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from batches import counts, manifest

import voxcli

BATCH = "batch", "in", "--voxel-size=1", "--jobs=1", "-o"
GRID = voxcli.Grid(1)


def cloud(seed=0, **highest):
    random = np.random.default_rng(seed)
    scales = {"x": 9, "y": 5, "z": 2, **highest}
    return voxcli.Cloud({name: random.random(700, "f4") * np.float32(most) for name, most in scales.items()})


@pytest.fixture
def mixed(cli):
    Path("in").mkdir()
    voxcli.write(cloud(0, intensity=1), "in/a.bin")
    voxcli.write(cloud(1, intensity=0), "in/b.bin")
    voxcli.write(cloud(2, scalar_Intensity=200, curvature=1), "in/c.ply")


def test_a_real_bin_and_ply_collate(cli, data):
    Path("in").mkdir()
    for name in ("lidar/kitti_000000.bin", "ply/lidar_scan.ply"):
        shutil.copy(data / name, "in")
    summary = cli(*BATCH, "out", "--features=x,y,z,intensity", "--json").json
    results = [voxcli.load(path) for path in Path("out").glob("*.npz")]
    assert [result.meta["fields"] for result in results] == [["x", "y", "z", "intensity"]] * 2
    assert voxcli.collate(results).batch_size == 2
    assert [group["scales"] for group in summary["groups"]] == [{"intensity": 1}, {"intensity": 255}]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"features": ["X", "y", "intensity"]}, ["x", "y", "intensity"]),
        ({"features": ["I", "R"]}, ["I", "R"]),
        ({"stats": "count,intensity:max,Z:min"}, ["count", "intensity_max", "z_min"]),
        ({"features": ["scan_angle"]}, ["ScanAngle"]),  # which is in degrees, and not in LAS's steps
    ],
)
def test_a_field_has_the_name_that_it_was_asked_by(options, expected):
    points = cloud(scalar_Intensity=200, red=1, ScanAngle=30)
    assert voxcli.voxelize(points, GRID, **options).meta["fields"] == expected


@pytest.mark.parametrize("streamed", [(), ("--memory-limit=100G",)])
def test_the_summary_groups_the_outputs_and_its_advice_works(cli, mixed, streamed):
    for expected in ((3, 0, 0), (0, 3, 0)):
        ran = cli(*BATCH, "out", "--json", *streamed)
        assert counts(ran) == expected
        assert [(group["files"], group["fields"][3:], group["scales"]) for group in ran.json["groups"]] == [
            (2, ["intensity"], {"intensity": 1}),
            (1, ["scalar_Intensity", "curvature"], {"intensity": 255}),
        ]
    text = cli(*BATCH, "out").out
    features, scale = (shlex.split(found) for found in re.findall(r"--(?:features|scale) [^\s;]+", text))
    assert "2 files, such as" in text and re.search(r"like \S+c\.ply apart", text)
    assert cli("batch", "in/c.ply", *BATCH[2:], "alike", *features, *scale).status == 0
    assert "differ" not in cli("batch", "in/*.bin", *BATCH[2:], "alike", *features).out
    assert {str(row["fields"]) for row in manifest("alike")} == {"['x', 'y', 'z', 'intensity']"}
    assert {row["scales"].get("intensity", 1) for row in manifest("alike")} == {1}


def test_colours_of_two_depths(cli):
    Path("in").mkdir()
    for name, most in (("a", 255), ("b", 65535)):
        np.save(
            f"in/{name}.npy",
            cloud(red=most, green=most, blue=9).table(("x", "y", "z", "red", "green", "blue"), "f4").round(),
        )
    job = "--columns=x,y,z,red,green,blue", "--json"
    (way,) = cli(*BATCH, "out", *job).json["to_make_alike"]
    assert way.endswith("b.npy apart, with --scale red=1/257,green=1/257,blue=1/257")
    assert cli(*BATCH, "clouds", "--to=ply", *job).json["to_make_alike"] == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {"features": None},
            r"features: result 0 has \(x, y, z, intensity\), and result 2 \(.*scalar_Intensity\)",
        ),
        ({"features": None}, r"features=\['x', 'y', 'z', 'intensity'\]"),
        ({"reduce": "max"}, "reduction: result 0 has sum, and result 2 max"),
        ({"order": "xyz"}, "order: result 0 has zyx"),
        ({"point_map": True}, "arrays: .*point_to_voxel"),
        ({"grid": voxcli.Grid(2)}, r"voxel size: result 0 has \(1.0, 1.0, 1.0\)"),
    ],
)
def test_collate_says_what_differs(options, words):
    first = voxcli.voxelize(cloud(intensity=1), GRID)
    options = {"grid": GRID, "features": first.meta["fields"], **options}
    with pytest.raises(voxcli.UsageError, match=words):
        voxcli.collate([first, first, voxcli.voxelize(cloud(scalar_Intensity=1), **options)])
