"""Our own tiling: how each kernel's work is split among cores and on-chip buffers.

The wheel has the library's only as a binary that needs CANN. The fields' names are those that the kernels
read. docs/reference/ascend.md says where the rules and figures come from.
"""

import ctypes
from typing import NamedTuple

BUFFER_BYTES = 192 << 10
BLOCK_BYTES = 32
REPEAT_FLOATS = 64
C_TYPES = {ctypes.c_int32: "int32_t", ctypes.c_uint64: "uint64_t", ctypes.c_float: "float"}


def fields(kind, names):
    return [(name, kind) for name in names.split()]


class DynamicVoxTilingData(ctypes.Structure):
    _fields_ = (
        *fields(ctypes.c_int32, "grid_x grid_y grid_z"),
        *fields(ctypes.c_float, "voxel_x voxel_y voxel_z coors_min_x coors_min_y coors_min_z"),
        *fields(ctypes.c_int32, "pts_num pts_feature points_num_in_core points_num_in_last_core"),
    )


class UniqueVoxelTilingData(ctypes.Structure):
    _fields_ = fields(ctypes.c_int32, "usedBlkNum avgTasks tailTasks totalTasks avgPts tailPts totalPts")


class PointToVoxelTilingData(ctypes.Structure):
    _fields_ = (
        *UniqueVoxelTilingData._fields_,
        *fields(ctypes.c_int32, "gridX gridY gridZ"),
        *fields(ctypes.c_float, "voxelSizeX voxelSizeY voxelSizeZ coorXMin coorYMin coorZMin"),
    )


class DynamicScatterTilingData(ctypes.Structure):
    _fields_ = fields(
        ctypes.c_uint64,
        "usedCoreNum totalPointNum totalVoxelNum voxelNumPerCore voxelNumRemainder featsDim pointFeatsNum "
        "alignedNum featsDimAligned isFeatsAligned blockLen blockLenPad availablePointNum "
        "maskNum maskDim maskDimAligned maskDimAlignedB16 blockLenMask repeatTimes",
    )


DATA_OF_KERNEL = {
    "dynamic_voxelization": DynamicVoxTilingData,
    "point_to_voxel": PointToVoxelTilingData,
    "unique_voxel": UniqueVoxelTilingData,
    "voxel_to_point": PointToVoxelTilingData,
    "dynamic_scatter": DynamicScatterTilingData,
}


class Tiling(NamedTuple):
    cores: int
    data: ctypes.Structure
    key: int = 0  # chooses among a kernel's variants


def units(count, unit):
    return -(-count // unit)


def dynamic_voxelization(chip, points, channels, counts_sizes_and_corner):
    """Every AI core gets an equal share, even an empty one, and the last also gets the remainder."""
    share, remainder = divmod(points, chip.ai_cores)
    data = DynamicVoxTilingData(*counts_sizes_and_corner, points, channels, share, share + remainder)
    return Tiling(chip.ai_cores, data)


def _tasks(chip, count, bytes_per_value):
    """Cuts values into tasks of whole repeats that fit a core, and deals the tasks out."""
    fitting = (BUFFER_BYTES - (10 << 10)) // bytes_per_value // REPEAT_FLOATS
    length = REPEAT_FLOATS * min(fitting, units(count, REPEAT_FLOATS))
    tasks = units(count, length)
    cores = min(tasks, chip.vector_cores)
    return {
        "usedBlkNum": cores,
        "avgTasks": tasks // cores,
        "tailTasks": tasks % cores,
        "totalTasks": tasks,
        "avgPts": length,
        "tailPts": count - (tasks - 1) * length,
        "totalPts": count,
    }


def _key_coding(chip, count, key):
    # Three columns and a key, each held twice, and masks.
    data = PointToVoxelTilingData(**_tasks(chip, count, 2 * 16 + 1), gridX=2048, gridY=2048, gridZ=256)
    data.voxelSizeX = data.voxelSizeY = data.voxelSizeZ = -1  # unused: the columns are cells already
    return Tiling(data.usedBlkNum, data, key)


def point_to_voxel(chip, count):
    return _key_coding(chip, count, key=2)  # from integer columns, the first of them highest


def voxel_to_point(chip, count):
    return _key_coding(chip, count, key=0)


def unique_voxel(chip, count):
    # Four arrays in and four out, each held twice, and a mask.
    data = UniqueVoxelTilingData(**_tasks(chip, count, 2 * 32 + 1))
    return Tiling(data.usedBlkNum, data)


def dynamic_scatter(chip, points, channels, voxels, reduction):
    cores = min(voxels, chip.vector_cores)
    row_blocks, mask_bytes = units(4 * channels, BLOCK_BYTES), units(channels, 8)
    row_bytes, mask_buffer = BLOCK_BYTES * row_blocks, BLOCK_BYTES * units(mask_bytes, BLOCK_BYTES)
    room = BUFFER_BYTES - (16 << 10)
    if reduction == "max":  # a further reserve, the voxel's result and three masks
        room -= 4000 + row_bytes + 3 * mask_buffer
    data = DynamicScatterTilingData(
        usedCoreNum=cores,
        totalPointNum=points,
        totalVoxelNum=voxels,
        voxelNumPerCore=voxels // cores,
        voxelNumRemainder=voxels % cores,
        featsDim=channels,
        pointFeatsNum=points * channels,
        alignedNum=BLOCK_BYTES // 4,
        featsDimAligned=row_bytes // 4,
        isFeatsAligned=row_bytes == 4 * channels,
        blockLen=row_blocks,
        blockLenPad=4 * channels,
        availablePointNum=room // row_bytes,
        maskNum=points * mask_bytes,
        maskDim=mask_bytes,
        maskDimAligned=mask_buffer,
        maskDimAlignedB16=mask_buffer // 2,
        blockLenMask=mask_bytes,
        repeatTimes=channels // REPEAT_FLOATS + 1,  # as the library: one too many for whole repeats
    )
    return Tiling(cores, data, 100 + ("sum", "mean", "max").index(reduction))
