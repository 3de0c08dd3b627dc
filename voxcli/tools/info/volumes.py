"""What the headers of the `.binvox`, `.vox` and `.vti` files that voxcli writes say."""

from __future__ import annotations

import re
import struct
from typing import Any

import numpy as np

from voxcli.errors import DataError
from voxcli.io.formats import suffix_of
from voxcli.tools.info.ranges import extent_facts

_HEADERS = {
    "binvox": rb"#binvox \d\s+dim (?P<cells>.+)\s+translate (?P<corner>.+)\s+scale (?P<side>.+)\s+data",
    "vox": rb"(?s)VOX .*?SIZE.{8}(?P<packed_cells>.{12})",
    "vti": rb'(?s).*?WholeExtent="(?P<extent>.+?)" Origin="(?P<corner>.+?)" Spacing="(?P<size>.+?)"',
}


def volume_facts(path: str) -> dict[str, Any]:
    with open(path, "rb") as file:
        header = re.match(_HEADERS[suffix := suffix_of(path)], file.read(1024))
    try:
        if header is None:
            raise ValueError(path)
        if suffix == "vox":  # which has neither a place nor a size
            return {"format": suffix, "cells": list(struct.unpack("<3i", header["packed_cells"]))}
        said = {name: np.array(text.split(), float) for name, text in header.groupdict().items()}
        first, last = said["extent"].reshape(3, 2).T if suffix == "vti" else (0, said["cells"])
        size = said["size"] if suffix == "vti" else said["side"] / last
        bounds = [(said["corner"] + cells * size).tolist() for cells in (first, last)]
    except ValueError:
        raise DataError(
            f"{path}: is damaged, or not a .{suffix} as voxcli writes it; make it again"
        ) from None
    cells = (last - first).astype(int).tolist()
    return {"format": suffix, "cells": cells, "voxel_size": size.tolist(), **extent_facts(bounds)}
