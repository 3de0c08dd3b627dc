"""`--drop-moving` beside DUFOMap on ten real scans, and the memory that a long drive's tree takes."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, ROOT, VOXCLI, measure, medians, print_table, verdict
from dufomap import dufomap

import voxcli

sys.path.append(str(ROOT / "tests"))
import scenes

SIZE, DRIVE = 0.2, DATA / "moving" / "00"


def ours(clouds: list[np.ndarray], poses: np.ndarray, threads: int) -> np.ndarray:
    options = {"drop_moving": True, "point_map": True, "threads": threads}
    return voxcli.voxelize(clouds, voxcli.Grid(SIZE), poses=poses, **options).point_to_voxel < 0


def theirs(clouds: list[np.ndarray], poses: np.ndarray, threads: int) -> np.ndarray:
    seen = dufomap(SIZE, 0.2, 1, threads)  # the two margins are those of its paper
    for points, pose in zip(clouds, poses, strict=True):
        seen.run(points, pose, cloud_transform=True)
    found = [
        seen.segment(points, pose, cloud_transform=True) for points, pose in zip(clouds, poses, strict=True)
    ]
    return np.concatenate(found).astype(bool)


def moving_things() -> None:
    clouds, labels, poses = scenes.real_drive(DATA)
    contenders = {
        (name, threads): lambda _, find=find, threads=threads: find(clouds, poses, threads)
        for name, find in (("voxcli", ours), ("DUFOMap", theirs))
        for threads in (1, 2)
    }
    seconds, rows = medians(contenders, 7), []
    for name in ("voxcli", "DUFOMap"):
        static, poles, moving = scenes.shares(contenders[name, 1](0), np.concatenate(labels))
        times = (f"{seconds[name, threads]:.2f}" for threads in (1, 2))
        rows.append([name, f"{static:.2%}", f"{poles:.1%}", f"{moving:.0%}", *times])
    leads = [seconds["DUFOMap", threads] / seconds["voxcli", threads] for threads in (1, 2)]
    print_table(
        "Moving things in ten real scans",
        ["Tool", "Static kept", "Poles kept", "Moving dropped", "Seconds on one thread", "On two"],
        [*rows, ["Lead", "", "", "", *(f"{lead:.1f}x ({verdict(lead, 3)})" for lead in leads)]],
    )


def in_runs(drive: np.ndarray, numbers: list[int]) -> np.ndarray:
    """Poses that keep the real scans as they were to each other, in a run at every 70th pose of the drive."""
    run = np.linalg.inv(drive[numbers[0]]) @ drive[numbers]
    return (drive[:: 10 * len(numbers), None] @ run).reshape(-1, 4, 4)


def long_drive() -> None:
    """The few real scans in turn, along the real drive."""
    real, rows = sorted(DRIVE.glob("velodyne/*.bin")), []
    drive = np.tile(np.eye(4), (len(stored := np.loadtxt(DRIVE / "poses.txt")), 1, 1))
    drive[:, :3] = stored.reshape(-1, 3, 4)
    # Scans at poses that are not their own would seem to move, which `--drop-moving` refuses.
    cases = {(): drive[::10], ("--drop-moving",): in_runs(drive, [int(path.stem) for path in real])}
    with tempfile.TemporaryDirectory() as name:
        (scans := Path(name, "velodyne")).mkdir()
        for number in range(len(cases[()])):
            (scans / f"{number:06}.bin").symlink_to(real[number % len(real)])
        job = (VOXCLI, "occupancy", scans, "--poses", Path(name, "poses.txt"), "--calib", DRIVE / "calib.txt")
        for more, poses in cases.items():
            np.savetxt(Path(name, "poses.txt"), poses[:, :3].reshape(-1, 12))
            tree = Path(name, "map.bt")
            usage = measure(*job, "--voxel-size", SIZE, "--max-range", 50, "-o", tree, "--overwrite", *more)
            peak = f"{usage.peak_bytes / 1e6:,.0f} (of 1 GB, {verdict(usage.peak_bytes / 1e9, 1, True)})"
            rows.append(
                [
                    " ".join(["occupancy", *more]),
                    f"{usage.seconds:.0f}",
                    peak,
                    f"{tree.stat().st_size / 1e6:.0f}",
                ]
            )
    print_table(f"{len(poses)} scans along 3.7 km, to .bt", ["Job", "Seconds", "Peak MB", "File MB"], rows)


if __name__ == "__main__":
    moving_things()
    long_drive()
