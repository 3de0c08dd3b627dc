"""`stats` of the map beside Polars, which also computes the cells, and of a LAZ beside the last release."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

os.environ["POLARS_MAX_THREADS"] = "1"  # read as Polars is imported

import baseline
import laspy
import numpy as np
import polars as pl
from common import DATA, VOXCLI, map_range, medians, print_table, race_commands, tiled_map, verdict

import voxcli

SIZE, BOX = 0.1, map_range()
GRID = voxcli.Grid(SIZE, BOX)
Z, INTENSITY = pl.col("z"), pl.col("intensity")
CASES = [
    ({"count": pl.len(), "intensity:mean": INTENSITY.mean(), "z:std": Z.std(ddof=0), "z:max": Z.max()}, 3),
    ({"count": pl.len(), "intensity:mean": INTENSITY.mean(), "z:std": Z.std(ddof=0), "z:max": Z.max(),
      "intensity:median": INTENSITY.median(), "z:p95": Z.quantile(0.95, "linear")}, 2),
]  # fmt: skip


def by_polars(frame: pl.DataFrame, statistics: dict[str, pl.Expr]) -> pl.DataFrame:
    """In its fastest form: with one integer as the key, and the rows in any order."""
    shape = [round((high - low) / SIZE) for low, high in zip(BOX[:3], BOX[3:], strict=True)]
    # By a column of sizes, because Polars turns a division by a constant into a multiplication.
    cells = [
        ((pl.col(axis) - low) / pl.col("size")).floor().cast(pl.Int64)
        for axis, low in zip("xyz", BOX, strict=False)
    ]
    key = (cells[2] * shape[1] + cells[1]) * shape[0] + cells[0]
    return frame.lazy().group_by(key.alias("key")).agg(**statistics).collect()


def race(points: np.ndarray, statistics: dict[str, pl.Expr], target: float) -> list[str]:
    frame = pl.DataFrame(points, ["x", "y", "z", "intensity"]).with_columns(
        size=np.full(len(points), SIZE, "f4")
    )
    contenders = {
        "voxcli": lambda _: voxcli.voxelize(points, GRID, stats=list(statistics), threads=1),
        "Polars": lambda _: by_polars(frame, statistics),
    }
    theirs = contenders["Polars"](0).sort("key").drop("key").to_numpy()
    np.testing.assert_allclose(contenders["voxcli"](0).features, theirs, rtol=1e-4, atol=1e-5)
    ours, peer = medians(contenders, 5).values()
    return [
        ",".join(statistics),
        f"{ours * 1e3:,.0f}",
        f"{peer * 1e3:,.0f}",
        f"{peer / ours:.1f}x",
        verdict(peer / ours, target),
    ]


def save_survey(path: Path, point_format: int) -> None:
    """An aerial scan as LAS 1.4, tiled to 9.9 M points."""
    tile = laspy.convert(laspy.read(DATA / "las" / "autzen_trim.laz"), point_format_id=point_format)
    with laspy.open(path, "w", header=tile.header) as writer:
        for row, column in np.ndindex(9, 10):
            points = tile.points.copy()
            points.X, points.Y = tile.X + column * np.ptp(tile.X), tile.Y + row * np.ptp(tile.Y)
            writer.write_points(points)


def race_on_survey(point_format: int) -> list[str]:
    def digest(path: Path) -> bytes:
        return b"".join(array.tobytes() for array in voxcli.load(path).arrays().values())

    with tempfile.TemporaryDirectory() as folder:
        save_survey(survey := Path(folder, "survey.laz"), point_format)
        job = ("voxelize", survey, "--voxel-size", 3, "--stats", "z:max,count")
        commands = {"now": (VOXCLI, *job), "before": (*baseline.command(), *job)}
        now, before = race_commands(commands, Path(folder, "voxels.npz"), digest, 7).values()
    gain = before.seconds / now.seconds
    return [
        str(point_format),
        f"{now.seconds:.2f}",
        f"{before.seconds:.2f}",
        f"{gain:.2f}x",
        verdict(gain, 1.3),
    ]


def main() -> None:
    print_table(
        "`--stats z:max,count` of a LAZ 1.4 (s)",
        ["Point format", "voxcli", baseline.COMMIT, "Gain", "Target"],
        [race_on_survey(point_format) for point_format in (6, 7)],
    )
    points = tiled_map()
    points = points[
        ((points[:, :3] >= BOX[:3]) & (points[:, :3] < BOX[3:])).all(axis=1)
    ]  # Polars need not crop
    print_table(
        f"Statistics of {len(points):,} points (ms)",
        ["Statistics", "voxcli", "Polars", "Lead", "Target"],
        [race(points, *case) for case in CASES],
    )
    before = baseline.load()
    now, then = medians(
        {
            "now": lambda _: voxcli.voxelize(points, GRID, threads=1),
            "then": lambda _: before.voxelize(points, before.Grid(SIZE, BOX), threads=1),
        },
        15,
    ).values()
    print(f"\nThe plain sum takes {now * 1e3:.0f} ms, {now / then:.2f} times that of {baseline.COMMIT}.")


if __name__ == "__main__":
    main()
