"""A survey of LAZ tiles, which is the real forest many times over: whole commands."""

from __future__ import annotations

import copy
import itertools
import json
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import laspy
import numpy as np
import rasterio
from common import DATA, VOXCLI, Usage, measure, print_table, verdict

ROUNDS = 3
FOREST = DATA / "forest" / "megaplot.laz"
WIDTH, HEIGHT, BUFFER = 227.37, 234.61, 10  # of a tile: just over the forest's, and off the cells' edges
RASTER = ("--voxel-size", "1,1,inf", "--stats", "z:max")
JOBS = {
    "`z:max` rasters": (*RASTER, "--to", "tif"),
    "Arrays": ("--voxel-size", 1),
    "Thinned LAZ": ("--voxel-size", 1, "--to", "laz"),
}


def write_survey(folder: Path, columns: int, rows: int, buffer: float = 0) -> Path:
    forest, _ = laspy.read(FOREST), folder.mkdir()
    points, header = forest.points.array, forest.header
    step = np.rint(np.divide([WIDTH, HEIGHT], header.scales[:2])).astype(int)
    low, reach = np.array([points["X"].min(), points["Y"].min()]), buffer / header.scales[0]
    for place in itertools.product(range(columns), range(rows)):
        parts = []
        for shift in itertools.product((-1, 0, 1), repeat=2) if buffer else [(0, 0)]:
            source = np.add(place, shift)
            if (source >= 0).all() and (source < (columns, rows)).all():
                within = np.column_stack([points["X"], points["Y"]]) - low + step * shift
                part = points[((within >= -reach) & (within < step + reach)).all(axis=1)]
                part["X"], part["Y"] = part["X"] + source[0] * step[0], part["Y"] + source[1] * step[1]
                parts.append(part)
        records = laspy.PackedPointRecord(np.concatenate(parts), header.point_format)
        laspy.LasData(copy.deepcopy(header), records).write(folder / "{:03}_{:03}.laz".format(*place))
    return folder


def write_headers(folder: Path, count: int) -> Path:
    """Files of one point whose boxes overlap like those of buffered tiles, which is all that a plan reads."""
    folder.mkdir()
    laspy.read(FOREST)[:1].write(folder / "0.las")
    file = bytearray((folder / "0.las").read_bytes())
    for number in range(count):
        x, y = np.multiply(divmod(number, round(count**0.5)), 100) + 600_000.5
        struct.pack_into("<6d", file, 179, x + 110, x, y + 110, y, 30, 0)
        (folder / f"{number}.las").write_bytes(file)
    return folder


def race(output: Path, commands: Mapping[str, Sequence[object]]) -> dict[str, Usage]:
    """Each one's median time and highest peak, taking turns. The last one's output stays."""
    usages: dict[str, list[Usage]] = {name: [] for name in commands}
    for _, (name, command) in itertools.product(range(ROUNDS), commands.items()):
        shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
        usages[name].append(measure(VOXCLI, *command, "-o", output))
    return {
        name: Usage(statistics.median(one.seconds for one in own), max(one.peak_bytes for one in own))
        for name, own in usages.items()
    }


def ratio_of(one: Usage, other: Usage, target: float) -> str:
    ratio = one.seconds / other.seconds
    return f"{ratio:.2f}x ({verdict(ratio, target, at_most=True)})"


def report_of(*command: object) -> dict[str, int]:
    return json.loads(subprocess.run([VOXCLI, *map(str, command), "--json"], capture_output=True).stdout)


def require_all_points(output: Path, tiles: int) -> None:
    rows = map(json.loads, (output / "manifest.jsonl").read_text().splitlines())
    if sum(row["points_kept"] for row in rows) != tiles * len(laspy.read(FOREST)):
        sys.exit("the outputs do not hold each point once")


def against_no_tiles(folder: Path, surveys: Mapping[str, Path]) -> None:
    rows = []
    for (kind, survey), (job, options) in itertools.product(surveys.items(), JOBS.items()):
        batch = ("batch", survey, *options)
        alone, tiled = race(folder / "out", {"alone": (*batch, "--no-tiles"), "tiled": batch}).values()
        require_all_points(folder / "out", 144)
        ratio = ratio_of(tiled, alone, 2)
        rows.append((job, kind, f"{alone.seconds:.2f} s", f"{tiled.seconds:.2f} s", ratio))
    print_table("A batch of 144 tiles", ("Outputs", "Buffers", "`--no-tiles`", "As a survey", "Ratio"), rows)


def ten_times(folder: Path, few: Path, many: Path) -> None:
    rows = []
    plans = [write_headers(folder / f"plan{count}", count) for count in (10_000, 100_000)]
    for name, (command, *options), inputs, output in (
        ("`batch` of 144 and 1,440", ("batch", *RASTER, "--to", "tif"), (few, many), "out"),
        ("One raster of 144 and 1,440", ("voxelize", *RASTER), (few, many), "one.tif"),
        ("Planning 10,000 and 100,000", ("batch", *RASTER, "--dry-run"), plans, "none"),
    ):
        small, large = race(folder / output, {str(one): (command, one, *options) for one in inputs}).values()
        times = f"{small.seconds:.2f} s, {large.seconds:.2f} s"
        peaks = f"{small.peak_bytes / 2**20:.0f} MiB, {large.peak_bytes / 2**20:.0f} MiB"
        rows.append((name, times, ratio_of(large, small, 10), peaks))
    require_all_points(folder / "out", 1440)
    with rasterio.open(folder / "one.tif") as raster:
        pixels = sum(int(np.isfinite(raster.read(1, window=one)).sum()) for _, one in raster.block_windows(1))
    made = map(json.loads, (folder / "out/manifest.jsonl").read_text().splitlines())
    if pixels != sum(row["voxels"] for row in made):
        sys.exit("the one raster has other pixels than the batch's")
    print_table("Ten times the tiles", ("Job", "Times", "Ratio", "Peak memory"), rows)


def one_result(folder: Path, survey: Path) -> None:
    tile = survey / "005_005.laz"
    low, high = (getattr(laspy.open(tile).header, end).round() for end in ("mins", "maxs"))
    job = ("--voxel-size", 1, "--range", ",".join(map(str, (*low[:2] + 20, 0, *high[:2] - 20, 40))))
    alone, among = race(
        folder / "one.npz", {str(one): ("voxelize", one, *job) for one in (tile, survey)}
    ).values()
    streamed = (
        "voxelize",
        survey,
        *RASTER,
        "--memory-limit",
        "200M",
        "-o",
        folder / "one.tif",
        "--overwrite",
    )
    report = report_of(*streamed)
    rows = [
        ("A range inside one tile", f"{among.seconds:.2f} s, and {alone.seconds:.2f} s from that file alone"),
        (
            "One raster with `--memory-limit 200M`",
            f"{report['spilled_bytes']:,} bytes spilled, peak {report['peak_memory_bytes'] / 1e6:.0f} MB",
        ),
    ]
    print_table("One result of 144 tiles", ("Job", "Cost"), rows)


def main() -> None:
    if not FOREST.exists():
        sys.exit(f"{FOREST} is missing; set VOXCLI_DATA")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plain = write_survey(folder / "plain", 12, 12)
        against_no_tiles(
            folder, {"None": plain, f"{BUFFER} m": write_survey(folder / "buffered", 12, 12, BUFFER)}
        )
        one_result(folder, plain)
        ten_times(folder, plain, write_survey(folder / "large", 36, 40))


if __name__ == "__main__":
    main()
