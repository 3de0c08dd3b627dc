"""The options of the Python calls, for type checkers and editors. `voxcli --help` says what each one means.

Nothing imports this when it runs. `tests/options/test_typing.py` holds it to the table of options.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from voxcli.cloud import Cloud
from voxcli.operations.occupancy.result import Occupancy
from voxcli.voxels import Downsampled, Voxels


class TorchType(Protocol):
    """Such as `torch.float64`. Naming it would have every user's type checker read all of torch."""

    @property
    def is_floating_point(self) -> bool: ...


class TensorLike(Protocol):
    def detach(self) -> Any: ...

    def numpy(self) -> Any: ...


class TableLike(Protocol):
    """Of pandas or Arrow."""

    @property
    def columns(self) -> Any: ...


class Open3dGeometry(Protocol):
    def get_center(self) -> Any: ...


class TrimeshGeometry(Protocol):
    def apply_transform(self, matrix: Any, /) -> Any: ...


Path = str | os.PathLike[str]
Whole = int | np.integer[Any]
Number = float | np.floating[Any]
Names = str | Sequence[str]
OneCloud = Cloud | ArrayLike | TableLike | Open3dGeometry | TrimeshGeometry
AnyPoints = OneCloud | Path | Sequence[OneCloud | Path]
Drawable = OneCloud | Path | TensorLike | Voxels[Any] | Occupancy | Downsampled
# A field's name, or one integer per point. For files also a label file, one for each input, or "auto".
Labels = Path | Sequence[Path] | ArrayLike | None

# fmt: off
ReductionWord = Literal[
    "sum", "mean", "max", "min", "prod", "first", "last", "std", "median", "mode", "vote",
    "p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9", "p10", "p11", "p12", "p13", "p14", "p15",
    "p16", "p17", "p18", "p19", "p20", "p21", "p22", "p23", "p24", "p25", "p26", "p27", "p28", "p29", "p30",
    "p31", "p32", "p33", "p34", "p35", "p36", "p37", "p38", "p39", "p40", "p41", "p42", "p43", "p44", "p45",
    "p46", "p47", "p48", "p49", "p50", "p51", "p52", "p53", "p54", "p55", "p56", "p57", "p58", "p59", "p60",
    "p61", "p62", "p63", "p64", "p65", "p66", "p67", "p68", "p69", "p70", "p71", "p72", "p73", "p74", "p75",
    "p76", "p77", "p78", "p79", "p80", "p81", "p82", "p83", "p84", "p85", "p86", "p87", "p88", "p89", "p90",
    "p91", "p92", "p93", "p94", "p95", "p96", "p97", "p98", "p99", "p100",
]
FormatName = Literal[
    "ply", "pcd", "las", "laz", "bin", "pcd.bin", "csv", "npy", "feather", "arrow", "parquet", "npz",
    "e57", "ptx", "xyz", "txt", "tsv", "pts", "asc", "xyzn", "xyzrgb", "obj", "stl", "off", "gltf", "glb",
]
# fmt: on
Keep = Literal["centroid", "mean", "center", "first", "last", "nearest", "lowest", "highest"]
GridLayout = Literal["voxcli", "semantickitti", "occ3d"]
ClassNames = Literal["semantickitti", "semantickitti-mapped", "nuscenes", "nuscenes-mapped", "none"]
GridPart = Literal["occupied", "free", "unknown", "path"]
Precision = (
    Literal["auto", "float32", "float64"] | type[np.floating[Any]] | np.dtype[np.floating[Any]] | TorchType
)


# A function names its commonest options itself, and its `**options` must leave those out.


class _Input(TypedDict, total=False):
    """The steps, and what chooses and places the scans of a recording."""

    preset: str | None
    config: Path | None
    no_labels: bool
    label_map: Path | Mapping[int, int] | None
    scale: Mapping[str, float] | None
    min_range: Number | None
    max_range: Number | None
    drop_box: ArrayLike | None
    camera_view: Path | ArrayLike | None
    image_size: ArrayLike | None
    poses: Path | ArrayLike | None
    calib: Path | None
    mount: Path | ArrayLike | None
    pose_frame: str | None
    clock: Literal["header", "recorded"] | None
    max_gap: Number | None
    deskew: bool | None
    no_deskew: bool
    time_field: str | None
    drop_moving: bool
    sweeps: Whole | None
    ahead: Whole | None
    frames: slice | range | str | Sequence[int | None] | None
    topic: str | None
    scan: Whole | None
    transform: Path | ArrayLike | None


class _Tiles(TypedDict, total=False):
    tiles: bool | None
    no_tiles: bool


class _Where(TypedDict, total=False):
    where: str | None


class _Files(TypedDict, total=False):
    format: FormatName | None
    columns: int | Names | None


class _Machine(_Input, _Files, total=False):
    device: str | None


class _Memory(TypedDict, total=False):
    memory_limit: int | str | None


class _Cells(TypedDict, total=False):
    rounding: Literal["floor", "nearest"]
    coordinates: Literal["cartesian", "cylindrical"]
    clamp: bool


class _Voting(_Machine, _Where, total=False):
    dtype: Precision
    backend: str
    ignore_label: Whole | None
    mixed_labels: Literal["majority", "ignore"]


class _Loading(TypedDict, total=False):
    ignore_key: Names | None
    shuffle: Whole | None


class _Model(TypedDict, total=False):
    model_input: bool
    infos: Path | None
    training: bool


class _Hard(TypedDict, total=False):
    hard: bool


class _LabelFiles(TypedDict, total=False):
    labels: Path | Sequence[Path] | None


class _Reducing(_Voting, _Cells, _Loading, _Tiles, total=False):
    mesh: Literal["surface", "solid", "vertices"]
    reduce: ReductionWord
    features: Names | None
    stats: Names | None
    min_points: Whole
    max_points: Whole | None
    max_voxels: Whole | None
    threads: Whole | None


class _Voxelizing(_Reducing, _Memory, total=False):
    order: Literal["zyx", "xyz"]
    point_map: bool
    no_voxels: bool
    packed: bool
    padded: bool
    dense: bool
    fill: Number | None


class ReadOptions(_Input, _Where, _Loading, _Model, _LabelFiles, _Tiles): ...


class VoxelizeOptions(_Voxelizing, _Model, _Hard): ...


class VoxelizerOptions(VoxelizeOptions, _LabelFiles): ...


class _Sizes(TypedDict, total=False):
    voxel_size: ArrayLike | None
    range: ArrayLike | None
    origin: ArrayLike | None
    resolution: Whole | None


class PresetOptions(_Voxelizing, _LabelFiles, _Sizes): ...


class ConfigOptions(PresetOptions, _Hard): ...


class DownsampleOptions(_Machine, _Memory, _Cells, _Tiles, total=False):
    source_rows: bool


class OccupancyOptions(_Voting, _Memory, total=False):
    scan_counts: bool
    no_beams: bool
    heights: ArrayLike | None
    layout: GridLayout | None


class DrawOptions(_Reducing, _Model, _Hard, _Sizes, total=False):
    join: bool
    terminal: bool
    window: bool
