"""Tiles as one cloud: repeated points, ranges, tiles that differ, and one raster."""

import collections
import copy
import itertools
import shutil
from pathlib import Path

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLES
from tiles.cutting import STATS, cut, outputs_in, plain_voxels, set_box, stored_voxels, survey

import voxcli
from voxcli.sources.tiles import overlaps

ONE = ("voxelize", "tiles", "-o", "one.npz", "--voxel-size", 2, *STATS, "--json", "--overwrite")
RASTER = (*ONE, "-o", "one.tif", "--voxel-size", "0.1,0.1,inf")


def flagged(name):
    def edit(tile, is_buffer):
        tile[name] = is_buffer.astype(np.uint8)

    return edit


def own_offsets(tile, _):
    tile.change_scaling(offsets=np.floor([tile.x.min(), tile.y.min(), 0]))


def own_scales(tile, _):
    tile.change_scaling(scales=[0.001 if len(tile) % 2 else 0.01] * 3)


def own_formats(tile, _):
    return laspy.convert(tile, point_format_id=7) if len(tile) % 2 else tile


def own_classes(tile, is_buffer):
    tile.classification[is_buffer] = 12


@pytest.mark.parametrize(
    ("edit", "options"),
    [
        (flagged("withheld"), ()),
        (flagged("synthetic"), ()),
        (flagged("user_data"), ("--where", "user_data==0")),
        (own_classes, ("--where", "classification!=12")),
        (own_offsets, ()),
        (own_scales, ()),
        (own_formats, ()),
    ],
    ids=["withheld", "synthetic", "filtered", "class 12", "offsets", "scales", "formats"],
)
def test_copies_that_differ_count_once(cli, decodes, edit, options):
    cut(las := survey(), buffer=3, edit=edit)
    assert cli(*ONE, *options).json["points_kept"] == len(las)
    cli("batch", "tiles", "-o", "out", "--voxel-size", 2, *STATS, *options)
    assert stored_voxels("one.npz") == stored_voxels(*outputs_in("out")) == plain_voxels(las, [2] * 3)


def test_copies_that_each_tile_has_rounded_in_its_own_way_count_once(cli, decodes):
    def edit(tile, _):
        tile.change_scaling(offsets=tile.header.offsets + len(tile) % 97 / 9700)

    cut(las := survey(), buffer=3, edit=edit)
    assert cli(*ONE).json["points"] == len(las)
    for size in (0.1, 0.004):
        batch = cli("batch", "tiles", "-o", size, "--voxel-size", size, *STATS, "--json")
        assert (
            batch.json["points"]
            == len(las)
            == sum(one[0] for one in stored_voxels(*outputs_in(str(size))).values())
        )


@pytest.mark.parametrize("point_format", [0, 7])
def test_every_strategy_leaves_out_the_same_copies(cli, every_strategy, point_format):
    cut(las := survey(point_format=point_format), parts=2, buffer=5)
    ran = every_strategy("voxelize", "tiles", "--voxel-size", 2, *STATS)
    assert stored_voxels("out/a.npz") == plain_voxels(las, [2] * 3)
    stored = sum(len(laspy.read(path)) for path in Path("tiles").iterdir())
    assert ran.json["tiles"] == {"read": 4, "repeated_points": stored - len(las)}


def test_python_takes_a_folder_and_its_point_map_follows_the_cloud_that_is_read(cli):
    paths = cut(las := survey(), buffer=3)
    cloud, grid = voxcli.read("tiles"), voxcli.Grid(2, (500_002, 4_000_002, 0, 500_010, 4_000_010, 10))
    result = voxcli.voxelize(paths, grid, point_map=True, labels=cloud["classification"])
    expected = voxcli.voxelize(cloud, grid, point_map=True, labels="classification")
    assert len(cloud) == len(las) < len(voxcli.read("tiles", tiles=False))
    for name, array in expected.arrays().items():
        np.testing.assert_array_equal(result.arrays()[name], array)
    assert len(voxcli.downsample("tiles", 2).cloud) == len(plain_voxels(las, [2] * 3))


def test_a_folder_has_its_subfolders_but_not_a_batch_s_outputs(cli):
    paths = cut(las := survey(), parts=2)
    Path("tiles/north").mkdir()
    laspy.read(paths[0]).write("tiles/north/A.LAS")
    Path(paths[0]).unlink()
    cli("batch", "tiles", "-o", "tiles/thin", "--to", "laz", "--voxel-size", 9)
    assert cli(*ONE).json["points"] == len(las)


@pytest.mark.parametrize("command", [ONE, ("batch", *ONE[1:], "-o", "out")], ids=["voxelize", "batch"])
def test_two_flights_are_refused_until_it_is_said_what_they_are(cli, decodes, command):
    Path("tiles").mkdir()
    (first := survey()).write("tiles/a.laz")
    second = laspy.LasData(copy.deepcopy(first.header), first.points[first.x < 500_040].copy())
    second.gps_time[100:] += 0.5
    second.write("tiles/b.laz")
    ran = cli(*command)
    assert ran.status == 1 and "--tiles" in ran.err and "--no-tiles" in ran.err and not decodes
    assert cli(*command, "--tiles").json["points"] == len(first) + len(second) - 100
    assert cli(*command, "--no-tiles").json["points"] == len(first) + len(second)


def test_a_range_reads_only_its_tiles(cli, decodes):
    cut(las := survey())
    assert cli(*ONE, "--range", "500018,4000018,0,500032,4000028,10").json["tiles"]["read"] == 2
    inside = (las.X >= 1800) & (las.X < 3200) & (las.Y >= 1800) & (las.Y < 2800)
    assert stored_voxels("one.npz") == plain_voxels(las, [2] * 3, inside)
    assert decodes == {"1_1.laz": 1, "2_1.laz": 1}
    assert "the survey spans 500000," in " ".join(cli(*ONE, "--range", "0,0,0,8,8,8").json["warnings"])


@pytest.mark.parametrize("command", [ONE, RASTER], ids=["arrays", "raster"])
def test_a_box_that_does_not_hold_its_points_is_refused(cli, command):
    pytest.importorskip("rasterio")
    cut(survey())
    set_box("tiles/2_2.laz", (500_032, 4_000_032, 0), (500_040, 4_000_040, 10))
    ran = cli(*command)
    assert ran.status == 1 and "2_2.laz: its header's box" in ran.err and not list(Path().glob("*one*"))
    assert cli(*command, "--no-tiles").status == 0


def dim(tile):
    for name in ("red", "green", "blue"):
        tile[name] = tile[name] >> 8
        tile[name][: len(tile) * 9 // 10] = 0
    return tile


@pytest.mark.parametrize(
    ("edit", "message"),
    [(dim, "look black"), (lambda tile: laspy.convert(tile, point_format_id=1), "has no colour")],
)
@pytest.mark.parametrize("output", ["one.npz", "one.tif"])
def test_tiles_whose_colours_differ_are_refused_where_colour_counts(cli, edit, message, output):
    pytest.importorskip("rasterio")
    cut(las := survey(points=30_000), parts=2)
    edit(laspy.read("tiles/1_1.laz")).write("tiles/1_1.laz")
    job = ("voxelize", "tiles", "--voxel-size", "2,2,inf", "-o", output)
    for ran in (cli(*job), cli("downsample", "tiles", "--voxel-size", 2)):
        assert ran.status == 1 and message in ran.err and "1_1.laz" in ran.err
    assert cli(*job, *STATS).status == 0 and stored_voxels(output) == plain_voxels(las, (2, 2, None))


def test_a_tile_with_no_reference_system_takes_its_neighbours_but_not_from_afar(cli):
    cut(survey(), parts=2)
    survey(system=None, corner=(500_060, 4_000_000, 0)).write("tiles/beside.laz")
    assert "26917" in cli(*ONE).json["crs"]
    survey(system=None, corner=(600_000, 4_000_000, 0)).write("tiles/far.laz")
    for flags in ((), ("--no-tiles",)):
        assert "far.laz: has no coordinate reference system" in cli(*ONE, *flags).err


@pytest.mark.parametrize("room", [0, 1 << 20], ids=["on disk", "in memory"])
@pytest.mark.parametrize("options", [(), ("--range", "500007,4000003,0,500041,4000099,10")])
def test_one_raster_has_no_limit_on_its_points_and_decodes_each_tile_once(
    cli, decodes, monkeypatch, room, options
):
    pytest.importorskip("rasterio")
    cut(las := survey(), buffer=2)
    monkeypatch.setattr("voxcli.cells.lattices.MAX_POINTS", len(las) // 4)
    monkeypatch.setattr("voxcli.sources.tiles.reader._USUAL_ROOM", room)
    assert bool(cli(*RASTER, *options).json["spilled_bytes"]) == (not room)
    inside = (las.X >= 700) & (las.X < 4100) & (las.Y >= 300) if options else slice(None)
    assert stored_voxels("one.tif") == plain_voxels(las, (0.1, 0.1, None), inside)
    assert set(decodes.values()) == {1} and {path.name for path in Path().iterdir()} == {"tiles", "one.tif"}
    assert "more than the limit" in cli(*ONE).err


def test_one_raster_is_cut_to_the_points_that_are_left(cli):
    rasterio = pytest.importorskip("rasterio")
    cut(las := survey())
    cli(*RASTER, "--where", "x>500020 and y<4000031")
    inside = (las.X > 2000) & (las.Y < 3100)
    assert stored_voxels("one.tif") == plain_voxels(las, (0.1, 0.1, None), inside)
    las[inside].write("left.las")
    cli("voxelize", "left.las", *RASTER[2:], "-o", "left.tif")
    with rasterio.open("one.tif") as raster, rasterio.open("left.tif") as expected:
        assert raster.bounds == expected.bounds and raster.height == 310
    assert "no point passes" in " ".join(cli(*RASTER, "--where", "z<0").json["warnings"])


def test_one_raster_is_float64_if_any_tile_needs_that(cli):
    rasterio = pytest.importorskip("rasterio")
    las = survey(corner=(0, 0, 0))
    las.gps_time[las.x > 50] += 3e8 + 0.25
    cut(las)
    assert cli(*RASTER, "--stats", "gps_time:max").status == 0
    with rasterio.open("one.tif") as raster:
        assert np.nanmax(raster.read()) == las.gps_time.max()


def test_info_describes_the_survey(cli):
    cut(las := survey(), buffer=3)
    facts = cli("info", "tiles", "--json").json
    assert (facts["tiles"], facts["points"]) == (16, len(las)) and "frames" not in facts
    assert facts["stored_points"] > len(las) and "26917" in facts["crs"]
    assert list(facts["bounds"].values()) == [las.header.mins.tolist(), las.header.maxs.tolist()]
    assert "16 tiles" in cli("info", "tiles").out


SIDES = st.sampled_from([0, 0, 1, 2, 3, 17, 90])


@given(st.lists(st.tuples(st.integers(-30, 30), st.integers(-30, 30), SIDES, SIDES), min_size=1, max_size=40))
def test_rectangles_that_meet(boxes):
    rectangles = [(x, y, x + width, y + height) for x, y, width, height in boxes]
    expected = [
        (first, second)
        for (first, one), (second, other) in itertools.combinations(enumerate(rectangles), 2)
        if all(one[axis] <= other[axis + 2] and other[axis] <= one[axis + 2] for axis in (0, 1))
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(overlaps, "_FEW", 3)
        patch.setattr(overlaps, "_PAIRS_AT_ONCE", 20)
        blocks = list(overlaps.meeting_pairs(np.array(rectangles, float)))
    assert sorted(tuple(sorted(pair)) for block in blocks for pair in zip(*block, strict=True)) == expected


def test_tiles_that_do_not_overlap_may_have_label_files(cli):
    for number, path in enumerate(cut(survey(), parts=2)):
        np.full(len(laspy.read(path)), number, np.uint32).tofile(path.replace(".laz", ".label"))
    assert cli(*ONE, "--labels", "auto").status == 0
    assert set(voxcli.load("one.npz").labels.tolist()) == {0, 1, 2, 3}


def test_buffers_that_were_normalised_tile_by_tile_are_refused_unless_they_are_flagged(cli):
    def raised(tile, is_buffer):
        tile.Z[is_buffer & (tile.intensity < 200)] += 30

    def raised_and_flagged(tile, is_buffer):
        raised(tile, is_buffer)
        flagged("withheld")(tile, is_buffer)

    cut(las := survey(), buffer=3, edit=raised)
    assert "at other heights" in cli(*ONE).err and not Path("one.npz").exists()
    cut(las, buffer=3, edit=raised_and_flagged)
    assert cli(*ONE).status == 0 and stored_voxels("one.npz") == plain_voxels(las, [2] * 3)


def test_a_map_that_is_saved_in_a_drive_s_folder_is_no_tile(cli):
    shutil.copytree(SAMPLES / "drive", "drive")
    before = cli("downsample", "drive", "--voxel-size", 2, "-o", "drive/map.laz", "--json").json
    assert cli("voxelize", "drive", "--voxel-size", 2, "--json").json["points"] == before["points"]


def normalised(share, flags=False):
    """Each tile raises that share of its buffer's points by an amount of its own."""
    numbers = itertools.count(1)

    def edit(tile, is_buffer):
        tile.Z[is_buffer & (tile.intensity < 999 * share)] += 10 * next(numbers)
        tile.withheld = (is_buffer & flags).astype(np.uint8)

    return edit


@pytest.mark.parametrize("point_format", [0, 3], ids=["no times", "times"])
@pytest.mark.parametrize("share", [0.2, 1])
def test_normalised_buffers_are_told_also_with_no_times_or_no_exact_copy(cli, decodes, point_format, share):
    cut(las := survey(point_format=point_format), buffer=3, edit=normalised(share))
    assert "at other heights" in cli(*ONE).err
    assert "at other heights" in cli("batch", *ONE[1:], "-o", "out").err
    cut(las, buffer=3, edit=normalised(share, flags=True))
    assert cli(*ONE).status == 0 and stored_voxels("one.npz") == plain_voxels(las, [2] * 3)


def test_overlapping_strips_with_no_times_may_meet_by_chance(cli):
    Path("tiles").mkdir()
    strips = [
        survey(point_format=0, seed=seed, corner=(500_000 + 40 * seed, 4_000_000, 0)) for seed in (0, 1)
    ]
    for number, strip in enumerate(strips):
        strip.intensity[:], strip.Z[:] = 0, strip.Z // 500 * 500
        strip.write(f"tiles/{number}.las")
    first, second = (
        collections.Counter(map(tuple, np.rint(np.column_stack([one.x, one.y, one.z]) * 100).tolist()))
        for one in strips
    )
    assert first & second and cli(*ONE).json["points"] == (first | second).total()


def test_info_says_which_tile_its_figures_leave_out(cli):
    cut(survey())
    set_box("tiles/1_1.laz", (0, 0, 0), (0, 0, 0))
    facts = cli("info", "tiles", "--json").json
    assert facts["tiles"] == 15 and "1_1.laz" in " ".join(facts["warnings"])
