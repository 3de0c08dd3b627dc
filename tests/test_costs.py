"""Small conditions and configs that would stand for billions of steps. Each ends at once, or never."""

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
