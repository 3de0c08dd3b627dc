"""Small conditions and configs that would stand for billions of steps. Each ends at once, or never."""

import contextlib
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import voxcli
from voxcli.settings.config import read_config
from voxcli.settings.frameworks.python_config import load
from voxcli.steps.where import matching


def test_many_conditions_with_alternatives(cli):
    np.save("a.npy", np.arange(100.0).repeat(3).reshape(-1, 3))
    conditions = [word for n in range(60) for word in ("--where", f"x<{n} or x>{n}")]
    assert cli("downsample", "a.npy", "--voxel-size", 1, *conditions, "--json").json["voxels"] == 40
    assert (
        "10,000 comparisons" in cli("downsample", "a.npy", "--voxel-size", 1, "--where", "x>0," * 10_001).err
    )


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("t==1700000000123456789.0", [False, True, False]),
        ("t>1.7e18", [False, True, True]),
        ("t<18446744073709551616", [True, True, True]),
        ("t>=" + "0" * 5000 + "1700000000000000001", [False, True, True]),
        ("t>-1 and t>1e-999999999999999999999 and t<1e999999999999999999999", [True, True, True]),
    ],
    ids=range(5),
)
def test_long_integers_compare_exactly(where, expected):
    times = np.array([1700000000000000000, 1700000000123456789, 2**64 - 1], np.uint64)
    assert matching(voxcli.Cloud({"x": np.zeros(3), "t": times}), where).tolist() == expected


def test_bases_that_are_named_twice_are_read_once(tmp_path):
    for n in range(40):
        bases = f"_base_ = ['{n + 1}.py', './{n + 1}.py']\n" if n < 39 else ""
        (tmp_path / f"{n}.py").write_text(f"{bases}model = dict(v{n}={n})\n")
    assert load(tmp_path / "0.py") == {"model": {f"v{n}": n for n in range(40)}}


def doubling(first, step, last=""):
    return "\n".join([first, *(step.format(n + 1, n) for n in range(60)), last])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", doubling("a0 = [1]", "a{0} = [a{1}, a{1}]", "test_pipeline = a60")),
        ("a.py", doubling("a0 = dict(k=1)", "a{0} = dict(l=a{1}, r=a{1})", "a60.update(a60)")),
        ("a.py", "a = [0] * 10000\n" + "b = a + []\n" * 1000),
        ("a.py", "a = [0]\na[0] = a\n"),
        ("a.yaml", doubling("a0: &a0 [1]", "a{0}: &a{0} [*a{1}, *a{1}]", "POINT_CLOUD_RANGE: *a60")),
        ("a.yaml", doubling("a0: &a0 {k: 1}", "a{0}: &a{0} {{<<: [*a{1}, *a{1}]}}")),
        ("a.yaml", "POINT_CLOUD_RANGE: &a [*a]"),
        ("a.toml", "a" + ".a" * 100_000 + " = 1"),
    ],
    ids=range(8),
)
def test_configs_that_multiply(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(voxcli.DataError, match=r"over [\d,]+ (values|parts)"):
        read_config(str(tmp_path / name))


def test_a_product_too_long_to_build_is_unknown(tmp_path):
    (tmp_path / "a.py").write_text("a = [0] * 10000 * 10000\nb = [0] * 3\n")
    config = load(tmp_path / "a.py")
    assert not isinstance(config["a"], list) and config["b"] == [0, 0, 0]


def test_yaml_bases_that_branch(cli):
    for n in range(40):
        base = f"_BASE_CONFIG_: {n + 1}.yaml"
        Path(f"{n}.yaml").write_text(f"{base}\nDATA_CONFIG:\n  {base}\n" if n < 39 else "a: 1")
    with pytest.raises(voxcli.DataError, match="over 256 files"):
        read_config("0.yaml")


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_calls_with_an_array_of_poses_share_one_recording(cli, monkeypatch):
    monkeypatch.setattr("voxcli.support.file_cache._changed_around", lambda *_: False)
    Path("scans").mkdir()
    for number in range(2000):
        np.save(f"scans/{number:06}.npy", np.eye(3, dtype="f4"))
    poses = np.tile(np.eye(4), (2000, 1, 1))

    def calls(count):
        return lambda: [
            len(voxcli.voxelize("scans", voxcli.Grid(1), poses=poses, scan=0, sweeps=2)) for _ in range(count)
        ]

    calls(1)()
    assert peak_of(calls(12)) < 1.5 * peak_of(calls(2))
    poses[:, 0, 3] = 5
    assert voxcli.voxelize("scans", voxcli.Grid(1), poses=poses, frames=":1").centers()[:, 0].min() == 5.5


@pytest.mark.parametrize(
    "command",
    [
        ("info", "a.npz"),
        ("diff", "a.npz", "b.npz"),
        ("view", "a.npz", "-o", "a.html"),
        ("voxelize", "a.npy", "--voxel-size", 1, "--max-points", 5000, "-o", "a.csv"),
    ],
    ids=lambda command: command[0],
)
def test_no_padded_array_is_made_that_nobody_reads(cli, monkeypatch, command):
    points = np.random.default_rng(0).random((3000, 4), "f4") * 20
    for name, last in (("b", 7), ("a", 8)):
        points[-1, 3] = last
        np.save("a.npy", points)
        assert (
            cli(
                "voxelize", "a.npy", "--voxel-size", 1, "--max-points", 5000, "--packed", "-o", f"{name}.npz"
            ).status
            == 0
        )
    made = []
    for module in ("cpu", "reference"):
        with contextlib.suppress(voxcli.BackendError):
            monkeypatch.setattr(
                f"voxcli.backends.{module}.require_padded_fits", lambda rows, *_: made.append(rows)
            )
    ran = cli(*command)
    assert ran.status == (command[0] == "diff") and max(made, default=0) < 100
    assert command[0] != "diff" or "voxels: 1 of " in ran.out
    assert command[0] != "voxelize" or "no place for the array voxels" in ran.err


def test_a_stray_point_adds_one_layer_to_a_nav2_map(cli, monkeypatch):
    from voxcli.operations.occupancy.bricks import Bricks

    floor = np.stack([*np.mgrid[:40, :40].reshape(2, -1) / 4, np.zeros(1600)], 1)
    np.save("a.npy", np.vstack([floor, [[1, 1, -300], [2, 2, 1]]]))
    monkeypatch.setattr("voxcli.operations.occupancy.mapper.DENSE_VOXELS", 0)
    read, states = [], Bricks.states
    monkeypatch.setattr(Bricks, "states", lambda *given: read.append(1) or states(*given))
    assert (
        cli(
            "occupancy", "a.npy", "--no-beams", "--voxel-size", 0.25, "--heights", "0.3,2", "-o", "a.yaml"
        ).status
        == 0
    )
    assert len(read) == 3


def test_occupancy_that_runs_out_of_memory_is_not_told_to_stream(cli, monkeypatch):
    def fails(*_):
        raise MemoryError

    monkeypatch.setattr("voxcli.operations.occupancy.operation.map_scans", fails)
    np.save("a.npy", np.eye(3))
    said = cli("occupancy", "a.npy", "--voxel-size", 1).err
    assert "out of memory; use larger voxels" in said and "stream" not in said
