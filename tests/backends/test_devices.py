"""The device backends: tensors that stay where they are, reports, failures and very uneven groups."""

import json

import numpy as np
import oracle
import pytest
from backends.allowances import need_float64
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SAMPLES, assert_same_bits

import voxcli
from voxcli import backends, ops

torch = pytest.importorskip("torch")

BOX = voxcli.Grid(1, (-2, -3, -1, 3, 3, 2))


def cloud(dtype):
    """Quarters, whose sums are the same in any order, and a last column of labels."""
    random = np.random.RandomState(0)
    points = np.column_stack([random.randint(-14, 14, (400, 4)) / 4, random.randint(0, 4, 400)])
    if dtype.is_floating_point:
        points[[5, 9], [0, 2]] = np.nan, np.inf
    return torch.tensor(points).to(dtype)


def as_array(tensor):
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().cpu().numpy()


@pytest.fixture
def place(device_backend):
    return backends.shared(device_backend, None).hardware.place


class NoDownloads(torch.overrides.TorchFunctionMode):
    """Fails if more than a few numbers leave torch, or their device."""

    sizes = None  # how many groups there are of each size, which the host needs to plan a fold's steps

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        source = arguments[0] if arguments else None
        if function.__name__ == "bincount":
            self.sizes = result
        if isinstance(source, torch.Tensor) and source.numel() > 16 and source is not self.sizes:
            assert function.__name__ not in ("numpy", "__array__", "tolist", "cpu"), function
            is_upload = source.device.type == "cpu"
            assert is_upload or getattr(result, "device", source.device) == source.device, function
        return result


def test_the_guard_notices_a_trip_through_the_host():
    with pytest.raises(AssertionError), NoDownloads():
        voxcli.voxelize(cloud(torch.float32), BOX, backend="numpy")


JOBS = {
    "plain": (BOX, {}),
    "fitted": (voxcli.Grid(0.7, origin=(0.1, 0, 9)), {"reduce": "max", "dense": True, "order": "xyz"}),
    "features": (BOX, {"features": ("Intensity", "z"), "reduce": "mean", "dense": True}),
    "no features": (BOX, {"features": (), "point_map": True}),
    "hard": (BOX, {"max_points": 2, "max_voxels": 30, "shuffle": 7, "point_map": True}),
    "where": (BOX, {"where": "intensity>-1.25 and x!=0 or column5==2", "shuffle": 1, "point_map": True}),
    "labels": (voxcli.Grid(3), {"labels": "column5"}),
    "ignored labels": (voxcli.Grid(2), {"labels": np.arange(400, dtype=np.uint8) % 3, "ignore_label": 1}),
    "mixed labels": (
        BOX,
        {"labels": np.arange(400, dtype=np.uint8) % 2, "ignore_label": -1, "mixed_labels": "ignore"},
    ),
    "empty": (
        voxcli.Grid(1, (50, 50, 50, 52, 52, 52)),
        {"labels": "column5", "dense": True, "max_points": 2},
    ),
    "none passes": (voxcli.Grid(1), {"where": "intensity>99"}),
}


def assert_same_result(result, expected, place, is_tracked=False):
    assert (result.meta, result.warnings) == (expected.meta, expected.warnings)
    assert result.arrays().keys() == expected.arrays().keys()
    for name, tensor in result.arrays().items():
        assert tensor.device == place and tensor.is_contiguous(), name
        assert tensor.requires_grad == (is_tracked and tensor.is_floating_point()), name
        assert_same_bits(as_array(tensor), getattr(expected, name))


@pytest.mark.parametrize("job", JOBS)
def test_a_tensor_is_voxelized_where_it_is(device_backend, place, job):
    grid, options = JOBS[job]
    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        points = cloud(dtype).to(place).requires_grad_()
        before = as_array(points).copy()
        with NoDownloads():
            result = voxcli.voxelize(points, grid, backend=device_backend, **options)
        expected = voxcli.voxelize(before, grid, backend="numpy", **options)
        assert_same_result(result, expected, place, is_tracked=job != "no features")
        assert_same_bits(as_array(points), before)


@pytest.mark.parametrize("options", [{"reduce": "mean", "point_map": True}, {"max_points": 2}])
def test_later_tensors_of_a_kind_skip_the_driver(device_backend, place, options, monkeypatch):
    voxelizer, points = voxcli.Voxelizer(BOX, backend=device_backend, **options), cloud(torch.float32)
    others = [points[100:], points[::2], points[:, :4].contiguous(), points.half(), points + 50]
    expected = [voxcli.voxelize(as_array(one), BOX, backend="numpy", **options) for one in others]
    voxelizer(points.to(place))
    with monkeypatch.context() as patch:
        patch.setattr("voxcli.voxelizer.compute", None)
        assert_same_result(voxelizer(others[0].to(place)), expected[0], place)
    for other, right in zip(others, expected, strict=True):
        assert_same_result(voxelizer(other.to(place)), right, place)
    assert voxelizer(points.to(place).requires_grad_()).features.requires_grad


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int16, torch.int64])
def test_scaled_and_precise_tensors(device_backend, place, dtype):
    if dtype.itemsize == 8:
        need_float64(device_backend)
    points = cloud(dtype)
    if dtype.itemsize == 8:
        points[:, 3] += 2**24 + 1
    options = {"scale": {"column5": 1 / 255, "x": 0.5}, "where": "y<=2", "reduce": "last"}
    expected = voxcli.voxelize(as_array(points), voxcli.Grid(1), backend="numpy", **options)
    result = voxcli.Voxelizer(voxcli.Grid(1), backend=device_backend, **options)(points.to(place))
    assert_same_result(result, expected, place)
    assert (result.features.dtype == torch.float64) == (dtype.itemsize == 8) and not result.warnings


def test_a_georeferenced_tensor_switches_to_float64(device_backend, place):
    need_float64(device_backend)
    points = cloud(torch.float64) + torch.tensor([4e5, 5e6, 0, 0, 0])
    result = voxcli.voxelize(points.to(place), voxcli.Grid(0.3), backend=device_backend)
    expected = oracle.voxelize(points.numpy(), (0.3,) * 3, dtype=np.float64)
    assert_same_bits(as_array(result.features), expected.features)


@pytest.mark.parametrize(
    ("points", "labels", "message"),
    [
        (torch.ones(4, 2), None, r"\[N, >=3\]"),
        (torch.ones(4, 3), torch.ones(5), "4 points but 5 labels"),
        (torch.ones(4, 3), torch.full((4,), 0.5), "not whole numbers"),
        (torch.ones(4, 3), "class", "no field named"),
    ],
)
def test_bad_tensors_are_named(points, labels, message):
    with pytest.raises(voxcli.DataError, match=message):
        voxcli.voxelize(points, BOX, backend="torch", labels=labels)


@pytest.mark.parametrize(
    ("asked", "place", "chosen"),
    [
        (("auto", None), "cpu", ("auto", None)),
        (("auto", None), "cuda:1", ("torch", "cuda:1")),
        (("auto", None), "npu:0", ("torch", "npu:0")),
        (("auto", "cpu"), "cuda:1", ("auto", "cpu")),
        (("cuda", None), "cuda:1", ("cuda", "cuda:1")),
        (("npu", None), "npu:2", ("ascend", "npu:2")),
        (("cpu", None), "mps:0", ("cpu", None)),
    ],
)
def test_a_tensors_device_chooses_the_backend(asked, place, chosen):
    assert backends.for_tensor(*asked, place) == chosen


@settings(max_examples=25)
@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 5),
    st.sampled_from(["bool", "int8", "int64", "bfloat16", "float16", "float32"]),
)
def test_scatter_equals_torchs(backend, seed, dimensions, dtype):
    random, dtype = np.random.RandomState(seed), getattr(torch, dtype)
    axis, shape = random.randint(dimensions), random.randint(1, 4, dimensions)
    target = torch.tensor(random.randint(-3, 4, shape)).to(dtype)
    size, shape[axis] = shape[axis], 5
    index = torch.tensor(random.randint(0, size, shape))
    source = torch.tensor(random.randint(-2, 3, shape)).to(dtype)
    before = target.clone()
    for mode, given_source, expected in (
        ("replace", source, target.scatter(axis, index, source)),
        ("replace", torch.tensor(1), target.scatter(axis, index, 1)),
        ("add", source, target.scatter_add(axis, index, source)),
        ("multiply", source, target.scatter_reduce(axis, index, source, "prod")),
    ):
        result = ops.scatter(target, axis, index.int(), given_source, mode, backend=backend)
        assert result.dtype == dtype
        assert_same_bits(as_array(result), as_array(expected))
    assert torch.equal(target, before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_operators_keep_tensors_where_they_are(device_backend, place, dtype):
    points = cloud(dtype).to(place)
    values, order = points[10:].T[:, ::2], torch.arange(390, device=place).flip(0)
    index = order.view(5, 78) % 9
    with NoDownloads():
        cells = ops.dynamic_voxelize(points, BOX, backend=device_backend)
        results = [
            ops.trunc(values, backend=device_backend),
            ops.sum_last_axis(values, backend=device_backend),
            ops.scatter_sum(points[10:], [0], order, backend=device_backend),
            ops.scatter(values, 1, index, 0.5, "add", backend=device_backend),
        ]
    assert cells.device == place
    rule = oracle.cells(as_array(points), (1,) * 3, BOX.range)
    assert cells.tolist() == [list(cell[::-1]) if cell else [-1] * 3 for cell in rule]
    wide = values.float().cpu()
    expected = [
        wide.trunc(),
        wide.sum(-1),
        points[10:].float().cpu().sum(0, keepdim=True),
        wide.scatter_add(1, index.cpu(), torch.full(index.shape, 0.5)),
    ]
    for result, wanted in zip(results, expected, strict=True):
        assert (result.device, result.dtype) == (place, dtype)
        assert_same_bits(as_array(result), as_array(wanted.to(dtype)))
    with pytest.raises(voxcli.DataError, match="index holds 999,"):
        ops.scatter(values, 1, index * 0 + 999, 1, backend=device_backend)


@pytest.mark.parametrize("reduce", ["sum", "prod", "min"])
def test_one_huge_voxel_among_small_ones_takes_few_operations(device_backend, reduce):
    if "interpreter" in backends.shared(device_backend, None).device and reduce != "sum":
        pytest.skip("inapplicable: too large for Triton's interpreter")
    points = np.ones((100_000, 4), np.float32)
    points[:50, 0] = np.arange(50) // 2
    points[::7, 3] = -1
    calls = []

    class Counting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            calls.append(function)
            return function(*arguments, **keywords or {})

    with Counting():
        result = voxcli.voxelize(points, voxcli.Grid(1), backend=device_backend, reduce=reduce)
    assert len(calls) < 2000
    expected = voxcli.voxelize(points, voxcli.Grid(1), backend="numpy", reduce=reduce)
    assert_same_bits(result.features, expected.features)


def test_an_offset_beyond_the_integers(device_backend):
    points = np.array([[3e30, -3e30, 2**41], [3e30, -3e30, 2**41 - 2**17]], np.float32)
    result = voxcli.voxelize(points, voxcli.Grid(1), backend=device_backend)
    assert result.coords.tolist() == [[0, 0, 0], [2**17, 0, 0]]


def test_the_conformance_set_passes(device_backend, cli):
    ran = cli("backends", "--check", device_backend, "--json")
    (row,) = json.loads(ran.out)["backends"]
    assert json.loads(ran.out)["versions"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    assert [case for case in row["cases"] if case["result"] == "fail"] == []
    assert ran.status == 0 and row["passed"] and len(row["cases"]) > 40


def test_loading_a_gpus_kernels_counts_as_startup(cli, monkeypatch):
    backend, calls = backends.shared("torch", None), []
    real = backend.voxelize_tensors

    def slow_at_first(*arguments):
        calls.append(1)
        return real(*arguments)

    monkeypatch.setattr(backend, "loads_on_first_use", True)
    monkeypatch.setattr(backend, "voxelize_tensors", slow_at_first)
    monkeypatch.setattr("voxcli.support.timing.perf_counter", lambda: 1e9 + 100 * bool(calls) + len(calls))
    job = ("voxelize", SAMPLES / "street.bin", "--voxel-size", 1, "--backend", "torch", "--json")
    assert [cli(*job).json["seconds"]["kernels"] for _ in range(2)] == [1, 1] and len(calls) == 3
    backend.loads_on_first_use = True
    monkeypatch.setattr(backends, "create", lambda name, device: backend)
    rows = cli("bench", "--backend", "torch", "--repeats", 2, "--json").json["backends"]
    assert all("startup" not in row["seconds"] for row in rows)  # its warm-up has loaded them


def test_the_report_waits_for_the_device_at_each_stage(cli, monkeypatch):
    backends.shared("torch", "cpu")
    events, lap = [], voxcli.support.timing.Timer.lap
    monkeypatch.setattr(torch.cpu, "synchronize", lambda: events.append("wait"))
    monkeypatch.setattr(
        voxcli.support.timing.Timer, "lap", lambda timer, stage: (events.append(stage), lap(timer, stage))
    )
    job = ("voxelize", SAMPLES / "street.bin", "--voxel-size", 0.2, "--backend", "torch", "--device", "cpu")
    stages = list(cli(*job, "--json").json["seconds"])
    assert stages == ["startup", "read", "prepare (host)", "upload", "kernels", "download", "total"]
    assert events[events.index("prepare (host)") + 1 :] == [
        "wait",
        "upload",
        "wait",
        "kernels",
        "wait",
        "download",
    ]


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (torch.OutOfMemoryError("CUDA out of memory.\nDetails"), r"ran out of memory on cpu \(CUDA [^\n]*$"),
        (RuntimeError("launch failure"), r"failed on cpu \(launch failure\)"),
    ],
)
def test_a_devices_failure_is_a_backend_error(monkeypatch, error, message):
    def fail(*arguments, **keywords):
        raise error

    monkeypatch.setattr(torch.Tensor, "sort", fail)
    for points in (np.ones((2, 3), np.float32), torch.ones(2, 3)):
        with pytest.raises(voxcli.BackendError, match=message):
            voxcli.voxelize(points, BOX, backend="torch", device="cpu")
        with pytest.raises(voxcli.BackendError, match=message):
            ops.scatter(points, 0, [[1]], 1, backend="torch", device="cpu")


def test_a_vendors_unstable_sort_is_an_error(monkeypatch):
    def ties_reversed(keys, stable):
        ascending, order = torch.sort(keys.flip(0), stable=True)
        return ascending, len(keys) - 1 - order

    monkeypatch.setattr("voxcli.backends.torch.grouping.TRUSTED_SORTS", ())
    monkeypatch.setattr(torch.Tensor, "sort", ties_reversed)
    with pytest.raises(voxcli.BackendError, match="sort is not exact and stable"):
        voxcli.voxelize(torch.ones(2, 3), BOX, backend="torch", reduce="first")
