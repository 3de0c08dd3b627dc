"""`Request` has a typed field for each option of the table."""

import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT

import voxcli
from voxcli.request import FIELDS, Request


def test_the_fields_are_the_tables():
    own = {field.name: field.default for field in dataclasses.fields(Request) if field.name != "grid"}
    assert own == {name: option.default for name, option in FIELDS.items()}


def test_a_misspelt_option_does_not_run():
    with pytest.raises(TypeError, match="point_mpa"):
        Request().replace(point_mpa=True)


@pytest.mark.slow
def test_mypy_finds_a_misspelt_option(tmp_path):
    pytest.importorskip("mypy")
    lines = [
        "from voxcli.request import Request",
        "Request(max_points=3).replace(point_map=True).max_points",
        "Request().max_pionts",
        "Request().replace(point_mpa=True)",
        "Request(max_pionts=3)",
        "Request().replace(max_points='three')",
    ]
    (tmp_path / "program.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path / "cache", tmp_path / "program.py"]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    assert [int(line.split(":")[1]) for line in found if ": error:" in line] == [3, 4, 5, 6]


def test_a_calls_generator_is_not_kept():
    voxelizer = voxcli.Voxelizer(voxcli.Grid(1), reduce="first", shuffle=7)
    points = np.float32([[0, 0, 0, value] for value in range(50)])
    result = voxelizer(points, rng=np.random.default_rng(1))
    assert result.features[0, 3] == np.random.default_rng(1).permutation(50)[0]
    assert result.meta["shuffle"] is None and b"Generator" not in pickle.dumps(result)
