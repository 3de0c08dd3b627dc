"""A real Dask scheduler and a local S3 server, both on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from batches import counts, outputs, wait_until
from support import VOXCLI
from tiles.cutting import STATS, cut, outputs_in, plain_voxels, stored_voxels, survey

from voxcli.batch.pools import DaskPool, spread

pytestmark = pytest.mark.slow


@pytest.fixture
def launch():
    """Starts Python modules as processes, which end with the test."""
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = stack.enter_context(subprocess.Popen([sys.executable, "-m", *arguments], **quiet))
            stack.callback(process.kill)
            return process

        yield start


def test_a_cluster_that_loses_a_worker(cli, make_scans, launch):
    distributed = pytest.importorskip("distributed")
    make_scans(*(f"in/[{number}] é.bin" for number in range(150)), step=2)
    batch = ["batch", "in", "--voxel-size", "0.2", "--json", "-o"]
    cli(*batch, "clean")

    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    launch("dask", "scheduler", "--port", "0", "--scheduler-file", "scheduler.json", *local)
    wait_until(lambda: Path("scheduler.json").exists() and Path("scheduler.json").read_text().endswith("}"))
    address = json.loads(Path("scheduler.json").read_text())["address"]
    workers = [launch("dask", "worker", address, "--nthreads", "1", "--no-nanny", *local) for _ in range(2)]
    with distributed.Client(address) as client:
        client.wait_for_workers(2, timeout=120)

    command = [*VOXCLI, *batch, "out", "--scheduler", address, "--backend", "numpy"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    wait_until(lambda: len(list(Path("out").glob("*.npz"))) > 20)
    workers[0].kill()
    assert process.poll() is None
    assert json.loads(process.communicate(timeout=300)[0])["done"] == 150
    assert outputs("out") == outputs("clean")


DEADLY = """
import os, time
def work(items):
    time.sleep(0.05)
    if 5 in items:
        with open("deaths", "a") as deaths:
            deaths.write("x")
        os._exit(9)
    return items
"""


def test_an_item_that_kills_dask_workers_kills_two_and_costs_only_itself(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "killer.py").write_text(DEADLY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    from killer import work

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        contextlib.closing(DaskPool(cluster.scheduler_address)) as pool,
    ):
        chunks = list(spread(pool, work, range(16), lambda _: 1, lambda item: [-item]))
    assert sorted(item for chunk in chunks for item in chunk) == [-5, *range(5), *range(6, 16)]
    assert Path("deaths").read_text() == "xx"


@pytest.fixture
def s3(launch, monkeypatch):
    s3fs = pytest.importorskip("s3fs")
    pytest.importorskip("moto")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch("moto.server", "-H", "127.0.0.1", "-p", str(port))

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listening)
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in {**settings, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    s3fs.S3FileSystem.clear_instance_cache()
    system = s3fs.S3FileSystem(use_listings_cache=False)
    system.mkdir("scans")
    return system


def test_inputs_and_outputs_on_s3(cli, make_scans, s3):
    names = ["in/a.bin", "in/x [1]/ü b.bin", "in/c.bin", "in/d.bin"]
    make_scans(*names)
    for name in names:
        s3.put_file(name, f"scans/{name}")
    batch = ("batch", "--voxel-size", 0.5, "--jobs", 1, "--json", "-o")
    cli(*batch, "clean", "in")
    clean = outputs("clean")

    shares = [
        counts(cli(*batch, "s3://scans/in/out", "s3://scans/in", "--shard", f"{shard}/2"))[0]
        for shard in (0, 1)
    ]
    assert sum(shares) == 4 and all(shares)
    assert {name: s3.cat_file(f"scans/in/out/{name}") for name in clean} == clean
    rows = s3.cat_file("scans/in/out/manifest.jsonl").splitlines()
    assert [json.loads(row)["output"] for row in rows] == sorted(clean)

    s3.pipe_file("scans/in/a.bin", b"\1" * 1001)
    ran = cli(*batch, "s3://scans/in/out", "s3://scans/in")
    assert counts(ran) == (0, 3, 1) and "s3://scans/in/a.bin: " in ran.err

    assert counts(cli(*batch, "local", "s3://scans/in/[cd].bin")) == (2, 0, 0)
    assert outputs("local") == {name: clean[name] for name in ("c.npz", "d.npz")}
    ran = cli(*batch, "s3://no-such-bucket/out", "in")
    assert ran.status == 1 and "no-such-bucket" in ran.err and "unexpected" not in ran.err
    assert not os.path.exists("s3:")


def test_a_survey_s_tiles_on_s3_and_on_a_cluster(cli, s3):
    distributed, _ = pytest.importorskip("distributed"), pytest.importorskip("rasterio")
    for path in cut(las := survey(), buffer=2):
        s3.put_file(path, f"scans/{path}")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    options = ("--to", "tif", "--voxel-size", "1,1,inf", *STATS, "--json")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=2, **local) as cluster:
        on_dask = ("--scheduler", cluster.scheduler_address)
        assert counts(cli("batch", "tiles", "-o", "out", *options, *on_dask)) == (16, 0, 0)
        assert stored_voxels(*outputs_in("out", "tif")) == plain_voxels(las, (1, 1, None))
        for folder, where in (("s3://scans/dask", on_dask), ("s3://scans/local", ("--jobs", 2))):
            assert counts(cli("batch", "s3://scans/tiles", "-o", folder, *options, *where)) == (16, 0, 0)
            assert {name: s3.cat_file(f"{folder}/{name}") for name in outputs("out")} == outputs("out")
