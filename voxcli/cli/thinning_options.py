"""The options of downsampling, which `downsample` and `batch --to` share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from voxcli.cli import options
from voxcli.engine.downsampling.choices import KEEPS, RULES

if TYPE_CHECKING:
    from voxcli.engine.downsampling.memory import Thinning

_NAMES = ("keep", "rules", "min_points", "target_points")


def _rules(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, str] | None:
    rules = {}
    for text in (part for joined in texts for part in joined.split(",")):
        name, _, rule = text.rpartition("=")
        if not name.strip() or rule.strip().lower() not in RULES:
            raise click.BadParameter(f"{text!r} is not FIELD={'|'.join(RULES)}")
        rules[name.strip()] = rule.strip().lower()
    return rules or None


thinning_options = options.all_of(
    click.option(
        "--target-points", type=int, metavar="N", help="Find the voxel size that leaves about N points."
    ),
    click.option(
        "--keep", type=options.choice(KEEPS), help="The point that stands for a voxel. Default: centroid."
    ),
    click.option(
        "--rule", "rules", multiple=True, callback=_rules, metavar="FIELD=RULE", help=", ".join(RULES)
    ),
    click.option("--min-points", type=int, metavar="K", help="Drop voxels with fewer points."),
    click.option("--source-rows", is_flag=True, help="Also write OUTPUT.source_rows.npy, for real points."),
)


def any_given(flags: dict[str, Any]) -> bool:
    return flags["source_rows"] or any(flags[name] is not None for name in _NAMES)


def make_thinning(flags: dict[str, Any]) -> Thinning:
    """With --target-points, also gives `flags` a voxel size to stand in until the search has run."""
    from voxcli.engine.downsampling.memory import Thinning

    if flags["target_points"] is not None:
        if flags["voxel_size"] is not None:
            raise click.UsageError("give --voxel-size or --target-points, not both")
        flags["voxel_size"] = 1
    return Thinning(**{name: flags[name] for name in _NAMES if flags[name] is not None})
