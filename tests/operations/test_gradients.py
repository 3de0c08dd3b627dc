"""`voxelize` of a tensor that needs gradients."""

import numpy as np
import pytest
from operations.test_shortcut import BOX, EXAMPLES
from support import assert_same_bits

import voxcli
from voxcli.options.reductions import NAMES
from voxcli.options.table import GROUPS
from voxcli.request import Request

torch = pytest.importorskip("torch")

POINTS = torch.from_numpy(np.random.RandomState(0).uniform(-0.5, 4.5, (120, 4)))
# A tensor is no recording, and these tests give no labels.
UNUSABLE = {option.name for option in GROUPS["Recordings"]} | {"label_map"}
CASES = {name: options for name, options in EXAMPLES.items() if UNUSABLE.isdisjoint(options)}
CASES |= {word: {"reduce": word} for word in (*NAMES, "p30")}
CASES |= {
    "statistics": {"stats": "Intensity:std,count,z:median,x:last,z:min"},
    "all arrays": {
        "max_points": 3,
        "shuffle": 1,
        "dense": True,
        "order": "xyz",
        "min_range": 2,
        "reduce": "mean",
    },
    "on torch": {"backend": "torch", "max_points": 3, "shuffle": 1, "scale": {"x": 0.5}, "reduce": "max"},
    "prepared": {"prepared": "cells", "tanh": ("intensity",), "max_range": 5},
}


def voxelizer_of(options):
    made = voxcli.Voxelizer.__new__(voxcli.Voxelizer)
    made.__setstate__(Request(voxcli.Grid(2, BOX), **options))  # the only door for a model's options
    return made


@pytest.mark.parametrize("name", CASES)
def test_the_same_values_with_the_gradients_of_finite_differences(name):
    voxelizer = voxelizer_of({**CASES[name], "dtype": "float64"})
    points = POINTS.clone().requires_grad_()
    result, plain = voxelizer(points), voxelizer(POINTS)
    assert result.meta == plain.meta and result.arrays().keys() == plain.arrays().keys()
    for key, array in result.arrays().items():
        assert_same_bits(array.detach().numpy(), plain.arrays()[key].numpy())

    def total(result):
        arrays = [array for array in result.arrays().values() if array.is_floating_point()]
        return sum((array.ravel() * torch.arange(array.numel()).cos()).sum() for array in arrays)

    # This takes no point across a border or past another value, and is not lost in a step that uses float32.
    step = torch.from_numpy(np.random.RandomState(1).choice([-1e-4, 1e-4], POINTS.shape))
    change = (total(voxelizer(POINTS + step)) - total(voxelizer(POINTS - step))) / 2
    assert (torch.autograd.grad(total(result), points)[0] * step).sum().item() == pytest.approx(
        change.item(), rel=5e-3
    )


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_a_mean_s_gradient_by_hand(dtype):
    points = torch.tensor(
        [[0, 0, 0, 1], [9, 0, 0, 2], [0, 0, 0, 3], [3, 0, 0, 4]], dtype=getattr(torch, dtype)
    )
    features = voxcli.voxelize(
        points.requires_grad_(), voxcli.Grid(2, BOX), reduce="mean", features=["intensity"]
    ).features
    features.backward(torch.tensor([[1.0], [8.0]]))
    assert features.tolist() == [[2], [4]] and points.grad.tolist() == [
        [0, 0, 0, one] for one in (0.5, 0, 0.5, 8)
    ]


@pytest.mark.parametrize(
    "options", [{"polar": True}, {"tanh": ["intensity"]}, {"reduce": "std"}, {"reduce": "prod"}]
)
def test_a_dropped_nan_and_a_point_on_the_axis_spoil_no_gradient(options):
    points = torch.tensor([[np.nan] * 4, [0, 0, 0, 1], [3, 1, 1, 1], [3.5, 1, 0, 2]], requires_grad=True)
    voxelizer_of(options)(points).features.sum().backward()
    assert points.grad.isfinite().all() and not points.grad[0].any() and points.grad[2:].any()


@pytest.mark.parametrize("name", ["mean", "std", "median", "prod", "first", "all arrays"])
@pytest.mark.parametrize("count", [0, 3])
def test_an_empty_result_has_gradients_of_zero(name, count):
    points = torch.full((count, 4), 99.0, requires_grad=True)
    voxelizer_of(CASES[name])(points).features.sum().backward()
    assert points.grad.shape == points.shape and not points.grad.any()


def test_a_call_s_own_generator_is_drawn_from_once():
    voxelizer, points = voxcli.Voxelizer(voxcli.Grid(2, BOX), reduce="first"), POINTS.float().requires_grad_()
    features = voxelizer(points, rng=np.random.default_rng(5)).features
    features.sum().backward()
    assert sorted(points[points.grad[:, 0] == 1].tolist()) == sorted(features.tolist())


def test_with_labels_through_a_batch_and_back_to_the_points(tmp_path):
    points, labels = POINTS.float().requires_grad_(), torch.arange(120) % 2
    result = voxcli.voxelize(
        points, voxcli.Grid(2, BOX), labels=labels, label_map={0: 4, 1: 5}, point_map=True
    )
    batch = voxcli.collate([result, result])
    batch.to_points(batch.features).sum().backward()
    assert points.grad[:, 0].tolist() == (2 * result.to_points(result.counts)).tolist()
    voxcli.save(result, tmp_path / "a.npz")
    assert voxcli.load(tmp_path / "a.npz").features.tolist() == result.features.tolist()


def test_gradients_that_would_be_lost_are_refused():
    with pytest.raises(voxcli.UsageError, match=r"torch\.cat"):
        voxcli.voxelize([POINTS, POINTS.clone().requires_grad_()], voxcli.Grid(2))
    with pytest.raises(voxcli.UsageError, match="would get no gradient"):
        voxcli.voxelize(POINTS, voxcli.Grid(2), transform=torch.eye(4, requires_grad=True))


def test_every_mode_has_a_point_though_a_step_rounds_otherwise():
    points = POINTS.float().requires_grad_()
    result = voxelizer_of({"tanh": ["intensity"], "polar": True, "stats": "intensity:mode,angle:mode"})(
        points
    )
    result.features.sum().backward()
    assert points.grad[:, 3].count_nonzero() == points.grad[:, 0].count_nonzero() == len(result)


def test_where_there_are_none():
    points = POINTS.float().requires_grad_()
    with torch.no_grad():
        assert not voxcli.voxelize(points, voxcli.Grid(2, BOX)).features.requires_grad
    assert not voxcli.compat.Voxelization((2, 2, 2), BOX, 2)(points)[0].requires_grad
