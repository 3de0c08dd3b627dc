"""Every reduction, by every strategy, against plain loops over each voxel's points."""

import collections
import math

import numpy as np
import oracle
import pytest
from strategies import STRATEGIES, force
from support import assert_same_bits

import voxcli
from voxcli.options.reductions import FOLDS
from voxcli.options.table import KEEPS

POINTS = 420
RANKS = ("median", "p0", "p2.5", "p95", "p100")
WORDS = (*FOLDS, "std", "mode", *RANKS)
TYPES = ("i1", "u1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")


def make_fields():
    """Two voxels have more points than a slab holds. Values tie, and reach the ends of their types."""
    rng = np.random.default_rng(0)
    xyz, place = rng.integers(-16, 16, (POINTS, 3)) / 8, rng.integers(0, 4, POINTS)
    xyz[place < 2] = rng.integers(0, 8, ((place < 2).sum(), 3)) / 8 + place[place < 2, None]
    fields = dict(zip("xyz", xyz.astype("f4").T, strict=True))
    fields["x"][7] = np.nan
    for kind in TYPES:
        ends = (
            [0.0, -0.0, *rng.normal(size=4)]
            if "f" in kind
            else [np.iinfo(kind).min, np.iinfo(kind).max, 1, 2]
        )
        fields[f"v_{kind}"] = rng.choice(np.array(ends, kind), POINTS)
    fields["zeros"] = rng.choice([0.0, -0.0], POINTS)
    fields["holes"] = rng.choice(np.float32([np.nan, np.inf, 1, 1, 2, 2, 2, -3]), POINTS)
    return fields | {"kind": rng.choice(np.uint8([1, 2, 2, 7]), POINTS)}


FIELDS = make_fields()
OTHERS = [name for name in FIELDS if name not in "xyz"]
XYZ = np.stack([FIELDS[axis] for axis in "xyz"], 1)


def members_of(least=1):
    """Each voxel's points, with the voxels in ascending order."""
    voxels = collections.defaultdict(list)
    for point, cell in enumerate(oracle.cells(XYZ, (1, 1, 1))):
        if cell is not None:
            voxels[cell[::-1]].append(point)
    return [voxels[cell] for cell in sorted(voxels) if len(voxels[cell]) >= least]


MEMBERS = members_of()


@pytest.fixture(
    params=[*((strategy, "cpu") for strategy in STRATEGIES), ("in memory", "numpy"), ("slabs", "numpy")],
    ids="-".join,
)
def run(request, cli, monkeypatch):
    """Runs an operation on a cloud and opens its output. It checks that the strategy was the one meant."""
    strategy, backend = request.param
    if backend == "cpu":
        pytest.importorskip("_voxcli_kernels")
    flags, ran = force(monkeypatch, strategy)

    def result(operation, *options, fields=FIELDS, is_incremental=True):
        voxcli.write(voxcli.Cloud(fields), "in.npy", overwrite=True)
        output = "out.npz" if operation == "voxelize" else "out.npy"
        command = (operation, "in.npy", "--voxel-size", 1, "--backend", backend, *options, *flags)
        done = cli(*command, "-o", output, "--overwrite")
        assert done.status == 0, done.err
        otherwise = "slabs" if flags else "in memory"
        assert ran[-1] == ("running" if "running" in strategy and is_incremental else otherwise)
        return voxcli.load(output) if operation == "voxelize" else np.load(output)

    return result


def test_some_voxels_are_larger_than_a_slab():
    assert sorted(map(len, MEMBERS))[-3] < 90 < sorted(map(len, MEMBERS))[-2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("word", FOLDS)
def test_reduce_keeps_the_order_and_the_precision(run, word, dtype):
    names = ["x", "y", "z", "v_f4", "v_u2", "zeros", "holes"]
    result = run("voxelize", "--reduce", word, "--features", ",".join(names), "--dtype", dtype.__name__)
    expected = oracle.voxelize(
        np.stack([FIELDS[name] for name in names], 1), (1, 1, 1), reduce=word, dtype=dtype
    )
    for name in ("coords", "features", "counts"):
        assert_same_bits(getattr(result, name), getattr(expected, name))
    assert result.meta["dropped"] == expected.dropped


@pytest.mark.parametrize("word", [*WORDS, "vote"])
def test_statistics(run, word):
    names, is_incremental = ["z", *OTHERS], word not in RANKS
    items = ",".join(f"{name}:{word}" for name in names)
    result = run("voxelize", "--stats", f"{items},count", "--dtype", "float64", is_incremental=is_incremental)
    expected = [[oracle.statistic(FIELDS[name][own].tolist(), word) for name in names] for own in MEMBERS]
    assert_same_bits(result.features[:, :-1], np.array(expected))
    assert result.features[:, -1].tolist() == list(map(len, MEMBERS))
    if word not in FOLDS:
        options = ("--reduce", word, "--features", ",".join(names), "--dtype", "float64")
        assert_same_bits(
            run("voxelize", *options, is_incremental=is_incremental).features, np.array(expected)
        )


@pytest.mark.parametrize("word", [*WORDS, "vote"])
def test_rules(run, word):
    rules = ",".join(f"{name}={word}" for name in OTHERS)
    result = run("downsample", "--keep", "center", "--rule", rules, is_incremental=word not in RANKS)
    for name in OTHERS:
        assert_same_bits(result[name], np.array([oracle.rule(FIELDS[name][own], word) for own in MEMBERS]))
    assert result["x"].tolist() == [math.floor(FIELDS["x"][own[0]]) + 0.5 for own in MEMBERS]


def kept_point(own, keep):
    centroid = [sum(XYZ[own, axis].tolist()) / len(own) for axis in range(3)]
    costs = {
        "first": lambda point: point,
        "last": lambda point: -point,
        "lowest": lambda point: XYZ[point, 2],
        "highest": lambda point: -XYZ[point, 2],
        "nearest": lambda point: sum(
            (a - b) ** 2 for a, b in zip(centroid, XYZ[point].tolist(), strict=True)
        ),
    }
    return min(own, key=costs[keep])


@pytest.mark.parametrize("least", [1, 4, 200])
@pytest.mark.parametrize("keep", KEEPS[2:])
def test_an_input_point_is_kept_whole(run, keep, least):
    options = ("--keep", keep, "--min-points", least, "--source-rows")
    result, rows = run("downsample", *options), [kept_point(own, keep) for own in members_of(least)]
    assert np.load("out.source_rows.npy").tolist() == rows
    for name, values in FIELDS.items():
        assert_same_bits(result[name], values[rows])
    mixed = run("downsample", *options, "--rule", "kind=max")
    assert mixed["kind"].tolist() == [max(FIELDS["kind"][own]) for own in members_of(least)]
    assert_same_bits(mixed["holes"], FIELDS["holes"][rows])


@pytest.mark.parametrize("keep", ["centroid", "mean"])
def test_a_centroid_and_the_fields_that_belong_together(run, keep):
    rng = np.random.default_rng(1)
    fields = {axis: FIELDS[axis].astype("f8") for axis in "xyz"}
    fields |= {
        name: rng.integers(1, 4, POINTS).astype("u1") for name in ("return_number", "number_of_returns")
    }
    fields |= {name: rng.integers(0, 2, POINTS).astype("u1") for name in ("red", "green", "blue")}
    fields |= {name: rng.normal(size=POINTS) for name in ("nx", "ny", "nz")}
    result = run("downsample", "--keep", keep, "--rule", "red=vote,green=vote,blue=mode", fields=fields)
    for point, own in zip(result, MEMBERS, strict=True):
        assert [point[axis] for axis in "xyz"] == [oracle.rule(fields[axis][own], "mean") for axis in "xyz"]
        colours = list(zip(*(fields[name][own].tolist() for name in ("red", "green", "blue")), strict=True))
        assert (point["red"], point["green"], point["blue"]) == oracle.mode(colours)
        number = oracle.mode(numbers := fields["return_number"][own].tolist())
        assert point["return_number"] == number
        assert point["number_of_returns"] == fields["number_of_returns"][own[numbers.index(number)]]
        normal = [fields[name][own].sum() for name in ("nx", "ny", "nz")]
        assert [point["nx"], point["ny"], point["nz"]] == pytest.approx(
            np.divide(normal, math.hypot(*normal))
        )


@pytest.mark.parametrize(
    ("ignore", "mixed"), [(None, "majority"), (2, "majority"), (2, "ignore"), (-1, "ignore")]
)
def test_labels(run, ignore, mixed):
    def label(own):
        votes = [one for one in FIELDS["kind"][own].tolist() if one != ignore]
        return ignore if not votes or (mixed == "ignore" and len(set(votes)) > 1) else oracle.mode(votes)

    options = () if ignore is None else (f"--ignore-label={ignore}", "--mixed-labels", mixed)
    result = run("voxelize", "--labels", "kind", "--features", "z", *options)
    assert_same_bits(result.labels, np.array(list(map(label, MEMBERS)), "i2" if ignore == -1 else "u1"))


@pytest.mark.parametrize("word", ["mean", "max", "first", "std", "mode", "median"])
def test_values_that_are_flagged_invalid(run, word):
    is_invalid = np.random.default_rng(2).random(POINTS) < 0.4
    fields = {axis: FIELDS[axis] for axis in "xyz"} | {"intensity": FIELDS["v_f8"]}
    given = {
        "fields": fields | {"isIntensityInvalid": is_invalid.astype("u1")},
        "is_incremental": word not in RANKS,
    }
    valid = [[point for point in own if not is_invalid[point]] for own in MEMBERS]
    assert not all(valid)
    expected = [oracle.statistic(fields["intensity"][own].tolist(), word) if own else np.nan for own in valid]
    for options in (
        ("--stats", f"z:{word},intensity:{word}"),
        ("--reduce", word, "--features", "z,intensity"),
    ):
        features = run("voxelize", *options, "--dtype", "float64", **given).features
        np.testing.assert_array_equal(features[:, 1], expected)
        assert features[:, 0].tolist() == [
            oracle.statistic(FIELDS["z"][own].tolist(), word) for own in MEMBERS
        ]
    expected = [
        oracle.rule(fields["intensity"][own or every], word)
        for own, every in zip(valid, MEMBERS, strict=True)
    ]
    assert_same_bits(
        run("downsample", "--rule", f"intensity={word}", **given)["intensity"], np.array(expected)
    )


def test_a_long_float32_sum_is_made_again_in_float64(run):
    fields = {axis: FIELDS[axis] + np.float32(3000.1) for axis in "xyz"}
    points = np.stack(list(fields.values()), 1)
    plain = oracle.voxelize(points, (1, 1, 1), reduce="mean")
    wide = [points[plain.point_to_voxel == row].astype("f8").mean(0) for row in range(len(plain.counts))]
    is_long = plain.counts * 3002.0 > 2**18
    expected = np.where(is_long[:, None], np.float32(wide), plain.features)
    assert 0 < is_long.sum() < len(is_long) and (expected != plain.features).any()
    assert_same_bits(run("voxelize", "--reduce", "mean", fields=fields).features, expected)


@pytest.mark.parametrize("caps", [(None, None), (3, None), (95, 20), (None, 1)], ids=str)
def test_caps_and_the_point_map(run, caps):
    named = dict(zip(("max_points", "max_voxels"), caps, strict=True))
    options = [f"--{name.replace('_', '-')}={cap}" for name, cap in named.items() if cap]
    result = run("voxelize", "--features", "x,y,z", "--point-map", *options, is_incremental=False)
    expected = oracle.voxelize(XYZ, (1, 1, 1), **named)
    for name in ("coords", "features", "counts", "point_to_voxel", *["voxels"] * bool(caps[0])):
        assert_same_bits(getattr(result, name), getattr(expected, name))
    assert result.meta["dropped"] == expected.dropped


def test_a_downsampled_clouds_point_map(run):
    run("downsample", "--point-map", "--min-points", 4, is_incremental=False)
    owners = {point: row for row, own in enumerate(members_of(4)) for point in own}
    assert np.load("out.point_to_voxel.npy").tolist() == [owners.get(point, -1) for point in range(POINTS)]
