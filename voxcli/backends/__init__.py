"""The kernels that give points their cells and reduce them, on each kind of processor."""

from voxcli.backends.base import Backend, Reduced
from voxcli.backends.reference import NumpyBackend
from voxcli.backends.registry import create as create
from voxcli.backends.registry import for_tensor as for_tensor
from voxcli.backends.registry import known as known
from voxcli.backends.registry import names as names
from voxcli.backends.registry import shared as shared

__all__ = ["Backend", "NumpyBackend", "Reduced"]
