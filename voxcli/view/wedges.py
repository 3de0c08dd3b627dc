"""The cells of a cylindrical grid to pixels. No two look alike, so each is drawn face by face."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from voxcli.view.colours import Pixels
from voxcli.view.raster import FACE_LIGHT, Camera
from voxcli.view.tiling import Tiling

# The side faces of a wedge segment as corner indices, anticlockwise as seen from outside.
_SIDES = np.array([(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6)])
_PIECES_AT_ONCE = 50_000
_OUTLINED_FROM = 10  # pixels


def draw_wedges(
    image: Pixels,
    camera: Camera,
    tiling: Tiling,
    cubes: NDArray[np.integer],
    colours: Pixels,
    heights: NDArray[np.float64] | None,
) -> None:
    """Draw wedges on `image`, from the lowest layer up and within a layer from back to front.

    Columns end at their `heights`.
    """
    picture = Image.fromarray(image)
    draw = ImageDraw.Draw(picture)
    order = np.lexsort((camera.project(tiling.place(cubes + 0.5))[2], cubes[:, 2]))
    outlined, batch = tiling.size[0] * camera.scale > _OUTLINED_FROM, _PIECES_AT_ONCE // tiling.chords()
    for rows in (order[start : start + batch] for start in range(0, len(order), batch)):
        corners = tiling.corners(cubes[rows], None if heights is None else heights[rows])
        seen = camera.project(corners.reshape(-1, 3))[:2].T.reshape(*corners.shape[:-1], 2).clip(-1e6, 1e6)
        # The outer arc, and the inner one backwards.
        arcs = (seen[:, :, 5], seen[:, -1:, 7], seen[:, ::-1, 3], seen[:, :1, 1])
        tops = np.concatenate(arcs, axis=1).reshape(len(rows), -1).tolist()

        sides = corners[:, :, _SIDES]
        normals = np.cross(sides[..., 1, :] - sides[..., 0, :], sides[..., 2, :] - sides[..., 0, :])
        facing = normals @ camera.axes[2] > 0
        facing[:, 1:, 2] = facing[:, :-1, 3] = False  # between a wedge's own pieces
        shares = normals[facing] ** 2
        owners = np.nonzero(facing)[0]
        lit = (
            (colours[rows[owners]] * (shares @ FACE_LIGHT / shares.sum(axis=1))[:, None]).astype(int).tolist()
        )
        faces = seen[:, :, _SIDES][facing].reshape(-1, 8).tolist()

        start = 0
        for top, colour, end in zip(
            tops, colours[rows].tolist(), facing.sum(axis=(1, 2)).cumsum(), strict=True
        ):
            for face in range(start, end):
                draw.polygon(faces[face], tuple(lit[face]))
            draw.polygon(top, tuple(colour), tuple(part * 4 // 5 for part in colour) if outlined else None)
            start = end
    image[:] = np.asarray(picture)
