"""Downsampling a map of many posed scans, a scan at a time.

A mean of float64 values is taken from their distances to the voxel's lowest (`Values.mean`). So a first pass
over the scans finds the voxels and their lowest values, and a second one adds up.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.backends.columns import ColumnKernels
from voxcli.backends.maps import Rows, Running
from voxcli.cloud import Cloud
from voxcli.grid import Lattice
from voxcli.operations.base import Job
from voxcli.operations.common import folding
from voxcli.operations.common.ballots import Ballots
from voxcli.operations.common.voting import majority
from voxcli.operations.downsample.cells import downsampling_lattice, places_in_range
from voxcli.operations.downsample.groups import Groups, Piece, Values
from voxcli.operations.downsample.outcome import DownsampleOutcome
from voxcli.operations.downsample.points import Downsampler
from voxcli.operations.downsample.rules import choose_rules, with_label_vote
from voxcli.request import Request
from voxcli.steps import Selection
from voxcli.support import meanings
from voxcli.voxels import Downsampled, Dropped
from voxcli.warning import Warnings

_ALLOWED = ("keep", "rules", "min_points")
_RULES = {"mean", "vote", "center"}


def fold_cloud(job: Job) -> DownsampleOutcome | None:
    """None if the map has to be made the long way."""
    return folding.try_folding(job, _ALLOWED, FoldedCloud)


@dataclass(frozen=True)
class _FoldedValues(Values):
    """A field of some voxels, of which only what the rule needs is known."""

    lowest_values: Piece | None = None
    sums: Piece | None = None  # of float64 values, less the lowest
    winners: Piece | None = None

    def _fold(self, ufunc: np.ufunc) -> Piece:
        assert ufunc is np.minimum and self.lowest_values is not None
        return self.lowest_values

    def average(self, base: Piece | None = None) -> NDArray[np.float64]:
        assert self.sums is not None
        return self.sums / self.counts

    def majority(self) -> Piece:
        assert self.winners is not None
        return self.winners


@dataclass(frozen=True)
class _FoldedGroups(Groups):
    known: Mapping[str, Mapping[str, Piece]]  # for each field, the keywords of `_FoldedValues`

    def field(self, name: str, dtype: Any = None) -> Values:
        no_points = [(np.asarray(self.cloud[name], dtype), self.rows)]
        return _FoldedValues(lambda: no_points, self.counts, **self.known[name])


def _require_simple_rules(outline: Cloud, rules: Mapping[str, str]) -> None:
    """Each field must be reduced by itself, by a rule that needs no more than running values."""
    joint = any(sum(rules[name] == "vote" for name in group) > 1 for group in meanings.groups(outline.names))
    averaged = [outline[name] for name, rule in rules.items() if rule == "mean"]
    if joint or meanings.invalid_flags(outline.names):
        raise folding.Unfoldable
    if not (_RULES.issuperset(rules.values()) and ColumnKernels.reads(*averaged)):
        raise folding.Unfoldable


def _winners(ballots: Ballots, rows: Rows) -> Piece:
    values, places, votes = ballots.counted(rows)
    return majority(values, places, len(rows), votes)


class FoldedCloud(DownsampleOutcome):
    def __init__(self, job: Job, dtype: str) -> None:
        folded = folding.FoldedMap(job, dtype, downsampling_lattice, as_field=True)
        super().__init__(job.settings, folded.first.cloud)
        request, outline = with_label_vote(job.request, folded.first.label_field), folded.outline.cloud
        self.rules = choose_rules(outline, request.keep, request.rules or {})
        _require_simple_rules(outline, self.rules)
        averaged = [name for name, rule in self.rules.items() if rule == "mean"]
        self._wide = [name for name in averaged if outline[name].itemsize == 8]
        self._averaged = sorted(averaged, key=lambda name: name not in self._wide)
        self._lowest = Running("float64", len(self._wide), "min")
        self._sums = Running("float64", len(averaged), "sum", self._lowest if self._wide else None)
        ballots = {name: Ballots(outline[name].dtype) for name, rule in self.rules.items() if rule == "vote"}

        lattice, warnings = self._fold(folded, ballots, request, job.backend)
        self._winners = {name: _winners(box, self._rows) for name, box in ballots.items()}
        self._counts = self._sums.counts(self._rows, request.threads)
        too_few = self._drop_sparse_voxels(request.min_points)
        if not len(self._counts):  # the long way explains an empty result
            raise folding.Unfoldable
        self.voxels, self.most_points = len(self._counts), int(self._counts.max())
        self._outline = replace(outline, notices=tuple(folded.warnings), sensors=folded.sensors)
        self._downsampler = Downsampler(outline, request, lattice, job.backend, job.timer)
        record = folded.record(request, lattice, outline.names)
        self.record = record._replace(dropped=record.dropped.plus(Dropped(min_points=too_few)))
        self.warnings = (*folded.warnings, *warnings)
        job.timer.lap("thin")

    def _fold(
        self, folded: folding.FoldedMap, ballots: Mapping[str, Ballots], request: Request, backend: Backend
    ) -> tuple[Lattice, Warnings]:
        """Makes the one or two passes, and returns the result's lattice with its warnings."""

        def share(
            running: Running, names: list[str], boxes: Mapping[str, Ballots], chosen: Selection
        ) -> folding.Share:
            cloud = chosen.cloud
            votes = [(box, cloud[name]) for name, box in boxes.items()]
            xyz = functools.partial(places_in_range, cloud, folded.lattice, request, backend)
            return folding.Share(xyz, [(running, cloud.table(names, np.float64)), *votes])

        if self._wide:
            bytes_of_sums = 4 + 8 * len(self._averaged)
            folded.visit(functools.partial(share, self._lowest, self._wide, ballots), bytes_of_sums)
        else:
            folded.visit(functools.partial(share, self._sums, self._averaged, ballots))
        lattice, warnings = downsampling_lattice(folded.outline.cloud, request, folded.bounds)
        folded.require_precision(lattice)
        self._cells, self._rows = folded.finish(lattice, with_cells=request.keep == "center")
        if self._wide:
            folded.revisit(functools.partial(share, self._sums, self._averaged, {}))
        return lattice, warnings

    def _drop_sparse_voxels(self, min_points: int) -> int:
        """Returns how many points they had."""
        if min_points == 1:
            return 0
        full = self._counts >= min_points
        lost = int(self._counts[~full].sum())
        self._rows, self._counts = self._rows[full], self._counts[full]
        self._cells = None if self._cells is None else self._cells[full]
        self._winners = {name: winners[full] for name, winners in self._winners.items()}
        return lost

    def _part(self, voxels: slice) -> Cloud:
        rows, threads = self._rows[voxels], self.record.request.threads
        known: dict[str, dict[str, Piece]] = {
            name: {"winners": all_of[voxels]} for name, all_of in self._winners.items()
        }
        known |= {
            name: {"sums": sums}
            for name, sums in zip(self._averaged, self._sums.take(rows, threads)[0].T, strict=True)
        }
        for name, lowest in zip(
            self._wide, self._lowest.take(rows, threads)[0].T if self._wide else (), strict=True
        ):
            known[name]["lowest_values"] = lowest
        groups = _FoldedGroups(self._outline, rows[:0], self._counts[voxels], known)
        cells = rows[:0] if self._cells is None else self._cells[voxels, ::-1]  # only centres need them
        part = self._downsampler.represent(groups, cells)[0]
        assert part is not None
        return part

    def parts(self, rows: int) -> Iterator[Cloud]:
        return (self._part(slice(start, start + rows)) for start in range(0, self.voxels, rows))

    def result(self) -> Downsampled:
        cloud, size = next(self.parts(self.voxels)), self.record.lattice.size
        return Downsampled(cloud, self._counts, None, None, size, self.rules, self.warnings)

    def side_array(self, name: str) -> NDArray[Any]:
        raise NotImplementedError("a map with side arrays is made the long way")
