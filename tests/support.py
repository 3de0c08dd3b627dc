"""Paths and checks that many tests share."""

import os
import signal
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
SHARED_DATA = Path(os.environ.get("VOXCLI_DATA", ROOT.parent / "shared" / "data"))
SAMPLES = ROOT / "sample_data"

# The command, for tests that need a real process.
VOXCLI = [sys.executable, "-m", "voxcli"]


def assert_same_bits(actual, expected):
    """Stricter than ==, which takes -0.0 for 0.0 and ignores the type."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(actual, expected)  # for its message
        raise AssertionError(f"equal values with other bits: {actual!r} and {expected!r}")


def heed_interrupts():
    """For a child process: one that descends from a shell's background job would ignore SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
