"""`--label-map`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxcli.errors import DataError, UsageError
from voxcli.options.text_files import read_text
from voxcli.steps.base import Chunk, NativeScan, Step
from voxcli.support.arrays import cast, dtype_of, library, on_device_of, take, type_holding

Pairs = tuple[tuple[int, int], ...]

# The raw labels of each of the benchmarks' training classes, from class 0 up.
# SemanticKITTI's start with the one that its `learning_map_inv` chooses.
_NAMED = {
    "semantickitti": (
        *((0, 1, 52, 99), (10, 252), (11,), (15,), (18, 258), (20, 13, 16, 256, 257, 259), (30, 254)),
        *(
            (31, 253),
            (32, 255),
            (40, 60),
            (44,),
            (48,),
            (49,),
            (50,),
            (51,),
            (70,),
            (71,),
            (72,),
            (80,),
            (81,),
        ),
    ),
    "nuscenes": (
        *((0, 1, 5, 7, 8, 10, 11, 13, 19, 20, 29, 31), (9,), (14,), (15, 16), (17,), (18,), (21,)),
        *((2, 3, 4, 6), (12,), (22,), (23,), (24,), (25,), (26,), (27,), (28,), (30,)),
    ),
}
_FIX = f"a YAML or JSON mapping from labels to labels, or one of {', '.join(_NAMED)}"


def check(value: Any) -> Pairs:
    """Pairs of an old and a new label, ascending."""
    if not isinstance(value, str | os.PathLike):
        return _pairs(dict(value))
    if named := _named(value):
        return _pairs({old: new for new, olds in enumerate(named) for old in olds})
    return _in_file(value, lambda contents: _under("learning_map", contents) or _pairs(contents))


def inverse(value: Any) -> dict[int, tuple[int, ...]]:
    """The old labels of each new one, ascending. It is a single one wherever the map has made a choice."""
    if (named := _named(value)) is _NAMED["semantickitti"]:
        return {new: olds[:1] for new, olds in enumerate(named)}
    is_file = isinstance(value, str | os.PathLike) and not named
    if is_file and (stated := _in_file(value, functools.partial(_under, "learning_map_inv"))):
        return {new: (old,) for new, old in stated}
    pairs = check(value)
    return {new: tuple(old for old, own in pairs if own == new) for new in {new for _, new in pairs}}


def _named(value: Any) -> tuple[tuple[int, ...], ...] | None:
    return _NAMED.get(value.lower()) if isinstance(value, str) and not os.path.isfile(value) else None


def _in_file(path: str | os.PathLike[str], read: Callable[[Any], Pairs]) -> Pairs:
    """`read` gets the file's contents."""
    import yaml

    from voxcli.support.bounded_yaml import load_yaml

    text = read_text(os.fspath(path), _FIX).expandtabs()  # JSON allows tabs, and YAML does not
    try:
        return read(load_yaml(text))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise DataError(f"{path}: {' '.join(str(error).split())}; give {_FIX}") from None


def _under(key: str, contents: Any) -> Pairs:
    """SemanticKITTI's config has its maps under keys. Empty if there is no such key."""
    return _pairs(contents[key]) if isinstance(contents, Mapping) and key in contents else ()


def _pairs(mapping: Any) -> Pairs:
    if not isinstance(mapping, Mapping) or not mapping:
        raise ValueError("it maps no label")
    for pair in mapping.items():
        words = [str(label) if np.isscalar(label) else "..." for label in pair]
        if not all(word.strip().removeprefix("-").isdecimal() and abs(int(word)) < 2**63 for word in words):
            raise ValueError(f"the entry {words[0]}: {words[1]} is not two whole numbers")
    return tuple(sorted((int(old), int(new)) for old, new in mapping.items()))


_UNMAPPED = -(2**63)  # a sentinel outside the range of valid labels


@functools.lru_cache(maxsize=4)
def _tables(pairs: Pairs) -> tuple[Any, Any, Any]:
    """The old labels, the new labels, and a lookup table from old to new if the old fit in 16 bits."""
    old, new = np.array(pairs, np.int64).T.copy()
    if old[0] < 0 or old[-1] >= 1 << 16:
        return old, new, None
    by_label = np.full(old[-1] + 1, _UNMAPPED)
    by_label[old] = new
    return old, new, by_label


@dataclass(eq=False, repr=False)
class LabelMap(Step):
    name, gains_by_the_pass = "label_map", False
    pairs: Pairs
    is_for_a_model: bool

    def apply(self, chunk: Chunk) -> Chunk:
        return _renamed(chunk, self.pairs, self.is_for_a_model)

    def apply_with_gradients(self, chunk: Chunk) -> Chunk:
        return chunk

    def add_to(self, scan: NativeScan) -> None:
        scan.chunk = self.apply(scan.chunk)


def _renamed(chunk: Chunk, pairs: Pairs, is_for_a_model: bool) -> Chunk:
    cloud, labels, field, _ = chunk
    if labels is None and field is None:
        if is_for_a_model:  # a test set has none
            return chunk
        raise UsageError(f"{cloud.source}: has no labels for --label-map to rename; give --labels")
    labels = cloud.labels(field) if labels is None else labels
    (old, new, by_label), wide = _tables(pairs), cast(labels, np.int64)
    if by_label is not None and len(wide) and 0 <= wide.min() <= wide.max() < len(by_label):
        mapped = take(on_device_of(wide, by_label), wide)
        unmapped = mapped == _UNMAPPED
    else:
        known = on_device_of(wide, old)
        places = library(wide).searchsorted(known, wide * 1).clip(max=len(old) - 1)
        mapped, unmapped = on_device_of(wide, new)[places], known[places] != wide
    if unmapped.any():
        label = int(wide[unmapped][0])
        raise DataError(f"{cloud.source}: the label {label} is not in --label-map; add it to the map")

    def renamed(like: Any) -> Any:
        dtype = type_holding(type_holding(dtype_of(like), int(new.min())), int(new.max()))
        return cast(mapped, np.int64 if is_for_a_model else dtype)

    if field is not None:
        chunk = chunk.with_fields({cloud.resolve(field): renamed(cloud[field])})
    return chunk if chunk.labels is None else chunk._replace(labels=renamed(labels))
