"""Files of one label per point."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError

# SemanticKITTI's .label and nuScenes lidarseg's .bin.
_RAW_TYPES: dict[str, np.dtype[Any]] = {".label": np.dtype("<u4"), ".bin": np.dtype("u1")}


def is_label_file(field_or_file: str, fields: Iterable[str]) -> bool:
    if field_or_file.casefold() in map(str.casefold, fields):
        return False
    # A value that is neither a field nor a file is taken for a mistyped field, so the error lists fields.
    return os.path.exists(field_or_file) or bool(os.path.splitext(field_or_file)[1])


class LabelFile(NamedTuple):
    path: str
    points: int | None = None  # the scan's point count, if it is known
    copy: str | None = None  # which is read in the place of `path`

    def read(self, start: int, count: int) -> NDArray[Any]:
        """Read `count` labels from `start` on. A short file is padded here, and refused by `check_count`."""
        labels = _read_range(self, start, start + count)[0]
        return labels if len(labels) == count else np.resize(labels, count)

    def whole(self) -> NDArray[Any]:
        return self.read(0, _read_range(self, 0, 0)[1])

    def check_count(self, points: int) -> None:
        if (count := _read_range(self, 0, 0)[1]) != points:
            raise DataError(
                f"{self.path}: has {count:,} labels for {points:,} points; give this scan's own labels"
            )


def _holds_int64(file: LabelFile, size: int) -> bool:
    """Whether a `.bin` holds int64 labels (MMDetection3D's ScanNet and S3DIS) and not lidarseg's uint8."""
    if file.points is not None:
        return size == 8 * file.points > 0
    sample = np.fromfile(file.copy or file.path, "<i8", 4096)
    return not size % 8 and bool(sample.any()) and bool(((sample >= -256) & (sample < 65_536)).all())


def _read_range(file: LabelFile, start: int, stop: int) -> tuple[NDArray[Any], int]:
    """The labels from `start` up to `stop` or the end of the file, and the file's total label count."""
    path, local = file.path, file.copy or file.path
    suffix = os.path.splitext(path)[1].lower()
    try:
        size = os.path.getsize(local)
        if suffix == ".npy":
            stored = np.lib.format.open_memmap(local, mode="r")  # checks the header against the file's size
            flat = stored.reshape(-1) if stored.flags.c_contiguous else stored.flat
            labels, count = np.array(flat[start:stop]), stored.size
        elif suffix not in _RAW_TYPES:
            raise DataError(
                f"{path}: is not a known kind of label file; give a .label, "
                "a .bin of uint8 or int64, or an .npy"
            )
        elif size % _RAW_TYPES[suffix].itemsize:
            raise DataError(f"{path}: ends in the middle of a label; copy the file again")
        else:
            dtype = np.dtype("<i8") if suffix == ".bin" and _holds_int64(file, size) else _RAW_TYPES[suffix]
            count = size // dtype.itemsize
            start, stop = min(start, count), min(stop, count)
            labels = np.empty(stop - start, dtype)
            with open(local, "rb") as stream:
                stream.seek(start * dtype.itemsize)
                labels = labels[: stream.readinto(labels.data) // dtype.itemsize]
    except OSError as error:
        raise DataError(
            f"{path}: cannot be read ({error.strerror}); give --labels a file or a field"
        ) from error
    except DataError:
        raise
    except (ValueError, EOFError) as error:
        raise DataError(
            f"{path}: is not a readable .npy array ({error}); save it again with numpy.save"
        ) from error
    # The upper half of a SemanticKITTI label is the instance.
    return (labels & 0xFFFF).view(np.int32) if suffix == ".label" else labels, count
