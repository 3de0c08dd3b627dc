"""OctoMap's `insertPointCloud` and its files, through a small driver that is compiled on the spot."""

import ctypes
import subprocess
import weakref
from pathlib import Path

import numpy as np

HEADER = Path("/usr/include/octomap/octomap.h")


def _address(array):
    return array.ctypes.data_as(ctypes.c_void_p)


class Handle(ctypes.c_void_p):
    """ctypes would turn its parent into a plain number."""


class OctoMap:
    def __init__(self, folder):
        library, source = Path(folder, "octomap_driver.so"), Path(__file__).with_name("octomap_driver.cpp")
        flags = ["-O3", "-DNDEBUG", "-shared", "-fPIC"]
        subprocess.run(["g++", *flags, source, "-o", library, "-loctomap", "-loctomath"], check=True)
        self._driver = ctypes.CDLL(str(library))
        self._driver.make_scan.restype = self._driver.make_tree.restype = Handle
        self._driver.read_tree.restype = Handle

    def scan(self, points):
        xyz = np.ascontiguousarray(points[:, :3], np.float32)
        scan = self._driver.make_scan(_address(xyz), ctypes.c_long(len(xyz)))
        weakref.finalize(scan, self._driver.free_scan, Handle(scan.value))
        return scan

    def insert(self, scan, sensor, size, discretize=False, max_range=-1):
        """A new tree that holds the scan."""
        sensor = np.array(sensor, np.float64)
        lengths = map(ctypes.c_double, (size, max_range))
        tree = self._driver.make_tree(scan, _address(sensor), *lengths, int(discretize))
        weakref.finalize(tree, self._driver.free_tree, Handle(tree.value))
        return tree

    def read(self, path):
        tree = self._driver.read_tree(str(path).encode())
        assert tree.value, f"OctoMap refuses {path}"
        weakref.finalize(tree, self._driver.free_tree, Handle(tree.value))
        return tree

    def write(self, tree, path):
        self._driver.write_tree(tree, str(path).encode())

    def states(self, tree, low, shape):
        low, shape = np.array(low, np.float64), np.array(shape, np.int64)
        state = np.zeros(shape[::-1], np.uint8)
        self._driver.read_states(tree, _address(low), _address(shape), _address(state))
        return state


def agreement(ours, theirs):
    """The share of the voxels known to either on which they agree."""
    return 1 - np.count_nonzero(ours != theirs) / np.count_nonzero(ours | theirs)
