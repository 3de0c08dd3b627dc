"""`voxcli diff`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.command import Command
from voxcli.cli.reports import show
from voxcli.errors import DataError, UsageError

# Ratios nearer to 1 than this are within the noise of most machines, and get no colour.
_NOTABLE = 1.1


@click.command("diff", cls=Command)
@click.argument("a", type=options.FILE)
@click.argument("b", type=options.FILE)
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    default=0,
    metavar="T",
    help="Let floats differ by T + T * |b|, where b is the value in B. By default they need the same bits.",
)
@options.report_options()
def command(a: str, b: str, tolerance: float) -> int:
    """Tell whether two results agree, or set two timing reports side by side.

    Results are matched by their voxels' places, and each array that differs is named, with the first place
    where it does. Cells are counted from A's origin, and not from a fitted grid's corner as coords are.
    The exit status is 0 if they agree, 1 if they differ and 2 if one is unreadable.

    Timing reports are saved with --report. Each stage gets its ratio B / A, and the exit status is 0.

    \b
    Examples:
      voxcli diff cpu.npz npu.npz --tolerance 1e-5
      voxcli diff before.json after.json
    """
    from voxcli.tools.timing_reports import compare_reports, is_report

    a_is_report, b_is_report = is_report(a), is_report(b)
    try:
        if not (a_is_report or b_is_report):
            return _compare_results(a, b, tolerance)
        if a_is_report != b_is_report:
            report, other = (a, b) if a_is_report else (b, a)
            raise UsageError(f"{report} is a report and {other} is not; give two reports or two results")
        if tolerance:
            raise UsageError("--tolerance is for results, and these are reports; leave it out")
        show(compare_reports(a, b), _print_timings)
    except DataError as error:  # the status 1 would say that they differ
        raise UsageError(str(error)) from error
    return 0


def _compare_results(a: str, b: str, tolerance: float) -> int:
    from voxcli.cli.tables import print_line
    from voxcli.results import open_result
    from voxcli.tools.comparison import differences
    from voxcli.voxels import Voxels

    first, second = open_result(a), open_result(b)
    found = differences(first, second, tolerance)
    voxels = len(first) if isinstance(first, Voxels) else first.state.size

    def print_lines(report: Mapping[str, Any]) -> None:
        print_line(f"{a} (A) and {b} (B) differ" if found else f"the results agree: {voxels:,} voxels")
        for line in report["differences"]:
            print_line(line)
        if any(offset := first.meta["grid"]["offset"]) and any("cell" in one.figures for one in found):
            print_line(f"These cells count from the origin. A's own coords start at the cell {offset}", "dim")

    details = [one.details() for one in found]
    show({"equal": not found, "differences": list(map(str, found)), "details": details}, print_lines)
    return 1 if found else 0


def _print_timings(report: Mapping[str, Any]) -> None:
    from voxcli.cli.columns import TimingRow, print_timing_table
    from voxcli.cli.tables import print_facts
    from voxcli.cli.timings import format_seconds, stage_name

    first, second = (_described(report[side]) for side in "ab")
    facts = {"A": report["a"]["file"], "B": report["b"]["file"]}
    for key in first | second:
        one, other = first.get(key, "not stated"), second.get(key, "not stated")
        facts[key] = one if one == other else f"A: {one}; B: {other}"
    print_facts(facts)
    rows: list[TimingRow | None] = []
    for row in report["stages"]:
        ratio, is_sum = row["ratio"], row["stage"].endswith(("work", "total", "wall time"))
        times = ("-" if row[side] is None else format_seconds(row[side]) for side in "ab")
        cells, note, colour = (stage_name(row["stage"]), *times, f"{ratio:.2f}" if ratio else "-"), "", ""
        if ratio and (factor := max(ratio, 1 / ratio)) >= _NOTABLE:
            note = f"B is {factor:,.1f}x {'slower' if ratio > 1 else 'faster'}"
            colour = "red" if ratio > 1 else "green"
        rows.append(TimingRow(cells, note, style=f"{'bold' * is_sum} {colour}".strip()))
        if is_sum and row["stage"] not in ("total", "wall time") and row is not report["stages"][-1]:
            rows.append(None)
    print_timing_table(("stage", "A", "B", "B / A"), rows)


def _described(run: Mapping[str, Any]) -> dict[str, str]:
    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return ", ".join(f"{one} cores" if key == "cores" else str(one) for key, one in value.items())
        return f"{value:,}" if isinstance(value, int) else str(value)

    return {"files" if key == "done" else key: text(value) for key, value in run.items() if key != "file"}
