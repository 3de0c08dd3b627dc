"""Runs seeded mixes of options on another build of voxcli, and on this one with each strategy forced in turn.

    python tests/aggregation/compare_builds.py FOLDER_OF_THE_OTHER_BUILD [MIXES [FIRST_SEED]]

The folder is one that `pip install --target` has filled. The files, reports, warnings and errors must be the
same. Real files are among the inputs if `VOXCLI_DATA` names their folder.
"""

import collections
import contextlib
import hashlib
import io
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))
from strategies import HOW_IT_RAN, STRATEGIES, force
from support import SHARED_DATA

import voxcli
from voxcli.cli.app import run

REAL = [
    ("las/autzen_trim.laz", 8, ["intensity", "red", "gps_time"], "classification"),
    ("e57/two_scans.e57", 0.2, ["x", "y"], None),
    ("lidar/nuscenes.pcd.bin", 0.5, ["intensity"], None),
    ("moving/00", 0.5, ["intensity"], "auto"),
]


def make_fields(seed, points, shift=0.0, dtype="f4"):
    """Two voxels have more points than a slab holds, and some values are not finite."""
    rng = np.random.default_rng(seed)
    xyz, place = (rng.random((points, 3)) * (9, 7, 3) - 2).round(2), rng.integers(0, 4, points)
    xyz[place == 0] = rng.random(((place == 0).sum(), 3)).round(1) * 0.9
    xyz[place == 1] = rng.random(((place == 1).sum(), 3)) * 0.9 + (3, 1, -1)
    fields = dict(zip("xyz", (xyz + shift).astype(dtype).T, strict=True))
    fields |= {
        "intensity": (rng.random(points) * 300).astype("f4"),
        "classification": rng.choice([1, 2, 2, 7], points).astype("u1"),
        "gps_time": 3e8 + rng.random(points),
        "return_number": rng.integers(1, 4, points).astype("u1"),
        "number_of_returns": rng.integers(3, 6, points).astype("u1"),
    }
    return fields | {name: rng.integers(0, 4, points).astype("u1") * 80 for name in ("red", "green", "blue")}


def make_inputs():
    """Saves them, and returns each one's arguments, voxel size, fields and source of labels."""
    from e57_files import colour_limits, write_e57

    rng, usual = np.random.default_rng(0), ["intensity", "red", "gps_time", "classification"]
    odd = {
        "zeros": rng.choice([0.0, -0.0], 900).astype("f4"),
        "holes": rng.choice([np.nan, 1, -np.inf, 2, 2], 900),
        "half": rng.normal(size=900).astype("f2"),
        "long": rng.integers(-(2**40), 2**40, 900),
        **{name: rng.normal(size=900).astype("f4") for name in ("nx", "ny", "nz")},
    }
    voxcli.write(voxcli.Cloud(make_fields(0, 900) | odd), "odd.npy")
    flagged = make_fields(1, 900, dtype="f8") | {"isIntensityInvalid": (rng.random(900) < 0.4).astype("u1")}
    voxcli.write(voxcli.Cloud(flagged | {"isColorInvalid": np.zeros(900, "u1")}), "flags.ply")
    for name, shift, dtype in [
        *((f"near.{suffix}", 0, "f4") for suffix in ("ply", "pcd", "csv", "las", "parquet")),
        *((f"far.{suffix}", 4e6, "f8") for suffix in ("ply", "laz")),
        ("next.laz", 4e6 + 3, "f8"),
        ("middle.ply", 3000, "f4"),
        ("wide.ply", 900, "f8"),
    ]:
        voxcli.write(voxcli.Cloud(make_fields(len(name), 900, shift, dtype)), name)
    names = {"cartesianX": "x", "cartesianY": "y", "cartesianZ": "z", "intensity": "intensity"}
    names |= {"colorRed": "red", "colorGreen": "green", "colorBlue": "blue"}
    scans = []
    for number in range(3):
        fields = make_fields(number, 300, dtype="f8")
        points = {name: fields[own].tolist() for name, own in names.items()}
        points |= {"isIntensityInvalid": (rng.random(300) < 0.3).astype(int).tolist()} if number == 1 else {}
        limits = {"intensityMinimum": 0.0, "intensityMaximum": 400.0 + 50 * number}
        pose = {"translation": {"x": 0.5 * number, "y": 0.0, "z": 0.0}}
        scans.append(
            {"points": points, "pose": pose, "intensityLimits": limits, "colorLimits": colour_limits(0, 250)}
        )
    write_e57("scans.e57", *scans)
    table = np.stack(list(make_fields(2, 900).values())[:4], 1)
    table[::50, 1] = np.nan
    table.tofile("scan.bin")
    rng.integers(0, 5, 900).astype("<u4").tofile("scan.label")
    inputs = [
        (["odd.npy"], 1, [*odd, "intensity"], "classification"),
        (["scan.bin", "--columns", "4"], 1, ["intensity"], "scan.label"),
        (["scans.e57"], 1, ["intensity", "red"], None),
        (["far.laz", "next.laz"], 1, usual, "classification"),
        (["near.ply", "wide.ply"], 1, usual, "classification"),
        *(([path.name], 1, usual, "classification") for path in sorted(Path().glob("[nfmw]*.*"))),
    ]
    for name, start in (("near", 0), ("middle", 8100), ("far", 5e6)):
        poses = np.tile(np.eye(4), (17, 1, 1))
        for number, pose in enumerate(poses):
            sine, cosine = np.sin(number / 9), np.cos(number / 9)
            pose[:2] = [[cosine, -sine, 0, start + number / 3], [sine, cosine, 0, number / 7]]
        np.save(f"poses-{name}.npy", poses)
        for suffix in ("ply", "bin", "las"):
            Path(suffix).mkdir(exist_ok=True)
            for number in range(17 * (start == 0)):
                fields = dict(list(make_fields(number, 60).items())[: 4 if suffix == "bin" else None])
                voxcli.write(voxcli.Cloud(fields), f"{suffix}/{number:03}.{suffix}")
                rng.integers(0, 3, 60).astype("<u4").tofile(f"{suffix}/{number:03}.label")
            arguments = [suffix, "--poses", f"poses-{name}.npy", *["--columns", "4"] * (suffix == "bin")]
            inputs.append((arguments, 1, ["intensity"] if suffix == "bin" else usual, "auto"))
    real = [([str(SHARED_DATA / path)], *rest) for path, *rest in REAL if (SHARED_DATA / path).exists()]
    return inputs * 3 + real


def make_mix(seed, inputs):
    """A command line, without its `--json`."""
    rng = random.Random(seed)
    arguments, size, fields, labels = rng.choice(inputs)
    size *= rng.choice([0.5, 1, 1, 4])

    def maybe(chance, *choices):
        return rng.choice(choices).split() if rng.random() < chance else []

    def some(words, sign):
        names = rng.sample(["z", *fields], rng.randint(1, min(3, len(fields) + 1)))
        return ",".join(f"{name}{sign}{rng.choice(words.split())}" for name in names)

    is_near = not any(word in " ".join(arguments) for word in ("far", "middle", "wide", "next", "autzen"))
    flags = ["--voxel-size", rng.choice([f"{size}"] * 4 + [f"{size},{size},inf"])]
    flags += maybe(
        0.3 * is_near, "--range 0,0,-1,4.2,3,1", "--range=-1,-2,-1,4,2,1 --clamp", "--range 90,90,90,99,99,99"
    )
    flags += maybe(0.1 * (len(flags) == 2), "--origin 0.3,0.1,0.2") + maybe(
        0.2, "--dtype float32", "--dtype float64"
    )
    flags += maybe(0.12, "--rounding nearest", "--coordinates cylindrical") + maybe(0.12, "--point-map")
    flags += maybe(
        0.3, "--where z>0", "--scale intensity=3", "--min-range 1", "--transform 1,0,0,1e6,0,1,0,0,0,0,1,0"
    )
    flags += maybe(0.12, "--backend numpy", "--backend numpy", "--backend torch --device cpu") + maybe(
        0.1, "--threads 1"
    )
    flags += maybe(0.3 * bool(labels), f"--labels {labels}")
    if rng.random() < 0.45:
        flags += maybe(0.6, *(f"--keep {one}" for one in ("center", "first", "nearest", "lowest", "highest")))
        flags += maybe(0.5 * ("--keep" in flags and "center" not in flags), "--source-rows")
        flags += maybe(
            0.5,
            f"--rule {some('mean vote median first min max', '=')}",
            "--rule red=vote,green=vote,blue=vote" * ("red" in fields),
        )
        flags += maybe(0.2, "--min-points 3")
        return ["downsample", *arguments, *flags, "-o", f"out/a.{rng.choice(['npy', 'pcd', 'ply', 'las'])}"]
    statistics = some("sum mean min max first last std median p90 mode", ":")
    flags += maybe(0.4, f"--stats {statistics}", f"--stats count,{statistics}") or (
        maybe(0.7, *(f"--reduce {one}" for one in ("mean", "mean", "max", "min", "prod", "first", "last")))
        + maybe(0.3, f"--features {','.join(rng.sample(['x', *fields], 2))}")
    )
    flags += maybe(0.5 * ("--labels" in flags), "--ignore-label 2", "--ignore-label -1 --mixed-labels ignore")
    flags += maybe(
        0.15,
        "--max-points 3",
        "--max-points 120 --max-voxels 40",
        "--max-points 4 --packed",
        "--max-voxels 9",
    )
    flags += maybe(0.2, "--order xyz") + maybe(
        0.15 * (is_near and "/" not in arguments[0]), "--dense", "--dense --fill nan"
    )
    suffix = rng.choice(["npz"] * 5 + ["csv", "tif" if "inf" in flags[1] else "ply"])
    return ["voxelize", *arguments, *flags, "-o", f"out/a.{suffix}"]


def outcome(command):
    shutil.rmtree("out", ignore_errors=True)
    os.mkdir("out")
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = run([*command, "--json"])
    report = {
        key: value for key, value in json.loads(out.getvalue() or "{}").items() if key not in HOW_IT_RAN
    }
    files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in Path("out").iterdir()}
    return {"status": status, "error": status and err.getvalue().splitlines()[-1], **report, "files": files}


def main(other, mixes=400, first=0):
    warnings.simplefilter("ignore")
    inputs = make_inputs()
    commands = [make_mix(seed, inputs) for seed in range(int(first), int(first) + int(mixes))]
    environment = {**os.environ, "PYTHONPATH": other}
    asked = {"input": json.dumps(commands), "env": environment, "text": True, "stdout": subprocess.PIPE}
    expected = json.loads(subprocess.run([sys.executable, __file__], check=True, **asked).stdout)
    tally = collections.Counter()
    for command, theirs in zip(commands, expected, strict=True):
        sizes = (37, 90, 2000) if theirs.get("points", 0) < 5000 else (20_000, 50_000, 2000)
        for strategy in STRATEGIES:
            with pytest.MonkeyPatch.context() as patch:
                flags, ran = force(patch, strategy, *sizes)
                ours = outcome([*command, *flags])
            tally[f"{strategy}: {'error' if ours['status'] else ran[-1]}"] += 1
            if ours != theirs:
                tally["DIFFERENT"] += 1
                keys = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
                print(
                    strategy,
                    "|",
                    *command,
                    *(f"\n  {key}: {ours.get(key)} / {theirs.get(key)}" for key in keys[:2]),
                )
    print(*(f"{count:5} {name}" for name, count in sorted(tally.items())), sep="\n")
    return tally["DIFFERENT"] > 0


if __name__ == "__main__":
    if len(sys.argv) == 1:  # as the other build
        assert voxcli.__file__.startswith(os.environ["PYTHONPATH"])
        print(json.dumps(list(map(outcome, json.load(sys.stdin)))))
    else:
        build = os.path.abspath(sys.argv[1])
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            sys.exit(main(build, *sys.argv[2:]))
