"""The ascend backend's way around each limit of its library, and what happens without it."""

import importlib
import logging
import sys
import warnings
from unittest.mock import Mock, patch

import numpy as np
import oracle
import pytest
from backends.allowances import assert_same_sums
from support import assert_same_bits

import voxcli
from voxcli import backends
from voxcli.grid import make_lattice

torch = pytest.importorskip("torch")

MODULE = "voxcli.backends.torch.ascend"
LARGE = voxcli.Grid(1, (0, 0, 0, 3000, 3000, 300))


@pytest.fixture
def library(ascend):
    backend = backends.shared(ascend, None)
    if backend.hardware.kind != "cpu":
        pytest.skip("inapplicable: this would overrun a real NPU's buffers")
    return backend._library


def spread(count, channels=4):
    """Whole numbers, whose sums are the same in any order."""
    return np.random.RandomState(0).randint(0, (3000, 3000, 300, *[9] * (channels - 3)), (count, channels))


def voxelize(points, grid=LARGE, **options):
    return voxcli.voxelize(np.float32(points), grid, backend="npu", **options)


def test_the_library_alone_loses_points_where_the_backend_does_not(library):
    points = spread(2000)
    expected = oracle.voxelize(points, (1,) * 3, LARGE.range)
    table = torch.tensor(points, dtype=torch.float32)
    cells = library.voxelization(table, [1, 1, 1], list(LARGE.range), -1, -1)
    for columns in (cells, cells.flip(1)):
        assert len(library.dynamic_scatter(table, columns, "sum")[0]) < len(expected.coords) / 2
    result = voxelize(np.vstack([points, points]))
    assert_same_bits(result.coords, expected.coords)
    assert_same_bits(result.features, expected.features * 2)


def crowd(count, channels):
    """Points in one voxel."""
    points = spread(count, channels)
    points[:, :3] = 0
    return points


@pytest.mark.parametrize(
    ("guard", "removed", "points", "reduce", "objection"),
    [
        ("FEWEST_POINTS", 0, spread(23), "sum", "division by zero"),
        ("COLUMN_BOUNDS", (2048, 1024, 512), np.tile(spread(300), (2, 1)), "sum", "do not add up"),
        ("COLUMN_BOUNDS", (2048, 1024, 512), np.tile(spread(300), (2, 1)), "max", "do not add up"),
        ("MOST_CHANNELS", 10**9, crowd(2, 2100), "sum", "2048 channels"),
        ("MOST_CHANNELS", 10**9, crowd(2, 2100), "min", "2048 channels"),
        ("MAX_MASK_CHANNELS", 10**9, crowd(2, 256), "max", "overrun an on-chip buffer"),
        ("MAX_MASK_CHANNELS", 10**9, crowd(2, 1792), "min", "overrun an on-chip buffer"),
        ("PIECE_BYTES", 10**9, crowd(3000, 4), "max", "overrun an on-chip buffer"),
        ("PIECE_BYTES", 10**9, crowd(600, 40), "min", "overrun an on-chip buffer"),
        ("PIECE_BYTES", 10**9, crowd(200, 128), "max", "overrun an on-chip buffer"),
        ("PIECE_BYTES", 10**9, crowd(70, 2100), "max", "overrun an on-chip buffer"),
    ],
)
def test_without_a_guard_there_is_an_objection(
    library, monkeypatch, guard, removed, points, reduce, objection
):
    """Under scripts/check-ascend, the division is UBSan's finding and the overruns are the emulation's."""
    expected = oracle.voxelize(points, (1,) * 3, LARGE.range, reduce=reduce)
    assert_same_bits(voxelize(points, reduce=reduce).features, expected.features)
    monkeypatch.setattr(f"{MODULE}.{guard}", removed)
    with pytest.raises(voxcli.BackendError, match=objection):
        voxelize(points, reduce=reduce)


@pytest.mark.parametrize("reduce", ["sum", "max", "min"])
def test_a_point_that_the_library_loses_is_an_error(library, monkeypatch, reduce):
    scatter = library.dynamic_scatter
    monkeypatch.setattr(
        library, "dynamic_scatter", lambda rows, cells, how: scatter(rows[1:], cells[1:], how)
    )
    with pytest.raises(voxcli.BackendError, match=r"do not add up after mx_driving\.dynamic_scatter"):
        voxelize([[0, 0, 0, 9, -9], [0, 0, 0, 1, 1], [0, 0, 0, 2, 2]], reduce=reduce)


@pytest.mark.parametrize("channels", [4, 64, 2100])
def test_no_sum_is_so_long_that_the_library_adds_atomically(library, monkeypatch, channels):
    from ascend import tiling

    monkeypatch.setattr(library, "dynamic_scatter", Mock(wraps=library.dynamic_scatter))
    points = crowd(40_000 // channels + 20, channels)
    assert voxelize(points).features.tolist() == [points.sum(axis=0).tolist()]
    rooms = []
    for (rows, cells, _), _ in library.dynamic_scatter.call_args_list:
        rooms.append(
            tiling.dynamic_scatter(Mock(vector_cores=1), *rows.shape, 1, "sum").data.availablePointNum
        )
        assert cells.unique(dim=0, return_counts=True)[1].max() <= rooms[-1]
    assert min(rooms) < len(points)


def test_importing_the_library_leaves_the_application_alone(tmp_path, monkeypatch, recwarn):
    """The two modules do what `mx_driving` and torch-npu's `transfer_to_npu` do as they are imported."""
    (tmp_path / "transfer_to_npu.py").write_text(
        "import logging, warnings, torch\n"
        "warnings.filterwarnings('once')\n"
        "warnings.warn('a banner', ImportWarning)\n"
        "torch.jit.script = torch.jit.script_method = None\n"
        "logging.getLogger().addHandler(logging.NullHandler())\n"
    )
    (tmp_path / "mx_driving.py").write_text(
        "import transfer_to_npu, warnings\nwarnings.warn('no chip version')"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def state():
        return [*warnings.filters, *logging.getLogger().handlers, torch.jit.script, torch.jit.script_method]

    module, before = importlib.import_module(MODULE), state()
    with patch.dict(sys.modules):
        sys.modules.pop("mx_driving", None)
        assert module._import_library().transfer_to_npu
    assert state() == before and [str(one.message) for one in recwarn] == ["no chip version"]


def test_nan_has_no_cell_whatever_the_chip_makes_of_it(library, monkeypatch):
    real = library.voxelization
    monkeypatch.setattr(library, "voxelization", lambda points, *grid: real(points.nan_to_num(), *grid))
    assert voxelize([[np.nan, 0, 0], [1, 2, 3]]).coords.tolist() == [[3, 2, 1]]


@pytest.mark.parametrize(("reduce", "sign"), [("max", -1), ("min", 1)])
def test_values_beyond_where_its_maximum_starts(ascend, reduce, sign):
    far = sign * np.finfo("f4").max
    assert voxelize([[0, 0, 0, far]] * 2, reduce=reduce).features[0, 3] == far


class Watching(torch.overrides.TorchFunctionMode):
    """Objects to what torch-npu runs on the host or its slow cores, or only for small tensors."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function.__name__ in ("sort", "argsort", "unique"):
            assert arguments[0].dtype == torch.float32
        assert not function.__name__.startswith(("repeat_interleave", "scatter"))
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("reduce", ["mean", "max", "min"])
def test_the_layer_works_in_the_library_and_stays_on_the_chip(ascend, library, monkeypatch, reduce):
    from voxcli.backends.torch.layer import DeviceLayer

    for kernel in ("voxelization", "dynamic_scatter"):
        monkeypatch.setattr(library, kernel, Mock(wraps=getattr(library, kernel)))
    layer, points = (
        DeviceLayer(backends.shared(ascend, None)),
        torch.tensor(np.tile(spread(300), (3, 1))).float(),
    )
    with Watching():
        _, index, counts, order = layer.group(points[:, :3], None, 1, make_lattice(LARGE, "float32"))
        reduced, winners = layer.scatter(points, index, counts, order, reduce)
        back = (
            layer.gather(reduced, index, 0) if winners is None else layer.to_winners(reduced, winners, index)
        )
    assert library.voxelization.called and library.dynamic_scatter.called
    assert torch.equal(back[:300], points[:300]) and back[300:].any() == (reduce == "mean")


@pytest.mark.parametrize("options", [{}, {"reduce": "prod"}, {"max_points": 2, "max_voxels": 9}])
@pytest.mark.parametrize("cells", [3000, 2**30])
def test_no_operation_that_leaves_the_fast_cores(ascend, options, cells):
    points, grid = np.tile(spread(300), (3, 1)), voxcli.Grid(1, (0, 0, 0, cells, cells, cells))
    with Watching():
        result = voxelize(points, grid, point_map=True, **options)
    expected = voxcli.voxelize(np.float32(points), grid, backend="numpy", point_map=True, **options)
    assert_same_bits(result.point_to_voxel, expected.point_to_voxel)


@pytest.mark.parametrize(
    ("options", "cells", "reduction"),
    [
        (("--range", "0,0,0,9,9,9"), "mx_driving", "mx_driving"),
        (("--reduce", "prod"), "torch", "torch"),
        (("--range", "0,0,0,9,9,9", "--reduce", "first"), "mx_driving", "torch"),
    ],
)
def test_the_report_says_where_each_step_ran(ascend, cli, options, cells, reduction):
    np.save("a.npy", np.full((5, 4), 2.5, np.float32))
    job = ("voxelize", "a.npy", "--voxel-size", 1, "--backend", ascend, *options)
    expected = {"cells": [cells], "grouping": ["torch"], "reduction": [reduction]}
    assert cli(*job, "--json").json["ran_in"] == expected
    assert "in torch" in cli(*job).out
    assert cli("op", "trunc", "a.npy", "--backend", ascend, "--json").json["ran_in"] == {"trunc": ["torch"]}


def test_the_librarys_own_rounding_of_the_grid_would_lose_a_cell(library, monkeypatch):
    grid, points = voxcli.Grid(0.4, (0, 0, 0, 1, 1, 1)), [[0.9, 0.1, 0.5]]
    assert voxelize(points, grid).coords.tolist() == [[1, 0, 2]]
    monkeypatch.setattr(f"{MODULE}.library_box", lambda lattice: list(grid.range))
    with pytest.raises(voxcli.BackendError, match=r"do not add up after mx_driving\.voxelization"):
        voxelize(points, grid)


def test_a_voxel_of_over_a_million_points(ascend):
    points = np.zeros((1_000_003, 4), np.float32)
    points[:, 3] = np.arange(len(points)) % 7
    assert voxelize(points).features[0, 3] == sum(number % 7 for number in range(len(points)))


def test_tiny_voxels_print_nothing(ascend, capsys):
    result = voxelize([[2.5e-10, 0, 0]], voxcli.Grid(1e-10, (0, 0, 0, 1e-9, 1e-9, 1e-9)))
    assert result.coords.tolist() == [[0, 0, 2]] and capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("name", "preset"), [("kitti_000000.bin", "kitti-second"), ("nuscenes.pcd.bin", "nuscenes-pointpillars")]
)
def test_real_scans(ascend, data, name, preset):
    cloud = voxcli.read(data / "lidar" / name)
    result, expected = (
        voxcli.Voxelizer.from_preset(preset, backend=backend, point_map=True)(cloud)
        for backend in (ascend, "numpy")
    )
    for array in ("coords", "counts", "point_to_voxel"):
        assert_same_bits(getattr(result, array), getattr(expected, array))
    terms = np.zeros((len(expected) + 1, len(cloud.names)))
    np.add.at(terms, expected.point_to_voxel, np.abs(cloud.table(cloud.names, np.float64)))
    assert_same_sums(ascend, result.features, expected.features, terms[:-1])


def test_float64_is_refused_by_name(ascend):
    for points in (np.ones((2, 3)), torch.ones(2, 3)):
        with pytest.raises(voxcli.BackendError, match="ascend backend has no float64"):
            voxcli.voxelize(points, LARGE, backend=ascend, dtype="float64")


def test_host_steps_show_in_the_report(ascend, cli):
    np.save("crowd.npy", np.ones((5000, 4), np.float32))
    job = ("voxelize", "crowd.npy", "--voxel-size", 1, "--reduce", "prod", "--labels", "intensity")
    stages = cli(*job, "--backend", ascend, "--json").json["seconds"]
    assert {"prepare (host)", "crowded groups (host)", "labels (host)"} <= set(stages)


def test_bench_tells_another_order_from_a_difference(ascend, cli):
    row, _ = cli("bench", "--backend", ascend, "--voxel-size", 2, "--repeats", 1, "--json").json["backends"]
    assert row["agrees"] and not row["exact"]


def test_the_checks_tolerance_does_not_hide_a_wrong_sum(library, monkeypatch, cli):
    scatter = library.dynamic_scatter

    def a_little_off(*arguments):
        reduced, coords = scatter(*arguments)
        reduced[:, 0] *= 1.0001
        return reduced, coords

    monkeypatch.setattr(library, "dynamic_scatter", a_little_off)
    ran = cli("backends", "--check", "ascend")
    assert ran.status == 1 and "sum on a KITTI grid: features: " in ran.out


@pytest.mark.parametrize("kernel", ["dynamic_scatter", "voxelization"])
def test_a_maximum_or_a_cell_that_no_point_has_is_noticed(library, monkeypatch, kernel):
    real = getattr(library, kernel)

    def wrong(*arguments):
        result = real(*arguments)
        return result.clamp(max=0) if kernel == "voxelization" else (result[0] + 1, result[1])

    monkeypatch.setattr(library, kernel, wrong)
    with pytest.raises(voxcli.BackendError, match=kernel):
        voxelize([[0.5, 0.5, 0.5, 1], [0.5, 0.5, 0.5, 2], [1.5, 0.5, 0.5, 3]], reduce="max")
