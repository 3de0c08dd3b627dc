"""How the pickles and batches in stored/ were made. With a release installed, in a new folder such as /data:

    python tests/store_files.py pickles|batches OUTPUT_FOLDER

What a release lacks is left out. Store a new release's files in a new folder, and never replace older ones.
"""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
from stored_inputs import BATCHES, BOX, FIVE, FIVE_LABELS, write_inputs
from support import VOXCLI

import voxcli
from voxcli import Grid, Voxelizer, backends, compat, ops

ERRORS = ("VoxcliError", "UsageError", "DataError", "BackendError", "OutputError")


def references():
    """Every public function and class that needs no torch, by the name under which users know it."""
    with_torch = ("DynamicScatter", "PointToVoxel", "Voxelization", "minkowski")
    found = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (voxcli, ops, backends, compat, compat.tensorview)
        for name in module.__all__
        if name not in with_torch
    }
    return {name: value for name, value in found.items() if callable(value)}


def objects():
    grid = Grid(1, BOX)
    hard = {"max_points": 2, "point_map": True, "labels": FIVE_LABELS}
    steps = {"where": "intensity<16", "scale": {"intensity": 0.5}}
    spconv = ([1, 1, 1], BOX, 4, 9, 2)
    first = {
        "grid": lambda: Grid((1, 2, 0.5), BOX),
        "grid-fitted": lambda: Grid(1, origin=(0.5, 0, 0)),
        "cloud-array": lambda: voxcli.Cloud(dict(zip(("x", "y", "z", "intensity"), FIVE.T, strict=True))),
        "cloud-bin": lambda: voxcli.read("five.bin"),
        "cloud-ply": lambda: voxcli.read("five.ply"),
        "cloud-las": lambda: voxcli.read("five.las"),
        "voxels": lambda: voxcli.voxelize(FIVE, grid),
        "voxels-hard": lambda: voxcli.voxelize(FIVE, grid, dense=True, **hard, **steps),
        "batch": lambda: voxcli.collate([voxcli.voxelize(FIVE, grid, **hard)] * 2),
        "downsampled": lambda: voxcli.downsample(voxcli.read("five.ply"), grid, point_map=True),
        "downsampled-las": lambda: voxcli.downsample(voxcli.read("five.las"), 1, keep="first"),
        "voxelizer": lambda: Voxelizer(grid),
        "voxelizer-preset": lambda: Voxelizer.from_preset("kitti-pointpillars", hard=True),
        "errors": lambda: {name: getattr(voxcli, name)("a.ply: a cause; a fix") for name in ERRORS},
        "reduced": lambda: backends.Reduced(np.int32([[0, 1, 2]]), FIVE[1:2], np.int32([1]), {"where": 4}),
        "numpy-backend": lambda: backends.NumpyBackend(),
        "references": references,
        "compat-point2voxel": lambda: compat.Point2VoxelCPU3d(*spconv),
        "compat-tensor": lambda: compat.tensorview.from_numpy(FIVE),
        "compat-pointtovoxel": lambda: compat.PointToVoxel(*spconv),
        "compat-voxelization": lambda: compat.Voxelization([1, 1, 1], BOX, 2, 9),
        "compat-dynamicscatter": lambda: compat.DynamicScatter([1, 1, 1], BOX, True),
    }
    if not hasattr(voxcli, "occupancy"):
        return first
    newer_steps = {"max_range": 12, "transform": "shift.txt", "label_map": "classes.yaml"}
    row = Grid(1, (0, 0, 0, 8, 2, 1))
    return first | {
        "cloud-joined": lambda: voxcli.read("drive", poses="auto"),
        "cloud-joined-files": lambda: voxcli.read(["five.ply", "five.ply"]),
        "cloud-joined-las": lambda: voxcli.read(["five.las", "five.las"]),
        "voxels-steps": lambda: voxcli.voxelize(FIVE, row, **hard, **newer_steps),
        "occupancy": lambda: voxcli.occupancy("drive", row, poses="auto", scan_counts=True),
        "voxelizer-steps": lambda: Voxelizer(row, **newer_steps),
        "voxelizer-sweeps": lambda: Voxelizer(row, poses="auto", sweeps=2),
        "voxelizer-poses-file": lambda: Voxelizer(row, poses="lidar-poses.txt", sweeps=2),
        "voxelizer-poses-array": lambda: Voxelizer(row, poses=np.stack([np.eye(4)] * 3), sweeps=2),
        "voxelizer-kitti": lambda: Voxelizer.from_preset("kitti-pointpillars", model_input=True),
        "voxelizer-kitti-used": lambda: used(
            Voxelizer.from_preset("kitti-pointpillars", model_input=True, training=True),
            "kitti/training/velodyne/000000.bin",
        ),
        "voxelizer-nuscenes": lambda: Voxelizer.from_preset(
            "nuscenes-pointpillars", model_input=True, infos="nuscenes/infos.pkl"
        ),
        "voxelizer-minkunet": lambda: Voxelizer.from_preset("semantickitti-minkunet", model_input=True),
        "voxelizer-config": lambda: Voxelizer.from_config("five.toml"),
        "compat-gridsample": lambda: compat.GridSample(1, mode="test", return_grid_coord=True),
        "compat-minkowski": lambda: compat.minkowski.sparse_quantize,
        "voxels-warned": lambda: voxcli.voxelize(FIVE, Grid(1, (20, 0, 0, 21, 1, 1))),
        "voxelizer-warned": lambda: Voxelizer(grid, padded=False),
    }


def used(voxelizer, path):
    voxelizer.load(path)
    return voxelizer


if __name__ == "__main__":
    kind, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir()
    write_inputs()
    if kind == "pickles":
        for name, make in objects().items():
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(make(), 4))
    else:
        for name, command in BATCHES.items():
            subprocess.run([*VOXCLI, "batch", *command.split(), "-o", folder / name, "-j", "1"], check=True)
            (folder / name / ".manifest.lock").unlink()
