"""Prints, as JSON, the sm_90 PTX of each kernel launch that the cuda backend makes. Needs no GPU.

It is a process of its own, because Triton either compiles or interprets from the moment it is imported.
"""

import itertools
import json
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from voxcli.backends.torch import cuda, launching, triton_kernels
from voxcli.backends.torch.device import Device
from voxcli.backends.torch.grouping import Segments
from voxcli.grid import Grid, make_lattice
from voxcli.options.reductions import FOLDS
from voxcli.request import Request
from voxcli.support.timing import UNTIMED

triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
)
compiled = []
backend = object.__new__(cuda.CudaBackend)
backend.kernels, backend.hardware = triton_kernels, Device("cpu", "cuda")
backend.loads_on_first_use = False


def compile_as(case, points=(), most_points=1):
    def compile_only(kernel, programs, *arguments):
        built = kernel.warmup(*arguments, grid=(1,), **launching.COMPILER_OPTIONS)
        assert built.asm["cubin"]
        compiled.append(
            {"kernel": kernel.__name__, "case": case, "hash": built.hash, "ptx": built.asm["ptx"]}
        )
        # Nothing runs, so the counts that torch and the host go on with are made up.
        if kernel.__name__ == "assign_rows":
            arguments[6].copy_(torch.tensor([len(points), 0, *[len(points)] * 3, most_points]))
        if kernel.__name__ == "write_rows":
            arguments[5].fill_(1)

    launching._start = compile_only


def voxelize(case, points, cells, channels, most_points, **options):
    compile_as(case, points, most_points)
    grid = Grid(1, (0, 0, 0, cells, cells, cells))
    lattice = make_lattice(grid, str(points.dtype).removeprefix("torch."))
    backend.cells(points[:, :3], lattice)
    backend.voxelize(points[:, :3], points[:, -channels:], lattice, Request(grid, **options), UNTIMED)


for reduce, most_points in itertools.product(FOLDS, (1, 1000)):
    voxelize(f"float32 {reduce}", torch.zeros(50, 4), 100, 4, most_points, reduce=reduce)
    # Triton compiles an argument that is 1 as a constant, so one channel is a case apart.
    hard = {"reduce": reduce, "max_points": 3, "order": "xyz"}
    voxelize(f"float64 {reduce}", torch.zeros(50, 4, dtype=torch.float64), 10**6, 1, most_points, **hard)

# Scans of other sizes, at other addresses and under other caps.
for most_points, count in itertools.product((1, 1000), (1, 16, 17, 1024, 1501)):
    caps = {"max_points": count, "max_voxels": count + 15}
    voxelize("any size", torch.zeros(2 * count, 5)[count:], 100, 5, most_points, **caps)

# voxcli.nn, which has half floats, winners and batches.
layer = backend.layer()
for dtype, reduce in itertools.product(("float16", "bfloat16", "float32", "float64"), ("mean", "max")):
    compile_as(f"layer {dtype} {reduce}")
    groups = Segments.of_sizes(torch.full((5,), 10), 50)
    table, index = torch.zeros(50, 64, dtype=getattr(torch, dtype)), torch.zeros(50, dtype=torch.int32)
    _, winners = backend.reduce_for_layer(table, groups, reduce)
    layer.gather(table[:5], index, 0) if winners is None else layer.to_winners(table[:5], winners, index)
compile_as("layer", index)
layer.group(torch.zeros(50, 3), index, 2, make_lattice(Grid(1, (0, 0, 0, 9, 9, 9)), "float32"))
print(json.dumps(compiled))
