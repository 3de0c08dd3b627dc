"""A map of many scans is folded a scan at a time, and must give what the long way gives."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operations.test_shortcut import EXAMPLES
from support import assert_same_bits

import voxcli
from voxcli.operations import base, driver
from voxcli.options.table import OPTIONS

pytest.importorskip("_voxcli_kernels")

SCANS = driver.FOLDED_SCANS + 1
SIZE = 0.7


def poses_from(start):
    poses = np.tile(np.eye(4), (SCANS, 1, 1))
    for number, pose in enumerate(poses):
        sine, cosine = np.sin(number / 9), np.cos(number / 9)
        pose[:2] = [[cosine, -sine, 0, start + number / 3], [sine, cosine, 0, number / 7]]
    return poses


def save_drive(start=0.0, change=lambda number, fields: fields, suffix="ply"):
    """Returns the scans. `change` gets each one's x, y, z, intensity, ring and label."""
    rng, scans = np.random.default_rng(0), []
    Path("scans").mkdir()
    for number in range(SCANS):
        fields = dict(
            zip(("x", "y", "z", "intensity"), rng.uniform(-3, 3, (4, 700)).astype("f4"), strict=True)
        )
        fields["x"][5], fields["intensity"][9:12] = np.nan, (np.nan, np.inf, -0.0)
        fields |= {
            "ring": rng.integers(0, 3, 700).astype("u2"),
            "label": rng.integers(-1, 3, 700).astype("i4"),
        }
        scans.append(change(number, fields))
        voxcli.write(voxcli.Cloud(scans[-1]), f"scans/{number:03}.{suffix}")
    np.save("poses.npy", poses_from(start))
    return scans


@pytest.fixture
def both_ways(cli, monkeypatch):
    """Runs a command both ways and compares all that it gives. Returns whether the first way was to fold."""

    def outcome(operation, *flags):
        reads, read = [], base.Job.read
        output = "out.npz" if operation == "voxelize" else "out.ply"
        with monkeypatch.context() as patch:
            patch.setattr(base.Job, "read", lambda *given, **named: reads.append(1) or read(*given, **named))
            command = (operation, "scans", "--poses", "poses.npy", "--voxel-size", SIZE, *flags)
            ran = cli(*command, "-o", output, "--overwrite", "--json")
        report = json.loads(ran.out or "{}")
        for key in ("seconds", "peak_memory_bytes"):
            report.pop(key, None)
        return not reads, ran.status, ran.err, report, None if ran.status else Path(output).read_bytes()

    def compare(*command):
        folded, *first = outcome(*command)
        with monkeypatch.context() as patch:
            patch.setattr(driver, "FOLDED_SCANS", SCANS + 1)
            assert first == [*outcome(*command)[1:]]
        return folded and not first[0]

    return compare


def only(*names):
    return lambda _, fields: {name: fields[name] for name in names}


FOR_BOTH = [
    (),
    ("--dtype", "float64"),
    ("--dtype", "float32"),
    ("--range=-1,-2,-1,4,2.3,1",),
    ("--origin", "0.3,0.1,0.2"),
    ("--threads", 1),
    ("--max-range", 2.5, "--where", "ring>0", "--scale", "intensity=3"),
    ("--transform", "1,0,0,1e6,0,1,0,0,0,0,1,0"),  # the first guess at the precision is wrong
    ("--labels", "label"),
]


@pytest.mark.parametrize("start", [0, 8100, 5e6])  # at 8100, too
@pytest.mark.parametrize("flags", FOR_BOTH, ids=str)
@pytest.mark.parametrize("operation", ["voxelize", "downsample"])
def test_the_same_bytes_and_report(both_ways, operation, flags, start):
    save_drive(start)
    assert both_ways(operation, *flags) == (not start or not flags or "--range" not in flags[0])


@pytest.mark.parametrize(
    "command",
    [
        *(("voxelize", "--reduce", how) for how in ("mean", "max", "min", "prod", "first", "last")),
        ("voxelize", "--features", "ring,z", "--order", "xyz"),
        ("voxelize", "--labels", "label", "--ignore-label", 0),
        ("voxelize", "--labels", "label", "--ignore-label", 7, "--mixed-labels", "ignore"),
        ("downsample", "--keep", "center"),
        ("downsample", "--min-points", 9),
        ("downsample", "--rule", "ring=mean,intensity=vote"),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "change", [lambda _, fields: fields, lambda _, fields: {**fields, "ring": fields["ring"] * 1e9 + 0.1}]
)
def test_each_option_that_is_allowed(both_ways, command, change):
    doubles = save_drive(change=change)[0]["ring"].dtype == np.float64
    votes_on_doubles = doubles and command[0] == "downsample" and "--rule" not in command
    assert both_ways(*command) != votes_on_doubles


@pytest.mark.parametrize("operation", ["voxelize", "downsample"])
@pytest.mark.parametrize("flags", [(), ("--min-range", 1), ("--keep", "center")], ids=str)
def test_plain_scans_with_label_files_and_missed_returns(both_ways, operation, flags):
    def with_missed_returns(_, fields):
        return {name: np.append(fields[name], np.float32([0, 0])) for name in ("x", "y", "z", "intensity")}

    save_drive(change=with_missed_returns, suffix="bin")
    for number in range(SCANS):
        (np.arange(702, dtype="<u4") * number % 5).tofile(f"scans/{number:03}.label")
    flags = () if operation == "voxelize" and "--keep" in flags else flags
    assert both_ways(operation, "--columns", 4, *flags)
    assert both_ways(operation, "--columns", 4, "--labels", "auto", *flags)


@pytest.mark.parametrize("operation", ["voxelize", "downsample"])
@pytest.mark.parametrize(
    "change",
    [
        lambda number, fields: {**fields, "ring": fields["ring"].astype("u1" if number == 9 else "u2")},
        lambda number, fields: only(*[*fields][: 4 + (number == 9)])(number, fields),
        lambda number, fields: {
            **fields,
            "y": fields["y"] * (1e8 if number == 9 else 1) + np.float32(8e8) * (number == 9),
        },
        lambda number, fields: {**fields, "y": fields["y"] * np.float32(np.nan)},
        lambda number, fields: {**fields, "isIntensityInvalid": fields["ring"].astype("u1")},
    ],
    ids=["types", "fields", "stray points", "empty", "flags"],
)
def test_other_scans_go_the_long_way(both_ways, operation, change):
    save_drive(change=change)
    assert not both_ways(operation)


def test_a_second_pass_with_no_room_for_the_rows(both_ways, monkeypatch):
    save_drive()
    monkeypatch.setattr("voxcli.backends.maps.CellIndex.nbytes", 0)  # which leaves room for a few scans' rows
    assert both_ways("downsample", "--voxel-size", 4, "--rule", "ring=mean,label=mean")


def test_a_later_scan_may_need_wider_features(both_ways):
    def with_times(number, fields):
        return {**fields, "early": np.full(700, (number > 5) * (1e9 + 0.5)), "late": np.full(700, 0.5)}

    save_drive(change=with_times)
    assert both_ways("voxelize")


@pytest.mark.parametrize("operation", ["voxelize", "downsample"])
def test_stray_points_end_the_folding_within_a_scan(both_ways, monkeypatch, operation):
    from voxcli.backends.maps import CellIndex

    save_drive(change=lambda _, fields: {**fields, "x": fields["x"] * 9000})
    monkeypatch.setattr("voxcli.operations.common.folding._SMALL_BYTES", 300_000)
    monkeypatch.setattr("voxcli.operations.common.folding._SLICE_POINTS", 50)
    sizes, rows_of = [], CellIndex.rows_of
    monkeypatch.setattr(
        CellIndex, "rows_of", lambda self, cells: sizes.append(len(self)) or rows_of(self, cells)
    )
    assert not both_ways(operation) and 0 < max(sizes) < 200


def test_a_map_that_outgrows_the_memory_is_streamed(cli, monkeypatch):
    save_drive()
    command = ("voxelize", "scans", "--poses", "poses.npy", "--voxel-size", SIZE, "--json", "-o")
    assert not cli(*command, "folded.npz").json["streamed"]
    shares = iter([1000, 400 << 20])
    monkeypatch.setattr("voxcli.support.machine.share_of_memory", lambda _: next(shares))
    monkeypatch.setattr(driver, "SMALL_BYTES", 0)
    assert cli(*command, "other.npz").status == 0 and next(shares, None) is None
    assert Path("other.npz").read_bytes() == Path("folded.npz").read_bytes()


@pytest.mark.parametrize("name", [name for name in EXAMPLES if OPTIONS[name].is_public])
def test_any_option_gives_what_the_long_way_gives(cli, monkeypatch, name):
    save_drive(change=only("x", "y", "z", "intensity"))

    def outcome():
        try:
            options = {"poses": "poses.npy", **EXAMPLES[name]}
            result = voxcli.voxelize("scans", voxcli.Grid(1, (0, 0, 0, 4, 4, 4)), **options)
        except voxcli.VoxcliError as error:
            return str(error)
        return result.meta, result.warnings, {key: one.tobytes() for key, one in result.arrays().items()}

    first = outcome()
    monkeypatch.setattr(driver, "FOLDED_SCANS", SCANS + 1)
    assert first == outcome()


def test_python_gets_the_centroids_of_a_plain_loop(cli):
    members = {}
    for scan, pose in zip(save_drive(change=only("x", "y", "z", "ring")), poses_from(0), strict=True):
        for *point, ring in zip(*scan.values(), strict=True):
            if np.isfinite(moved := pose[:3, :3] @ point + pose[:3, 3]).all():
                members.setdefault(tuple(np.floor(moved / 2)[::-1]), []).append((*moved, ring))
    result = voxcli.downsample("scans", voxcli.Grid(2), poses="poses.npy")
    voxels = [np.array(members[cell]) for cell in sorted(members)]
    assert result.counts.tolist() == list(map(len, voxels))
    centroids = [voxel[:, :3].mean(0) for voxel in voxels]
    np.testing.assert_allclose(result.cloud.table("xyz", "f8"), centroids, atol=1e-12)
    assert result.cloud["ring"].tolist() == [
        np.bincount(voxel[:, 3].astype(int)).argmax() for voxel in voxels
    ]


@given(st.integers(0, 99), st.sampled_from([3, 40, 2**31]), st.sampled_from([0, 1, 513, 9000]))
def test_the_index_numbers_cells_as_a_dict_does(seed, side, count):
    from voxcli.backends.maps import CellIndex

    index, expected, rng = CellIndex(), {}, np.random.default_rng(seed)
    for cells in rng.integers((0, 0, -1), side, (3, count, 3)).astype("i4"):
        rows = [-1 if x < 0 else expected.setdefault((z, y, x), len(expected)) for z, y, x in cells.tolist()]
        assert index.rows_of(cells).tolist() == rows
    cells, rows = index.sorted()
    assert_same_bits(cells, np.int32(sorted(expected)).reshape(-1, 3))
    assert rows.tolist() == index.sorted_rows().tolist() == [expected[cell] for cell in sorted(expected)]


def test_the_bindings_check_their_arguments():
    from voxcli.backends.maps import CellIndex, Running

    values, rows = np.ones((3, 1), "f4"), np.int32([0, 1, 2])
    running = Running("float32", 1, "sum")
    with pytest.raises(IndexError):
        running.add(values, rows, 2)
    with pytest.raises(IndexError):
        running.take(np.int32([-1]))
    with pytest.raises(IndexError):
        Running("float32", 1, "sum", Running("float32", 1, "min")).add(values, rows, 3)
    for wrong in (
        lambda: running.add(values[:2], rows, 3),
        lambda: running.add(values[:, :0], rows, 3),
        lambda: Running("float64", 1, "sum", running).add(values.astype("f8"), rows, 3),
        lambda: CellIndex().rows_of(np.zeros((3, 2), "i4")),
    ):
        with pytest.raises(ValueError, match="must"):
            wrong()


def test_a_scan_that_changes_between_the_passes_is_an_error(cli, monkeypatch):
    from voxcli.operations.common.folding import FoldedMap

    scans, revisit = save_drive(), FoldedMap.revisit

    def after_a_change(self, share_of):
        voxcli.write(voxcli.Cloud({**scans[0], "x": scans[0]["x"] + 500}), "scans/000.ply", overwrite=True)
        revisit(self, share_of)

    monkeypatch.setattr(FoldedMap, "revisit", after_a_change)
    with pytest.raises(voxcli.DataError, match=r"000\.ply: changed while it was read"):
        voxcli.downsample("scans", SIZE, poses="poses.npy")


def test_the_sums_of_the_second_pass_count_against_the_memory(both_ways, monkeypatch):
    save_drive(change=lambda _, fields: {**fields, **{f"f{n}": fields["z"] for n in range(200)}})
    monkeypatch.setattr("voxcli.support.machine.share_of_memory", lambda _: 1 << 40)
    assert both_ways("downsample")
    monkeypatch.setattr("voxcli.support.machine.share_of_memory", lambda _: 1_000_000)  # under the sums alone
    monkeypatch.setattr(driver, "_plan_streaming", lambda *_: None)
    assert not both_ways("downsample")


@pytest.mark.parametrize("limit", [(), ("--memory-limit", "100G")])
@pytest.mark.parametrize("frames", ["3:", "3:9"])
def test_a_map_has_no_one_scans_viewpoint(cli, frames, limit):
    save_drive()
    job = ("scans", "--poses", "poses.npy", "--frames", frames, "--voxel-size", SIZE, *limit)
    assert cli("downsample", *job, "-o", "map.pcd").status == 0
    assert b"VIEWPOINT 0 0 0 1 0 0 0" in Path("map.pcd").read_bytes()
