"""`voxelize`, `diff` and `bench` as a user meets them, and how they fail."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import oracle
import pytest
from support import SAMPLES, VOXCLI, assert_same_bits, heed_interrupts

import voxcli
from voxcli.cli.app import COMMANDS

STREET = SAMPLES / "street.bin"
JOB = ("voxelize", STREET, "--voxel-size", 0.5)

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def test_the_main_job_on_a_real_scan(cli, data):
    scan = data / "lidar" / "kitti_000000.bin"
    ran = cli(
        "voxelize", scan, "--voxel-size", "0.05,0.05,0.1", "--range", "0,-40,-3,70.4,40,1", "-o", "out.npz"
    )
    assert (ran.status, ran.err) == (0, "")
    assert "115,384 points, 62,853 kept, 41,281 voxels, at most 30 points in one" in ran.out
    assert all(
        word in ran.out for word in ("52,531 out of range", "read", "write", "points/s", "peak memory")
    )


def test_the_file_and_the_json_report(cli):
    points = np.fromfile(STREET, np.float32).reshape(-1, 4)[::40]
    points.tofile("a.bin")
    box = (-10, -10, -3, 30, 10, 1)
    expected = oracle.voxelize(points, (0.5,) * 3, box, reduce="mean")
    options = ("--range", ",".join(map(str, box)), "--reduce", "mean", "--point-map", "--json")
    report = cli("voxelize", "a.bin", "--voxel-size", 0.5, *options, "-o", "a.npz").json
    stored = np.load("a.npz")
    for name in ("coords", "features", "counts", "point_to_voxel"):
        assert_same_bits(stored[name], getattr(expected, name))
    meta = json.loads(str(stored["meta"]))
    assert (meta["format_version"], meta["order"], meta["fields"]) == (6, "zyx", ["x", "y", "z", "intensity"])
    assert (report["points"], report["points_kept"]) == (len(points), expected.counts.sum())
    assert (report["voxels"], report["dropped"]) == (len(expected.counts), expected.dropped)
    assert {"read", "group", "reduce", "write", "total"} <= set(report["seconds"])


def test_the_bytes_depend_on_neither_backend_nor_name_nor_pipe(cli):
    cli(*JOB, "-o", "a.npz")
    cli(*JOB, "--backend", "numpy", "-o", "b.npz")
    piped = [*VOXCLI, "voxelize", "-", "--format", "bin", "--voxel-size", "0.5", "-o", "c.npz"]
    subprocess.run(piped, input=STREET.read_bytes(), check=True, capture_output=True)
    assert Path("a.npz").read_bytes() == Path("b.npz").read_bytes() == Path("c.npz").read_bytes()


@pytest.mark.parametrize(
    "spelling",
    [
        ["--range", "-8,-4,-3,8,4,1"],
        ["--range=-8,-4,-3,8,4,1"],
        ["--range", "[-8, -4, -3, 8, 4, 1]"],
        ["--range", "-8 -4 -3 8 4 1"],
    ],
)
def test_ways_to_type_a_range(cli, spelling):
    assert cli(*JOB, *spelling, "--json").json["grid"]["range"] == [-8, -4, -3, 8, 4, 1]


def test_no_point_in_range_is_an_empty_result_with_the_clouds_bounds(cli):
    np.float32([[1, 2, 3, 0], [4, 5, 6.5, 0]]).tofile("a.bin")
    ran = cli("voxelize", "a.bin", "--voxel-size", 1, "--range", "10,10,10,20,20,20", "-o", "a.npz")
    assert ran.status == 0 and "spans 1,2,3,4,5,6.5" in ran.err
    assert np.load("a.npz")["features"].shape == (0, 4)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--voxel-size", "0"], 2, "not positive"),
        (["--voxel-size", "-1"], 2, "not positive"),
        (["--voxel-size", "nan"], 2, "not finite"),
        (["--voxel-size", "0,05"], 2, "has 2 numbers"),
        (["--voxel-size", "big"], 2, "not a list of numbers"),
        (["--range", "0,0,0,1,-1,1"], 2, "lower bounds first"),
        (["--range", "0,0,0,1,1,1", "--origin", "0,0,0"], 2, "not both"),
        (["--max-points", "0"], 2, "whole number from 1"),
        (["--hard"], 2, "--max-points"),
        (["--backend", "quantum"], 2, "choose from auto"),
        (["--scale", "intensity"], 2, "FIELD=FACTOR"),
        (
            ["--features", "x,colour"],
            1,
            "street.bin: no field named 'colour'; choose from x, y, z, intensity",
        ),
        (["--labels", "kind"], 1, "no field named 'kind'"),
        (["-o", "missing/a.npz"], 1, "does not exist"),
        (["-o", "a.txt"], 2, "for a table"),
    ],
)
def test_bad_settings_get_one_line_and_leave_nothing(cli, arguments, status, message):
    ran = cli(*JOB, "-o", "a.npz", *arguments)
    assert (ran.status, ran.out, ran.err.count("\n")) == (status, "", 1)
    assert message in ran.err
    assert os.listdir() == []


def test_an_existing_output_needs_overwrite(cli):
    Path("a.npz").write_text("mine")
    ran = cli(*JOB, "-o", "a.npz")
    assert ran.status == 1 and "--overwrite" in ran.err
    assert Path("a.npz").read_text() == "mine"
    assert cli(*JOB, "-o", "a.npz", "--overwrite").status == 0
    assert len(voxcli.load("a.npz"))


@posix_only
def test_a_write_that_fails_midway_harms_nothing(tmp_path):
    import resource

    (tmp_path / "a.npz").write_text("mine")
    ran = subprocess.run(
        [*VOXCLI, *map(str, JOB), "-o", "a.npz", "--overwrite"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (ran.returncode, ran.stderr.count("\n")) == (1, 1)
    assert "a.npz: could not be written" in ran.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.npz", "mine")]


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_write_harms_nothing(tmp_path, number):
    (tmp_path / "a.npz").write_text("mine")
    # A write of 1 GB, which lasts long enough to be hit.
    command = [*VOXCLI, "voxelize", STREET, "--preset", "kitti-second", "--dense", "--features", "x,y,z"]
    process = subprocess.Popen(
        [*command, "-o", "a.npz", "--overwrite"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=heed_interrupts,
    )
    while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob(".voxcli-*")):
        time.sleep(0.001)
    process.send_signal(number)
    assert process.communicate()[1].strip() == "error: interrupted; no partial output was left behind"
    assert process.returncode == 130
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.npz", "mine")]


def test_names_stay_text_in_the_terminal(cli):
    ran = cli(*JOB, "--columns", "x,y,z,[red]i\x1b[2J", "-o", "[bold]a:smile:.npz")
    assert "[bold]a:smile:.npz" in ran.out and "[red]i\\x1b[2J" in ran.out


def test_without_the_kernels_auto_says_so_and_cpu_fails(tmp_path):
    hide = "import sys; sys.modules['_voxcli_kernels'] = None; from voxcli.cli import main; main()"
    command = [sys.executable, "-c", hide, *map(str, JOB), "--json"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert json.loads(ran.stdout)["backend"] == "numpy" and "slower numpy backend" in ran.stderr
    ran = subprocess.run([*command, "--backend", "cpu"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 1 and "C++17 compiler" in ran.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(cli, command):
    ran = cli(command, "--help")
    assert ran.status == 0 and f"  voxcli {command}" in ran.out.partition("Example")[2]


def test_version(cli):
    from importlib.metadata import version

    assert cli("--version").out.split()[-1] == version("voxcli")


def test_shell_completion(tmp_path):
    def complete(line):
        words = line.split()
        variables = {
            "_VOXCLI_COMPLETE": "bash_complete",
            "COMP_WORDS": line,
            "COMP_CWORD": str(len(words) - 1),
        }
        ran = subprocess.run(VOXCLI, env=os.environ | variables, cwd=tmp_path, capture_output=True, text=True)
        return [line.partition(",")[2] for line in ran.stdout.split()]

    assert complete("voxcli vo") == ["voxelize"]
    assert complete("voxcli voxelize --voxel") == ["--voxel-size"]
    assert complete("voxcli voxelize --preset kitti-s") == ["kitti-second"]
    assert complete("voxcli voxelize --backend c") == ["cpu", "cuda"]
    assert complete("voxcli op trunc --backend a") == ["auto", "ascend"]


def save(name, rows, **options):
    voxcli.save(voxcli.voxelize(np.float32(rows), voxcli.Grid(1, (0, 0, 0, 4, 4, 4)), **options), name)


def test_diff_says_where(cli):
    rows = [[2.5, 0, 0, 1], [0.5, 1, 0, 2]]
    save("a.npz", rows)
    save("same.npz", rows, backend="numpy")
    save("value.npz", [rows[0], [0.5, 1, 0, 2.0001]])
    save("extra.npz", [[0, 0, 0, 5], *rows], point_map=True)
    save("hard.npz", rows[::-1], max_voxels=9)
    assert cli("diff", "a.npz", "same.npz").status == 0
    ran = cli("diff", "a.npz", "value.npz")
    assert ran.status == 1 and "1 of 8 values" in ran.out and "x, y, z = [0, 1, 0]" in ran.out
    assert cli("diff", "a.npz", "value.npz", "--tolerance", 1e-3).status == 0
    assert json.loads(cli("diff", "a.npz", "extra.npz", "--json").out)["differences"] == [
        "coords: 1 voxel only in B, first x, y, z = [0, 0, 0]",
        "point_to_voxel: only in B",
    ]
    assert "another row order" in cli("diff", "a.npz", "hard.npz").out


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "cannot be read"),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "damaged"),
        (lambda path: np.savez(path, points=np.ones(3)), "not a voxcli result"),
        (lambda path: np.savez(path, **{**np.load(path), "counts": np.ones(5)}), "counts has shape"),
        (lambda path: np.savez(path, **{**np.load(path), "meta": '{"format_version": 99}'}), "newer voxcli"),
    ],
)
def test_diff_of_an_unreadable_result(cli, spoil, message):
    for name in ("a.npz", "b.npz"):
        save(name, [[1, 1, 1]])
    spoil(Path("b.npz"))
    ran = cli("diff", "a.npz", "b.npz")
    assert ran.status == 2 and "b.npz" in ran.err and message in ran.err


def test_bench_checks_and_times_a_backend(cli):
    (row,) = cli("bench", STREET, "--backend", "numpy", "--repeats", 1, "--json").json["backends"]
    assert row["exact"] and row["seconds"]["total"] > 0
    ran = cli("bench", "--repeats", 1)
    assert "a simulated scan: 120,000 points" in ran.out and "DIFFERS" not in ran.out


def test_every_where_counts(cli):
    np.save("a.npy", [[x, 0, z] for x in range(4) for z in range(3)])
    ran = cli("voxelize", "a.npy", "--voxel-size", 1, "--where", "x==0 or x==3", "--where", "z>0", "--json")
    assert ran.json["points_kept"] == 4


def test_a_small_job_loads_no_slow_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "voxcli", *map(str, JOB)]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "numpy" in loaded and "points/s" in ran.stdout
    assert not loaded & {
        "rich",
        "shutil",
        "laspy",
        "yaml",
        "PIL",
        "torch",
        "multiprocessing",
        "concurrent.futures",
    }
