"""`voxcli downsample`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.messages import print_json, print_warnings
from voxcli.thinning.choices import KEEPS, RULES


def parse_rules(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    rules = {}
    for text in (part for joined in texts for part in joined.split(",")):
        name, _, rule = text.rpartition("=")
        if not name.strip() or rule.strip().lower() not in RULES:
            raise click.BadParameter(f"{text!r} is not FIELD={'|'.join(RULES)}")
        rules[name.strip()] = rule.strip().lower()
    return rules


@click.command("downsample")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=options.FILE)
@click.option("-o", "--output", type=options.FILE, help="A .ply, .pcd, .las, .laz, .bin, .csv or .npy.")
@options.grid_options
@click.option(
    "--target-points", type=int, metavar="N", help="Find the voxel size that leaves about N points."
)
@click.option("--keep", type=options.choice(KEEPS), default="centroid", help="Default: centroid.")
@click.option(
    "--rule", "rules", multiple=True, callback=parse_rules, metavar="FIELD=RULE", help=", ".join(RULES)
)
@click.option("--min-points", type=int, default=1, metavar="K", help="Drop voxels with fewer points.")
@click.option("--labels", metavar="FIELD|FILE", help="Vote on this field, or add a file's labels as one.")
@click.option("--point-map", is_flag=True, help="Also write OUTPUT.point_to_voxel.npy.")
@click.option("--source-rows", is_flag=True, help="Also write OUTPUT.source_rows.npy, for real points.")
@options.reading_options
@options.selection_options
@options.backend_options
@options.json_option
@options.overwrite_option
def command(
    inputs: tuple[str, ...], output: str | None, as_json: bool, overwrite: bool, **flags: Any
) -> None:
    """Keep one point per voxel, with all its fields.

    \b
    Examples:
      voxcli downsample room.ply --voxel-size 0.05 -o small.ply
      voxcli downsample tile.laz --target-points 100000 --keep lowest --where classification==2 -o ground.laz
    """
    from voxcli.settings import resolve
    from voxcli.thinning.files import downsample_files
    from voxcli.thinning.memory import Thinning

    thinning = Thinning(*map(flags.pop, ("keep", "rules", "min_points", "target_points")))
    source_rows = flags.pop("source_rows")
    if thinning.target_points is not None:
        if flags["voxel_size"] is not None:
            raise click.UsageError("give --voxel-size or --target-points, not both")
        flags["voxel_size"] = 1  # until the search has run
    report = downsample_files(inputs, output, resolve(flags), thinning, overwrite, source_rows)
    print_warnings(report["warnings"])
    if as_json:
        print_json(report)
        return
    from voxcli.cli.tables import print_report

    rules = report["rules"]
    extra = {
        f"rule {rule}": ", ".join(name for name in rules if rules[name] == rule) for rule in rules.values()
    }
    if report["crs"]:
        extra["unit"] = f"{report['unit'] or 'not stated'} ({report['crs']})"
    print_report(report, {"keep": report["keep"], **extra})
