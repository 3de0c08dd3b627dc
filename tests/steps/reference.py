"""Each step as a plain loop over points, written from the manual."""

import math

import numpy as np

CAMERA = {
    "P2": [300, 0, 200, 20, 0, 300, 100, 0.5, 0, 0, 1, 0.25],
    "R0_rect": [1, 0.015625, 0, -0.015625, 1, 0, 0, 0, 1],
    "Tr_velo_to_cam": [0, -1, 0, 0.125, 0, 0, -1, -0.0625, 1, 0, 0, -0.25],
}
CALIBRATION = "".join(f"{name}: {' '.join(map(str, numbers))}\n" for name, numbers in CAMERA.items())
MATRIX = [0.6, -0.8, 0, 1.1, 0.8, 0.6, 0, -0.3, 0, 0, 1, 0.7]


def apply(matrix, point):
    x, y, z = map(float, point)
    return [((matrix[i] * x + matrix[i + 1] * y) + matrix[i + 2] * z) + matrix[i + 3] for i in (0, 4, 8)]


def in_view(point, width, height):
    camera = apply(CAMERA["Tr_velo_to_cam"], point)
    rect = [sum(CAMERA["R0_rect"][3 * row + k] * camera[k] for k in range(3)) for row in range(3)]
    h = apply(CAMERA["P2"], rect)
    return rect[2] != 0 and 0 <= h[0] / rect[2] < width and 0 <= h[1] / rect[2] < height and h[2] >= 0.25


def cause_of(point, options):
    distance, box = math.sqrt(sum(float(value) ** 2 for value in point[:3])), options.get("drop_box")
    if "where" in options and not point[3] > 0.25:
        return "where"
    if "min_range" in options and not distance >= options["min_range"]:
        return "min_range"
    if "max_range" in options and not distance <= options["max_range"]:
        return "max_range"
    if box and all(box[axis] < point[axis] < box[axis + 3] for axis in range(3)):
        return "drop_box"
    if "camera_view" in options and not in_view(point[:3], *options["image_size"]):
        return "camera_view"
    return None


def prepared(points, labels, options):
    """The rows that stay, their points and labels, and each point's cause."""
    causes = [cause_of(point, options) for point in points]
    rows = np.array([row for row, cause in enumerate(causes) if cause is None])
    if "shuffle" in options:
        rows = rows[np.random.RandomState(options["shuffle"]).permutation(len(rows))]
    kept = points[rows].astype(np.float64 if "transform" in options else np.float32)
    if "scale" in options:
        kept[:, 3] *= 0.5
    if "transform" in options:
        kept[:, :3] = [apply(MATRIX, point[:3]) for point in kept]
    renamed = [{0: 7, 1: 7, 2: 300}[label] if "label_map" in options else label for label in labels[rows]]
    return rows, kept, np.array(renamed), causes
