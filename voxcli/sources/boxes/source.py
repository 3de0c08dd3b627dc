"""Finding a scan's bounding boxes, for `--boxes`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from voxcli.boxes import Boxes
from voxcli.errors import DataError, UsageError
from voxcli.settings.unused import without_warning
from voxcli.settings.values import Settings
from voxcli.sources.boxes import files
from voxcli.sources.infos import open_infos
from voxcli.sources.layouts.recognition import existing
from voxcli.sources.scans import Scan

_ANNOTATIONS = "annotations.feather"


class BoxSource(NamedTuple):
    given: str  # a file, a folder or auto
    infos: str | None = None
    calibration: str | None = None  # a file or a folder, for KITTI's boxes
    held: Boxes | None = None  # if a program gave an array

    @classmethod
    def of(cls, given: Any, flags: Mapping[str, Any]) -> BoxSource:
        if not isinstance(given, str):
            return cls("the boxes", held=files.of_array("the boxes", given))
        if given != "auto" and not os.path.exists(given):
            raise UsageError(f"{given}: does not exist; give --boxes a file, a folder or auto")
        camera = flags.get("camera_view")
        return cls(
            given, flags.get("infos") if given == "auto" else None, None if camera == "auto" else camera
        )

    def other_flags(self, flags: Mapping[str, Any]) -> dict[str, Any]:
        """Without `--infos`, if that is only for the boxes."""
        return {**flags, "infos": None} if self.infos and not flags.get("model_input") else dict(flags)

    def without_idle_warning(self, settings: Settings) -> Settings:
        """`--infos` is used, even if the model merges no sweeps."""
        return without_warning(settings, "infos") if self.infos else settings

    def check_scans(self, scans: Sequence[Scan]) -> None:
        """Two scans must not take one file's boxes."""
        if self.held is not None and len(scans) > 1:
            raise UsageError("one array of boxes cannot follow several scans; give --boxes a folder, or auto")
        owners: dict[str, str] = {}
        for scan in scans if self.infos is None else ():
            with contextlib.suppress(DataError):  # which will fail that scan alone
                file = self._file_of(scan)
                if not file.lower().endswith(".feather") and owners.setdefault(file, scan.name) != scan.name:
                    raise UsageError(
                        f"{file}: would give the boxes of both {owners[file]} and {scan.name}; give "
                        "--boxes auto, or a folder with a file named after each scan"
                    )

    def listed(self, scans: Sequence[Scan]) -> list[bool]:
        """Infos are of one split, and a folder may hold several."""
        return [self.infos is None or open_infos(self.infos).lists(scan.path) for scan in scans]

    def read(self, scan: Scan) -> Boxes:
        if self.held is not None:
            return self.held
        if self.infos is not None:
            from voxcli.sources.boxes.infos import listed_boxes

            return listed_boxes(self.infos, scan.path)
        return files.read(self._file_of(scan), scan.path, self.calibration)

    def _file_of(self, scan: Scan) -> str:
        if os.path.isfile(self.given) and self.given != "auto":
            return self.given
        name = os.path.basename(scan.path)
        stems = dict.fromkeys([os.path.splitext(name)[0], name.partition(".")[0]])
        own = [f"{stem}{suffix}" for stem in stems for suffix in (".txt", ".npy", ".csv")]
        if self.given == "auto":
            root = os.path.normpath(os.path.join(os.path.dirname(scan.path), ".."))
            places = [os.path.join(root, folder, own[0]) for folder in ("label_2", "labels")]
            places.append(os.path.normpath(os.path.join(root, "..", _ANNOTATIONS)))
        else:
            places = [os.path.join(self.given, one) for one in (*own, _ANNOTATIONS)]
        if scan.frame is None and (found := existing("", *places)):
            return found
        raise DataError(
            f"{scan.name}: has no file of boxes, such as {places[0]}; give --boxes its file or its folder, "
            "or auto with --infos"
        )
