"""`voxcli.nn` behaves as torch's own operators do."""

import io
import subprocess
import sys

import pytest

import voxcli

torch = pytest.importorskip("torch")
nn = voxcli.nn

GRID = voxcli.Grid((1, 1, 4), (0, 0, 0, 3, 2, 4))
SIZES = [0.75]  # unlike a literal, it is traced as a variable
REDUCTIONS = ("sum", "mean", "max", "min")


def batch_of(count, seed=0):
    random = torch.Generator().manual_seed(seed)
    return torch.rand(count, 4, generator=random) * 4 - 0.5, torch.randint(0, 3, (count,), generator=random)


POINTS, BATCH = batch_of(30)
GROUPS = nn.group(POINTS, GRID, BATCH)
VOXELS = len(GROUPS.counts)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_gradients_and_their_gradients(reduce):
    def both_ways(features):
        voxels = nn.scatter(features, GROUPS, reduce)
        return voxels, nn.gather(voxels.sin(), GROUPS, 1), nn.dense(voxels.square(), GROUPS)

    features = POINTS[:, 2:].double().requires_grad_()
    assert torch.autograd.gradcheck(both_ways, features)
    assert torch.autograd.gradgradcheck(both_ways, features, fast_mode=True)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_opcheck_of_every_call(monkeypatch, backend):
    from torch.utils._python_dispatch import TorchDispatchMode

    calls = []

    class Recording(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            if operator.namespace == "voxcli":
                calls.append((operator, arguments))
            return operator(*arguments, **keywords or {})

    monkeypatch.setenv("VOXCLI_NN_BACKEND", backend)
    features = POINTS.clone().requires_grad_()
    with Recording():
        groups = nn.group(POINTS, GRID, BATCH)
        nn.group([POINTS, POINTS[:0]], voxcli.Grid(1))
        nn.group_cells(groups.coords)
        nn.group_cells(groups.coords[:, 1:], spatial_shape=(1, 2, 3))
        for reduce in ("mean", "max"):
            nn.dense(nn.scatter(features, groups, reduce), groups).sum().backward()
        nn.scatter(features.bfloat16(), groups)
        nn.gather(groups.counts, groups, -1)
    names = {operator.name().removeprefix("voxcli::") for operator, _ in calls}
    assert names == {"group", "group_cells", "scatter", "gather", "to_winners", "dense", "from_dense"}
    for operator, arguments in calls:
        is_tracked = "group" not in operator.name() and arguments[0].is_floating_point()
        torch.library.opcheck(operator, (arguments[0].detach().requires_grad_(is_tracked), *arguments[1:]))


def pooled(points, batch):
    fine = nn.group(points, GRID, batch)
    return fine, nn.group_cells(fine.coords // fine.coords.new_tensor([1, 2, 2, 2]))


GROUPINGS = {
    "a batch index": lambda points, batch: [nn.group(points, GRID, batch)],
    "a list": lambda points, batch: [
        nn.group([points, points[:0]], voxcli.Grid(SIZES[0], (0, 0, 0, 3, 3, 3)))
    ],
    "a fitted grid": lambda points, batch: [nn.group(points[None], voxcli.Grid(1.5))],
    "pooling": pooled,
}


class Encoder(torch.nn.Module):
    def __init__(self, grouping):
        super().__init__()
        self.linear, self.grouping = torch.nn.Linear(4, 8), grouping

    def forward(self, points, batch):
        groups, *coarser = self.grouping(points, batch)
        centred = points - nn.gather(nn.scatter(points, groups, "mean"), groups)
        voxels = nn.scatter(self.linear(centred), groups, "max")
        for groups in coarser:
            voxels = nn.scatter(voxels, groups)
        return nn.dense(voxels, groups)


class AsInMmcv(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 8)
        self.scatter = voxcli.compat.DynamicScatter(GRID.voxel_size, GRID.range, False)

    def forward(self, points, batch):
        voxels, coords = self.scatter(
            self.linear(points), torch.cat([batch[:, None], points[:, :3].floor().long()], 1)
        )
        return voxels * coords[:, 1:2]


def model_of(name):
    return Encoder(GROUPINGS[name]) if name in GROUPINGS else AsInMmcv()


@pytest.mark.slow
@pytest.mark.parametrize("name", [*GROUPINGS, "DynamicScatter"])
def test_compiling_once_for_any_number_of_points(name):
    torch.compiler.reset()
    model = model_of(name)
    compiled = torch.compile(
        model, fullgraph=True, dynamic=True, backend="inductor" if name == "pooling" else "aot_eager"
    )
    for seed, count in enumerate((50, 333, 7)):
        with torch.compiler.set_stance("fail_on_recompile" if seed else "default"):
            results = [one(*batch_of(count, seed)) for one in (compiled, model)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(
            *(torch.autograd.grad(one.square().sum(), model.linear.weight) for one in results)
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", [*GROUPINGS, "DynamicScatter"])
def test_exporting_saving_and_loading(name):
    model, rows, file = model_of(name), {0: torch.export.Dim("points")}, io.BytesIO()
    torch.export.save(torch.export.export(model, batch_of(50), dynamic_shapes=(rows, rows)), file)
    file.seek(0)
    loaded = torch.export.load(file).module()
    for count in (333, 1, 0):
        torch.testing.assert_close(loaded(*batch_of(count, 1)), model(*batch_of(count, 1)))


@pytest.mark.slow
def test_voxelize_and_the_operators_only_break_the_graph():
    layer = voxcli.compat.Voxelization(GRID.voxel_size, GRID.range, -1, -1)

    def model(points):
        return (
            layer(points * 2),
            voxcli.voxelize(points, GRID).features + 1,
            voxcli.ops.dynamic_voxelize(points, GRID),
        )

    expected = model(POINTS)
    torch.testing.assert_close(torch.compile(model, backend="eager")(POINTS), expected)


def test_autocast():
    model = Encoder(GROUPINGS["a batch index"])
    with torch.autocast("cpu", torch.bfloat16):
        image = model(POINTS, BATCH)
    image.sum().backward()
    assert image.dtype == torch.bfloat16 and model.linear.weight.grad.dtype == torch.float32
    torch.testing.assert_close(image.float(), model(POINTS, BATCH), atol=0.05, rtol=0.02)


def test_under_autocast_a_float16_sum_does_not_overflow():
    groups = nn.group_cells(torch.zeros(4, 3, dtype=torch.int32))
    with torch.autocast("cpu", torch.float16):
        assert nn.scatter(torch.full((4, 1), 60_000, dtype=torch.float16), groups).item() == 240_000


def test_inference_mode():
    with torch.inference_mode():
        assert torch.equal(nn.scatter(POINTS, nn.group(POINTS, GRID, BATCH)), nn.scatter(POINTS, GROUPS))


def test_the_three_forms_of_a_batch_agree():
    stacked, batch = POINTS.view(3, 10, 4), torch.arange(30) // 10
    expected = nn.group(POINTS, GRID, batch)
    for clouds in (stacked, list(stacked)):
        groups = nn.group(clouds, GRID)
        assert groups.batch_size == 3 and torch.equal(groups.coords, expected.coords)
        assert torch.equal(groups.index, expected.index)


def test_sizes_that_the_points_cannot_tell():
    assert nn.group(POINTS, GRID, BATCH, batch_size=5).batch_size == 5
    groups = nn.group_cells(torch.tensor([[1, 0, 2, 3]]), batch_size=4, spatial_shape=(2, 3, 9))
    assert nn.dense(torch.ones(1, 1), groups).nonzero().tolist() == [[1, 0, 0, 2, 3]]
    assert (groups.batch_size, groups.spatial_shape) == (4, (2, 3, 9))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("shift", [0, 5e6])
@pytest.mark.parametrize("has_range", [False, True])
def test_the_cells_are_those_of_voxelize(dtype, shift, has_range):
    points = (batch_of(500)[0].double() + shift).to(getattr(torch, dtype))
    grid = voxcli.Grid(
        0.3,
        [shift + end for end in (0, 0, 0, 3, 3, 3)]
        if has_range and not (shift and dtype != "float64")
        else None,
    )
    groups, result = nn.group(points, grid), voxcli.voxelize(points, grid, point_map=True, backend="numpy")
    assert torch.equal(groups.coords[:, 1:], result.coords) and torch.equal(
        groups.index, result.point_to_voxel
    )
    assert groups.spatial_shape == result.spatial_shape


def test_groups_from_the_native_kernels_serve_a_device_s(monkeypatch):
    expected = nn.scatter(POINTS, GROUPS, "max")
    monkeypatch.setenv("VOXCLI_NN_BACKEND", "torch")
    assert torch.equal(nn.scatter(POINTS, GROUPS, "max"), expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nn.group(POINTS.numpy(), GRID), "ndarray for the points; give a tensor"),
        (lambda: nn.group(POINTS[:, :2], GRID), r"float32 \[30, 2\]; give rows that start with x, y and z"),
        (lambda: nn.group(POINTS.long(), GRID), "group_cells"),
        (lambda: nn.group(POINTS[0], GRID), r"floats, \[N, >=3\]"),
        (lambda: nn.group(POINTS, 0.1), "voxcli.Grid"),
        (lambda: nn.group([], GRID), "at least one"),
        (lambda: nn.group([POINTS, POINTS[:, :3]], GRID), r"cloud 1 is float32 \[30, 3\] and the first"),
        (lambda: nn.group([POINTS, POINTS.double()], GRID), "same columns and type"),
        (lambda: nn.group([POINTS, POINTS.to("meta")], GRID), "on meta .* one device"),
        (lambda: nn.group([POINTS], GRID, BATCH), "leave out batch"),
        (lambda: nn.group(POINTS, GRID, BATCH.float()), "tensor of integers"),
        (lambda: nn.group(POINTS, GRID, BATCH[:9]), "9 values for 30 points"),
        (lambda: nn.group(POINTS, GRID, BATCH - 1), "the value -1"),
        (lambda: nn.group(POINTS, GRID, BATCH << 40), "the limit is"),
        (lambda: nn.group(POINTS, GRID, BATCH, batch_size=2), "batch_size is 2"),
        (lambda: nn.group(POINTS, GRID, BATCH, batch_size=3.0), "give an integer"),
        (lambda: nn.group(POINTS, GRID, batch_size=2), "goes with a batch index"),
        (lambda: nn.group(POINTS, GRID, BATCH.to("meta")), "one device"),
        (lambda: nn.group_cells(POINTS), "tensor of integers"),
        (lambda: nn.group_cells(GROUPS.coords[:, :2]), "pillar's z is 0"),
        (lambda: nn.group_cells(GROUPS.coords.long() << 31), "keep them below"),
        (lambda: nn.group_cells(GROUPS.coords, spatial_shape=(3, 2, 1)), r"of \[1, 2, 3\].* z, y, x"),
        (lambda: nn.group_cells(GROUPS.coords, spatial_shape=(3.0, 3, 3)), "three integers"),
        (lambda: nn.group_cells(GROUPS.coords, spatial_shape=3), "three integers"),
        (lambda: nn.scatter(POINTS[:9], GROUPS), "9 rows for 30 points"),
        (lambda: nn.scatter(POINTS.view(3, 10, 4), GROUPS), r"\[N, C\], with all the clouds"),
        (lambda: nn.scatter(POINTS.long(), GROUPS), "tensor of floats"),
        (lambda: nn.scatter(POINTS.to("meta"), GROUPS), "features on meta and the groups on cpu"),
        (lambda: nn.scatter(POINTS, GROUPS.index), "what group or group_cells returns"),
        (lambda: nn.scatter(POINTS, GROUPS, "amax"), "sum, mean, max, min"),
        (lambda: nn.gather(POINTS, GROUPS), f"30 rows for {VOXELS} voxels"),
        (lambda: nn.gather(GROUPS.counts.byte(), GROUPS, -1), "uint8 .* cannot hold the fill -1"),
        (lambda: nn.gather(GROUPS.counts.half(), GROUPS, -1e9), "cannot hold the fill"),
        (lambda: nn.gather(GROUPS.counts, GROUPS, None), "give a number"),
        (lambda: nn.gather(GROUPS.counts.cfloat(), GROUPS), "floats, integers or bools"),
        (lambda: nn.dense(POINTS[:1], GROUPS), f"for {VOXELS} voxels"),
        (lambda: nn.dense(GROUPS.counts, GROUPS), r"\[M, C\]"),
        (lambda: nn.dense(POINTS[:1], nn.group_cells(torch.full((1, 3), 10**5))), "would take"),
        (lambda: torch.func.jvp(lambda one: nn.scatter(one, GROUPS), (POINTS,), (POINTS,)), "forward-mode"),
    ],
)
def test_a_mistake_gets_a_clear_error(call, words):
    with pytest.raises(voxcli.VoxcliError, match=words):
        call()


@pytest.mark.parametrize(
    ("name", "words"), [("numpy", "choose from auto, torch"), ("cuda", "cannot work on cpu")]
)
def test_a_backend_that_cannot_serve(monkeypatch, name, words):
    monkeypatch.setenv("VOXCLI_NN_BACKEND", name)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(voxcli.UsageError, match=words):
        nn.group(POINTS, GRID)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("missing", "program", "said"),
    [
        ("torch", "from voxcli import *; import voxcli.nn", 'pip install "voxcli[torch]"'),
        (
            "_voxcli_kernels",
            "import torch; from voxcli import nn; print(nn.group_cells(torch.ones(7, 3).int()).counts)",
            "tensor([7]",
        ),
    ],
)
def test_without_torch_or_the_native_kernels(missing, program, said):
    command = [sys.executable, "-c", f"import sys; sys.modules[{missing!r}] = None; {program}"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert said in ran.stdout + ran.stderr
