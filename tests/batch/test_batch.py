"""Finding files, mirroring the tree, and deciding what to do again."""

import os
from pathlib import Path

import numpy as np
import oracle
import pytest
from batches import counts, manifest, outputs
from support import assert_same_bits

import voxcli

NAMES = ["in/a.bin", "in/x [1]/b c.bin", "in/x [1]/ü/日本.BIN"]
OUTPUTS = {"a.npz", "x [1]/b c.npz", "x [1]/ü/日本.npz"}
BATCH = ("batch", "--voxel-size", 0.5, "--jobs", 1, "--json", "-o", "out")


def test_the_tree_is_mirrored_with_the_bytes_of_voxelize(cli, make_scans):
    make_scans(*NAMES)
    Path("in/poses.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n")
    Path("in/._a.bin").write_text("resource fork")
    ran = cli("batch", "in", "-o", "out", "--preset", "kitti-pointpillars", "--hard")
    assert ran.status == 0 and "3 done, 0 skipped, 0 failed" in ran.out
    assert all(word in ran.out for word in ("files/s", "median", "p95", "slowest", "write"))
    assert "poses.txt" in ran.err
    assert set(outputs("out")) == OUTPUTS
    for row in manifest("out"):
        report = cli(
            "voxelize",
            row["input"],
            "--preset",
            "kitti-pointpillars",
            "--hard",
            "-o",
            "one.npz",
            "--overwrite",
            "--json",
        ).json
        assert Path("out", row["output"]).read_bytes() == Path("one.npz").read_bytes()
        assert (row["format_version"], row["status"], row["voxels"]) == (2, "done", report["voxels"])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["in/**/*.[bB][iI][nN]"], OUTPUTS),
        (["in/x [1]"], {"b c.npz", "ü/日本.npz"}),
        (["in/x [1]/*.bin"], {"b c.npz"}),
        (["in", "in/a.bin"], OUTPUTS),
        (["--files-from", "list.txt"], {"a.npz", "x [1]/b c.npz"}),
    ],
)
def test_ways_to_name_the_inputs(cli, make_scans, arguments, expected):
    make_scans(*NAMES)
    Path("list.txt").write_bytes('\ufeff# scans\r\nin/a.bin \r\n\r\n"in/x [1]/b c.bin"\r\n'.encode())
    planned = cli(*BATCH, *arguments, "--dry-run").json["planned"]
    assert sorted(
        Path(task["output"]).relative_to(Path.cwd() / "out").as_posix() for task in planned
    ) == sorted(expected)
    assert not Path("out").exists()


def test_only_what_changed_is_done_again(cli, make_scans):
    make_scans(*NAMES, "in/d.bin")
    assert counts(cli(*BATCH, "in")) == (4, 0, 0)
    clean = outputs("out")
    assert counts(cli(*BATCH, "in", "--backend", "numpy", "--threads", 2, "--reduce", "sum")) == (0, 4, 0)
    Path("out/a.npz").unlink()
    Path("out/x [1]/b c.npz").unlink()
    Path("in/d.bin").write_bytes(Path("in/a.bin").read_bytes())
    assert counts(cli(*BATCH, "in")) == (3, 1, 0)
    assert outputs("out") == {**clean, "d.npz": clean["a.npz"]}
    assert len(manifest("out")) == 4


def test_other_settings_need_overwrite(cli, make_scans):
    make_scans(*NAMES)
    cli(*BATCH, "in")
    before = outputs("out")
    ran = cli(*BATCH, "in", "--reduce", "max")
    assert ran.status == 1 and "other settings" in ran.err and "--overwrite" in ran.err
    assert outputs("out") == before
    assert counts(cli(*BATCH, "in", "--reduce", "max", "--overwrite")) == (3, 0, 0)
    assert counts(cli(*BATCH, "in", "--reduce", "max", "--overwrite")) == (0, 3, 0)
    assert voxcli.load("out/a.npz").meta["reduce"] == "max"


def test_a_file_that_the_manifest_does_not_know_is_kept(cli, make_scans):
    make_scans(*NAMES)
    cli(*BATCH, "in")
    Path("out/manifest.jsonl").write_text('{"format_version": 1, "inp')
    Path("out/a.npz").write_text("mine")
    assert counts(cli(*BATCH, "in")) == (2, 0, 1)
    assert Path("out/a.npz").read_text() == "mine"


def test_another_dataset_with_the_same_names_replaces_nothing(cli, make_scans):
    make_scans("first/a.bin", "second/a.bin")
    cli(*BATCH, "first")
    before = outputs("out")
    for _ in range(2):
        assert counts(cli(*BATCH, "second")) == (0, 0, 1)
        assert outputs("out") == before


def test_a_list_that_grows_past_its_folder_warns_of_second_copies(cli, make_scans):
    make_scans("in/day1/a.bin", "in/day1/b.bin", "in/day2/c.bin")
    assert cli(*BATCH, "in/day1/a.bin").json["warnings"] == []
    assert cli(*BATCH, "in/day1/a.bin", "in/day1/b.bin").json["warnings"] == []
    (warning,) = cli(*BATCH, "in/day1/a.bin", "in/day1/b.bin", "in/day2/c.bin").json["warnings"]
    assert "2 inputs" in warning and "a.npz, now day1/a.npz" in warning


def test_a_resume_with_nothing_to_do_rewrites_only_an_untidy_manifest(cli, make_scans):
    make_scans(*NAMES)
    cli(*BATCH, "in")
    path = Path("out/manifest.jsonl")
    tidy, file = path.read_bytes(), path.stat().st_ino
    assert counts(cli(*BATCH, "in")) == (0, 3, 0) and path.stat().st_ino == file
    first, *others = tidy.splitlines(keepends=True)
    for untidy in (first + tidy, b"".join(others) + first.rstrip(), tidy + first[:20]):
        path.write_bytes(untidy)
        assert counts(cli(*BATCH, "in")) == (0, 3, 0) and path.read_bytes() == tidy


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_output_that_is_a_link_to_its_input_is_refused(cli, make_scans, link):
    make_scans("in/a.bin")
    os.mkdir("out")
    link(os.path.abspath("in/a.bin"), "out/a.bin")
    ran = cli(*BATCH, "in", "--to", "bin", "--overwrite")
    assert ran.status == 2 and "is an input" in ran.err


def test_a_bad_file_costs_only_itself(cli, make_scans):
    make_scans(*NAMES)
    Path("in/bad.bin").write_bytes(b"\1" * 1001)
    ran = cli(*BATCH, "in", "in/gone.bin")
    assert (ran.status, counts(ran)) == (1, (3, 0, 2))
    assert "bad.bin" in ran.err and "gone.bin" in ran.err
    assert set(outputs("out")) == OUTPUTS
    assert [row["output"] for row in manifest("out") if "error" in row] == ["bad.npz", "gone.npz"]
    make_scans("in/bad.bin")
    assert counts(cli(*BATCH, "in")) == (1, 3, 0)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["twins"], 2, "would both be written to a.npz"),
        (["in", "-o", "in", "--to", "bin"], 2, "is an input"),
        (["in", "-o", "in/a.bin"], 1, "is not a folder"),
        (["in/*.las"], 1, "holds no point cloud"),
        ([], 2, "there is no input"),
        (["in", "--keep", "first"], 2, "give --to"),
        (["in", "--to", "ply", "--dense"], 2, "--dense is for voxels"),
        (["in", "--shard", "5/4"], 2, "I/N"),
        (["in", "--backend", "quantum"], 2, "no backend"),
    ],
)
def test_what_is_refused_before_any_work(cli, make_scans, arguments, status, message):
    make_scans(*NAMES, "twins/a.bin", "twins/a.ply")
    before = outputs(".")
    ran = cli(*BATCH, *arguments)
    assert ran.status == status and message in ran.err
    assert outputs(".") == before and not Path("out").exists()


@pytest.mark.parametrize(("folder", "suffix"), [("in/thin", "ply"), ("in", "ply"), ("in", "npz")])
def test_outputs_are_never_taken_for_inputs(cli, make_scans, folder, suffix):
    make_scans(*NAMES)
    command = (*BATCH, "in", "-o", folder, "--to", suffix, "--point-map")
    assert counts(cli(*command)) == (3, 0, 0)
    assert counts(cli(*command)) == (0, 3, 0)


def test_to_downsamples(cli, make_scans):
    make_scans("in/a.bin")
    options = ("--keep", "nearest", "--source-rows")
    assert counts(cli(*BATCH, "in", "--to", "laz", *options)) == (1, 0, 0)
    os.mkdir("one")
    cli("downsample", "in/a.bin", "--voxel-size", 0.5, *options, "-o", "one/a.laz")
    assert outputs("out") == outputs("one") and len(outputs("one")) == 2


def test_semantickitti_labels_are_found_and_watched(cli, make_scans):
    make_scans("00/velodyne/000.bin", "00/velodyne/001.bin")
    os.mkdir("00/labels")
    points = len(voxcli.read("00/velodyne/000.bin"))
    for label in (40, 50):
        np.full(points, label | 7 << 16, np.uint32).tofile("00/labels/000.label")
        os.utime("00/labels/000.label", (label, label))
        cli(*BATCH, "00")
        assert set(voxcli.load("out/velodyne/000.npz").labels) == {label}
    assert voxcli.load("out/velodyne/001.npz").labels is None
    assert counts(cli(*BATCH, "00", "-o", "strict", "--labels", "auto")) == (1, 0, 1)


@pytest.mark.parametrize("first", [0, 1])
def test_shards_cover_every_file_once(cli, make_scans, first):
    make_scans(*(f"in/{number}.bin" for number in range(12)))
    shards = [
        cli(*BATCH, "in", "--shard", f"{first + number}/3", "--dry-run").json["planned"]
        for number in range(3)
    ]
    assert sorted(int(Path(task["input"]).stem) for shard in shards for task in shard) == list(range(12))
    assert all(shards)


def test_survey_against_the_oracle(cli, make_scans):
    make_scans(*NAMES, step=30)
    size, box = (2, 2, 8), (-20, -20, -4, 20, 20, 4)
    clouds = [np.fromfile(name, np.float32).reshape(-1, 4) for name in NAMES]
    options = (
        "--voxel-size",
        "2,2,8",
        "--range",
        ",".join(map(str, box)),
        "--max-points",
        9,
        "--max-voxels",
        150,
    )
    grid, other = cli("survey", "in", *options, "--voxel-size", 1, "--json").json["grids"]
    assert other["voxel_size"] == [1, 1, 1]

    def kept(**caps):
        return [oracle.voxelize(points, size, box, **caps) for points in clouds]

    def total(results):
        return sum(result.counts.sum() for result in results)

    whole, capped = kept(), kept(max_points=9, max_voxels=150)
    assert grid["dropped"] == {
        cause: sum(result.dropped[cause] for result in capped) for cause in capped[0].dropped
    }
    assert all(grid["dropped"][cause] for cause in ("out_of_range", "max_points", "max_voxels"))
    samples = {
        "voxels_per_scan": [len(result.counts) for result in whole],
        "points_per_voxel": np.concatenate([result.counts for result in whole]),
    }
    for name, values in samples.items():
        expected = np.percentile(values, (50, 99, 100), method="inverted_cdf").tolist()
        assert [grid[name][key] for key in ("median", "p99", "max")] == expected
        assert sum(bar["count"] for bar in grid[name]["histogram"]) == len(values)
    for cap, value in grid["suggested"].items():
        assert total(kept(**{cap: value})) >= 0.999 * total(whole) > total(kept(**{cap: value - 1}))

    cli("batch", "in", "-o", "out", *options)
    assert grid["output_bytes"] == pytest.approx(sum(map(len, outputs("out").values())), rel=0.02)
    assert_same_bits(voxcli.load("out/a.npz").voxels, capped[0].voxels)


def test_survey_samples_takes_presets_caps_and_names_bad_files(cli, make_scans):
    make_scans(*NAMES)
    ran = cli("survey", "in", "--preset", "kitti-second", "--preset", "semantickitti-minkunet", "--sample", 2)
    assert ran.status == 0 and ran.out.count("in 2 of 3 files") == 2
    assert ran.out.count("--max-voxels 40000") == 1 and "####" in ran.out
    Path("in/bad.ply").write_text("no cloud")
    ran = cli("survey", "in", "--voxel-size", 1, "--range", "500,500,500,501,501,501")
    assert ran.status == 1 and "bad.ply" in ran.err and "(100.00%)" in ran.out
