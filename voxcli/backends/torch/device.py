"""A torch device: opening it, moving arrays to and from it, timing it and naming its failures."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from voxcli.backends.base import first_line
from voxcli.errors import BackendError, NoFloat64, UsageError, VoxcliError
from voxcli.support.timing import Timer
from voxcli.voxels import Array


class Device:
    def __init__(self, name: str, backend: str) -> None:
        """Starts the device, so that no later stage is charged for that."""
        self._backend = backend
        try:
            if name.partition(":")[0] == "npu":
                import torch_npu  # noqa: F401  (teaches torch the device)
            try:
                asked = torch.device(name)
            except RuntimeError:
                raise UsageError(f"there is no device {name!r}; give cpu, cuda, cuda:1, mps or npu") from None
            probe = torch.ones(1, device=asked)
            probe.item()
        except UsageError:
            raise
        except Exception as error:  # each kind of device has its own way to be absent
            raise BackendError(
                f"the {backend} backend cannot use the device {name} ({first_line(error)}); "
                "install its driver and a build of torch for it, or choose another --device"
            ) from error
        self.place = probe.device
        self.kind: str = self.place.type
        # torch_npu does not refuse float64: it computes in float32 instead.
        self.has_float64 = self.kind not in ("mps", "npu")
        self._module = torch.get_device_module(self.kind)

    def __str__(self) -> str:
        if hasattr(self._module, "get_device_name"):
            return f"{self.place} ({self._module.get_device_name(self.place)})"
        return str(self.place)

    def current(self) -> contextlib.AbstractContextManager[Any]:
        """Makes this the current device, where custom kernels start."""
        return getattr(self._module, "device", contextlib.nullcontext)(self.place)

    def stream(self) -> object:
        return self._module.current_stream(self.place)

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """As `current`, and names what goes wrong on it."""
        try:
            with self.current():
                yield
        except VoxcliError:
            raise
        except Exception as error:
            full = isinstance(error, MemoryError) or any(
                words in str(error) for words in ("out of memory", "can't allocate memory")
            )
            what, fix = (
                ("ran out of memory", "give it less at a time, or use --backend cpu")
                if full
                else ("failed", "see voxcli backends --check, or use --backend cpu")
            )
            raise BackendError(
                f"the {self._backend} backend {what} on {self.place} ({first_line(error)}); {fix}"
            ) from error

    def lap(self, timer: Timer, stage: str) -> None:
        """Kernels run behind the host's back, so wait for them before reading the clock."""
        if timer.is_read:
            self._module.synchronize()
        timer.lap(stage)

    def require_type(self, dtype: object) -> None:
        if not self.has_float64 and str(dtype).endswith("float64"):
            raise NoFloat64(
                f"the {self._backend} backend has no float64 on {self.place}; use --backend cpu, "
                "or float32 (--dtype float32) if that is fine enough"
            )

    def send(self, array: NDArray[Any]) -> Tensor:
        """A small array on a GPU, with no wait: a copy from pinned memory takes its turn in the stream."""
        tensor = torch.from_numpy(array)
        return (
            tensor.pin_memory().to(self.place, non_blocking=True)
            if self.kind == "cuda"
            else tensor.to(self.place)
        )

    def upload(self, array: Array) -> Tensor:
        """May share the array's memory."""
        self.require_type(array.dtype)
        if isinstance(array, Tensor):
            return array.detach().to(self.place)
        # A broadcast axis travels once.
        distinct = array[(..., *(slice(None) if stride else slice(1) for stride in array.strides))]
        packed = np.require(distinct, requirements=("C", "A", "W"))
        # NumPy overlooks the stride of an axis of length 1, and torch does not.
        if any(stride < 0 or stride % packed.itemsize for stride in packed.strides):
            packed = packed.copy()
        return torch.from_numpy(packed).to(self.place).expand(array.shape)


def numpy_type(tensor: Tensor) -> np.dtype[Any]:
    return np.dtype(str(tensor.dtype).removeprefix("torch."))


def download(tensor: Tensor, into: NDArray[Any] | None = None) -> NDArray[Any]:
    """Fills `into`, or a new array that owns its memory, which `Tensor.numpy` does not give."""
    array = np.empty(tuple(tensor.shape), numpy_type(tensor)) if into is None else into
    torch.from_numpy(array).copy_(tensor)
    return array
