"""Counts what a call asks of a torch device, with no need for one. The GPU benchmark uses this too.

An operation is one call of torch's that computes or copies, or one launch of a kernel of ours. A sort or a
running sum counts once, though a GPU does it in several kernels. A wait is a call that is known to make the
host wait for a GPU: reading values, a result whose size depends on them, a blocking upload, or a
synchronization. `Device.send` counts as no wait, which rests on CUDA's rule for pinned memory.
"""

import contextlib
from typing import NamedTuple
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from voxcli.backends.torch import launching
from voxcli.backends.torch.device import Device

_NO_WORK = ("empty", "new_empty", "empty_like", "empty_strided", "lift_fresh", "_unsafe_view")
_WAITING = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "bincount")
_WAITING += ("_unique2", "unique_dim", "unique_consecutive")
_COPYING = ("tolist", "numpy", "cpu", "tensor", "new_tensor")
_INDEXING = ("__getitem__", "__setitem__")


class Work(NamedTuple):
    operations: list
    waits: list


@contextlib.contextmanager
def counted():
    work, paused = Work([], []), []

    def note(name, waits=False, works=True):
        if not paused:
            work.operations.extend([name] * works)
            work.waits.extend([name] * waits)

    @contextlib.contextmanager
    def pause(name):
        paused.append(name)
        try:
            yield
        finally:
            paused.pop()

    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            name, keywords = function.overloadpacket.__name__, keywords or {}
            by_mask = name.startswith("index") and isinstance(arguments[1], list | tuple)
            by_mask = by_mask and any(
                index is not None and index.dtype == torch.bool for index in arguments[1]
            )
            unsized = name == "repeat_interleave" and keywords.get("output_size") is None
            unsized = unsized or (
                name == "segment_reduce" and not keywords.get("unsafe")
            )  # it checks the lengths
            if not function.is_view and name not in _NO_WORK:
                note(name, name in _WAITING or by_mask or unsized)
            return function(*arguments, **keywords)

    class Copies(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            name = function.__name__
            indices = arguments[1] if name in _INDEXING else ()
            by_list = any(
                isinstance(one, list) for one in (indices if isinstance(indices, tuple) else [indices])
            )
            from_host = name == "as_tensor" and not isinstance(arguments[0], torch.Tensor)
            to_host = name == "to" and any(one == "cpu" for one in arguments[1:] if isinstance(one, str))
            if name in _COPYING or by_list or from_host or to_host:
                note(name, waits=True)
                with pause(name):  # on a GPU, it makes a copy of its own
                    return function(*arguments, **keywords or {})
            return function(*arguments, **keywords or {})

    def as_one(owner, attribute, **kind):
        real = getattr(owner, attribute)

        def replacement(*arguments):
            is_launch = attribute == "_start"
            if not is_launch or arguments[1]:
                note(arguments[0].fn.__name__ if is_launch else attribute, **kind)
            with pause(attribute):
                return real(*arguments)

        return mock.patch.object(owner, attribute, replacement)

    with (
        as_one(launching, "_start"),
        as_one(Device, "send"),
        as_one(torch, "from_numpy", waits=True),
        as_one(torch.cpu, "synchronize", waits=True, works=False),
        as_one(torch.cuda, "synchronize", waits=True, works=False),
        Copies(),
        Operations(),
    ):
        yield work
