"""What candidate grids and their caps would do to a dataset."""

from __future__ import annotations

import bisect
import collections
import contextlib
import dataclasses
import functools
import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.batch import storage
from voxcli.batch.dataset import Dataset
from voxcli.batch.fetching import fetched, kept_scans
from voxcli.batch.object_tally import ObjectTally
from voxcli.batch.pools import WORKER_DIED, Pool, spread
from voxcli.batch.summary import FoldedWarnings
from voxcli.batch.worker import describe
from voxcli.errors import UsageError
from voxcli.grid import format_numbers
from voxcli.operations.voxelize.assembly import voxelize_selection
from voxcli.operations.voxelize.features import fields_of
from voxcli.operations.voxelize.objects import objects_of
from voxcli.options.table import MAX_POINTS, VOXELIZE
from voxcli.settings.resolve import resolve
from voxcli.settings.unused import without_warning
from voxcli.settings.values import Settings
from voxcli.sources.boxes.source import BoxSource
from voxcli.sources.reading import read_sample, with_corrections
from voxcli.sources.sample import Sample
from voxcli.steps.applying import apply_steps
from voxcli.steps.base import Chunk
from voxcli.support.timing import UNTIMED
from voxcli.voxels import for_json
from voxcli.warning import DataWarning, VoxcliWarning

# The suggested caps may each drop one point in this many.
_ONE_IN = 1000
# A result's headers and `meta`.
_FILE_OVERHEAD = 3000


class _Item(NamedTuple):
    """One scan to measure."""

    name: str
    size: int  # of its file, by which the work is shared out
    samples: list[Sample]  # one for each candidate, since each has its own steps and side files


class SurveyPlan(NamedTuple):
    items: list[_Item]
    scans: int  # in the whole dataset, for which the items stand
    warnings: list[VoxcliWarning]


@dataclass
class _GridTotals:
    """What one grid does to some files."""

    points: collections.Counter[str] = field(
        default_factory=collections.Counter
    )  # in all, and dropped by cause
    voxels_per_scan: collections.Counter[int] = field(default_factory=collections.Counter)
    points_per_voxel: collections.Counter[int] = field(default_factory=collections.Counter)
    # Entry k sums the points of each scan's k-th voxel, in order of first appearance: what `max_voxels` cuts.
    points_by_row: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    objects: ObjectTally = field(default_factory=ObjectTally)
    output_bytes: int = 0
    warnings: list[tuple[str, Sequence[VoxcliWarning]]] = field(default_factory=list)

    def add(self, other: _GridTotals) -> None:
        self.points.update(other.points)
        self.voxels_per_scan.update(other.voxels_per_scan)
        self.points_per_voxel.update(other.points_per_voxel)
        shorter, longer = sorted((self.points_by_row, other.points_by_row), key=len)
        self.points_by_row = longer.copy()
        self.points_by_row[: len(shorter)] += shorter
        self.objects.add(other.objects)
        self.output_bytes += other.output_bytes
        self.warnings += other.warnings


def _measure(
    source: str, sample: Sample, chunks: Sequence[Chunk], settings: Settings, boxes: BoxSource | None
) -> _GridTotals:
    asked, cloud = settings.request, chunks[0].cloud
    chosen, backend = (
        apply_steps(chunks, asked)._replace(labels=None),
        backends.shared(asked.backend, asked.device),
    )
    bare = asked.replace(features=(), stats=None, padded=False, dense=False, prepared=None)
    result = voxelize_selection(chosen, bare, backend, UNTIMED)
    uncapped = bare.replace(max_points=None, max_voxels=MAX_POINTS)
    counts = voxelize_selection(chosen, uncapped, backend, UNTIMED).counts.astype(np.int64)
    feature_bytes = len(asked.stats or fields_of(chosen.cloud, asked)) * result.features.itemsize
    row_bytes = 16 + feature_bytes * (1 + (asked.max_points or 0) * asked.makes_padded)
    sizes, voxels = np.unique(counts, return_counts=True)
    warnings = [*settings.model_warnings(cloud), *result.notices]
    return _GridTotals(
        collections.Counter(all=chosen.points, **result.record.causes()),
        collections.Counter([len(counts)]),
        collections.Counter(dict(zip(sizes.tolist(), voxels.tolist(), strict=True))),
        counts,
        ObjectTally.of(objects_of(boxes, sample, chunks, result) if boxes else ()),
        len(result) * row_bytes + _FILE_OVERHEAD,
        [(source, warnings)] if warnings else [],
    )


# How many files were tried, a tally for each candidate, and each failed file's error.
_Findings = tuple[int, list[_GridTotals], dict[str, str]]


def _measure_files(
    candidates: Sequence[Settings], boxes: BoxSource | None, items: Sequence[_Item]
) -> _Findings:
    tallies, failures = [_GridTotals() for _ in candidates], {}
    for item in items:
        try:
            found, read = [], dict[str, list[Chunk]]()
            for settings, sample in zip(candidates, item.samples, strict=True):
                if (way := repr((settings.reading, sample))) not in read:  # most candidates read alike
                    with fetched(sample, settings) as (local, own), kept_scans(local, own) as kept:
                        read[way] = read_sample(with_corrections(local, own, kept)[0], own, kept=kept)
                found.append(_measure(item.name, sample, read[way], settings, boxes))
        except Exception as error:
            failures[item.name] = describe(error, item.name)
        else:
            for tally, more in zip(tallies, found, strict=True):
                tally.add(more)
    return len(items), tallies, failures


def plan_survey(
    dataset: Dataset, candidates: Mapping[str, Settings], count: int | None, boxes: BoxSource | None = None
) -> SurveyPlan:
    """Of the scans that every candidate can take, `count` at random. The same ones on every run."""
    each = [dataset.samples(settings) for settings in candidates.values()]
    keys = sorted(each[0].key_scans(), key=lambda scan: scan.path)
    numbers = [{scan.name: number for number, scan in enumerate(one.key_scans())} for one in each]
    keys = chosen = [scan for scan in keys if all(scan.name in own for own in numbers)]
    unlisted = []
    if boxes is not None:
        boxes.check_scans(keys)
        if 0 < len(listed := list(itertools.compress(keys, boxes.listed(keys)))) < len(keys):
            cause = f"lists {len(listed):,} of {len(keys):,} scans, and the rest are left out"
            unlisted = [DataWarning("passed-over", cause, source=boxes.infos)]
            keys = chosen = listed
    if count is not None and count < len(keys):
        chosen = [keys[place] for place in sorted(random.Random(0).sample(range(len(keys)), count))]
    items = [
        _Item(
            scan.name,
            storage.size_of(dataset.stamps.get(scan.path)) if scan.frame is None else 0,
            [samples[own[scan.name]] for samples, own in zip(each, numbers, strict=True)],
        )
        for scan in chosen
    ]
    of_options = (one for settings in candidates.values() for one in settings.warnings)
    warnings = [
        *of_options,
        *unlisted,
        *dataset.warnings,
        *(one for samples in each for one in samples.warnings),
    ]
    return SurveyPlan(items, len(keys), list(dict.fromkeys(warnings)))


def survey(
    plan: SurveyPlan,
    candidates: Mapping[str, Settings],
    pool: Pool,
    progress: Callable[[int], None],
    boxes: BoxSource | None = None,
) -> dict[str, Any]:
    """Measure the plan's scans, and close `pool`."""
    tallies, failures = [_GridTotals() for _ in candidates], {}
    with contextlib.closing(pool):
        for tried, found, failed in spread(
            pool,
            functools.partial(_measure_files, list(candidates.values()), boxes),
            plan.items,
            lambda item: item.size,
            lambda item: (1, [], {item.name: f"{item.name}: {WORKER_DIED}"}),
        ):
            for tally, more in zip(tallies, found, strict=False):
                tally.add(more)
            failures.update(failed)
            progress(tried)
    surveyed, warnings = len(plan.items) - len(failures), FoldedWarnings()
    for tally in tallies:
        for source, own in tally.warnings:
            warnings.add(source, own)
    return {
        "files": plan.scans,
        "surveyed": surveyed,
        "failed": len(failures),
        "failures": [{"input": source, "error": error} for source, error in sorted(failures.items())],
        "grids": [
            _describe_grid(name, settings, tally, plan.scans / surveyed)
            | ({"objects": tally.objects.described()} if boxes else {})
            for (name, settings), tally in zip(candidates.items(), tallies, strict=True)
            if surveyed
        ],
        "warnings": [*plan.warnings, *warnings.folded()],
    }


def _describe_grid(name: str, settings: Settings, tally: _GridTotals, scale: float) -> dict[str, Any]:
    request, dropped = settings.request, dict(tally.points)
    points = dropped.pop("all")
    return {
        "name": name,
        "voxel_size": for_json(request.grid.voxel_size),
        "range": request.grid.range,
        "max_points": request.max_points,
        "max_voxels": request.max_voxels,
        "points": points,
        "dropped": dropped,
        "out_of_range_share": dropped["out_of_range"] / max(points, 1),
        "voxels_per_scan": _distribution(tally.voxels_per_scan, _even_edges),
        "points_per_voxel": _distribution(tally.points_per_voxel, _doubling_edges),
        "suggested": _smallest_caps(tally),
        "output_bytes": round(tally.output_bytes * scale),
    }


def _even_edges(lowest: int, highest: int) -> list[int]:
    step = (highest - lowest) // 8 + 1
    return list(range(lowest, highest + step + 1, step))


def _doubling_edges(lowest: int, highest: int) -> list[int]:
    return [1 << power for power in range(max(lowest, 1).bit_length() - 1, highest.bit_length() + 1)]


def _distribution(
    frequencies: Mapping[int, int], edges_for: Callable[[int, int], list[int]]
) -> dict[str, Any]:
    """Percentiles are by nearest rank, so each is a value that occurs."""
    if not frequencies:
        return {"median": 0, "p99": 0, "max": 0, "histogram": []}
    values, weights = np.array(sorted(frequencies.items())).T
    below = np.cumsum(weights)
    median, p99 = (int(values[np.searchsorted(below * 100, below[-1] * percent)]) for percent in (50, 99))
    edges = edges_for(int(values[0]), int(values[-1]))
    histogram = [
        {"from": low, "to": high - 1, "count": int(weights[(values >= low) & (values < high)].sum())}
        for low, high in itertools.pairwise(edges)
    ]
    return {"median": median, "p99": p99, "max": int(values[-1]), "histogram": histogram}


def _smallest_caps(tally: _GridTotals) -> dict[str, int]:
    """Each cap, used alone, keeps 99.9% of the points in range."""
    kept_by_cap = np.cumsum(tally.points_by_row)
    in_range = int(kept_by_cap[-1]) if len(kept_by_cap) else 0
    needed = in_range - in_range // _ONE_IN
    sizes, voxels = np.array(list(tally.points_per_voxel.items()), np.int64).reshape(-1, 2).T
    caps = range(1, int(sizes.max(initial=1)) + 1)
    max_points = caps[bisect.bisect_left(caps, needed, key=lambda cap: int(np.minimum(sizes, cap) @ voxels))]
    return {"max_points": max_points, "max_voxels": int(np.searchsorted(kept_by_cap, needed)) + 1}


def candidates_for(flags: dict[str, Any]) -> dict[str, Settings]:
    """Each preset or config with each voxel size."""

    models = [
        *(("preset", name) for name in flags.pop("preset")),
        *(("config", path) for path in flags.pop("config")),
    ]
    candidates = {}
    for (kind, model), size in itertools.product(
        models or [("preset", None)], flags.pop("voxel_size") or [None]
    ):
        own = {**flags, kind: model, "voxel_size": size}
        name = ", ".join(filter(None, (model, size and f"voxel size {format_numbers(size)}")))
        try:
            settings = resolve({**own, "hard": True}, VOXELIZE)
        except UsageError:  # it has no caps
            settings = resolve(own, VOXELIZE)
        settings.request.grid.require_voxel_size("survey")
        if not own.get("hard"):  # then the user has not asked for it
            settings = without_warning(settings, "hard")
        if settings.labels.search in ("in datasets", "always"):  # only a step can have a use for labels
            labels = settings.labels._replace(search="always" if settings.request.label_map else "never")
            settings = dataclasses.replace(settings, labels=labels)
        candidates[name] = settings
    return candidates
