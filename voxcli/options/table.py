"""The table of options, and of the operations that take each.

It gives the flags, the TOML keys, Python's keywords, a result's `meta` and a batch's fingerprint.
Nothing here loads NumPy, so that `--help` is quick. Stored files hold the names, which never change.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

from voxcli.options import values
from voxcli.options.reductions import REDUCTION, RULE, STATISTICS, WORDS
from voxcli.options.values import FLAG, NUMBERS, PATH, TEXT, Kind, by_field, choice, whole

MAX_POINTS = 2**31 - 1  # rows and counts are int32

SCATTER_MODES = ("replace", "add", "multiply")
KEEPS = ("centroid", "center", "first", "last", "nearest", "lowest", "highest")


# Whoever takes options: the three operations, and reading a cloud as `voxcli.read` and `info` do.
VOXELIZE, DOWNSAMPLE, OCCUPANCY, READ = "voxelize", "downsample", "occupancy", "read"
OPERATIONS = (VOXELIZE, DOWNSAMPLE, OCCUPANCY)
_EVERYONE = (*OPERATIONS, READ)

# Where an option's value is kept, which is also its place in a batch's fingerprint. The first four are in
# the `Request`; "running" and "job" are in no fingerprint, and "job" only steers `settings.resolve`.
Part = Literal["request", "downsampling", "occupancy", "running", "grid", "reading", "job"]


class Option(NamedTuple):
    name: str
    kind: Kind
    metavar: str | None
    help: str | None  # None: there is no flag and no TOML key
    default: Any = None
    part: Part = "request"
    meta: bool = True  # for the part "request": whether a result's `meta` records it
    file: bool = False  # the value may name a file, which is then an input too
    operations: tuple[str, ...] = ()  # those that take it
    lengths: tuple[int, ...] = ()  # of a list of numbers, ascending

    @property
    def is_public(self) -> bool:
        return self.help is not None or self.name == "padded"

    @property
    def flag(self) -> str:
        if self.help is None:
            return self.name
        return "--" + {"rules": "rule"}.get(self.name, self.name).replace("_", "-")


def _in_module(module: str, function: str = "check") -> Any:
    """A function of a module that loads only once its option is given."""
    return lambda value: getattr(importlib.import_module(f"voxcli.{module}"), function)(value)


def _in_step(step: str, function: str = "check") -> Any:
    return _in_module(f"steps.{step}", function)


def _taken_by(operations: tuple[str, ...], *options: Option) -> tuple[Option, ...]:
    """Gives `operations` to each option that does not list its own."""
    return tuple(option._replace(operations=option.operations or operations) for option in options)


def _keep(value: Any) -> str:
    return "centroid" if _KEEP.check(value) == "mean" else value


def _precision(value: Any) -> str:
    """Also numpy.float64, numpy.dtype("f8") and torch.float64."""
    return _DTYPES.check(getattr(value, "__name__", str(value)).removeprefix("torch."))


_KEEP = choice(*KEEPS, "mean")
_DTYPES = choice("auto", "float32", "float64")
_COUNT = whole(1, MAX_POINTS)
_SEED = whole(0, 2**32 - 1)
_BOX = "X0,Y0,Z0,X1,Y1,Z1"

# fmt: off
# Each becomes a step in steps/compiling.py. Those with no flag come with a model.
STEPS = _taken_by(
    _EVERYONE,
    Option("label_map", Kind(_in_step("label_map")), "FILE|NAME",
           "Replace labels by a YAML or JSON mapping, which may be under the key learning_map, or by the "
           "19 classes of semantickitti or the 16 of nuscenes, with 0 for unlabelled points. A label that "
           "is not in the map is an error.", file=True),
    Option("where", Kind(_in_step("where"), join=_in_step("where", "all_of")), "EXPR",
           "Keep only points that pass, as in 'classification==2'."),
    Option("scale", by_field(values.FACTOR, "FIELD=FACTOR, such as intensity=1/255"), "FIELD=FACTOR",
           "Multiply a field, as in intensity=1/255; repeat it for more fields."),
    Option("tanh", values.NAMES, None, None),
    Option("min_range", values.DISTANCE, "R", "Drop points nearer the sensor."),
    Option("max_range", values.DISTANCE, "R", "Drop points farther from it."),
    Option("drop_box", Kind(_in_step("filters", "check_boxes"), join=_in_step("filters", "all_boxes")), _BOX,
           "Drop points strictly inside, such as those on the vehicle. A bound can be inf. Repeat it for "
           "more boxes.", lengths=(6,)),
    Option("camera_view", Kind(_in_step("camera_view")), "CALIB",
           "Keep what KITTI's left colour camera sees, by a calibration file of the object, tracking or "
           "odometry benchmark. With a folder or auto, each scan takes its calib/N.txt or its sequence's "
           "calib.txt.", file=True),
    Option("transform", Kind(_in_step("transform")), "FILE|NUMBERS",
           "Move the points by a 3 x 4 or 4 x 4 matrix, row by row: typed, in a text file or in an .npy.",
           file=True, lengths=(12, 16)),
    Option("crop", NUMBERS, None, None),
    Option("polar", FLAG, None, None),
    Option("shuffle", _SEED._replace(check=lambda seed: None if seed is False else _SEED.check(seed)), "SEED",
           "Shuffle the points, as training does, by numpy.random.RandomState(SEED).permutation.",
           operations=(VOXELIZE, READ)),
)

# By their headings in --help.
GROUPS = {
    "Grid": _taken_by(
        OPERATIONS,
        Option("voxel_size", NUMBERS, "S|SX,SY,SZ", "Edge lengths; inf in z makes columns.", part="grid",
               lengths=(1, 3)),
        Option("range", NUMBERS, _BOX, "The grid's box. Default: fit the cloud.", part="grid", lengths=(6,)),
        Option("resolution", _COUNT, "N", "Or a cube of N cells a side around the input.",
               part="grid", operations=(VOXELIZE,)),
        Option("mesh", choice("surface", "solid", "vertices"), None, "What counts of a mesh.",
               "surface", operations=(VOXELIZE,)),
        Option("preset", TEXT, "NAME", "A model's grid, caps and layout: see voxcli presets.", part="job",
               operations=_EVERYONE),
        Option("config", PATH, "FILE", "The same from OpenPCDet, MMDetection3D or TOML.", part="job",
               operations=_EVERYONE),
        Option("origin", NUMBERS, "X,Y,Z", "A corner of a fitted grid. Default: 0,0,0.", part="grid",
               lengths=(3,)),
        Option("dtype", _DTYPES._replace(check=_precision), None,
               "The precision in which cells are found; auto is float32 unless that is too coarse for the "
               "coordinates. One of.", "auto"),
    ),
    "Model input": _taken_by(
        (VOXELIZE, READ),
        Option("model_input", FLAG, None, "Give exactly what the preset's or config's model gets.", False),
        Option("infos", PATH, "FILE",
               "The framework's info pickle, such as nuscenes_infos_val.pkl, for sweeps and boxes. Reading "
               "it runs no code. batch and survey skip the scans that it does not list.",
               part="job", file=True),
        Option("training", FLAG, None,
               "With --hard or --model-input: take the caps of training. It adds no augmentation.",
               False, "job"),
        Option("ignore_key", values.NAMES._replace(join=lambda given: sum(given, ())), "KEY",
               "With --model-input: this key of the config does not change the points.", part="job"),
        Option("camera_rule", choice("OpenPCDet", "MMDetection3D"), None, None),
        Option("rows", choice("zyx", "xyz"), None, None, "zyx"),  # the axes by which rows ascend
        Option("last_cells", NUMBERS, None, None),  # of each axis that is clamped, else -1
        Option("prepared", choice("cells", "pillars"), None, None),  # also give the points and their cells
        Option("first_label", FLAG, None, None, False),
        Option("sample_voxels", _COUNT, None, None),
    ),
    "Downsampling": _taken_by(
        (DOWNSAMPLE,),
        Option("target_points", _COUNT, "N", "Find a voxel size that leaves about N.",
               part="downsampling"),
        Option("keep", _KEEP._replace(check=_keep), None, "The point that stands for a voxel.", "centroid",
               "downsampling"),
        Option("rules", by_field(RULE, f"FIELD=RULE, with one of {WORDS}"), "FIELD=RULE",
               "How a field's values combine, by a word of --reduce, as in z=max or red=vote; repeat it "
               "for more fields.", part="downsampling"),
        Option("source_rows", FLAG, None,
               "For -o NAME.ply, also write NAME.source_rows.npy, each output point's input row. It needs a "
               "--keep that gives input points.", False, "job"),
    ),
    "Occupancy": _taken_by(
        (OCCUPANCY,),
        Option("sensor", values.POINT, "X,Y,Z", "Where beams start. Default: the file's, else 0,0,0.",
               part="occupancy", lengths=(3,)),
        Option("scan_counts", FLAG, None,
               "Also write hits and passes: how many scans had a point in each voxel, and how many only "
               "crossed it.", False, "occupancy"),
        Option("no_beams", FLAG, None, "For a finished map: trace no beams, so no voxel is free.", False,
               "occupancy"),
        Option("heights", values.HEIGHTS, "Z0,Z1", "For -o MAP.yaml: where obstacles count.",
               part="occupancy", lengths=(2,)),
        Option("layout", choice("voxcli", "semantickitti", "occ3d"), None, "Whose files to write.",
               part="occupancy"),
    ),
    "Features": _taken_by(
        (VOXELIZE,),
        Option("reduce", REDUCTION, "NAME", f"How a voxel's points combine: {WORDS}.", "sum"),
        Option("features", values.NAMES, "A,B,...", "Fields to reduce. Default: most.", meta=False),
        Option("stats", STATISTICS, "ITEM,...", "In place of those two, as in count,z:max,z:p95."),
    ),
    "Hard mode": _taken_by(
        (VOXELIZE,),
        Option("hard", FLAG, None, "Use the caps of the preset or config.", False, "job"),
        Option("max_points", _COUNT, "T", "Keep each voxel's first T points."),
        Option("max_voxels", _COUNT, "V", "Keep the first V voxels."),
    ),
    "Labels": _taken_by(
        (VOXELIZE, OCCUPANCY),
        Option("labels", PATH._replace(join=lambda given: given[0] if len(given) == 1 else tuple(given)),
               "FIELD|FILE", "Give each voxel its majority label; auto finds them.", part="job", file=True,
               operations=_EVERYONE),
        Option("no_labels", FLAG, None, "Leave out the labels that a dataset comes with.", False, "job",
               operations=_EVERYONE),
        Option("ignore_label", whole(-(2**63), 2**63 - 1), "N",
               "This label, after any --label-map, casts no vote. A voxel gets it only if it has no other."),
        Option("mixed_labels", choice("majority", "ignore"), None,
               "Whether a voxel whose labels disagree gets the most frequent, or --ignore-label.",
               "majority"),
    ),
    "Arrays": _taken_by(
        (VOXELIZE,),
        Option("order", choice("zyx", "xyz"), None, "Column order of coords.", "zyx"),
        Option("point_map", FLAG, None,
               "Also write point_to_voxel: each input point's row in the output, or -1 if it was dropped. "
               "For -o NAME.ply, downsample writes it as NAME.point_to_voxel.npy.",
               False, meta=False, operations=(VOXELIZE, DOWNSAMPLE)),
        Option("no_voxels", FLAG, None, "Leave out hard mode's padded voxels array.", False, "job"),
        Option("packed", FLAG, None,
               "Store hard mode's voxels without their padding. voxcli.load restores it.", False),
        Option("padded", FLAG, None, None, True, meta=False),
        Option("dense", FLAG, None, "Also write the dense [C, Z, Y, X] array.", False, meta=False),
        Option("fill", values.FILL, "VALUE", "What dense holds in empty cells, such as nan. Default: 0."),
    ),
    "Cells": _taken_by(
        (VOXELIZE, DOWNSAMPLE),
        Option("rounding", choice("floor", "nearest"), None,
               "From (p - min) / size to a cell. With nearest, ties go to even, and min is a cell's "
               "centre. One of.", "floor"),
        Option("coordinates", choice("cartesian", "cylindrical"), None,
               "With cylindrical, the size, the range and coords are in radius, angle (from -pi to pi) and "
               "z, while features stay Cartesian. One of.", "cartesian"),
        Option("clamp", FLAG, None,
               "Put finite points outside the range in its nearest cells, instead of dropping them.", False),
    ),
    "Sparse voxels": _taken_by(
        (VOXELIZE, DOWNSAMPLE),
        Option("min_points", _COUNT, "K", "Drop voxels with fewer points.", 1, "downsampling"),
    ),
    "Steps": _taken_by(
        _EVERYONE,
        *STEPS,
        Option("image_size", Kind(_in_step("camera_view", "check_size")), "W,H",
               "For --camera-view: the image's size in pixels. Default: that of image_2/N.png.",
               lengths=(2,)),
    ),
    "Recordings": _taken_by(
        _EVERYONE,
        Option("poses", values.POSES, "SOURCE", "A file of poses, auto, none, a bag's topic or tf:FRAME.",
               meta=False, file=True),
        Option("calib", PATH, "FILE",
               "KITTI's calib.txt, for poses that are the camera's. Each pose P becomes inv(Tr) P Tr.",
               meta=False, file=True),
        Option("mount", Kind(_in_module("sources.poses.mount")), "FILE|NUMBERS",
               "The sensor's pose M on the body that the poses move: X,Y,Z, or X,Y,Z,QX,QY,QZ,QW, or a "
               "rigid matrix row by row. Each pose P becomes P M.", meta=False, file=True,
               lengths=(3, 7, 12, 16)),
        Option("pose_frame", TEXT, "FRAME",
               "In a bag, the frame that the poses move. For clouds in the world frame, the sensor's "
               "frame.", meta=False),
        Option("clock", choice("header", "recorded"), None,
               "Whether a bag's scans go by their header's stamp, or by when they were recorded.",
               meta=False),
        Option("max_gap", values.DURATION, "SECONDS",
               "A scan between two poses further apart than this has no pose. Default: 10 times their "
               "usual step, from 0.5 to 10 s, but at most 2 s where the sensor moved by over 1 m and there "
               "are over three poses.", meta=False),
        Option("deskew", FLAG, None, "Give each point the pose at its own time.", False),
        Option("no_deskew", FLAG, None, "The scans have times, but are corrected already.", False, "running"),
        Option("time_field", TEXT, "NAME",
               "The field with the points' times, if --deskew does not find it."),
        Option("drop_moving", FLAG, None, "Drop the points that other scans saw through.", False),
        Option("sweeps", whole(1, 100_000), "K", "Merge each scan with the K - 1 before it."),
        Option("ahead", whole(0, 100_000), "K", "Merge each scan with the K after it."),
        Option("scan", whole(0, 2**63), "N", "Take the scan named N, or the N-th.", part="running"),
        Option("frames", values.SLICE, "A:B:STEP", "Only this slice of the scans.", part="running"),
        Option("topic", TEXT, "NAME", "A bag's cloud topic, if it has several.", meta=False),
    ),
    "Tiles": _taken_by(
        (VOXELIZE, DOWNSAMPLE, READ),
        Option("tiles", FLAG, None, "LAS files are one survey, even if they cover each other.", False,
               "running"),
        Option("no_tiles", FLAG, None, "Treat each LAS file alone, not as a survey's tile.", False,
               "running"),
        # Six numbers: where a fitted grid lies if it has no point, and the heights that its columns span.
        Option("least_bounds", NUMBERS, None, None, part="running"),
    ),
    "Reading": _taken_by(
        _EVERYONE,
        Option("format", TEXT, "NAME", "The format of a pipe (-) or an odd suffix.", part="reading"),
        Option(
            "columns",
            values.COLUMNS,
            "LAYOUT",
            "Of a file with no header: a count, names as in x,y,z,ring:u2,_:2, or a dataset such as nclt.",
            part="reading",
        ),
    ),
    "Running": _taken_by(
        OPERATIONS,
        Option("backend", TEXT, "NAME", "numpy, cpu, torch, cuda (GPU) or ascend (NPU).", "auto", "running"),
        Option("device", TEXT, "NAME", "Its device, such as cpu, cuda:1, mps or npu.", part="running"),
        Option("threads", whole(1, 1024), "N", "The most threads to use. Default: one a core.",
               part="running"),
        Option("memory_limit", values.SIZE, "SIZE",
               "Stream, and keep each process's memory under this, such as 500M.", part="job"),
    ),
}
# fmt: on

OPTIONS = {option.name: option for group in GROUPS.values() for option in group}

# Why a point reaches no voxel, as reports put it: first what a backend counts, then each filter. Pickles hold
# the counts in this order, so a new cause goes last.
CAUSES = {
    "non_finite": "NaN or infinite",
    "out_of_range": "out of range",
    "max_points": "over --max-points",
    "max_voxels": "over --max-voxels",
    "where": "by --where",
    "min_range": "under --min-range",
    "max_range": "over --max-range",
    "drop_box": "inside --drop-box",
    "camera_view": "outside --camera-view",
    "crop": "outside the model's range",
    "min_points": "under --min-points",
    "moving": "moving",
    "withheld": "withheld",
    "missed_returns": "missed returns",
    "stray_times": "timed outside their scan",
}


def options_in(*parts: Part) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if option.part in parts}


@functools.cache
def taken_by(operation: str) -> frozenset[str]:
    return frozenset(name for name, option in OPTIONS.items() if operation in option.operations)


def is_stated(name: str, value: Any) -> bool:
    """Whether a value asks for anything. None and the option's default do not."""
    return value is not None and not (isinstance(value, str | int) and value == OPTIONS[name].default)


def given_flags(given: Mapping[str, Any], names: Collection[str]) -> str:
    """Those of the named flags that were given, for a message."""
    return ", ".join(
        option.flag for name, option in OPTIONS.items() if name in names and given.get(name) is not None
    )
