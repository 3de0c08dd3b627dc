"""The five operators on the cpu backend, beside NumPy and torch, on one thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import common
import numpy as np
import torch

from voxcli import Grid, ops

Case = tuple[
    str, float | None, Callable[[], Any], Callable[[], Any], Callable[[], Any]
]  # name, target, ours, NumPy, torch

GRID = Grid(0.1, (-80, -80, -6, 80, 80, 4))
RANDOM = np.random.RandomState(0)


def cells_case(points: Any) -> Case:
    low, size, shape = np.float32(GRID.range[:3]), np.float32(GRID.voxel_size), np.int32([1600, 1600, 100])
    tensors = [torch.from_numpy(array) for array in (points, low, size, shape)]

    def with_numpy() -> Any:
        cells = np.floor((points[:, :3] - low) / size).astype(np.int32)
        cells[((cells < 0) | (cells >= shape)).any(axis=1)] = -1
        return cells[:, ::-1]

    def with_torch() -> Any:
        cells = ((tensors[0][:, :3] - tensors[1]) / tensors[2]).floor_().int()
        return cells.masked_fill_(((cells < 0) | (cells >= tensors[3])).any(1, keepdim=True), -1).flip(1)

    return (
        "dynamic_voxelize, one scan",
        1,
        lambda: ops.dynamic_voxelize(points, GRID, backend="cpu"),
        with_numpy,
        with_torch,
    )


def scatter_sum_case(points: Any, channels: int) -> Case:
    cells = ops.dynamic_voxelize(points, GRID)
    order = np.lexsort(cells.T[::-1])
    starts = np.unique(cells[order], axis=0, return_index=True)[1]
    features = np.tile(points, channels // 4)
    order_tensor, feature_tensor, start_tensor = map(torch.from_numpy, (order, features, starts))
    return (
        f"scatter_sum, one scan, {channels} channels",
        None,
        lambda: ops.scatter_sum(features, starts, order, backend="cpu"),
        lambda: np.add.reduceat(features.take(order, axis=0), starts),
        # The fastest of torch's ways: index_add_ and segment_reduce need the rows gathered first.
        lambda: torch.nn.functional.embedding_bag(order_tensor, feature_tensor, start_tensor, mode="sum"),
    )


def scatter_case(mode: str) -> Case:
    target, source = np.ones((64, 20_000), np.float32), RANDOM.rand(64, 15_000).astype(np.float32)
    index = RANDOM.randint(0, 20_000, source.shape)
    tensors = [torch.from_numpy(array) for array in (target, index, source)]
    offsets = np.arange(64)[:, None] * 20_000

    def with_numpy() -> Any:
        result, places = target.copy(), (index + offsets).ravel()
        if mode == "replace":
            result.ravel()[places] = source.ravel()
        else:
            (np.add if mode == "add" else np.multiply).at(result.ravel(), places, source.ravel())
        return result

    with_torch = {
        "replace": lambda: tensors[0].scatter(1, *tensors[1:]),
        "add": lambda: tensors[0].scatter_add(1, *tensors[1:]),
        "multiply": lambda: tensors[0].scatter_reduce(1, *tensors[1:], "prod"),
    }[mode]
    return (
        f"scatter, {mode}, 1 M values",
        1,
        lambda: ops.scatter(target, 1, index, source, mode, backend="cpu"),
        with_numpy,
        with_torch,
    )


def elementwise_cases(dtype: str, length: int) -> Iterator[Case]:
    values = (RANDOM.rand(4_000_000 // length, length) * 9).astype(dtype)
    tensor = torch.from_numpy(values)
    yield (
        f"sum_last_axis, 4 M {dtype} in rows of {length}",
        1,
        lambda: ops.sum_last_axis(values, backend="cpu"),
        lambda: values.sum(-1, dtype=np.float32).astype(dtype, copy=False),
        lambda: tensor.sum(-1),
    )
    if length == 4:
        yield (
            f"trunc, 4 M {dtype}",
            None,
            lambda: ops.trunc(values, backend="cpu"),
            lambda: np.trunc(values),
            tensor.trunc,
        )


def row(name: str, target: float | None, *calls: Callable[[], Any]) -> list[str]:
    for call in calls[1:]:
        np.testing.assert_allclose(calls[0](), np.asarray(call()), rtol=2e-3, atol=1e-3, err_msg=name)
    contenders = {str(number): lambda _, call=call: call() for number, call in enumerate(calls)}
    times = list(common.medians(contenders, rounds=40).values())
    lead = min(times[1:]) / times[0]
    return [
        name,
        *(f"{seconds * 1e3:.3g}" for seconds in times),
        f"{lead:.2f}x",
        common.verdict(lead, target),
    ]


def main() -> None:
    torch.set_num_threads(1)
    points = common.scan(common.KITTI[0])
    cases = [
        cells_case(points),
        *(scatter_sum_case(points, channels) for channels in (4, 64)),
        *map(scatter_case, ("replace", "add", "multiply")),
        *(
            case
            for dtype in ("float32", "float16")
            for length in (4, 1000)
            for case in elementwise_cases(dtype, length)
        ),
    ]
    common.print_table(
        "The five operators (ms)",
        ["Operator", "cpu", "NumPy", "torch", "Lead", "Target"],
        (row(*case) for case in cases),
    )


if __name__ == "__main__":
    main()
