"""Poses: reading them from files, and giving each scan of a recording its own."""
