"""`--stats` and columns, as users give them and meet them."""

import json
from pathlib import Path

import numpy as np
import pytest
from backends.test_statistics import by_plain_loop, scattered
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLES

import voxcli

STREET = SAMPLES / "street.bin"
COLUMNS = voxcli.Grid((1, 1, np.inf))


def test_a_real_forest(data):
    cloud = voxcli.read(data / "forest/megaplot.laz")
    items = ["count", "z:max", "z:p95", "x:std", "gps_time:std", "intensity:mean", "classification:mode"]
    result = voxcli.voxelize(cloud, voxcli.Grid((10, 10, np.inf)), stats=items, point_map=True)
    assert result.counts.sum() == len(cloud) and not result.warnings
    np.testing.assert_allclose(result.features, by_plain_loop(cloud, result, items), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("backend", ["numpy", "auto"])
def test_values_are_not_rounded_before_they_are_accumulated(backend):
    count = 200_001
    fields = {axis: np.full(count, 0.1, "f4") for axis in "xyz"} | {"time": 1e9 + np.arange(count) % 3 / 8}
    result = voxcli.voxelize(voxcli.Cloud(fields), COLUMNS, stats="x:mean,x:std,time:std", backend=backend)
    assert result.features.tolist() == [[np.float32(0.1), 0, np.float32((2 / 3) ** 0.5 / 8)]]
    assert not result.warnings
    assert voxcli.voxelize(voxcli.Cloud(fields), COLUMNS, stats="time:max").features.tolist() == [
        [1e9 + 0.25]
    ]


@pytest.mark.parametrize(
    "typed", ["count,z:p95", " Count , Z : P95 ,", "[count, 'z:p95']", ["count", "z:p95"]]
)
def test_as_people_type_it(typed):
    assert voxcli.voxelize(scattered(9), COLUMNS, stats=typed).meta["fields"] == ["count", "z_p95"]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        *(
            (item, "sum, mean, max, min, prod, first, last, std, median, p0 to p100, or mode")
            for item in ("z:avg", "z", "z:p101", ":max", "")
        ),
        ("z:count", "takes no field"),
        ("z:max,Z:MAX", "twice"),
        ("height:max", "choose from x, y, z, intensity"),
    ],
)
def test_a_wrong_item_is_told_the_right_ones(cli, typed, words):
    ran = cli("voxelize", STREET, "--voxel-size", 1, "--stats", typed, "-o", "a.npz")
    assert ran.status and words in ran.err and not Path("a.npz").exists()


def test_it_stands_in_place_of_reduce_and_features(cli):
    job = (
        "voxelize",
        STREET,
        "--preset",
        "kitti-pointpillars",
        "--stats",
        "count",
        "--stats",
        "intensity:max",
    )
    report = cli(*job, "--reduce", "max", "--features", "x", "--max-range", 30, "--fill", 1, "--json").json
    assert report["fields"] == ["count", "intensity_max"] and report["reduce"] is None
    for flag in ("--reduce", "--features", "--fill"):
        assert any(text.startswith(f"{flag} is not used") for text in report["warnings"])
    assert "leave out --stats or --model-input" in cli(*job, "--model-input").err


def test_a_result_is_stored_whole_and_as_valid_json(cli):
    result = voxcli.voxelize(scattered(99), COLUMNS, stats="count,z:p2.5", dense=True, fill=np.nan)
    voxcli.save(result, "a.npz")
    json.loads(str(np.load("a.npz")["meta"]), parse_constant=pytest.fail)
    assert voxcli.load("a.npz").meta == result.meta
    assert np.isnan(result.dense[0]).sum() == result.dense[0].size - len(result)
    assert cli("info", "a.npz", "--json").json["fields"] == ["count", "z_p2.5"]


HEIGHTS = st.floats(-(2.0**100), 2.0**100) | st.sampled_from([-1e9, 0, 1, 9.999999999999, 2**24, 1 - 2**-24])


@given(
    st.lists(HEIGHTS, min_size=1, max_size=5),
    st.sampled_from(["f4", "f8"]),
    st.sampled_from(["auto", "float32"]),
    st.sampled_from(["floor", "nearest"]),
)
def test_a_column_holds_every_height(heights, stored, dtype, rounding):
    points = np.array([[0.25, 0.25, z] for z in heights], stored)
    result = voxcli.voxelize(points, COLUMNS, dtype=dtype, rounding=rounding)
    assert result.counts.tolist() == [len(heights)] and result.meta["grid"]["shape"] == [1, 1, 1]
    assert voxcli.downsample(points, COLUMNS, dtype=dtype, rounding=rounding).counts.tolist() == [
        len(heights)
    ]


@pytest.mark.parametrize("rounding", ["floor", "nearest"])
def test_a_range_crops_columns(rounding):
    points = np.float32([[0, 0, z] for z in (-3.1, -3, 0, 0.9, 1.1)])
    result = voxcli.voxelize(points, voxcli.Grid((1, 1, np.inf), (0, 0, -3, 2, 2, 1)), rounding=rounding)
    assert result.counts.tolist() == [3] and result.centers()[0, 2] == -1 and not result.warnings


@pytest.mark.parametrize("size", ["inf", "inf,1,1", "1,1,-inf", "1,1,nan"])
def test_only_z_may_be_endless(cli, size):
    assert "only SZ may be inf" in cli("voxelize", STREET, "--voxel-size", size).err


@pytest.mark.parametrize(
    "command",
    [
        ("voxelize", SAMPLES / "drive", "--poses", "auto"),
        ("occupancy", STREET, "-o", "a.npz"),
        ("survey", STREET, "--stats", "count,z:max", "--jobs", 1),
    ],
    ids=lambda command: command[0],
)
def test_every_command_takes_columns(cli, monkeypatch, command):
    monkeypatch.setattr("voxcli.aggregation.plan.MAP_SCANS", 2)
    report = cli(*command, "--voxel-size", "1,1,inf", "--json").json
    assert (
        report["grids"][0]["voxel_size"][2] == "inf" if "grids" in report else report["grid"]["shape"][2] == 1
    )


def test_the_viewer_colours_by_any_statistic(cli):
    from voxcli.view.scene import Look, make_scene

    result = voxcli.voxelize(scattered(900), COLUMNS, stats="z:p95,count,intensity:mode")
    for name, column, scale in ((None, 0, "linear"), ("count", 1, "log"), ("intensity:mode", 2, "classes")):
        colouring = make_scene("a", result, look=Look(colour=name)).colouring
        assert (colouring.values.tolist(), colouring.scale) == (result.features[:, column].tolist(), scale)
    for output in ("a.png", "a.html"):
        ran = cli("view", STREET, "--stats", "z:std,intensity:mode", "--color", "z_std", "-o", output)
        assert (ran.status, ran.err) == (0, "")


def test_a_flag_goes_before_a_configs_statistics(cli):
    Path("a.toml").write_text('voxel_size = [1, 1, inf]\nstats = ["z:p0.95", "count"]\n')
    report = cli("voxelize", STREET, "--config", "a.toml", "--json").json
    assert report["fields"] == ["z_p0.95", "count"] and "from p0 to p100" in report["warnings"][0]
    assert cli("voxelize", STREET, "--config", "a.toml", "--reduce", "max", "--json").json["reduce"] == "max"


def test_a_median_in_hard_mode_says_why_nothing_is_packed():
    result = voxcli.voxelize(
        np.float32([[0, 0, 0]]), voxcli.Grid(1), reduce="median", max_points=2, packed=True
    )
    assert "with --reduce median there is no padded array" in result.warnings[0]


def test_deviations_are_not_drawn_as_colours():
    from voxcli.view.scene import Look, make_scene

    cloud = voxcli.Cloud({name: np.float32([0.25, 0.5]) for name in ("x", "y", "z", "red", "green", "blue")})
    for word, has_colours in (("median", True), ("std", False)):
        scene = make_scene("a", voxcli.voxelize(cloud, voxcli.Grid(0.1), reduce=word), look=Look(cubes=1))
        assert any(one.name == "rgb" for one in scene.colourings) == has_colours


def test_the_warnings_about_statistics_come_before_the_others():
    result = voxcli.voxelize(np.float32([[0, 0, 0]]), voxcli.Grid(1), stats="z:p0.95", packed=True, fill=1)
    assert [line.split()[0] for line in result.warnings] == ["--packed", "z:p0.95", "--fill"]
