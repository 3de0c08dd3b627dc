"""A .bin has no header: a wrong layout must stop, and a right one never."""

import itertools
import subprocess

import numpy as np
import pytest
from support import SAMPLES, VOXCLI, assert_same_bits

import voxcli
from voxcli import backends
from voxcli.io.bin import ranks as measures
from voxcli.io.reading import Reading
from voxcli.sources.scans import Scan

STREET = np.fromfile(SAMPLES / "street.bin", "<f4").reshape(-1, 4)


def read(tmp_path, table, width=4):
    np.asarray(table, "<f4").tofile(tmp_path / "a.bin")
    expected = None if width == 4 else ("x", "y", "z", *map(str, range(width - 3)))
    return Scan(str(tmp_path / "a.bin")).read(Reading(expected_columns=expected))


def scan(width, rows, shuffled):
    random = np.random.default_rng(width)
    size = len(STREET)
    extra = [np.arange(size) % 32, random.random(size) * 0.1, random.integers(0, 255, size), np.zeros(size)]
    table = np.column_stack([STREET, *extra])[:, :width]
    return (random.permutation(table) if shuffled else table)[5000 : 5000 + rows]


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("rows", [60, 420, 42_000])
@pytest.mark.parametrize("width", [3, 4, 5, 6, 7, 8])
def test_only_the_true_width_passes(tmp_path, width, rows, shuffled):
    table = scan(width, rows, shuffled)
    assert len(read(tmp_path, table, width)) == rows
    for wrong in {4, 5, 6} - {width}:
        with pytest.raises(voxcli.DataError, match="--columns"):
            read(tmp_path, table, wrong)


@pytest.mark.parametrize(
    ("name", "width"),
    [("lidar/nuscenes.pcd.bin", 5), ("lidar/waymo_excerpt.bin", 6), ("indoor/scannet.bin", 6)],
)
def test_real_files_and_their_excerpts(data, tmp_path, name, width):
    table = np.fromfile(data / name, "<f4").reshape(-1, width)
    for rows, points in itertools.product(
        (20, 100, 800), (table, np.random.default_rng(0).permutation(table))
    ):
        assert len(read(tmp_path, points[:rows], width)) == rows
        with pytest.raises(voxcli.DataError, match=f"--columns {width}"):
            read(tmp_path, points[:rows])


def test_made_up_clouds_of_four_columns_pass(tmp_path):
    random = np.random.default_rng(1)
    tables = [np.zeros((500, 4)), np.arange(2000).reshape(-1, 4), np.full((90, 4), np.nan)]
    tables.append(np.tile([[0.5, 0.5, 0.5, 1], [2.5, 2.5, 2.5, 2]], (300, 1)))
    for rows in [*range(1, 130), 1000, 30_000]:
        tables += [random.random((rows, 4)), random.integers(0, 3, (rows, 4)), random.normal(size=(rows, 4))]
    for shape in itertools.product((1, 2, 3, 5, 6, 7, 10), repeat=3):
        cells = np.indices(shape).reshape(3, -1).T
        tables += [np.column_stack([cells + 0.5, last]) for last in (np.ones(len(cells)), cells[:, 2])]
    for table in tables:
        assert_same_bits(read(tmp_path, table).fields.array, table.astype("f4"))


@pytest.mark.parametrize("length", [1, 7, 240])
def test_what_a_period_leaves_unexplained(length):
    random, periods = np.random.default_rng(length), [1, 3, 4, 16]
    odd = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 1e-45]
    values = random.choice([*random.normal(size=9), *odd], (3, length)).astype("f4")
    expected = [0.0] * len(periods)
    for measure in (values, np.abs(values)):
        ranks = np.reshape(
            [(~np.isnan(measure) if one != one else measure < one).sum() for one in measure.flat], (3, -1)
        )
        for (place, period), window in itertools.product(enumerate(periods), ranks):
            for start in range(min(period, length)):
                expected[place] += np.square(window[start::period] - window[start::period].mean()).sum()
    if length > max(periods):
        assert [measures.unexplained(measures.ranked(values), period) for period in periods] == pytest.approx(
            expected
        )
    pytest.importorskip("_voxcli_kernels")
    kernels = backends.shared("cpu", None).scan_kernels
    assert kernels.unexplained_by_periods(values, periods) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(ValueError, match="a period must"):
        kernels.unexplained_by_periods(values, [0])


def test_float64_is_refused(tmp_path):
    STREET.astype("f8").tofile(tmp_path / "a.bin")
    with pytest.raises(voxcli.DataError, match="--columns"):
        voxcli.read(tmp_path / "a.bin")


def test_a_pipe():
    ran = subprocess.run(
        [*VOXCLI, "info", "-", "--format", "bin"], input=STREET.tobytes(), capture_output=True
    )
    assert f"{len(STREET):,}" in ran.stdout.decode()
