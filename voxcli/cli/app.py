"""The `voxcli` command: finds the subcommand, and turns errors into one line and an exit status."""

from __future__ import annotations

import contextlib
import errno
import functools
import gc
import importlib
import os
import signal
import sys
import time
from typing import NoReturn

import click

from voxcli import __version__
from voxcli.cli.messages import print_error, print_json
from voxcli.errors import UsageError, VoxcliError

# Each is a module of this package with a `command`, imported only when it runs.
COMMANDS = (
    "voxelize",
    "downsample",
    "occupancy",
    "batch",
    "survey",
    "view",
    "info",
    "diff",
    "op",
    "bench",
    "backends",
    "presets",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """With each command's whole first sentence, which click would cut to one line."""
        commands = [(name, self.get_command(ctx, name)) for name in COMMANDS]
        with formatter.section("Commands"):
            formatter.write_dl([(name, one.get_short_help_str(200)) for name, one in commands if one])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"voxcli.cli.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="voxcli")
def cli() -> None:
    """Turn a point cloud, such as a PLY or BIN file, into voxel coordinates and summed features, on the
    backend that you choose, with a timing report.

    \b
    Example:
      voxcli voxelize scan.ply --voxel-size 0.1 --backend cpu -o scan.npz

    After a command, -h shows its everyday options and --help all of them.
    Set VOXCLI_TRACEBACK=1 to see where an error came from.
    """


def _fail(message: str, status: int, as_json: bool) -> int:
    if os.environ.get("VOXCLI_TRACEBACK"):
        import traceback

        traceback.print_exc()
    with contextlib.suppress(OSError):  # the terminal may be gone, or be the disk that is full
        print_error(message)
        if as_json:
            print_json({"error": message, "status": status})
    return status


def _system_fault(error: OSError) -> str:
    from voxcli.io.atomic import write_error

    # Every file that a command writes names itself in its errors, so this is what it printed.
    if error.filename is None and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO):
        return str(write_error("standard output", error))
    subject = "the system refused" if error.filename is None else error.filename
    return f"{subject}: {error.strerror or error}; set VOXCLI_TRACEBACK=1 to see where"


def _drop_unwritten() -> None:
    """Python would try a failed write again as it exits, and print a second error."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def run(arguments: list[str] | None = None, started: float | None = None) -> int:
    """Run one command line and return its exit status. Its timings count from `started`, or from now."""
    started = time.perf_counter() if started is None else started
    fail = functools.partial(_fail, as_json="--json" in (sys.argv if arguments is None else arguments))
    try:
        return cli.main(arguments, prog_name="voxcli", standalone_mode=False, obj=started) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "voxcli"
        return fail(f"{error.format_message().rstrip('.')} (see {command} --help)", 2)
    except click.ClickException as error:
        return fail(error.format_message(), error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        return fail("interrupted; no partial output was left behind", 130)
    except VoxcliError as error:
        return fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        return fail("out of memory; give --memory-limit to stream the cloud, or use larger voxels", 1)
    except OSError as error:
        return fail(_system_fault(error), 1)
    except Exception as error:
        return fail(f"unexpected {type(error).__name__}: {error}; set VOXCLI_TRACEBACK=1 for details", 1)


def main() -> NoReturn:
    # No clock ran while Python started. It was busy all that time, so the processor's time tells how long.
    started = time.perf_counter() - time.process_time()
    # A scheduler's SIGTERM then unwinds like Ctrl-C, which removes temporary files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # So does a closed terminal's SIGHUP, unless nohup has said to carry on.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    # Nothing here uses BLAS, whose threads would spin on every core while NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage. Searching them, also at exit, would outlast a scan's work.
    gc.set_threshold(100_000)
    status = run(started=started)
    _drop_unwritten()
    if "triton" not in sys.modules:  # it would report its objects as leaked
        gc.freeze()
    sys.exit(status)
