"""Summing up a batch as its rows arrive, so that none has to be kept."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from voxcli.batch import storage
from voxcli.batch.manifest import NAME, Row
from voxcli.batch.plan import Plan
from voxcli.operations.schema import Schema, SchemaGroups, ways_to_be_alike
from voxcli.warning import VoxcliWarning


class FoldedWarnings:
    """Merges the warnings of one kind, from many samples, into one each."""

    def __init__(self) -> None:
        self._examples: dict[Hashable, tuple[str, VoxcliWarning]] = {}
        self._counts: collections.Counter[Hashable] = collections.Counter()

    def add(self, sample: str, warnings: Iterable[VoxcliWarning]) -> None:
        seen: collections.Counter[Hashable] = collections.Counter()
        for warning in warnings:
            seen[warning.code, warning.fix] += 1
            # One sample's second warning of a kind says something else than its first.
            kind = warning.code, warning.fix, seen[warning.code, warning.fix]
            self._counts[kind] += 1
            if kind not in self._examples or sample < self._examples[kind][0]:
                self._examples[kind] = sample, warning

    def folded(self) -> list[VoxcliWarning]:
        """Each kind's warning of the first sample that has it, and how many more there are."""
        return [
            warning.about(
                (warning.source or sample)
                + (f" and {more:,} more" if (more := self._counts[kind] - 1) else "")
            )
            for kind, (sample, warning) in self._examples.items()
        ]


class RunTotals:
    def __init__(self, groups: SchemaGroups, has_features: bool) -> None:
        """`groups` has the outputs of earlier runs. `has_features` says that this one takes --features."""
        self._groups, self._has_features = groups, has_features
        self._totals = dict.fromkeys(("points", "points_kept", "voxels"), 0)
        self._stages: dict[str, float] = collections.defaultdict(float)
        self._file_seconds: list[float] = []
        self._slowest = (0.0, "")
        self._failures: list[tuple[str, str]] = []
        self._warnings = FoldedWarnings()

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row["status"] == "failed":
                self._failures.append((row["input"], row["error"]))
                continue
            for key in self._totals:
                self._totals[key] += row[key]
            for stage, seconds in row["seconds"].items():
                self._stages[stage] += seconds
            self._file_seconds.append(row["seconds"]["total"])
            self._slowest = max(self._slowest, (row["seconds"]["total"], row["input"]))
            self._groups.add(Schema.of_row(row), row["input"])
            self._warnings.add(row["input"], row["warnings"])

    def summary(self, plan: Plan, elapsed: float) -> dict[str, Any]:
        done, stages, file_seconds = len(self._file_seconds), dict(self._stages), None
        failures = sorted([*plan.failures, *self._failures])
        stages["total"] = stages.pop("total", 0.0)
        if done:
            ranks = np.multiply((0.5, 0.95, 1), done - 1)  # `percentile` would import all of numpy.ma
            median, p95, most = np.interp(ranks, np.arange(done), np.sort(self._file_seconds)).tolist()
            file_seconds = {"median": median, "p95": p95, "max": most, "slowest": self._slowest[1]}
        return {
            "done": done,
            "skipped": plan.skipped,
            "failed": len(failures),
            "failures": [{"input": source, "error": error} for source, error in failures],
            **self._totals,
            "elapsed_seconds": elapsed,
            "files_per_second": done / elapsed,
            "points_per_second": self._totals["points"] / elapsed,
            "seconds": stages,
            "file_seconds": file_seconds,
            "groups": (groups := self._groups.facts()),
            "to_make_alike": ways_to_be_alike(groups, self._has_features),
            **({"trajectories": plan.trajectories} if plan.trajectories else {}),
            "manifest": storage.join(plan.folder, NAME),
            "warnings": [*plan.warnings, *self._warnings.folded()],
        }
