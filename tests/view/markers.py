"""A cloud of four coloured voxels that no mirroring or turning maps onto itself, and ways to find them."""

import numpy as np
import plyfile
from PIL import Image

# With voxels of size 1. Each marker has its own number of points.
CELLS = {"red": (0, 0, 0), "green": (8, 0, 1), "blue": (1, 5, 0), "yellow": (4, 2, 3)}
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "yellow": (255, 255, 0)}
COUNTS = {"red": 1, "green": 2, "blue": 3, "yellow": 4}
UTM = (500_000, 4_877_000, 100)

# Parts of the PNG, as left, top, right, bottom.
BIRDS_EYE, OBLIQUE = (0, 92, 620, 712), (636, 92, 1576, 712)


def write_ply(path, xyz, **fields):
    columns = {**dict(zip("xyz", np.reshape(xyz, (-1, 3)).astype(np.float64).T, strict=True)), **fields}
    rows = np.rec.fromarrays(list(columns.values()), names=list(columns))
    plyfile.PlyData([plyfile.PlyElement.describe(rows, "vertex")]).write(str(path))
    return path


def write_markers(path, shift=(0, 0, 0), size=1, **fields):
    names = [name for name, count in COUNTS.items() for _ in range(count)]
    xyz = (np.array([CELLS[name] for name in names]) + 0.5) * size + shift
    red, green, blue = np.array([COLOURS[name] for name in names], np.uint8).T
    kind = np.array([10 * COUNTS[name] for name in names], np.uint16)
    return write_ply(path, xyz, red=red, green=green, blue=blue, kind=kind, **fields)


def cubes_in(path):
    """The colour of each cube of a mesh, by its centre."""
    vertices = plyfile.PlyData.read(path)["vertex"]
    xyz = np.column_stack([vertices[axis] for axis in "xyz"]).astype(float).reshape(-1, 8, 3).mean(axis=1)
    rgb = np.column_stack([vertices[channel][::8] for channel in ("red", "green", "blue")])
    return dict(zip(map(tuple, xyz.round(3).tolist()), map(tuple, rgb.tolist()), strict=True))


def pixels(source, part=None):
    with Image.open(source) as image:
        return np.array(image.convert("RGB").crop(part)).astype(int)


def shades_of(image, colour):
    """Where `image` shows `colour`, however brightly it is lit."""
    brightness = image.max(axis=2, keepdims=True)
    hue = np.abs(image * max(colour) / np.maximum(brightness, 1) - colour).max(axis=2)
    return (hue < 14) & (brightness[..., 0] > 0.35 * max(colour))


def middle_of(mask):
    """The column and row of the middle of what `mask` marks."""
    rows, columns = np.nonzero(mask)
    assert len(rows), "the colour is not in the picture"
    return np.array([columns.min() + columns.max(), rows.min() + rows.max()]) / 2


def assert_seen_from(image, right, up):
    """The markers lie where a camera with these two axes sees them, at one scale, and at their true size."""
    seen = np.array([middle_of(shades_of(image, COLOURS[name])) for name in CELLS])
    expected = np.array([(np.dot(cell, right), -np.dot(cell, up)) for cell in CELLS.values()])
    scale = np.ptp(seen[:, 0]) / np.ptp(expected[:, 0])
    np.testing.assert_allclose(seen - seen[0], expected * scale, atol=3)
    width = shades_of(image, COLOURS["yellow"]).any(axis=0).sum()
    assert abs(width - scale * np.abs(right).sum()) < 4


TOP = ((1, 0, 0), (0, 1, 0))
_TURN, _LIFT = np.radians([38, 33])
FROM_THE_CORNER = (
    (np.cos(_TURN), -np.sin(_TURN), 0),
    (np.sin(_TURN) * np.sin(_LIFT), np.cos(_TURN) * np.sin(_LIFT), np.cos(_LIFT)),
)
