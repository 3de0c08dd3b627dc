"""What a picture or a page of one KITTI scan costs beside voxelizing it: `python benchmarks/view.py`."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path

from common import KITTI, VOXCLI, medians, print_table, run, scan, verdict

GRID = ("--voxel-size", "0.05,0.05,0.1", "--range", "0,-40,-3,70.4,40,1")
ROUNDS = 15
MOST_TIME = 3  # times that of voxelize
MOST_PAGE_BYTES = 3_000_000


def main() -> None:
    scan(KITTI[0])  # explains itself if the file is missing
    with tempfile.TemporaryDirectory() as folder:

        def command(name: str, output: str) -> Callable[[int], None]:
            return lambda _: run(VOXCLI, name, KITTI[0], *GRID, "-o", Path(folder, output), "--overwrite")

        commands = {"scan.npz": "voxelize", "view.png": "view", "view.html": "view"}
        seconds = medians({output: command(name, output) for output, name in commands.items()}, ROUNDS)
        sizes = {output: Path(folder, output).stat().st_size for output in commands}

    rows = []
    for output, name in commands.items():
        ratio = seconds[output] / seconds["scan.npz"]
        targets = [verdict(ratio, MOST_TIME, at_most=True)] if name == "view" else []
        if output.endswith(".html"):
            met = sizes[output] < MOST_PAGE_BYTES
            targets.append(f"under {MOST_PAGE_BYTES / 1e6:g} MB: {'met' if met else 'MISSED'}")
        figures = (f"{seconds[output] * 1e3:.0f} ms", f"{ratio:.2f}x", f"{sizes[output] / 1e6:.2f} MB")
        rows.append((f"`voxcli {name} -o {output}`", *figures, "; ".join(targets)))
    print_table("Viewing one KITTI scan", ("Command", "Time", "Of voxelize", "Size", "Target"), rows)


if __name__ == "__main__":
    main()
