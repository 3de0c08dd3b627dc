"""The cuda backend on points that are already on the GPU: what it launches and waits for, and its speed.

The counts need no GPU, since Triton's interpreter makes the same calls. The times do.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable

import numpy as np
from common import DATA, KITTI, ROOT, map_range, medians, print_table, scan, tiled_map, verdict

import voxcli
from voxcli import backends
from voxcli.grid import make_lattice

sys.path.append(str(ROOT / "tests"))

NUSCENES = DATA / "lidar" / "nuscenes.pcd.bin"
COUNTED = [
    (KITTI[0], 4, "kitti-second", False),
    (KITTI[0], 4, "kitti-pointpillars", True),
    (NUSCENES, 5, "nuscenes-centerpoint", False),
    (NUSCENES, 5, "nuscenes-centerpoint", True),
    (KITTI[0], 4, None, False),
]
ROUNDS = 101
TARGETS = {"voxcli cpu, every core": 10, "torch.unique + index_add_": 2}


def finished(job: Callable[..., object], *arguments: object) -> Callable[[int], object]:
    """A contender that waits for its kernels."""
    import torch

    return lambda _: (job(*arguments), torch.cuda.synchronize())


def unique_and_index_add(points, grid: voxcli.Grid) -> Callable[[], tuple]:
    """Its sums come out in any order, and so differ from run to run."""
    import torch

    lattice = make_lattice(grid, "float32")
    low, size, shape = map(points.new_tensor, (lattice.anchor, lattice.size, lattice.shape))
    nx, ny, _ = lattice.shape

    def voxelize() -> tuple:
        cells = ((points[:, :3] - low) / size).floor()
        kept = ((cells >= 0) & (cells < shape)).all(1).nonzero()[:, 0]
        x, y, z = cells[kept].long().unbind(1)
        keys, rows, counts = torch.unique((z * ny + y) * nx + x, return_inverse=True, return_counts=True)
        sums = points.new_zeros(len(keys), points.shape[1]).index_add_(0, rows, points[kept])
        return torch.stack([keys // (nx * ny), keys // nx % ny, keys % nx], 1).int(), sums, counts

    return voxelize


def compare(array: np.ndarray, grid: voxcli.Grid, rounds: int) -> None:
    import torch

    backend = backends.shared("cuda", None)
    points = torch.from_numpy(array).to(backend.hardware.place)
    on_host, idiom = voxcli.Voxelizer(grid, backend="cpu"), unique_and_index_add(points, grid)
    expected = on_host(array)
    for name in ("cuda", "torch"):
        for role, tensor in voxcli.voxelize(points, grid, backend=name).arrays().items():
            assert tensor.cpu().numpy().tobytes() == getattr(expected, role).tobytes(), (name, role)
    coords, sums, _ = idiom()
    np.testing.assert_array_equal(coords.cpu(), expected.coords)
    np.testing.assert_allclose(sums.cpu(), expected.features, rtol=1e-3, atol=1e-3)

    seconds = medians(
        {
            "voxcli cuda": finished(lambda: voxcli.voxelize(points, grid, backend="cuda")),
            "voxcli torch": finished(lambda: voxcli.voxelize(points, grid, backend="torch")),
            "torch.unique + index_add_": finished(idiom),
            "voxcli cpu, every core": lambda _: on_host(array),
        },
        rounds,
    )
    rows = []
    for name, spent in seconds.items():
        lead = spent / seconds["voxcli cuda"]
        target = verdict(lead, TARGETS[name]) if name in TARGETS else ""
        rows.append((name, f"{spent * 1e3:.2f}", f"{lead:.1f}x", target))
    title = f"{len(array):,} resident points to {len(expected):,} voxels on {backend.device}"
    print_table(title, ("Contender", "ms", "Lead of cuda", "Target"), rows)


def compare_hard(array: np.ndarray, rounds: int) -> None:
    """Against spconv, which is to be installed by hand in the build for the machine's CUDA."""
    import torch

    from voxcli.settings.presets import presets

    grid, max_points, max_voxels, *_ = presets()["kitti-pointpillars"]
    points = torch.from_numpy(array).cuda()
    ours = voxcli.Voxelizer.from_preset("kitti-pointpillars", hard=True, backend="cuda")
    try:
        from spconv.pytorch.utils import PointToVoxel

        theirs = PointToVoxel(
            list(grid.voxel_size), list(grid.range), 4, max_voxels, max_points, points.device
        )
        counts = theirs(points)[2]
    except (ImportError, RuntimeError, AttributeError, AssertionError) as error:
        print(f"\nHard mode was not timed, because spconv has no CUDA build here ({error})")
        return
    assert counts.sort()[0].tolist() == ours(points).counts.sort()[0].tolist()  # its rows come in any order
    jobs = {"voxcli": ours, "spconv": theirs}
    seconds = medians({name: finished(job, points) for name, job in jobs.items()}, rounds)
    row = (
        *(f"{spent * 1e3:.2f}" for spent in seconds.values()),
        f"{seconds['spconv'] / seconds['voxcli']:.1f}x",
    )
    print_table("One scan as pillars, in hard mode (ms)", (*seconds, "Lead"), [row])


def compare_layer(rounds: int) -> None:
    """The cases of `layer.py`. Torch's forms add with atomics, and so differ from run to run."""
    import layer
    import torch

    rows = []
    for reduce, channels, _ in layer.CASES:
        step = layer.training_step(reduce, channels, device="cuda")
        named = {
            name: contender
            for name, contender in layer.contenders(reduce).items()
            if name[0] in ("voxcli", "torch", "checked")
        }
        for contender in named.values():
            torch.testing.assert_close(step(contender), step(layer.ours), rtol=1e-4, atol=1e-4)
        seconds = medians({name: finished(step, one) for name, one in named.items()}, rounds)
        ours, plain, checked = (
            min(spent for name, spent in seconds.items() if name[0] == column)
            for column in ("voxcli", "torch", "checked")
        )
        times = (f"{spent * 1e3:.2f}" for spent in (ours, plain))
        rows.append(
            (f"`{reduce}`, {channels} channels", *times, f"{plain / ours:.1f}x", f"{checked / ours:.1f}x")
        )
    headings = ("ms", "voxcli", "torch", "Lead", "With a range check")
    print_table(f"A layer, forward and backward, on {len(layer.scans()[0]):,} points", headings, rows)


def count_work() -> None:
    import torch
    from device_work import counted

    place, rows = backends.shared("cuda", None).hardware.place, []
    for path, columns, preset, hard in COUNTED:
        array = scan(path, columns)
        make = functools.partial(voxcli.Voxelizer.from_preset, preset, hard=hard)
        if preset is None:
            make = functools.partial(voxcli.Voxelizer, voxcli.Grid(0.1))
        points, expected = torch.from_numpy(array).to(place), make(backend="numpy")(array)
        row = [f"{preset or 'A fitted grid'}{', hard' * hard}"]
        for name in ("cuda", "torch"):
            voxelizer = make(backend=name)
            voxelizer(points[:9])
            with counted() as work:
                result = voxelizer(points)
            for role, tensor in result.arrays().items():
                assert tensor.cpu().numpy().tobytes() == getattr(expected, role).tobytes(), (name, role)
            row += len(work.operations), len(work.waits)
        rows.append(row)
    headings = ("One scan", "cuda: operations", "cuda: waits", "torch: operations", "torch: waits")
    print_table("Device operations, and waits for the device", headings, rows)


def main() -> None:
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"
    count_work()
    if backends.shared("cuda", None).hardware.kind != "cuda":
        print("\nGPU: nothing was timed, because there is none")
        return
    compare(scan(KITTI[0]), voxcli.Grid((0.05, 0.05, 0.1), (0, -40, -3, 70.4, 40, 1)), ROUNDS)
    compare_hard(scan(KITTI[0]), ROUNDS)
    compare(tiled_map(), voxcli.Grid(0.1, map_range()), ROUNDS)
    compare_layer(ROUNDS)


if __name__ == "__main__":
    main()
