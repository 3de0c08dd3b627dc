"""Which kernels serve the tensors on a device."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import TYPE_CHECKING, cast

import torch

from voxcli import backends
from voxcli.backends.torch.layer import Layer
from voxcli.backends.torch.plain import TorchBackend
from voxcli.errors import BackendError, UsageError

if TYPE_CHECKING:
    from voxcli.backends.cpu import CpuBackend

VARIABLE = "VOXCLI_NN_BACKEND"
_OWN_BACKENDS = {"cpu": "cpu", "cuda": "cuda", "npu": "ascend"}  # by the kind of device


def layer_on(device: torch.device) -> Layer:
    return chosen_layer(device, os.environ.get(VARIABLE) or "auto")


@functools.cache
def chosen_layer(device: torch.device, name: str) -> Layer:
    """Only `auto` falls back to plain torch, if the device's own backend is not installed."""
    if name == "auto":
        with contextlib.suppress(BackendError):
            return chosen_layer(device, _OWN_BACKENDS.get(device.type, "torch"))
        name = "torch"
    if name not in (names := ("torch", *_OWN_BACKENDS.values())):
        raise UsageError(f"{VARIABLE} is {name!r}; choose from auto, {', '.join(names)}")
    try:
        backend = backends.shared(name, str(device))
    except UsageError:
        raise UsageError(f"{VARIABLE} is {name}, which cannot work on {device}; unset it") from None
    if isinstance(backend, TorchBackend):
        return backend.layer()
    from voxcli.backends.torch.native_layer import NativeLayer

    return NativeLayer(cast("CpuBackend", backend))
