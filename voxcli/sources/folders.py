"""Listing a folder, and telling the clouds in it from the other files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from voxcli.errors import DataError
from voxcli.io.formats import BAG_SUFFIXES, FORMATS, LAS_SUFFIXES

_CLOUD_SUFFIXES = (*(f".{name}" for name in FORMATS if name != "txt"), *BAG_SUFFIXES)
SIDE_FILES = ("_lidarseg.bin", ".label", ".point_to_voxel.npy", ".source_rows.npy")  # a value for each point
_MANIFEST = "manifest.jsonl"
_BY_PRODUCTS = (*SIDE_FILES, _MANIFEST)


def files_in(folder: str, below: bool = False, without: str | None = None) -> Iterator[str]:
    """The files that are not hidden. With `below`, also those in its subfolders, but for the one `without`.

    Links are followed, since datasets are often assembled with them.
    """
    return _files_in(folder, below, without and os.path.realpath(without), frozenset())


def _files_in(folder: str, below: bool, without: str | None, above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above or (above and real == without):
        return
    try:
        entries = [entry for entry in os.scandir(folder or os.curdir) if not entry.name.startswith(".")]
    except OSError as error:
        raise DataError(f"{folder}: cannot be listed ({error.strerror}); check its permissions") from error
    for entry in entries:
        try:
            is_folder = entry.is_dir()
        except OSError:  # a link loop: report it later, when that one file is read
            is_folder = False
        if not is_folder:
            yield entry.path if folder else entry.name
        elif below:
            yield from _files_in(entry.path, below, without, above | {real})


def las_files_in(folder: str) -> list[str]:
    """Those in and below it, sorted, but for the outputs of batches. Empty if it has other clouds itself."""
    if any(
        file.lower().endswith(_CLOUD_SUFFIXES)
        and not (file.lower().endswith(LAS_SUFFIXES) or is_by_product(file))
        for file in files_in(folder)
    ):
        return []
    files = list(files_in(folder, below=True))
    batches = {file.removesuffix(_MANIFEST) for file in files if os.path.basename(file) == _MANIFEST}
    others = tuple(batches - {os.path.join(folder, "")})
    return sorted(
        file for file in files if file.lower().endswith(LAS_SUFFIXES) and not file.startswith(others)
    )


def is_by_product(file: str) -> bool:
    """Whether `file` holds labels or voxcli's own output. Some such files have a point cloud's suffix."""
    if file.endswith(_BY_PRODUCTS):
        return True
    if file[-4:].lower() != ".npz" or "://" in file:
        return False
    from voxcli.io.npz import is_result

    return is_result(file)


def clouds_among(files: Sequence[str], passed_over: list[str] | None = None) -> list[str]:
    """The files that have a point cloud's suffix. `.txt` files count only if there are no others.

    Datasets keep calibration, poses and boxes in `.txt` files, which could be mistaken for clouds. Those that
    are skipped are added to `passed_over`. The `.bin` in which a `.gltf` keeps its vertices is no cloud.
    """
    clouds = [file for file in files if file.lower().endswith(_CLOUD_SUFFIXES)]
    if scenes := [file for file in clouds if file[-5:].lower() == ".gltf"]:
        from voxcli.io.meshes.side_files import files_named_by

        buffers = {buffer for scene in scenes for buffer in files_named_by(scene)}
        buffers |= {
            os.path.abspath(f"{scene[:-5]}.bin") for scene in scenes
        }  # also of one that cannot be opened
        clouds = [file for file in clouds if os.path.abspath(file) not in buffers]
    texts = [file for file in files if file[-4:].lower() == ".txt"]
    if clouds and passed_over is not None:
        passed_over += texts
    return clouds or texts
