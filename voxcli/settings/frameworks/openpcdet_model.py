"""Translating an OpenPCDet config's test-time preprocessing into options."""

from __future__ import annotations

from typing import Any

from voxcli.settings.frameworks.model import Model, Refusal, inclusive_crop, openpcdet_loading, plane_crop
from voxcli.settings.frameworks.openpcdet_keys import DYNAMIC_ENCODERS, HARD, MASK, PLACEHOLDER, STEPS


def model_of(config: dict[str, Any], columns: tuple[str, ...] | None) -> Model:
    data, network = config.get("DATA_CONFIG", config), config.get("MODEL") or {}
    encoding, steps = data.get("POINT_FEATURE_ENCODING") or {}, data.get("DATA_PROCESSOR") or []
    source, names = list(encoding.get("src_feature_list", ())), [step["NAME"] for step in steps]
    options, sweeps = openpcdet_loading(str(data.get("DATASET", "")), data, len(source))
    if others := [name for name in names if name not in STEPS]:
        raise Refusal(others[0])
    grids = [step for step in steps if step["NAME"] in (HARD, PLACEHOLDER)]
    if len(grids) != 1 or MASK in names[names.index(grids[0]["NAME"]) :]:
        raise Refusal(f"a DATA_PROCESSOR that does not end in one {HARD}")
    loaded = (*columns[:4], "time_lag") if columns and sweeps else (columns or ())[: len(source)]
    if encoding.get("encoding_type") != "absolute_coordinates_encoding" or len(loaded) != len(source):
        raise Refusal("a POINT_FEATURE_ENCODING other than the plain one of its dataset's columns")
    used = [source.index(name) for name in encoding["used_feature_list"] if name not in ("x", "y", "z")]
    options["features"] = ("x", "y", "z", *(loaded[position] for position in used))
    if MASK in names:
        options["crop"] = (inclusive_crop if masks_height(steps) else plane_crop)(data["POINT_CLOUD_RANGE"])

    encoder = (network.get("VFE") or {}).get("NAME", "")
    dynamic = DYNAMIC_ENCODERS.get(encoder)
    options["prepared"] = dynamic or ("cells" if "PFE" in network else None)  # PV-RCNN samples the points too
    if grids[0]["NAME"] == HARD:
        caps = grids[0]["MAX_NUMBER_OF_VOXELS"]
        options.update(max_points=grids[0]["MAX_POINTS_PER_VOXEL"], max_voxels=caps["test"])
        return Model(options, columns, sweeps, {"max_voxels": caps["train"]})
    if dynamic is None:
        raise Refusal(f"a voxel encoder that makes cells by a rule of its own ({encoder or 'it names none'})")
    options.update(
        rows="xyz", reduce="mean", point_map=True, last_cells=(-1, -1, 0) if dynamic == "pillars" else None
    )
    return Model(options, columns, sweeps)


def masks_height(steps: list[dict[str, Any]]) -> bool:
    """Whether the range mask also looks at z, as DSVT's does on request."""
    return any(step["NAME"] == MASK and step.get("MASK_Z") for step in steps)
