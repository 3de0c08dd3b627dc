"""A drive of posed scans to a map, file to file, beside an earlier release and an Open3D script."""

from __future__ import annotations

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import baseline
import numpy as np
from common import DATA, VOXCLI, Usage, measure, print_table, race_commands, scan, verdict

import voxcli

SCANS, SIZE, REAL = 300, 0.2, DATA / "moving" / "00"
STRAY_POINT = (3000, 2000, 300)
LIMIT = ("--memory-limit", "200M")

OPEN3D = f"""
import pathlib, sys, numpy, open3d
drive, world = pathlib.Path(sys.argv[1]), open3d.geometry.PointCloud()
for path, pose in zip(sorted(drive.glob("scans/*.bin")), numpy.load(drive / "poses.npy")):
    points = numpy.fromfile(path, numpy.float32).reshape(-1, 4)[:, :3].astype(numpy.float64)
    world += open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points)).transform(pose)
open3d.io.write_point_cloud(sys.argv[2], world.voxel_down_sample({SIZE}))
"""


def save_real_drive(folder: Path) -> None:
    """The few real scans in turn, at the lidar's first poses of the real drive."""
    (folder / "scans").mkdir()
    real = [scan(REAL / "velodyne" / f"{number:06}.bin") for number in range(3, 10)]
    for number in range(SCANS):
        real[number % len(real)].tofile(folder / "scans" / f"{number:06}.bin")
    rows = [
        (REAL / "calib.txt").read_text().partition("Tr:")[2].split()[:12],
        *np.loadtxt(REAL / "poses.txt")[:SCANS],
    ]
    mount, *cameras = (np.vstack([np.array(row, float).reshape(3, 4), [0, 0, 0, 1]]) for row in rows)
    np.save(folder / "poses.npy", np.linalg.inv(mount) @ cameras @ mount)
    os.sync()  # so that no run pays for writing its input


def digest(path: Path) -> bytes:
    """Of the arrays alone, since releases differ in their files' headers."""
    if path.suffix == ".bt":
        return path.read_bytes()
    arrays = voxcli.load(path).arrays() if path.suffix == ".npz" else voxcli.read(path).fields
    return b"".join(hashlib.sha256(array.tobytes()).digest() for array in arrays.values())


def race(drive: Path, operation: str, suffix: str, rounds: int) -> dict[str, Usage]:
    job = (operation, drive / "scans", "--poses", drive / "poses.npy", "--voxel-size", SIZE)
    commands = {"now": (VOXCLI, *job), "before": (*baseline.command(), *job)}
    if operation != "occupancy":
        commands["limited"] = (VOXCLI, *job, *LIMIT)
    return race_commands(commands, drive / f"map.{suffix}", digest, rounds)


def figures(usage: Usage) -> tuple[str, str]:
    return f"{usage.seconds:.2f}", f"{usage.peak_bytes / 2**20:,.0f}"


def rows_of(
    job: str,
    usages: dict[str, Usage],
    target: float | None,
    most_memory: float | None,
    peer: Usage | None = None,
) -> Iterator[list[str]]:
    def lead(usage: Usage) -> str:
        return f"{peer.seconds / usage.seconds:.1f}x" if peer else ""

    now, before = usages["now"], usages["before"]
    gain, memory = before.seconds / now.seconds, now.peak_bytes / before.peak_bytes
    ratios = f"{gain:.2f}x ({verdict(gain, target)})", f"{memory:.2f}x ({verdict(memory, most_memory, True)})"
    yield [job, *figures(now), lead(now), *ratios]
    if limited := usages.get("limited"):
        yield [" ".join((job, *LIMIT)), *figures(limited), lead(limited), "", ""]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_real_drive(drive := Path(folder))
        open3d = measure(sys.executable, "-c", OPEN3D, drive, drive / "open3d.ply")
        rows = [
            ["Open3D", *figures(open3d), "", "", ""],
            *rows_of("voxelize", race(drive, "voxelize", "npz", 5), None, None, open3d),
            *rows_of("downsample", race(drive, "downsample", "ply", 11), 2.3, 1, open3d),
            *rows_of("occupancy", race(drive, "occupancy", "bt", 3), 3, 1.5),
        ]
        ours, theirs = (len(voxcli.read(drive / f"{name}.ply")) for name in ("map", "open3d"))
        points = scan(path := drive / "scans" / f"{SCANS // 2:06}.bin")
        points[0, :3] = STRAY_POINT
        points.tofile(path)
        rows += rows_of("occupancy, with a stray point", race(drive, "occupancy", "bt", 3), 3, 1.5)
    # The lattices start in different places, so the counts can only be close.
    if abs(theirs / ours - 1) > 0.03:
        sys.exit(f"voxcli kept {ours:,} points and Open3D {theirs:,}")
    print_table(
        f"A map of {SCANS} posed scans, with {ours:,} voxels",
        ["Job", "Seconds", "Peak MiB", "Over Open3D", f"Over {baseline.COMMIT}", "Of its memory"],
        rows,
    )


if __name__ == "__main__":
    main()
