"""Which grids a detector's backbone can take, going by its config."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from voxcli.grid import Grid, make_lattice
from voxcli.warning import UsageWarning

_SPARSE = ("VoxelBackBone8x", "VoxelResBackBone8x", "VoxelBackBone8xFocal", "UNetV2")
_SPARSE_STRIDE, _SPARSE_CHANNELS = 8, 128
_SEARCHED = 4096  # cells on either side, for the nearest that fit


class Backbone(NamedTuple):
    stride: int = 1  # of the map that the 2D layers get
    levels: Sequence[
        tuple[int, float]
    ] = ()  # each one's stride, and its factor of upsampling before they join
    has_anchors: bool = False  # which are laid out from the grid, and not from the map
    are_pillars: bool = False
    channels: int | None = (
        None  # that the 2D layers expect from a sparse backbone, which flattens z into them
    )
    last_padding: int = 0  # of the sparse backbone's last layer, in z
    stated: tuple[str, tuple[int | None, ...]] | None = None  # a key that repeats the cells in x, y and z

    def takes_across(self, cells: int) -> bool:
        """Strided layers round up, so the levels may differ in size once they are upsampled."""
        size, stride = -(-cells // self.stride), self.stride
        joined, expected = set[int](), set[int]()
        for step, factor in self.levels:
            size, stride = -(-size // step), stride * step
            joined.add(round(size * factor) if factor >= 1 else size // round(1 / factor))
            expected.add(cells // max(round(stride / factor), 1))
        return len(joined | expected if self.has_anchors else joined) <= 1

    def takes_up(self, cells: int) -> bool:
        return cells == 1 if self.are_pillars else self.channels in (None, self.channels_from(cells))

    def channels_from(self, cells: int) -> int:
        layers = -(-(cells + 1) // 4)  # the first two strided layers are padded
        return max((((layers - 3) // 2 + 1) + 2 * self.last_padding - 3) // 2 + 1, 0) * _SPARSE_CHANNELS


# For a preset or a dataset's config: most backbones halve the grid four times, and join the last two levels.
USUAL = Backbone(16, [(1, 1)], has_anchors=True)


def described(read: Callable[[dict[str, Any]], Backbone | None], config: dict[str, Any]) -> Backbone | None:
    """None for a backbone that voxcli does not know, or whose settings it cannot work out."""
    try:
        return read(config)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None


def _levels(strides: Sequence[Any], factors: Sequence[Any]) -> list[tuple[int, float]]:
    levels = [(int(stride), float(factor)) for stride, factor in zip(strides, factors, strict=False)]
    is_sound = all(1 <= stride <= 64 and 1 / 64 <= factor <= 64 for stride, factor in levels)
    return levels if is_sound and len(levels) == len(strides) else []


def of_openpcdet(config: dict[str, Any]) -> Backbone | None:
    model = config["MODEL"]
    sparse, flatten, flat = (model.get(key) or {} for key in ("BACKBONE_3D", "MAP_TO_BEV", "BACKBONE_2D"))
    levels = []
    if flat.get("NAME") in ("BaseBEVBackbone", "BaseBEVResBackbone"):
        levels = _levels(flat.get("LAYER_STRIDES") or (), flat.get("UPSAMPLE_STRIDES") or ())
    own = Backbone(levels=levels, has_anchors="ANCHOR_GENERATOR_CONFIG" in (model.get("DENSE_HEAD") or {}))
    if flatten.get("NAME") == "PointPillarScatter":
        return own._replace(are_pillars=True)
    if flatten.get("NAME") == "HeightCompression" and sparse.get("NAME") in _SPARSE:
        channels, padding = int(flatten["NUM_BEV_FEATURES"]), int(sparse.get("last_pad", 0))
        return own._replace(stride=_SPARSE_STRIDE, channels=channels, last_padding=padding)
    return None


def of_mmdetection3d(config: dict[str, Any]) -> Backbone | None:
    model = config["model"]
    middle, flat, neck = (
        model.get(f"pts_{key}") or model.get(key) or {} for key in ("middle_encoder", "backbone", "neck")
    )
    is_second = flat.get("type") == "SECOND"
    own = Backbone()
    if is_second and neck.get("type") == "SECONDFPN":
        own = Backbone(
            levels=_levels(flat.get("layer_strides", (2, 2, 2)), neck.get("upsample_strides", (1, 2, 4)))
        )
    if middle["type"] == "PointPillarsScatter":
        y, x = map(int, middle["output_shape"])
        return own._replace(are_pillars=True, stated=("output_shape", (x, y, None)))
    if middle["type"] in ("SparseEncoder", "SparseEncoderSASSD", "SparseUNet"):
        z, y, x = map(int, middle["sparse_shape"])
        is_usual = is_second and middle.get("output_channels", _SPARSE_CHANNELS) == _SPARSE_CHANNELS
        channels = int(flat.get("in_channels", 128)) if is_usual else None
        return own._replace(stride=_SPARSE_STRIDE, channels=channels, stated=("sparse_shape", (x, y, z - 1)))
    return None


def backbone_warnings(grid: Grid, backbone: Backbone) -> Iterator[UsageWarning]:
    if grid.range is None:
        return
    shape, key, stated = make_lattice(grid, "float32").shape, *(backbone.stated or ("", (None,) * 3))
    for axis, cells, low, size, own in zip("xyz", shape, grid.range, grid.voxel_size, stated, strict=False):
        takes = backbone.takes_up if axis == "z" else backbone.takes_across
        if own is not None and own != cells:
            yield UsageWarning(
                "backbone",
                f"the grid has {cells} cells in {axis}, and the backbone's {key} is for {own}",
                f"end the range at {axis} = {low + own * size:.10g}, or change {key}",
            )
        elif not takes(cells):
            ways = range(cells - 1, max(cells - _SEARCHED, 0), -1), range(cells + 1, cells + _SEARCHED)
            nearest = [count for way in ways for count in itertools.islice(filter(takes, way), 1)]
            ends = " or ".join(f"{low + count * size:.10g}" for count in nearest)
            fixes = [f"end the range at {axis} = {ends}, for {' or '.join(map(str, nearest))} cells"] * bool(
                ends
            )
            if axis == "z":
                closest = min(nearest, key=lambda count: abs(count - cells), default=0)
                fixes += [f"make the voxels {cells * size / closest:.6g} high"] if closest else []
            fix = ", or ".join(fixes) or "change the backbone"
            yield UsageWarning(
                "backbone", f"the grid has {cells} cells in {axis}, {_cause(backbone, axis, cells)}", fix
            )


def _cause(backbone: Backbone, axis: str, cells: int) -> str:
    if backbone is USUAL:
        return f"and detection backbones need a multiple of {USUAL.stride}"
    if axis != "z":
        return "for which the backbone's maps would not match in size"
    if backbone.are_pillars:
        return "and a backbone of pillars needs 1"
    channels = backbone.channels_from(cells)
    return f"which give the 2D backbone {channels} channels, where its config says {backbone.channels}"
