"""`voxcli batch` on 1,000 scans, beside bare file I/O and a multiprocessing loop over spconv."""

from __future__ import annotations

import functools
import itertools
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

SCANS = 1000
ROUNDS = 6
CORES = len(os.sched_getaffinity(0))


@functools.cache
def _generator(preset: str) -> Any:
    from spconv.utils import Point2VoxelCPU3d

    from voxcli.settings.presets import presets

    grid, max_points, max_voxels, *_ = presets()[preset]
    return Point2VoxelCPU3d(grid.voxel_size, grid.range, 4, max_voxels, max_points)


def with_spconv(preset: str, output: Path, scan: Path) -> None:
    from cumm import tensorview

    points = np.fromfile(scan, np.float32).reshape(-1, 4)
    voxels, coords, counts = (
        array.numpy_view() for array in _generator(preset).point_to_voxel(tensorview.from_numpy(points))
    )
    np.savez(output / scan.stem, voxels=voxels, coords=coords, counts=counts)


@functools.cache
def _filler(size: str) -> bytes:
    return os.urandom(int(size))


def only_io(size: str, output: Path, scan: Path) -> None:
    scan.read_bytes()
    (output / scan.name).write_bytes(_filler(size))


def loop(job: str, argument: str, scans: str, output: str) -> None:
    """The script that people write, run as a process of its own."""
    os.mkdir(output)
    with multiprocessing.Pool(CORES) as pool:
        pool.map(functools.partial(globals()[job], argument, Path(output)), sorted(Path(scans).iterdir()), 16)


def compare(folder: Path, preset: str, hard: bool) -> list[str]:
    import common

    scans, output = folder / "scans", folder / "out"
    ours = (common.VOXCLI, "batch", scans, "-o", output, "--preset", preset, *["--hard"] * hard)

    def timed(*command: object) -> float:
        shutil.rmtree(output, ignore_errors=True)
        os.sync()  # so that no run pays for the one before
        return common.measure(*command).seconds

    timed(*ours)
    size = sum(path.stat().st_size for path in output.glob("*.npz")) // SCANS
    first = dict(np.load(output / "0.npz"))
    commands = {"ours": ours, "io": (sys.executable, __file__, "only_io", size, scans, output)}
    if hard:
        commands["spconv"] = (sys.executable, __file__, "with_spconv", preset, scans, output)
    samples: dict[str, list[float]] = {name: [] for name in commands}
    # Every order in turn: a run writes faster into the memory that the one before it freed.
    for order in itertools.islice(itertools.cycle(itertools.permutations(commands)), ROUNDS):
        for name in order:
            samples[name].append(timed(*commands[name]))
    if hard:
        timed(*commands["spconv"])
        assert all(np.array_equal(array, first[name]) for name, array in np.load(output / "0.npz").items())
    times = {name: statistics.median(seconds) for name, seconds in samples.items()}
    over_io, lead = times["ours"] / times["io"], times.get("spconv", 0) / times["ours"]
    return [
        *(f"{preset}{' --hard' * hard}", f"{times['ours']:.2f}", f"{times['io']:.2f}"),
        f"{over_io:.2f}x, {common.verdict(over_io, 2, at_most=True)}",
        *((f"{times['spconv']:.2f}", f"{lead:.2f}x, {common.verdict(lead, 1.5)}") if hard else "--"),
    ]


def main() -> None:
    import common

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "scans").mkdir()
        for number in range(SCANS):
            common.scan(common.KITTI[number % 2]).tofile(folder / "scans" / f"{number}.bin")
        cases = (("kitti-second", False), ("kitti-second", True), ("kitti-pointpillars", True))
        common.print_table(
            f"{SCANS:,} scans on {CORES} cores (s)",
            ["Settings", "voxcli batch", "I/O alone", "Over I/O", "spconv loop", "Lead"],
            (compare(folder, *case) for case in cases),
        )


if __name__ == "__main__":
    loop(*sys.argv[1:]) if sys.argv[1:] else main()
