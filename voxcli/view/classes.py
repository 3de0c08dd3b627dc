"""The names and the usual colours of datasets' labels."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.steps import label_map

Pairs = Sequence[Sequence[int]]


class ClassScheme(NamedTuple):
    title: str
    classes: Mapping[int, tuple[str, str]]  # each label's name, and its colour in hex
    sure: bool = True  # if False, a guess that is used only if the labels fit it


def _table(text: str) -> dict[int, tuple[str, str]]:
    rows = (row.split() for row in text.split(","))
    return {int(label): (" ".join(words), colour) for label, *words, colour in rows}


# As the datasets' own tools have them, except that label 0 is grey: black would not show.
_RAW = {
    "semantickitti": ClassScheme(
        "SemanticKITTI",
        _table("""
        0 unlabeled 505050, 1 outlier ff0000, 10 car 6496f5, 11 bicycle 64e6f5, 13 bus 6450fa,
        15 motorcycle 1e3c96, 16 on-rails 0000ff, 18 truck 501eb4, 20 other-vehicle 0000ff, 30 person ff1e1e,
        31 bicyclist ff28c8, 32 motorcyclist 961e5a, 40 road ff00ff, 44 parking ff96ff, 48 sidewalk 4b004b,
        49 other-ground af004b, 50 building ffc800, 51 fence ff7832, 52 other-structure ff9600,
        60 lane-marking 96ffaa, 70 vegetation 00af00, 71 trunk 873c00, 72 terrain 96f050, 80 pole fff096,
        81 traffic-sign ff0000, 99 other-object 32ffff, 252 moving-car 6496f5, 253 moving-bicyclist ff28c8,
        254 moving-person ff1e1e, 255 moving-motorcyclist 961e5a, 256 moving-on-rails 0000ff,
        257 moving-bus 6450fa, 258 moving-truck 501eb4, 259 moving-other-vehicle 0000ff"""),
    ),
    "nuscenes": ClassScheme(
        "nuScenes",
        _table("""
        0 noise 505050, 1 animal 4682b4, 2 adult 0000e6, 3 child 87ceeb, 4 construction worker 6495ed,
        5 personal mobility db7093, 6 police officer 000080, 7 stroller f08080, 8 wheelchair 8a2be2,
        9 barrier 708090, 10 debris d2691e, 11 pushable 696969, 12 traffic cone 2f4f4f,
        13 bicycle rack bc8f8f, 14 bicycle dc143c, 15 bendy bus ff7f50, 16 rigid bus ff4500, 17 car ff9e00,
        18 construction vehicle e99646, 19 ambulance ff5300, 20 police car ffd700, 21 motorcycle ff3d63,
        22 trailer ff8c00, 23 truck ff6347, 24 driveable surface 00cfbf, 25 other flat af004b,
        26 sidewalk 4b004b, 27 terrain 70b43c, 28 manmade deb887, 29 other static ffe4c4,
        30 vegetation 00af00, 31 ego vehicle fff0f5"""),
    ),
}
# A merged class takes the name and colour of its lowest raw label, with these exceptions.
_MERGED = {
    "SemanticKITTI": {13: ("other-vehicle", "0000ff"), 256: ("moving-other-vehicle", "0000ff")},
    "nuScenes": {0: ("other", "505050"), 2: ("pedestrian", "0000e6"), 15: ("bus", "ff7f50")},
}
_BY_SUFFIX = {".label": "semantickitti", ".bin": "nuscenes"}


def _groups(pairs: Pairs) -> dict[int, tuple[int, ...]]:
    return {new: tuple(sorted(old for old, own in pairs if own == new)) for new in {new for _, new in pairs}}


def _mapped(raw: ClassScheme, pairs: Pairs) -> ClassScheme:
    classes = {}
    for new, (lowest, *others) in _groups([pair for pair in pairs if pair[0] in raw.classes]).items():
        classes[new] = (_MERGED[raw.title].get(lowest) if others else None) or raw.classes[lowest]
    return ClassScheme(raw.title, classes)


def named(name: str) -> ClassScheme:
    """The dataset for a value of `--classes`."""
    if name == "none":
        return ClassScheme("", {})
    own = name.removesuffix("-mapped")
    return _RAW[own] if name == own else _mapped(_RAW[own], label_map.check(own))


def numbering(labels: NDArray[Any] | None) -> str | None:
    """The one of SemanticKITTI's two numberings that the labels fit, as `--classes` names it."""
    found = set() if labels is None else set(np.unique(labels).tolist())
    names = [
        name for name in ("semantickitti", "semantickitti-mapped") if found <= named(name).classes.keys()
    ]
    return names[0] if len(names) == 1 else None


def renumbered(labels: NDArray[Any], dataset: ClassScheme) -> NDArray[Any]:
    """Under SemanticKITTI's training classes, its raw labels become those, as a model has them."""
    if dataset != named("semantickitti-mapped") or numbering(labels) != "semantickitti":
        return labels
    old, new = np.array(label_map.check("semantickitti")).T
    return new[old.searchsorted(labels)]


def of_layout(layout: str | None) -> ClassScheme | None:
    """The likely dataset of a benchmark's grid."""
    name = {"semantickitti": "semantickitti", "occ3d": "nuscenes-mapped"}.get(layout or "")
    return named(name)._replace(sure=False) if name else None


def suggested_by(files: Iterable[Any]) -> ClassScheme | None:
    """Guess the dataset from the suffix of a label file. Other datasets use the same suffixes."""
    names = (_BY_SUFFIX.get(os.path.splitext(file)[1].lower()) for file in files if isinstance(file, str))
    return next((_RAW[name]._replace(sure=False) for name in names if name), None)


def after_map(dataset: ClassScheme | None, pairs: Pairs | None) -> ClassScheme | None:
    """The classes after `--label-map` has renamed the labels. A known map can identify the dataset."""
    if not pairs or (dataset and dataset.sure and dataset not in _RAW.values()):
        return dataset
    if dataset and dataset.sure:
        return _mapped(dataset, pairs)
    for name, raw in _RAW.items():
        # Any dataset may count from 0 to 31, so for nuScenes the groups must be its own too.
        # MMDetection3D fills SemanticKITTI's gaps with 0.
        if {old for old, new in pairs if new or old in raw.classes} == raw.classes.keys() and (
            name == "semantickitti"
            or set(_groups(pairs).values()) == set(_groups(label_map.check(name)).values())
        ):
            return _mapped(raw, pairs)
    return named("none")


def fitting(dataset: ClassScheme | None, labels: Sequence[int]) -> ClassScheme:
    """`dataset` if it is certain or fits `labels`, and otherwise one with no classes.

    With no `dataset`, SemanticKITTI is recognised by its labels.
    """
    if dataset is None:
        # Labels such as 48, 51, 71 and 252 are distinctive of SemanticKITTI.
        telling = sum(label > 40 and label % 10 > 0 for label in labels)
        dataset = _RAW["semantickitti"]._replace(sure=False) if telling >= 2 else named("none")
    fits = set(labels) <= dataset.classes.keys() and max(labels, default=0) >= 10
    return dataset if dataset.sure or fits else named("none")
