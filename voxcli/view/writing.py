"""Writing a view to a file. Each kind of output is imported only when it is asked for."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from voxcli.errors import UsageError
from voxcli.io.atomic import atomic_write, check_output
from voxcli.warning import Warnings

if TYPE_CHECKING:
    from voxcli.view.scene import Scene

# Each is a module of this package with `write(scene, file)`.
_WRITERS = {".html": "page", ".png": "picture", ".ply": "mesh", ".vtp": "polydata"}


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def check_view_output(path: str, overwrite: bool, inputs: Sequence[str]) -> None:
    if suffix_of(path) not in _WRITERS:
        raise UsageError(f"{path}: is not a kind of view; end the name in one of {', '.join(_WRITERS)}")
    check_output(path, overwrite, inputs)


def write_view(scenes: Sequence[Scene], path: str, overwrite: bool) -> Warnings:
    """Only a picture takes two scenes here."""
    scene, is_pair = scenes[0], len(scenes) == 2
    writer = importlib.import_module(
        f"voxcli.view.{'pair_picture' if is_pair else _WRITERS[suffix_of(path)]}"
    )
    with atomic_write(path, overwrite) as file:
        writer.write(scenes if is_pair else scene, file)
    return writer.precision_warnings(scene, path) if suffix_of(path) == ".ply" else ()
