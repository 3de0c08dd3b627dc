"""`accelerate` on a stand-in for Pointcept, and its parts against NumPy and SciPy.

`scripts/check-frameworks` runs it on the frameworks themselves.
"""

import copy
import operator
import pickle
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_bits

import voxcli
from voxcli.compat import accelerate
from voxcli.compat.acceleration import known_code, pointcept
from voxcli.compat.acceleration.pasting import trial_scene, under_boxes
from voxcli.compat.acceleration.tall_arrays import TallArray, as_plain, as_tall


class CenterShift:
    def __call__(self, sample):
        sample["was_tall"] = isinstance(sample["coord"], TallArray)
        sample["coord"] -= sample["coord"].min(axis=0)
        return sample


class Mine:
    def __call__(self, sample):
        return sample


def dataset():
    return types.SimpleNamespace(
        transform=types.SimpleNamespace(transforms=[CenterShift(), Mine(), CenterShift()])
    )


def test_only_known_code_is_replaced(monkeypatch, caplog):
    assert (
        "is not the code" in accelerate(dataset()).voxcli_steps["CenterShift"]
        and "CenterShift" in caplog.text
    )
    monkeypatch.setattr(known_code, "_proved", lambda: {known_code.fingerprint(CenterShift.__call__)})
    wrapper = accelerate(accelerate(types.SimpleNamespace(datasets=[dataset()])))
    outcomes = {"0: CenterShift": "replaced", "0: Mine": "left alone: voxcli has nothing faster"}
    assert wrapper.voxcli_steps == {**outcomes, "0: CenterShift (2)": "replaced"}
    points = trial_scene()[0]
    for one in (wrapper, pickle.loads(pickle.dumps(wrapper)), copy.deepcopy(wrapper)):
        sample = one.datasets[0].transform.transforms[0]({"coord": points.copy()})
        assert sample["was_tall"] and type(sample["coord"]) is np.ndarray
        assert_same_bits(sample["coord"], points - points.min(axis=0))
    assert not CenterShift()({"coord": points})["was_tall"]


def test_anything_else_is_refused():
    with pytest.raises(voxcli.UsageError, match="pass the dataset itself"):
        accelerate([1, 2])


def test_a_fingerprint_ignores_only_comments_and_layout():
    def step(a):
        return a + 0

    first = step

    def step(a: int):
        """Words."""
        return a + 0  # and more

    second = step

    def step(a):
        return a + 0.0

    assert known_code.fingerprint(first) == known_code.fingerprint(second) != known_code.fingerprint(step)


OTHERS = [
    1.1,
    np.float64(0.3),
    [0.1, np.float32(2), 0],
    np.float32([1, 2, 3]),
    np.array([0.7]),
    np.full((1, 3), 1 / 3),
]


@given(
    st.integers(0, 99),
    st.sampled_from(["f4", "f8"]),
    st.sampled_from([3, 5]),
    st.sampled_from(OTHERS),
    st.sampled_from([operator.add, operator.isub, operator.imul, operator.truediv]),
)
def test_a_tall_array_gives_numpys_bits(seed, kind, width, other, operation):
    random = np.random.default_rng(seed)
    points = np.abs(random.normal(size=(2100, width))).astype(kind)
    points[random.integers(2100, size=9), 1] = random.choice([0.0, -0.0], 9)
    points[0, 2] = np.nan if seed % 5 == 0 else 1
    mask, rows = random.random(2100) < 0.5, random.integers(-2100, 2100, 50)

    def work(whole):
        some = whole[:, :3]
        with np.errstate(all="ignore"):
            return [some.min(0), some.max(axis=0), some[mask], some[rows], operation(some, other), whole]

    for found, expected in zip(as_plain(work(as_tall(points.copy()))), work(points), strict=True):
        assert type(found) is np.ndarray and (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("odd", [0, np.nan])
def test_a_frameworks_rule_decides_near_the_faces(odd):
    (points, boxes), asked = trial_scene(), []
    points[0, 0] = odd

    def rule(some):
        asked.append(len(some))
        return voxcli.points_in_boxes(some, boxes + np.array([0, 0, 0, 0.02, 0.02, -0.01, 0])) >= 0

    assert np.array_equal(under_boxes(points, boxes, rule), rule(points))
    assert (asked[0] < len(points) / 20) == (odd == 0)


def test_interpolation_has_scipys_bits():
    pytest.importorskip("_voxcli_kernels")
    scipy = types.SimpleNamespace(interpolate=pytest.importorskip("scipy.interpolate"))
    assert pointcept._interpolates_alike({"scipy": scipy})


@given(st.lists(st.integers(0, 9), min_size=1), st.booleans())
def test_distinct_keys(keys, are_sorted):
    keys, asked = (
        np.uint64(sorted(keys) if are_sorted else keys),
        {"return_inverse": True, "return_counts": True},
    )
    for found, expected in zip(
        pointcept._distinct(np.unique, keys, **asked), np.unique(keys, **asked), strict=True
    ):
        assert_same_bits(found, expected)
