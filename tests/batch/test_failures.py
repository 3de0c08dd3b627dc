"""Real processes that are killed, interrupted or starved of disk, and the resume that follows."""

import contextlib
import errno
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from batches import counts, manifest, outputs, wait_until
from support import VOXCLI, heed_interrupts

from voxcli.batch.pools import spread
from voxcli.batch.processes import LocalPool
from voxcli.batch.scratch import scratch_folder

psutil = pytest.importorskip("psutil")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")]

FILES = 120
# The reference backend is slow enough to be caught at work.
BATCH = ["batch", "in", "--voxel-size", "0.2", "--backend", "numpy", "--jobs", "2", "--json", "-o"]


@pytest.fixture
def clean(cli, make_scans):
    """The outputs of a run that nothing disturbs."""
    make_scans(*(f"in/é {number % 3}/[{number}].bin" for number in range(FILES)), step=2)
    assert counts(cli(*BATCH, "clean", "--backend", "auto")) == (FILES, 0, 0)
    return outputs("clean")


def start(*more, prepare=heed_interrupts):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [*VOXCLI, *BATCH, "out", *more], start_new_session=True, preexec_fn=prepare, **pipes
    )


def finished():
    return [name for folder in Path("out").glob("é*") for name in os.listdir(folder)]


def workers_once_busy(process, moment):
    wait_until(lambda: len(finished()) >= moment)
    return [
        child
        for child in psutil.Process(process.pid).children()
        if "resource_tracker" not in " ".join(child.cmdline())
    ]


def check_resume(cli, clean):
    assert all(data == clean[name] for name, data in outputs("out").items() if not name.startswith("."))
    done, skipped, failed = counts(cli(*BATCH, "out"))
    assert (done + skipped, failed) == (FILES, 0)
    assert outputs("out") == clean
    assert [row["output"] for row in manifest("out")] == sorted(clean)


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_kill_9_of_the_parent(cli, clean):
    for moment in sorted(random.Random(0).sample(range(1, 70), 3)):
        process = start()
        workers = workers_once_busy(process, max(moment, len(finished()) + 1))
        process.kill()
        process.communicate()
        assert workers and wait_until(lambda workers=workers: all(map(is_gone, workers)))
    assert len(finished()) < FILES
    check_resume(cli, clean)


def test_kill_9_of_a_worker(cli, clean):
    process = start()
    workers_once_busy(process, random.Random(1).randrange(1, 50))[0].kill()
    assert json.loads(process.communicate()[0])["done"] == FILES
    assert outputs("out") == clean


def test_ctrl_c(cli, clean):
    process = start()
    workers_once_busy(process, 35)
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate()[1]
    assert process.returncode == 130 and "interrupted" in errors and "Traceback" not in errors
    assert set(outputs("out")) < set(clean)
    check_resume(cli, clean)


def test_a_disk_that_takes_no_more(cli, clean):
    import resource

    process = start(prepare=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)))
    errors = process.communicate()[1]
    assert process.returncode == 1 and "could not be written" in errors and "Traceback" not in errors
    assert not outputs("out")
    check_resume(cli, clean)


@pytest.mark.parametrize("shards", [("0/1", "0/1"), ("0/2", "1/2")])
def test_two_runs_at_once_on_one_folder(cli, clean, shards):
    for process in [start("--shard", shard) for shard in shards]:
        assert json.loads(process.communicate()[0])["failed"] == 0
    assert outputs("out") == clean
    assert [row["output"] for row in manifest("out")] == sorted(clean)


def test_an_item_that_always_kills_its_worker_costs_only_itself(tmp_path, monkeypatch):
    (tmp_path / "deadly.py").write_text(
        "import os\ndef work(items):\n    return os._exit(9) if 5 in items else items\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    from deadly import work

    with contextlib.closing(LocalPool(2)) as pool:
        results = [
            item
            for chunk in spread(pool, work, range(40), lambda _: 1, lambda item: [-item])
            for item in chunk
        ]
    assert sorted(results) == [-5, *range(5), *range(6, 40)]


def test_closing_a_busy_pool_spares_other_children():
    other = multiprocessing.get_context("spawn").Process(target=time.sleep, args=(300,))
    other.start()
    try:
        with contextlib.closing(LocalPool(1)) as pool:
            busy = pool.submit(time.sleep, 300)
        assert busy.done() and other.is_alive()
    finally:
        other.kill()


@pytest.mark.filterwarnings("ignore")  # filelock's, where it falls back by itself
@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_with_no_locks(cli, make_scans, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", refuse)
    make_scans("in/a.bin")
    assert counts(cli(*BATCH, "out")) == (1, 0, 0)
    with scratch_folder("out") as of_another_run:
        make_scans("in/b.bin")
        assert counts(cli(*BATCH, "out")) == (1, 1, 0)
        assert os.path.isdir(of_another_run)
