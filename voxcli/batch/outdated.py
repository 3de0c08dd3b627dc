"""Which outputs of a release before 0.2.0 may be wrong, although their settings and inputs are the same.

That release corrected many defaults, and a fingerprint holds no default. Most of the old results came with a
warning, which their rows in the manifest still show. The others are told by the settings, by the input's
fields and, for long sums, by the output's counts.
"""

from __future__ import annotations

import contextlib
import os
import re

from voxcli.aggregation.long_sums import LongSumRule
from voxcli.batch import storage
from voxcli.batch.recipe import Recipe
from voxcli.cells.borders import decimal_lattice, goes_by_decimals, stores_decimals
from voxcli.cells.lattices import lattice_for
from voxcli.cloud import METRES, XYZ, Cloud
from voxcli.errors import DataError
from voxcli.grid import make_lattice, rounding_warnings
from voxcli.io.crs import definition
from voxcli.io.formats import input_format, suffix_of
from voxcli.io.labels import is_label_file
from voxcli.io.ply.splats import are_splats
from voxcli.io.source import WITH_A_SENSOR_MARK, lacks_its_faces
from voxcli.io.writing import CHUNK_ROWS
from voxcli.operations.occupancy.layouts import layout_warnings
from voxcli.operations.occupancy.scans import why_no_scan
from voxcli.operations.voxelize.features import fields_of, is_far_out
from voxcli.operations.voxelize.files import load
from voxcli.options.table import DOWNSAMPLE, OCCUPANCY, VOXELIZE
from voxcli.request import Request
from voxcli.sources.point_times import usual_field
from voxcli.sources.poses.jumps import require_steady
from voxcli.sources.sample import Sample
from voxcli.support.meanings import meaning

# A text file's fields are known only once all of it is read. A larger one is made again without a look.
_SMALL_TEXT_BYTES = 1 << 20


def is_outdated(recipe: Recipe, sample: Sample, output: str, warnings: int) -> bool:
    """`warnings` is how many the old run gave for the sample, or for a window the most for any sample."""
    if warnings > _harmless_warnings(recipe) or _by_settings(recipe, sample):
        return True
    try:
        require_steady(sample.scans, lambda scan: scan.read(recipe.settings.reading))
        if (first := _first_points(recipe, sample)) is None:
            return True
        return _by_fields(recipe, sample, first) or _by_counts(recipe, first, output)
    except DataError:  # making it again says why
        return True


def _harmless_warnings(recipe: Recipe) -> int:
    """How many every sample gets from the settings alone."""
    request = recipe.settings.request
    if recipe.operation == DOWNSAMPLE:
        return 0
    warnings = rounding_warnings(request.grid, "float32", request.coordinates)
    if recipe.operation == VOXELIZE:
        warnings += recipe.settings.notes
    elif request.grid.range is not None:
        warnings += layout_warnings(make_lattice(request.grid, "float32", None), request.layout)
    return len(warnings)


def _by_settings(recipe: Recipe, sample: Sample) -> bool:
    request, key = recipe.settings.request, sample.scans[0]
    if request.deskew and key.frame is not None:
        return True
    if recipe.operation == OCCUPANCY:
        return request.max_range is not None and not request.no_beams and not request.is_for_a_benchmark
    if recipe.operation == DOWNSAMPLE:  # a merged cloud now says so, and LAS's steps follow a change of scale
        is_scaled = bool(request.scale or request.transform) and recipe.suffix in ("las", "laz")
        is_moved = len(sample.scans) > 1 or bool(key.pose or request.transform)
        return is_scaled or (is_moved and recipe.suffix in WITH_A_SENSOR_MARK)
    return False


def _first_points(recipe: Recipe, sample: Sample) -> Cloud | None:
    """The key scan's fields, with no points unless it is a text. None if reading would take too long."""
    key, reading = sample.scans[0], recipe.settings.reading
    if storage.is_url(key.path):
        return None
    if key.reader is None and input_format(key.path, reading.format).reader in ("text", "ptx"):
        return key.read(reading) if os.path.getsize(key.path) <= _SMALL_TEXT_BYTES else None
    rows = {"feather": None, "bin": 1}.get(suffix_of(key.path), CHUNK_ROWS)
    with contextlib.closing(key.chunks(reading, rows)) as chunks:  # type: ignore[type-var]
        return next(chunks).part(0, 0)


def _has_finer_cells(first: Cloud, request: Request) -> bool:
    """Whether a file's decimals now get float64 where they got float32."""
    if not (first.precise and stores_decimals(first)):
        return False
    header, bounds = first.header, first.bounds()
    if hasattr(header, "mins"):
        bounds = tuple(header.mins), tuple(header.maxs)
    if bounds is None and request.grid.range is None:
        return True
    return decimal_lattice(first, request, bounds)[0].dtype != lattice_for(first, request, bounds)[0].dtype


def _has_renamed_features(schema: Cloud, request: Request) -> bool:
    """They were named as the file spells them."""
    meanings = set(map(meaning, schema.names))
    asked = (name for name in request.used_fields or () if name.lower() not in XYZ)
    return any(name not in schema.names and meaning(name) in meanings for name in asked)


def _by_fields(recipe: Recipe, sample: Sample, schema: Cloud) -> bool:
    request, key = recipe.settings.request, sample.scans[0]
    if (
        key.pose
        and len(sample.scans) == 1
        and usual_field(schema)
        and not (request.deskew or key.is_corrected)
    ):
        return True
    if recipe.operation == VOXELIZE and request.takes_faces and lacks_its_faces(schema):
        return True
    if schema.format == "parquet":  # its index and its geometry's reference system were misread
        return True
    if recipe.operation == OCCUPANCY:
        if schema.crs not in (None, METRES) or goes_by_decimals(schema, request):
            return True
        if request.no_beams or request.sensor is not None or key.pose:
            return False
        return storage.is_url(key.path) or bool(why_no_scan(key.read(recipe.settings.reading), request))
    if are_splats(schema.names) and request.used_fields is None:  # they had no colour
        return True
    if recipe.operation == DOWNSAMPLE:
        lacks_mark = recipe.suffix in WITH_A_SENSOR_MARK and not schema.sensors.is_origin
        return lacks_mark or _has_finer_cells(schema, request)
    if stores_decimals(schema) and (recipe.suffix != "npz" or not request.keeps_bits):
        return True
    if re.fullmatch(r"EPSG:\d+\+\d+", definition(schema) or ""):  # its vertical system may have been lost
        return True
    if _has_renamed_features(schema, request):
        return True
    has_label_field = isinstance(sample.labels, str) and not is_label_file(sample.labels, schema.names)
    return request.used_fields is None and (
        has_label_field or fields_of(schema, request) != schema.feature_names(None)
    )


def _by_counts(recipe: Recipe, schema: Cloud, output: str) -> bool:
    """Whether a voxel has so many points, so far out, that its float32 mean or sum was off."""
    request = recipe.settings.request
    if recipe.operation != VOXELIZE or request.keeps_bits:
        return False
    if request.reduction not in ("mean", None) and not (request.reduce == "sum" and schema.precise):
        return False
    if recipe.suffix != "npz" or storage.is_url(output):
        return True
    old = load(output)
    lattice = old.record.lattice
    if is_far_out(lattice) and lattice.dtype == "float32":
        return True
    rule = LongSumRule.of(schema, old.record.fields, lattice, request, lattice.dtype)
    return rule is not None and len(rule.voxels(old.coords, old.counts, old.counts.max)) > 0
