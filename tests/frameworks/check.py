"""Runs every config of both frameworks through their own code and through `--model-input`."""

import collections
import importlib
import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from frameworks import datasets, stand_ins

import voxcli

DATA = Path(os.environ.get("VOXCLI_DATA", Path(__file__).parents[3] / "shared" / "data"))
COVERED = ("KittiDataset", "NuScenesDataset", "WaymoDataset", "LyftDataset", "SemanticKittiDataset")


def difference(result, expected):
    """What differs, or None. The last bit of torch's radii and angles depends on the processor."""
    for name, theirs in expected.items():
        ours = getattr(result, name)
        if ours is None or ours.shape != theirs.shape:
            return f"{name} has shape {getattr(ours, 'shape', None)}, not {theirs.shape}"
        if result.meta.get("coordinates") == "cylindrical":
            if name == "points" and np.allclose(ours[:, :2], theirs[:, :2], rtol=2**-22, atol=0):
                theirs[:, :2] = ours[:, :2]
            if name == "point_coords" and (ours == theirs).all(1).mean() >= 0.9999:
                continue
        unequal = (
            ours.view("u4") != theirs.view("u4") if ours.dtype == theirs.dtype == "f4" else ours != theirs
        )
        if unequal.any() or ours.dtype.kind != theirs.dtype.kind:
            return f"{name} differs in {unequal.sum()} values"


def judge(framework, path, config, root):
    try:
        voxcli.Voxelizer.from_config(path, model_input=True)
    except voxcli.VoxcliError as error:
        return "refused", str(error).partition(": ")[2]
    for scan, arguments, expected in framework.samples(config, root):
        for backend in ("cpu", "numpy"):
            voxelizer = voxcli.Voxelizer.from_config(path, model_input=True, backend=backend, **arguments)
            if found := difference(voxelizer.load(scan), expected):
                return "WRONG", f"{scan.name} on {backend}: {found}"
    return "exact", ""


def main(*checkouts):
    warnings.simplefilter("ignore")
    checkouts, totals = [Path(one).resolve() for one in checkouts], collections.Counter()
    stand_ins.install(*checkouts)
    with tempfile.TemporaryDirectory() as root:
        datasets.lay_out(DATA, Path(root))
        frameworks = [
            importlib.import_module(f"frameworks.of_{one}") for one in ("openpcdet", "mmdetection3d")
        ]
        stand_ins.without_chance()
        for framework, checkout in zip(frameworks, checkouts, strict=True):
            for path in framework.configs(checkout):
                try:
                    config = framework.read(path)
                except Exception as error:
                    print("unread", path.relative_to(checkout), f"its framework fails: {error!r}"[:120])
                    continue
                dataset = framework.dataset_of(config)
                verdict, reason = judge(framework, path, config, Path(root))
                kind = "covered" if dataset in COVERED else "other datasets" if dataset else "no voxels"
                totals[framework.NAME, kind, verdict] += 1
                print(verdict, path.relative_to(checkout), f"({kind})", reason, flush=True)
    for key, count in sorted(totals.items()):
        print(count, *key)
    covered = collections.Counter()
    for (_, kind, verdict), count in totals.items():
        covered[verdict] += count * (kind == "covered")
    print(f"{covered['exact']} of {covered.total()} configs that voxelize the covered datasets are exact")
    return any(key[2] == "WRONG" for key in totals) or covered["exact"] < 0.85 * covered.total()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
