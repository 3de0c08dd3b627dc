"""A sample: the scans that go into one result."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from voxcli.errors import DataError
from voxcli.sources.scans import Scan
from voxcli.support.motion import IDENTITY, relative
from voxcli.support.words import some_of
from voxcli.warning import DataWarning, Warnings

# `--drop-moving` compares a scan with those that are so many places before and after it.
NEIGHBOUR_STEPS = (1, 2, 3, 4, 6, 9, 14, 21)


class Sample(NamedTuple):
    """Nothing has been read yet. In a window, or with a model's sweeps, the key scan comes first."""

    scans: tuple[Scan, ...]
    labels: Any = None  # for scans with none of their own: a field, one file for all, or an array
    is_window: bool = False  # the scans are merged in the key scan's frame, not in the world's
    files: tuple[str, ...] = ()  # that gave the scans their times and poses
    warnings: Warnings = ()
    trajectory: Mapping[str, Any] | None = None  # the report's facts about its recording's poses
    nearby_scans: tuple[Scan, ...] = ()  # the scans and those around them, in order, for `corrections.py`
    trail: NDArray[Any] | None = None  # its recording's

    @property
    def name(self) -> str:
        return self.scans[0].name

    def check(self) -> None:
        """Raises the first fault that any of the scans has."""
        for scan in self.scans:
            if scan.fault:
                raise DataError(scan.fault)

    def as_map(self, source: str) -> Sample:
        """Without the scans that have no pose or that a bag has lost, unless that leaves none."""
        kept = tuple(scan for scan in self.scans if scan.lacks is None)
        if len(kept) == len(self.scans):
            return self
        unposed = [scan for scan in self.scans if scan.lacks == "pose"]
        if not kept:
            first = (unposed or self.scans)[0]
            raise DataError(f"{first.fault}; no scan of {source} has a pose" if unposed else first.fault)
        warnings = [
            DataWarning("lost-scans", f"the map goes on without what is lost: {scan.fault}")
            for scan in self.scans
            if scan.lacks == "points"
        ][:1]
        if unposed and (why := unposed[0].no_pose):
            names = some_of([os.path.basename(scan.name) for scan in unposed])
            cause = (
                f"{len(unposed):,} of {len(self.scans):,} scans {'has' if len(unposed) == 1 else 'have'} no "
                f"pose, so the map leaves out {names} ({unposed[0].name}: {why.cause})"
            )
            warnings.append(DataWarning("scans-left-out", cause, source=source))
        files = (*self.files, *(scan.path for scan in unposed))
        return self._replace(scans=kept, files=files, warnings=tuple(warnings))

    def placed(self) -> list[Scan]:
        """The scans, each with the steps that move it into the result's frame.

        This is left until they are read, because a batch of long windows would take long to plan otherwise.
        """
        self.check()
        if not self.is_window:
            return [scan.with_options(pose=scan.pose) if scan.pose else scan for scan in self.scans]
        key, timed = self.scans[0], all(scan.time is not None for scan in self.scans)
        return [
            scan.with_options(
                pose=relative(key.pose, scan.pose) if place and key.pose and scan.pose else IDENTITY,
                time_lag=((key.time or 0) - (scan.time or 0)) / 1e9 if timed else None,
            )
            for place, scan in enumerate(self.scans)
        ]

    def files_read(self) -> list[str]:
        """No output may be written over any of these."""
        own = (path for scan in self.scans for path in (scan.path, scan.labels, *scan.files) if path)
        return [*own, *self.files, *([self.labels] if isinstance(self.labels, str) else ())]
