"""Options that several commands share. Those not given are None, so that a preset or config can fill them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from voxcli.options.choices import DTYPES, MIXED_LABELS, ORDERS, REDUCTIONS
from voxcli.options.values import parse_columns, parse_factor, parse_names, parse_numbers, parse_size

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _scales(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, float] | None:
    scales = {}
    for text in (part for joined in texts for part in joined.split(",")):
        name, _, factor = text.rpartition("=")
        try:
            scales[name.strip()] = parse_factor(factor)
        except ValueError:
            name = ""
        if not name:
            raise click.BadParameter(f"{text!r} is not FIELD=FACTOR, such as intensity=1/255")
    return scales or None


def _conditions(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> str | None:
    if not texts:
        return None
    from voxcli.steps import where

    return where.all_of(texts)


def _preset_names(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from voxcli.settings.presets import presets

    return [name for name in presets() if name.startswith(typed)]


def _backend_names(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from voxcli import backends

    return [name for name in ("auto", *backends.names()) if name.startswith(typed)]


def choice(values: tuple[str, ...]) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


def _flag(*declarations: str, help: str) -> Decorator:
    return click.option(*declarations, is_flag=True, default=None, help=help)


def all_of(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


# Existence is left to the readers: a missing file is bad data (status 1), not bad usage.
FILE = click.Path(allow_dash=True, readable=False)

placement_options = all_of(
    click.option(
        "--range",
        type=parse_numbers,
        metavar="X0,Y0,Z0,X1,Y1,Z1",
        help="The grid's box. Default: fit the cloud.",
    ),
    click.option(
        "--origin", type=parse_numbers, metavar="X,Y,Z", help="A corner of a fitted grid. Default: 0,0,0."
    ),
    click.option("--dtype", type=choice(DTYPES), help="Working precision. Default: auto."),
)

grid_options = all_of(
    click.option(
        "--voxel-size", type=parse_numbers, metavar="S|SX,SY,SZ", help="Edge lengths, in the file's units."
    ),
    placement_options,
    click.option(
        "--preset",
        metavar="NAME",
        shell_complete=_preset_names,
        help="Grid, caps and .bin layout of a model: see voxcli presets.",
    ),
    click.option("--config", type=FILE, help="The same from an OpenPCDet, MMDetection3D or TOML config."),
)

reading_options = all_of(
    click.option("--format", metavar="NAME", help="The input's format, for a pipe (-) or an unusual suffix."),
    click.option(
        "--columns", type=parse_columns, metavar="N|NAME,...", help="Layout of a file with no header."
    ),
)

selection_options = all_of(
    click.option(
        "--where",
        multiple=True,
        callback=_conditions,
        metavar="EXPR",
        help="Keep only points that pass, as in 'classification==2'.",
    ),
    click.option(
        "--scale",
        multiple=True,
        callback=_scales,
        metavar="FIELD=FACTOR",
        help="Rescale, as in intensity=1/255.",
    ),
)

cap_options = all_of(
    click.option("--max-points", type=int, metavar="T", help="Hard mode: keep each voxel's first T points."),
    click.option("--max-voxels", type=int, metavar="V", help="Hard mode: keep the first V voxels."),
    _flag("--hard", help="Hard mode with the caps of the preset or config."),
    click.option("--shuffle", type=int, metavar="SEED", help="Shuffle the points first, as training does."),
)

features_option = click.option(
    "--features", type=parse_names, metavar="A,B,...", help="Fields to reduce. Default: x,y,z, the rest."
)

reduce_options = all_of(
    click.option("--reduce", type=choice(REDUCTIONS), help="How a voxel's points combine. Default: sum."),
    features_option,
)

label_options = all_of(
    click.option("--labels", metavar="FIELD|FILE", help="Add a majority label per voxel."),
    click.option("--ignore-label", type=int, metavar="N", help="This label casts no vote."),
    click.option("--mixed-labels", type=choice(MIXED_LABELS), help="What a voxel of mixed labels gets."),
)

feature_options = all_of(reduce_options, label_options)

no_voxels_option = _flag("--no-voxels", help="Leave out hard mode's padded voxels array.")

array_options = all_of(
    click.option("--order", type=choice(ORDERS), help="Column order of coords. Default: zyx."),
    _flag("--point-map", help="Also write point_to_voxel, each point's row."),
    no_voxels_option,
    _flag("--dense", help="Also write the dense [C, Z, Y, X] array."),
)


def backend_option(default: str | None = None) -> Decorator:
    return click.option(
        "--backend",
        default=default,
        metavar="NAME",
        shell_complete=_backend_names,
        help="auto (default), numpy, cpu, torch, cuda or ascend.",
    )


backend_options = all_of(
    backend_option(),
    click.option("--device", metavar="NAME", help="The backend's device, such as cpu, cuda:1, mps or npu."),
    click.option("--threads", type=int, metavar="N", help="Default: every available core."),
)

# Everything that `settings.resolve` takes.
voxelize_options = all_of(
    grid_options,
    reading_options,
    selection_options,
    feature_options,
    cap_options,
    array_options,
    backend_options,
)

memory_option = click.option(
    "--memory-limit",
    type=parse_size,
    metavar="SIZE",
    help="Stream, and keep each process's memory under this, such as 500M.",
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
