"""VTK's image data, which ParaView opens: an array over all cells for each feature, compressed in blocks."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any, BinaryIO
from xml.sax.saxutils import quoteattr

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from voxcli.operations.voxelize.assembly import dense_places
from voxcli.operations.voxelize.exports import VoxelRows
from voxcli.operations.voxelize.volumes.limits import corner_of
from voxcli.voxels import ROW_ARRAYS, Voxels
from voxcli.warning import Warnings

HELD_ARRAYS = frozenset((*ROW_ARRAYS, "dense"))
_BLOCK_CELLS, _PART_ROWS = 1 << 16, 1 << 18
_KINDS = {"f": "Float", "i": "Int", "u": "UInt"}


def write(file: BinaryIO, rows: VoxelRows) -> Warnings:
    record, first = rows.record, _arrays(next(iter(rows.parts(1))))
    cells = math.prod(record.lattice.shape)
    lengths = [min(_BLOCK_CELLS, cells - start) for start in range(0, cells, _BLOCK_CELLS)]
    blocks = {
        name: [_empty_block(length, values.dtype) for length in lengths] for name, values in first.items()
    }
    for number, places, arrays in _by_block(rows):
        for name, values in arrays.items():
            # An earlier part may have begun the block.
            block = np.frombuffer(
                bytearray(zlib_ng.decompress(blocks[name][number])), values.dtype.newbyteorder("<")
            )
            block[places] = values
            blocks[name][number] = zlib_ng.compress(block.data, 2)
    # The number of blocks, their size, that of a shorter last one, and each one's compressed size.
    for name, own in blocks.items():
        sizes = np.multiply([_BLOCK_CELLS, cells % _BLOCK_CELLS], first[name].itemsize)
        own.insert(0, np.array([len(own), *sizes, *map(len, own)], "<u8").tobytes())
    offsets = itertools.accumulate((sum(map(len, own)) for own in blocks.values()), initial=0)
    declared = "".join(
        f'<DataArray type="{_KINDS[values.dtype.kind]}{8 * values.itemsize}" Name={quoteattr(name)} '
        f'format="appended" offset="{offset}"/>\n'
        for (name, values), offset in zip(first.items(), offsets, strict=False)
    )
    extent = " ".join(f"0 {count}" for count in record.lattice.shape)
    origin, spacing = (" ".join(map(repr, three)) for three in (corner_of(record), record.lattice.size))
    head = (
        '<?xml version="1.0"?>\n<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" '
        'header_type="UInt64" compressor="vtkZLibDataCompressor">\n'
        f'<ImageData WholeExtent="{extent}" Origin="{origin}" Spacing="{spacing}">\n'
        f'<Piece Extent="{extent}">\n<CellData Scalars="occupied">\n{declared}</CellData>\n</Piece>\n'
        '</ImageData>\n<AppendedData encoding="raw">\n_'
    )
    file.writelines([head.encode(), *itertools.chain(*blocks.values()), b"\n</AppendedData>\n</VTKFile>\n"])
    return ()


@functools.lru_cache(maxsize=16)
def _empty_block(length: int, dtype: np.dtype[Any]) -> bytes:
    return zlib_ng.compress(bytes(length * dtype.itemsize))


def _arrays(voxels: Voxels) -> dict[str, NDArray[Any]]:
    arrays = {"occupied": np.ones(len(voxels), np.uint8), "count": voxels.counts}
    arrays |= {} if voxels.labels is None else {"label": voxels.labels}
    for place, field in enumerate(voxels.record.fields):
        if voxels.record.request.statistic_word(place) != "count":
            name = re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", "_", field)  # which XML cannot hold
            while name in arrays or not name:
                name += "_"
            arrays[name] = voxels.features[:, place]
    return arrays


def _by_block(rows: VoxelRows) -> Iterator[tuple[int, NDArray[Any], dict[str, NDArray[Any]]]]:
    """For each block that a part has voxels in: its number, their places in it, and their values."""
    for part in rows.parts(_PART_ROWS):
        places, arrays = dense_places(part.coords, rows.record.lattice, rows.record.request), _arrays(part)
        order = places.argsort(kind="stable")
        numbers, places = np.divmod(places[order], _BLOCK_CELLS)
        for start, stop in itertools.pairwise(np.flatnonzero(np.diff(numbers, prepend=-1, append=-1))):
            yield (
                numbers[start],
                places[start:stop],
                {name: one[order[start:stop]] for name, one in arrays.items()},
            )
