"""A stamp for each sample, which changes when any file behind the sample does.

Manifests hold these stamps. If their form changed, every batch that a release had made would be done again.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Sequence

from voxcli.batch import storage
from voxcli.batch.dataset import Dataset
from voxcli.batch.storage import Stamp
from voxcli.io.formats import NAME_OTHER_FILES
from voxcli.settings.values import Settings
from voxcli.sources.sample import Sample
from voxcli.sources.scans import Scan
from voxcli.sources.selection import opens_every_folder

_TILE_MARK = "+tiles:"


class SampleStamps:
    def __init__(self, dataset: Dataset, settings: Settings, every: int) -> None:
        self._known = dataset.stamps
        self._ask = functools.cache(storage.stamp)
        self._all_are_recordings = opens_every_folder(settings, every)
        self._side_files = [
            storage.stamp(path) for name, path in settings.side_files.items() if name != "config"
        ]
        self._has_thinned_nearby_scans = settings.request.drop_moving and settings.request.frames is not None
        self._in_windows: dict[str, str] = {}  # each scan's digest, since windows share their scans

    def of(self, sample: Sample) -> Stamp | None:
        """None if its key scan is missing. A stamp starts with a size, by which the work is shared out."""
        key = sample.scans[0]
        stamp = self._of_file(key.path) if key.frame is None else "0:frame"
        if stamp is None:
            return None
        if self._all_are_recordings or key.reader or key.path.endswith(".feather"):
            stamp += f"+{self._of_recording(sample)}"
        others = self._side_files
        if len(sample.scans) == 1 and key.labels and key.labels.endswith(".label"):
            others = [self._known.get(key.labels) or storage.stamp(key.labels), *others]
        if key.path.lower().endswith(NAME_OTHER_FILES):
            from voxcli.io.meshes.side_files import files_named_by

            others = [*map(self._ask, files_named_by(key.path)), *others]
        return storage.joint_stamp([stamp, *others]) if others else stamp

    def _of_file(self, path: str) -> Stamp | None:
        return self._known.get(path) or self._ask(path)

    def _of_recording(self, sample: Sample) -> str:
        if not sample.is_window:
            parts = [self._of_scans(sample.scans, with_labels=sample.scans[0].reader is not None)]
        else:
            for scan in sample.scans:
                if scan.name not in self._in_windows:
                    self._in_windows[scan.name] = self._of_scans([scan], with_labels=True)
            parts = [self._in_windows[scan.name] for scan in sample.scans]
        # A bag's neighbours have no files of their own.
        if self._has_thinned_nearby_scans and sample.scans[0].frame is not None:
            parts.append(repr([scan.frame for scan in sample.nearby_scans]))
        return _digest([list(map(self._of_file, sample.files)), parts])

    def _of_scans(self, scans: Sequence[Scan], with_labels: bool) -> str:
        files = [
            file for scan in scans for file in (scan.path, with_labels and scan.labels, *scan.files) if file
        ]
        facts: list[object] = [(scan.frame, scan.time, scan.pose, scan.options, scan.fault) for scan in scans]
        facts += [scan.sensor for scan in scans if scan.sensor]
        return _digest([list(map(self._of_file, files)), facts])


def of_a_tile(own: Stamp, survey: object) -> Stamp:
    """`survey` is all that its output takes from the other tiles."""
    return f"{own}{_TILE_MARK}{_digest(survey)}"


def survey_mark(stamp: Stamp | None) -> str:
    """The part of a tile's stamp that stands for the other tiles. Any other stamp has none."""
    return (stamp or "").partition(_TILE_MARK)[2]


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
