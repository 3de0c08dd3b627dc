"""Finding a dataset's point cloud files from folders, globs and file lists."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from voxcli.batch import storage
from voxcli.batch.manifest import NAME, open_manifest
from voxcli.batch.storage import Stamp
from voxcli.errors import DataError, UsageError
from voxcli.io.formats import BAG_SUFFIXES, bag_parts
from voxcli.io.source import standard_input, unreadable
from voxcli.settings.values import Settings
from voxcli.sources.folders import clouds_among, files_in, is_by_product
from voxcli.sources.layouts import recognition as layouts
from voxcli.sources.samples import Samples, find_samples
from voxcli.sources.scans import Scan
from voxcli.sources.selection import FileLookup
from voxcli.warning import DataWarning


class Dataset(NamedTuple):
    inputs: list[str]  # absolute paths or URLs, sorted
    warnings: list[DataWarning]
    stamps: Mapping[str, Stamp | None]  # of the inputs and of every remote file listed: lookups are slow
    depth: int  # the number of leading path components that all inputs share
    folders: Collection[str] = ()  # the inputs that are folders: scenes, and ROS 2 bags

    def stem(self, scan: Scan) -> str:
        """The scan's place in the dataset's tree, with / between folders and no suffix."""
        folder, _, name = scan.path.replace(os.sep, "/").rpartition("/")
        stem = _below(folder, self.depth) + name
        head, dot, suffix = stem.rpartition(".")
        if dot and "/" not in suffix and scan.path not in self.folders:
            stem = head[:-5] if head[-5:].lower() == ".copc" else head
        return stem if scan.frame is None else f"{stem}/{scan.frame:06}"

    def samples(self, settings: Settings, every: int = 1) -> Samples:
        """A sample for every `every`-th scan."""
        listing = functools.cache(_label_files_in)
        velodynes = {os.path.dirname(file) for file in self.inputs if "/velodyne/" in file and "://" in file}

        def is_file(path: str) -> bool:
            folder, _, name = path.rpartition(os.sep)
            if not storage.is_url(path):
                return os.path.isfile(path) if (names := listing(folder)) is None else name in names
            # Listing only velodyne/ does not cover labels/, so a label file there has to be looked up.
            unseen = folder.endswith("/labels") and folder.removesuffix("labels") + "velodyne" in velodynes
            return path in self.stamps or (unseen and storage.stamp(path) is not None)

        def may_hold_labels(folder: str) -> bool:
            return storage.is_url(folder) or listing(folder.removesuffix(os.sep)) != set()

        known = FileLookup(is_file, self.folders.__contains__, may_hold_labels)
        return find_samples(self.inputs, settings, per_scan=True, every=every, storage=known)


def _label_files_in(folder: str) -> set[str] | None:
    """The names of the `.label` files in `folder`, or None if listing it is not permitted.

    One listing replaces a lookup for each scan.
    """
    try:
        return {name for name in os.listdir(folder or os.sep) if name.endswith(".label")}
    except OSError as error:
        return None if isinstance(error, PermissionError) else set()


def read_list(path: str) -> list[str]:
    """The paths listed in a `--files-from` file.

    A relative path is looked up in the working folder first, and then in the list's own folder.
    """
    try:
        with open(
            standard_input().fileno() if path == "-" else path, encoding="utf-8-sig", errors="surrogateescape"
        ) as file:
            lines = [line.strip() for line in file]
    except OSError as error:
        raise unreadable(path, error) from error
    names = [re.sub(r'^"(.*)"$', r"\1", line) for line in lines if line and not line.startswith("#")]
    beside = [os.path.join(os.path.dirname(path), name) for name in names]
    return [
        near if not os.path.exists(name) and os.path.exists(near) else name
        for name, near in zip(names, beside, strict=True)
    ]


def find_inputs(
    arguments: Sequence[str], output: str | None = None, is_output: Callable[[str], bool] = lambda _: False
) -> Dataset:
    """The clouds that `arguments` name, sorted.

    Searches leave out the folder `output` unless they start inside it, and known outputs in any case.
    """
    if not arguments:
        raise UsageError("there is no input; give a folder, a glob, files or --files-from")
    if "-" in arguments:
        raise UsageError(
            "standard input cannot be one of many clouds; use --files-from - for a list of names"
        )
    found: set[str] = set()
    roots: set[str] = set()
    neighbours: dict[str, Stamp] = {}
    passed_over: list[str] = []
    left_out: list[str] = []
    folders: set[str] = set()
    for argument in arguments:
        root, files, searched = _expand(storage.absolute(argument), output, neighbours)
        if searched:
            earlier = _other_batches(files, root)
            files = [file for file in files if not is_output(file) and not is_by_product(file)]
            if searched == "folder":
                files, scenes = layouts.scans_among(files)
                clouds = clouds_among([file for file in files if file not in earlier], passed_over)
                left_out += earlier if clouds or scenes else ()
                files, bags = _whole_bags(clouds if clouds or scenes else clouds_among(files, passed_over))
                files += [*scenes, *bags]
                folders.update(scenes, bags)
                root = os.path.dirname(root) if root in files else root
            if not files:
                raise DataError(
                    f"{argument}: holds no point cloud; check the path, or name the files with a glob"
                )
        found.update(files)
        roots.add(root)
    inputs = sorted(found)
    stamps = {**neighbours, **{file: storage.stamp(file) for file in inputs if file not in neighbours}}
    warnings = []
    if passed_over:
        cause = f"passed over {len(passed_over):,} .txt files beside other clouds, such as {min(passed_over)}"
        warnings.append(DataWarning("passed-over", cause, "if they are clouds, name them with a glob"))
    if left_out:
        cause = f"passed over the outputs of other batches, such as {min(left_out)}"
        warnings.append(DataWarning("passed-over", cause, "to take them, name them"))
    on_disk_only = folders | {file for file in found if file.endswith(BAG_SUFFIXES)}
    if remote := list(filter(storage.is_url, on_disk_only)):
        raise UsageError(f"{min(remote)}: bags and scenes are read from a disk only; copy it to one")
    return Dataset(inputs, warnings, stamps, _shared_depth(roots), folders)


def _other_batches(files: Sequence[str], root: str) -> set[str]:
    """The output files that are recorded by manifests in subfolders of `root`."""
    made: set[str] = set()
    for folder in (os.path.dirname(file) for file in files if file.endswith(NAME)):
        with contextlib.suppress(DataError):  # somebody else's manifest
            made.update(
                storage.join(folder, name)
                for name in (open_manifest(folder).read() if folder != root else ())
            )
    return made


def _whole_bags(files: list[str]) -> tuple[list[str], Collection[str]]:
    """Returns `files` without the storage files of ROS 2 bags, and the folders of those bags."""
    parts = {os.path.dirname(file) for file in files if file.endswith(BAG_SUFFIXES)}
    bags = {folder: bag_parts(os.listdir(folder)) for folder in parts if not storage.is_url(folder)}
    bags = {folder: names for folder, names in bags.items() if names}
    if bags:
        files = [
            file for file in files if not (os.path.dirname(file) in bags and file.endswith(BAG_SUFFIXES[2:]))
        ]
    return files, bags


def _expand(
    location: str, output: str | None, neighbours: dict[str, Stamp]
) -> tuple[str, list[str], str | None]:
    """Expand a path, folder or glob into files.

    Returns the root of the tree that the output mirrors, the files, and the kind of search: "folder", "glob",
    or None for a single file.
    """
    remote, fixed = storage.is_url(location), os.path.dirname(re.split(r"[*?[]", location)[0])
    if remote:
        listed = storage.list_remote(location)
        neighbours.update(listed)
        is_file, is_folder = location in listed, bool(listed) and location not in listed
    else:
        is_file, is_folder = os.path.isfile(location), os.path.isdir(location)
    if is_folder:
        files = _visible(list(listed), location, output) if remote else list(files_in(location, True, output))
        return location, files, "folder"
    if is_file or not re.search(r"[*?[]", location):
        return os.path.dirname(location), [location], None
    if remote:
        with storage.remote(location) as (system, pattern):
            details = system.glob(pattern, detail=True)
        start = location.removesuffix(pattern)
        matches = {
            start + name: storage.remote_stamp(entry)
            for name, entry in details.items()
            if entry["type"] == "file"
        }
        neighbours.update(matches)
        return fixed, _visible(list(matches), fixed, output), "glob"
    # Folders that exist are taken literally, whatever brackets their names hold.
    fixed = location
    while not os.path.isdir(fixed):
        fixed = os.path.dirname(fixed)
    files = []
    for match in glob.glob(glob.escape(fixed) + location.removeprefix(fixed), recursive=True):
        files += clouds_among(list(files_in(match, True, output))) if os.path.isdir(match) else [match]
    return fixed, _visible(files, fixed, output), "glob"


def _visible(files: list[str], root: str, output: str | None) -> list[str]:
    """Returns `files` without hidden ones, and without those in an output folder below `root`."""
    depth = len(_parts(root))
    fenced = _parts(output) if output is not None and len(_parts(output)) > depth else None
    return [
        file
        for file, parts in zip(files, map(_parts, files), strict=True)
        if not any(part.startswith(".") for part in parts[depth:])
        and not (fenced and parts[: len(fenced)] == fenced)
    ]


def _parts(location: str) -> list[str]:
    return list(filter(None, location.replace(os.sep, "/").split("/")))


@functools.lru_cache(maxsize=64)
def _below(folder: str, depth: int) -> str:
    """The folder without its first `depth` components, and with a / after each of the rest."""
    return "".join(f"{part}/" for part in _parts(folder)[depth:])


def _shared_depth(roots: Collection[str]) -> int:
    depth = 0
    for level in zip(*map(_parts, roots), strict=False):
        if len(set(level)) > 1:
            break
        depth += 1
    if not depth and any(map(storage.is_url, roots)):
        raise UsageError("the inputs are in different kinds of storage; run one batch for each")
    return depth
