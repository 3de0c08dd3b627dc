"""Recordings in which it is known what moves: a real one, and simulated ones for several kinds of lidar."""

import runpy

import numpy as np
from support import SAMPLES

_GENERATE = runpy.run_path(str(SAMPLES / "generate.py"))
Solid, post, distances = (_GENERATE[name] for name in ("Solid", "post", "distances"))
POLE, LEAVES, MOVING = 80, 70, 252


def _directions(pitch, yaw):
    pitch, yaw = np.radians(pitch), np.radians(yaw)
    return np.stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)], 1)


def spinning(beams, lowest, highest, steps):
    def rays(rng):
        yaw = np.tile((np.arange(steps) + rng.uniform()) * 360 / steps, beams)
        return _directions(np.repeat(np.linspace(lowest, highest, beams), steps), yaw)

    return rays


def _all_round(rng):
    """With no rows, like a Livox Mid-360."""
    return _directions(np.degrees(np.arcsin(rng.uniform(-0.12, 0.79, 20_000))), rng.uniform(0, 360, 20_000))


def _rosette(rng):
    """Petals in a cone of 70 degrees, like a Livox Avia."""
    time = np.linspace(0, 1, 24_000) + rng.uniform(0, 99)
    return _directions(
        17.5 * (np.sin(197 * time) - np.sin(311.3 * time)), 17.5 * (np.cos(197 * time) + np.cos(311.3 * time))
    )


SENSORS = {
    "16 beams": spinning(16, -15, 15, 1800),
    "32 beams": spinning(32, -30.7, 10.7, 1085),
    "64 beams": spinning(64, -24.8, 2, 1800),
    "128 beams": spinning(128, -22.5, 22.5, 1024),
    "all round": _all_round,
    "rosette": _rosette,
}


def _street(time):
    still = [
        one
        for one in _GENERATE["street_solids"](np.random.RandomState(1))
        if one.instance not in (12, 13, 14)
    ]
    car = Solid((24 - 9 * time, 1.5, 0.2), (28 - 9 * time, 3.3, 1.5), MOVING)
    return [*still, car, post(9, -4.5 + 1.4 * time, 0.5, 0, 1.75, MOVING)]


def _hall(time):
    walls = [
        ((-9, -6, -1), (15, 6, 0)),
        ((-9, -6, 3), (15, 6, 4)),
        ((-9, -7, 0), (15, -6, 3)),
        ((-9, 6, 0), (15, 7, 3)),
    ]
    walls += [((-10, -6, 0), (-9, 6, 3)), ((15, -6, 0), (16, 6, 3)), ((3, 3, 0.7), (5, 4, 0.75))]
    poles = [post(x, y, 0.08, 0, 3, POLE) for x in (-3, 4, 9) for y in (-2.5, 2.2)]
    people = [post(7 - 1.3 * time, 1, 0.45, 0, 1.75, MOVING), post(5, -4 + time, 0.45, 0, 1.7, MOVING)]
    return [*(Solid(*corners, 50) for corners in walls), *poles, *people]


# The solids at a time, and the sensor's start, speed and rate of turn.
SCENES = {
    "street": (_street, (-6, -2, 1.73), 8, 0.05),
    "parked": (_street, (-2, -2, 1.73), 0, 0),
    "hall": (_hall, (-2, 0, 0.6), 0.8, 0.2),
}


def record(scene, sensor, scans=12):
    """Ten scans a second: their points, their labels and their poses, which are a little off."""
    (solids_at, start, speed, turn), rng = SCENES[scene], np.random.default_rng(0)
    clouds, labels, poses = [], [], np.tile(np.eye(4), (scans, 1, 1))
    for number, pose in enumerate(poses):
        time, own = number / 10, SENSORS[sensor](rng)
        pose[:2, :2] = [
            [np.cos(turn * time), -np.sin(turn * time)],
            [np.sin(turn * time), np.cos(turn * time)],
        ]
        pose[:3, 3] = np.add(start, (speed * time, 0, 0))
        rays, reach, label = own @ pose[:3, :3].T, np.full(len(own), np.inf), np.zeros(len(own), int)
        for solid in solids_at(time):
            distance = distances(solid, rays, pose[:3, 3])
            if solid.label == LEAVES:
                distance += rng.exponential(0.35, len(rays))
            label[distance < reach], reach = solid.label, np.minimum(reach, distance)
        returned = (reach < 70) & (rng.uniform(size=len(own)) > 0.02)
        clouds.append((own[returned] * rng.normal(reach[returned], 0.02)[:, None]).astype("f4"))
        labels.append(label[returned])
        pose[:3, 3] += rng.normal(0, 0.01, 3)
    return clouds, labels, poses


def real_drive(data):
    """Likewise for the first ten scans of SemanticKITTI's sequence 00, from 2.5 to 50 m."""
    first, rest = data / "semantickitti/sequences/00", data / "moving/00"
    mount = np.eye(4)
    mount[:3] = np.float64((rest / "calib.txt").read_text().split("Tr:")[1].split()[:12]).reshape(3, 4)
    clouds, labels, poses = [], [], np.tile(np.eye(4), (10, 1, 1))
    poses[:, :3] = np.loadtxt(rest / "poses.txt", max_rows=10).reshape(-1, 3, 4)
    for number in range(10):
        folder = first if number < 3 else rest
        points = np.fromfile(folder / f"velodyne/{number:06}.bin", "<f4").reshape(-1, 4)[:, :3]
        near = ((distance := np.linalg.norm(points, axis=1)) >= 2.5) & (distance <= 50)
        clouds.append(points[near])
        labels.append(np.fromfile(folder / f"labels/{number:06}.label", "<u4")[near] & 0xFFFF)
    return clouds, labels, np.linalg.inv(mount) @ poses @ mount


def shares(gone, labels):
    """Of the static points and the poles' that are kept, and of the moving ones that are dropped."""
    moves = labels >= MOVING
    return 1 - gone[~moves].mean(), 1 - gone[labels == POLE].mean(), gone[moves].mean()
