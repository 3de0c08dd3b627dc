"""The keys that the loaders of OpenPCDet and of its research forks read."""

from __future__ import annotations

from typing import Any

from voxcli.settings.frameworks.loader_keys import Change, Doubt, Findings, Keys

HARD, PLACEHOLDER = "transform_points_to_voxels", "transform_points_to_voxels_placeholder"
MASK = "mask_points_and_boxes_outside_range"

# These encoders make their own cells from the points. Those of pillars do not look at z.
DYNAMIC_ENCODERS = {
    "DynMeanVFE": "cells",
    "DynamicVoxelVFE": "cells",
    "DynPillarVFE3D": "cells",  # DSVT's
    "DynPillarVFE": "pillars",
    "DynamicPillarVFESimple2D": "pillars",
}
# These take the loader's voxels, so no key of theirs can change the arrays.
_HARD_ENCODERS = ("MeanVFE", "PillarVFE", "PillarVFE3D")
_DYNAMIC_ENCODER = Keys("NAME NUM_FILTERS USE_ABSLOTE_XYZ USE_CLUSTER_XYZ USE_NORM WITH_DISTANCE")

_DATA = Keys(
    "DATASET POINT_CLOUD_RANGE POINT_FEATURE_ENCODING DATA_PROCESSOR MAX_SWEEPS FOV_POINTS_ONLY "
    # Which scans there are, and where.
    "DATA_PATH DATA_SPLIT INFO_PATH VERSION PROCESSED_DATA_TAG CLOUD_DATA_PATH OSS_PATH SAMPLED_INTERVAL "
    "BALANCED_RESAMPLING USE_SHARED_MEMORY SHARED_MEMORY_FILE_LIMIT RANDOM_SAMPLE_ID_PATH "
    # Boxes, images, maps and scores.
    "CLASS_NAMES MAP_CLASS_TO_KITTI FILTER_EMPTY_BOXES_FOR_TRAIN FILTER_MIN_POINTS_IN_GT MIN_POINTS_OF_GT "
    "GT_FILTER INFO_WITH_FAKELIDAR PRED_VELOCITY SET_NAN_VELOCITY_TO_ZEROS TRAIN_WITH_SPEED USE_PREDBOX "
    "ROI_BOXES_PATH GET_ITEM_LIST CAMERA_CONFIG MAP_CONFIG EVAL_LYFT_IOU_LIST TEST "
    # Training alone.
    "DATA_AUGMENTOR USE_PSEUDO_LABEL REMOVE_ORIGIN_GTS USE_SIM_DATA USE_VAN "
    # These count only with FOV_POINTS_ONLY.
    "FOV_DEGREE FOV_ANGLE",
    {
        "SHIFT_COOR": Change("a shift of the points"),
        "X_TRANS": Change("turned and flipped copies of the scan"),
        "ROT_NUM": Change("turned copies of the scan", idle_at=1),
        "MM_PATH": Change("virtual points from images"),
        "LATER_FUSION": Change("a split into real and virtual points"),
        "INPUT_DISCARD_RATE": Change("a random choice of virtual points"),
    },
)
# In another dataset's config, one of these is a sign of a loader that voxcli does not know.
_OF_ONE_DATASET = {
    "WaymoDataset": "SEQUENCE_CONFIG POINTS_TANH_DIM DISABLE_NLZ_FLAG_ON_POINTS",
    "ONCEDataset": "POINT_PAINTING",
}
_ENCODING = Keys(
    "encoding_type src_feature_list used_feature_list max_sweeps",
    {"filter_sweeps": Change("a choice among the sweeps")},
)
# Steps that leave the points as they are, or only shuffle them, which is left to --shuffle.
STEPS_WITH_NO_EFFECT = {
    "shuffle_points": Keys("NAME SHUFFLE_ENABLED"),
    "image_normalize": Keys("NAME mean std bgr2rgb"),
    "image_calibrate": Keys("NAME"),
    "load_bev_segmentation": Keys("NAME classes dataset_root location xbound ybound"),
    "mask_boxes_outside_length": Keys("NAME LENGTH_RANGE"),
}
# The caps of a placeholder are not read.
_GRID = "NAME VOXEL_SIZE MAX_POINTS_PER_VOXEL MAX_NUMBER_OF_VOXELS"
STEPS = {
    # One of OpenPCDet's own configs has STRICT_MASK, which no code reads.
    MASK: Keys("NAME MASK_Z REMOVE_OUTSIDE_BOXES USE_CENTER_TO_FILTER min_num_corners STRICT_MASK"),
    HARD: Keys(
        _GRID,
        {
            "DOUBLE_FLIP": Change("four inputs from one scan"),
            "LIDAR_FIRST": Change("real points before virtual ones"),
        },
    ),
    PLACEHOLDER: Keys(_GRID),
    **STEPS_WITH_NO_EFFECT,
}


def findings_of(config: dict[str, Any]) -> Findings:
    found, data = Findings(), config.get("DATA_CONFIG", config)
    dataset, steps = str(data.get("DATASET")), data.get("DATA_PROCESSOR") or ()
    known = f"{_DATA.known} {_OF_ONE_DATASET.get(dataset, '')}"
    if data is config:
        found.sort(data, _DATA._replace(known=f"{known} MODEL OPTIMIZATION"), "the dataset's config")
    else:
        found.sort(data, _DATA._replace(known=known), "DATA_CONFIG")
        # The other keys at the top are for the model and its training.
        loaders = {key: value for key, value in config.items() if str(key).startswith("DATA_CONFIG")}
        target = Change("the loader at test time; name it DATA_CONFIG to use it")
        found.sort(loaders, Keys("DATA_CONFIG", {"DATA_CONFIG_TAR": target}), "the config")
    if data.get("FOV_POINTS_ONLY") and "FOV_DEGREE" in data and dataset != "KittiDataset":
        found.refused["FOV_DEGREE"] = "a crop to a sector"
    found.sort(data.get("POINT_FEATURE_ENCODING"), _ENCODING, "POINT_FEATURE_ENCODING")
    for step in steps:
        if step["NAME"] in STEPS:  # any other step is refused by its name
            found.sort(step, STEPS[step["NAME"]], step["NAME"])
    if isinstance(network := config.get("MODEL"), dict):
        _sort_network(network, data, found)
    return found


def _sort_network(network: dict[str, Any], data: dict[str, Any], found: Findings) -> None:
    encoder = _name_of(network.get("VFE"))
    if encoder in DYNAMIC_ENCODERS:
        found.sort(network["VFE"], _DYNAMIC_ENCODER, "VFE")
    elif encoder and encoder not in _HARD_ENCODERS:
        found.unknown.append((encoder, f"the voxel encoder {encoder}"))
    if "_BASE_CONFIG_" in network:
        found.unknown.append(("_BASE_CONFIG_", "_BASE_CONFIG_ in MODEL"))
    # The same config gives other points in DSVT's repository than in OpenPCDet, and no key says which.
    of_dsvt = _name_of(network.get("BACKBONE_3D")).startswith(("DSVT", "LION"))
    if of_dsvt and data.get("DATASET") == "WaymoDataset" and data.get("POINTS_TANH_DIM") is None:
        cause = "OpenPCDet leaves the elongation as it is, but DSVT's and LION's own loaders take its tanh"
        fix = "add POINTS_TANH_DIM: [3, 4] to DATA_CONFIG for theirs, or [3] for OpenPCDet's"
        found.doubts.append(Doubt(None, cause, fix))


def _name_of(part: Any) -> str:
    return str(part.get("NAME", "")) if isinstance(part, dict) else ""
