"""Changes that forks make in a loader's code, with no key. They show if the config is still in its checkout.

The code is only searched as text. What is found leads to a refusal, and never changes the arrays.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from voxcli.settings.config import MAX_BYTES
from voxcli.settings.frameworks.loader_keys import Doubt
from voxcli.settings.frameworks.openpcdet_model import masks_height

_TANH_OF_TWO = re.compile(r"^[^#\n]*tanh\(\w+\[:, ?3:5\]", re.MULTILINE)
_KEY_SCAN_CLEARED = re.compile(r"^[^#\n]*remove_ego_points\(points, ?center_radius=1\.5", re.MULTILINE)


def checkout_doubts(path: Path, data: dict[str, Any]) -> list[Doubt] | None:
    """None if there is no code to go by. `data` is the dataset's part of the config at `path`."""
    folders = (folder.parent for folder in path.absolute().parents if folder.name == "tools")
    if (checkout := next(folders, None)) is None:
        return None
    datasets, doubts = checkout / "pcdet" / "datasets", []
    name = str(data.get("DATASET")).removesuffix("Dataset").lower()
    loader, processor = datasets / name / f"{name}_dataset.py", datasets / "processor" / "data_processor.py"
    code = _text(loader)
    if name == "waymo" and data.get("POINTS_TANH_DIM") != [3, 4] and _TANH_OF_TWO.search(code):
        cause = f"{loader} takes the tanh of the intensity and the elongation, which the config does not say"
        doubts.append(
            Doubt(None, cause, "set POINTS_TANH_DIM: [3, 4] in DATA_CONFIG for that loader's arrays")
        )
    if name in ("nuscenes", "lyft") and _KEY_SCAN_CLEARED.search(code):
        cause = (
            f"{loader} drops the key scan's points near the sensor, and voxcli keeps them as OpenPCDet does"
        )
        doubts.append(Doubt(None, cause, "prepare the points with that loader, and leave --model-input out"))
    if (
        masks_height(data.get("DATA_PROCESSOR") or [])
        and (steps := _text(processor))
        and "MASK_Z" not in steps
    ):
        cause = f"voxcli would apply MASK_Z as DSVT does, but {processor} does not read it"
        doubts.append(Doubt(None, cause, "remove the key for that loader's arrays"))
    return doubts if doubts or code else None


def _text(path: Path) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(MAX_BYTES)
    except OSError:  # a folder of configs needs no code beside it
        return ""
