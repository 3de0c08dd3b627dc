"""A map of posed scans, file to file, beside an earlier release and an Open3D script."""

from __future__ import annotations

import hashlib
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import baseline
from common import VOXCLI, Usage, measure, print_table, verdict
from sequences import save_drive

import voxcli

SCANS, ROUNDS = 300, 5

OPEN3D = """
import pathlib, sys, numpy, open3d
drive, world = pathlib.Path(sys.argv[1]), open3d.geometry.PointCloud()
for path, pose in zip(sorted(drive.glob("scans/*.bin")), numpy.load(drive / "poses.npy")):
    points = numpy.fromfile(path, numpy.float32).reshape(-1, 4)[:, :3].astype(numpy.float64)
    world += open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points)).transform(pose)
open3d.io.write_point_cloud(sys.argv[2], world.voxel_down_sample(0.1))
"""


# Each may take 1.3 times the time and the memory of the plain job, but for the tight limit.
TIGHT = "--memory-limit 500M"
VARIANTS = {
    "voxelize": ("--stats z:max", "--memory-limit 4G", TIGHT),
    "downsample": ("--rule intensity=max", "--memory-limit 4G", TIGHT),
}


def compare(drive: Path, operation: str, suffix: str, open3d: Usage) -> Iterator[list[str]]:
    job = (operation, drive / "scans", "--poses", drive / "poses.npy", "--voxel-size", 0.1)
    commands = {
        "voxcli": (VOXCLI, *job),
        "before": (*baseline.command(), *job),
        **{flags: (VOXCLI, *job, *flags.split()) for flags in VARIANTS[operation]},
    }
    usages: dict[str, list[Usage]] = {name: [] for name in commands}
    for turn in range(ROUNDS):
        for name in [*commands][turn:] + [*commands][:turn]:
            (output := drive / f"{name}.{suffix}").unlink(missing_ok=True)
            usages[name].append(measure(*commands[name], "-o", output))
    if len({digest(drive / f"{name}.{suffix}") for name in commands if "max" not in name}) > 1:
        sys.exit(f"the maps of {operation} differ")
    own, before, *variants = (
        Usage(*map(statistics.median, zip(*all_of, strict=True))) for all_of in usages.values()
    )
    lead, gain = open3d.seconds / own.seconds, before.seconds / own.seconds
    leads = f"{lead:.1f}x ({verdict(lead, 10)})", f"{gain:.2f}x ({verdict(gain, 3)})"
    yield [operation, *figures(own), *leads, at_most(own.peak_bytes / before.peak_bytes, 0.333), "", ""]
    for flags, usage in zip(VARIANTS[operation], variants, strict=True):
        ratios = usage.seconds / own.seconds, usage.peak_bytes / own.peak_bytes
        of_plain = (at_most(ratio, None if flags == TIGHT else 1.3) for ratio in ratios)
        yield [
            f"{operation} {flags}",
            *figures(usage),
            f"{open3d.seconds / usage.seconds:.1f}x",
            "",
            "",
            *of_plain,
        ]


def at_most(ratio: float, target: float | None) -> str:
    return f"{ratio:.2f}x" + (f" ({verdict(ratio, target, at_most=True)})" if target else "")


def digest(path: Path) -> bytes:
    """Of the arrays alone, since releases differ in their files' headers."""
    arrays = voxcli.load(path).arrays() if path.suffix == ".npz" else voxcli.read(path).fields
    return b"".join(hashlib.sha256(array.tobytes()).digest() for array in arrays.values())


def figures(usage: Usage) -> tuple[str, str]:
    return f"{usage.seconds:.2f}", f"{usage.peak_bytes / 2**20:,.0f}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        drive = save_drive(Path(folder), SCANS)
        os.sync()  # so that no run pays for writing its input
        open3d = measure(sys.executable, "-c", OPEN3D, drive, drive / "open3d.ply")
        rows = [*compare(drive, "voxelize", "npz", open3d), *compare(drive, "downsample", "ply", open3d)]
        ours, theirs = (len(voxcli.read(drive / f"{name}.ply")) for name in ("voxcli", "open3d"))
    if (
        abs(theirs / ours - 1) > 0.03
    ):  # the lattices start in different places, so the counts can only be close
        sys.exit(f"voxcli kept {ours:,} points and Open3D {theirs:,}")
    print_table(
        f"A map of {SCANS} posed scans, with {ours:,} voxels",
        [
            "Job",
            "Seconds",
            "Peak MiB",
            "Over Open3D",
            f"Over {baseline.COMMIT}",
            "Of its memory",
            "Time of the plain job",
            "Memory of the plain job",
        ],
        [*rows, ["Open3D", *figures(open3d), *[""] * 5]],
    )


if __name__ == "__main__":
    main()
