"""`voxcli batch` on KITTI scans, beside the pools that people write over spconv or over voxcli's library."""

from __future__ import annotations

import filecmp
import functools
import multiprocessing
import os
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

SCANS = int(os.environ.get("VOXCLI_SCANS", 600))
ROUNDS = 5
CORES = len(os.sched_getaffinity(0))
CASES = (
    ("kitti-second",),
    ("kitti-second", "hard", "packed"),
    ("kitti-pointpillars", "hard"),
    ("kitti-pointpillars", "hard", "packed"),
)
TARGETS = {("kitti-pointpillars", "hard", "packed"): 3}  # over the spconv pool


def spconv_job(preset: str, *_: str) -> Any:
    from cumm import tensorview
    from spconv.utils import Point2VoxelCPU3d

    from voxcli.settings.presets import presets

    grid, max_points, max_voxels, *_ = presets()[preset]
    generator = Point2VoxelCPU3d(grid.voxel_size, grid.range, 4, max_voxels, max_points)

    def job(points: np.ndarray, output: Path) -> None:
        voxels, coords, counts = (
            one.numpy_view() for one in generator.point_to_voxel(tensorview.from_numpy(points))
        )
        np.savez(output, voxels=voxels, coords=coords, counts=counts)

    return job


def library_job(preset: str, *flags: str) -> Any:
    import voxcli

    voxelizer, save = (
        voxcli.Voxelizer.from_preset(preset, threads=1, **dict.fromkeys(flags, True)),
        voxcli.save,
    )
    return lambda points, output: save(voxelizer(points), output)


def one_scan(output: Path, scan: Path) -> None:
    JOB(np.fromfile(scan, np.float32).reshape(-1, 4), output / f"{scan.stem}.npz")


def pool(job: str, scans: str, output: str, *case: str) -> None:
    """Run as a process of its own. Its workers are forked once everything is loaded."""
    global JOB
    JOB = globals()[job](*case)
    os.mkdir(output)
    with multiprocessing.get_context("fork").Pool(CORES) as workers:
        workers.map(functools.partial(one_scan, Path(output)), sorted(Path(scans).iterdir()), 16)


def compare(folder: Path, preset: str, *flags: str) -> list[str]:
    import baseline
    import common

    import voxcli

    scans, output = folder / "scans", folder / "out"
    batch = ("batch", scans, "-o", output, "--preset", preset, *(f"--{one}" for one in flags))
    commands: dict[str, tuple[object, ...]] = {
        "ours": (common.VOXCLI, *batch),
        "before": (*baseline.command(), *batch),
    }
    for job in ("library_job", *["spconv_job"] * ("hard" in flags)):
        commands[job] = (sys.executable, __file__, job, scans, output, preset, *flags)

    def timed(name: str) -> float:
        shutil.rmtree(output, ignore_errors=True)
        os.sync()  # so that no run pays for the one before
        return common.measure(*commands[name]).seconds

    sizes = {}
    for name in commands:
        timed(name)
        sizes[name] = sum(path.stat().st_size for path in output.glob("*.npz"))
        shutil.copy(output / "0.npz", folder / f"{name}.npz")
    assert filecmp.cmp(folder / "ours.npz", folder / "library_job.npz", shallow=False)
    for array, values in np.load(folder / "spconv_job.npz").items() if "hard" in flags else ():
        assert np.array_equal(values, getattr(voxcli.load(folder / "ours.npz"), array))

    samples: dict[str, list[float]] = {name: [] for name in commands}
    for number in range(ROUNDS):  # a run writes faster into the memory that the one before it freed
        for name in random.Random(number).sample(list(commands), len(commands)):
            samples[name].append(timed(name))
    ours, before, library, *peer = (statistics.median(seconds) for seconds in samples.values())
    row = [
        " --".join((preset, *flags)),
        f"{ours:.2f}",
        f"{before / ours:.2f}x",
        f"{library:.2f}",
        f"{ours / library:.2f}x ({common.verdict(ours / library, 1.3, at_most=True)})",
    ]
    if not peer:
        return [*row, "", "", ""]
    lead = f"{peer[0] / ours:.2f}x ({common.verdict(peer[0] / ours, TARGETS.get((preset, *flags)))})"
    return [*row, f"{peer[0]:.2f}", lead, f"{sizes['ours'] / sizes['spconv_job']:.2f}x"]


def loading(folder: Path, preset: str) -> list[str]:
    import common

    import voxcli

    for packed in (False, True):
        voxelizer = voxcli.Voxelizer.from_preset(preset, hard=True, packed=packed)
        voxcli.save(voxelizer(common.scan(common.KITTI[0])), folder / f"{packed}.npz", overwrite=True)
    loads = {name: lambda _, name=name: voxcli.load(folder / f"{name}.npz") for name in ("False", "True")}
    padded, packed = common.medians(loads, 50).values()
    return [preset, f"{padded * 1e3:.2f}", f"{packed * 1e3:.2f}", f"{packed / padded:.2f}x"]


def main() -> None:
    import common

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "scans").mkdir()
        for number in range(SCANS):
            common.scan(common.KITTI[number % 2]).tofile(folder / "scans" / f"{number}.bin")
        common.print_table(
            f"{SCANS:,} scans on {CORES} cores (s)",
            [
                "Settings",
                "voxcli batch",
                "Over the last release",
                "Library pool",
                "Over it",
                "spconv pool",
                "Lead",
                "Bytes",
            ],
            (compare(folder, *case) for case in CASES),
        )
        rows = [loading(folder, preset) for preset in ("kitti-second", "kitti-pointpillars")]
        common.print_table("`voxcli.load` (ms)", ["Preset", "Padded", "Packed", "Ratio"], rows)


if __name__ == "__main__":
    pool(*sys.argv[1:]) if sys.argv[1:] else main()
