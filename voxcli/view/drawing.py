"""`voxcli.draw`."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from voxcli.errors import UsageError, VoxcliError
from voxcli.options.table import OPTIONS
from voxcli.options.values import FLAG
from voxcli.request import FIELDS
from voxcli.settings.keywords import check_names
from voxcli.sources.arguments import require_no_faces
from voxcli.support.arrays import on_host
from voxcli.support.words import printable
from voxcli.view.choices import OF_CLOUDS, OF_VIEWS
from voxcli.view.notebook import is_in_notebook, show_inline
from voxcli.view.showing import Host, show
from voxcli.warning import VoxcliWarning, warn_caller

if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Literal

    from numpy.typing import ArrayLike
    from typing_extensions import Unpack

    from voxcli.keywords import ClassNames, Drawable, DrawOptions, GridPart, Labels, Number, Path

_KINDS = {**{name: option.kind for name, option in OPTIONS.items() if name in OF_CLOUDS}, **OF_VIEWS}
_FLAG = re.compile(r"(?<![^\s(])(?:--([a-z][a-z-]*)|-o\b)(?: (-?\d+(?:\.\d+)?(?![\w,]\w)|[\w.-]*\w))?")


def draw(
    what: Drawable | Sequence[object],
    output: Path | None = None,
    *,
    color: str | None = None,
    classes: ClassNames | None = None,
    up: Literal["y", "z"] = "z",
    order: Literal["zyx", "xyz"] | None = None,
    empty: Number | None = None,
    threshold: Number | None = None,
    slice: Number | None = None,
    hide: GridPart | Sequence[GridPart] = (),
    boxes: Path | ArrayLike | None = None,
    labels: Labels = None,
    overwrite: bool = False,
    **options: Unpack[DrawOptions],
) -> None:
    """Look at voxels, as `voxcli view` does.

    Args:
        what: A result of `voxelize`, `occupancy` or `downsample`; points or a mesh, as for `voxelize`; a
            dense grid of booleans, classes or values, as an array or a tensor; or a path. Two of these in a
            list are shown side by side, with one camera and one colour scale.
        output: A page (.html), picture (.png) or mesh (.ply, .vtp) to write. With none, a notebook shows the
            page inline, a desktop opens it in the browser, and any other machine draws in the terminal.
        color: height, count, rgb, label, a feature's name, or value for a dense grid.
        classes: The dataset whose names and colours the labels get.
        up: The axis that is drawn upwards.
        order: A dense grid's axes. The default is `[Z, Y, X]`, or `[X, Y, Z]` for a benchmark's grid.
        empty: The class or value of a dense grid's empty cells. The default is 0, or 17 for Occ3D.
        threshold: Draw a dense grid's cells above it. The default for probabilities is 0.5.
        slice: The height of an occupancy grid's slice.
        hide: The parts of an occupancy grid to leave out.
        boxes: A file of bounding boxes, a folder of such files, "auto", or an array with a row for
            each: x, y, z, length, width, height, heading, and perhaps a class and a score.
        labels: For a cloud, as for `voxelize`.
        overwrite: Whether a file that is there may be replaced.
        **options: The other flags of `voxcli view`, with underscores, such as `voxel_size` and `range`.
    """
    if not isinstance(output, str | os.PathLike | None):
        raise UsageError(
            "the second argument is a file to write; draw two inputs as draw([first, second]), and give a "
            "grid as voxel_size and range"
        )
    own = {"color": color, "classes": classes, "up": up, "slice": slice, "hide": hide}
    of_grids = {"order": order, "empty": empty, "threshold": threshold}
    flags = _checked({**options, **own, **of_grids, "overwrite": overwrite}) | {"labels": labels}
    if boxes is not None:
        flags["boxes"] = os.fspath(boxes) if isinstance(boxes, str | os.PathLike) else on_host(boxes)
    found: list[VoxcliWarning] = []
    notebook = show_inline if is_in_notebook() else None
    host = Host(found.extend, _print_heading, lambda: contextlib.nullcontext(lambda *_: None), notebook)
    inputs = _inputs(what)
    paths = [os.fspath(one) for one in (*inputs, output, boxes, labels) if isinstance(one, str | os.PathLike)]
    reworded = functools.partial(with_keywords, paths=paths)
    try:
        show(inputs, None if output is None else os.fspath(output), flags, host)
    except VoxcliError as error:
        error.args = (reworded(str(error)),)
        raise
    warn_caller(
        tuple(
            type(one)(one.code, reworded(one.cause), one.fix and reworded(one.fix), one.source)
            for one in found
        )
    )


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """A request checks its own options."""
    check_names(options, _KINDS)
    return {
        name: value if name in FIELDS and name not in OF_VIEWS else _KINDS[name].checked(name, value)
        for name, value in options.items()
        if value is not None
    }


def _inputs(what: Any) -> Sequence[Any]:
    """A list holds inputs, unless it holds the rows of a table."""
    if not isinstance(what, list | tuple):
        return [what]
    if what and (isinstance(what[0], list | tuple) or getattr(what[0], "ndim", None) == 1):
        return [np.asarray(what)]
    if all(getattr(one, "ndim", None) == 2 for one in what):
        require_no_faces(what)
    return what


def _print_heading(text: str) -> None:
    print(printable(text))


def with_keywords(message: str, paths: Sequence[str]) -> str:
    """Turns a message's flags into keywords, as in `order="xyz"` for `--order xyz`. The `paths` stay."""
    kept = [found.span() for path in paths for found in re.finditer(re.escape(path), message)]

    def keyword(match: re.Match[str]) -> str:
        name, word = (match[1] or "output").replace("-", "_"), match[2] or ""
        kind, rest = _KINDS.get(name), f" {word}" * bool(word)
        if (kind is None and match[1]) or any(start <= match.start() < end - 1 for start, end in kept):
            return match[0]
        if kind is FLAG:
            return f"{name}=True{rest}"
        if re.fullmatch(r"-?[\d.]+", word):
            return f"{name}={word}"
        is_value = word == "auto" or (word in kind.choices if kind else "." in word)
        return f'{name}="{word}"' if is_value else f"{name}={rest}"

    return _FLAG.sub(keyword, message)
