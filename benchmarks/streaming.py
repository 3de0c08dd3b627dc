"""100 M points under `--memory-limit 1G`, against 10 M points in memory: whole commands."""

from __future__ import annotations

import filecmp
import statistics
import sys
import tempfile
from pathlib import Path

from common import VOXCLI, Usage, measure, print_table, run, tiles, verdict

ROUNDS = 3
LIMIT = ("--memory-limit", "1G")
CASES = [
    ("voxelize", "npz", ("--voxel-size", 0.1)),
    ("voxelize", "npz", ("--voxel-size", 0.1, "--reduce", "mean", "--point-map")),
    ("downsample", "ply", ("--voxel-size", 0.1)),
]


def save_map(path: Path, side: int) -> int:
    """Tile by tile, so that the map is never in memory. Returns its number of points."""
    with path.open("wb") as file:
        for tile in tiles(side):
            file.write(tile.tobytes())
    return path.stat().st_size // 16


def timed(output: Path, *command: object) -> Usage:
    usage = measure(*command, "-o", output)
    output.unlink()
    return usage


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small, large = folder / "small.bin", folder / "large.bin"
        few, many = save_map(small, 9), save_map(large, 29)
        for job, suffix, options in CASES:
            plain, streamed = folder / f"plain.{suffix}", folder / f"streamed.{suffix}"
            run(VOXCLI, job, small, *options, "-o", plain)
            run(VOXCLI, job, small, *options, "-o", streamed, "--memory-limit", "200M")
            if not filecmp.cmp(plain, streamed, shallow=False):
                sys.exit(f"{job}: the streamed output differs from the one made in memory")
            plain.unlink()
            streamed.unlink()
            rounds = [
                (
                    timed(plain, VOXCLI, job, small, *options),
                    timed(streamed, VOXCLI, job, large, *options, *LIMIT),
                )
                for _ in range(ROUNDS)
            ]
            base, own = (
                statistics.median(usage.seconds for usage in side) for side in zip(*rounds, strict=True)
            )
            peak, ratio = max(usage.peak_bytes for _, usage in rounds), (own / many) / (base / few)
            rows.append(
                [
                    f"`{' '.join(map(str, (job, *options)))}`",
                    f"{own:.1f}",
                    f"{own / many * 1e9:.0f} / {base / few * 1e9:.0f}",
                    f"{ratio:.1f}x ({verdict(ratio, 3, at_most=True)})",
                    f"{peak / 1e6:.0f} (below 1000: {'met' if peak < 1e9 else 'MISSED'})",
                ]
            )
    headings = ("Command", "Seconds", "ns a point, streamed / in memory", "Time a point", "Peak MB")
    print_table(f"{many / 1e6:.0f} M points under 1G, against {few / 1e6:.1f} M in memory", headings, rows)


if __name__ == "__main__":
    main()
