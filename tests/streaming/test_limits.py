"""The limit itself: real processes stay under it, and what cannot is refused."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from strategies import force
from support import SAMPLES, VOXCLI, heed_interrupts

import voxcli
from voxcli.batch.run import for_one_of
from voxcli.io.reading import read_chunks
from voxcli.operations.base import operation_named
from voxcli.operations.driver import run as run_job
from voxcli.options.values import parse_size
from voxcli.settings.resolve import resolve
from voxcli.sources import scans
from voxcli.sources.samples import find_sample
from voxcli.support import machine
from voxcli.support.timing import Timer

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

STREET = SAMPLES / "street.bin"
SIZE = ("--voxel-size", "0.2")
POINTS = 3_000_000


def process(*arguments, **options):
    command = [*VOXCLI, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


def report_of(*arguments, **options):
    ran = process(*arguments, "--json", **options)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Flat, with half of its points in one voxel and one far away."""
    points = np.random.RandomState(0).rand(POINTS, 4).astype(np.float32) * np.float32([400, 400, 0, 1])
    points[::2, :2] /= 4000
    points[7, :3] = 1e6
    path = tmp_path_factory.mktemp("large") / "large.npy"
    np.save(path, points)
    yield path
    path.unlink()


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("500M", 500 * 10**6),
        ("1g", 10**9),
        ("1.5 GB", 15 * 10**8),
        ("2MiB", 2 << 20),
        ("1ti", 1 << 40),
        ("9", 9),
    ],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "M", "-1G", "5X", "1iB", "nan"])
def test_bad_size(cli, text):
    ran = cli("voxelize", STREET, *SIZE, f"--memory-limit={text}")
    assert ran.status == 2 and "500M" in ran.err


def test_limit_from_a_config(cli):
    Path("a.toml").write_text('voxel_size = 1\nmemory-limit = "100G"\n')
    assert cli("voxelize", STREET, "--config", "a.toml", "--json").json["streamed"]


@linux
@pytest.mark.parametrize(
    "arguments",
    [
        "voxelize a.npz --point-map --reduce mean",
        "voxelize a.npz --max-points 4 --backend numpy",
        "downsample a.laz --keep nearest --rule intensity=median --point-map",
    ],
)
@pytest.mark.slow
def test_peak_memory_stays_under_the_limit(large, tmp_path, arguments):
    command, output, *options = arguments.split()
    run = (command, large, *SIZE, *options, "-o", tmp_path / output, "--overwrite")
    assert report_of(*run)["peak_memory_bytes"] > 120e6
    expected = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert report_of(*run, "--memory-limit", "120M")["peak_memory_bytes"] < 120e6
    assert all(path.read_bytes() == expected[path] for path in tmp_path.iterdir())


@linux
@pytest.mark.slow
def test_long_text_with_few_voxels(tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"{x}.5 0.5 0.5\n" for x in range(100)) * 50_000)
    report = report_of(
        "voxelize", "a.txt", "--voxel-size", 1, "--memory-limit", "200M", "-o", "a.npz", cwd=tmp_path
    )
    assert report["peak_memory_bytes"] < 200e6 and report["spilled_bytes"] == 0
    assert voxcli.load(tmp_path / "a.npz").counts.tolist() == [50_000] * 100


@linux
@pytest.mark.parametrize("options", [(), ("--max-points", 50_000, "--max-voxels", 2)])
@pytest.mark.slow
def test_the_smallest_limit_is_named_and_works(large, tmp_path, options):
    run = ("voxelize", large, *SIZE, *options, "-o", tmp_path / "a.npz", "--memory-limit")
    refused = process(*run, "10M")
    assert refused.returncode == 2 and "--memory-limit 10M is too small" in refused.stderr
    smallest = re.search(r"at least (\S+)", refused.stderr)[1]
    assert report_of(*run, smallest)["peak_memory_bytes"] < parse_size(smallest)


@linux
@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("voxelize {large} --voxel-size 1 --shuffle 1", "--shuffle needs the whole cloud"),
        ("downsample {large} --target-points 1000", "--target-points needs the whole cloud"),
        ("voxelize a.npz --voxel-size 0.2", "npz files cannot be streamed"),
    ],
)
@pytest.mark.slow
def test_what_cannot_stream_runs_only_if_it_fits(large, tmp_path, arguments, reason):
    np.savez(tmp_path / "a.npz", points=np.load(large))
    run = [word.format(large=large) for word in arguments.split()]
    refused = process(*run, "--memory-limit", "120M", cwd=tmp_path)
    assert refused.returncode == 1 and reason in refused.stderr
    enough = re.search(r"--memory-limit (\w+)", refused.stderr)[1]
    report = report_of(*run, "--memory-limit", enough, cwd=tmp_path)
    assert not report["streamed"] and report["peak_memory_bytes"] < parse_size(enough)


def test_arrays_count_against_the_limit_in_memory():
    ran = process("voxelize", STREET, *SIZE, "--shuffle", 1, "--max-points", 2000, "--memory-limit", "200M")
    assert ran.returncode == 1 and "padded voxels array" in ran.stderr and "--memory-limit" in ran.stderr


def test_streaming_starts_by_itself(cli, large, monkeypatch):
    assert not cli("voxelize", large, *SIZE, "-o", "a.npz", "--json").json["streamed"]
    monkeypatch.setattr(machine, "available_memory", lambda: 60 << 20)
    assert cli("voxelize", large, *SIZE, "-o", "b.npz", "--json").json["streamed"]
    assert Path("a.npz").read_bytes() == Path("b.npz").read_bytes()
    assert "is free; leave --shuffle out" in cli("voxelize", large, *SIZE, "--shuffle", 1).err


def test_a_worker_judges_by_its_share(large, monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 2 << 30)
    for workers, streams in ((1, False), (16, True)):
        settings = for_one_of(workers, resolve({"voxel_size": 1}, "voxelize"))
        sample = find_sample([str(large)], settings)
        finished = run_job(
            operation_named("voxelize"), sample, settings, None, overwrite=False, timer=Timer()
        )
        assert finished.report["streamed"] == streams


def test_batch_streams_and_resumes_without_the_limit(cli):
    assert cli("voxelize", STREET, *SIZE, "-o", "a.npz").status == 0
    run = ("batch", STREET, *SIZE, "--no-labels", "-o", "out", "--json")
    assert "spill" in cli(*run, "--memory-limit", "100M").json["seconds"]
    assert Path("out/street.npz").read_bytes() == Path("a.npz").read_bytes()
    assert cli(*run).json["skipped"] == 1


def test_a_pipe(tmp_path):
    run = ("voxelize", "-", "--format", "bin", *SIZE, "--point-map")
    for name, limit in (("a.npz", ()), ("b.npz", ("--memory-limit", "100M"))):
        command = [*VOXCLI, *run, *limit, "-o", name, "--json"]
        ran = subprocess.run(
            command, input=STREET.read_bytes(), capture_output=True, cwd=tmp_path, check=True
        )
        assert json.loads(ran.stdout)["streamed"] == bool(limit)
    assert sorted(os.listdir(tmp_path)) == ["a.npz", "b.npz"]
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()


def test_a_small_file_loads_nothing_of_streaming():
    script = "import sys; from voxcli.cli.app import run; assert not run(sys.argv[1:]); print(*sys.modules)"
    for command in ("voxelize", "downsample"):
        ran = subprocess.run([sys.executable, "-c", script, command, STREET, *SIZE], capture_output=True)
        assert b"voxcli.operations" in ran.stdout and b"voxcli.streaming" not in ran.stdout
        assert not ran.stderr


@linux
@pytest.mark.parametrize("suffix", ["png", "html", "ply"])
@pytest.mark.slow
def test_preview(tmp_path, suffix):
    run = ("voxelize", STREET, *SIZE, "--preview", tmp_path / f"a.{suffix}", "--memory-limit")
    assert "was not drawn" in report_of(*run, "100M")["warnings"][-1]
    assert not os.listdir(tmp_path)
    report = report_of(*run, "500M")
    assert "no source points" in report["warnings"][0] and report["peak_memory_bytes"] < 500e6
    assert os.listdir(tmp_path) == [f"a.{suffix}"]


@linux
@pytest.mark.parametrize("sign", ["SIGINT", "SIGKILL"])
def test_spill_lies_beside_the_output_and_dies_with_the_process(large, tmp_path, sign):
    def held_by(child):
        with contextlib.suppress(FileNotFoundError):  # it has just closed one
            return [
                link
                for link in Path(f"/proc/{child.pid}/fd").iterdir()
                if tmp_path in link.readlink().parents
            ]

    command = ["voxelize", large, *SIZE, "--point-map", "--memory-limit", "90M", "-o", tmp_path / "a.npz"]
    with subprocess.Popen(
        [*VOXCLI, *command], stderr=subprocess.DEVNULL, preexec_fn=heed_interrupts
    ) as child:
        while child.poll() is None and not held_by(child):
            time.sleep(0.002)
        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
        held = held_by(child)
        child.send_signal(getattr(signal, sign))
        child.send_signal(signal.SIGCONT)
    assert held and child.returncode and not os.listdir(tmp_path)


@linux
def test_a_disk_that_takes_no_more(large, tmp_path):
    import resource

    def cap_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    ran = process(
        "voxelize", large, *SIZE, "--memory-limit", "90M", "-o", tmp_path / "a.npz", preexec_fn=cap_files
    )
    assert ran.returncode == 1 and not os.listdir(tmp_path)
    assert ran.stderr.splitlines()[-1].startswith(
        f"error: a temporary file in {tmp_path}: could not be written"
    )


def test_a_file_that_changes_between_passes(cli, monkeypatch):
    force(monkeypatch, "slabs")
    np.save("a.npy", np.ones((100, 3)))
    passes = []

    def reading(*arguments):
        passes.append(arguments)
        if len(passes) == 2:
            np.save("a.npy", np.full((150, 3), 9.0))
        return read_chunks(*arguments)

    monkeypatch.setattr(scans, "read_chunks", reading)
    ran = cli("voxelize", "a.npy", *SIZE, "--memory-limit", "100G", "-o", "a.npz")
    assert ran.status == 1 and "changed while it was read" in ran.err and os.listdir() == ["a.npy"]


@linux
@pytest.mark.slow
def test_the_smallest_limit_serves_a_worker_for_every_file(tmp_path):
    (tmp_path / "in").mkdir()
    for name in "abc":
        voxcli.write(voxcli.read(STREET), tmp_path / "in" / f"{name}.laz")
    run = ("batch", "in", "-o", "out", "-j", 1, "--to", "laz", *SIZE, "--memory-limit")
    smallest = re.search(r"at least (\S+)", process(*run, "1M", cwd=tmp_path).stderr)[1]
    assert report_of(*run, smallest, cwd=tmp_path)["done"] == 3


@linux
@pytest.mark.slow
def test_a_laz_file_of_wide_records(tmp_path):
    names = ("x", "y", "z", *(f"band{number}" for number in range(40)))
    values = np.random.default_rng(0).random((len(names), 200_000))
    voxcli.write(voxcli.Cloud(dict(zip(names, values, strict=True))), tmp_path / "a.laz")
    run = ("voxelize", "a.laz", *SIZE, "-o", "a.npz", "--memory-limit")
    smallest = re.search(r"at least (\S+)", process(*run, "1M", cwd=tmp_path).stderr)[1]
    assert report_of(*run, smallest, cwd=tmp_path)["peak_memory_bytes"] < parse_size(smallest)


@linux
@pytest.mark.slow
def test_a_laz_file_that_is_one_chunk(large, tmp_path):
    import laspy
    import lazrs

    voxcli.write(np.load(large)[8:], tmp_path / "a.laz")
    records = laspy.read(tmp_path / "a.laz").points.array
    with laspy.open(tmp_path / "a.laz") as reader:
        usual, start = reader.header.vlrs.get("LasZipVlr")[0].record_data, reader.header.offset_to_point_data
    single = usual[:12] + POINTS.to_bytes(4, "little") + usual[16:]
    with open(tmp_path / "b.laz", "w+b") as file:
        file.write((tmp_path / "a.laz").read_bytes()[:start].replace(usual, single))
        compressor = lazrs.LasZipCompressor(file, lazrs.LazVlr(single))
        compressor.compress_many(records.tobytes())
        compressor.done()
    report_of("voxelize", "a.laz", *SIZE, "-o", "a.npz", cwd=tmp_path)
    run = ("voxelize", "b.laz", *SIZE, "-o", "b.npz", "--memory-limit")
    smallest = re.search(r"at least (\S+)", process(*run, "1M", cwd=tmp_path).stderr)[1]
    assert report_of(*run, smallest, cwd=tmp_path)["peak_memory_bytes"] < min(parse_size(smallest), 130e6)
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
