"""Arrays of a large grid that are made whole only if a program asks for them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from voxcli.support.machine import require_memory


class SparseLabels(NamedTuple):
    """The labels of a grid's occupied voxels. All the others have 0."""

    shape: tuple[int, ...]  # x, y, z
    voxels: NDArray[np.intp]  # their places in the flattened `[Z, Y, X]` array, ascending
    labels: NDArray[Any]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.labels.dtype

    def layers(self) -> Iterator[NDArray[Any]]:
        width, depth, height = self.shape
        for start in range(0, width * depth * height, width * depth):
            own = slice(*self.voxels.searchsorted([start, start + width * depth]))
            layer = np.zeros(width * depth, self.labels.dtype)
            layer[self.voxels[own] - start] = self.labels[own]
            yield layer.reshape(depth, width)


Held = TypeVar("Held")


class Deferred(Generic[Held]):
    """A dataclass's field that holds an array, or something like `SparseLabels` that becomes one."""

    def __init__(self, *default: None) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: object, value: Any) -> None:
        vars(instance)[self._name] = value

    def __get__(self, instance: object, owner: type | None = None) -> Held:
        if instance is None:  # `dataclass` asks for the default
            if not self._default:
                raise AttributeError(self._name)
            return cast(Held, self._default[0])
        held = vars(instance).get(self._name)
        if hasattr(held, "layers"):
            held = vars(instance)[self._name] = self._whole(held)
        return cast(Held, held)

    def _whole(self, held: Any) -> NDArray[Any]:
        require_memory(
            math.prod(held.shape) * held.dtype.itemsize,
            f"the occupancy grid's {self._name}, {' x '.join(f'{cells:,}' for cells in held.shape)},",
            "save it as .bt, or use larger voxels or a smaller range",
        )
        whole = np.empty(held.shape[::-1], held.dtype)
        for target, layer in zip(whole, held.layers(), strict=True):
            target[:] = layer
        return whole
