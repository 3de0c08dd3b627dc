"""What the interpreter cannot show: the instructions that the cuda backend's kernels become on a GPU."""

import collections
import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    if not importlib.util.find_spec("triton"):
        pytest.skip("Triton is not installed")
    variables = {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path_factory.mktemp("triton"))}
    script = Path(__file__).with_name("compile_kernels.py")
    ran = subprocess.run([sys.executable, script], env=os.environ | variables, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    launches = json.loads(ran.stdout)
    for launch in launches:
        launch["instructions"] = set(
            re.findall(r"^\s*(?:@!?%p\d+\s+)?([a-z]+\.[\w.:]+)", launch["ptx"], re.M)
        )
    return launches


def matching(launch, pattern):
    return {instruction for instruction in launch["instructions"] if re.search(pattern, instruction)}


def test_every_kernel_compiles_for_sm_90(launches):
    kernels = {launch["kernel"] for launch in launches}
    source = (ROOT / "voxcli/backends/torch/triton_kernels.py").read_text()
    assert kernels == set(re.findall(r"^def ([a-z]\w+)", source, re.M))
    assert all(".target sm_90" in launch["ptx"] for launch in launches)


def test_division_is_correctly_rounded(launches):
    for launch in launches:
        divides = launch["kernel"] in ("write_cells", "write_keys") or (
            "mean" in launch["case"] and launch["kernel"].endswith("_groups")
        )
        found = matching(launch, r"^(div|rcp)\..*f(32|64)")
        assert bool(found) == divides and found <= {"div.rn.f32", "div.rn.f64"}, launch["case"]


def test_nothing_is_flushed_to_zero_approximated_or_contracted(launches):
    for launch in launches:
        assert not matching(launch, r"\.ftz|\.approx|^(fma|mad)\..*f(32|64)"), launch["case"]
        # The assembler may contract only instructions that name no rounding.
        assert not matching(launch, r"^(add|sub|mul)\.f(32|64)"), launch["case"]
    assert any(matching(launch, r"^add\.rn\.f32") for launch in launches)


def test_extremes_are_chosen_by_comparing(launches):
    """The GPU's own max and min have other rules for NaN and signed zeros."""
    assert not any(matching(launch, r"^(max|min)\..*f(32|64)") for launch in launches)


def test_atomics_are_integers(launches):
    atomics = set().union(*(matching(launch, r"^(atom|red)\.") for launch in launches))
    assert atomics and all(re.search(r"\.(add|max)\.[su]32$", instruction) for instruction in atomics)


def test_another_scan_compiles_nothing_anew(launches):
    builds = collections.Counter(
        kernel
        for kernel, _ in {(one["kernel"], one["hash"]) for one in launches if one["case"] == "any size"}
    )
    assert builds.pop("copy_points") == 2  # padded, and packed for crowded voxels
    assert set(builds.values()) == {1}, builds
