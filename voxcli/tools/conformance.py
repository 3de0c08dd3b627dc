"""Which backends run here, and whether they give the reference's results on a fixed set of cases."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import itertools
import os
import platform
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.backends import Backend
from voxcli.backends.base import first_line
from voxcli.backends.registry import ON_DEVICES
from voxcli.cloud import as_cloud
from voxcli.errors import BackendError, NoFloat64, UsageError
from voxcli.grid import Grid, make_lattice
from voxcli.operations.voxelize.assembly import voxelize_chunks
from voxcli.ops import checked as operators
from voxcli.options.reductions import FOLDS
from voxcli.options.table import SCATTER_MODES
from voxcli.request import Request
from voxcli.steps.base import Chunk
from voxcli.support.timing import UNTIMED
from voxcli.tools import layer_check

# The NPU adds in another order. Its sums may be off by this share of the sum of their terms' magnitudes,
# for every thousand terms: the rounding errors of the reference's own running sum pile up.
SUM_TOLERANCE = 1e-5

Arrays = dict[str, NDArray[Any]]


class Case(NamedTuple):
    name: str
    run: Callable[[Backend], Arrays]
    # Given the reference's arrays, returns for each array of sums the magnitudes that scale its tolerance.
    magnitudes: Callable[[Arrays], Arrays] = lambda expected: {}


def reorders_sums(backend: Backend) -> bool:
    return backend.name == "ascend"


def _job(name: str, points: NDArray[Any], grid: Grid, **options: Any) -> Case:
    request = Request(grid, point_map=True, dtype=points.dtype.name, **options)

    def run(backend: Backend) -> Arrays:
        result = voxelize_chunks([Chunk(as_cloud(points.copy()))], request, backend, UNTIMED)
        return {**result.arrays(), "dropped": np.array(result.record.dropped)}

    def magnitudes(expected: Arrays) -> Arrays:
        if request.reduce not in ("sum", "mean"):
            return {}
        rows, sums = expected["point_to_voxel"], np.zeros(expected["features"].shape)
        np.add.at(sums, rows[rows >= 0], np.abs(points[rows >= 0]))
        counts = expected["counts"][:, None]
        return {"features": sums * np.ceil(counts / 1000) / (counts if request.reduce == "mean" else 1)}

    return Case(name, run, magnitudes)


def _operator(name: str, operator: Callable[..., Any], first: Any, *others: Any, sums: bool = False) -> Case:
    def run(backend: Backend, first: NDArray[Any] = first) -> Arrays:
        result = operator(backend, UNTIMED, first.copy(), *others)
        if result.dtype.kind == "f":  # the operators leave open which NaN they return
            result = np.where(np.isnan(result), result.dtype.type(np.nan), result)
        return {"result": result}

    return Case(name, run, lambda expected: run(backends.shared("numpy"), np.abs(first)) if sums else {})


def _cloud(random: Any, count: int, low: Any, high: Any, sites: int, channels: int = 4) -> NDArray[Any]:
    """Points that crowd around a number of sites between `low` and `high`."""
    points = random.randn(count, channels) * 10.0 ** random.randint(-2, 3, (count, channels))
    points[:, :3] = random.uniform(low, high, (sites, 3))[random.randint(0, sites, count)]
    points[:, :3] += random.rand(count, 3) * 0.02
    return points.round(3).astype(np.float32)


def _jobs(random: Any) -> Iterator[Case]:
    kitti, cube = Grid((0.05, 0.05, 0.1), (0, -40, -3, 70.4, 40, 1)), Grid(1, (0, 0, 0, 4, 4, 4))
    scan = _cloud(random, 2000, (-5, -45, -4), (75, 45, 2), 300)
    special = _cloud(random, 600, -0.5, 4.5, 100, channels=6)
    special[:, 4] = random.choice([0.0, -0.0], len(special))
    spoiled = random.rand(*special.shape) < 0.02
    special[spoiled] = random.choice([np.nan, -np.nan, np.inf, -np.inf, -0.0], spoiled.sum())
    for reduce in FOLDS:
        yield _job(f"{reduce} on a KITTI grid", scan, kitti, reduce=reduce)
        yield _job(f"{reduce} of NaN, infinities and signed zeros", special, cube, reduce=reduce)
    yield _job("hard mode", scan, kitti, max_points=3, max_voxels=200, order="xyz")
    yield _job("dense array", special, cube, reduce="last", dense=True)

    steps = np.zeros((70_400, 3), np.float32)
    steps[:, 0] = np.arange(len(steps)) / 1000
    yield _job("millimetre steps across cell borders", steps, kitti)
    tiny = np.array([[-1e-42, 0, 0, 1], [1e-42, 0, 0, 1e-42], [-0.0, 0, 0, 1e-42], [4, 0, 0, 1]], np.float32)
    yield _job("subnormal numbers and the grid's faces", tiny, cube)
    yield _job("a range of 2.5 cells", _cloud(random, 200, 0, 1.3, 100), Grid(0.4, (0, 0, 0, 1, 1, 1)))
    large = _cloud(random, 1000, 0, (500, 500, 80), 300)
    yield _job("a grid over 2048 x 2048 x 256", large, Grid(0.1, (0, 0, 0, 500, 500, 80)))
    yield _job("keys over 64 bits", _cloud(random, 500, -1e8, 1e8, 100), Grid(0.5))
    yield _job("a fitted grid", scan, Grid(0.1, origin=(0.013, -7, 1e3)))
    crowd = _cloud(random, 12_000, 0.1, 3.9, 2)
    yield _job("mean of crowded voxels", crowd, cube, reduce="mean")
    yield _job("max of crowded voxels", crowd, cube, reduce="max")
    yield _job("2,100 features", _cloud(random, 12, 0, 4, 4, channels=2100), cube)
    yield _job("no points", scan[:0], kitti, max_points=2)
    yield _job("no point in range", scan + np.float32(500), kitti)
    yield _job("float64", scan + np.array([4e5, 5e6, 0, 0]), Grid(0.05), reduce="mean")
    yield _job("one point", np.array([[1, 2, 3, 4]], np.float32), cube)
    yield _job("max of 256 features", _cloud(random, 150, 0.1, 3.9, 2, channels=256), cube, reduce="max")
    yield _operator("dynamic_voxelize", operators.dynamic_voxelize, np.vstack([scan, special[:, :4]]), kitti)


def _operators(random: Any) -> Iterator[Case]:
    values = random.randn(40, 7, 100).astype(np.float32)
    starts, order = np.array([0, 0, 3, 1500, 1500, 1501]), random.randint(0, 40, 1520)
    yield _operator("scatter_sum", operators.scatter_sum, values[:, 0], starts, order, sums=True)
    index = random.randint(0, 7, (30, 20, 9))
    source = random.randn(*index.shape) * 3
    for mode in SCATTER_MODES:
        for dtype in ("float32", "float16", "int32"):
            target, written = (values * 9).astype(dtype), source.astype(dtype)
            yield _operator(f"scatter {mode}, {dtype}", operators.scatter, target, 1, index, written, mode)
    yield _operator(
        "scatter of a scalar", operators.scatter, values.astype(np.float16), -2, index, 1.1, "add"
    )
    edges = [-0.0, -0.9, 0.9, -2.5, 1023.5, np.inf, -np.inf, np.nan]
    for dtype in ("float32", "float16"):
        yield _operator(f"sum_last_axis, {dtype}", operators.sum_last_axis, values.astype(dtype), sums=True)
        yield _operator(f"trunc, {dtype}", operators.trunc, np.array(edges, dtype))


def _layers(random: Any) -> Iterator[Case]:
    """Of `voxcli.nn`. The values are quarters, which often tie, and whose sums are exact in any order."""
    lattice = make_lattice(Grid(1, (0, 0, 0, 3, 3, 1)), "float32")
    points, batch = random.randint(1, 99, (3000, 70)) / 4, random.choice([0, 1, 3], 3000)
    points[:, :3] = random.randint(-1, (14, 14, 4), (3000, 3)) / 4
    points[::2, :3] = 0.5  # a crowded voxel in each cloud

    def run(reduce: str, dtype: str, backend: Any) -> Arrays:
        job = points.astype(dtype), batch, lattice, reduce
        return layer_check.in_numpy(*job) if backend.name == "numpy" else layer_check.on_device(backend, *job)

    for reduce, dtype in itertools.product(("sum", "mean", "max", "min"), ("float32", "float16")):
        yield Case(f"nn.scatter {reduce}, {dtype}", functools.partial(run, reduce, dtype))


def _difference(actual: NDArray[Any], expected: NDArray[Any], magnitudes: NDArray[Any] | None) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {list(actual.shape)} instead of {expected.dtype} {list(expected.shape)}"
    bits = f"u{expected.itemsize}"
    wrong = actual.view(bits) != expected.view(bits)
    if magnitudes is not None:
        with np.errstate(invalid="ignore"):
            allowed = SUM_TOLERANCE * magnitudes.astype(np.float64) + np.spacing(np.abs(expected))
            wrong &= ~(np.abs(actual.astype(np.float64) - expected) <= allowed) | (actual == expected)
    if not wrong.any():
        return None
    first = f"{actual[wrong][0]!s} instead of {expected[wrong][0]!s}"
    return f"{wrong.sum():,} of {wrong.size:,} values differ, first {first}"


def _outcome(case: Case, backend: Backend) -> tuple[str, str | None]:
    expected = case.run(backends.shared("numpy"))
    magnitudes = case.magnitudes(expected) if reorders_sums(backend) else {}
    try:
        actual = case.run(backend)
        for name, array in expected.items():
            if name not in actual:
                return "fail", f"{name}: missing"
            if found := _difference(actual[name], array, magnitudes.get(name)):
                return "fail", f"{name}: {found}"
    except Exception as error:  # whatever a backend raises is a finding
        refused = case.name == "float64" and isinstance(error, NoFloat64)
        return "refused" if refused else "fail", first_line(error)
    return "pass", None


def check(backend: Backend) -> list[dict[str, Any]]:
    """Each case's `result` (pass, fail, or refused for float64 on a device that has none) and `detail`."""
    random = np.random.RandomState(0)
    cases = *_jobs(random), *_operators(random), *(_layers(random) if backend.name in ON_DEVICES else ())
    outcomes = {case.name: _outcome(case, backend) for case in cases}
    return [{"case": name, "result": result, "detail": detail} for name, (result, detail) in outcomes.items()]


def versions() -> dict[str, str]:
    """Of whatever a check's outcome may depend on, and is installed."""
    found = {"platform": platform.platform(), "python": platform.python_version()}
    for package in ("voxcli", "numpy", "torch", "triton", "torch-npu", "mx-driving"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    if home := os.environ.get(
        "ASCEND_HOME_PATH"
    ):  # CANN's set_env.sh sets it, and the folder names the version
        found["cann"] = os.path.realpath(home)
    return found


def describe(name: str, device: str | None, checked: bool) -> dict[str, Any]:
    try:
        backend = backends.create(name, device)
    except (BackendError, UsageError) as error:
        return {"name": name, "available": False, "reason": str(error)}
    row: dict[str, Any] = {"name": name, "available": True, "device": backend.device}
    if checked:
        cases = check(backend)
        row.update(passed=all(case["result"] != "fail" for case in cases), cases=cases)
    return row
