"""`voxcli.occupancy` beside OctoMap's `insertPointCloud`, a fresh map for each scan."""

from __future__ import annotations

import sys
import tempfile

import common
import numpy as np

import voxcli

sys.path.append(str(common.ROOT / "tests"))
from octomap_peer import HEADER, OctoMap, agreement

SIZE, BOX = 0.2, (-51.2, -51.2, -4, 51.2, 51.2, 4)
GRID, SENSOR = voxcli.Grid(SIZE, BOX), (0, 0, 0)
KITTI = [(f"semantickitti/sequences/00/velodyne/00000{number}.bin", 4) for number in range(3)]
# Each case's files, how far its beams may reach, and the target.
CASES = {
    "SemanticKITTI, within 25 m": (KITTI, 25, 32),
    "SemanticKITTI": (KITTI, np.inf, None),
    "nuScenes": ([("lidar/nuscenes.pcd.bin", 5)], np.inf, None),
}


def race(octomap: OctoMap, files: list[tuple[str, int]], reach: float, target: float | None) -> list[str]:
    whole = [common.scan(common.DATA / name, columns) for name, columns in files]
    whole = [points[np.linalg.norm(points[:, :3], axis=1) <= reach] for points in whole]
    # OctoMap has no box, and would follow the other beams to their ends.
    scans = [points[((points[:, :3] > BOX[:3]) & (points[:, :3] < BOX[3:])).all(axis=1)] for points in whole]
    theirs = [octomap.scan(points) for points in scans]
    contenders = {
        "one": lambda turn: voxcli.occupancy(scans[turn % len(scans)], GRID, backend="cpu", threads=1),
        "two": lambda turn: voxcli.occupancy(scans[turn % len(scans)], GRID, backend="cpu", threads=2),
        "OctoMap": lambda turn: octomap.insert(theirs[turn % len(scans)], SENSOR, SIZE),
        "discretize": lambda turn: octomap.insert(theirs[turn % len(scans)], SENSOR, SIZE, discretize=True),
    }
    alike = 1.0
    for turn in range(len(scans)):
        state = contenders["one"](turn).state
        assert np.array_equal(state, contenders["two"](turn).state)
        alike = min(
            alike, agreement(state, octomap.states(contenders["OctoMap"](turn), BOX[:3], state.shape[::-1]))
        )
    assert alike >= 0.999
    times = common.medians(contenders, rounds=15)
    lead, gain = times["OctoMap"] / times["one"], times["one"] / times["two"]
    return [
        *(f"{len(scans[0]):,}", f"{alike:.4%}", *(f"{seconds * 1e3:.3g}" for seconds in times.values())),
        *(f"{lead:.0f}x", common.verdict(lead, target), f"{gain:.2f}x"),
    ]


def main() -> None:
    if not HEADER.exists():
        sys.exit("OctoMap is missing; install liboctomap-dev")
    with tempfile.TemporaryDirectory() as folder:
        octomap = OctoMap(folder)
        common.print_table(
            "Occupancy of one scan (ms)",
            [
                *(
                    "Scans",
                    "Beams",
                    "Voxels alike",
                    "One thread",
                    "Two threads",
                    "OctoMap",
                    "With discretize",
                ),
                *("Lead", "Target", "Two over one"),
            ],
            ([name, *race(octomap, *case)] for name, case in CASES.items()),
        )


if __name__ == "__main__":
    main()
