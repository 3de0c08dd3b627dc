"""Imports the wheel's own Python layer over the compiled kernels. scripts/check-ascend sets FOLDER."""

import atexit
import functools
import importlib.machinery
import importlib.util
import os
import sys
import warnings
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from ascend.binding import Binding
from ascend.chip import Chip

FOLDER = os.environ.get("VOXCLI_ASCEND_BUILD")
# The wheel's other operators import these, and names from `_C` that the binding lacks.
ABSENT = ("torch_npu", "torch_npu.contrib", "torch_npu.utils", "torch_npu.utils._error_code", "torch.npu.amp")


@functools.cache
def library():
    """`mx_driving`. Its `_C.chip` is the emulated chip."""
    chip = Chip(Path(FOLDER, "chip").resolve())
    atexit.register(chip.stop)
    spec = importlib.machinery.PathFinder.find_spec("mx_driving", [str(Path(FOLDER, "wheel").resolve())])
    module = importlib.util.module_from_spec(spec)
    binding = Binding(chip)
    module._C = MagicMock(**{name: getattr(binding, name) for name in dir(binding) if name[0] != "_"})
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Failed to get chip version")
        patch.setenv("ASCEND_CUSTOM_OPP_PATH", "")  # which the import sets
        for name in ABSENT:
            patch.setitem(sys.modules, name, MagicMock())
        patch.setitem(sys.modules, "mx_driving", module)
        patch.setitem(sys.modules, "mx_driving._C", module._C)
        spec.loader.exec_module(module)
    return module
