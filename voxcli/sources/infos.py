"""A framework's info pickle, which lists each scan's sweeps and boxes. Reading one runs none of its code."""

from __future__ import annotations

import os
import pickle
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from voxcli.errors import DataError
from voxcli.steps.transform import is_affine
from voxcli.support.file_cache import FileCache
from voxcli.support.motion import Matrix


class _Placeholder:
    """A placeholder for a pickled NumPy object. Real ones are not built, as object arrays can be forged."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = ()

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Type(_Placeholder): ...


class _Array(_Placeholder): ...


class _Buffered(_Placeholder): ...


class _Scalar(_Placeholder): ...


def _path(*parts: str) -> str:
    return os.path.join(*parts)


def _bytes(text: str = "", encoding: str = "latin1") -> bytes:
    return text.encode("latin1")


_STAND_INS: dict[str, Any] = {
    "numpy.dtype": _Type,
    "numpy.ndarray": _Placeholder,
    "numpy.multiarray._reconstruct": _Array,
    "numpy.multiarray.scalar": _Scalar,
    "numpy.numeric._frombuffer": _Buffered,
    "_codecs.encode": _bytes,
    "__builtin__.bytes": _bytes,
    "collections.OrderedDict": dict,
    "pathlib.PosixPath": _path,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (known := re.sub(r"\._?core|\._local", "", module) + f".{name}") not in _STAND_INS:
            raise DataError(f"it names {module}.{name}, and only plain data and NumPy arrays are read")
        return _STAND_INS[known]


def numbers_of(value: Any) -> Any:
    shape: Any
    order: Any
    if isinstance(value, _Scalar):
        (kind, data), shape, order = value.arguments, (), "C"
    elif isinstance(value, _Array):
        _, shape, kind, by_column, data = value.state
        order = "F" if by_column else "C"
    elif isinstance(value, _Buffered):
        data, kind, shape, order = value.arguments[:4]
    else:
        return np.array([numbers_of(one) for one in value[:4]] if isinstance(value, list) else float(value))
    if not re.fullmatch(r"[fiu][1248]", code := kind.arguments[0]):
        raise ValueError(f"it holds {code}")
    return np.frombuffer(data, kind.state[1] + code).reshape(shape, order=order).astype(float)


def texts_of(value: Any) -> list[str]:
    """Of a pickled list of names, or an array of them."""
    if isinstance(value, _Array):
        _, _, kind, _, data = value.state
    elif isinstance(value, _Buffered):
        data, kind = value.arguments[:2]
    else:
        return list(map(str, value))
    if isinstance(data, list) or not len(data):  # an array of objects
        return list(map(str, data))
    if not re.fullmatch(r"U\d+", code := kind.arguments[0]):
        raise ValueError(f"it holds {code}")
    return np.frombuffer(data, kind.state[1] + code).tolist()


def _scan_of(row: Any) -> str:
    """The name of a row's file. OpenPCDet's KITTI and custom datasets leave out the suffix."""
    if "point_cloud" in row:
        return str(row["point_cloud"]["lidar_idx"])
    return os.path.basename(row.get("lidar_points", row)["lidar_path"])


class Sweep(NamedTuple):
    path: str  # as the file lists it
    matrix: Matrix | None
    time_lag: float


class Infos:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            with open(path, "rb") as file:
                stored = _Unpickler(file).load()
            self.framework = "OpenPCDet" if isinstance(stored, list) else "MMDetection3D"
            if isinstance(stored, Mapping) and "infos" in stored:
                raise DataError("it is from before MMDetection3D 1.1, and update_infos_to_v2.py converts it")
            rows = stored if isinstance(stored, list) else stored["data_list"]
            self._rows = {_scan_of(row): row for row in rows}
            self.metainfo = {} if isinstance(stored, list) else stored.get("metainfo", {})
        except OSError as error:
            raise DataError(f"{path}: cannot be read ({error.strerror}); check the path") from error
        except MemoryError:
            raise
        except Exception as error:  # bytes that are not a pickle can fail in any way
            cause = error if isinstance(error, DataError) else repr(error)[:200]
            raise DataError(
                f"{path}: is not an info file ({cause}); give the framework's own *_infos_*.pkl"
            ) from None

    def lists(self, scan: str) -> bool:
        return self._find(scan) is not None

    def _find(self, scan: str) -> Any:
        name = os.path.basename(scan)
        return self._rows.get(name) or self._rows.get(os.path.splitext(name)[0])

    def row_of(self, scan: str) -> Any:
        if (row := self._find(scan)) is None:
            raise DataError(f"{scan}: is not a key frame of {self.path}; give the infos of its split")
        return row

    def sweeps(self, scan: str, most: int) -> list[Sweep] | None:
        """The first `most` sweeps listed for `scan`, or None if its row has no list of sweeps."""
        row = self.row_of(scan)
        try:
            listed = row.get("sweeps" if self.framework == "OpenPCDet" else "lidar_sweeps")
            return None if listed is None else [self._sweep(row, one) for one in listed[:most]]
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            cause = f"lacks the entry {error}" if isinstance(error, KeyError) else f"is malformed ({error})"
            raise DataError(
                f"{self.path}: a sweep of {scan} {cause}; make the infos again with the framework"
            ) from None

    def _sweep(self, row: Any, sweep: Any) -> Sweep:
        if self.framework == "OpenPCDet":
            given, lag = sweep["transform_matrix"], float(numbers_of(sweep["time_lag"]))
            return Sweep(os.fspath(sweep["lidar_path"]), None if given is None else _matrix(given), lag)
        # MMDetection3D computes `p @ R - t` from lidar2sensor. That is not the true inverse, but it is what
        # the models were trained on.
        m = _matrix(sweep["lidar_points"]["lidar2sensor"])
        matrix = tuple(value for axis in range(3) for value in (*m[axis::4], -m[4 * axis + 3]))
        lag = float(numbers_of(row["timestamp"]) - numbers_of(sweep["timestamp"]))
        return Sweep(os.fspath(sweep["lidar_points"]["lidar_path"]), matrix, lag)

    def locate(self, sweep: Sweep, scan: str) -> str:
        """Find a sweep's file. Infos hold paths relative to the dataset's root, or from another machine."""
        parts, folder = sweep.path.replace("\\", "/").split("/"), os.path.dirname(scan)
        places = (
            os.path.normpath(os.path.join(folder, "..", "..", *parts[-3:])),
            os.path.join(folder, parts[-1]),
            os.path.join(os.path.dirname(self.path), sweep.path),
            sweep.path,
        )
        if found := next(filter(os.path.isfile, places), None):
            return found
        raise DataError(
            f"{scan}: its sweep {places[0]} is missing; unpack the dataset's sweeps beside its samples"
        )


def _matrix(value: Any) -> Matrix:
    plain = isinstance(value, list) and all(
        type(row) is list and {*map(type, row)} == {float} for row in value[:4]
    )
    matrix = np.array(value[:5]) if plain else numbers_of(value)
    if (
        matrix.shape != (4, 4)
        or not np.isfinite(matrix).all()
        or not is_affine(numbers := matrix.ravel().tolist())
    ):
        raise ValueError("its matrix is not a finite 4 x 4")
    return tuple(numbers[:12])


_OPEN_INFOS = FileCache[Infos](4)


def open_infos(path: str) -> Infos:
    """Load an info file, cached per process because nuScenes' takes seconds to read."""
    return _OPEN_INFOS.get(path, lambda: Infos(path), lambda _: [path])
