"""The help and the reports, as a newcomer reads them."""

import json
import re
import subprocess
import time
from decimal import Decimal

import numpy as np
import pytest
from sources import bags
from support import SAMPLES, VOXCLI

import voxcli
from voxcli.cli.app import COMMANDS

JOB = ("voxelize", SAMPLES / "street.bin", "--voxel-size", 0.5)


def stage_rows(text):
    found = re.findall(r"^(\w+) +([\d.]+) m?s +(\d+)%", text, re.M)
    return {stage: (Decimal(spent), int(share)) for stage, spent, share in found}


@pytest.mark.parametrize("command", [(), *((name,) for name in COMMANDS)], ids=str)
def test_the_short_help_fits_a_screen(cli, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli(*command, "-h").out.splitlines()
    assert 5 < len(lines) <= 40 and max(map(len, lines)) <= 80


def test_the_long_help_has_the_rest(cli):
    short, long = (cli("voxelize", flag).out for flag in ("-h", "--help"))
    assert all(flag in short for flag in ("--voxel-size", "--backend", "--reduce", "--help lists all"))
    assert "--camera-view" not in short and "--camera-view" in long


@pytest.mark.parametrize(
    "command",
    [
        JOB,
        ("downsample", *JOB[1:]),
        ("occupancy", *JOB[1:]),
        ("batch", SAMPLES / "drive", *JOB[2:], "-o", "out"),
    ],
    ids=lambda words: words[0],
)
def test_the_rows_add_up(cli, command):
    rows = stage_rows(cli(*command).out)
    total = rows.pop("work")
    assert len(rows) > 3 and tuple(map(sum, zip(*rows.values(), strict=True))) == total


def test_host_backends_have_the_same_stages(cli):
    pytest.importorskip("_voxcli_kernels")
    cpu, numpy = (list(cli(*JOB, "--backend", name, "--json").json["seconds"]) for name in ("cpu", "numpy"))
    assert cpu == numpy


def test_startup_counts_what_python_did_before_the_command():
    burn = "import time\nwhile time.process_time() < 0.5: pass\nfrom voxcli.cli import main; main()"
    start = time.perf_counter()
    ran = subprocess.run([VOXCLI[0], "-c", burn, *map(str, JOB), "--json"], capture_output=True, check=True)
    seconds = json.loads(ran.stdout)["seconds"]
    assert 0.5 <= seconds["startup"] < seconds["total"] <= time.perf_counter() - start


def test_a_batch_keeps_wall_time_and_the_workers_sum_apart(cli):
    out = cli("batch", SAMPLES / "drive", *JOB[2:], "-o", "out").out
    assert re.search(r"^wall time +[\d.]+ m?s$", out, re.M) and "summed over 8 files" in out


def test_the_report_and_info_say_what_the_arrays_mean(cli):
    np.save("a.npy", np.float32([[-2.5, 4.5, 0.5]]))
    ran = cli("voxelize", "a.npy", "--voxel-size", 1, "--reduce", "max", "--backend", "numpy", "-o", "a.npz")
    for out in (ran.out, cli("info", "a.npz").out):
        assert "z, y, x cells, counted from the grid's corner at x = -3, y = 4, z = 0" in out
        assert "x, y, z; reduce: max" in out
    assert "1 point, 1 kept, 1 voxel," in ran.out and "numpy, in float32" in ran.out
    assert "0.0 M" not in ran.out
    assert "1 point of 1 scan," in cli("occupancy", "a.npy", "--voxel-size", 1).out


def test_a_bags_names_stay_whole_and_its_errors_short(cli, monkeypatch):
    pytest.importorskip("rosbags")
    monkeypatch.setenv("COLUMNS", "60")
    topic = "/robot_with_a_long_name/sensors/front/lidar/points_filtered"
    links = [bags.link("/tf_static", 1, "base", f"a_long_frame_{n}", (0, 0, 0), 0) for n in range(80)]
    bag = bags.write(
        "mcap", [*links, bags.cloud(1, np.rec.fromarrays(np.eye(3, dtype="f4"), names="x,y,z"), topic)]
    )
    assert topic in cli("info", bag).out
    for poses in ("auto", "tf:map"):
        error = cli("voxelize", bag, "--voxel-size", 1, "--poses", poses).err
        assert "more" in error and len(error) < 400


def test_diff_lines_up_fitted_grids(cli):
    for name, xs in (("a", [0.5, 5.5]), ("b", [5.5])):
        points = np.float32([[x, 0.5, 0.5] for x in xs])
        voxcli.save(voxcli.voxelize(points, voxcli.Grid(1)), f"{name}.npz")
        voxcli.save(voxcli.occupancy(points, voxcli.Grid(1), sensor=points), f"{name}_grid.npz")
    found = json.loads(cli("diff", "a.npz", "b.npz", "--json").out)["differences"]
    assert found == ["coords: 1 voxel only in A, first x, y, z = [0, 0, 0]"]
    found = json.loads(cli("diff", "a_grid.npz", "b_grid.npz", "--json").out)["differences"]
    assert [line for line in found if line.startswith("state")] == [
        "state: 1 known voxel of A outside the other grid"
    ]
