"""`voxcli.nn` against torch and torch_scatter: grouping four KITTI scans, a reduction and its gradient."""

from __future__ import annotations

import ctypes
import functools
import multiprocessing
import re
from collections.abc import Callable
from pathlib import Path

import torch
from common import DATA, KITTI, medians, print_table, scan, verdict
from torch import Tensor

import voxcli

try:
    import torch_scatter
except ImportError:
    torch_scatter = None

SCANS = [*KITTI, *(DATA / "moving" / "00" / "velodyne" / f"00000{number}.bin" for number in (3, 4))]
SIZE, LOW, HIGH = (0.32, 0.32, 40), (-81.92, -81.92, -30), (81.92, 81.92, 10)
GRID, SIDE = voxcli.Grid(SIZE, (*LOW, *HIGH)), 512
CASES = (("mean", 4, 4.0), ("sum", 64, 1.8), ("max", 64, 7.0))  # with the least lead over torch
OUTSIDE, ROUNDS = 2**31 - 1, 21

# A contender gives the reduced features and the coordinates.
Contender = Callable[[Tensor, Tensor, Tensor, str], tuple[Tensor, Tensor]]


def ours(points: Tensor, batch: Tensor, features: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    groups = voxcli.nn.group(points, GRID, batch)
    return voxcli.nn.scatter(features, groups, reduce), groups.coords


def by_unique(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return keys.unique(return_inverse=True, return_counts=True)


def by_table(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With no sort, but with a table the size of the grid, which only pillars can afford."""
    counts = keys.bincount()
    distinct = counts.nonzero()[:, 0]
    rows = torch.empty_like(counts)
    rows[distinct] = torch.arange(len(distinct), device=keys.device)
    return distinct, rows.index_select(0, keys), counts[distinct]


def index_add(features: Tensor, index: Tensor, counts: Tensor, reduce: str) -> Tensor:
    sums = features.new_zeros(len(counts), features.shape[1]).index_add_(0, index, features)
    return sums / counts[:, None] if reduce == "mean" else sums


def scatter_add(features: Tensor, index: Tensor, counts: Tensor, reduce: str) -> Tensor:
    sums = features.new_zeros(len(counts), features.shape[1])
    sums.scatter_add_(0, index[:, None].expand_as(features), features)
    return sums / counts[:, None] if reduce == "mean" else sums


def scatter_reduce(features: Tensor, index: Tensor, counts: Tensor, reduce: str) -> Tensor:
    start = features.new_full((len(counts), features.shape[1]), -torch.inf)
    return start.scatter_reduce_(0, index[:, None].expand_as(features), features, "amax")


def segment_reduce(features: Tensor, index: Tensor, counts: Tensor, reduce: str) -> Tensor:
    in_order = features.index_select(0, index.argsort(stable=True))
    return torch.segment_reduce(in_order, reduce, lengths=counts, unsafe=True)


def with_torch_scatter(features: Tensor, index: Tensor, counts: Tensor, reduce: str) -> Tensor:
    return torch_scatter.scatter(features, index, 0, dim_size=len(counts), reduce=reduce)


@functools.cache
def edges(device: torch.device) -> tuple[Tensor, ...]:
    """On the device: CUDA divides by a number as a product with its reciprocal, which gives other cells."""
    return torch.tensor(SIZE, device=device).unbind()


def steps(points: Tensor, axis: int) -> Tensor:
    return (points[:, axis] - LOW[axis]) / edges(points.device)[axis]


def peer(grouping: Callable[..., tuple[Tensor, ...]], reduction: Callable[..., Tensor]) -> Contender:
    """The range holds every point, and the peers are spared finding that out."""

    def contender(points: Tensor, batch: Tensor, features: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
        x, y = (steps(points, axis).int() for axis in range(2))
        keys, index, counts = grouping((batch * SIDE + y) * SIDE + x)
        return reduction(features, index, counts, reduce), coords_of(keys)

    return contender


def checking_the_range(reduction: Callable[..., Tensor]) -> Contender:
    """As a model must, and as voxcli does. Points outside share a last row, so no features are copied."""

    def contender(points: Tensor, batch: Tensor, features: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
        x, y, z = (steps(points, axis) for axis in range(3))
        inside = (x >= 0) & (x < SIDE) & (y >= 0) & (y < SIDE) & (z >= 0) & (z < 1)
        keys, index, counts = by_unique(
            torch.where(inside, (batch * SIDE + y.int()) * SIDE + x.int(), OUTSIDE)
        )
        reduced = reduction(features, index, counts, reduce)
        return (reduced[:-1], coords_of(keys[:-1])) if keys[-1] == OUTSIDE else (reduced, coords_of(keys))

    return contender


def coords_of(keys: Tensor) -> Tensor:
    return torch.stack([keys // SIDE**2, torch.zeros_like(keys), keys // SIDE % SIDE, keys % SIDE], 1)


def contenders(reduce: str) -> dict[tuple[str, str], Contender]:
    """By their column of the table, and their form."""
    forms = (scatter_reduce, segment_reduce) if reduce == "max" else (index_add, scatter_add)
    found: dict[tuple[str, str], Contender] = {("voxcli", ""): ours}
    for column, grouping in (("torch", by_unique), ("table", by_table)):
        found |= {(column, form.__name__): peer(grouping, form) for form in forms}
    found |= {("checked", form.__name__): checking_the_range(form) for form in forms}
    if torch_scatter:
        found["torch_scatter", ""] = peer(by_unique, with_torch_scatter)
    return found


@functools.cache
def scans() -> tuple[Tensor, Tensor]:
    """The points, and their batch index."""
    clouds = [torch.from_numpy(scan(path)) for path in SCANS]
    lengths = torch.tensor(list(map(len, clouds)))
    return torch.cat(clouds), torch.arange(len(clouds), dtype=torch.int32).repeat_interleave(lengths)


def training_step(
    reduce: str, channels: int, count: int | None = None, device: str = "cpu"
) -> Callable[[Contender], tuple[Tensor, ...]]:
    """For the first `count` points, or all."""
    points, batch = (one[:count].to(device) for one in scans())
    # No two values of a channel are equal, since the peers share a maximum's gradient in other ways.
    ranks = torch.stack([torch.randperm(len(points)) for _ in range(channels)], 1)
    features = (ranks / len(points) + 1).to(device).requires_grad_()
    upstream = torch.rand(len(points), channels, device=device)

    def step(contender: Contender) -> tuple[Tensor, ...]:
        reduced, coords = contender(points, batch, features, reduce)
        return reduced, coords.int(), *torch.autograd.grad(reduced, features, upstream[: len(reduced)])

    return step


def peak_bytes(reduce: str, channels: int, name: tuple[str, str]) -> int:
    """In a new process, so that no memory that voxcli has kept from an earlier call goes uncounted."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_rise, (reduce, channels, name, torch.get_num_threads()))


def _rise(reduce: str, channels: int, name: tuple[str, str], threads: int) -> int:
    """How far a step raises the resident memory (Linux, glibc)."""

    def status(key: str) -> int:
        return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10

    torch.set_num_threads(threads)
    step, contender = training_step(reduce, channels), contenders(reduce)[name]
    training_step(reduce, channels, 100)(contender)  # loads the code
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    step(contender)
    return status("VmHWM") - before


def case(reduce: str, channels: int, target: float | None) -> list[str]:
    step = training_step(reduce, channels)
    named = contenders(reduce)
    for contender in named.values():
        torch.testing.assert_close(step(contender), step(ours))
    timed = {name: lambda _, one=one: step(one) for name, one in named.items()}
    trial = medians(timed, 3)
    best = {name[0]: name for name in sorted(trial, key=trial.get, reverse=True)}
    # Two at a time. While many slow peers take their turns, a virtual machine returns free pages to its host.
    races = {
        column: medians({"voxcli": timed["voxcli", ""], "peer": timed[name]}, ROUNDS)
        for column, name in best.items()
        if column != "voxcli"
    }
    leads = {column: race["peer"] / race["voxcli"] for column, race in races.items()}
    memory = {column: peak_bytes(reduce, channels, best[column]) for column in ("voxcli", "torch")}
    return [
        f"`{reduce}`, {channels} channels",
        *(f"{seconds * 1e3:.1f}" for seconds in races["torch"].values()),
        best["torch"][1],
        *(
            f"{leads[column]:.1f}x" if column in leads else ""
            for column in ("torch", "checked", "table", "torch_scatter")
        ),
        verdict(leads["torch"], target),
        f"{memory['voxcli'] >> 20} against {memory['torch'] >> 20}",
        verdict(memory["voxcli"] / memory["torch"], target and 1, at_most=True),
    ]


def main() -> None:
    torch.manual_seed(0)
    headings = (
        "ms",
        "voxcli",
        "torch",
        "Its form",
        "Lead",
        "With a range check",
        "Over a table",
        "Over torch_scatter",
        "Target",
        "MiB",
        "Target",
    )
    for threads in (1, 2):
        torch.set_num_threads(threads)
        rows = (
            case(reduce, channels, target if threads == 1 else None) for reduce, channels, target in CASES
        )
        print_table(f"{len(scans()[0]):,} points, threads: {threads}", headings, rows)


if __name__ == "__main__":
    main()
