"""The `cuda` backend's kernels. Offsets are int64 throughout, and the only atomics count in integers."""

# No postponed annotations here: Triton reads `tl.constexpr` from them.
import triton
import triton.language as tl

from voxcli.backends.torch import grouping

FAR = tl.constexpr(grouping.FAR)
INFINITY = tl.constexpr(float("inf"))

# Steps of a fold whose loads are in flight together.
UNROLL = tl.constexpr(4)


@triton.jit
def _items(BLOCK: tl.constexpr) -> tl.tensor:
    return tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def _divide(dividend: tl.tensor, divisor: tl.tensor) -> tl.tensor:
    """In float32, Triton's `/` is approximate, and `div_rn` flushes subnormals to zero in some versions.

    float64 has over twice the digits, so rounding its quotient again gives the correctly rounded one.
    """
    return (dividend.to(tl.float64) / divisor.to(tl.float64)).to(dividend.dtype)


@triton.jit
def _cell(coordinate: tl.tensor, floats: tl.tensor, integers: tl.tensor) -> tuple:
    """One axis's cell, and whether it is inside. The pointers are into `grouping.lattice_tensors`."""
    steps = _divide(coordinate - tl.load(floats), tl.load(floats + 3)) - tl.load(floats + 6)
    near = (steps > -FAR) & (steps < FAR)
    steps = tl.where(near, steps, 0.0)
    # `tl.floor` flushes subnormals to zero, which would move a point just below a border across it.
    whole = steps.to(tl.int64)
    cell = whole - (whole.to(steps.dtype) > steps).to(tl.int64) - tl.load(integers)
    return cell, near & (cell >= 0) & (cell < tl.load(integers + 3))


@triton.jit
def _cells(rows: tl.tensor, present: tl.tensor, floats: tl.tensor, integers: tl.tensor) -> tuple:
    px = tl.load(rows, present, 0.0)
    py = tl.load(rows + 1, present, 0.0)
    pz = tl.load(rows + 2, present, 0.0)
    x, x_inside = _cell(px, floats, integers)
    y, y_inside = _cell(py, floats + 1, integers + 1)
    z, z_inside = _cell(pz, floats + 2, integers + 2)
    finite = (px > -INFINITY) & (px < INFINITY) & (py > -INFINITY) & (py < INFINITY)
    finite = finite & (pz > -INFINITY) & (pz < INFINITY)
    return x, y, z, x_inside & y_inside & z_inside & present, finite


@triton.jit
def write_cells(
    xyz: tl.tensor,
    floats: tl.tensor,
    integers: tl.tensor,
    cells: tl.tensor,
    stride: int,
    count: int,
    BLOCK: tl.constexpr,
) -> None:
    point = _items(BLOCK)
    present = point < count
    x, y, z, inside, _ = _cells(xyz + point * stride, present, floats, integers)
    tl.store(cells + point * 3, tl.where(inside, z, -1).to(tl.int32), present)
    tl.store(cells + point * 3 + 1, tl.where(inside, y, -1).to(tl.int32), present)
    tl.store(cells + point * 3 + 2, tl.where(inside, x, -1).to(tl.int32), present)


@triton.jit
def write_keys(
    xyz: tl.tensor,
    floats: tl.tensor,
    integers: tl.tensor,
    keys: tl.tensor,
    tallies: tl.tensor,
    stride: int,
    count: int,
    BLOCK: tl.constexpr,
) -> None:
    """A dropped point's key is -1. `tallies` counts the points inside, and those that are not finite."""
    point = _items(BLOCK)
    present = point < count
    x, y, z, inside, finite = _cells(xyz + point * stride, present, floats, integers)
    key = (z * tl.load(integers + 4) + y) * tl.load(integers + 3) + x
    tl.store(keys + point, tl.where(inside, key, -1).to(keys.dtype.element_ty), present)
    tl.atomic_add(tallies, tl.sum(inside.to(tl.int32)), sem="relaxed")
    tl.atomic_add(tallies + 1, tl.sum(tl.where(finite, 0, 1)), sem="relaxed")


@triton.jit
def write_coords(
    keys: tl.tensor,
    starts: tl.tensor,
    integers: tl.tensor,
    coords: tl.tensor,
    count: int,
    BLOCK: tl.constexpr,
) -> None:
    voxel = _items(BLOCK)
    present = voxel < count
    key = tl.load(keys + tl.load(starts + voxel, present, 0), present, 0)
    width = tl.load(integers + 3).to(key.dtype)
    depth = tl.load(integers + 4).to(key.dtype)
    row = key // width
    z = row // depth
    tl.store(coords + voxel * 3, z.to(tl.int32), present)
    tl.store(coords + voxel * 3 + 1, (row - z * depth).to(tl.int32), present)
    tl.store(coords + voxel * 3 + 2, (key - row * width).to(tl.int32), present)


@triton.jit
def reduce_groups(
    table: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    counts: tl.tensor,
    reduced: tl.tensor,
    stride: int,
    count: int,
    channels: int,
    limit: int,
    REDUCE: tl.constexpr,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Gathers and folds in one pass, a lane per group and channel. Groups over `limit` are left out."""
    tiles = (channels + WIDTH - 1) // WIDTH
    group = (tl.program_id(0) // tiles).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    channel = (tl.program_id(0) % tiles).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)[None, :]
    start = tl.load(starts + group, group < count, 0)
    size = tl.load(counts + group, group < count, 0)
    size = tl.where(size > limit, 0, size).to(tl.int32)

    total = tl.zeros((BLOCK, WIDTH), table.dtype.element_ty)
    if REDUCE == "prod":
        total += 1
    elif REDUCE == "max":
        total -= INFINITY
    elif REDUCE == "min":
        total += INFINITY
    longest = tl.max(size)
    done = 0
    while done < longest:
        for ahead in tl.static_range(UNROLL):
            going = done + ahead < size
            point = tl.load(order + start + done + ahead, going, 0)
            value = tl.load(table + point * stride + channel, going & (channel < channels), 0.0)
            if REDUCE == "prod":
                folded = total * value
            elif REDUCE == "max":
                folded = tl.where((value > total) | (value != value), value, total)
            elif REDUCE == "min":
                folded = tl.where((value < total) | (value != value), value, total)
            else:
                folded = total + value
            total = tl.where(going, folded, total)
        done += UNROLL
    if REDUCE == "mean":
        total = _divide(total, tl.maximum(size, 1).to(total.dtype))

    # A compiler may swap one NaN for another among floats, so the quiet NaN is chosen among integers.
    if total.dtype == tl.float32:
        bits = tl.where(total != total, 0x7FC00000, total.to(tl.int32, bitcast=True))
    else:
        bits = tl.where(total != total, 0x7FF8000000000000, total.to(tl.int64, bitcast=True))
    tl.store(reduced + group * channels + channel, bits, (group < count) & (channel < channels))
