"""The formats of clouds, and writing files whole. `formats.py` has their table."""

from typing import TYPE_CHECKING

from voxcli import moved

if not TYPE_CHECKING:  # Earlier releases had classes here, and pickles may name them so.
    __getattr__ = moved.find
