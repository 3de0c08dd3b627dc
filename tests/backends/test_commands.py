"""`voxcli op`, `voxcli backends` and `voxcli bench` as a user meets them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import SAMPLES, VOXCLI, assert_same_bits

JOB = ("voxelize", SAMPLES / "street.bin", "--voxel-size", "0.2", "-o", "out.npz")


@pytest.fixture
def arrays(cli):
    np.save("x.npy", np.asfortranarray([[0.5, 1.5, -0.5], [2.5, 0.5, 1.5]], ">f4"))
    np.save("starts.npy", [0, 1])
    np.save("order.npy", [1, 0, 1])
    np.save("index.npy", [[2, 2]])
    np.save("ids.npy", [[0, 0, 0]])


@pytest.mark.parametrize(
    ("line", "dtype", "expected"),
    [
        ("dynamic-voxelize x.npy --voxel-size 1 --range -1,0,0,4,4,4", "i4", [[-1, -1, -1], [1, 0, 3]]),
        ("scatter-sum x.npy starts.npy order.npy", "f4", [[2.5, 0.5, 1.5], [3, 2, 1]]),
        ("scatter x.npy index.npy x.npy --axis -1 --mode add", "f4", [[0.5, 1.5, 1.5], [2.5, 0.5, 1.5]]),
        ("scatter ids.npy index.npy --axis 1 --value -9007199254740993", "i8", [[0, 0, -(2**53) - 1]]),
        ("sum x.npy", "f4", [1.5, 4.5]),
        ("trunc x.npy", "f4", [[0, 1, -0.0], [2, 0, 1]]),
    ],
)
def test_each_operator_from_file_to_file(cli, arrays, line, dtype, expected):
    name = line.split()[0]
    report = cli("op", *line.split(), "-o", "out.npy", "--json").json
    assert_same_bits(np.load("out.npy"), np.array(expected, dtype))
    assert list(report["seconds"]) == ["startup", "read", "prepare", "kernel", "write", "total"]
    ran = cli("op", *line.split())
    assert "not written" in ran.out and "kernel" in ran.out
    assert f"  voxcli op {name} " in cli("op", name, "--help").out.partition("Example")[2]


def test_a_range_that_is_no_whole_number_of_voxels_gets_its_warning(cli, arrays):
    ran = cli("op", "dynamic-voxelize", "x.npy", "--voxel-size", 0.4, "--range", "0,0,0,1,2,2")
    assert ran.status == 0 and "x = 1.2 instead of 1" in ran.err


def test_an_operator_on_a_device(cli, arrays):
    pytest.importorskip("torch")
    report = cli(
        "op", "sum", "x.npy", "--backend", "torch", "--device", "cpu", "-o", "out.npy", "--json"
    ).json
    assert {"startup", "upload", "kernels", "download"} <= set(report["seconds"])
    assert np.load("out.npy").tolist() == [1.5, 4.5]


def test_an_operators_output_is_left_alone_without_overwrite(cli, arrays):
    assert cli("op", "trunc", "x.npy", "-o", "ids.npy").status == 1
    assert np.load("ids.npy").shape == (1, 3)
    assert "also an input" in cli("op", "trunc", "x.npy", "-o", "x.npy", "--overwrite").err
    assert cli("op", "trunc", "x.npy", "-o", "ids.npy", "--overwrite").status == 0
    assert np.load("ids.npy").shape == (2, 3)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("trunc absent.npy", 1, "absent.npy: cannot be read"),
        ("trunc text.npy", 1, "text.npy: is not a NumPy array"),
        ("trunc objects.npy", 1, "objects.npy: holds pickled objects"),
        ("trunc huge.npy", 1, "huge.npy: is truncated"),
        ("sum ids.npy", 1, "ids.npy: x has type int64"),
        ("scatter x.npy index.npy --value 1", 1, "index.npy: index holds 2"),
        ("scatter x.npy index.npy", 2, "SOURCE file or --value"),
        ("trunc x.npy --backend cpu --device cuda", 2, "no device 'cuda'"),
    ],
)
def test_an_operators_bad_input_is_named(cli, arrays, line, status, message):
    Path("text.npy").write_text("1 2 3\n")
    np.save("objects.npy", np.array([{}]))
    with open("huge.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**40, 2**40)}
        np.lib.format.write_array_header_1_0(file, header)
    ran = cli("op", *line.split(), "-o", "out.npy")
    assert (ran.status, ran.err.count("\n")) == (status, 1) and message in ran.err
    assert not os.path.exists("out.npy")


def run_with(folder, *arguments):
    """A real process that finds the modules in `folder` first."""
    variables = os.environ | {"PYTHONPATH": str(folder)}
    command = [*VOXCLI, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        ("RuntimeError('no driver\\nmore')", "failed to load (no driver); reinstall"),
        ("ModuleNotFoundError(name='torch')", 'needs torch; run pip install "voxcli[{}]"'),
    ],
)
def test_a_broken_or_missing_torch(tmp_path, failure, reason):
    (tmp_path / "torch.py").write_text(f"raise {failure}")
    rows = {
        row["name"]: row for row in json.loads(run_with(tmp_path, "backends", "--json").stdout)["backends"]
    }
    assert rows["numpy"]["available"]
    for name in ("torch", "cuda", "ascend"):
        assert not rows[name]["available"] and reason.format(name) in rows[name]["reason"]
    ran = run_with(tmp_path, *JOB, "--backend", "cuda")
    assert ran.returncode == 1 and reason.format("cuda") in ran.stderr and not list(tmp_path.glob("*.npz"))
    assert run_with(tmp_path, "backends", "--check", "npu").returncode == 1
    ran = run_with(tmp_path, "bench", "--repeats", 1)
    assert ran.returncode == 0 and ran.stdout.count("not timed") == 3 * ("failed" in reason)


@pytest.mark.parametrize(
    ("device", "status", "message"), [("cuda:99", 1, "cannot use the device"), ("gpu", 2, "no device 'gpu'")]
)
def test_a_device_that_is_not_there(cli, device, status, message):
    pytest.importorskip("torch")
    ran = cli(*JOB, "--backend", "torch", "--device", device)
    assert ran.status == status and message in ran.err and not os.listdir()
    rows = cli("bench", "--device", device, "--repeats", 1, "--json").json["backends"]
    assert {"numpy"} <= {row["name"] for row in rows if row["available"]} <= {"numpy", "cpu"}


def test_the_host_backends_import_no_torch(tmp_path):
    script = (
        "import sys, voxcli; from voxcli.cli.app import run; voxcli.ops.trunc([1.5]);"
        f"assert run({list(map(str, JOB))}) == run(['backends', '--check', 'numpy']) == 0;"
        "assert 'torch' not in sys.modules"
    )
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


PLUGINS = """
from voxcli.backends import NumpyBackend

class Faithful(NumpyBackend):
    name = "faithful"

class Sloppy(NumpyBackend):
    name = "sloppy"

    def voxelize(self, xyz, features, lattice, request, timer):
        reduced = super().voxelize(xyz[::-1], features[::-1], lattice, request, timer)
        return reduced._replace(point_to_voxel=reduced.point_to_voxel[::-1])

    def trunc(self, values, timer):
        return super().trunc(values, timer) + 0

    def scatter_sum(self, features, starts, order, timer):
        raise NotImplementedError("not yet")
"""


def test_third_party_backends_get_the_same_check(tmp_path):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    (record := tmp_path / "plugins-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: plugins\nVersion: 1\n")
    (record / "entry_points.txt").write_text(
        "[voxcli.backends]\nfaithful = plugins:Faithful\nsloppy = plugins:Sloppy\n"
    )
    assert (
        json.loads(run_with(tmp_path, *JOB, "--backend", "faithful", "--json").stdout)["backend"]
        == "faithful"
    )
    ran = run_with(tmp_path, "backends", "--check", "faithful", "sloppy")
    assert ran.returncode == 1 and "did not pass for sloppy;" in ran.stderr
    assert "faithful: pass" in ran.stdout and "sloppy: FAIL" in ran.stdout
    for finding in ("sum on a KITTI grid: features: ", "first 0.0 instead of -0.0", "scatter_sum: not yet"):
        assert finding in ran.stdout


def test_an_unknown_backend_is_bad_usage(cli):
    ran = cli("backends", "quantum")
    assert ran.status == 2 and "choose from" in ran.err
