"""Prints, as JSON, the sm_90 PTX of each kernel launch that the cuda backend makes. Needs no GPU.

It is a process of its own, because Triton either compiles or interprets from the moment it is imported.
"""

import json
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from voxcli.backends.torch import cuda, triton_kernels
from voxcli.backends.torch.grouping import Groups
from voxcli.grid import Grid, make_lattice
from voxcli.support.timing import Timer

triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
)
compiled = []


def compile_only(kernel, programs, *arguments):
    built = kernel.warmup(*arguments, grid=(1,), **cuda.COMPILER_OPTIONS)
    assert built.asm["cubin"]
    compiled.append({"kernel": kernel.__name__, "case": case, "ptx": built.asm["ptx"]})


cuda._start = compile_only
backend = object.__new__(cuda.CudaBackend)
backend._kernels = triton_kernels

# Triton compiles an argument that is 1 as a constant, so one point and one channel are a case apart.
for dtype, cells, points, channels in (("float32", 100, 50, 4), ("float64", 10**6, 1, 1)):
    case = dtype
    lattice = make_lattice(Grid(1, (0, 0, 0, cells, cells, cells)), dtype)
    xyz = torch.zeros(points, 3, dtype=getattr(torch, dtype))
    backend.cells(xyz, lattice)
    backend.group(xyz, lattice)
    groups = Groups.of_sizes(torch.ones(points, dtype=torch.int64), points)
    for reduce in ("sum", "mean", "max", "min", "prod"):
        case = f"{dtype} {reduce}"
        backend.reduce(xyz.new_zeros(points, channels), groups, reduce, Timer())
print(json.dumps(compiled))
