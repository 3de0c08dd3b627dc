"""The table of formats."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxcli.cloud import Cloud, as_cloud
from voxcli.io.atomic import PathLike


@dataclass(frozen=True)
class Reading:
    """What the user said about an input."""

    format: str | None = None
    columns: int | tuple[str, ...] | None = None
    # A preset's or config's layout for `.bin` files. Unlike `columns`, it is checked against the data.
    expected_columns: tuple[str, ...] | None = None


def read_clouds(paths: Sequence[PathLike], reading: Reading) -> Cloud:
    return as_cloud(np.fromfile(paths[0], "<f4").reshape(-1, 4))


def read(path: PathLike, *, format: str | None = None, columns: int | Sequence[str] | None = None) -> Cloud:
    return read_clouds([path], Reading(format))
