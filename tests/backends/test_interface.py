"""What every backend declares and reports."""

import itertools

import numpy as np
import pytest

import voxcli
from voxcli import backends
from voxcli.backends import Backend, NumpyBackend
from voxcli.cells.rules import with_cell_rule
from voxcli.cloud import as_cloud
from voxcli.grid import make_lattice
from voxcli.operations.voxelize.assembly import voxelize_chunks
from voxcli.request import Request
from voxcli.steps.base import Chunk
from voxcli.support.timing import Timer

GRID = voxcli.Grid(1, (0, 0, 0, 8, 8, 8))


class Minimal(Backend):
    """Another package's backend: only the six required methods, and no call of the base constructor."""

    name = "minimal"

    def __init__(self, device=None): ...

    voxelize, dynamic_voxelize = NumpyBackend.voxelize, NumpyBackend.dynamic_voxelize
    scatter_sum, scatter = NumpyBackend.scatter_sum, NumpyBackend.scatter
    sum_last_axis, trunc = NumpyBackend.sum_last_axis, NumpyBackend.trunc


def test_a_backend_needs_no_optional_ability():
    points = np.float32([[0.25, 0, 0], [1.75, 0, 0], [2.25, 0, 0]])
    request = Request(GRID, min_range=1, rounding="nearest", first_label=True)
    result = voxelize_chunks([Chunk(as_cloud(points), np.array([7, 8, 9]))], request, Minimal(), Timer())
    assert (result.coords.tolist(), result.counts.tolist(), result.labels.tolist()) == ([[0, 0, 2]], [2], [8])


def test_a_cell_rule_keeps_the_backends_abilities():
    pytest.importorskip("_voxcli_kernels")
    cpu = backends.shared("cpu")
    wrapped = with_cell_rule(cpu, Request(GRID, clamp=True))
    assert wrapped is not cpu and (wrapped.name, wrapped.device) == (cpu.name, cpu.device)
    assert wrapped.scan_kernels is not None and wrapped.column_kernels is not None


def stages(name, points, **options):
    if name == "cpu":
        pytest.importorskip("_voxcli_kernels")
    backend, timer = backends.shared(name), Timer()
    backend.voxelize(points, points, make_lattice(GRID, "float32"), Request(GRID, **options), timer)
    return timer.seconds()


@pytest.mark.parametrize("name", ["numpy", "cpu"])
@pytest.mark.parametrize("options", [{}, {"max_points": 2}])
def test_host_backends_report_the_same_stages(name, options):
    seconds = stages(name, np.ones((1000, 3), "f4"), **options)
    assert list(seconds) == ["cells", "group", "reduce", "total"]
    assert min(seconds.values()) > 0


@pytest.mark.parametrize("points", [500_000, 2_000_000])  # one bucket, and several
def test_the_cells_time_is_that_of_the_pass_over_the_points(points):
    # Every point is outside the grid, so there is nothing to group. The best of five runs ignores pauses.
    runs = [stages("cpu", np.full((points, 3), -1, "f4"), threads=1) for _ in range(5)]
    assert min(run["cells"] for run in runs) > min(run["group"] for run in runs)


def test_part_of_a_lap_is_not_counted_twice(monkeypatch):
    monkeypatch.setattr("voxcli.support.timing.perf_counter", itertools.count(0, 10).__next__)
    timer = Timer()
    for _ in range(2):
        timer.lap_part("cells", 3)
        timer.lap("group")
    assert timer.seconds() == {"cells": 6, "group": 14, "total": 20}
