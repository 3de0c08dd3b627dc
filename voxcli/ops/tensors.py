"""Calling an operator on tensors. Imported only once a caller has passed one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from voxcli import backends
from voxcli.backends.torch.staged import StagedBackend
from voxcli.support.arrays import Array, never_compiled, on_host, widened
from voxcli.support.timing import UNTIMED


@never_compiled
def call_operator(operator: Callable[..., Array], name: str, device: str | None, *arguments: Any) -> Array:
    """Call an operator of `voxcli.ops.checked` with arguments that include tensors."""
    first = arguments[0]
    is_tensor = isinstance(first, Tensor)
    backend = backends.shared(*backends.for_tensor(name, device, str(first.device) if is_tensor else "cpu"))

    def call(convert: Callable[[Tensor], Array]) -> Array:
        converted = (convert(value) if isinstance(value, Tensor) else value for value in arguments)
        result = operator(backend, UNTIMED, *converted)
        if not is_tensor:
            return result
        result = torch.as_tensor(result, device=first.device)
        return result.to(first.dtype) if result.is_floating_point() else result

    if is_tensor and isinstance(backend, StagedBackend):
        with backend.hardware.working():
            return call(widened)
    return call(on_host)
