"""The jobs from file to file: read, voxelize or thin, write, each timed."""

from voxcli.pipeline.report import Report
from voxcli.pipeline.voxelizing import Outcome, find_labels, voxelize_files

__all__ = ["Outcome", "Report", "find_labels", "voxelize_files"]
