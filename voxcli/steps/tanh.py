"""The Waymo loaders' squashing of intensity and elongation."""

from __future__ import annotations

import numpy as np

from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.support.arrays import cast, on_device_of, on_host


def apply(chunk: Chunk, names: tuple[str, ...], request: Request) -> Chunk:
    """Apply tanh with NumPy, as the frameworks do. The last bit depends on the processor, as theirs does."""
    columns = {chunk.cloud.resolve(name): cast(chunk.cloud[name], np.float32) for name in names}
    return chunk.with_fields(
        {name: on_device_of(values, np.tanh(on_host(values))) for name, values in columns.items()}
    )
