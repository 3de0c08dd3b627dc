"""As much of `cumm.tensorview` as callers of `Point2VoxelCPU3d` use."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["Tensor", "from_numpy"]


class Tensor(np.ndarray):
    def numpy(self) -> NDArray[Any]:
        return np.array(self)

    def numpy_view(self) -> NDArray[Any]:
        return np.asarray(self)

    def dim(self, axis: int) -> int:
        return self.shape[axis]

    def cpu(self) -> Tensor:
        return self


def from_numpy(array: NDArray[Any]) -> Tensor:
    return array.view(Tensor)
