"""Launches kernels in the sanitized process that stands for the chip, and raises its faults here."""

import contextlib
import os
import struct
import subprocess
import tempfile

import numpy as np

JUNK = 0x7B  # as in emulation/chip.h
SANITIZERS = {"ASAN_OPTIONS": "handle_abort=1:detect_leaks=0:quarantine_size_mb=16"}


class KernelFault(RuntimeError):
    """The report of a sanitizer, or of the emulation."""


def unwritten(shape, dtype):
    array = np.empty(shape, dtype)
    array.view(np.uint8)[...] = JUNK
    return array


class Chip:
    def __init__(self, program):
        self.ai_cores = 24
        self.backwards = False  # whether the cores take their turns from the last to the first
        self._program = program
        self._process = None

    @property
    def vector_cores(self):
        return 2 * self.ai_cores

    def launch(self, kernel, tiling, *tensors):
        """Changes the arrays `tensors` as the kernel does."""
        workspace = unwritten(2 * tiling.cores, np.int32)
        memory = [memoryview(array).cast("B") for array in (*tensors, workspace, bytearray(tiling.data))]
        numbers = (self.vector_cores, tiling.cores, self.backwards, tiling.key, len(memory))
        process = self._process or self._start()
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(struct.pack("32s5I", kernel.encode(), *numbers))
            for tensor in memory:
                process.stdin.write(struct.pack("Q", len(tensor)))
                process.stdin.write(tensor)
            process.stdin.flush()
        if not all(process.stdout.readinto(tensor) == len(tensor) for tensor in memory):
            raise KernelFault(f"{kernel}: {self.stop()}")

    def _start(self):
        self._report = tempfile.TemporaryFile("w+")  # noqa: SIM115  (`stop` closes it)
        self._process = subprocess.Popen(
            self._program,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._report,
            env={**os.environ, **SANITIZERS},
        )
        return self._process

    def stop(self):
        """Returns what the process has reported. The next launch starts another."""
        process, self._process = self._process, None
        if process is None:
            return ""
        process.communicate()
        with self._report as report:
            report.seek(0)
            return report.read()
