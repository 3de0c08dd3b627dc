"""The `cpu` backend's kernels for downsampling and dealing give the bits of the rules in NumPy."""

import threading

import laspy
import numpy as np
import pytest

import voxcli
from voxcli import backends
from voxcli.cells.borders import places
from voxcli.cloud import Columns, default_names
from voxcli.operations.downsample.cells import downsampling_lattice
from voxcli.request import Request
from voxcli.steps.missed_returns import rows_of
from voxcli.streaming.partitioning import Partitioner
from voxcli.streaming.spill import Spill, SpillArray
from voxcli.support.threads import in_threads

kernels = pytest.importorskip("_voxcli_kernels")

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", ">f4"]
ODD_FLOATS = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e308, -1e308, 5e-324]


@pytest.fixture(params=kernels.instruction_sets())
def cpu(request, monkeypatch):
    backend = type(backends.shared("cpu", None))
    monkeypatch.setenv("VOXCLI_INSTRUCTION_SET", request.param)
    monkeypatch.setattr(backends.shared("cpu", None), "_kernels", backend()._kernels)
    return backends.shared("cpu", None)


def awkward_cloud(seed, coordinates):
    """Fields of packed records, so none is aligned. Voxels have from one point to hundreds, with ties."""
    random = np.random.default_rng(seed)
    fields = [(f"field{number}", kind) for number, kind in enumerate(TYPES)]
    records = np.zeros(2500, [("pad", "u1"), *((axis, coordinates) for axis in "xyz"), *fields])
    for axis in "xyz":
        records[axis] = np.rint(random.normal(size=len(records)) ** 3 * 8) / 8
    for name, kind in fields:
        if "f" in kind:
            pool = [*ODD_FLOATS[: 2 + 7 * (seed % 2)], *random.normal(size=5)]
        else:
            limits = np.iinfo(kind)
            pool = np.array([limits.min, limits.max, 0, 1, 2, 100], kind)
        with np.errstate(over="ignore"):
            records[name] = random.choice(pool, len(records))
    return voxcli.Cloud({name: records[name][:: 1 if seed % 3 else -1] for name in records.dtype.names})


def everything(result):
    arrays = [*result.cloud.fields.values(), result.point_to_voxel, result.source_rows]
    return [None if one is None else (one.dtype, one.tobytes()) for one in arrays]


@pytest.mark.parametrize("keep", ["centroid", "first", "lowest", "highest", "nearest"])
def test_choice_of_points(cpu, monkeypatch, keep):
    monkeypatch.setattr("voxcli.aggregation.groups._THREADED_POINTS", 0)
    for seed, coordinates in enumerate(["f4", "f8", "i2", "i4", "i8", "f2"]):
        cloud = awkward_cloud(seed, coordinates)
        ours, plain = (voxcli.downsample(cloud, 1.5, keep=keep, backend=name) for name in ("cpu", "numpy"))
        assert everything(ours) == everything(plain)


def test_a_score_that_is_nan_picks_the_first_point(cpu):
    values, rows = np.array([3, 2, np.nan, np.inf, 1, np.inf, 0, 0]), np.int32([0, 1, 0, 2, 0, 2, 1, 1])
    assert cpu.column_kernels.lowest(values, (rows, np.int32([3, 3, 2]))).tolist() == [0, 6, 3]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("centre", [0, 5e5])
def test_places_on_borders(cpu, tmp_path, dtype, centre):
    steps = np.random.default_rng(0).integers(-3000, 3000, (3, 2100))
    las = laspy.create(point_format=0)
    las.header.scales, las.header.offsets = np.array([0.01, 0.05, 0.001]), np.full(3, centre)
    las.X, las.Y, las.Z = steps
    las.write(tmp_path / "a.las")
    decimals = np.round(steps * 0.05 + centre, 2)
    decimals[0, :3] = np.nan, np.inf, -np.inf
    clouds = [
        voxcli.read(tmp_path / "a.las"),
        voxcli.Cloud(dict(zip("xyz", decimals, strict=True))),
        voxcli.Cloud(dict(zip("xyz", decimals.astype("f4"), strict=True)), printed=True),
        voxcli.Cloud(dict(zip("xyz", steps.astype("i4"), strict=True))),
    ]
    moved = 0
    for cloud in clouds:
        request = Request(voxcli.Grid((0.1, 0.25, 0.3), origin=(0.2, 0, -0.3)), dtype=dtype)
        lattice, _ = downsampling_lattice(cloud, request, cloud.bounds())
        ours, plain = (
            places(cloud, lattice, Request(voxcli.Grid(1)), one)
            for one in (cpu, backends.shared("numpy", None))
        )
        np.testing.assert_array_equal(ours, plain, strict=True)
        moved += (ours != cloud.table("xyz", dtype))[3:].any()
    assert moved >= 3


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [3, 4, 5])
def test_places_of_a_table_with_a_few_points_on_borders(cpu, dtype, width):
    table = np.random.default_rng(0).uniform(-80, 80, (1000, width))
    on_borders = ([5, 300, 700, 999], [0, 1, 2, 0])
    table[on_borders], table[450, :3] = (0.3, -0.7, 25.9, 0.6), (np.nan, np.inf, -np.inf)
    cloud = voxcli.Cloud(Columns(table, default_names(width)))
    lattice, _ = downsampling_lattice(
        cloud, request := Request(voxcli.Grid(0.1), dtype=dtype), cloud.bounds()
    )
    ours, plain = (places(cloud, lattice, request, one) for one in (cpu, backends.shared("numpy", None)))
    np.testing.assert_array_equal(ours, plain, strict=True)
    assert np.floor(ours[on_borders] / ours.dtype.type(0.1)).tolist() == [3, -7, 259, 6]


@pytest.mark.parametrize("width", [3, 4, 5])
def test_a_missed_return_is_found_in_any_row(cpu, width):
    for row in range(50):
        table = np.float32(1) - np.eye(width, dtype="f4")[np.arange(50) % width]
        table[::7, :2] = 0, 0
        table[::7, 2] = -1e-30
        assert not cpu.may_have_origin(table)
        table[row, :3] = 0.0, -0.0, -0.0 if row % 2 else 0.0
        assert rows_of(voxcli.Cloud(Columns(table, default_names(width))), cpu).tolist() == [row]


@pytest.mark.parametrize("size", [1, 4, 8, 16, 20, 32, 37])
def test_dealing_against_a_loop(cpu, size):
    random = np.random.default_rng(size)
    for count, slabs in [(0, 3), (1, 1), (7, 2), (300, 5), (301, 64), (999, 129)]:
        records = random.integers(0, 256, (count, size), np.uint8).view(f"V{size}")[:, 0]
        pool = np.array([-(2**63), 2**63 - 1, *range(-80, 80)])
        keys, borders = random.choice(pool, count), np.sort(random.choice(pool, slabs - 1, replace=False))
        keys = np.sort(keys) if count % 2 else keys  # with runs in one slab, and without
        expected = [b""] * slabs
        for record, key in zip(records, keys, strict=True):
            expected[int((borders <= key).sum())] += record.tobytes()
        for backend in (cpu, backends.shared("numpy", None)):
            spill = Spill(None, None)
            arrays = [SpillArray(spill) for _ in range(slabs)]
            Partitioner(spill, 10, 10, backend).append(arrays, borders, records, keys)
            assert [array.read().tobytes() for array in arrays] == expected


def test_threads_keep_the_order_and_pass_on_a_failure():
    meeting, before = threading.Barrier(2, timeout=30), threading.active_count()

    def inverse(number):
        meeting.wait()
        return np.float64(1) / number

    with np.errstate(divide="ignore"):
        assert in_threads(inverse, [4, 0, 2, 1], 2) == [0.25, np.inf, 0.5, 1]
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        in_threads(inverse, [0, 0], 2)
    assert threading.active_count() == before
