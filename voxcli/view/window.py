"""A scene in Open3D's interactive window."""

from __future__ import annotations

import os
import sys
import time
from typing import Any

import numpy as np

from voxcli.errors import BackendError
from voxcli.support.extents import span
from voxcli.support.open3d import import_open3d
from voxcli.view.framing import EDGES, corners
from voxcli.view.mesh import triangles
from voxcli.view.overlay import FATES
from voxcli.view.raster import OBLIQUE, Camera
from voxcli.view.scene import Scene

_INSTEAD = "or write a page with -o view.html"
_WIDTH, _HEIGHT = 1280, 800


def has_display() -> bool:
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def require_open3d() -> Any:
    """The `open3d` module, if it has a display to draw on."""
    if not has_display():
        raise BackendError(f"--window needs a display and there is none; connect with ssh -X, {_INSTEAD}")
    return import_open3d("--window", f", {_INSTEAD}")


def show(scene: Scene) -> None:
    """Show the scene in a window, and return when it is closed."""
    open3d = require_open3d()
    if not os.environ.get("WAYLAND_DISPLAY"):
        os.environ["XDG_SESSION_TYPE"] = "x11"  # or Open3D tries Wayland first, which prints an error
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        window = open3d.visualization.Visualizer()
        if not window.create_window(f"voxcli: {ascii(scene.title)[1:-1]}", _WIDTH, _HEIGHT):
            raise BackendError(
                f"Open3D could not open an OpenGL window; check DISPLAY and the graphics driver, {_INSTEAD}"
            )
        try:
            _fill(open3d, window, scene)
            while window.poll_events():  # unlike `run`, this lets Ctrl-C through
                time.sleep(0.005)
        finally:
            window.destroy_window()


def _fill(open3d: Any, window: Any, scene: Scene) -> None:
    geometry, vectors = open3d.geometry, open3d.utility.Vector3dVector
    # OpenGL works in float32, in which georeferenced coordinates would jitter.
    middle = scene.close.mean(axis=0)

    def outline(lines: Any) -> Any:
        pairs = open3d.utility.Vector2iVector(np.arange(2 * len(lines)).reshape(-1, 2))
        ends = vectors(lines.reshape(-1, 3) - middle)
        return geometry.LineSet(ends, pairs).paint_uniform_color((0.56, 0.63, 0.74))

    # Open3D aims the camera at geometry added with a reset, so add only the frame, which omits outliers.
    framing = outline(corners(scene.frame)[np.array(EDGES)])
    window.add_geometry(framing)
    window.remove_geometry(framing, reset_bounding_box=False)
    parts = [outline(scene.outline)]
    if len(scene.centres):
        vertices = scene.tiling.corners(scene.cubes, scene.tops()).reshape(-1, 3)
        cubes = geometry.TriangleMesh(
            vectors(vertices - middle), open3d.utility.Vector3iVector(triangles(range(len(vertices) // 8)))
        )
        cubes.vertex_colors = vectors(scene.colouring.paint().repeat(8 * scene.tiling.chords(), axis=0) / 255)
        parts.append(cubes.compute_vertex_normals())
    for name, xyz in scene.points.items():
        if name != "kept":
            points = geometry.PointCloud(vectors(xyz - middle))
            parts.append(points.paint_uniform_color(np.array(FATES[name].colour) / 255))
    for part in parts:
        window.add_geometry(part, reset_bounding_box=False)

    options, view = window.get_render_option(), window.get_view_control()
    options.background_color, options.point_size = (0.08, 0.1, 0.14), 2
    view.set_lookat((0, 0, 0))
    view.set_front(Camera.showing(scene.close, OBLIQUE, _WIDTH, _HEIGHT, 1).axes[2])
    view.set_up((0, 0, 1))
    view.set_zoom(0.7 * span(scene.close) / span(scene.frame))
