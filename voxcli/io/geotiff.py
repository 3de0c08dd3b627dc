"""Writing a GeoTIFF a tile at a time, through rasterio."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import OutputError, VoxcliError, install_hint
from voxcli.io.atomic import PathLike, atomic_write, discard, together
from voxcli.warning import OutputWarning, Warnings

try:
    import rasterio
except ImportError as error:
    raise OutputError(f"a GeoTIFF needs rasterio ({error}); {install_hint('geo')}") from error

TILE = 256  # pixels a side
# Of all bands together. Even an empty tile takes a few hundred bytes, and the time to write them.
MAX_TILES = 250_000
MAX_BANDS = 4096
# GDAL would hold up to a twentieth of the machine's memory, and put what a TIFF cannot hold in a second file.
_GDAL = {"GDAL_CACHEMAX": 8 << 20, "GDAL_PAM_ENABLED": False}


# GDAL keeps a raster's overviews, statistics and mask in these, and prefers them to the raster's own.
_COMPANIONS = (".ovr", ".aux.xml", ".msk", ".ovr.aux.xml", ".msk.ovr")


class Raster(NamedTuple):
    """North up, and NaN where it has no value."""

    width: int
    height: int
    west: float
    north: float
    pixel: tuple[float, ...]  # its width and height
    bands: Sequence[str]
    dtype: str
    crs: str | None


class Tile(NamedTuple):
    band: int  # from 0
    top: int  # in pixels, a multiple of TILE
    left: int
    values: NDArray[Any]  # [TILE, TILE], even where that reaches past the raster


def tiles_along(pixels: int) -> int:
    return -(-pixels // TILE)


class _QuietFile(io.FileIO):
    """Keeps its errors from libtiff, which would print a line for each."""

    def __init__(self, path: str, mode: str, errors: list[BaseException]) -> None:
        super().__init__(path, mode)
        self._errors = errors

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        try:
            while rest and not self._errors:
                rest = rest[super().write(rest) :]
        except BaseException as error:
            self._errors.append(error)
        if rest:
            self.seek(len(rest), os.SEEK_CUR)
        return len(data)


@contextlib.contextmanager
def opened(path: str, mode: str = "r", **profile: Any) -> Iterator[Any]:
    """A rasterio dataset. Python opens the file, since GDAL takes only names in UTF-8."""
    alias, errors = f"{os.urandom(8).hex()}.tif", list[BaseException]()

    def opener(name: str, mode: str = "rb") -> io.FileIO:
        if name != alias:
            raise FileNotFoundError(name)
        return _QuietFile(path, mode, errors)

    try:
        with rasterio.Env(**_GDAL), warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)  # unit pixels at 0, 0
            with rasterio.open(alias, mode, driver="GTiff", opener=opener, **profile) as dataset:
                yield dataset
    finally:
        if errors:
            raise errors[0]


def write_geotiff(
    path: PathLike,
    raster: Raster,
    tiles: Iterable[Tile],
    overwrite: bool,
    cut_to: Callable[[], Raster] | None = None,
) -> Warnings:
    """A tile that is not given is empty. `cut_to` tells, once all are written, which part of it to keep."""
    with together(), atomic_write(path, overwrite) as file:
        cause = None
        try:
            _write(file.name, raster, _parsed(raster.crs), tiles)
            if cut_to and (part := cut_to()) != raster:
                _cut(file, raster, raster := part)
            with opened(file.name) as written:
                whole, has_crs = _is_whole(written, os.path.getsize(file.name)), bool(written.crs)
        except VoxcliError:  # from making the tiles
            raise
        except (rasterio.errors.RasterioError, OSError) as error:
            whole, cause = False, getattr(error, "strerror", None)
        if not whole:
            fault = "could not be written whole" + f" ({cause})" * bool(cause)
            raise OutputError(f"{path}: {fault}; free some space or write to another disk")
        for suffix in _COMPANIONS:
            discard(os.fspath(path) + suffix)
    if raster.crs and not has_crs:
        cause = "a GeoTIFF cannot hold this coordinate system"
        return (OutputWarning("no-crs", cause, "assign one with gdal_edit", os.fspath(path)),)
    return ()


def _cut(file: BinaryIO, whole: Raster, part: Raster) -> None:
    left, top = (
        round((part.west - whole.west) / whole.pixel[0]),
        round((whole.north - part.north) / whole.pixel[1]),
    )

    def tiles(dataset: Any) -> Iterator[Tile]:
        for row, column, band in np.ndindex(
            tiles_along(part.height), tiles_along(part.width), len(part.bands)
        ):
            window = rasterio.windows.Window(left + column * TILE, top + row * TILE, TILE, TILE)
            if not np.isnan(values := dataset.read(band + 1, window=window)).all():
                yield Tile(band, row * TILE, column * TILE, values)

    with tempfile.TemporaryDirectory(prefix=".voxcli-", dir=os.path.dirname(file.name)) as folder:
        shutil.copyfile(file.name, copy := os.path.join(folder, "whole"))
        file.truncate(0)
        with opened(copy) as dataset:
            _write(file.name, part, _parsed(part.crs), tiles(dataset))


def _parsed(crs: str | None) -> Any:
    try:
        with rasterio.Env():  # which keeps GDAL's errors from the terminal
            return crs and rasterio.crs.CRS.from_user_input(crs)
    except rasterio.errors.CRSError:
        return None


def _write(path: str, raster: Raster, crs: Any, tiles: Iterable[Tile]) -> None:
    layout = {
        "tiled": True,
        "blockxsize": TILE,
        "blockysize": TILE,
        "interleave": "band",
        "bigtiff": "if_safer",
    }
    with opened(
        path,
        "w",
        width=raster.width,
        height=raster.height,
        count=len(raster.bands),
        dtype=raster.dtype,
        nodata=np.nan,
        crs=crs,
        transform=rasterio.Affine(raster.pixel[0], 0, raster.west, 0, -raster.pixel[1], raster.north),
        compress="deflate",
        zlevel=1,
        **layout,
    ) as dataset:
        dataset.descriptions = tuple(raster.bands)
        for band, top, left, values in tiles:
            inside = values[: raster.height - top, : raster.width - left]
            dataset.write(inside, band + 1, window=rasterio.windows.Window(left, top, *inside.shape[::-1]))


def _is_whole(dataset: Any, size: int) -> bool:
    """GDAL writes the last tiles as it closes the file, and raises nothing if that fails."""
    for band in dataset.indexes:
        for row, column in np.ndindex(tiles_along(dataset.height), tiles_along(dataset.width)):
            start, length = (
                int(dataset.get_tag_item(f"BLOCK_{key}_{column}_{row}", "TIFF", band) or 0)
                for key in ("OFFSET", "SIZE")
            )
            if not length or start + length > size:
                return False
    return True
