"""Faster array work beneath a framework's own dataset."""

from voxcli.compat.acceleration.datasets import accelerate as accelerate
