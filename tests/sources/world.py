"""A still world that a sensor drives through, so that every right map is the world itself."""

import numpy as np

# The centres of some voxels of size 1, each with its own intensity.
WORLD = np.unique(np.random.RandomState(0).randint(-20, 20, (80, 3)), axis=0) + 0.5
SCANS = 6


def matrix(shift, yaw):
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0, shift[0]], [sin, cos, 0, shift[1]], [0, 0, 1, shift[2]], [0, 0, 0, 1]])


def motion(seconds):
    """At a steady speed and rate of turn, which interpolation follows exactly."""
    return (30 * seconds, -4 * seconds, seconds), 2.8 + 1.5 * seconds


def pose(seconds):
    return matrix(*motion(seconds))


def seen_from(sensor):
    own = (WORLD - sensor[:3, 3]) @ sensor[:3, :3]
    return np.column_stack([own, np.arange(len(WORLD))]).astype("<f4")


def assert_is_world(result, scans=SCANS, shift=0):
    """`result` has the means of x, y, z and intensity."""
    order = np.argsort(result.features[:, 3])
    assert result.counts.tolist() == [scans] * len(WORLD)
    np.testing.assert_allclose(result.features[order, :3] - np.float64(shift), WORLD, atol=2e-5, rtol=0)
