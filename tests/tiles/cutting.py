"""Cutting a LAS file into tiles with laspy, and its voxels by whole numbers, for the tests of surveys."""

import collections
import copy
import itertools
import struct
from pathlib import Path

import laspy
import numpy as np
import pyproj

import voxcli

CORNER = (500_000, 4_000_000, 0)


def survey(points=6000, side=60, point_format=3, system=26917, corner=CORNER, seed=0):
    """Random points, of which some are stored twice and many lie on the borders of cells."""
    rng = np.random.default_rng(seed)
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = np.full(3, 0.01), np.array(corner, float)
    if system:
        header.add_crs(pyproj.CRS(system))
    las = laspy.LasData(header)
    las.X, las.Y, las.Z = rng.integers(0, [side * 10, side * 10, 100], (points, 3)).T * 10
    las.intensity, las.classification = rng.integers(0, 999, points), rng.integers(1, 3, points)
    for name in {"red", "green", "blue", "gps_time"} & set(header.point_format.dimension_names):
        las[name] = np.random.default_rng([seed, *name.encode()]).integers(256, 65536, points)
    las.points.array[-200:] = las.points.array[:200]
    las.update_header()
    return las


def cut(las, folder="tiles", parts=4, buffer=0, suffix="laz", edit=None):
    """`edit` is given each tile, and which of its points are the buffer's. Returns the tiles' paths."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    x, y, paths = np.asarray(las.x), np.asarray(las.y), []
    xs, ys = (np.linspace(one.min() - 0.137, one.max() + 0.411, parts + 1) for one in (x, y))
    for column, row in itertools.product(range(parts), repeat=2):
        beyond = np.max([xs[column] - x, x - xs[column + 1], ys[row] - y, y - ys[row + 1]], axis=0)
        tile = laspy.LasData(copy.deepcopy(las.header), las.points[beyond < buffer].copy())
        if edit:
            tile = edit(tile, beyond[beyond < buffer] >= 0) or tile
        paths.append(f"{folder}/{column}_{row}.{suffix}")
        tile.write(paths[-1])
    return paths


def set_box(path, low, high):
    with open(path, "r+b") as file:
        file.seek(179)
        file.write(struct.pack("<6d", *itertools.chain(*zip(high, low, strict=True))))


def plain_voxels(las, size, kept=slice(None), least=1):
    """Each cell's count, highest z and summed intensity. A size in z of None makes columns."""
    header, members = las.header, collections.defaultdict(list)
    steps = np.column_stack([las.X, las.Y, las.Z]) + np.rint(header.offsets / header.scales).astype(int)
    cells = steps // [round((edge or 1e9) / scale) for edge, scale in zip(size, header.scales, strict=True)]
    for cell, z, intensity in zip(
        cells[kept].tolist(), np.asarray(las.z)[kept].tolist(), las.intensity[kept].tolist(), strict=True
    ):
        members[tuple(cell)].append((z, intensity))
    return {
        cell: (len(own), round(max(z for z, _ in own), 3), sum(intensity for _, intensity in own))
        for cell, own in members.items()
        if len(own) >= least
    }


STATS = ("--stats", "count,z:max,intensity:sum")


def together(rows):
    rows = list(rows)
    assert len(dict(rows)) == len(rows), "a voxel is in two outputs"
    return dict(rows)


def stored_voxels(*paths):
    """Of result files, rasters and CSV tables that were made with `STATS`, by their cells from 0, 0, 0."""
    return together(
        (tuple(cell), (int(count), round(z, 3), int(total)))
        for path in paths
        for cell, (count, z, total) in zip(*(one.tolist() for one in _rows(Path(path))), strict=True)
    )


def _rows(path):
    if path.suffix == ".npz":
        result = voxcli.load(path)
        grid = result.meta["grid"]
        start = np.rint(np.divide(grid["origin"], grid["voxel_size"])).astype(int) + grid["offset"]
        return (result.cells() + start) * [1, 1, not grid.get("columns")], result.features
    import rasterio

    with rasterio.open(path) as raster:
        bands, (size, _, west, _, _, north) = raster.read(), raster.transform[:6]
    rows, columns = np.nonzero(~np.isnan(bands[0]))
    cells = [round(west / size) + columns, round(north / size) - 1 - rows, 0 * rows]
    return np.column_stack(cells), bands[:, rows, columns].T


def outputs_in(folder, suffix="npz"):
    return sorted(Path(folder).glob(f"*.{suffix}"))


def rows_of(*paths):
    """The lines of CSV files, or the points of LAS files, in one order."""
    if Path(paths[0]).suffix == ".csv":
        tables = [Path(path).read_text().splitlines()[1:] for path in paths]
        return sorted(
            tuple(round(float(word), 4) for word in line.split(",")) for one in tables for line in one
        )
    return sorted(row for path in paths for row in laspy.read(path).points.array.tolist())
