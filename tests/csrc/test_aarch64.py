"""The kernels cross-compiled for 64-bit Arm and run under qemu, against the reference."""

import shutil
import struct
import subprocess

import numpy as np
import pytest
from clouds import scenes
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, SAMPLES

import voxcli
from voxcli.options import REDUCTIONS

COMPILER, EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"

pytestmark = pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which(EMULATOR)), reason=f"needs {COMPILER} and {EMULATOR}"
)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    program, source = tmp_path_factory.mktemp("aarch64") / "driver", ROOT / "voxcli" / "csrc"
    files = [
        ROOT / "tests" / "csrc" / "driver.cpp",
        source / "portable.cpp",
        source / "neon.cpp",
        source / "dispatch.cpp",
    ]
    flags = ["-std=c++17", "-O3", "-ffp-contract=off", "-static", "-pthread", f"-I{source}"]
    subprocess.run([COMPILER, *flags, *files, "-o", program], check=True)
    return program


def check(driver, points, grid, reduce, caps):
    options = {"max_points": caps[0], "max_voxels": caps[1]} if caps else {}
    expected = voxcli.voxelize(
        points, grid, reduce=reduce, point_map=True, dtype=points.dtype.name, backend="numpy", **options
    )
    lattice = expected.meta["grid"]
    job = struct.pack(
        "<9d10q",
        *(*lattice["voxel_size"], *lattice["origin"], *lattice["offset"], *lattice["shape"]),
        *(*points.shape, points.itemsize, REDUCTIONS.index(reduce), 2, *(caps or (0, 0))),
    )
    output = subprocess.run(
        [EMULATOR, driver], input=job + points.tobytes(), capture_output=True, check=True
    ).stdout
    same = output == struct.pack("<Q", len(expected)) + b"".join(
        array.tobytes() for array in expected.arrays().values()
    )
    assert same


@given(scenes() | scenes(np.float64), st.sampled_from(REDUCTIONS), st.sampled_from([None, (2, 5)]))
def test_awkward_clouds(driver, scene, reduce, caps):
    check(driver, scene.points, voxcli.Grid(scene.size, scene.box), reduce, caps)


def test_a_cloud_large_enough_for_threads(driver):
    street = np.fromfile(SAMPLES / "street.bin", np.float32).reshape(-1, 4)
    points = np.concatenate([street + np.float32([step * 7.3, 0, 0, 0]) for step in range(10)])
    assert len(points) > 600_000
    check(driver, points, voxcli.Grid(0.02), "mean", None)
