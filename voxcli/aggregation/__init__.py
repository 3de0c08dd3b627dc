"""Grouping points by voxel, and reducing each voxel's points to values.

An operation states what it wants as a `Task` (`task.py`). Its reductions are values (`reductions.py`), which
`kinds.py` builds from the words that users give. `plan.py` then picks one of three strategies, which all give
the same bytes: `in_memory.py`, `running.py` and `slabs.py`.
"""
