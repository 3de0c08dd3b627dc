"""Opening an .npy file that holds no cloud of its own, such as a matrix or a scene's labels."""

from __future__ import annotations

import tokenize
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError


def mapped_array(path: str) -> NDArray[Any]:
    """The file's array. It is mapped, which checks its header against the file's size."""
    try:
        with open(path, "rb") as file:
            is_archive = file.read(2) == b"PK"
        if not is_archive:
            return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (OSError, ValueError, EOFError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise DataError(f"{path}: is not a readable .npy array ({error}); save it with numpy.save") from error
    raise DataError(f"{path}: is an .npz archive, not what its name says; save one array with numpy.save")
