"""OpenPCDet's box routines for the CPU, compiled from its checkout against a few lines in torch's place."""

import ctypes
import subprocess
from pathlib import Path

_HEADER = """
#pragma once
#include <assert.h>
#include <math.h>
#define __device__
#define PYBIND11_MODULE(name, module) template <class Module> void unused(Module module)
namespace at {
struct Tensor {
  void* values;
  long rows;
  long size(int) const { return rows; }
  template <class T> T* data() const { return static_cast<T*>(values); }
  bool is_contiguous() const { return true; }
};
}
"""
_ENTRY = """
#include "{source}"
extern "C" __attribute__((visibility("default"))) void run(void* a, long n, void* b, long m, void* out) {{
  {name}({{a, n}}, {{b, m}}, {{out, n}});
}}
"""
_ROUTINES = {
    "points_in_boxes_cpu": "roiaware_pool3d/src/roiaware_pool3d.cpp",
    "boxes_iou_bev_cpu": "iou3d_nms/src/iou3d_cpu.cpp",
}


def routine(name, checkout, folder):
    """A function of three tensors, as the framework's own extension has. It is compiled once for a folder."""
    library = Path(folder, f"{name}.so")
    if not library.exists():
        for header in ("torch/extension.h", "torch/serialize/tensor.h", "cuda.h", "cuda_runtime_api.h"):
            Path(folder, header).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, header).write_text('#include "stand_in.h"\n')
        Path(folder, "stand_in.h").write_text(_HEADER)
        flags = [
            "-O2",
            "-w",
            "-shared",
            "-fPIC",
            "-fvisibility=hidden",
            "-ffunction-sections",
            "-Wl,--gc-sections",
        ]
        entry = _ENTRY.format(source=checkout / "pcdet" / "ops" / _ROUTINES[name], name=name)
        subprocess.run(
            ["g++", *flags, "-I", folder, "-xc++", "-", "-o", library], input=entry.encode(), check=True
        )
    run = ctypes.CDLL(str(library)).run
    run.argtypes = [ctypes.c_void_p, ctypes.c_long] * 2 + [ctypes.c_void_p]
    return lambda a, b, out: run(a.data_ptr(), len(a), b.data_ptr(), len(b), out.data_ptr())
