"""From flags, keywords, a config file and a preset to `Settings`. `resolve.py` merges them."""

from typing import TYPE_CHECKING

from voxcli import moved

if not TYPE_CHECKING:  # Earlier releases had classes here, and pickles may name them so.
    __getattr__ = moved.find
