"""`public_surface.txt` pins the names, arguments, flags and report keys that the manual documents.

A line gains a word when the manual does. A word may leave it only with an upgrade step in CHANGELOG.md.
"""

import dataclasses
import importlib
import inspect
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, SAMPLES

import voxcli
from voxcli.cli.app import COMMANDS
from voxcli.options.reductions import NAMES
from voxcli.options.table import OPTIONS
from voxcli.settings.presets import presets

LINES = (ROOT / "tests" / "public_surface.txt").read_text().splitlines()
PINNED = {name: words.split() for name, _, words in (line.partition(":") for line in LINES if line)}

PAGES = (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))
OPTION_REFERENCE = runpy.run_path(str(ROOT / "scripts" / "site" / "option_reference.py"))["markdown"]()
MANUAL = "".join(page.read_text(encoding="utf-8") for page in PAGES) + OPTION_REFERENCE
DOCUMENTED = set(re.findall(r"[\w-]+", " ".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.DOTALL))))
PACKAGES = ("voxcli", "voxcli.ops", "voxcli.nn", "voxcli.compat", "voxcli.backends")
# Programs get these from voxcli, and the manual shows no way to make one.
RESULTS = ("Batch", "Downsampled", "Groups", "Occupancy", "Voxels")

# The members that the docs list. The classes have others, for voxcli's own use.
MEMBERS = {
    "Cloud": ["names", "warnings", "with_fields"],
    "Voxels": [
        "coords",
        "features",
        "counts",
        "point_to_voxel",
        "voxels",
        "labels",
        "dense",
        "points",
        "point_coords",
        "meta",
        "warnings",
        "centers",
        "to_points",
        "spatial_shape",
        "to_open3d",
        "to_mask",
    ],
    "Occupancy": ["state", "labels", "hits", "passes", "sensors", "meta", "warnings", "centers", "totals"],
    "Batch": ["batch_size", "coords", "features", "counts", "to", "pin_memory", "spatial_shape", "to_points"],
    "Groups": ["coords", "index", "counts", "batch_size", "spatial_shape"],
    "Downsampled": ["cloud", "counts", "source_rows", "rules", "warnings"],
    "GridSample": ["__call__"],
    "Voxelizer": ["from_preset", "from_config", "load", "__call__"],
    "Backend": ["voxelize", "dynamic_voxelize", "scatter_sum", "scatter", "sum_last_axis", "trunc"],
    "Point2VoxelCPU3d": ["point_to_voxel", "point_to_voxel_empty_mean"],
    "PointToVoxel": ["__call__", "generate_voxel_with_id"],
    "Voxelization": ["forward"],
    "DynamicScatter": ["forward"],
}


def pinned(kind):
    return {
        name.removeprefix(f"{kind} "): words for name, words in PINNED.items() if name.startswith(f"{kind} ")
    }


def arguments(function):
    """In order, with their defaults and without annotations."""
    signature = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return [
        word.replace(" ", "") for word in str(inspect.Signature(bare))[1:-1].split(", ") if word != "self"
    ]


def python_surface():
    found = {
        "options": sorted(
            name for name, option in OPTIONS.items() if option.is_public and DOCUMENTED & {name, option.flag}
        ),
        "presets": sorted(presets()),
    }
    for package in PACKAGES:
        module = importlib.import_module(package)
        found[module.__name__] = sorted(module.__all__)
        for name in module.__all__:
            value = getattr(module, name)
            if isinstance(value, type) and issubclass(value, Exception):
                found[name] = [base.__name__ for base in value.__bases__]
            elif package == "voxcli.nn" and name not in RESULTS:  # `ops` has a `scatter` too
                found[f"nn.{name}"] = arguments(value)
            elif name == "Cloud":
                found[name] = arguments(value)[:1]
            elif callable(value) and name not in RESULTS:
                found[name] = arguments(value)
            fields = (
                [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            )
            for member in MEMBERS.get(name, ()):
                held = None if member in fields else getattr(value, member)
                found[f"{name}.{member}"] = arguments(held) if callable(held) else ["attribute"]
    return found


def flags():
    found = {}
    for name in COMMANDS:
        command = importlib.import_module(f"voxcli.cli.{name}").command
        for label, each in (
            {name: command} | {f"{name} {k}": v for k, v in getattr(command, "commands", {}).items()}
        ).items():
            found[label] = sorted(
                flag + "".join(f"|{choice}" for choice in getattr(option.type, "choices", ()))
                for option in each.params
                for flag in option.opts
                if flag.startswith("-") and flag in DOCUMENTED
            )
    return found


def keys(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in keys(item, path)}
    if not isinstance(value, dict):
        return set()
    return {
        key
        for name in value.keys() & DOCUMENTED
        for key in (path + name, *keys(value[name], f"{path}{name}."))
    }


def reports(cli):
    street, grid = SAMPLES / "street.bin", ("--preset", "kitti-pointpillars", "--backend", "numpy")
    np.save("x.npy", np.ones(3, np.float32))
    Path("bad.bin").write_bytes(b"\1")
    Path("good.bin").write_bytes(street.read_bytes())
    commands = {
        "voxelize": ("voxelize", street, *grid, "-o", "a.npz", "--preview", "a.png"),
        "batch --dry-run": ("batch", "*.bin", *grid, "-o", "out", "--dry-run"),
        "batch": ("batch", "*.bin", *grid, "-o", "out", "--jobs", 1),
        "bench": ("bench", "--repeats", 1, "--backend", "numpy", "--report", "a.json"),
        "diff of reports": ("diff", "a.json", "a.json"),
        "survey": ("survey", "*.bin", "--preset", "kitti-pointpillars", "--jobs", 1),
    }
    found = {
        name: sorted(keys(json.loads(cli(*command, "--json").out))) for name, command in commands.items()
    }
    rows = [json.loads(line) for line in Path("out/manifest.jsonl").read_text().splitlines()]
    return found | {"manifest": sorted(keys(rows)), "meta": sorted(keys(voxcli.load("a.npz").meta))}


def test_python_names_and_arguments():
    pytest.importorskip("torch")
    assert python_surface() == pinned("python")


def test_the_api_reference_has_the_public_names_and_no_others():
    pytest.importorskip("torch")
    page = (ROOT / "docs" / "reference" / "api.md").read_text(encoding="utf-8")
    shown = dict(re.findall(r"^::: (\S+)(?:\n +options:\n +members: \[(.*)\])?", page, re.MULTILINE))
    public = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in map(importlib.import_module, PACKAGES)
        for name in module.__all__
    }
    assert shown.keys() == public.keys() - {"voxcli.__version__", "voxcli.compat"}
    for path, members in shown.items():
        if isinstance(public[path], type):
            methods, expected = set(re.findall(r"\w+", members)), set(MEMBERS.get(path.split(".")[-1], ()))
            assert methods <= expected, path
            assert expected - methods <= set(re.findall(r"\w+", public[path].__doc__)), path


def test_the_words_of_reduce():
    assert {"sum", "mean", "max", "min", "prod", "first", "last", "std", "median", "mode", "vote"} <= set(
        NAMES
    )


def test_flags():
    assert flags() == pinned("flags")


def test_report_keys(cli):
    assert reports(cli) == pinned("report")
