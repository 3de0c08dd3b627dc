"""Make the simulated samples: `python sample_data/generate.py [FOLDER]`. Needs only NumPy."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Triple = tuple[float, float, float]

# SemanticKITTI's class ids, and how strongly each class reflects.
CAR, PERSON, ROAD, SIDEWALK, BUILDING, FENCE, MARKING, LEAVES, TRUNK, POLE, SIGN = (
    10, 30, 40, 48, 50, 51, 60, 70, 71, 80, 81,
)  # fmt: skip
MOVING_CAR = 252
REFLECTANCE = {
    CAR: 0.12, MOVING_CAR: 0.12, PERSON: 0.25, ROAD: 0.2, SIDEWALK: 0.33, BUILDING: 0.42, FENCE: 0.3,
    MARKING: 0.8, LEAVES: 0.5, TRUNK: 0.35, POLE: 0.45, SIGN: 0.95,
}  # fmt: skip

SENSOR_HEIGHT = 1.73
BEAMS, STEPS, REACH = 64, 1400, 80.0
DRIVE_SCANS, DRIVE_BEAMS, DRIVE_STEPS, DRIVE_REACH = 8, 24, 360, 40.0
ROOM_POINTS = 76_000


class Solid(NamedTuple):
    """A box, or the ellipsoid inside it. Heights count from the road."""

    low: Triple
    high: Triple
    label: int
    instance: int = 0
    round: bool = False


def post(x: float, y: float, width: float, bottom: float, top: float, *kind: Any) -> Solid:
    return Solid((x - width / 2, y - width / 2, bottom), (x + width / 2, y + width / 2, top), *kind)


def street_solids(random: np.random.RandomState) -> Iterator[Solid]:
    """A road along x, with a crossing ahead and a park on its right."""
    yield Solid((-90, -90, -1), (90, 90, 0), ROAD)
    for start, end in ((-90, 15), (24, 90)):
        yield Solid((start, 6.5, 0), (end, 90, 0.14), SIDEWALK)
        yield Solid((start, -90, 0), (end, -6.5, 0.14), SIDEWALK)
    for side, start, end, setback in ((1, -60, 12, 13), (1, 28, 75, 11), (-1, 28, 75, 15), (-1, -40, 12, 28)):
        edges = np.linspace(start, end, 6)
        for left, right in itertools.pairwise(edges):
            front = setback + random.uniform(0, 2.5)
            near, far = sorted((side * front, side * (front + 10)))
            yield Solid(
                (left, near, 0), (right - random.choice((0, 2)), far, random.uniform(6, 12)), BUILDING
            )
    yield Solid((-30, -10.6, 0), (-4, -10.5, 0.9), FENCE)
    cars = [(x, 5.3) for x in (-24, -17, -6, 7, 30, 37, 50)] + [(x, -5.3) for x in (-13, 10, 29, 43)]
    for number, (x, y) in enumerate([*cars, (15, -1.9), (-11, 2), (26, 2), (40, -1.8)], 1):
        half, roof = random.uniform(2.0, 2.3), random.uniform(1.4, 1.65)
        yield Solid((x - half, y - 0.88, 0.28), (x + half, y + 0.88, 0.92), CAR, number)
        yield Solid((x - half + 0.5, y - 0.76, 0.92), (x + half - 1.3, y + 0.76, roof), CAR, number)
        for axle in (x - 1.35, x + 1.35):
            yield Solid((axle - 0.3, y - 0.9, 0), (axle + 0.3, y + 0.9, 0.6), CAR, number)
    trees = [(x, 8.5) for x in (-32, -20, -10, 12, 33, 46)] + [(x, -9.0) for x in (-24, 27, 38, 52)]
    for x, y in [*trees, (-12, -19), (-2, -23), (6, -17), (11, -24)]:
        yield post(x, y, 0.35, 0, 2.6, TRUNK)
        yield post(x, y, random.uniform(3.5, 5), 2, random.uniform(5, 7), LEAVES, 0, True)
    for x, y in ((1, -14), (-7, -13), (12, -12)):
        yield post(x, y, 2.2, -0.6, 1.3, LEAVES, 0, True)
    for x, y in ((14, -7), (14, 7), (25, -7), (25, 7), (-15, -7)):
        yield post(x, y, 0.14, 0, 3, POLE)
        yield Solid((x - 0.1, y - 0.35, 2.1), (x - 0.07, y + 0.35, 2.8), SIGN)
    for number, (x, y) in enumerate(((12, 2.5), (12.6, 3.4), (4, -8), (2, 8.5), (-5, -8.2)), 100):
        yield post(x, y, 0.55, 0, 1.6, PERSON, number, True)
        yield post(x, y, 0.24, 1.52, 1.8, PERSON, number, True)


def distances(solid: Solid, rays: Floats, sensor: Triple = (0, 0, SENSOR_HEIGHT)) -> Floats:
    """How far each ray from the sensor travels to `solid`; infinite if it misses."""
    low, high = np.array([solid.low, solid.high]) - sensor
    with np.errstate(all="ignore"):
        if solid.round:
            centre, scaled = (low + high) / (high - low), 2 * rays / (high - low)
            a, b = (scaled**2).sum(1), (scaled * centre).sum(1)
            entry = (b - np.sqrt(b * b - a * ((centre**2).sum() - 1))) / a
            return np.where(entry > 0, entry, np.inf)
        entry, leave = np.minimum(low / rays, high / rays).max(1), np.maximum(low / rays, high / rays).min(1)
    return np.where((entry > 0) & (entry <= leave), entry, np.inf)


def street() -> tuple[NDArray[np.float32], NDArray[np.uint32]]:
    """Rows of x, y, z, intensity, one beam after another, and each point's class and instance."""
    random = np.random.RandomState(1)
    # As on real sensors, the beams are closer together near the horizon.
    pitch = np.radians(np.repeat(np.interp(np.arange(BEAMS), (0, 42, BEAMS - 1), (5, -9, -24.5)), STEPS))
    yaw = (np.arange(STEPS) + random.uniform(size=(BEAMS, 1))).ravel() * 2 * np.pi / STEPS
    rays = np.stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)], 1)
    reach, labels = np.full(len(rays), np.inf), np.zeros(len(rays), np.uint32)
    for solid in list(street_solids(random)):
        distance = distances(solid, rays)
        if solid.label == LEAVES:  # a beam gets some way into foliage
            distance += random.exponential(0.35, len(rays))
        labels[distance < reach] = solid.instance << 16 | solid.label
        reach = np.minimum(reach, distance)
    returned = (reach < REACH) & (random.uniform(size=len(rays)) > 0.02)
    reach, labels = reach[returned], labels[returned]
    xyz = rays[returned] * (reach + random.normal(0, 0.012, len(reach)))[:, None]
    x, y, _ = xyz.T
    painted = np.where((x > 10.5) & (x < 13.5), y % 1 < 0.5, (np.abs(y - 0.3) < 0.08) & (x % 6 < 3))
    labels[(labels == ROAD) & painted] = MARKING
    intensity = np.array([REFLECTANCE[label] for label in (labels & 0xFFFF).tolist()])
    intensity = np.clip(intensity * (1 - reach / 250) + random.normal(0, 0.03, len(reach)), 0, 0.99)
    return np.column_stack([xyz.round(3), intensity.round(2)]).astype("<f4"), labels.astype("<u4")


def drive() -> Iterator[tuple[NDArray[np.float32], NDArray[np.uint32], Floats]]:
    """Each scan's points, labels and pose, as a coarser lidar drives up the street past an oncoming car."""
    solids = [
        solid for solid in street_solids(np.random.RandomState(1)) if solid.instance not in (12, 13, 14)
    ]
    random = np.random.RandomState(3)
    pitch = np.radians(np.repeat(np.linspace(4, -22, DRIVE_BEAMS), DRIVE_STEPS))
    for scan in range(DRIVE_SCANS):
        heading, sensor = 0.02 * scan, (2.0 * scan - 6, 0.02 * scan**2 - 2, SENSOR_HEIGHT)
        yaw = (
            (np.arange(DRIVE_STEPS) + random.uniform(size=(DRIVE_BEAMS, 1))).ravel() * 2 * np.pi / DRIVE_STEPS
        )
        own, rays = (
            np.stack([np.cos(pitch) * np.cos(angle), np.cos(pitch) * np.sin(angle), np.sin(pitch)], 1)
            for angle in (yaw, yaw + heading)
        )
        car = Solid((14 - 3 * scan, 1.5, 0.2), (18 - 3 * scan, 3.3, 1.5), MOVING_CAR, 50)
        reach, labels = np.full(len(rays), np.inf), np.zeros(len(rays), np.uint32)
        for solid in (*solids, car):
            distance = distances(solid, rays, sensor)
            labels[distance < reach] = solid.instance << 16 | solid.label
            reach = np.minimum(reach, distance)
        returned = reach < DRIVE_REACH
        xyz = own[returned] * (reach[returned] + random.normal(0, 0.01, returned.sum()))[:, None]
        intensity = [REFLECTANCE[label] for label in (labels[returned] & 0xFFFF).tolist()]
        cos, sin = np.cos(heading), np.sin(heading)
        pose = np.column_stack([[[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], sensor]) - np.eye(4)[
            [3, 3, 3]
        ] * [[0], [0], [SENSOR_HEIGHT]]
        yield np.column_stack([xyz.round(3), intensity]).astype("<f4"), labels[returned].astype("<u4"), pose


def write_drive(folder: Path) -> None:
    """As a SemanticKITTI sequence, whose poses are those of a camera that looks along its z."""
    to_camera = np.array([[0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27], [0, 0, 0, 1]])
    rows = []
    for name in ("velodyne", "labels"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for scan, (points, labels, pose) in enumerate(drive()):
        points.tofile(folder / f"velodyne/{scan:06}.bin")
        labels.tofile(folder / f"labels/{scan:06}.label")
        rows.append((to_camera @ np.vstack([pose, [0, 0, 0, 1]]) @ np.linalg.inv(to_camera))[:3].ravel())
    np.savetxt(folder / "poses.txt", np.round(rows, 9) + 0.0, "%.9g")
    np.savetxt(folder / "times.txt", np.arange(DRIVE_SCANS) * 0.2, "%.6e")
    cameras = {"P2": [720, 0, 610, 45, 0, 720, 175, 0, 0, 0, 1, 0.003], "Tr": to_camera[:3].ravel()}
    lines = (
        f"{name}: {' '.join(f'{number:g}' for number in numbers)}\n" for name, numbers in cameras.items()
    )
    (folder / "calib.txt").write_text("".join(lines))


def furniture(random: np.random.RandomState) -> Iterator[tuple[Triple, Triple, Triple]]:
    """Boxes as two corners and a colour. Two walls and the ceiling are left out, so that one can look in."""
    oak, teal, white = (150, 104, 62), (38, 122, 132), (236, 233, 224)
    for plank in range(16):
        yield (
            (0, plank / 4, 0),
            (5, (plank + 1) / 4, 0),
            tuple(random.uniform(0.9, 1.08) * np.array((196, 156, 108))),
        )
    yield (0, 4, 0), (5, 4, 2.5), (226, 218, 200)
    yield (5, 0, 0), (5, 4, 2.5), (170, 190, 176)
    yield (1.1, 0.9, 0), (3.7, 2.8, 0.05), (172, 58, 52)  # rug
    yield (1.3, 3.05, 0.05), (3.5, 3.95, 0.45), teal  # sofa
    yield (1.3, 3.7, 0.45), (3.5, 3.95, 0.92), teal
    for x in (1.1, 3.5):
        yield (x, 3.05, 0.05), (x + 0.2, 3.95, 0.66), teal
    for x in (1.4, 2.95):
        yield (x, 3.52, 0.45), (x + 0.45, 3.7, 0.82), (238, 182, 60)
    yield (1.8, 1.5, 0.4), (3.0, 2.2, 0.46), white  # table
    for x, y in ((1.85, 1.55), (2.89, 1.55), (1.85, 2.09), (2.89, 2.09)):
        yield (x, y, 0), (x + 0.06, y + 0.06, 0.4), oak
    yield (2.1, 1.7, 0.46), (2.45, 1.95, 0.52), (52, 80, 160)
    for number, colour in enumerate(((226, 112, 58), (44, 62, 110), (238, 190, 84))):  # pictures
        yield (1.45 + 0.68 * number, 3.94, 1.3), (2.0 + 0.68 * number, 4, 2.05), colour
    for y in (0.4, 1.9):  # bookcase
        yield (4.62, y, 0), (5, y + 0.05, 2.05), oak
    for shelf in range(5):
        yield (4.62, 0.4, shelf / 2), (5, 1.95, shelf / 2 + 0.05), oak
        for y in np.arange(0.46, 1.7 - 0.25 * (shelf % 2), 0.14) if shelf < 4 else ():
            top = shelf / 2 + random.uniform(0.28, 0.42)
            yield (4.7, y, shelf / 2 + 0.05), (4.95, y + 0.13, top), tuple(random.uniform(40, 230, 3))
    yield (4.94, 2.4, 0.95), (5, 3.6, 2.15), (160, 206, 240)  # window
    for y in (2.36, 2.97, 3.58):
        yield (4.88, y, 0.95), (5, y + 0.06, 2.15), white
    yield (0.52, 3.47, 0), (0.58, 3.53, 1.45), (50, 50, 54)  # lamp
    yield (0.35, 3.3, 1.45), (0.75, 3.7, 1.8), (255, 236, 170)
    yield (4.15, 3.2, 0), (4.55, 3.6, 0.4), (186, 96, 64)  # plant
    for _ in range(24):
        leaf = random.uniform((4.02, 3.07, 0.4), (4.52, 3.57, 1.25))
        yield tuple(leaf), tuple(leaf + 0.16), (52, random.uniform(110, 165), 62)


def spread(count: int, extent: Floats, axis: int) -> Floats:
    """Points on one face of a box, as shares of its edges. Unlike random ones, these leave no holes."""
    within = np.full((count, 3), float(axis == 2))
    short, long = sorted({0, 1, 2} - {axis}, key=lambda other: extent[other])
    within[:, long] = (np.arange(count) + 0.5) / max(count, 1)
    within[:, short] = np.arange(count) * (5**0.5 - 1) / 2 % 1
    return within


def room() -> NDArray[Any]:
    """Points spread evenly over the faces that look into the room."""
    random = np.random.RandomState(2)
    low, high, colours = np.array(list(furniture(random))).transpose(1, 0, 2)
    extent = high - low
    areas = (np.roll(extent, 1, 1) * np.roll(extent, 2, 1)).ravel()
    shares = np.diff(np.round(np.cumsum(areas) / areas.sum() * ROOM_POINTS), prepend=0).astype(int)
    box = np.repeat(np.arange(len(areas)), shares) // 3
    within = np.concatenate([spread(count, extent[face // 3], face % 3) for face, count in enumerate(shares)])
    xyz = low[box] + within * extent[box] + 0.02 + random.normal(0, 0.002, within.shape)
    rgb = np.clip(colours[box] * random.normal(1, 0.03, (ROOM_POINTS, 1)), 0, 255)
    layout = [(name, "<f4") for name in "xyz"] + [(name, "u1") for name in ("red", "green", "blue")]
    return np.rec.fromarrays([*xyz.round(3).T, *rgb.T], dtype=layout)


def tube_faces(rings: int, around: int, is_a_loop: bool) -> NDArray[Any]:
    """The quadrilaterals between successive rings of vertices."""
    ring, place = np.indices((rings - (not is_a_loop), around)).reshape(2, -1, 1)
    return (ring + np.array([0, 0, 1, 1])) % rings * around + (place + np.array([0, 1, 1, 0])) % around


def write_knot(path: Path, rings: int = 120, around: int = 12) -> None:
    along = np.linspace(0, 2 * np.pi, rings, endpoint=False)
    centres = np.stack(
        [np.sin(along) + 2 * np.sin(2 * along), np.cos(along) - 2 * np.cos(2 * along), -np.sin(3 * along)], 1
    )
    ahead = np.roll(centres, -1, 0) - np.roll(centres, 1, 0)
    side = np.cross(ahead, (0, 0, 1))
    side, up = (one / np.linalg.norm(one, axis=1, keepdims=True) for one in (side, np.cross(ahead, side)))
    turn = np.linspace(0, 2 * np.pi, around, endpoint=False)[:, None]
    xyz = centres[:, None] + 0.5 * (side[:, None] * np.cos(turn) + up[:, None] * np.sin(turn))
    rgb = np.repeat(150 + 100 * np.cos(along[:, None] + np.array([0, 2.1, 4.2])), around, 0)
    vertices = np.rec.fromarrays([*xyz.reshape(-1, 3).round(4).T, *rgb.T], dtype="<f4,<f4,<f4,u1,u1,u1")
    faces = np.array([(4, corners) for corners in tube_faces(rings, around, True)], "u1,(4,)<i4")
    lists = [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    path.write_bytes(
        ply_header("a trefoil knot", len(vertices), *lists) + vertices.tobytes() + faces.tobytes()
    )


def write_vase(path: Path, rings: int = 24, around: int = 24) -> None:
    heights = np.linspace(0, 1, rings)[:, None]
    radii, turn = 0.25 + 0.12 * np.sin(5.6 * heights), np.linspace(0, 2 * np.pi, around, endpoint=False)
    xyz = np.stack(np.broadcast_arrays(radii * np.cos(turn), radii * np.sin(turn), heights), 2).reshape(-1, 3)
    faces = [*tube_faces(rings, around, False), np.arange(around)[::-1]]
    lines = [f"v {x:.4f} {y:.4f} {z:.4f}" for x, y, z in xyz.round(4) + 0.0]
    lines += [f"f {' '.join(map(str, corners + 1))}" for corners in faces]
    path.write_text("\n".join(["# a vase, which is open at the top", *lines, ""]))


def ply_header(comment: str, vertices: int, *more: str) -> bytes:
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {comment}",
        f"element vertex {vertices}",
        *(f"property float {name}" for name in "xyz"),
        *(f"property uchar {name}" for name in ("red", "green", "blue")),
        *more,
        "end_header\n",
    ]
    return "\n".join(lines).encode()


def main(folder: Path) -> None:
    write_drive(folder / "drive")
    points, labels = street()
    points.tofile(folder / "street.bin")
    labels.tofile(folder / "street.label")
    (folder / "room.ply").write_bytes(
        ply_header("a simulated room, in metres", ROOM_POINTS) + room().tobytes()
    )
    (folder / "shapes").mkdir(exist_ok=True)
    write_knot(folder / "shapes" / "knot.ply")
    write_vase(folder / "shapes" / "vase.obj")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
