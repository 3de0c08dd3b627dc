"""One operator from `.npy` files to an `.npy` file: read, run, write, each timed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.cells.lattices import working_dtype
from voxcli.cloud import as_cloud
from voxcli.errors import DataError, UsageError
from voxcli.grid import rounding_warnings
from voxcli.io.atomic import atomic_write, check_output
from voxcli.io.npy import read_header
from voxcli.ops import checked as operators
from voxcli.request import Request
from voxcli.support.timing import Timer


def read_array(path: str) -> NDArray[Any]:
    try:
        with open(path, "rb") as file:
            header = read_header(file)
            count = np.prod(header.shape, dtype=object)
            needed, held = count * header.dtype.itemsize, os.fstat(file.fileno()).st_size - file.tell()
            if needed > held:
                raise DataError(f"is truncated, with {held:,} of {needed:,} bytes of data; copy it again")
            if held - needed >= header.dtype.itemsize:
                raise DataError(
                    f"has {held:,} bytes of data where its header promises {needed:,}; save it again"
                )
            values = np.fromfile(file, header.dtype, count)
            return values.reshape(header.shape, order="F" if header.by_column else "C")
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror or error}); give an .npy file") from error
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except ValueError as error:
        raise DataError(f"{path}: has an impossible header ({error}); save it again") from None


def run_operator(
    name: str,
    files: Mapping[str, str],
    settings: Mapping[str, Any],
    *,
    output: str | None,
    overwrite: bool,
    backend: str,
    device: str | None,
    started: float,
) -> dict[str, Any]:
    """Run one operator on files, and return its report. With no `output`, nothing is written.

    `files` and `settings` hold the operator's arguments by name.
    """
    if output is not None:
        if not output.lower().endswith(".npy"):
            raise UsageError(f"{output}: the result is stored as .npy; name the output so")
        check_output(output, overwrite, list(files.values()))
    timer = Timer(started)
    chosen = backends.shared(backend, device)
    timer.lap("startup")
    arrays = {argument: read_array(path) for argument, path in files.items()}
    timer.lap("read")
    try:
        result = getattr(operators, name)(chosen, timer, **arrays, **settings)
    except DataError as error:
        raise DataError(f"{', '.join(files.values())}: {error}") from None
    if output is not None:
        with atomic_write(output, overwrite) as file:
            np.save(file, result, allow_pickle=False)
        timer.lap("write")
    grid = settings.get("grid")
    dtype = working_dtype(Request(grid), as_cloud(arrays["points"]).precise, None)[0] if grid else ""
    return {
        "operator": name,
        **({"ran_in": timer.ran_in} if timer.ran_in else {}),
        "inputs": {argument: _describe(path, arrays[argument]) for argument, path in files.items()},
        "output": _describe(output, result),
        "backend": chosen.name,
        "device": chosen.device,
        "seconds": timer.seconds(),
        "warnings": list(rounding_warnings(grid, dtype)) if grid else [],
    }


def _describe(path: str | None, array: NDArray[Any]) -> dict[str, Any]:
    return {"path": path, "dtype": array.dtype.name, "shape": list(array.shape)}
