"""Files of one label per point."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError

# SemanticKITTI's .label and nuScenes lidarseg's .bin.
_RAW_TYPES: dict[str, np.dtype[Any]] = {".label": np.dtype("<u4"), ".bin": np.dtype("u1")}


def read_labels(path: str, points: int) -> NDArray[Any]:
    suffix = os.path.splitext(path)[1].lower()
    try:
        size = os.path.getsize(path)
        if suffix == ".npy":
            labels = np.lib.format.open_memmap(path, mode="r")  # checks the header against the file's size
        elif suffix not in _RAW_TYPES:
            raise DataError(
                f"{path}: is no known kind of label file; give a .label, a lidarseg .bin or an .npy"
            )
        elif size % _RAW_TYPES[suffix].itemsize:
            raise DataError(f"{path}: ends in the middle of a label; copy the file again")
        else:
            labels = np.fromfile(path, _RAW_TYPES[suffix])
    except OSError as error:
        raise DataError(
            f"{path}: cannot be read ({error.strerror}); give --labels a file or a field"
        ) from error
    except DataError:
        raise
    except (ValueError, EOFError) as error:
        raise DataError(
            f"{path}: is no readable .npy array ({error}); save it again with numpy.save"
        ) from error
    if labels.size != points:
        raise DataError(
            f"{path}: has {labels.size:,} labels for {points:,} points; give this scan's own labels"
        )
    # The upper half of a SemanticKITTI label is the instance.
    return (labels & 0xFFFF).astype(np.int32) if suffix == ".label" else np.array(labels).ravel()
