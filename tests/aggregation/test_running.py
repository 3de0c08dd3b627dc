"""What is particular to the running strategy: its guesses, its room, and when it is chosen."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from strategies import STRATEGIES, force, note_strategies

import voxcli
from voxcli.io.source import NO_SENSOR_MARK

pytest.importorskip("_voxcli_kernels")

SCANS, POINTS, SIZE = 6, 300, 0.7
ROOMY = (200, 900)  # rows in a chunk and in a slab
OUTPUTS = {"voxelize": "a.npz", "downsample": "a.ply"}


def job(operation):
    return operation, "scans", "--poses", "poses.npy", "--voxel-size", SIZE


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
            zip(("x", "y", "z", "intensity"), rng.uniform(-3, 3, (4, POINTS)).astype("f4"), strict=True)
        )
        fields["x"][5], fields["intensity"][9:12] = np.nan, (np.nan, np.inf, -0.0)
        fields |= {
            "ring": rng.integers(0, 3, POINTS).astype("u2"),
            "label": rng.integers(-1, 3, POINTS).astype("i4"),
        }
        scans.append(change(number, fields))
        voxcli.write(voxcli.Cloud(scans[-1]), f"scans/{number:03}.{suffix}")
    np.save("poses.npy", poses_from(start))
    return scans


def only(*names):
    return lambda _, fields: {name: fields[name] for name in names}


@pytest.mark.parametrize("operation", ["voxelize", "downsample"])
@pytest.mark.parametrize("flags", [(), ("--min-range", 1), ("--keep", "center")], ids=str)
def test_plain_scans_with_label_files_and_missed_returns(every_strategy, operation, flags):
    def with_missed_returns(_, fields):
        return {name: np.append(fields[name], np.float32([0, 0])) for name in ("x", "y", "z", "intensity")}

    save_drive(change=with_missed_returns, suffix="bin")
    for number in range(SCANS):
        (np.arange(POINTS + 2, dtype="<u4") * number % 5).tofile(f"scans/{number:03}.label")
    flags = () if operation == "voxelize" and "--keep" in flags else flags
    assert every_strategy(
        *job(operation), "--columns", 4, *flags, output=OUTPUTS[operation], sizes=ROOMY
    ).has_run_incrementally
    assert every_strategy(
        *job(operation), "--columns", 4, "--labels", "auto", *flags, output=OUTPUTS[operation], sizes=ROOMY
    ).has_run_incrementally


def test_a_second_pass_with_no_room_for_the_rows(every_strategy, monkeypatch):
    save_drive()
    monkeypatch.setattr("voxcli.backends.maps.CellIndex.nbytes", 0)  # which leaves room for a few scans' rows
    flags = "--voxel-size", 4, "--rule", "ring=mean,label=mean"
    assert every_strategy(*job("downsample"), *flags, output="a.ply", sizes=ROOMY).has_run_incrementally


@pytest.mark.parametrize("has_time", [False, True])
def test_either_thread_may_prepare_a_scan(every_strategy, monkeypatch, has_time):
    def with_one_missed_return(number, fields):
        return {name: np.append(values, values[: int(number == 5)] * 0) for name, values in fields.items()}

    save_drive(change=with_one_missed_return)
    monkeypatch.setattr("voxcli.support.second_thread.SecondThread.has_time", has_time)
    monkeypatch.setattr("voxcli.aggregation.kept_rows._BLOCK_BYTES", 20 * POINTS)  # a few scans to a block
    assert every_strategy(*job("downsample"), output="a.ply", sizes=ROOMY).has_run_incrementally


def test_a_thinned_map_loads_no_module_that_is_slow_and_needless(cli):
    save_drive()
    script = "import sys; from voxcli.cli.app import run; assert not run(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, *map(str, job("downsample")), "-o", "a.ply"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "voxcli.sources.poses.jumps" in loaded and not {"voxcli.io.npz", "statistics"} & {*loaded}


def test_a_later_scan_may_need_wider_features(every_strategy):
    def with_times(number, fields):
        return {**fields, "early": np.full(POINTS, (number > 3) * (1e9 + 0.5)), "late": np.full(POINTS, 0.5)}

    operation = "voxelize"
    save_drive(change=with_times)
    assert every_strategy(*job("voxelize"), output=OUTPUTS[operation], sizes=ROOMY).has_run_incrementally


def test_python_gets_the_centroids_of_a_plain_loop(cli, monkeypatch):
    _, ran = force(monkeypatch, "running")
    members = {}
    for scan, pose in zip(save_drive(change=only("x", "y", "z", "ring")), poses_from(0), strict=True):
        for *point, ring in zip(*scan.values(), strict=True):
            if np.isfinite(moved := pose[:3, :3] @ point + pose[:3, 3]).all():
                members.setdefault(tuple(np.floor(moved / 2)[::-1]), []).append((*moved, ring))
    result = voxcli.downsample("scans", voxcli.Grid(2), poses="poses.npy")
    voxels = [np.array(members[cell]) for cell in sorted(members)]
    assert ran == ["running"] and result.counts.tolist() == list(map(len, voxels))
    centroids = [voxel[:, :3].mean(0) for voxel in voxels]
    np.testing.assert_allclose(result.cloud.table("xyz", "f8"), centroids, atol=1e-12)
    assert result.cloud["ring"].tolist() == [
        np.bincount(voxel[:, 3].astype(int)).argmax() for voxel in voxels
    ]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_map_has_no_one_scans_viewpoint(cli, monkeypatch, strategy):
    limit, frames = force(monkeypatch, strategy)[0], "3:"
    save_drive()
    job = ("scans", "--poses", "poses.npy", "--frames", frames, "--voxel-size", SIZE, *limit)
    assert cli("downsample", *job, "-o", "map.pcd").status == 0
    assert b"VIEWPOINT 0 0 0 1 0 0 0" in Path("map.pcd").read_bytes()


@pytest.mark.parametrize("start", [0, 8100, 5e6])  # at 8100, the first guess at the precision is wrong
@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--dtype", "float32"),
        ("--origin", "0.3,0.1,0.2", "--threads", 1),
        ("--voxel-size", "1,1,inf", "--rounding", "nearest"),
        ("--max-range", 2.5, "--where", "ring>0", "--scale", "intensity=3", "--labels", "label"),
        ("--transform", "1,0,0,1e6,0,1,0,0,0,0,1,0"),
    ],
    ids=str,
)
@pytest.mark.parametrize("operation", OUTPUTS)
def test_a_map_is_made_as_in_memory(every_strategy, operation, flags, start):
    save_drive(start)
    assert every_strategy(
        *job(operation), *flags, output=OUTPUTS[operation], sizes=ROOMY
    ).has_run_incrementally


@pytest.mark.parametrize("operation", OUTPUTS)
@pytest.mark.parametrize(
    ("change", "suffix"),
    [
        (
            lambda number, fields: {**fields, "ring": fields["ring"].astype("u1" if number < 3 else "u2")},
            "ply",
        ),
        (lambda number, fields: {**fields, "y": fields["y"] + np.float32(9e8) * (number == 3)}, "ply"),
        (lambda number, fields: {**fields, "y": fields["y"] * np.float32(np.nan)}, "ply"),
        (lambda number, fields: {**fields, "isIntensityInvalid": fields["ring"] * (number == 3)}, "ply"),
        (lambda number, fields: {name: values[20:] for name, values in fields.items()}, "las"),
        (lambda number, fields: fields, "csv"),
    ],
    ids=["types", "stray points", "empty", "flags", "las", "text"],
)
def test_scans_that_the_first_one_does_not_foretell(every_strategy, operation, change, suffix):
    save_drive(change=change, suffix=suffix)
    assert every_strategy(*job(operation), output=OUTPUTS[operation], sizes=ROOMY).has_run_incrementally


@pytest.mark.parametrize("operation", OUTPUTS)
def test_label_files_of_several_types(every_strategy, operation):
    save_drive(change=only("x", "y", "z"))
    for number in range(SCANS):
        np.save(f"{number}.npy", np.full(POINTS, 100 * number, "u1" if number < 2 else "i4"))
    labels = [word for number in range(SCANS) for word in ("--labels", f"{number}.npy")]
    scans = sorted(Path("scans").iterdir())
    every_strategy(operation, *scans, *job(operation)[2:], *labels, output=OUTPUTS[operation], sizes=ROOMY)
    result = voxcli.load("out/a.npz").labels if operation == "voxelize" else voxcli.read("out/a.ply")["label"]
    assert result.max() == 100 * (SCANS - 1)


@pytest.mark.parametrize("operation", OUTPUTS)
@pytest.mark.parametrize("strategy", ["running", "running under a limit"])
def test_voxels_that_outgrow_their_room_are_left_to_another_strategy(cli, monkeypatch, operation, strategy):
    save_drive(change=lambda _, fields: {**fields, "x": fields["x"] * 9000})
    assert cli(*job(operation), "-o", f"plain-{OUTPUTS[operation]}").status == 0
    flags, ran = force(monkeypatch, strategy, *ROOMY)
    monkeypatch.setattr("voxcli.aggregation.running.MOST_BYTES_A_CELL", 10**5)
    monkeypatch.setattr("voxcli.backends.maps.CellIndex.nbytes", property(lambda self: len(self) * 10**9))
    assert cli(*job(operation), *flags, "-o", OUTPUTS[operation]).status == 0
    assert ran == ["slabs" if flags else "in memory"]
    assert Path(OUTPUTS[operation]).read_bytes() == Path(f"plain-{OUTPUTS[operation]}").read_bytes()


@pytest.mark.parametrize(
    ("order", "size", "options", "expected"),
    [
        ("scanned", 20, {}, "running"),
        ("shuffled", 4, {}, "running"),
        ("shuffled", 4, {"stats": "z:max,z:std"}, "running"),
        ("scanned", 0.2, {}, "in memory"),
        ("shuffled", 0.2, {}, "in memory"),
        ("scanned", 20, {"stats": "z:median"}, "in memory"),
        ("scanned", 20, {"point_map": True}, "in memory"),
    ],
)
def test_a_large_file_runs_incrementally_if_its_voxels_are_few(
    tmp_path, monkeypatch, order, size, options, expected
):
    points = np.random.default_rng(0).random((1_100_000, 3), "f4") * np.float32([800, 800, 4])
    np.save(tmp_path / "a.npy", points if order == "shuffled" else points[points[:, 0].argsort()])
    ran = note_strategies(monkeypatch)
    assert voxcli.voxelize(tmp_path / "a.npy", voxcli.Grid(size), **options).counts.sum() == len(points)
    assert ran == [expected]


def test_only_many_voxels_spill_points(cli, monkeypatch):
    save_drive()
    for strategy, spills in (("running under a limit", False), ("slabs", True)):
        flags, _ = force(monkeypatch, strategy)
        report = cli(*job("voxelize"), "--stats", "z:max", "--labels", "label", *flags, "--json").json
        assert (report["spilled_bytes"] > 0) == spills


def test_a_scan_that_changes_between_the_passes_is_an_error(cli, monkeypatch):
    from voxcli.aggregation.passes import Passes

    scans, finish = save_drive(), Passes.finish

    def after_a_change(self):
        voxcli.write(voxcli.Cloud({**scans[0], "x": scans[0]["x"] + 500}), "scans/000.ply", overwrite=True)
        return finish(self)

    monkeypatch.setattr(Passes, "finish", after_a_change)
    ran = cli(*job("downsample"), "--memory-limit", "100G", "-o", "a.ply")
    assert ran.status == 1 and "000.ply: changed while it was read" in ran.err and not Path("a.ply").exists()


@pytest.mark.parametrize("keep", ["first", "nearest", "centroid"])
@pytest.mark.parametrize("source", ["scans", "scans.e57"])
def test_a_result_of_several_sensors_claims_none_of_them(every_strategy, source, keep):
    scans = save_drive(change=only("x", "y", "z"))
    if source == "scans.e57":
        pytest.importorskip("pye57")
        from e57_files import write_e57

        write_e57(
            source,
            *(
                {
                    "points": {f"cartesian{axis.upper()}": scan[axis][6:].tolist() for axis in "xyz"},
                    "pose": {"translation": {"x": number + 1.0, "y": 0.0, "z": 0.0}},
                }
                for number, scan in enumerate(scans)
            ),
        )
    arguments = job("downsample") if source == "scans" else ("downsample", source, "--voxel-size", SIZE)
    assert every_strategy(*arguments, "--keep", keep, output="a.pcd", sizes=ROOMY).has_run_incrementally
    assert NO_SENSOR_MARK.encode() in Path("out/a.pcd").read_bytes()


def test_a_window_stays_in_memory_for_the_next_one(cli, monkeypatch):
    save_drive()
    _, ran = force(monkeypatch, "running")
    cli(*job("voxelize"), "--sweeps", 3, "--scan", 4)
    cli(*job("voxelize"))
    assert ran == ["in memory", "running"]
