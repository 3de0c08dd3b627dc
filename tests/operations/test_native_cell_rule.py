"""The kernel for rounding to the nearest cell is used for that rule alone, and gives NumPy's cells."""

import numpy as np
import pytest

import voxcli
from voxcli import backends
from voxcli.cells.rules import with_cell_rule
from voxcli.grid import make_lattice
from voxcli.options import table as options
from voxcli.request import Request
from voxcli.support.timing import Timer

pytest.importorskip("_voxcli_kernels")

GRID = voxcli.Grid(0.5, (-2, -2, -2, 2, 2, 2))
POINTS = np.random.default_rng(0).integers(-24, 24, (500, 3)) / 8  # with ties, and points outside the grid
# A value for each option of the rule, other than the one that the kernel has.
OTHER_VALUES = {"rounding": "floor", "coordinates": "cylindrical", "clamp": True, "last_cells": (5, -1, 6)}


@pytest.fixture
def kernel_calls(monkeypatch):
    cpu, calls = backends.shared("cpu"), []
    kernel = type(cpu).nearest_cells
    monkeypatch.setattr(type(cpu), "nearest_cells", lambda *given: calls.append(given) or kernel(*given))
    return calls


def cells(backend, dtype="float32", **changes):
    # Rows by x first are a cell rule too, so there is one even when the rounding is `floor`.
    request = Request(GRID, rounding="nearest", rows="xyz").replace(**changes)
    following = with_cell_rule(backends.shared(backend), request)
    return following.dynamic_voxelize(POINTS.astype(dtype), make_lattice(GRID, dtype), Timer()).tolist()


@pytest.mark.parametrize(("dtype", "calls"), [("float32", 1), ("float64", 0)])
def test_nearest_cells_against_a_loop(kernel_calls, dtype, calls):
    rounded = [[round((value + 2) / 0.5) for value in point[::-1]] for point in POINTS.tolist()]
    assert cells("cpu", dtype) == [cell if 0 <= min(cell) <= max(cell) < 8 else [-1] * 3 for cell in rounded]
    assert len(kernel_calls) == calls


@pytest.mark.parametrize("name", [*(option.name for option in options.GROUPS["Cells"]), "last_cells"])
def test_every_other_option_is_followed(name):
    change = {name: OTHER_VALUES[name]}
    assert cells("cpu", **change) == cells("numpy", **change) != cells("numpy")


def test_an_option_that_the_kernel_does_not_know_turns_it_off(kernel_calls, monkeypatch):
    monkeypatch.setitem(options.GROUPS, "Cells", (*options.GROUPS["Cells"], options.OPTIONS["dense"]))
    cells("cpu", dense=True)
    assert not kernel_calls
