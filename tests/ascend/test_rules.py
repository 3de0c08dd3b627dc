"""The emulation objects when a real kernel is given a tiling that breaks one of the chip's rules."""

import numpy as np
import pytest
from ascend import tiling
from ascend.chip import KernelFault

COUNT = 6400


def decode(library, cores=1, outputs=COUNT, **changes):
    """Launches `voxel_to_point` on COUNT keys, as tasks of 64 on one core unless `changes` say otherwise."""
    chip = library._C.chip
    plan = tiling.voxel_to_point(chip, COUNT)._replace(cores=cores)
    tasks = {"avgPts": 64, "tailPts": 64, "totalTasks": 100, "avgTasks": 100, "tailTasks": 0}
    for name, value in {**tasks, **changes}.items():
        setattr(plan.data, name, value)
    columns = np.zeros((3, outputs), np.int32)
    chip.launch("voxel_to_point", plan, np.arange(COUNT, dtype=np.int32), columns)
    return columns


@pytest.mark.parametrize(
    ("changes", "objection"),
    [
        ({"cores": 49}, "asks for 49 cores of 48"),
        ({"avgPts": 6208}, "do not fit a core's 192 KiB"),
        ({"avgPts": 68}, "not aligned to 32 bytes"),
        ({"tailPts": 72}, "overrun an on-chip buffer"),
        ({"outputs": COUNT - 3}, "overrun a tensor's allocation"),
    ],
)
def test_a_broken_rule(library, changes, objection):
    with pytest.raises(KernelFault, match=objection):
        decode(library, **changes)
    # The next launch works, and so the change was at fault.
    assert decode(library).T.tolist() == [[0, *divmod(key, 256)] for key in range(COUNT)]


def test_the_kernels_are_built_with_both_sanitizers(library):
    from ascend import wheel

    for kernel in tiling.DATA_OF_KERNEL:
        with open(f"{wheel.FOLDER}/{kernel}.o", "rb") as file:
            code = file.read()
        assert b"__asan_report_store" in code and b"__ubsan_handle" in code
