"""`MinkowskiEngine.utils.sparse_quantize`."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from voxcli.compat.quantize import absolute, quantize
from voxcli.errors import DataError
from voxcli.support.arrays import Array, is_tensor, on_device_of, on_host

__all__ = ["sparse_quantize"]


def sparse_quantize(
    coordinates: Array,
    features: Array = None,
    labels: Array = None,
    ignore_label: int = -100,
    return_index: bool = False,
    return_inverse: bool = False,
    return_maps_only: bool = False,
    quantization_size: Any = None,
    device: Any = "cpu",
) -> Any:
    """The distinct cells by first appearance, then whichever of features, labels, index and inverse apply.

    Args:
        coordinates: `[N, 3]` positions.
        features: A row for each point. A voxel gets its first point's.
        labels: One for each point.
        ignore_label: What a voxel gets whose labels differ, as MinkowskiEngine's documentation says. Its
            code can give it to another voxel.
        return_index: Whether to give each cell's first point too.
        return_inverse: Whether to give each point's row too.
        return_maps_only: Whether to give only those, and no cells.
        quantization_size: The voxel size. The default is 1.
        device: With no labels, the cells and the maps are tensors on it.
    """
    for name, values in (("features", features), ("labels", labels)):
        if values is not None and len(values) != len(coordinates):
            raise DataError(
                f"there are {len(coordinates):,} points and {len(values):,} {name}; give one row each"
            )
    size = 1 if quantization_size is None else quantization_size
    if is_tensor(coordinates):
        size = torch.as_tensor(size, dtype=torch.float32) if np.ndim(size) else size
    elif np.ndim(size):
        size = np.asarray(size)
    # Divide in the caller's own array library and types, as MinkowskiEngine does, to round the same way.
    steps = on_host(coordinates / size)
    found = quantize(steps.astype(np.promote_types(steps.dtype, np.float32), copy=False), 1, "appearance")
    cells, firsts, inverse = absolute(found), found.firsts(), found.inverse.astype(np.int64)
    arrays = [] if features is None else [features[on_device_of(features, firsts)]]
    if labels is None:
        cells, *maps = (torch.from_numpy(array).to(device) for array in (cells, firsts, inverse))
        if return_maps_only:
            return tuple(maps) if return_inverse else maps[0]
    else:
        own = on_host(labels).reshape(-1)
        voted = own[firsts].astype(np.int32)
        voted[inverse[own != own[firsts][inverse]]] = ignore_label
        cells, voted, *maps = (on_device_of(coordinates, array) for array in (cells, voted, firsts, inverse))
        arrays.append(voted)
    arrays += [one for one, asked in zip(maps, (return_index, return_inverse), strict=True) if asked]
    return (cells, *arrays) if arrays else cells
