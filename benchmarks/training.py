"""A whole training sample, from a framework's own dataset and from the same one after `accelerate`.

VOXCLI_FRAMEWORKS names a folder with checkouts called OpenPCDet, mmdetection3d and Pointcept.
"""

from __future__ import annotations

import os
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from common import DATA, ROOT, medians, print_table, verdict
from threadpoolctl import threadpool_limits

from voxcli.compat import accelerate

sys.path.append(str(ROOT / "tests"))
from frameworks import datasets, training
from frameworks.check_training import outcome, seeded

TARGETS = {
    "KITTI PointPillars, OpenPCDet": 3,
    "nuScenes CenterPoint, OpenPCDet": 6,
    "KITTI PointPillars, MMDetection3D": 2,
    "ScanNet PTv3, Pointcept": 2,
    "SemanticKITTI SpUNet, Pointcept": 2,
}


def race(name: str, checkouts: dict[str, Path], root: Path) -> list[str]:
    stock, faster = (training.build(name, checkouts, DATA, root) for _ in range(2))
    if outcome(stock, 0) != outcome(accelerate(faster), 0):
        sys.exit(f"the samples of {name} differ")
    seconds = medians(
        {"stock": lambda turn: seeded(stock, turn), "faster": lambda turn: seeded(faster, turn)}, 31
    )
    lead = seconds["stock"] / seconds["faster"]
    return [
        name,
        *(f"{one * 1e3:.1f}" for one in seconds.values()),
        f"{lead:.1f}x ({verdict(lead, TARGETS[name])})",
    ]


def main() -> None:
    if "VOXCLI_FRAMEWORKS" not in os.environ:
        return print(f"\ntraining is left out: {__doc__.splitlines()[-1]}")
    folder = Path(os.environ["VOXCLI_FRAMEWORKS"]).resolve()
    checkouts = {name: folder / name for name, _ in training.CONFIGS.values()}
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as root, threadpool_limits(1):
        training.install(checkouts, Path(root))
        datasets.lay_out(DATA, Path(root))
        rows = [race(name, checkouts, Path(root)) for name in TARGETS]
    print_table("A training sample (ms)", ["Config", "Stock", "Accelerated", "Gain"], rows)


if __name__ == "__main__":
    main()
