"""The ways to colour voxels."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.support.casting import holds
from voxcli.support.extents import sample
from voxcli.view.classes import ClassScheme, fitting
from voxcli.voxels import Voxels

Pixels = NDArray[np.uint8]


def from_hex(colours: str) -> Pixels:
    return np.frombuffer(bytes.fromhex(colours), np.uint8).reshape(-1, 3)


# Viridis, less its darkest end, which a dark background would swallow.
_STOPS = from_hex(
    "46327e 3e4989 365c8d 2e6e8e 277f8e 21918c 1fa187 2db27d 4ac16d 73d056 a0da39 d0e11c fde725"
)
RAMP = np.column_stack(
    [np.interp(np.linspace(0, len(_STOPS) - 1, 256), range(len(_STOPS)), stops) for stops in _STOPS.T]
).astype(np.uint8)
CLASSES = from_hex(
    "4c9be8 f2637e 405880 d0b8e8 f2b84b d9825b f4f1e4 59b85f c09868 4fd6d0 e8e04f "
    "3566b8 b8e186 b5479b 2a8577 f8c8b0 88a038 a6d4ff 8455d6 a3a3a3"
)
MISSING = from_hex("808080")[0]  # NaN and infinite values
MISSING_TITLE = "NaN or infinite"


class Mark(NamedTuple):
    place: float  # along the ramp, from 0 to 1
    text: str


@dataclass(frozen=True)
class Colouring:
    name: str  # as --color takes it
    title: str
    scale: str  # linear, log, classes or rgb
    values: NDArray[Any]
    # The values at the ramp's two ends, or every class in ascending order.
    domain: tuple[Any, ...] = ()
    remark: str = ""  # what a legend must say for the colours to be read rightly
    has_missing: bool = False
    dataset: ClassScheme | None = None  # the dataset that the labels are thought to come from
    is_absent: bool = False  # other frames have these values, and this one's are placeholders

    @classmethod
    def over(
        cls, name: str, title: str, scale: str, values: NDArray[Any], dataset: ClassScheme | None
    ) -> Colouring:
        """Build a colouring whose domain is fitted to `values`."""
        if scale == "classes":
            labels = tuple(np.unique(values).tolist())
            known = fitting(dataset, labels).title
            return cls(name, title, scale, values, labels, known and f"{known} classes", dataset=dataset)
        if scale == "log":
            return cls(name, title, scale, values, (1, int(values.max(initial=2))), "logarithmic")
        if scale == "rgb":
            return cls(name, title, scale, values)
        finite = values[np.isfinite(values)]
        ends = whole = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
        if len(finite):
            # A few outliers would otherwise leave one colour for all the rest.
            ranked = np.sort(sample(finite))
            low, high = ranked[len(ranked) // 100], ranked[-1 - len(ranked) // 100]
            ends = (float(low), float(high)) if low < high else whole
        remark = "" if ends == whole else "1st to 99th percentile"
        return cls(name, title, scale, values, ends, remark, len(finite) < len(values))

    def fractions(self) -> NDArray[np.float64]:
        """Where each voxel lies along the legend, from 0 to 1."""
        if self.scale == "rgb":
            return (self.values * (0.299, 0.587, 0.114)).sum(axis=1) / 255
        if self.scale == "classes":
            return self.classes() / max(len(self.domain) - 1, 1)
        values, ends = self.values.astype(np.float64), np.array(self.domain, np.float64)
        if self.scale == "log":
            values, ends = np.log(values.clip(1)), np.log(ends)  # the inside of a solid has a count of 0
        with np.errstate(all="ignore"):
            return np.clip(np.nan_to_num((values - ends[0]) / (ends[1] - ends[0]), nan=0.5), 0, 1)

    def classes(self) -> NDArray[np.intp]:
        return np.searchsorted(np.array(self.domain, self.values.dtype), self.values)

    def paint(self) -> Pixels:
        if self.is_absent:
            return np.tile(MISSING, (len(self.values), 1))
        if self.scale == "rgb":
            return self.values
        if self.scale == "classes":
            return self.palette()[self.classes()]
        colours = RAMP[(self.fractions() * 255).round().astype(np.intp)]
        colours[~np.isfinite(self.values)] = MISSING
        return colours

    def palette(self) -> Pixels:
        """The colour of each class."""
        colours = CLASSES[np.arange(len(self.domain)) % len(CLASSES)]
        for label, (_, colour) in fitting(self.dataset, self.domain).classes.items():
            if label in self.domain:
                colours[self.domain.index(label)] = from_hex(colour)[0]
        return colours

    def class_names(self) -> list[str]:
        known = fitting(self.dataset, self.domain).classes
        return [f"{label} {known[label][0]}" if label in known else str(label) for label in self.domain]

    def marks(self) -> list[Mark]:
        """The values at the ramp's start, near its middle and at its end."""
        low, high = self.domain
        middle = (low * high) ** 0.5 if self.scale == "log" else low / 2 + high / 2
        if self.values.dtype.kind in "iu":  # integer values get integer marks
            wholes = np.unique([int(low), round(middle), int(high)])
            places = dataclasses.replace(self, values=wholes).fractions()
            return [Mark(*pair) for pair in zip(places.tolist(), map(str, wholes), strict=True)]
        # What rounding leaves of 0 would otherwise read as 2.22e-16.
        low, middle, high = (0.0 if abs(one) < (high - low) * 1e-6 else one for one in (low, middle, high))
        for digits in range(3, 18):  # as many as it takes to tell them apart
            rounded = [float(f"{value:.{digits}g}") for value in (low, middle, high)]
            if max(abs(rounded[0] - low), abs(rounded[2] - high)) <= (high - low) / 100:
                break
        return [Mark(number / 2, f"{value + 0.0:.15g}") for number, value in enumerate(rounded)]

    def caption(self) -> str:
        return f"{self.title}, {self.remark}" if self.remark else self.title


def _are_classes(values: NDArray[Any]) -> bool:
    distinct = np.unique(values)
    return len(distinct) <= len(CLASSES) and holds(np.int64, distinct)


def colourings(
    result: Voxels, heights: NDArray[np.float64] | None, dataset: ClassScheme | None, counted: bool
) -> list[Colouring]:
    """Every colouring that `result` allows, the features last and in their order."""

    def choices() -> Iterator[tuple[str, str, str, NDArray[Any]]]:
        if heights is not None:
            yield "height", "height", "linear", heights
        if counted:
            yield "count", "points per voxel", "log", result.counts
        if (rgb := result.colours()) is not None:
            yield "rgb", "true colour", "rgb", rgb
        if result.labels is not None:
            yield "label", "label", "classes", result.labels
        request = result.record.request
        for place, (field, values) in enumerate(zip(result.record.fields, result.features.T, strict=True)):
            if (kind := request.statistic_word(place)) is None:
                name = f"field:{field}" if field.casefold() in ("height", "count", "rgb", "label") else field
                yield name, f"{field} ({request.reduce})" if counted else field, "linear", values
            elif kind == "mode" and _are_classes(values):
                yield field, field, "classes", values.astype(np.int64)
            elif kind != "count":  # which is there already
                yield field, field, "linear", values

    return [Colouring.over(*choice, dataset) for choice in choices()]


def find(available: Sequence[Colouring], name: str) -> Colouring | None:
    by_name = {colouring.name: colouring for colouring in available}
    spellings = name.casefold(), "_".join(name.casefold().rsplit(":", 1))  # the second is as in --stats
    keys = name, *(key for spelling in spellings for key in by_name if key.casefold() == spelling)
    return next((by_name[key] for key in keys if key in by_name), None)


def choose(available: Sequence[Colouring], names: Iterable[str | None]) -> Colouring:
    """The first of `names` that is there, or else the first informative of label, rgb, height and count."""
    if asked := next((each for name in names if name and (each := find(available, name))), None):
        return asked
    by_name = {colouring.name: colouring for colouring in available}
    preferred = (by_name[key] for key in ("label", "rgb", "height") if key in by_name)
    # Pillars have one height, and files with no real colour hold black.
    return next((each for each in preferred if _is_informative(each)), by_name.get("count", available[0]))


def _is_informative(colouring: Colouring) -> bool:
    if colouring.scale == "linear":
        return bool(colouring.domain[0] < colouring.domain[1])
    return colouring.scale == "classes" or bool(colouring.values.any())
