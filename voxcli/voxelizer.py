"""Voxelizing from Python."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from voxcli import backends, moved
from voxcli.backends import Backend
from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.job import Job
from voxcli.operations.base import Outcome
from voxcli.operations.driver import compute
from voxcli.operations.voxelize.operation import OPERATION
from voxcli.operations.voxelize.shortcut import ALLOWED, Shortcut
from voxcli.options.table import VOXELIZE
from voxcli.request import FIELDS, Request
from voxcli.settings.keywords import from_keywords, merged
from voxcli.settings.values import Settings
from voxcli.sources.arguments import as_inputs
from voxcli.sources.samples import find_sample
from voxcli.support.arrays import is_tensor, needs_gradients
from voxcli.support.mesh_classes import mesh_class
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Voxels
from voxcli.warning import warn_caller

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from voxcli.keywords import (
        AnyPoints,
        ConfigOptions,
        Labels,
        Path,
        PresetOptions,
        TensorLike,
        VoxelizeOptions,
        VoxelizerOptions,
    )

    AnyTensor = TypeVar("AnyTensor", bound=TensorLike)
    Transform = Path | ArrayLike | None
    Rng = np.random.Generator | np.random.RandomState | int | None

_SCALARS = frozenset((str, int, bool, type(None)))


@overload
def voxelize(  # type: ignore[overload-overlap]
    points: AnyTensor, grid: Grid, *, labels: Labels = None, **options: Unpack[VoxelizeOptions]
) -> Voxels[AnyTensor]: ...
@overload
def voxelize(
    points: AnyPoints, grid: Grid, *, labels: Labels = None, **options: Unpack[VoxelizeOptions]
) -> Voxels: ...
def voxelize(points: Any, grid: Grid, *, labels: Labels = None, **options: Any) -> Voxels[Any]:
    """Group points by voxel, and reduce each voxel's points to a row of features.

    Args:
        points: A `Cloud`; a structured array or a pandas or Arrow table with x, y and z; an `[N, >=3]` array
            or tensor that starts with them; a cloud or mesh of Open3D; a `Trimesh` or `Scene` of trimesh; a
            path; or a list of scans. The fourth of an array's four or five columns is named `intensity`, and
            any others `column4`, `column5` and so on. A tensor gives tensors on its device.
        grid: The voxel size and any range, or a resolution.
        labels: A field's name, or one integer for each point. Each voxel gets the most frequent.
        **options: The flags of `voxcli voxelize`, with underscores, such as `reduce` and `max_points`.
    """
    if (result := voxelize_quietly(points, grid, labels, options)).notices:
        warn_caller(result.notices)
    return result


def voxelize_quietly(points: Any, grid: Grid, labels: Labels, options: Mapping[str, Any]) -> Voxels[Any]:
    """`voxelize`, for callers that stand in for a library that gives no warnings."""
    if ALLOWED.issuperset(options) and type(grid) is Grid:
        key = options if _SCALARS.issuperset(map(type, options.values())) else _with_feature_tuple(options)
        if key is not None:
            settings, shortcut = _remembered(grid, **key)
            return _voxelize(points, labels, settings, shortcut)
    return _voxelize(points, labels, from_keywords(grid, options, VOXELIZE))


def _with_feature_tuple(options: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """None unless `features` is a list or a tuple of names, and all the other values are scalars."""
    others = dict(options)
    names = others.pop("features", None)
    is_key = type(names) in (list, tuple) and _SCALARS.issuperset(map(type, others.values()))
    return {**others, "features": tuple(names)} if is_key and {str}.issuperset(map(type, names)) else None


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
    if labels is not None:
        shortcut = None
    elif shortcut is not None and type(points) is np.ndarray:
        result = shortcut.voxelize(points, own or backends.shared(request.backend, request.device))
        if result is not None:
            return result
    elif shortcut is not None and not is_tensor(points):
        if shortcut.takes_meshes and not settings.warnings and mesh_class(points):
            from voxcli.operations.voxelize.mesh_shortcut import surface_cells

            result = surface_cells(points, request, own or backends.shared(request.backend, request.device))
            if result is not None:
                return result
        shortcut = None

    def the_long_way(given: Any, backend: Backend, settings: Settings) -> tuple[Voxels, Outcome[Voxels]]:
        sample = find_sample(as_inputs(given, settings), settings, labels)
        return compute(OPERATION, Job(sample, settings, backend, UNTIMED, rng=rng))

    if is_tensor(points):
        from voxcli.operations.voxelize.tensors import voxelize_tensor

        return voxelize_tensor(points, settings, shortcut, own, the_long_way)
    if isinstance(points, list | tuple) and any(map(needs_gradients, points)):
        raise UsageError(
            "a list of scans is merged in NumPy, which would drop their gradients; join them with torch.cat, "
            "make a batch with voxcli.nn.group, or detach them"
        )
    result, outcome = the_long_way(points, own or backends.shared(request.backend, request.device), settings)
    if shortcut is not None:
        shortcut.learn(points, outcome.chunks[0].cloud, result)
    return result


class Voxelizer:
    """`voxelize` with fixed settings, for data loaders: picklable, and keeps its scratch memory.

    A matrix, label map or calibration that an option names is read once, when the voxelizer is made.

    Args:
        grid: The voxel size, and any range.
        **options: As for `voxelize`.
    """

    def __init__(self, grid: Grid, **options: Unpack[VoxelizerOptions]) -> None:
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
        infos: Path | None = None,
        training: bool = False,
        **options: Unpack[PresetOptions],
    ) -> Voxelizer:
        """A voxelizer on the grid of a well-known model.

        Args:
            name: One that `voxcli presets` lists.
            hard: Whether to apply the model's caps on points and voxels.
            model_input: Whether to do all that the model's own loader does to a scan.
            infos: The framework's info pickle, for a model that merges sweeps.
            training: Whether to take the caps of training, and not those of testing.
            **options: As for `voxelize`, and a `voxel_size`, `range` or `origin`. They override the preset.
        """
        stated = {"hard": hard, "model_input": model_input, "infos": infos, "training": training}
        return cls._from({"preset": name}, {**options, **stated})

    @classmethod
    def from_config(
        cls,
        path: Path,
        *,
        model_input: bool = False,
        infos: Path | None = None,
        training: bool = False,
        **options: Unpack[ConfigOptions],
    ) -> Voxelizer:
        """A voxelizer on the grid of a config.

        Args:
            path: A config of OpenPCDet or MMDetection3D, or a TOML file of options.
            model_input: As for `from_preset`.
            infos: As for `from_preset`.
            training: As for `from_preset`.
            **options: As for `from_preset`, and `hard`.
        """
        stated = {"model_input": model_input, "infos": infos, "training": training}
        return cls._from(
            {"config": os.fspath(path)},
            {name: value for name, value in stated.items() if value} | dict(options),
        )

    @classmethod
    def _from(cls, fixed: Mapping[str, Any], options: Mapping[str, Any]) -> Voxelizer:
        made = cls.__new__(cls)
        made._set_up(merged(fixed, options, VOXELIZE))
        return made

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, points: AnyTensor, *, labels: Labels = None, transform: Transform = None, rng: Rng = None
    ) -> Voxels[AnyTensor]: ...
    @overload
    def __call__(
        self, points: AnyPoints, *, labels: Labels = None, transform: Transform = None, rng: Rng = None
    ) -> Voxels: ...
    def __call__(
        self, points: Any, *, labels: Labels = None, transform: Transform = None, rng: Rng = None
    ) -> Voxels[Any]:
        """Voxelize one cloud.

        Args:
            points: As for `voxelize`.
            labels: As for `voxelize`.
            transform: A 3 x 4 or 4 x 4 matrix that moves the points, for this call alone.
            rng: A NumPy generator or a seed that shuffles them, for this call alone.
        """
        if transform is None and rng is None:
            result = _voxelize(points, labels, self._settings, self._shortcut, self._backend)
        else:
            result = self._with_changes(points, labels, transform, rng)
        warn_caller(result.notices)
        return result

    def load(
        self,
        path: Path,
        *,
        labels: Labels = None,
        transform: Transform = None,
        rng: Rng = None,
        scan: int | None = None,
    ) -> Voxels:
        """Read a scan and the files that its steps need, and voxelize it.

        Args:
            path: A file, a dataset's folder or a bag.
            labels: As for `voxelize`, or a label file, or "auto".
            transform: As for a call.
            rng: As for a call.
            scan: The number of the scan to take from a folder or a bag.
        """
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
