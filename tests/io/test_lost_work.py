"""Forks, signals, full disks and file modes: no hang, no stray file, and no half of a set of outputs."""

import errno
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import SAMPLES, VOXCLI

import voxcli
from voxcli.io.formats import WRITABLE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="inapplicable: needs fork and /dev/full")

FORK = """
import os, signal, sys
import laspy, numpy as np

points = np.random.RandomState(0).rand(120_000, 4).astype("f4")
def there_and_back(stem):
    import voxcli
    for suffix in sys.argv[2:]:
        voxcli.write(points[:9] if suffix == "csv" else points, f"{stem}.{suffix}")
        assert np.allclose(voxcli.read(f"{stem}.{suffix}")["y"][:9], points[:9, 1], atol=1e-6)

if sys.argv[1] == "voxcli":
    there_and_back("parent")
else:
    las = laspy.create(point_format=6)
    las.x = las.y = las.z = points[:, 0]
    las.write("other.laz")
if not os.fork():
    signal.alarm(120)
    there_and_back("child")
    os._exit(0)
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.parametrize(("parent", "suffixes"), [("voxcli", WRITABLE), ("laspy", ["laz"])])
def test_a_forked_child_reads_and_writes(tmp_path, parent, suffixes):
    pytest.importorskip("pyarrow")
    subprocess.run([sys.executable, "-c", FORK, parent, *suffixes], cwd=tmp_path, check=True)
    for own in tmp_path.glob("parent.*"):
        assert own.read_bytes() == own.with_stem("child").read_bytes()


def contents():
    return {
        str(path): path.read_bytes()
        for path in Path().rglob("*")
        if path.is_file() and "manifest" not in path.name
    }


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


SETS = {
    "downsample": ("downsample", "--keep", "first", "--point-map", "--source-rows", "-o", "a.ply"),
    "preview": ("voxelize", "-o", "a.npz", "--preview", "a.ply"),
}


@pytest.mark.parametrize("existing", [True, False])
@pytest.mark.parametrize("failing", ["open", "replace", "replace with no links"])
@pytest.mark.parametrize("name", SETS)
def test_outputs_appear_together(cli, monkeypatch, name, failing, existing):
    command, *options = SETS[name]
    job = (command, SAMPLES / "room.ply", *options, "--overwrite", "--voxel-size")
    assert not existing or cli(*job, 1).status == 0
    before, calls, real = contents(), [], open if failing == "open" else os.replace

    def second_fails(*arguments):
        calls.append(arguments)
        return (full_disk if len(calls) == 2 else real)(*arguments)

    monkeypatch.setattr(
        f"voxcli.io.atomic.{'open' if failing == 'open' else 'os.replace'}", second_fails, raising=False
    )
    if "links" in failing:
        monkeypatch.setattr(os, "link", full_disk)
    ran = cli(*job, 0.5)
    assert ran.status == 1 and "free some space" in ran.err
    assert contents() == before


def test_a_batch_places_no_part_of_a_set(cli):
    Path("out").mkdir()
    Path("out/room.point_to_voxel.npy").write_text("another's")
    before = contents()
    ran = cli(
        "batch", SAMPLES / "room.ply", "--voxel-size", 1, "--to", "ply", "--point-map", "-o", "out", "-j", 1
    )
    assert ran.status == 1 and contents() == before


@pytest.mark.parametrize(
    "command", [("downsample", "-o", "room.ply"), ("batch", "--to", "ply", "-j", 1, "-o", ".")]
)
def test_a_replaced_file_keeps_its_mode(cli, command):
    Path("room.ply").write_text("old")
    Path("room.ply").chmod(0o600)
    assert cli(command[0], SAMPLES / "room.ply", *command[1:], "--voxel-size", 1, "--overwrite").status == 0
    assert (stat.S_IMODE(os.stat("room.ply").st_mode), Path("room.ply").read_bytes()[:3]) == (0o600, b"ply")


HANG_UP = """
import os, signal
from voxcli.cli import main
from voxcli.io.ply import writer as ply_writer
write = ply_writer.write
ply_writer.write = lambda *arguments: (os.kill(os.getpid(), signal.SIGHUP), write(*arguments))[1]
main()
"""


@pytest.mark.parametrize(
    ("handler", "status", "left"), [(signal.SIG_DFL, 130, []), (signal.SIG_IGN, 0, ["a.ply"])]
)
def test_a_hang_up_while_writing(tmp_path, handler, status, left):
    command = [
        sys.executable,
        "-c",
        HANG_UP,
        "downsample",
        SAMPLES / "room.ply",
        "--voxel-size",
        "1",
        "-o",
        "a.ply",
    ]
    ran = subprocess.run(command, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGHUP, handler))
    assert (ran.returncode, os.listdir(tmp_path)) == (status, left)


@pytest.mark.parametrize("suffix", WRITABLE)
def test_every_writer_names_a_disk_that_takes_no_more(tmp_path, suffix):
    import resource

    pytest.importorskip("pyarrow")
    points, limits = np.random.RandomState(0).rand(60_000, 4), resource.getrlimit(resource.RLIMIT_FSIZE)
    voxcli.write(points[:1], tmp_path / f"a.{suffix}")
    with pytest.raises(
        voxcli.OutputError, match=r"b\.\w+: could not be written \(File too large\); write to"
    ):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        try:
            voxcli.write(points, tmp_path / f"b.{suffix}")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(tmp_path) == [f"a.{suffix}"]


@pytest.mark.parametrize("options", [["--json"], []])
def test_a_full_standard_output(options):
    with open("/dev/full", "w") as full:
        ran = subprocess.run(
            [*VOXCLI, "info", SAMPLES / "room.ply", *options], stdout=full, stderr=subprocess.PIPE
        )
    (line,) = ran.stderr.decode().splitlines()
    assert ran.returncode == 1 and line.startswith("error: standard output: could not be written (No space")
