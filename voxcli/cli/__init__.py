"""The command line: the only part of voxcli that prints or exits."""

from voxcli.cli.app import main

__all__ = ["main"]
