"""`voxcli.read` and `Voxelizer.load` of a KITTI scan with mixes of steps."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from common import DATA, KITTI, medians, print_table, verdict

import voxcli

CROP = {"camera_view": DATA / "kitti" / "calib" / "000000.txt", "image_size": (1224, 370)}
SCALE, WHERE = {"scale": {"intensity": 1 / 255}}, {"where": "intensity<0.9 and z>-2"}
OTHERS = {"min_range": 2, "drop_box": (-1, -1, -1, 3, 1, 1), "transform": np.eye(4)[[1, 0, 2]]}
MIXES: dict[str, dict[str, Any]] = {
    "crop": CROP,
    "crop, scale": CROP | SCALE,
    "crop, where": CROP | WHERE,
    "crop, where, scale, range, box, transform": CROP | WHERE | SCALE | OTHERS,
}


def main() -> None:
    calls = {}
    for name, steps in MIXES.items():
        ours, plain = (
            voxcli.Voxelizer.from_preset("kitti-second", backend=backend, threads=1, **steps)
            for backend in ("cpu", "numpy")
        )
        expected = plain.load(KITTI[0]).features
        assert np.array_equal(ours.load(KITTI[0]).features, expected)
        read = functools.partial(voxcli.read, KITTI[0], **steps)
        assert np.array_equal(voxcli.Voxelizer.from_preset("kitti-second")(read()).features, expected)
        calls[f"`load`: {name}"] = lambda _, ours=ours: ours.load(KITTI[0])
        calls[f"`read`: {name}"] = lambda _, read=read: read()
    seconds = medians(calls, 60)
    ratios = {name: own / seconds["`load`: crop"] for name, own in seconds.items()}
    rows = [
        (name, f"{seconds[name] * 1e3:.2f}", f"{ratio:.2f}x", verdict(ratio, 1.5, at_most=True))
        for name, ratio in ratios.items()
    ]
    print_table("Mixes of steps", ("Call", "ms", "Over the first", "Target"), rows)


if __name__ == "__main__":
    main()
