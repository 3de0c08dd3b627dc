"""Voxelizing from Python."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from voxcli import backends, moved
from voxcli.backends import Backend
from voxcli.cloud import Cloud
from voxcli.grid import Grid
from voxcli.job import Job
from voxcli.operations.driver import compute
from voxcli.operations.voxelize.operation import OPERATION
from voxcli.operations.voxelize.shortcut import ALLOWED, Shortcut
from voxcli.options.table import VOXELIZE
from voxcli.request import FIELDS, Request
from voxcli.settings.keywords import from_keywords, merged
from voxcli.settings.values import Settings
from voxcli.sources.arguments import as_inputs, column_layouts
from voxcli.sources.samples import find_sample
from voxcli.support.arrays import is_tensor
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Voxels
from voxcli.warning import warn_caller

PathLike = str | os.PathLike[str]
# A field's name, or one integer per point; for files also a label file, or auto.
Labels = str | ArrayLike | None

_SCALARS = frozenset((str, int, bool, type(None)))


def voxelize(points: Cloud | ArrayLike, grid: Grid, *, labels: Labels = None, **options: Any) -> Voxels:
    """Voxelize a cloud, an `[N, >=3]` array or tensor whose first columns are x, y, z, or a recording.

    `labels` is a field's name or one integer per point. The options are the flags, with underscores.
    """
    if (result := voxelize_quietly(points, grid, labels, options)).notices:
        warn_caller(result.notices)
    return result


def voxelize_quietly(points: Any, grid: Grid, labels: Labels, options: Mapping[str, Any]) -> Voxels:
    """`voxelize`, for callers that stand in for a library that gives no warnings."""
    if (
        ALLOWED.issuperset(options)
        and _SCALARS.issuperset(map(type, options.values()))
        and type(grid) is Grid
    ):
        settings, shortcut = _remembered(grid, **options)
        return _voxelize(points, labels, settings, shortcut)
    return _voxelize(points, labels, from_keywords(grid, options, VOXELIZE))


@functools.lru_cache(maxsize=32, typed=True)
def _remembered(grid: Grid, **options: Any) -> tuple[Settings, Shortcut]:
    """So that a loop over `voxelize` gets the short cut too. None of these options names a file."""
    settings = from_keywords(grid, options, VOXELIZE)
    return settings, Shortcut(settings.request)


def _voxelize(
    points: Any,
    labels: Labels,
    settings: Settings,
    shortcut: Shortcut | None = None,
    own: Backend | None = None,
    rng: np.random.Generator | None = None,
) -> Voxels:
    """`own` is the caller's instance of the request's backend."""
    request = settings.request
    if type(points) is not np.ndarray or labels is not None:
        shortcut = None
    elif shortcut is not None:
        result = shortcut.voxelize(points, own or backends.shared(request.backend, request.device))
        if result is not None:
            return result

    def the_long_way(given: Any, backend: Backend) -> Voxels:
        sample = find_sample(as_inputs(given, settings), settings, labels)
        result, chunks = compute(OPERATION, Job(sample, settings, backend, UNTIMED, rng=rng))
        if shortcut is not None:
            shortcut.learn(given, chunks[0].cloud, result)
        return result

    if is_tensor(points):
        from voxcli.operations.voxelize.tensors import voxelize_tensor

        return voxelize_tensor(points, request, own, column_layouts(settings), the_long_way)
    return the_long_way(points, own or backends.shared(request.backend, request.device))


class Voxelizer:
    """`voxelize` with fixed settings, for data loaders: picklable, and keeps its scratch memory."""

    def __init__(self, grid: Grid, **options: Any) -> None:
        self._set_up(from_keywords(grid, options, VOXELIZE))

    def _set_up(self, settings: Settings) -> None:
        if settings.request.model_input:  # its framework reads every file alike, too
            reading = dataclasses.replace(settings.reading, checks_every_bin=False)
            settings = dataclasses.replace(settings, reading=reading)
        self._settings, self._shortcut = settings, Shortcut(settings.request)
        self._backend = backends.create(settings.request.backend, settings.request.device)
        self._backend.keep_scratch = True

    @classmethod
    def from_preset(
        cls,
        name: str,
        *,
        hard: bool = False,
        model_input: bool = False,
        infos: PathLike | None = None,
        training: bool = False,
        **options: Any,
    ) -> Voxelizer:
        """On a preset's grid; `hard` adds its caps, and `model_input` all that its model does."""
        options.update(hard=hard, model_input=model_input, infos=infos, training=training)
        return cls._from({"preset": name}, options)

    @classmethod
    def from_config(
        cls,
        path: PathLike,
        *,
        model_input: bool = False,
        infos: PathLike | None = None,
        training: bool = False,
        **options: Any,
    ) -> Voxelizer:
        """The same from a framework's config, or a TOML file. `training` chooses the caps of training."""
        stated = {"model_input": model_input, "infos": infos, "training": training}
        return cls._from(
            {"config": os.fspath(path)}, {name: value for name, value in stated.items() if value} | options
        )

    @classmethod
    def _from(cls, fixed: Mapping[str, Any], options: Mapping[str, Any]) -> Voxelizer:
        made = cls.__new__(cls)
        made._set_up(merged(fixed, options, VOXELIZE))
        return made

    def __call__(
        self, points: Cloud | ArrayLike, *, labels: Labels = None, transform: Any = None, rng: Any = None
    ) -> Voxels:
        """For this call alone, `transform` moves the points and `rng`, a NumPy generator, shuffles them."""
        if transform is None and rng is None:
            result = _voxelize(points, labels, self._settings, self._shortcut, self._backend)
        else:
            result = self._with_changes(points, labels, transform, rng)
        warn_caller(result.notices)
        return result

    def load(
        self,
        path: PathLike,
        *,
        labels: Labels = None,
        transform: Any = None,
        rng: Any = None,
        scan: int | None = None,
    ) -> Voxels:
        """Read a scan and the files that its steps need. `scan` chooses one of a folder or a bag."""
        result = self._with_changes(os.fspath(path), labels, transform, rng, scan)
        warn_caller(result.notices)
        return result

    def _with_changes(
        self, points: Any, labels: Labels, transform: Any, rng: Any, scan: int | None = None
    ) -> Voxels:
        request = self._settings.request
        if scan is not None:
            request = request.replace(scan=FIELDS["scan"].kind.checked("scan", scan))
        if transform is not None:
            from voxcli.support.motion import compose

            matrix = FIELDS["transform"].kind.checked("transform", transform)
            request = request.replace(
                transform=compose(matrix, request.transform) if request.transform else matrix
            )
        generator = rng if hasattr(rng, "permutation") else None
        if rng is not None:  # either takes the place of the settings' own seed
            request = request.replace(
                shuffle=None if generator else FIELDS["shuffle"].kind.checked("rng", rng)
            )
        return _voxelize(points, labels, self._settings.with_request(request), None, self._backend, generator)

    def __getstate__(self) -> tuple[Request, Settings]:
        return self._settings.request, self._settings

    def __setstate__(self, state: Request | tuple[Request, Settings | None]) -> None:
        """Earlier releases pickled the request alone, or with no settings."""
        request, settings = state if isinstance(state, tuple) else (state, None)
        self._set_up((settings or Settings(request)).with_request(request.for_operation(VOXELIZE)))


if not TYPE_CHECKING:  # Earlier releases had the calls of `calls.py` here, and pickles may name them so.
    __getattr__ = moved.find
