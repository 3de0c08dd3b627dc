"""The surfaces and solids of real meshes, beside Open3D and trimesh on one thread, and a surface's memory."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import common
import numpy as np
import open3d
import trimesh

import voxcli
from voxcli import Grid

TARGETS = {64: 5, 256: 10}


def open3d_grid(mesh: Any, low: Any, side: float, cells: int) -> Any:
    return open3d.geometry.VoxelGrid.create_from_triangle_mesh_within_bounds(
        mesh, side / cells, low, low + side
    )


def check(name: str, mesh: Any, low: Any, side: float, cells: int) -> None:
    """On a grid that is a little larger and shifted, so that no face lies on a border."""
    low, side = low - side * np.array([0.0031, 0.0047, 0.0059]), side * 1.0123
    theirs = {tuple(voxel.grid_index) for voxel in open3d_grid(mesh, low, side, cells).get_voxels()}
    ours = voxcli.voxelize(mesh, Grid(side / cells, (*low, *(low + side))), features=())
    if theirs != set(map(tuple, ours.cells().tolist())):
        sys.exit(f"{name}: the cells are not Open3D's at {cells} a side")


def race(path: Path, cells: int) -> tuple[int, dict[str, float]]:
    loaded = trimesh.load(path, force="mesh", process=False)
    plain = trimesh.Trimesh(loaded.vertices, loaded.faces, process=False)
    mesh = open3d.geometry.TriangleMesh(
        open3d.utility.Vector3dVector(plain.vertices), open3d.utility.Vector3iVector(plain.faces)
    )
    side, grid = plain.extents.max(), Grid(resolution=cells)
    low = plain.bounds.mean(axis=0) - side / 2
    check(path.name, mesh, low, side, cells)
    seconds = common.medians(
        {
            "Open3D": lambda _: open3d_grid(mesh, low, side, cells),
            "surface": lambda _: voxcli.voxelize(mesh, grid, features=(), threads=1),
        },
        101 if cells == 64 else 11,
    )
    others = {
        "xyz": lambda _: voxcli.voxelize(mesh, grid, threads=1),
        "solid": lambda _: voxcli.voxelize(mesh, grid, mesh="solid", features=(), threads=1),
    }
    if cells == 64:  # it takes minutes at 256
        others["trimesh"] = lambda _: plain.voxelized(side / cells).fill()
    return len(plain.faces), seconds | common.medians(others, 5)


def speed_table(paths: list[Path], cells: int) -> None:
    rows, leads = [], []
    for path in paths:
        triangles, seconds = race(path, cells)
        leads.append(seconds["Open3D"] / seconds["surface"])
        shown = {name: f"{spent * 1e3:,.1f} ms" for name, spent in seconds.items()}
        row = [path.name, f"{triangles:,}", shown["Open3D"], shown["surface"], f"{leads[-1]:.1f}x"]
        rows.append([*row, shown["xyz"], shown["solid"], shown.get("trimesh", "")])
    lead = statistics.median(leads)
    common.print_table(
        f"Meshes at {cells} cells a side: median lead {lead:.1f}x, {common.verdict(lead, TARGETS[cells])}",
        ["Mesh", "Triangles", "Open3D", "Surface", "Lead", "With x, y, z", "Solid", "trimesh, filled"],
        rows,
    )


def memory_table(path: Path) -> None:
    rows = []
    for cells in (512, 1024, 2048):
        command = [common.VOXCLI, "voxelize", str(path), "--resolution", str(cells), "--json"]
        report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        peak, voxels = report["peak_memory_bytes"], report["voxels"]
        rows.append([cells, f"{voxels:,}", f"{peak / 2**20:,.0f} MiB", f"{peak / voxels:.0f}"])
    common.print_table(
        f"The surface of {path.name}", ["Cells a side", "Voxels", "Peak", "Bytes a voxel"], rows
    )


def main() -> None:
    warnings.simplefilter("ignore", voxcli.VoxcliWarning)
    if not (paths := sorted((common.DATA / "meshes").glob("*"))):
        sys.exit(
            f"{common.DATA / 'meshes'} has no meshes; set VOXCLI_DATA (see docs/reference/performance.md)"
        )
    for cells in TARGETS:
        speed_table(paths, cells)
    memory_table(common.DATA / "meshes" / "fandisk.obj")


if __name__ == "__main__":
    main()
