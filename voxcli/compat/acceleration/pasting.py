"""Which points lie under pasted boxes, by a framework's own rule."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.boxes import first_boxes

# Says for each of some points whether any box holds it.
Rule = Callable[[NDArray[Any]], NDArray[np.bool_]]

_CLOSE = 0.015  # metres from a face. OpenPCDet's rule moves the faces by 0.01


def under_boxes(points: NDArray[Any], boxes: NDArray[Any], rule: Rule) -> NDArray[np.bool_]:
    """The rule, which tests each point against each box, gets only the points that are close to a face."""
    rows = boxes[:, :7].astype(np.float64)
    with np.errstate(all="ignore"):
        if not (np.isfinite(points.sum()) and (np.abs(rows) < 1e6).all() and (rows[:, 3:6] > 0).all()):
            return rule(points)
    # A rule that finds its faces from float32 corners errs more for a thin box that is far away.
    thinness = rows[:, 3:6].max(axis=1) / rows[:, 3:6].min(axis=1)
    change = np.zeros_like(rows)
    change[:, 3:6] = 2 * (_CLOSE + 1e-6 * np.abs(rows[:, :6]).max(axis=1) * thinness)[:, None]
    under = first_boxes(points, rows + change) >= 0
    near = np.flatnonzero(under)
    close = near[first_boxes(points.take(near, 0), rows - change) < 0]
    if len(close):
        under[close] = rule(points.take(close, 0))
    return under


def trial_scene() -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Points that crowd in and around some boxes. It leaves NumPy's global random state alone."""
    random = np.random.default_rng(0)
    boxes = random.uniform((-1, -1, -1, 0.3, 0.3, 0.3, -4), (1, 1, 1, 1.5, 1.5, 1.5, 4), (4, 7))
    return random.uniform(-2, 2, (60_000, 4)).astype(np.float32), boxes.astype(np.float32)
