"""Planning a batch of 400,000 small files, and resuming it with nothing to do, beside a bare walk."""

from __future__ import annotations

import statistics
import sys
import tempfile
from pathlib import Path

import common

FOLDERS, FILES_IN_EACH = 400, 1000
FILES = FOLDERS * FILES_IN_EACH

WALK = """
import os, sys
inputs, outputs = sys.argv[1:]
for folder, _, names in os.walk(inputs):
    mirror = outputs + folder[len(inputs):]
    for name in names:
        os.stat(f"{folder}/{name}")
        try:
            os.stat(f"{mirror}/{name[:-3]}npz")
        except FileNotFoundError:
            pass
"""


def compare(name: str, ours: tuple[object, ...], walk: tuple[object, ...]) -> list[str]:
    rounds = [(common.measure(*ours), common.measure(*walk)) for _ in range(3)]
    seconds, bare = (statistics.median(pair[side].seconds for pair in rounds) for side in (0, 1))
    peak = max(usage.peak_bytes for usage, _ in rounds) / 1e6
    return [
        *(name, f"{seconds:.1f}", f"{bare:.1f}"),
        f"{seconds / bare:.1f}x, {common.verdict(seconds / bare, 5, at_most=True)}",
        f"{peak:.0f}, under 500: {'met' if peak < 500 else 'MISSED'}",
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scans, output = Path(folder, "scans"), Path(folder, "out")
        excerpt = common.scan(common.KITTI[0])[:8].tobytes()
        for sequence in range(FOLDERS):
            (place := scans / f"{sequence:03}" / "velodyne").mkdir(parents=True)
            for frame in range(FILES_IN_EACH):
                (place / f"{frame:06}.bin").write_bytes(excerpt)
        batch = (common.VOXCLI, "batch", scans, "-o", output, "--preset", "kitti-second")
        walk = (sys.executable, "-c", WALK, scans, output)
        rows = [compare("Planning (`--dry-run`)", (*batch, "--dry-run"), walk)]
        common.run(*batch)
        assert sum(1 for _ in output.rglob("*.npz")) == FILES
        written = (output / "manifest.jsonl").stat().st_mtime_ns
        rows.append(compare("A resume with nothing to do", batch, walk))
        assert (output / "manifest.jsonl").stat().st_mtime_ns == written
    common.print_table(
        f"{FILES:,} small files", ["Job", "voxcli (s)", "Walk (s)", "Ratio", "Peak (MB)"], rows
    )


if __name__ == "__main__":
    main()
