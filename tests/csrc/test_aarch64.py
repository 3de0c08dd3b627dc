"""The kernels cross-compiled for 64-bit Arm by the project's CMake file and run under qemu."""

import os
import re
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
from clouds import scenes
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, SAMPLES

import voxcli
from voxcli.backends.beams import in_ticks
from voxcli.grid import Lattice, finite_bounds, make_lattice
from voxcli.options.reductions import FOLDS

COMPILER, EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"
CMAKE = shutil.which("cmake", path=os.path.dirname(sys.executable)) or shutil.which("cmake")
STREET = np.fromfile(SAMPLES / "street.bin", np.float32).reshape(-1, 4)
ANY_LATTICE = Lattice("float32", (1, 1, 1), (0, 0, 0), (0, 0, 0), (1, 1, 1))

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (CMAKE and shutil.which(COMPILER) and shutil.which(EMULATOR)),
        reason=f"needs cmake, {COMPILER} and {EMULATOR}",
    ),
]
each_set = pytest.mark.parametrize("instruction_set", ["neon", "portable"])


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aarch64")
    settings = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_CXX_COMPILER": COMPILER,
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_EXE_LINKER_FLAGS": "-static",
        "VOXCLI_DRIVER": ROOT / "tests" / "csrc" / "driver.cpp",
    }
    subprocess.run(
        [CMAKE, "-S", ROOT, "-B", folder, *(f"-D{k}={v}" for k, v in settings.items())], check=True
    )
    subprocess.run([CMAKE, "--build", folder, "--parallel", "2"], check=True)

    def run(
        instruction_set, operation, table, lattice=ANY_LATTICE, reduce="sum", caps=None, more=b"", flags=()
    ):
        job = struct.pack(
            "<9d10q",
            *(*lattice.size, *lattice.anchor, *lattice.offset, *lattice.shape),
            *(*table.shape, table.itemsize, FOLDS.index(reduce), 2, *(caps or (0, 0))),
        )
        command = [EMULATOR, *flags, folder / "driver", instruction_set, operation]
        return subprocess.run(
            command, input=job + table.tobytes() + more, capture_output=True, check=True
        ).stdout

    return run


def assert_output(output, *arrays):
    same = output == b"".join(array.tobytes() for array in arrays)  # pytest would take long to explain
    assert same


def check(driver, instruction_set, points, grid, reduce, caps):
    options = {"max_points": caps[0], "max_voxels": caps[1]} if caps else {}
    expected = voxcli.voxelize(
        points, grid, reduce=reduce, point_map=True, dtype=points.dtype.name, backend="numpy", **options
    )
    assert_output(
        driver(instruction_set, "voxelize", points, expected.record.lattice, reduce, caps),
        np.uint64([len(expected), expected.record.dropped.non_finite]),
        *expected.arrays().values(),
    )


@each_set
@given(scenes() | scenes(np.float64), st.sampled_from(FOLDS), st.sampled_from([None, (2, 5)]))
def test_awkward_clouds(driver, instruction_set, scene, reduce, caps):
    check(driver, instruction_set, scene.points, voxcli.Grid(scene.size, scene.box), reduce, caps)


@each_set
def test_a_cloud_large_enough_for_threads(driver, instruction_set):
    points = np.concatenate([STREET + np.float32([step * 7.3, 0, 0, 0]) for step in range(10)])
    assert len(points) > 600_000
    check(driver, instruction_set, points, voxcli.Grid(0.02), "mean", None)


@given(scenes() | scenes(np.float64))
def test_cells_and_bounds(driver, scene):
    xyz, lattice = (
        scene.points[:, :3],
        make_lattice(voxcli.Grid(scene.size, scene.box), scene.points.dtype.name),
    )
    corners = finite_bounds(*xyz.T) or ([np.inf] * 3, [-np.inf] * 3)
    assert_output(
        driver("neon", "cells", scene.points, lattice), lattice.cells(xyz)[:, ::-1], np.array(corners)
    )


@pytest.mark.parametrize("row", [None, 0, 6, 19])
def test_a_point_at_the_origin(driver, row):
    points = np.eye(4, dtype="f4")[np.arange(20) % 3]
    if row is not None:
        points[row] = 0, -0.0, 0, 1
    assert_output(driver("neon", "origin", points), np.uint8([row is not None]))


@each_set
@pytest.mark.parametrize("sensor", [(0, 0, 0), (-20, 3, 4)])
def test_beams(driver, instruction_set, sensor):
    points = np.concatenate(
        [STREET[::7], np.float32([[1e30, 1e29, 0, 0], [np.nan, 0, 0, 0], [9e3, -4e3, 1, 0]])]
    )
    expected = voxcli.occupancy(
        points, voxcli.Grid(0.4, (-8, -20, -2, 40, 20, 2)), sensor=sensor, backend="numpy"
    )
    ticks = in_ticks(np.float64([sensor]), expected.lattice).astype(np.int64)
    assert_output(
        driver(instruction_set, "beams", points, expected.lattice, more=ticks.tobytes()), expected.state
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("length", [1, 3, 4, 31, 32, 101])
def test_sum_and_trunc(driver, dtype, length):
    values = (np.random.RandomState(length).randn(7, length) * 30).astype(dtype)
    values[0, 0], values[1, 0] = -0.25, np.inf
    assert_output(
        driver("neon", "elementwise", values),
        voxcli.ops.sum_last_axis(values, backend="numpy"),
        np.trunc(values),
    )


def instructions(log):
    """qemu lists each block's instructions once, and then names the block whenever it runs."""
    text = log.read_text()
    blocks = re.findall(r"^IN:.*\n0x([0-9a-f]+):((?:.+\n)+)", text, re.MULTILINE)
    lengths = {int(start, 16): block.count("\n") for start, block in blocks}
    return sum(lengths[int(start, 16)] for start in re.findall(r"^Trace .*?\[\w+/(\w+)/", text, re.MULTILINE))


def test_neon_runs_fewer_instructions_than_portable_code(driver, tmp_path):
    """With `-s`, this prints the figures of docs/architecture.md."""
    lattice, points = (
        make_lattice(voxcli.Grid(0.16, (0, -40, -3, 70.4, 40, 1)), "float32"),
        STREET[30_000:34_000],
    )
    flags = ("-d", "in_asm,exec,nochain", "-D", tmp_path / "log")

    def count(instruction_set, table):
        driver(instruction_set, "voxelize", table, lattice, flags=flags)
        return instructions(tmp_path / "log")

    neon, portable = (
        (count(name, points) - count(name, points[:0])) / len(points) for name in ("neon", "portable")
    )
    print(f"instructions a point: {neon:.0f} with NEON, {portable:.0f} without")
    assert 0 < neon < 0.75 * portable
