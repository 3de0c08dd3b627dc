"""The steps of Pointcept's transforms that can be made faster."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.compat.acceleration.steps import NOTHING_FASTER, FasterMethod, StepRecipe, replace_method

Array = NDArray[Any]


def _distinct(original: Callable[..., Any], values: Array, **asked: Any) -> Any:
    """`numpy.unique`, with no second sort of keys that are sorted."""
    if (
        asked != {"return_inverse": True, "return_counts": True}
        or not len(values)
        or (values[1:] < values[:-1]).any()
    ):
        return original(values, **asked)
    begins = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    starts = np.flatnonzero(begins)
    return values[starts], begins.cumsum(dtype=np.intp) - 1, np.diff(starts, append=len(values))


def _interpolator(original: Callable[..., Any], axes: Any, noise: Array, **options: Any) -> Any:
    """SciPy's `RegularGridInterpolator`, as `ElasticDistortion` calls it."""
    from _voxcli_kernels import interpolate_vectors

    checked = original(axes, noise, **options)

    def at(coords: Array) -> Any:
        points = np.ascontiguousarray(coords, np.float64)
        if not np.isfinite(points.sum()) or noise.dtype != np.float32 or noise.ndim != 4:
            return checked(points)
        result = np.empty(points.shape)
        interpolate_vectors([np.ascontiguousarray(one, np.float64) for one in axes], noise, points, result)
        return result

    return at


def _interpolates_alike(names: dict[str, Any]) -> bool:
    """The order of SciPy's operations has changed between versions."""
    random, original = np.random.default_rng(0), names["scipy"].interpolate.RegularGridInterpolator
    for kind in (np.float32, np.float64):
        axes = [np.linspace(-0.9, 1.1, count).astype(kind) for count in (5, 7, 9)]
        noise = random.normal(size=(5, 7, 9, 3)).astype(np.float32)
        points, options = (
            random.uniform(-1, 1, (2000, 3)).astype(kind),
            {"bounds_error": False, "fill_value": 0},
        )
        try:
            found = _interpolator(original, axes, noise, **options)(points)
        except ImportError:  # there are no native kernels
            return False
        if found.tobytes() != original(axes, noise, **options)(points).tobytes():
            return False
    return True


class _Uncounted(dict[str, Any]):
    """A sample that spares `Collect` its first line, a loop over all the points that sets `offset`."""

    def __getitem__(self, key: str) -> Any:
        return super().__getitem__(key) if "offset" in self else ()


def _for_collect(collect: Any, sample: dict[str, Any]) -> dict[str, Any]:
    wanted = repr([collect.keys, list(collect.offset_keys.values()), collect.kwargs])
    is_needless = (
        "offset" not in wanted and "offset" not in sample and getattr(sample.get("coord"), "ndim", 0) == 2
    )
    return _Uncounted(sample) if is_needless else sample


_ELASTIC = StepRecipe(
    "elastic_distortion",
    helpers={"scipy.interpolate.RegularGridInterpolator": _interpolator},
    trial=_interpolates_alike,
)
_INDEXING = StepRecipe("__call__", ["index_operator"])
_CALLED = {
    **dict.fromkeys(("CenterShift", "RandomRotate", "RandomScale"), StepRecipe("__call__")),
    **dict.fromkeys(("RandomDropout", "ShufflePoint", "SphereCrop"), _INDEXING),
    "Collect": StepRecipe("__call__", tall=False, prepare=_for_collect),
    "GridSample": StepRecipe("__call__", ["index_operator", "self.hash"], {"np.unique": _distinct}),
}


class _FasterTransform:
    """Python looks for `__call__` in the class, so this stands in for the transform."""

    def __init__(self, transform: Any, faster: FasterMethod) -> None:
        vars(self).update(_transform=transform, _call=faster)

    def __call__(self, sample: Any) -> Any:
        return self._call(sample)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # pickle asks before there is a transform
            raise AttributeError(name)
        return getattr(self._transform, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._transform, name, value)


def replace_steps(dataset: Any) -> Iterator[tuple[str, str]]:
    transforms = dataset.transform.transforms
    for place, transform in enumerate(transforms):
        name = type(transform).__name__
        if hasattr(transform, _ELASTIC.method):
            yield name, replace_method(transform, _ELASTIC)
        elif name not in _CALLED:
            yield name, NOTHING_FASTER
        else:
            yield name, replace_method(transform, _CALLED[name], functools.partial(_wrap, transforms, place))


def _wrap(transforms: list[Any], place: int, faster: FasterMethod) -> None:
    transforms[place] = _FasterTransform(transforms[place], faster)
