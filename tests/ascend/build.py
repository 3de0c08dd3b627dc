"""`python -m ascend.build WHEEL FOLDER` unpacks the wheel and compiles its kernels into FOLDER/chip."""

import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ascend import tiling

EMULATION = Path(__file__).parent / "emulation"
KERNELS = "wheel/mx_driving/packages/vendors/customize/op_impl/ai_core/tbe/customize_impl/dynamic"
COMPILER = (
    *("g++", "-std=c++20", "-O1", "-g1", "-fsanitize=address,undefined,float-cast-overflow"),
    *("-fno-sanitize-recover=all", "-ffp-contract=off"),
    "-fno-strict-aliasing",  # the kernels read integers as floats
)


def tiling_header():
    lines = ["#pragma once", "#include <cstdint>"]
    for data in dict.fromkeys(tiling.DATA_OF_KERNEL.values()):
        members = (f"    {tiling.C_TYPES[kind]} {name};" for name, kind in data._fields_)
        lines += [f"struct {data.__name__} {{", *members, "};"]
    return "\n".join(lines) + "\n"


def include_flags(folder):
    return f"-I{EMULATION}", f"-I{folder / 'include'}"


def build(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "wheel")
    (folder / "include/kernel_tiling").mkdir(parents=True, exist_ok=True)
    (folder / "include/tiling_data.h").write_text(tiling_header())
    for name in ("kernel_tiling/kernel_tiling.h", "kernel_utils.h"):  # kernel_operator.h has all they need
        (folder / "include" / name).touch()

    def compiled(source, *flags):
        target = folder / f"{source.stem}.o"
        subprocess.run([*COMPILER, *include_flags(folder), *flags, "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [
            pool.submit(compiled, folder / KERNELS / f"{kernel}.cpp", f"-DTILING_DATA={data.__name__}")
            for kernel, data in tiling.DATA_OF_KERNEL.items()
        ]
        jobs.append(pool.submit(compiled, EMULATION / "serve.cpp"))
    subprocess.run([*COMPILER, *(job.result() for job in jobs), "-o", folder / "chip"], check=True)


if __name__ == "__main__":
    build(*map(Path, sys.argv[1:]))
