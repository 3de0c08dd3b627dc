"""Timing reports: how they look, saving them, comparing two, and bench."""

import datetime
import getpass
import json
import re
import socket
import subprocess
from pathlib import Path

import click
import numpy as np
import pytest
from support import SAMPLES
from terminals import shown

import voxcli
from voxcli.cli.app import COMMANDS
from voxcli.cli.timings import print_timings

SCAN = SAMPLES / "street.bin"
JOB = ("voxelize", SCAN, "--voxel-size", 0.5)
BATCH = ("batch", SAMPLES / "drive", "--voxel-size", 1, "-j", 1, "-o", "out")
REPORTING = {
    "voxelize": JOB,
    "downsample": ("downsample", *JOB[1:]),
    "occupancy": ("occupancy", *JOB[1:]),
    "batch": BATCH,
    "survey": ("survey", *JOB[1:], "-j", 1),
    "info": ("info", SCAN),
    "diff": ("diff", "a.npz", "a.npz"),
    "op": ("op", "trunc", "a.npy"),
    "bench": ("bench", "--repeats", 1, "--backend", "numpy"),
    "backends": ("backends", "numpy"),
    "presets": ("presets",),
}


def saved(name):
    return json.loads(Path(name).read_text())


def save(name, **seconds):
    Path(name).write_text(json.dumps({"points": 9, "seconds": {**seconds, "total": sum(seconds.values())}}))


def rows_of(text):
    return {cells[0]: cells[1:] for line in text.splitlines() if (cells := re.split(r"  +", line.strip()))}


@pytest.mark.parametrize("name", sorted({*COMMANDS} - {"view"}))
def test_every_report_can_be_saved_quietly(cli, name):
    np.save("a.npy", np.ones(3))
    cli(*JOB, "-o", "a.npz")
    ran = cli(*REPORTING[name], "-q", "--report", "quiet.json")
    assert (ran.status, ran.out) == (0, "")
    printed = cli(*REPORTING[name], "--json", "--report", "r.json").json
    assert printed == saved("r.json") and printed["version"] == voxcli.__version__
    age = datetime.datetime.now(datetime.timezone.utc) - datetime.datetime.strptime(
        printed["date"], "%Y-%m-%dT%H:%M:%S%z"
    )
    assert 0 <= age.total_seconds() < 600 and list(printed["machine"]) == ["processor", "cores", "system"]
    assert "--overwrite" in cli(*REPORTING[name], "--report", "r.json").err and saved("r.json") == printed
    assert cli(*REPORTING[name], "--report", "r.json", "--overwrite").status == 0


def test_the_machine_has_no_name(cli):
    words = re.findall(r"[\w.-]+", " ".join(map(str, cli(*JOB, "--json").json["machine"].values())))
    assert words and not {socket.gethostname(), getpass.getuser()} & {*words}
    assert "date" not in cli("info", SCAN, "--json").json


@pytest.mark.parametrize("report", ["in.npy", "./in.npy", "link", "a.npz", "absent/r.json", ".", "-"])
def test_a_report_that_cannot_be_written_stops_the_job_first(cli, report):
    np.save("in.npy", np.ones((2, 3)))
    Path("link").symlink_to("in.npy")
    ran = cli("voxelize", "in.npy", "--voxel-size", 1, "-o", "a.npz", "--report", report, "--overwrite")
    assert ran.status == 1 and sorted(map(str, Path().iterdir())) == ["in.npy", "link"]
    assert np.load("in.npy").sum() == 6


def test_a_batch_takes_its_report_into_the_folder_that_it_makes(cli):
    assert cli(*BATCH, "--report", "out/r.json").status == 0 and saved("out/r.json")["done"] == 8


def test_a_report_replaces_nothing_but_a_report(cli):
    assert cli(*BATCH).status == 0
    manifest = Path("out/manifest.jsonl").read_bytes()
    assert "not a report" in cli(*BATCH, "--report", "out/manifest.jsonl", "--overwrite").err
    assert Path("out/manifest.jsonl").read_bytes() == manifest
    thin = ("downsample", *JOB[1:], "-o", "a.ply", "--point-map", "--overwrite")
    assert cli(*thin, "--report", "a.point_to_voxel.npy").status == 1
    assert len(np.load("a.point_to_voxel.npy")) == SCAN.stat().st_size // 16
    assert cli(*JOB, "--backend", "numpy", "--report", "numpy").status == 0


def test_quiet_keeps_warnings(cli):
    ran = cli(*JOB, "--range", "900,900,0,901,901,1", "-q")
    assert ran.out == "" and ran.err.startswith("warning: the result is empty")


@pytest.mark.parametrize(
    ("words", "status"),
    [(("voxelize", "absent.ply", "--voxel-size", 1), 1), ((*JOB, "--nonsense"), 2), (("diff", "a", "b"), 2)],
)
def test_a_failure_is_json_too(cli, words, status):
    ran = cli(*words, "--json")
    assert json.loads(ran.out) == {"error": ran.err.removeprefix("error: ").strip(), "status": status}
    assert ran.status == status and cli(*words).out == ""


def test_shares_are_of_the_work_alone(capsys):
    print_timings(
        {"startup": 0.196, "read": 0.001, "reduce": 0.003, "preview": 0.3, "total": 0.5}, 8000, reduce="sum"
    )
    rows = rows_of(capsys.readouterr().out)
    assert rows["read"][:2] == ["1.00 ms", "25%"]
    assert rows["reduce"] == ["3.00 ms", "75%", "scatter-sum the features"]
    assert rows["work"] == ["4.00 ms", "100%", "2.0 M points/s"]
    assert [rows[name][0] for name in ("startup", "preview", "total")] == [
        "196.00 ms",
        "300.00 ms",
        "500.00 ms",
    ]
    assert "%" not in "".join(rows["startup"] + rows["preview"])


@pytest.mark.parametrize("columns", [60, 80, 140])
def test_a_terminal_has_colour_and_bars_in_proportion(tmp_path, columns):
    text = shown(*JOB, "--report", tmp_path / "r.json", variables={"COLUMNS": str(columns)})
    seconds = saved(tmp_path / "r.json")["seconds"]
    table = click.unstyle(text[text.index("stage") :]).splitlines()
    bars = {line.split()[0]: line.count("━") for line in table if "%" in line and not line.startswith("work")}
    longest = max(bars, key=seconds.get)
    assert bars[longest] >= 8 and "\x1b[33m━" in text and max(map(len, table)) <= columns
    for stage, length in bars.items():
        assert abs(length - bars[longest] * seconds[stage] / seconds[longest]) <= 1, stage


def test_a_pipe_and_a_simple_terminal_get_plain_text(cli):
    assert (out := cli(*JOB).out).isascii() and "\x1b" not in out
    assert shown(*JOB, variables={"PYTHONIOENCODING": "ascii", "COLUMNS": "50"}).isascii()


def test_progress_is_for_a_terminal(cli):
    assert "files" not in cli(*BATCH).err
    on_stderr = {"streams": ["stderr"], "stdout": subprocess.DEVNULL}
    assert "of 8 files" in shown(*BATCH[:-1], "second", **on_stderr)
    assert shown(*BATCH[:-1], "third", "-q", **on_stderr) == ""


def test_two_reports_side_by_side(cli):
    save("a.json", startup=0.2, read=0.002, cells=0.004, write=0.002)
    save("b", startup=0.2, read=0.005, labels=0.001, cells=0.001, write=0.0)
    ran = cli("diff", "a.json", "b")
    rows = rows_of(ran.out)
    assert (ran.status, ran.err) == (0, "") and list(rows).index("labels") < list(rows).index("cells")
    assert rows["read"] == ["2.00 ms", "5.00 ms", "2.50", "B is 2.5x slower"]
    assert rows["cells"] == ["4.00 ms", "1.00 ms", "0.25", "B is 4.0x faster"]
    assert rows["labels"] == ["-", "1.00 ms", "-"] and rows["work"][:2] == ["8.00 ms", "7.00 ms"]
    assert {"stage": "cells", "a": 0.004, "b": 0.001, "ratio": 0.25} in cli(
        "diff", "a.json", "b", "--json"
    ).json["stages"]
    assert cli("diff", "b", "a.json").status == 0


def test_a_cpu_is_compared_with_a_device_by_the_same_work(cli):
    save("a.json", prepare=1, cells=1, group=2, reduce=1)
    save("b.json", **{"prepare (host)": 2}, upload=1, kernels=1)
    ratios = {row["stage"]: row["ratio"] for row in cli("diff", "a.json", "b.json", "--json").json["stages"]}
    assert ratios == {"prepare": 2, "upload": None, "kernels": 0.25, "work": 0.8, "total": 0.8}


@pytest.mark.parametrize("name", ["voxelize", "occupancy", "batch", "bench"])
def test_each_kind_of_timing_report_compares(cli, name):
    Path("b.json").write_text(cli(*REPORTING[name], "--json", "--report", "a.json").out, "utf-16")
    ratios = [row["ratio"] for row in cli("diff", "a.json", "b.json", "--json").json["stages"]]
    assert len(ratios) > 3 and set(ratios) == {1}


def test_other_work_is_pointed_out(cli):
    cli(*JOB, "--report", "a.json")
    cli(*JOB[:-1], 2, "--report", "b.json")
    assert "they differ in voxels, grid" in cli("diff", "a.json", "b.json").err
    cli(*JOB, "--reduce", "median", "--report", "c.json")
    assert "they differ in reduce" in cli("diff", "a.json", "c.json").err
    cli(*REPORTING["bench"], "--report", "d.json")
    assert "no stage in common" in cli("diff", "a.json", "d.json").err


@pytest.mark.parametrize(
    "text",
    ["", "[1]", "{}", '{"seconds": 3}', '{"seconds": {"read": "1"}}', '{"seconds": {"read": NaN}}', "{}\n{}"],
)
def test_json_with_no_timings(cli, text):
    save("a.json", read=1)
    Path("b.json").write_text(text)
    ran = cli("diff", "a.json", "b.json")
    assert ran.status == 2 and ran.err.startswith("error: b.json: ") and "--report" in ran.err


def test_bench_measures_against_numpy(cli, monkeypatch):
    pytest.importorskip("_voxcli_kernels")
    times = iter([1, 8, 2, 4, 9, 6])
    monkeypatch.setattr("voxcli.support.timing.Timer.seconds", lambda _: {"total": next(times) / 1000})
    rows = rows_of(cli("bench", "--backend", "cpu", "--repeats", 3).out)
    assert rows["numpy"] == ["6.00 ms", "4.00 ms to 8.00 ms", "20.0 M", "1.0x"]
    assert rows["cpu"] == ["2.00 ms", "1.00 ms to 9.00 ms", "60.0 M", "3.0x"]
