"""`accelerate`: faster array work beneath a framework's own dataset, for the same samples.

Each framework's module lists its steps. `steps.py` runs a step's own code over faster helpers, but only if
`known_code.py` shows it to be the code that the helpers were proved against.
"""

from __future__ import annotations

import importlib
import logging
from typing import Any, TypeVar

from voxcli.errors import UsageError

Dataset = TypeVar("Dataset")

# By the attribute that holds a dataset's steps.
_FRAMEWORKS = {"data_processor": "openpcdet", "pipeline": "mmdetection3d", "transform": "pointcept"}


def accelerate(dataset: Dataset) -> Dataset:
    """Speed up a dataset of OpenPCDet, MMDetection3D or Pointcept in place, and return it.

    The same seeds give the same samples, bit for bit. `dataset.voxcli_steps` then says of each step whether
    it was replaced, or why not.

    Args:
        dataset: The dataset itself, before its loader starts any workers.
    """
    if not (outcomes := _outcomes(dataset)):
        raise UsageError(
            f"{type(dataset).__name__} is not a dataset of OpenPCDet, MMDetection3D or Pointcept that has "
            "steps; pass the dataset itself, and not its loader or its config"
        )
    vars(dataset)["voxcli_steps"] = outcomes
    from voxcli.compat.acceleration.steps import NOTHING_FASTER, REPLACED

    logger = logging.getLogger("voxcli")
    for step, outcome in outcomes.items():
        level = logging.INFO if outcome in (REPLACED, NOTHING_FASTER) else logging.WARNING
        logger.log(level, "voxcli: %s: %s", step, outcome)
    return dataset


def _outcomes(dataset: Any) -> dict[str, str]:
    """A wrapper that repeats, balances or joins datasets has its steps in them."""
    members = getattr(dataset, "__dict__", {})
    if "voxcli_steps" in members:
        return dict(members["voxcli_steps"])
    for attribute, framework in _FRAMEWORKS.items():
        if hasattr(
            members.get(attribute), "data_processor_queue" if framework == "openpcdet" else "transforms"
        ):
            module = importlib.import_module(f"{__package__}.{framework}")
            members["voxcli_steps"] = _numbered(list(module.replace_steps(dataset)))
            return dict(members["voxcli_steps"])
    if "dataset" in members:
        return _outcomes(members["dataset"])
    parts = enumerate(members.get("datasets", ()))
    return {f"{place}: {step}": text for place, part in parts for step, text in _outcomes(part).items()}


def _numbered(outcomes: list[tuple[str, str]]) -> dict[str, str]:
    """A step may occur several times."""
    found = {}
    for place, (step, outcome) in enumerate(outcomes):
        earlier = sum(other == step for other, _ in outcomes[:place])
        found[f"{step} ({earlier + 1})" if earlier else step] = outcome
    return found
