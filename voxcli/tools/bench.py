"""Timing the backends against each other on one cloud."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxcli import backends
from voxcli.backends.registry import ON_DEVICES
from voxcli.cloud import Cloud, as_cloud
from voxcli.errors import BackendError, UsageError
from voxcli.operations.voxelize.assembly import voxelize_chunks
from voxcli.request import Request
from voxcli.steps.base import Chunk
from voxcli.support.timing import UNTIMED, Timer
from voxcli.tools.comparison import differences
from voxcli.tools.conformance import reorders_sums

# How far sums that were added in another order may be apart, absolute plus relative.
_REORDERED_SUM_TOLERANCE = 1e-4


def simulated_scan() -> Cloud:
    """120,000 returns of a 64-beam lidar from flat ground and a wavy wall."""
    down, around = np.meshgrid(
        np.radians(np.linspace(-2, 24, 64)), np.linspace(-np.pi, np.pi, 1875), indexing="ij"
    )
    reach = np.minimum(1.73 / np.tan(np.maximum(down, 1e-3)), 30 + 15 * np.sin(5 * around))
    intensity = np.random.RandomState(0).rand(*down.shape)
    columns = (reach * np.cos(around), reach * np.sin(around), -reach * np.tan(down), intensity)
    cloud = as_cloud(np.stack(columns, axis=-1).reshape(-1, 4).round(3).astype(np.float32))
    return dataclasses.replace(cloud, source="a simulated scan")


def time_backends(chunks: Sequence[Chunk], request: Request, repeats: int) -> dict[str, Any]:
    """Median seconds of the request's backend, or of all that can run here, and of NumPy's.

    Each first has a warm-up, whose result is checked.
    """
    is_named = request.backend != "auto"
    names = dict.fromkeys([request.backend, "numpy"] if is_named else backends.names())
    expected = voxelize_chunks(chunks, request, backends.shared("numpy"), UNTIMED)
    rows: dict[str, dict[str, Any]] = {}
    ready = {}
    for name in names:
        backend, takes_device = None, name == request.backend or name not in ("numpy", "cpu")
        try:
            backend = backends.create(name, request.device if takes_device else None)
            result = voxelize_chunks(chunks, request, backend, UNTIMED)
        except (BackendError, UsageError) as error:
            if is_named:
                raise
            # Most machines lack most devices. Why one that was asked for is lacking, torch's row says.
            is_broken = backend is not None or not isinstance(error.__cause__, ModuleNotFoundError | None)
            is_absent = name in ON_DEVICES and not is_broken and not (request.device and name == "torch")
            rows[name] = {"available": False, "absent": is_absent, "reason": str(error)}
        else:
            ready[name] = backend
            tolerance = _REORDERED_SUM_TOLERANCE if reorders_sums(backend) else 0
            rows[name] = {
                "available": True,
                "device": backend.device,
                "exact": not differences(expected, result),
                "agrees": not differences(expected, result, tolerance),
            }
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in ready}
    for _ in range(repeats):
        for name, backend in ready.items():  # in turns, so that noise hits all alike
            timer = Timer()
            voxelize_chunks(chunks, request, backend, timer)
            samples[name].append(timer.seconds())
    for name, runs in samples.items():
        rows[name]["seconds"] = {stage: statistics.median(run[stage] for run in runs) for stage in runs[0]}
        rows[name]["spread"] = [extreme(run["total"] for run in runs) for extreme in (min, max)]
    for name in samples:
        rows[name]["speedup"] = rows["numpy"]["seconds"]["total"] / rows[name]["seconds"]["total"]
    return {
        "input": chunks[0].cloud.source,
        "points": expected.record.points,
        "voxels": len(expected),
        "grid": expected.meta["grid"],
        "repeats": repeats,
        "backends": [{"name": name, **row} for name, row in rows.items()],
        "warnings": list(expected.notices),
    }
