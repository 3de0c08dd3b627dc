"""Hypothesis strategies for awkward clouds and grids."""

from types import SimpleNamespace

import numpy as np
from hypothesis import strategies as st

SPECIAL = [np.nan, np.inf, -np.inf, -0.0, 0.0, 1e30, -1e30, 1e-42]

# Cells per axis, for keys of a few, exactly 32, just over 32, exactly 64 and 90 bits.
SHAPES = [(3, 2, 1), (7, 5, 4), (1408, 1600, 40), (2**11, 2**11, 2**10), (4000, 4000, 800)]
WIDE_SHAPES = [(2**22, 2**21, 2**21), (2**30, 2**30, 2**30), (1, 1, 2**30)]


@st.composite
def scenes(draw, dtype=np.float32, shapes=(*SHAPES, *WIDE_SHAPES), special=SPECIAL):
    """Points on cell borders and the range's faces, crowded into a few voxels, with special values."""
    shape = np.array(draw(st.sampled_from(shapes)))
    size = np.array(draw(st.tuples(*[st.sampled_from([0.05, 0.1, 0.16, 0.4, 1.0, 4.0])] * 3)))
    low = np.array(draw(st.tuples(*[st.sampled_from([0.0, -40.0, -39.68, 3.3])] * 3)))
    count = draw(st.sampled_from([0, 1, 7, 8, 9, 17, 60, 200]))
    channels = draw(st.sampled_from([3, 4, 4, 5, 6, 7, 33, 300] if count < 60 else [3, 4, 5, 6, 9]))
    random = np.random.RandomState(draw(st.integers(0, 2**32 - 1)))

    sites = draw(st.sampled_from([1, 3, 50]))
    anywhere = np.floor(random.rand(sites, 3) * shape)
    faces = np.stack([0 * shape, shape - 1, shape, -np.ones(3)])[
        random.randint(0, 4, (sites, 3)), np.arange(3)
    ]
    cells = np.where(random.rand(sites, 3) < 0.2, faces, anywhere)[random.randint(0, sites, count)]
    within = np.where(random.rand(count, 3) < draw(st.sampled_from([0, 0.4])), 0, random.rand(count, 3))
    points = (random.randn(count, channels) * 10.0 ** random.randint(-2, 4, (count, channels))).astype(dtype)
    points[:, :3] = low + (cells + within) * size
    if draw(st.booleans()):
        points[:, 3:] = np.sign(points[:, 3:]) * random.randint(0, 2, points[:, 3:].shape)  # ties and zeros
    spoiled = random.rand(count, channels) < draw(st.sampled_from([0, 0.03]))
    points[spoiled] = random.choice(special, spoiled.sum())
    return SimpleNamespace(points=points, size=tuple(size), box=(*low, *(low + shape * size)))
