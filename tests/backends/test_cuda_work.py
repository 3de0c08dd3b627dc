"""How often the cuda backend makes the host wait, and how much it launches, for a resident scan."""

from unittest import mock

import numpy as np
import pytest
from backends.conftest import use
from support import SAMPLES, assert_same_bits

import voxcli
from voxcli import backends

pytestmark = pytest.mark.slow

torch = pytest.importorskip("torch")

POINTS = np.fromfile(SAMPLES / "street.bin", "<f4").reshape(-1, 4)[::16].copy()
BOX = (-40, -40, -3, 40, 40, 1)
JOBS = {
    "dynamic": (voxcli.Grid(0.2, BOX), {"reduce": "mean", "point_map": True}),
    "dynamic, crowded": (voxcli.Grid((20, 20, 4), BOX), {}),
    "fitted": (voxcli.Grid(0.2), {"order": "xyz"}),
    "fitted, hard": (voxcli.Grid(2), {"max_points": 5}),
    "hard": (voxcli.Grid(2, BOX), {"max_points": 5, "max_voxels": 300, "point_map": True}),
    "hard, crowded": (voxcli.Grid((20, 20, 4), BOX), {"max_points": 200, "reduce": "mean"}),
    "hard, first": (voxcli.Grid((20, 20, 4), BOX), {"max_voxels": 9, "reduce": "first"}),
}


@pytest.fixture(scope="module")
def resident():
    for name in use("cuda"):
        yield torch.from_numpy(POINTS).to(backends.shared(name, None).hardware.place)


def work_of(points, grid, **options):
    from device_work import counted

    voxelizer = voxcli.Voxelizer(grid, **options)
    voxelizer(points[:9])  # opens the device
    with counted() as work:
        result = voxelizer(points)
    return work, result


@pytest.mark.parametrize("job", JOBS)
def test_waits_and_operations(resident, monkeypatch, job):
    monkeypatch.setattr("voxcli.operations.voxelize.assembly.MOST_TERMS", 10)  # as a scan of full size would
    grid, options = JOBS[job]
    work, result = work_of(resident, grid, backend="cuda", **options)
    assert len(work.waits) == (2 if grid.range is None else 1), work.waits
    assert len(work.operations) <= 20 + (grid.range is None), work.operations
    for name, expected in voxcli.voxelize(POINTS, grid, backend="numpy", **options).arrays().items():
        assert_same_bits(getattr(result, name).cpu().numpy(), expected)


def test_the_count_sees_the_work_of_plain_torch(resident):
    grid, options = JOBS["hard"]
    work, _ = work_of(resident, grid, backend="torch", **options)
    assert {"nonzero", "_local_scalar_dense", "from_numpy"} <= set(work.waits) and len(work.operations) > 40


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x[x > 0],
        lambda x: x[:, [2, 0]],
        lambda x: x.to("cpu"),
        lambda x: x.unique(dim=0),
        lambda x: x.unique_consecutive(),
        lambda x: torch.as_tensor(np.ones(2)),
        lambda x: torch.segment_reduce(x, "sum", lengths=torch.ones(len(x), dtype=torch.long)),
    ],
)
def test_calls_that_wait_are_counted(call):
    from device_work import counted

    with counted() as work:
        call(torch.ones(4, 3))
    assert work.waits


def test_constants_go_to_a_gpu_from_pinned_memory(monkeypatch):
    from voxcli.backends.torch.device import Device

    device, tensor = Device("cpu", "cuda"), mock.Mock()
    device.kind = "cuda"
    monkeypatch.setattr(torch, "from_numpy", lambda array: tensor)
    device.send(np.zeros(1))
    assert tensor.mock_calls == [
        mock.call.pin_memory(),
        mock.call.pin_memory().to(device.place, non_blocking=True),
    ]


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_the_layer_waits_only_to_group(resident, reduce):
    from device_work import counted

    from voxcli.grid import make_lattice

    layer, lattice = backends.shared("cuda", None).layer(), make_lattice(voxcli.Grid(2, BOX), "float32")
    with counted() as work:
        _, index, counts, order = layer.group(resident[:, :3], None, 1, lattice)
    assert len(work.waits) == 1 and len(work.operations) <= 12, work
    with counted() as work:
        reduced, winners = layer.scatter(resident, index, counts, order, reduce)
        layer.gather(reduced, index, 0) if winners is None else layer.to_winners(reduced, winners, index)
    assert not work.waits and work.operations.count("fold_groups") == 1
