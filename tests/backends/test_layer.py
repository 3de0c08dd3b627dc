"""`voxcli.nn` on every backend, against plain loops."""

import math

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import voxcli

torch = pytest.importorskip("torch")
nn = voxcli.nn

SIZE, BOX = (1, 0.5, 2), (0, -1, 0, 3, 1, 4)
GRID = voxcli.Grid(SIZE, BOX)
REDUCTIONS = ("sum", "mean", "max", "min")
SPECIAL = (math.nan, math.inf, -math.inf, -0.0, 0.0)


def cloud(seed, count):
    return np.random.RandomState(seed).uniform((-0.5, -1.2, -1), (3.5, 1.2, 5), (count, 3)).astype("f4")


def members_of(cells):
    """From each point's batch, z, y, x or None: each voxel's points, by its coordinates, ascending."""
    members = {}
    for point, cell in enumerate(cells):
        if cell is not None:
            members.setdefault(tuple(cell), []).append(point)
    return dict(sorted(members.items()))


def members_by_grid(points, batch, size=SIZE, box=BOX):
    cells = oracle.cells(points, size, box)
    return members_of(cell and (int(number), *cell[::-1]) for cell, number in zip(cells, batch, strict=True))


def assert_groups(groups, members, points):
    index = [-1] * points
    for row, own in enumerate(members.values()):
        for point in own:
            index[point] = row
    assert list(map(tuple, groups.coords.tolist())) == list(members)
    assert groups.index.tolist() == index and groups.counts.tolist() == list(map(len, members.values()))
    assert groups.coords.shape == (len(members), 4) and groups.coords.is_contiguous()
    assert {groups.coords.dtype, groups.index.dtype, groups.counts.dtype} == {torch.int32}


def by_loops(features, members, reduce, upstream):
    """The reduced features and their gradient, in float32 or float64."""
    dtype = features.dtype.type
    reduced, gradient = np.zeros_like(upstream), np.zeros_like(features)
    for row, own in enumerate(members.values()):
        for channel, values in enumerate(features[own].T):
            reduced[row, channel] = result = oracle.fold(list(values), reduce, dtype)
            if reduce in ("sum", "mean"):
                gradient[own, channel] = upstream[row, channel] / dtype(len(own) if reduce == "mean" else 1)
            else:
                first = next(
                    point for point, one in zip(own, values, strict=True) if one == result or one != one
                )
                gradient[first, channel] = upstream[row, channel]
    return reduced, gradient


def assert_equal(actual, expected):
    expected = torch.as_tensor(expected).to(actual.dtype)
    torch.testing.assert_close(actual.detach().cpu(), expected, rtol=0, atol=0, equal_nan=True)


def has_float64(device):
    from voxcli.nn.devices import layer_on

    hardware = getattr(layer_on(device)._backend, "hardware", None)
    return hardware is None or hardware.has_float64


@given(
    st.integers(0, 999),
    st.integers(0, 60),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["int64", "int32", "uint8"]),
)
@settings(max_examples=25)
def test_grouping(layer_device, seed, count, is_sorted, is_fitted, dtype):
    points, batch = cloud(seed, count), np.random.RandomState(seed).choice([0, 1, 4], count).astype(dtype)
    points[::7, seed % 3] = SPECIAL[seed % 5]
    batch, box = np.sort(batch) if is_sorted else batch, None if is_fitted else BOX
    groups = nn.group(
        torch.tensor(points, device=layer_device),
        voxcli.Grid(SIZE, box),
        torch.tensor(batch, device=layer_device),
    )
    members = members_by_grid(points, batch, box=box)
    assert_groups(groups, members, count)
    assert groups.batch_size == max(batch.tolist(), default=-1) + 1
    fitted = tuple(max((cell[axis] for cell in members), default=0) + 1 for axis in (1, 2, 3))
    assert groups.spatial_shape == (fitted if is_fitted else (2, 4, 3))


@given(st.data(), st.sampled_from([3, 4]), st.sampled_from([2, 2**24, 2**31 - 2]))
@settings(max_examples=25)
def test_grouping_cells(layer_device, data, columns, highest):
    numbers = st.sampled_from([-1, 0, 0, 1, highest - 1, highest, highest])
    rows = data.draw(st.lists(st.tuples(*[numbers] * columns), max_size=30))
    dtype = data.draw(st.sampled_from([torch.int32, torch.int64]))
    groups = nn.group_cells(torch.tensor(rows, dtype=dtype, device=layer_device).view(-1, columns))
    members = members_of(None if min(row) < 0 else (0,) * (4 - columns) + row for row in rows)
    assert_groups(groups, members, len(rows))
    assert groups.spatial_shape == tuple(
        max((cell[axis] for cell in members), default=0) + 1 for axis in (1, 2, 3)
    )
    assert groups.batch_size == (1 if columns == 3 else max((row[0] for row in rows), default=-1) + 1)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(
    ("dtype", "channels"),
    [("float32", 1), ("float32", 4), ("float32", 37), ("float64", 3), ("float16", 9), ("bfloat16", 4)],
)
def test_reductions_and_their_gradients(layer_device, reduce, dtype, channels):
    if dtype == "float64" and not has_float64(layer_device):
        for call in (
            lambda doubles: nn.scatter(doubles, nn.group(doubles.float(), GRID), reduce),
            lambda doubles: nn.group(doubles + 5e6, voxcli.Grid(0.1)),
        ):
            with pytest.raises((voxcli.BackendError, TypeError), match="float64"):  # MPS refuses for itself
                call(torch.zeros(9, 3, dtype=torch.float64, device=layer_device))
        return
    random, points, batch = np.random.RandomState(channels), cloud(0, 400), np.arange(400) // 150
    members, wide = members_by_grid(points, batch), "f8" if dtype == "float64" else "f4"
    # Quarters often tie, and their sums are exact in the NPU's order too.
    values = (random.randint(-9, 9, (400, channels + 1)) / 4).astype(wide)
    values[random.rand(*values.shape) < 0.1] = -math.inf if reduce == "max" else math.inf
    values[random.randint(0, 400, 20), random.randint(0, channels, 20)] = SPECIAL * 4
    upstream = random.randint(1, 99, (len(members), channels)).astype(wide)

    def tensor(array):
        return torch.tensor(array).to(layer_device, getattr(torch, dtype))

    groups = nn.group(
        torch.tensor(points, device=layer_device), GRID, torch.tensor(batch, device=layer_device)
    )
    features = tensor(values)[:, :channels].requires_grad_()
    reduced = nn.scatter(features, groups, reduce)
    reduced.backward(tensor(upstream))
    assert reduced.dtype == features.dtype
    for actual, expected in zip(
        (reduced, features.grad), by_loops(values[:, :channels], members, reduce, upstream), strict=True
    ):
        assert_equal(actual, expected)


@pytest.mark.parametrize("reduce", ["max", "min"])
def test_extremes_of_ordinary_numbers(layer_device, reduce):
    """With no NaN or infinity, which the NPU's library does not get."""
    points, values = cloud(1, 300), np.random.RandomState(0).randint(1, 5, (300, 6)).astype("f4")
    members, features = (
        members_by_grid(points, [0] * 300),
        torch.tensor(values, device=layer_device, requires_grad=True),
    )
    reduced = nn.scatter(features, nn.group(torch.tensor(points, device=layer_device), GRID), reduce)
    reduced.sum().backward()
    expected = by_loops(values, members, reduce, np.ones((len(members), 6), "f4"))
    assert_equal(reduced, expected[0])
    assert_equal(features.grad, expected[1])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_summed_in_float32(layer_device, dtype):
    """In their own type, both sums would stall."""
    groups = nn.group_cells(torch.zeros(2560, 3, dtype=torch.int32, device=layer_device))
    ones = torch.ones(2560, 1, dtype=getattr(torch, dtype), device=layer_device)
    assert nn.scatter(ones, groups).item() == 2560 and nn.scatter(ones * 64, groups, "mean").item() == 64
    value = ones[:1].clone().requires_grad_()
    nn.gather(value, groups).backward(ones)
    assert value.grad.item() == 2560


@pytest.mark.parametrize(
    ("dtype", "shape", "fill"),
    [
        ("float32", (3,), math.nan),
        ("int64", (), -1),
        ("bfloat16", (10,), np.float32(2)),
        ("bool", (1,), True),
        ("float32", (0,), 0),
    ],
)
def test_gather(layer_device, dtype, shape, fill):
    points = cloud(2, 100)
    members = members_by_grid(points, [0] * 100)
    values = torch.randint(0, 9, (len(members), *shape)).to(getattr(torch, dtype))
    expected = torch.full((100, *shape), fill, dtype=values.dtype)
    for row, own in enumerate(members.values()):
        expected[own] = values[row]
    gathered = nn.gather(
        values.to(layer_device), nn.group(torch.tensor(points, device=layer_device), GRID), fill
    )
    assert gathered.dtype == values.dtype
    assert_equal(gathered, expected)


@pytest.mark.parametrize("lengths", [(0, 30, 0, 20, 0), (0,), (0, 0)])
@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_empty_clouds_to_a_dense_grid_and_back(layer_device, lengths, reduce):
    points, batch = (cloud(3, sum(lengths)) * 4).round() / 4, np.repeat(range(len(lengths)), lengths)
    members, table = (
        members_by_grid(points, batch),
        torch.tensor(points, device=layer_device, requires_grad=True),
    )
    groups = nn.group(table.split(lengths), GRID)
    grid = nn.dense(nn.scatter(table, groups, reduce), groups)
    weights = np.random.RandomState(0).randint(1, 9, (len(lengths), 3, 2, 4, 3)).astype("f4")
    grid.backward(torch.tensor(weights, device=layer_device))

    upstream = np.float32([weights[number, :, z, y, x] for number, z, y, x in members]).reshape(-1, 3)
    (reduced, gradient), expected = by_loops(points, members, reduce, upstream), np.zeros_like(weights)
    for (number, z, y, x), row in zip(members, reduced, strict=True):
        expected[number, :, z, y, x] = row
    assert_equal(grid, expected)
    assert_equal(table.grad, gradient)


def test_dynamic_scatter_s_maximum_skips_a_nan_as_mmcv_s_does(layer_device):
    values = torch.tensor([[math.nan], [2], [2], [math.nan], [1]], device=layer_device, requires_grad=True)
    cells = torch.tensor([[0, 0, x] for x in (0, 0, 0, 1, 2)], device=layer_device)
    maxima, coords = voxcli.compat.DynamicScatter(SIZE, BOX, False)(values, cells)
    maxima.backward(torch.ones_like(maxima))
    assert maxima.ravel().tolist() == [2, -math.inf, 1] and values.grad.ravel().tolist() == [0, 1, 0, 0, 1]
    assert coords.dtype == cells.dtype and coords.tolist() == cells[2:].tolist()


def test_results_can_be_changed_in_place(layer_device):
    points = torch.tensor(cloud(4, 50), device=layer_device, requires_grad=True)
    groups = nn.group(points, GRID)
    (gradient,) = torch.autograd.grad(
        nn.scatter(points, groups, "max").square().sum(), points, create_graph=True
    )
    voxels = nn.scatter(points, groups, "max").relu_()
    for result in (gradient, nn.gather(voxels, groups), nn.dense(voxels, groups)):
        assert torch.autograd.grad(result.mul_(2).sum(), points, retain_graph=True)[0].any()


def test_a_real_batch(layer_device, data):
    scans = [
        voxcli.read(data / "lidar" / f"kitti_00000{number}.bin").table(("x", "y", "z", "intensity"), "f4")
        for number in (0, 1)
    ]
    scans, size, box = [scan[::40] for scan in scans], (0.64, 0.64, 4), (0, -39.68, -3, 69.12, 39.68, 1)
    points = np.concatenate(scans)
    members = members_by_grid(points, np.repeat((0, 1), list(map(len, scans))), size, box)
    groups = nn.group([torch.tensor(scan, device=layer_device) for scan in scans], voxcli.Grid(size, box))
    assert_groups(groups, members, len(points))
    features = torch.tensor(points, device=layer_device, requires_grad=True)
    maxima = nn.scatter(features, groups, "max")
    maxima.sum().backward()
    expected = by_loops(points, members, "max", np.ones((len(members), 4), "f4"))
    assert_equal(maxima, expected[0])
    assert_equal(features.grad, expected[1])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_mean_of_a_crowded_voxel_keeps_its_digits(layer_device, monkeypatch, dtype):
    """In float32, adding 1 to 2^25 changes nothing. The limit is lowered for the emulated devices' sake."""
    monkeypatch.setattr("voxcli.nn.operators.MOST_TERMS", 500)
    values = [2.0**15] * 1024 + [1] * 1024 + [-(2.0**15)] * 1024 + [3, 4, 9]
    cells = torch.tensor([[0, 0, 1]] * 3072 + [[0, 0, 0]] * 2 + [[0, 0, -1]], device=layer_device)
    features = torch.tensor(values, dtype=getattr(torch, dtype), device=layer_device)[:, None]
    assert_equal(nn.scatter(features, nn.group_cells(cells), "mean"), [[3.5], [1 / 3]])
