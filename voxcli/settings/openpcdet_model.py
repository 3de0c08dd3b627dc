"""Translating an OpenPCDet config's test-time preprocessing into options."""

from __future__ import annotations

from typing import Any

from voxcli.settings.model import Model, Refusal, openpcdet_loading, plane_crop

_HARD, _PLACEHOLDER = "transform_points_to_voxels", "transform_points_to_voxels_placeholder"
_MASK = "mask_points_and_boxes_outside_range"
# A shuffle is left to --shuffle; the others are for images.
_NO_EFFECT = ("shuffle_points", "image_normalize", "image_calibrate")
# These encoders make their own cells from the points. Those of pillars do not look at z.
_DYNAMIC = {
    "DynMeanVFE": "cells",
    "DynamicVoxelVFE": "cells",
    "DynPillarVFE": "pillars",
    "DynamicPillarVFESimple2D": "pillars",
}


def model_of(config: dict[str, Any], columns: tuple[str, ...] | None) -> Model:
    data, network = config.get("DATA_CONFIG", config), config.get("MODEL") or {}
    encoding, steps = data.get("POINT_FEATURE_ENCODING") or {}, data.get("DATA_PROCESSOR") or []
    source, names = list(encoding.get("src_feature_list", ())), [step["NAME"] for step in steps]
    options, sweeps = openpcdet_loading(str(data.get("DATASET", "")), data, len(source))
    if others := [name for name in names if name not in (_HARD, _PLACEHOLDER, _MASK, *_NO_EFFECT)]:
        raise Refusal(others[0])
    grids = [step for step in steps if step["NAME"] in (_HARD, _PLACEHOLDER)]
    if len(grids) != 1 or _MASK in names[names.index(grids[0]["NAME"]) :]:
        raise Refusal(f"a DATA_PROCESSOR that does not end in one {_HARD}")
    for holder, key in ((grids[0], "DOUBLE_FLIP"), (encoding, "filter_sweeps"), (data, "SHIFT_COOR")):
        if holder.get(key):
            raise Refusal(key)
    loaded = (*columns[:4], "time_lag") if columns and sweeps else (columns or ())[: len(source)]
    if encoding.get("encoding_type") != "absolute_coordinates_encoding" or len(loaded) != len(source):
        raise Refusal("a POINT_FEATURE_ENCODING other than the plain one of its dataset's columns")
    used = [source.index(name) for name in encoding["used_feature_list"] if name not in ("x", "y", "z")]
    options["features"] = ("x", "y", "z", *(loaded[position] for position in used))
    if _MASK in names:
        options["crop"] = plane_crop(data["POINT_CLOUD_RANGE"])

    dynamic = _DYNAMIC.get((network.get("VFE") or {}).get("NAME", ""))
    options["prepared"] = dynamic or ("cells" if "PFE" in network else None)  # PV-RCNN samples the points too
    if grids[0]["NAME"] == _HARD:
        caps = grids[0]["MAX_NUMBER_OF_VOXELS"]
        options.update(max_points=grids[0]["MAX_POINTS_PER_VOXEL"], max_voxels=caps["test"])
        return Model(options, columns, sweeps, {"max_voxels": caps["train"]})
    if dynamic is None:
        raise Refusal("a voxel encoder that makes cells by a rule of its own")
    options.update(
        rows="xyz", reduce="mean", point_map=True, last_cells=(-1, -1, 0) if dynamic == "pillars" else None
    )
    return Model(options, columns, sweeps)
