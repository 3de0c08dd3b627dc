"""The two ways in which a backend may fall short of the reference."""

import numpy as np
import pytest
from support import assert_same_bits

from voxcli import backends


def need_float64(backend):
    hardware = getattr(backends.shared(backend, None), "hardware", None)
    if hardware and not hardware.has_float64:
        pytest.skip("inapplicable: the device has no float64")


def assert_same_sums(backend, actual, expected, magnitudes):
    """Only the NPU may add in another order. `magnitudes` are the sums of the terms' absolute values."""
    if backend == "ascend":
        with np.errstate(invalid="ignore"):
            gap = np.abs(actual.astype(np.float64) - expected)
            close = (gap > 0) & (gap <= 1e-5 * magnitudes + np.spacing(np.abs(expected)))
        actual = np.where(close, expected, actual)
    assert_same_bits(actual, expected)
