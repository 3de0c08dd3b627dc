"""A batch of tiles: who owns a voxel, what is decoded, and what a change or a fault touches."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from batches import counts, manifest, outputs
from tiles.cutting import (
    CORNER,
    STATS,
    cut,
    outputs_in,
    plain_voxels,
    rows_of,
    set_box,
    stored_voxels,
    survey,
)

import voxcli
from voxcli.operations.tiles.part_reader import PartReader

pytestmark = pytest.mark.usefixtures("decodes")
BATCH = ("batch", "tiles", "-o", "out", "--voxel-size", 2, *STATS, "--json")


def around(column, row):
    return {f"{column + x}_{row + y}" for x in (-1, 0, 1) for y in (-1, 0, 1)}


def with_status(status):
    return {Path(row["output"]).stem for row in manifest("out") if row["status"] == status}


@pytest.mark.parametrize("buffer", [0, 2.5])
@pytest.mark.parametrize("size", [0.3, 2, 37], ids=["fine", "usual", "larger than a tile"])
def test_each_tile_is_decoded_once_and_each_voxel_made_once(cli, decodes, buffer, size):
    cut(las := survey(), buffer=buffer)
    assert cli(*BATCH, "--voxel-size", size).json["points"] == len(las)
    assert stored_voxels(*outputs_in("out")) == plain_voxels(las, [size] * 3)
    assert list(decodes.values()) == [1] * 16


def test_only_the_edges_along_the_line_are_on_disk(cli, monkeypatch):
    cut(survey(), parts=8, suffix="las")
    waiting, close = [], PartReader.close
    monkeypatch.setattr(
        PartReader,
        "close",
        lambda self: (close(self), waiting.append(len(list(Path("out").glob(".*/edge-*"))))),
    )
    cli(*BATCH)
    assert 0 < max(waiting) <= 4 * 8 and waiting[-1] == 0


def test_a_shard_s_tiles_lie_together(cli, decodes):
    cut(las := survey(), parts=8, suffix="las")
    assert [cli(*BATCH, "--shard", f"{shard}/4").json["done"] for shard in range(4)] == [16] * 4
    assert stored_voxels(*outputs_in("out")) == plain_voxels(las, [2] * 3)
    assert sum(decodes.values()) < 1.5 * 64


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        ("--origin", "0.7,0.1,0"),
        ("--rounding", "nearest"),
        ("--range", "500011,4000007,0,500041,4000029,8"),
        ("--scale", "x=0.3048", "--scale", "y=-0.3048"),
        ("--transform", "0.6,-0.8,0.1,5,0.8,0.6,0,7,0,0,1,0"),
        ("--dtype", "float32"),
        ("--where", "classification==2", "--min-points", 2),
        ("--memory-limit", "100G"),
    ],
    ids=lambda options: options[0],
)
@pytest.mark.parametrize("corner", [CORNER, (0, 0, 0)], ids=["on a map", "local"])
def test_options_that_change_the_cells(cli, options, corner):
    cut(las := survey(corner=corner), buffer=2)
    las.write("uncut.las")
    table = ("--voxel-size", 2, "--stats", "count,intensity:median", *options)
    assert cli("batch", "tiles", "-o", "out", "--to", "csv", *table).status == 0
    cli("voxelize", "uncut.las", "-o", "uncut.csv", *table)
    cli("voxelize", "tiles", "-o", "one.csv", *table)
    assert rows_of(*outputs_in("out", "csv")) == rows_of("uncut.csv") == rows_of("one.csv")


def test_all_outputs_have_the_precision_that_the_survey_needs(cli):
    cut(survey(side=100_000, corner=(0, 0, 0)))
    cli(*BATCH, "--voxel-size", 50)
    assert {voxcli.load(path).meta["dtype"] for path in outputs_in("out")} == {"float64"}


def test_a_tile_too_large_to_keep_is_decoded_again(cli, monkeypatch, decodes):
    monkeypatch.setattr("voxcli.sources.tiles.reader._USUAL_ROOM", 0)
    cut(las := survey(), buffer=2)
    assert cli(*BATCH, "--memory-limit", "100G").status == 0
    assert stored_voxels(*outputs_in("out")) == plain_voxels(las, [2] * 3) and max(decodes.values()) == 2


def test_a_changed_tile_makes_just_its_neighbours_again(cli):
    cut(survey())
    cli(*BATCH)
    assert counts(cli(*BATCH)) == (0, 16, 0)
    cut(survey(seed=1), "other")
    shutil.copy("other/0_1.laz", "tiles")
    assert counts(cli(*BATCH)) == (6, 10, 0)
    cli(*BATCH, "-o", "fresh")
    assert outputs("out") == outputs("fresh")


def test_naming_some_tiles_again_keeps_their_outputs_seamless(cli):
    cut(survey())
    cli(*BATCH)
    before = outputs("out")
    os.remove("out/1_1.npz")
    assert counts(cli("batch", "tiles/1_1.laz", "tiles/1_2.laz", *BATCH[2:])) == (1, 1, 0)
    assert outputs("out") == before


def truncate(path):
    os.truncate(path, os.path.getsize(path) - 900)


FAULTS = {
    "truncated": (truncate, "truncated"),
    "no header": (lambda path: Path(path).write_bytes(b"rubbish" * 99), "not a LAS file"),
    "missing": (os.remove, "cannot be read"),
    "no box": (lambda path: set_box(path, (0, 0, 0), (0, 0, 0)), "no box around its points"),
    "low box": (lambda path: set_box(path, (500015, 4000015, 0), (500030.2, 4000030.2, 1)), "does not hold"),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("was_made", [False, True])
def test_a_bad_tile_fails_only_the_outputs_that_it_touches(cli, fault, was_made):
    paths, (damage, message) = cut(las := survey()), FAULTS[fault]
    batch, good = ("batch", *paths, *BATCH[2:], "--voxel-size", 6.1), Path("tiles/1_1.laz").read_bytes()
    if was_made:
        cli(*batch)
    damage("tiles/1_1.laz")
    ran = cli(*batch)
    assert ran.status == 1 and {"1_1", "2_1", "1_2"} <= with_status("failed") <= around(1, 1)
    assert all(
        message in one["error"] and "1_1.laz" in one["error"] for one in json.loads(ran.out)["failures"]
    )
    expected = plain_voxels(las, [6.1] * 3)
    assert stored_voxels(*outputs_in("out")).items() < expected.items()
    Path("tiles/1_1.laz").write_bytes(good)
    assert counts(cli(*batch)) == (9, 7, 0) and stored_voxels(*outputs_in("out")) == expected


def test_a_tile_that_has_left_the_folder_is_missing_until_its_output_goes_too(cli):
    cut(survey())
    cli(*BATCH)
    os.remove("tiles/0_0.laz")
    ran = cli(*BATCH)
    assert counts(ran) == (0, 12, 4) and "delete 0_0.npz" in ran.err
    assert counts(cli(*BATCH))[2] > 0
    os.remove("out/0_0.npz")
    assert counts(cli(*BATCH)) == (3, 12, 0)


def test_a_box_that_is_off_by_its_rounding_is_ordinary(cli):
    import laspy

    for path in cut(las := survey(), buffer=1):
        header = laspy.read(path).header
        set_box(path, header.mins + 0.004, header.maxs - 0.009)
    assert cli(*BATCH).status == 0 and stored_voxels(*outputs_in("out")) == plain_voxels(las, [2] * 3)


def test_tiles_outside_the_range_are_not_decoded(cli, decodes):
    cut(survey())
    ran = cli(*BATCH, "--range", "500018,4000018,0,500028,4000028,10")
    assert (
        counts(ran) == (16, 0, 0) and decodes == {"1_1.laz": 1} and "outside the range" in ran.err + ran.out
    )


def test_an_empty_raster_lies_within_the_survey(cli):
    rasterio = pytest.importorskip("rasterio")
    cut(las := survey())
    las[:0].write("tiles/empty.laz")
    assert counts(cli(*BATCH, "--to", "tif", "--voxel-size", "40,40,inf")) == (17, 0, 0)
    for path in outputs_in("out", "tif"):
        with rasterio.open(path) as raster:
            assert (np.abs(np.subtract(raster.bounds, CORNER[:2] * 2)) <= 80).all()


def test_no_tiles_gives_what_the_command_gives_each_file(cli):
    cut(survey(), buffer=2)
    cli(*BATCH, "--no-tiles")
    cli("voxelize", "tiles/1_1.laz", "-o", "alone.npz", *BATCH[4:])
    assert Path("out/1_1.npz").read_bytes() == Path("alone.npz").read_bytes()
    assert "other settings" in cli(*BATCH).err
    assert counts(cli(*BATCH, "--overwrite")) == (16, 0, 0)
    assert "other settings" in cli(*BATCH, "--no-tiles").err


def test_each_reference_system_is_a_survey_of_its_own(cli):
    cut(one := survey(), "tiles/a")
    cut(other := survey(system=32617, seed=1), "tiles/b")
    cut(local := survey(system=None, corner=(0, 0, 0), seed=2), "tiles/c")
    assert counts(cli(*BATCH)) == (48, 0, 0)
    for name, las in {"a": one, "b": other, "c": local}.items():
        assert stored_voxels(*outputs_in(f"out/{name}")) == plain_voxels(las, [2] * 3)
    assert "crs" not in voxcli.load("out/c/1_1.npz").meta


def test_scans_in_frames_of_their_own_stay_apart(cli):
    Path("tiles").mkdir()
    for seed, corner in enumerate([(0, 0, 0), (3, 0, 0)]):
        (las := survey(system=None, corner=corner, seed=seed)).write(f"tiles/{seed}.las")
    assert cli(*BATCH).status == 0 and stored_voxels("out/1.npz") == plain_voxels(las, [2] * 3)
    survey(system=None, corner=(50, 0, 0)).write("tiles/1.las")
    assert "--tiles if they are one survey" in cli(*BATCH).err


@pytest.mark.parametrize(
    "flags", [("--point-map",), ("--max-voxels", 9), ("--shuffle", 1), ("--coordinates", "cylindrical")]
)
def test_what_follows_one_file_s_points_is_refused(cli, flags):
    cut(survey(), parts=2)
    ran = cli(*BATCH, *flags)
    assert ran.status == 2 and flags[0] in ran.err and "--no-tiles" in ran.err and not Path("out").exists()
    assert cli(*BATCH, *flags, "--no-tiles").status == 0


def test_labels_in_a_field_vote_across_tiles_and_those_in_files_are_refused(cli):
    cut(las := survey(), parts=2, buffer=2)
    las.write("uncut.las")
    table = ("--voxel-size", 9, "--stats", "count", "--labels", "classification")
    cli("batch", "tiles", "-o", "tables", "--to", "csv", *table)
    cli("voxelize", "uncut.las", "-o", "uncut.csv", *table)
    assert rows_of(*outputs_in("tables", "csv")) == rows_of("uncut.csv")
    np.zeros(len(voxcli.read("tiles/0_0.laz")), np.uint32).tofile("tiles/0_0.label")
    ran = cli(*BATCH)
    assert counts(ran) == (3, 0, 1) and "store the labels in a field" in ran.err


@pytest.mark.parametrize("first", ["[01]", "[23]"])
def test_a_second_delivery_needs_the_first_named_too(cli, first):
    cut(las := survey(), buffer=2)
    cli("batch", f"tiles/{first}*", *BATCH[2:])
    before = outputs("out")
    ran = cli("batch", f"tiles/[!{first[1:]}*", *BATCH[2:])
    assert ran.status == 1 and "other tiles as well" in ran.err and outputs("out") == before
    assert counts(cli(*BATCH)) == (12, 4, 0)
    assert stored_voxels(*outputs_in("out")) == plain_voxels(las, [2] * 3)


def test_a_site_grid_may_reach_from_near_the_origin_to_far_from_it(cli):
    cut(las := survey(system=None, corner=(9970, 5000, 0)), buffer=2)
    cli(*BATCH)
    assert stored_voxels(*outputs_in("out")) == plain_voxels(las, [2] * 3)


def test_a_reference_system_spreads_from_tile_to_tile(cli):
    def edit(tile, _):
        if tile.x.min() < 502_400:
            tile.header.vlrs.clear()

    cut(las := survey(side=3000), parts=6, edit=edit, suffix="las")
    assert cli(*BATCH, "--voxel-size", 70).status == 0
    assert stored_voxels(*outputs_in("out")) == plain_voxels(las, [70] * 3)
    assert {voxcli.load(path).meta["crs"] for path in outputs_in("out")} == {"EPSG:26917"}
    corner = ("--range", "500000,4000000,0,500070,4000070,70")
    assert cli("voxelize", "tiles", "--voxel-size", 70, *corner, "--json").json["crs"] == "EPSG:26917"


@pytest.mark.parametrize("system", [26917, None])
def test_a_narrow_tile_in_its_neighbour_s_buffer_is_no_second_flight(cli, system):
    las, _ = survey(side=64, system=system, corner=(0, 0, 0)), Path("tiles").mkdir()
    for x, y in np.ndindex(3, 3):
        las[(abs(las.x - 30 * x - 15) < 20) & (abs(las.y - 30 * y - 15) < 20)].write(f"tiles/{x}_{y}.las")
    assert cli("voxelize", "tiles", "--voxel-size", 2, "--json").json["points"] == len(las)
    assert ("--tiles" in cli(*BATCH).err) == (system is None)
    assert cli(*BATCH, "--tiles").status == 0 and stored_voxels(*outputs_in("out")) == plain_voxels(
        las, [2] * 3
    )
    las[(abs(las.x - 15) < 3) & (abs(las.y - 15) < 3)].write("tiles/small flight.las")
    assert "covers most of" in cli(*BATCH).err


def test_a_dark_edge_does_not_pass_for_eight_bits_but_a_dark_tile_does(cli):
    las = survey()
    for name in ("red", "green", "blue"):
        las[name][abs(las.x - 500_030) < 5] = 9
    cut(las, parts=2, buffer=1)
    thin = ("batch", "tiles", "-o", "out", "--to", "laz", "--voxel-size", 2, "--json")
    assert counts(cli(*thin)) == (4, 0, 0)
    las.red, las.green, las.blue = las.red >> 8, las.green >> 8, las.blue >> 8
    shutil.copy(cut(las, "dark", parts=2, buffer=1)[0], "tiles")
    assert counts(ran := cli(*thin)) == (1, 0, 3) and "look black" in ran.err


def test_a_lost_tile_may_be_at_the_end_of_a_row_but_is_not_beside_a_lone_file(cli):
    paths = cut(survey())
    Path("tiles/3_0.laz").write_bytes(b"rubbish")
    cli("batch", *paths[::4], *BATCH[2:])
    assert with_status("done") == {"1_0"}
    assert counts(cli("batch", paths[0], paths[15], paths[12], *BATCH[2:], "-o", "apart")) == (2, 0, 1)


def test_all_rasters_spell_the_reference_system_alike(cli):
    rasterio, laspy, pyproj = (pytest.importorskip(name) for name in ("rasterio", "laspy", "pyproj"))
    paths = cut(survey(), parts=3)
    odd = laspy.convert(laspy.read(paths[4]), point_format_id=7)
    odd.header.add_crs(pyproj.CRS("EPSG:26917+5703"))
    odd.write(paths[4])
    assert cli(*BATCH, "--to", "tif", "--voxel-size", "7,7,inf").status == 0
    for path in outputs_in("out", "tif"):
        with rasterio.open(path) as raster:
            assert raster.crs.to_wkt() == rasterio.CRS.from_epsg(26917).to_wkt()
