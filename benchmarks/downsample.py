"""`voxcli downsample` against PDAL, PCL and Open3D: whole commands on the 10 M-point map."""

from __future__ import annotations

import importlib.util
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import laspy
import numpy as np
from common import VOXCLI, measure, print_table, run, tiled_map, verdict

import voxcli
from voxcli.io.writing import write

ROUNDS = 3
OPEN3D = """
import sys, open3d
cloud = open3d.io.read_point_cloud(sys.argv[1])
open3d.io.write_point_cloud(sys.argv[2], cloud.voxel_down_sample(0.1))
"""


def save_map(path: Path) -> None:
    points = tiled_map()
    if path.suffix in (".pcd", ".ply"):
        write(points, path)
        return
    las = laspy.create(point_format=3, file_version="1.2")
    las.header.scales, las.header.offsets = np.full(3, 0.001), np.zeros(3)
    las.x, las.y, las.z = points[:, :3].T.astype(np.float64)
    las.intensity = (points[:, 3] * 255).astype(np.uint16)
    las.write(path)


def peer_command(peer: str, source: Path, output: Path) -> list[object] | None:
    if peer == "Open3D":
        return [sys.executable, "-c", OPEN3D, source, output] if importlib.util.find_spec("open3d") else None
    name = "voxelcentroidnearestneighbor"
    command: list[object] = ["pcl_voxel_grid", source, output, "-leaf", "0.25,0.25,0.25"]
    if peer == "PDAL":
        command = ["pdal", "translate", source, output, name, f"--filters.{name}.cell=0.1"]
        command.append("--writers.las.forward=all")
    return command if shutil.which(str(command[0])) else None


def compare(
    folder: Path, suffix: str, size: float, keep: str, peer: str, target: float | None
) -> list[str] | None:
    source, ours, theirs = (folder / f"{name}.{suffix}" for name in ("map", "ours", "theirs"))
    rival = peer_command(peer, source, theirs)
    if rival is None:
        print(f"{suffix}: skipped, because {peer} is not installed or not on PATH", file=sys.stderr)
        return None
    save_map(source)
    own = [VOXCLI, "downsample", source, "--voxel-size", size, "--keep", keep, "-o", ours, "--overwrite"]
    run(*own)
    run(*rival)
    # The lattices start in different places, so the counts can only be close.
    counts = [len(voxcli.read(path)) for path in (ours, theirs)]
    if abs(counts[0] / counts[1] - 1) > 0.03:
        sys.exit(f"{suffix}: voxcli kept {counts[0]:,} points and {peer} {counts[1]:,}")
    rounds = [(measure(*own), measure(*rival)) for _ in range(ROUNDS)]
    seconds = [statistics.median(usage.seconds for usage in side) for side in zip(*rounds, strict=True)]
    peaks = [max(usage.peak_bytes for usage in side) / 2**20 for side in zip(*rounds, strict=True)]
    lead, share = seconds[1] / seconds[0], peaks[0] / peaks[1]
    return [
        f"{suffix.upper()}, {keep}, {size}",
        peer,
        f"{seconds[0]:.2f} / {seconds[1]:.2f}",
        f"{lead:.1f}x ({verdict(lead, target)})",
        f"{peaks[0]:.0f} / {peaks[1]:.0f}",
        f"{share:.2f}x" + ("" if peer == "PCL" else f" ({verdict(share, 0.5, at_most=True)})"),
    ]


def main() -> None:
    cases = [
        ("las", 0.1, "nearest", "PDAL", 5),
        ("laz", 0.1, "nearest", "PDAL", None),
        ("pcd", 0.25, "centroid", "PCL", 3),
        ("ply", 0.1, "centroid", "Open3D", 10),
    ]
    rows = []
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compare(Path(folder), *case))
    headings = ("Case", "Peer", "Seconds, voxcli / peer", "Lead", "Peak MiB, voxcli / peer", "Memory")
    print_table("Downsampling, file to file", headings, filter(None, rows))


if __name__ == "__main__":
    main()
