"""Which recordings the inputs stand for, and which of their scans are to become samples."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from voxcli.cloud import Cloud
from voxcli.errors import DataError, UsageError
from voxcli.io.formats import BAG_SUFFIXES, is_las
from voxcli.io.reading import is_pipe
from voxcli.settings.unused import not_used
from voxcli.settings.values import Settings
from voxcli.sources.scans import Recording, Scan
from voxcli.sources.side_files import has_side_files
from voxcli.warning import DataWarning, VoxcliWarning

# A file, a folder or a bag, or points in memory.
Input = str | Cloud


class FileLookup(NamedTuple):
    """How to ask about a path. A batch has listed its folders already, and they may be remote."""

    is_file: Callable[[str], bool] = os.path.isfile
    is_folder: Callable[[str], bool] = os.path.isdir
    may_hold_labels: Callable[[str], bool] = lambda folder: True


DISK = FileLookup()
_OPENED_SUFFIXES = (*BAG_SUFFIXES, ".feather")
_ARGOVERSE_SWEEPS, _KITTI_SCANS = os.path.join("sensors", "lidar"), "velodyne"


class Selected(NamedTuple):
    """A recording, and the scans that were selected from it."""

    recording: Recording
    places: Sequence[int | None]  # of each sample's key scan; None stands for all the scans, joined
    from_folder: bool = False  # the user named the recording's folder


def select_joined(inputs: Sequence[Input], settings: Settings, warnings: list[VoxcliWarning]) -> Selected:
    """For one result: all the inputs joined, or the one scan that they and the options name."""
    request, first = settings.request, inputs[0]
    if las_files := _las_files(inputs, settings):
        from voxcli.sources.tiles.inputs import survey_of

        name = str(first) if len(inputs) == 1 else f"{first} and {len(inputs) - 1} more"
        if len(las_files) > 1 and (survey := survey_of(name, las_files, settings)):
            warnings += survey.warnings
            return Selected(survey, [None])
        if request.no_tiles or request.tiles or len(las_files) == 1:
            return Selected(Recording("", list(map(Scan, las_files))), [None])
    given = [
        Scan(f"cloud {place}", cloud=one) if isinstance(one, Cloud) else one
        for place, one in enumerate(inputs)
    ]
    from_folder = isinstance(first, str) and os.path.isdir(first)
    paths = [one for one in given if isinstance(one, str)]
    if request.is_for_recording or _need_opening(paths, DISK) or _are_of_one_drive(paths):
        from voxcli.sources.opening import recording_of
        from voxcli.sources.own_poses import has_own_poses
        from voxcli.sources.times import are_in_a_shells_order, in_recorded_order

        if len(paths) == len(given) > 1 and _goes_by_order(settings) and are_in_a_shells_order(paths):
            given = [*in_recorded_order(paths)]
        recording, place = recording_of(given, request)
        if (
            request.frames
            and len(inputs) == 1
            and place is None
            and not from_folder
            and recording.scans[0].frame is None
        ):
            warnings.append(not_used("frames", "the input is a single scan"))
        place = _key_place(recording, place, from_folder, settings)
        # With --drop-moving, scans in the world's frame may say themselves where the sensor was.
        may_place_themselves = bool(request.drop_moving)
        if (
            place is None
            and request.poses is None
            and has_own_poses(recording, from_folder, may_place_themselves)
        ):
            recording, _ = recording_of(given, request.replace(poses="auto"))
        warnings += recording.warnings
    else:
        if request.model_input and len(given) > 1:
            raise UsageError("a model takes one scan at a time; give one, or use voxcli batch")
        recording, place = Recording("", [Scan(one) if isinstance(one, str) else one for one in given]), None
    return Selected(recording, [place], from_folder)


def _las_files(inputs: Sequence[Input], settings: Settings) -> list[str]:
    """Those that the inputs stand for, if they are nothing else, and may be tiles."""
    files: list[str] = []
    for one in inputs if settings.may_take_tiles else ():
        if not isinstance(one, str):
            return []
        if os.path.isdir(one):
            from voxcli.sources.folders import las_files_in
            from voxcli.sources.layouts import recognition as layouts

            found = las_files_in(one)
            if found and (layouts.at(one) or layouts.around(one)):  # a map that was saved in a drive's folder
                return []
        else:
            found = [one] * (len(inputs) > 1 and is_las(one, settings.reading.format) and not is_pipe(one))
        if not found:
            return []
        files += found
    return files


def _goes_by_order(settings: Settings) -> bool:
    """Whether scans are chosen or compared by their places, and no labels are given in the inputs' order."""
    request, labels = settings.request, settings.labels
    by_places = request.frames or request.scan is not None or request.has_window or request.drop_moving
    return bool(by_places) and not (labels.files or labels.in_memory or os.path.isfile(labels.named or ""))


def _need_opening(paths: Sequence[str], storage: FileLookup) -> bool:
    """Whether reading them takes more than a format's reader. Argoverse's sweeps need their mounts."""
    if any(path.lower().endswith(_OPENED_SUFFIXES) or storage.is_folder(path) for path in paths):
        return True
    return bool(paths) and os.path.abspath(os.path.dirname(paths[0])).endswith(_ARGOVERSE_SWEEPS)


def _are_of_one_drive(paths: Sequence[str]) -> bool:
    if len(paths) < 2:
        return False
    folder, *others = set(map(os.path.dirname, paths))
    return not others and os.path.basename(os.path.abspath(folder)) == _KITTI_SCANS


def _key_place(recording: Recording, place: int | None, from_folder: bool, settings: Settings) -> int | None:
    """The place of the one scan that is meant, or None if all are to be joined."""
    request, (source, scans, layout, *_) = settings.request, recording
    if request.scan is not None:
        return recording.place_of(request.scan)
    if place is not None or len(scans) == 1:
        return place or 0
    if request.has_window:
        raise UsageError(
            f"{source}: a window is that of one scan; give --scan N, or use voxcli batch for all"
        )
    is_sequence = scans[0].frame is not None or (
        layout.is_sequence if layout else request.frames or request.drop_moving
    )
    if request.poses is None and from_folder and not is_sequence:
        raise DataError(f"{source}: is a folder; name a file, give --scan N or --poses, or use voxcli batch")
    if request.model_input and not request.is_for_recording:
        raise UsageError("a model takes one scan at a time; give one, or use voxcli batch")
    return None


def select_each(
    paths: list[str], settings: Settings, every: int, storage: FileLookup, warnings: list[VoxcliWarning]
) -> list[Selected]:
    """For a result from every `every`-th scan of each recording."""
    request = settings.request
    if settings.infos is not None and settings.sweeps is not None:
        paths = _key_frames(paths, settings.infos, storage, warnings)
    groups = _by_recording(paths, storage)
    if len(groups) > 1 and "poses" in settings.side_files:
        raise UsageError(
            f"{request.poses}: one file of poses cannot serve {len(groups)} recordings; "
            "give --poses auto, or run a batch for each"
        )
    selected: list[Selected] = []
    for group in groups:
        recording, place = Recording("", [Scan(path) for path in group]), None
        if opens_every_folder(settings, every) or _need_opening(group, storage):
            from voxcli.sources.opening import recording_of
            from voxcli.sources.times import in_recorded_order

            in_order = in_recorded_order(group)
            try:
                recording, place = recording_of(in_order, request)
            except DataError as error:
                if len(groups) == 1:
                    raise
                failed = Recording("", [Scan(path, fault=str(error)) for path in group])
                selected.append(Selected(failed, range(len(group))))
                continue
        warnings += recording.warnings
        places = range(0, len(recording.scans), every) if place is None else [place]
        selected.append(Selected(recording, places, storage.is_folder(group[0])))
    return selected


def opens_every_folder(settings: Settings, every: int) -> bool:
    """Whether even a folder of plain files is opened as a recording, to order and time its scans."""
    return settings.request.is_for_recording or has_side_files(settings) or every > 1


def _by_recording(paths: Sequence[str], storage: FileLookup) -> list[list[str]]:
    """A bag or a folder is a recording by itself, and so are the files that share a folder."""
    groups = collections.defaultdict[str, list[str]](list)
    for path in paths:
        alone = path.lower().endswith(BAG_SUFFIXES) or storage.is_folder(path)
        groups[path if alone else path[: path.rfind(os.sep) + 1]].append(path)
    return list(groups.values())


def _key_frames(
    paths: list[str], infos_path: str, storage: FileLookup, warnings: list[VoxcliWarning]
) -> list[str]:
    """A dataset's folder holds every split and the sweeps, and its infos the key frames of one split."""
    from voxcli.sources.infos import open_infos

    infos = open_infos(infos_path)
    listed = [path for path in paths if infos.lists(path) or storage.is_folder(path)]
    if not listed:
        raise DataError(f"{infos_path}: lists none of the {len(paths):,} inputs; give their split's infos")
    if others := len(paths) - len(listed):
        cause = f"passed over {others:,} scans that are not key frames of {infos_path}"
        warnings.append(DataWarning("passed-over", cause))
    return listed
