"""A job decodes only the layers of a LAZ that it uses, and gets what the same points as LAS give."""

import laspy
import lazrs
import numpy as np
import pytest
from support import assert_same_bits

import voxcli
from voxcli.io.reading import Reading, read_chunks

EXTRAS = ("height", "nx", "ny", "nz", "is_intensity_invalid")


def save_survey(point_format, points=400):
    """As a.las and a.laz, with every dimension at random."""
    random, las = np.random.default_rng(point_format), laspy.create(point_format=point_format)
    las.add_extra_dims([laspy.ExtraBytesParams(name, "u1" if "invalid" in name else "f4") for name in EXTRAS])
    las.x, las.y, las.z = random.uniform(0, 5, (3, points))
    for dimension in list(las.point_format.dimensions)[3:]:
        most = 1 if "invalid" in dimension.name else min(dimension.max, 9)
        las[dimension.name] = random.integers(0, most + 1, points).astype(dimension.dtype or "u1")
    if point_format > 8:
        las.scanner_channel[:] = 2  # with several, lazrs cannot write waveforms
    las.write("a.las")
    las.write("a.laz")


@pytest.fixture
def selections(monkeypatch):
    """What each decoder is told to decode."""
    asked, decoder = [], lazrs.ParLasZipDecompressor
    monkeypatch.setattr(
        lazrs, "ParLasZipDecompressor", lambda *given: asked.append(given[2]) or decoder(*given)
    )
    return asked


@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize("rows", [None, 150])
@pytest.mark.parametrize("point_format", [6, 7, 8, 9, 10])
def test_each_field_alone_is_laspys(point_format, rows):
    save_survey(point_format)
    whole = laspy.read("a.laz")
    for name in list(whole.point_format.dimension_names)[3:]:
        chunks = list(read_chunks("a.laz", Reading(needed=lambda _, name=name: {"z", name}), rows))
        assert name in chunks[0].names and ("gps_time" in chunks[0].names) == (name == "gps_time")
        for own in chunks[0].names:
            assert np.array_equal(np.concatenate([chunk[own] for chunk in chunks]), whole[own]), (name, own)


@pytest.mark.parametrize("route", [(), ("--memory-limit", "100G")], ids=["in memory", "streamed"])
@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--stats", "z:max,count"),
        ("--stats", "Intensity:mean"),
        ("--features", "GpsTime,nir", "--max-range", 6),
        ("--stats", "count", "--where", "UserData>3 or red==1", "--labels", "point_source_id"),
        ("--features", "nx", "--transform", "0,-1,0,0,1,0,0,0,0,0,1,0"),
    ],
    ids=str,
)
def test_voxels_and_warnings_are_those_of_the_las(cli, selections, flags, route):
    save_survey(8)
    las, laz = (
        cli("voxelize", name, "--voxel-size", 1, *flags, *route, "-o", f"{name}.npz", "--json").json
        for name in ("a.las", "a.laz")
    )
    assert selections and None not in selections
    assert las["dropped"]["withheld"] and laz["dropped"] == las["dropped"]
    assert las["warnings"] and [line.replace("a.laz", "a.las") for line in laz["warnings"]] == las["warnings"]
    for name, values in np.load("a.las.npz").items():
        assert_same_bits(np.load("a.laz.npz")[name], values)


def test_an_unknown_field_is_told_all_the_others(cli):
    save_survey(6)
    for flags in (("--stats", "time_of_day:max"), ("--where", "colour>1")):
        assert (
            "scan_angle, point_source_id, gps_time" in cli("voxelize", "a.laz", "--voxel-size", 1, *flags).err
        )


def test_other_jobs_decode_every_layer(cli, selections):
    save_survey(6)
    assert "gps_time" in voxcli.downsample("a.laz", 1).cloud.names
    assert cli("voxelize", "a.laz", "--voxel-size", 1, "--scale", "user_data=2").status == 0
    assert selections == [None, None]
