"""`voxcli backends`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.command import Command
from voxcli.cli.messages import print_error
from voxcli.cli.reports import show


@click.command("backends", cls=Command)
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--check", is_flag=True, help="Run the conformance cases against the reference.")
@click.option("--device", metavar="NAME", help="The backends' device, such as cuda:1, mps or npu.")
@options.report_options()
def command(names: tuple[str, ...], check: bool, device: str | None) -> int:
    """List the backends, each with its device or the reason it cannot run.

    With --check the exit status is 1 if a case fails, or if a backend that you named is unavailable.

    \b
    Examples:
      voxcli backends
      voxcli backends --check ascend
    """
    from voxcli import backends
    from voxcli.tools.conformance import describe, versions

    chosen = dict.fromkeys(map(backends.known, names or backends.names()))
    rows = [describe(name, device, check) for name in chosen]
    show({"backends": rows, **({"versions": versions()} if check else {})}, _print)
    if not check:
        return 0
    must_run = bool(names) or not any(row["available"] for row in rows)
    failed = [row["name"] for row in rows if not row.get("passed", not must_run)]
    if failed:
        print_error(f"the check did not pass for {', '.join(failed)}; use another backend")
    return 1 if failed else 0


def _print(report: dict[str, Any]) -> None:
    from voxcli.cli.tables import print_line, print_table

    rows = report["backends"]
    print_table(
        ("backend", "available", "device, or why not"),
        [
            (row["name"], "yes" if row["available"] else "no", row.get("device") or row["reason"])
            for row in rows
        ],
    )
    checked = [row for row in rows if "cases" in row]
    if not checked:
        return
    print_line("")
    by_case = zip(*(row["cases"] for row in checked), strict=True)
    print_table(
        ("case", *(row["name"] for row in checked)),
        [
            (cases[0]["case"], *(case["result"].replace("fail", "FAIL") for case in cases))
            for cases in by_case
        ],
    )
    print_line("")
    for row in checked:
        passed = sum(case["result"] == "pass" for case in row["cases"])
        verdict = "pass" if row["passed"] else "FAIL"
        print_line(f"{row['name']}: {verdict}, {passed} of {len(row['cases'])} cases agree", "bold")
        for case in row["cases"]:
            if case["detail"]:
                print_line(f"  {case['case']}: {case['detail']}")
