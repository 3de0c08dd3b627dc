"""The keys that the loaders of MMDetection3D and of its research forks read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from voxcli.settings.frameworks.loader_keys import Change, Doubt, Findings, Keys
from voxcli.settings.frameworks.python_config import Imported
from voxcli.support.words import listed

_PACKAGES = ("mmdet3d", "mmdet", "mmcv", "mmengine")
# MMDetection3D's own projects, which add steps and replace none.
_PROJECTS = ("projects.BEVFusion.bevfusion", "projects.CenterFormer.centerformer")

_DATA_LOADER = Keys(
    "dataset batch_size num_workers persistent_workers drop_last sampler batch_sampler shuffle pin_memory "
    "prefetch_factor timeout worker_init_fn num_batch_per_epoch"
)
_DATASET = Keys(
    "pipeline metainfo data_prefix "
    # Which scans there are, and where.
    "data_root ann_file backend_args file_client_args test_mode indices load_interval scene_idxs lazy_init "
    "serialize_data max_refetch filter_cfg modality "
    # Boxes, images and scores. Waymo's max_sweeps is stored and never read.
    "box_type_3d filter_empty_gt load_eval_anns show_ins_var pcd_limit_range with_velocity use_valid_flag "
    "cam_sync_instances default_cam_key ignore_index max_sweeps",
    {"load_type": Change("a sample for each image", idle_at="frame_based")},
)
_PREPROCESSOR = Keys(
    "voxel voxel_type voxel_layer voxelize_cfg max_voxels batch_first non_blocking "
    # Images, and training.
    "mean std pad_size_divisor pad_value pad_mask mask_pad_value pad_seg seg_pad_value bgr_to_rgb rgb_to_bgr "
    "boxtype2tensor batch_augments"
)
_LAYER = Keys(
    "voxel_size grid_shape point_cloud_range max_num_points max_voxels deterministic voxelize_reduce"
)

_STORAGE = "backend_args file_client_args"
_OTHER_POINTS = {
    "load_augmented": Change("painted or virtual points"),
    "reduce_beams": Change("fewer of the lidar's beams", idle_at=32),
}
# Steps that leave the points as they are, or only shuffle them, which is left to --shuffle.
STEPS_WITH_NO_EFFECT = {
    "LoadAnnotations3D": Keys(
        "with_bbox_3d with_label_3d with_attr_label with_mask_3d with_seg_3d with_bbox with_label with_mask "
        f"with_seg with_bbox_depth with_panoptic_3d poly2mask seg_3d_dtype dataset_type {_STORAGE}",
        {"seg_offset": Change("other bits of each label", idle_at=1 << 16)},
    ),
    "Pack3DDetInputs": Keys("keys meta_keys"),
    "ObjectRangeFilter": Keys("point_cloud_range"),
    "ObjectNameFilter": Keys("classes"),
    "PointShuffle": Keys(""),
    "LoadImageFromFile": Keys(f"to_float32 color_type imdecode_backend ignore_empty {_STORAGE}"),
    "Resize": Keys("scale scale_factor keep_ratio clip_object_border backend interpolation"),
    "BEVLoadMultiViewImageFromFiles": Keys(
        f"to_float32 color_type num_views num_ref_frames test_mode set_default_scale {_STORAGE}"
    ),
    "ImageAug3D": Keys("final_dim resize_lim bot_pct_lim rot_lim rand_flip is_train"),
}
_STEPS = {
    "LoadPointsFromFile": Keys(
        f"coord_type load_dim use_dim shift_height use_color norm_intensity norm_elongation {_STORAGE}",
        {**_OTHER_POINTS, "tanh_dim": Change("the tanh of some columns")},
    ),
    "LoadPointsFromMultiSweeps": Keys(
        f"sweeps_num load_dim use_dim pad_empty_sweeps remove_close test_mode {_STORAGE}",
        {
            **_OTHER_POINTS,
            "close_radius": Change("another box around the sensor", idle_at=1),
            "t_dim": Change("another column for the time", idle_at=4),
            "return_list": Change("sweeps that stay apart"),
        },
    ),
    "MultiScaleFlipAug3D": Keys(
        "transforms img_scale pts_scale_ratio flip flip_direction pcd_horizontal_flip pcd_vertical_flip"
    ),
    "GlobalRotScaleTrans": Keys("rot_range scale_ratio_range translation_std shift_height"),
    "RandomFlip3D": Keys("sync_2d flip_ratio_bev_horizontal flip_ratio_bev_vertical flip_box3d"),
    "PointsRangeFilter": Keys("point_cloud_range"),
    "PointSegClassMapping": Keys(""),
    **STEPS_WITH_NO_EFFECT,
}


def findings_of(config: dict[str, Any], steps: Sequence[Any]) -> Findings:
    loader, preprocessor = _at(config, "test_dataloader"), _at(_at(config, "model"), "data_preprocessor")
    parts = [
        (loader, _DATA_LOADER, "test_dataloader"),
        (_at(loader, "dataset"), _DATASET, "the dataset"),
        # Any other step is refused by its name.
        *((step, _STEPS[name], name) for step in steps if (name := str(_at(step, "type"))) in _STEPS),
        (preprocessor, _PREPROCESSOR, "data_preprocessor"),
        *((_at(preprocessor, name), _LAYER, name) for name in ("voxel_layer", "voxelize_cfg")),
    ]
    found, modules = Findings(), _custom_imports(config)
    for part, keys, place in parts:
        found.sort(part, keys._replace(known=f"{keys.known} type _delete_ _scope_"), place)
        if isinstance(kind := _at(part, "type"), Imported) and not _is_stock(kind.module):
            modules.append(kind.module)
        if (scope := _at(part, "_scope_")) not in (None, *_PACKAGES):
            found.unknown.append(("_scope_", f"the _scope_ {scope} in {place}"))
    if (scope := config.get("default_scope")) not in (None, *_PACKAGES):
        found.unknown.append(("default_scope", f"the default_scope {scope}"))
    if modules:
        cause = (
            f"it imports {listed(list(dict.fromkeys(modules)))}, whose code voxcli does not read, so the "
            "arrays may not be the model's"
        )
        fix = "if no step of the test pipeline is replaced there, give --ignore-key custom_imports"
        found.doubts.append(Doubt("custom_imports", cause, fix))
    return found


def _is_stock(module: Any) -> bool:
    return isinstance(module, str) and (module.partition(".")[0] in _PACKAGES or module in _PROJECTS)


def _custom_imports(config: dict[str, Any]) -> list[str]:
    """The modules that are imported for what they register, which may take the place of a stock step."""
    if not (custom := config.get("custom_imports")):
        return []
    names = (custom.get("imports") or []) if isinstance(custom, dict) else custom
    return [
        f"{name if isinstance(name, str) else 'a module'} in custom_imports"
        for name in (names if isinstance(names, list) else [names])
        if not _is_stock(name)
    ]


def _at(part: Any, key: str) -> Any:
    return part.get(key) if isinstance(part, dict) else None
