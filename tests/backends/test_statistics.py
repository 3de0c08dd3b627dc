"""`stats` on every backend, against NumPy's own functions on each voxel's points."""

import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_bits

import voxcli

GRID = voxcli.Grid(1, (0, 0, 0, 4, 4, 2))


def mode(values):
    tally = collections.Counter("nan" if value != value else value for value in values.tolist())
    return float(min(tally, key=lambda one: (-tally[one], one == "nan", 0 if one == "nan" else one)))


PLAIN = {
    **{name: getattr(np, name) for name in ("sum", "mean", "min", "max", "std", "median")},
    **{f"p{p}": lambda values, p=p: np.percentile(values, p) for p in (0, 2.5, 30, 50, 95, 100)},
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
    "mode": mode,
}
ALL = ["count", *(f"{field}:{name}" for name in PLAIN for field in ("intensity", "z"))]


def by_plain_loop(cloud, result, items):
    """The result must have a point map, which other tests hold to the cell rule."""
    members = collections.defaultdict(list)
    for point, row in enumerate(np.asarray(result.point_to_voxel).tolist()):
        members[row].append(point)
    columns = {name: np.asarray(cloud[name], np.float64) for name in cloud.names}
    return np.array(
        [
            [
                len(members[row]) if not field else PLAIN[name](columns[field][members[row]])
                for field, _, name in (item.rpartition(":") for item in items)
            ]
            for row in range(len(result))
        ]
    ).reshape(len(result), len(items))


def scattered(count, seed=0):
    rng = np.random.default_rng(seed)
    x, y, z = (rng.uniform(-0.3, 2.1, (3, count)) ** [[2], [2], [1]]).astype("f4")
    return voxcli.Cloud({"x": x, "y": y, "z": z, "intensity": rng.integers(-3, 4, count).astype("f4")})


@pytest.mark.parametrize("options", [{}, {"max_points": 5, "max_voxels": 20}, {"rounding": "nearest"}])
@pytest.mark.parametrize("items", [ALL, ["z:p30", "z:median"], ["count"]], ids=["all", "selected", "count"])
def test_each_statistic(backend, items, options):
    cloud = scattered(900)
    cloud["intensity"][:3] = np.nan
    result = voxcli.voxelize(cloud, GRID, stats=items, point_map=True, backend=backend, **options)
    assert result.meta["fields"] == [item.replace(":", "_") for item in items]
    assert result.voxels is None and result.meta["reduce"] is None
    np.testing.assert_allclose(result.features, by_plain_loop(cloud, result, items), rtol=1e-7, atol=1e-12)
    reference = voxcli.voxelize(cloud, GRID, stats=items, backend="numpy", **options)
    assert_same_bits(result.features, reference.features)
    assert reference.point_to_voxel is None


def test_no_points_and_tensors(backend):
    torch = pytest.importorskip("torch")
    assert voxcli.voxelize(scattered(0), GRID, stats=ALL, backend=backend).features.shape == (0, len(ALL))
    points = torch.tensor([[0.5, 0.5, 0.25, 1], [0.5, 0.5, 0.75, 4], [9, 9, 9, 9]])
    result = voxcli.voxelize(
        points, GRID, stats="z:max,intensity:median", backend=backend, dense=True, fill=-1
    )
    assert result.features.tolist() == [[0.75, 2.5]] and torch.is_tensor(result.features)
    assert result.dense[:, 0, 0, :2].tolist() == [[0.75, -1], [2.5, -1]]


ODD = st.sampled_from([0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e308, -1e308, 5e-324]) | st.floats()


@given(
    st.lists(st.tuples(st.integers(0, 1), ODD), max_size=90),
    st.sampled_from(["float32", "float64"]),
    st.sets(st.sampled_from(ALL), min_size=1),
)
def test_the_kernel_has_the_references_bits_for_any_values(points, dtype, items):
    pytest.importorskip("_voxcli_kernels")
    table = np.array([[x, 0, 0, value] for x, value in points]).reshape(-1, 4)
    native, reference = (
        voxcli.voxelize(table, GRID, stats=sorted(items), dtype=dtype, backend=name)
        for name in ("cpu", "numpy")
    )
    assert_same_bits(native.features, reference.features)


def test_threads_change_no_bit():
    pytest.importorskip("_voxcli_kernels")
    cloud, grid, items = scattered(700_000), voxcli.Grid(0.05), ["count", "z:std", "z:p95", "intensity:mode"]
    reference = voxcli.voxelize(cloud, grid, stats=items, backend="numpy")
    for threads in (1, 3):
        assert_same_bits(
            voxcli.voxelize(cloud, grid, stats=items, threads=threads).features, reference.features
        )
