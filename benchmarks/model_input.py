"""From a dataset's files to a model's arrays on one thread, against the frameworks' own code with spconv.

VOXCLI_FRAMEWORKS names a folder with checkouts called OpenPCDet, mmdetection3d and Pointcept.
"""

from __future__ import annotations

import os
import runpy
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from common import DATA, ROOT, medians, print_table, scan, verdict
from threadpoolctl import threadpool_limits

import voxcli
from voxcli.compat import GridSample

sys.path.insert(0, str(ROOT / "tests"))
from frameworks import datasets, stand_ins

Contender = Callable[[int], object]
ONE_THREAD: dict[str, Any] = {"model_input": True, "threads": 1}


def openpcdet(path: Path, root: Path) -> tuple[Contender, Contender]:
    from frameworks import of_openpcdet

    dataset, scans, arguments = of_openpcdet.opened(of_openpcdet.read(path), root)
    voxelizer = voxcli.Voxelizer.from_config(path, **ONE_THREAD, **arguments)
    return lambda turn: dataset[turn % len(scans)], lambda turn: voxelizer.load(scans[turn % len(scans)])


def mmdetection3d(path: Path, root: Path) -> tuple[Contender, Contender]:
    from frameworks import of_mmdetection3d

    arrays = of_mmdetection3d.opened(config := of_mmdetection3d.read(path))
    ((own, arguments, row),) = of_mmdetection3d.listed(config, root)
    voxelizer = voxcli.Voxelizer.from_config(path, **ONE_THREAD, **arguments)
    return lambda _: arrays(row), lambda _: voxelizer.load(own)


def pointcept(checkout: Path) -> tuple[Contender, Contender]:
    sys.path.append(str(checkout))
    theirs = runpy.run_path(str(checkout / "pointcept" / "datasets" / "transform.py"))["GridSample"]
    room = scan(DATA / "indoor" / "scannet.bin", 6)
    sample = {"coord": room[:, :3].copy(), "color": room[:, 3:].copy()}
    first, second = (kind(0.02, return_grid_coord=True) for kind in (theirs, GridSample))
    return lambda _: first(dict(sample)), lambda _: second(dict(sample))


def cases(checkouts: Path, root: Path) -> Iterator[tuple[str, tuple[Contender, Contender], float]]:
    yamls, configs = checkouts / "OpenPCDet" / "tools" / "cfgs", checkouts / "mmdetection3d" / "configs"
    yield "KITTI PointPillars, OpenPCDet", openpcdet(yamls / "kitti_models" / "pointpillar.yaml", root), 6
    path = yamls / "nuscenes_models" / "cbgs_voxel0075_res3d_centerpoint.yaml"
    yield "Ten-sweep CenterPoint, OpenPCDet", openpcdet(path, root), 4
    path = configs / "centerpoint" / "centerpoint_voxel0075_second_secfpn_8xb4-cyclic-20e_nus-3d.py"
    yield "Ten-sweep CenterPoint, MMDetection3D", mmdetection3d(path, root), 4
    path = configs / "minkunet" / "minkunet18_w32_torchsparse_8xb2-amp-15e_semantickitti.py"
    yield "MinkUNet with labels, MMDetection3D", mmdetection3d(path, root), 6
    yield "`GridSample` of a room at 2 cm, Pointcept", pointcept(checkouts / "Pointcept"), 5


def main() -> None:
    if "VOXCLI_FRAMEWORKS" not in os.environ:
        return print(f"\nmodel_input is left out: {__doc__.splitlines()[-1]}")
    checkouts, rows = Path(os.environ["VOXCLI_FRAMEWORKS"]).resolve(), []
    warnings.simplefilter("ignore")
    stand_ins.install(checkouts / "OpenPCDet", checkouts / "mmdetection3d")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as root, threadpool_limits(1):
        datasets.lay_out(DATA, Path(root))
        for name, (theirs, ours), target in cases(checkouts, Path(root)):
            seconds = medians({"theirs": theirs, "ours": ours}, 40)
            ratio = seconds["theirs"] / seconds["ours"]
            times = (f"{seconds[who] * 1e3:.2f}" for who in ("theirs", "ours"))
            rows.append((name, *times, f"{ratio:.1f}x", verdict(ratio, target)))
    print_table("Model input", ("Sample", "Framework, ms", "voxcli, ms", "Lead", "Target"), rows)


if __name__ == "__main__":
    main()
