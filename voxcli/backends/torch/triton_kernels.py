"""The `cuda` backend's kernels. Offsets are int64 throughout, and the only atomics count in integers.

Triton compiles a kernel anew for an integer argument that is 1 or a multiple of 16, and for a pointer that
is aligned. What changes from scan to scan is therefore listed in `do_not_specialize`.
"""

# No postponed annotations here: Triton reads `tl.constexpr` from them.
import triton
import triton.language as tl

from voxcli.backends.torch import grouping

FAR = tl.constexpr(grouping.FAR)
INFINITY = tl.constexpr(float("inf"))

# The places of what the kernels count for the host.
INSIDE = tl.constexpr(0)  # points that have a cell
NON_FINITE = tl.constexpr(1)
VOXELS = tl.constexpr(2)  # before `max_voxels`
OFFERED = tl.constexpr(3)  # points in the voxels that `max_voxels` keeps
KEPT = tl.constexpr(4)  # of those, the points that `max_points` keeps
MOST_POINTS = tl.constexpr(5)  # kept in one voxel
TALLIES = 6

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
    """One axis's cell, and whether it is inside. The pointers are into `grouping.lattice_arrays`."""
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


@triton.jit(do_not_specialize=["xyz", "count"])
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


@triton.jit(do_not_specialize=["xyz", "batch", "count"])
def write_keys(
    xyz: tl.tensor,
    batch: tl.tensor,
    floats: tl.tensor,
    integers: tl.tensor,
    keys: tl.tensor,
    tallies: tl.tensor,
    stride: int,
    count: int,
    BLOCK: tl.constexpr,
) -> None:
    """A dropped point's key is -1, and so sorts first. In a `batch`, the clouds' grids are stacked in z."""
    point = _items(BLOCK)
    present = point < count
    x, y, z, inside, finite = _cells(xyz + point * stride, present, floats, integers)
    if batch is not None:
        cloud = tl.load(batch + point, present, 0).to(tl.int64)
        z, inside = z + cloud * tl.load(integers + 5), inside & (cloud >= 0)
    key = (z * tl.load(integers + 4) + y) * tl.load(integers + 3) + x
    tl.store(keys + point, tl.where(inside, key, -1).to(keys.dtype.element_ty), present)
    tl.atomic_add(tallies + INSIDE, tl.sum(inside.to(tl.int32)), sem="relaxed")
    tl.atomic_add(tallies + NON_FINITE, tl.sum(tl.where(finite, 0, 1)), sem="relaxed")


@triton.jit(do_not_specialize=["count"])
def mark_voxels(
    keys: tl.tensor, order: tl.tensor, marks: tl.tensor, count: int, HARD: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """Writes 1 at each voxel's first point in sorted order, and in hard mode then again in input order.

    The running sum of the marks, `ranks` below, numbers the voxels in both orders at once.
    """
    place = _items(BLOCK)
    present = place < count
    key = tl.load(keys + place, present, -1)
    is_first = (key != tl.load(keys + place - 1, present & (place > 0), -1)).to(marks.dtype.element_ty)
    tl.store(marks + place, is_first, present)
    if HARD:
        tl.store(marks + count + tl.load(order + place, present, 0), is_first, present)


@triton.jit(do_not_specialize=["count"])
def write_starts(
    ranks: tl.tensor, starts: tl.tensor, tallies: tl.tensor, count: int, BLOCK: tl.constexpr
) -> None:
    """Where each voxel starts among the sorted points, and where the last one ends."""
    place = _items(BLOCK)
    present = place < count
    rank = tl.load(ranks + place, present, 0)
    is_first = present & (rank != tl.load(ranks + place - 1, present & (place > 0), 0))
    tl.store(starts + rank - 1, place.to(tl.int32), is_first)
    is_last = place == count - 1
    tl.store(starts + rank, (place + 1).to(tl.int32), is_last)
    tl.store(tallies + VOXELS + place * 0, rank.to(tl.int32), is_last)


@triton.jit(do_not_specialize=["count", "max_points", "max_voxels"])
def assign_rows(
    order: tl.tensor,
    ranks: tl.tensor,
    starts: tl.tensor,
    point_rows: tl.tensor,
    row_starts: tl.tensor,
    row_counts: tl.tensor,
    tallies: tl.tensor,
    count: int,
    max_points: int,
    max_voxels: int,
    HARD: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Gives each input point its row or -1, and each row its kept points as a run of the sorted ones."""
    place = _items(BLOCK)
    present = place < count
    voxel = tl.load(ranks + place, present, 0) - 1
    inside = voxel >= 0
    start = tl.load(starts + voxel, inside, 0)
    size = tl.minimum(tl.load(starts + voxel + 1, inside, 0) - start, max_points)
    row = voxel
    if HARD:  # rows go by first appearance
        first = tl.load(order + start, inside, 0)
        row = tl.load(ranks + count + first, inside, 0) - tl.load(ranks + count - 1) - 1
    offered = inside & (row < max_voxels)
    kept = offered & (place - start < size)
    tl.store(point_rows + tl.load(order + place, present, 0), tl.where(kept, row, -1).to(tl.int32), present)
    is_first = offered & (place == start)
    tl.store(row_starts + row, start, is_first)
    tl.store(row_counts + row, size, is_first)
    tl.atomic_add(tallies + OFFERED, tl.sum(offered.to(tl.int32)), sem="relaxed")
    tl.atomic_add(tallies + KEPT, tl.sum(kept.to(tl.int32)), sem="relaxed")
    tl.atomic_max(tallies + MOST_POINTS, tl.max(tl.where(is_first, size, 0)), sem="relaxed")


@triton.jit(do_not_specialize=["count"])
def write_rows(
    keys: tl.tensor,
    row_starts: tl.tensor,
    row_counts: tl.tensor,
    integers: tl.tensor,
    coords: tl.tensor,
    counts: tl.tensor,
    count: int,
    COLUMNS: tl.constexpr,
    XYZ: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """The result's `coords` and `counts`. Of four `COLUMNS`, the first is the cloud of a batch."""
    row = _items(BLOCK)
    present = row < count
    key = tl.load(keys + tl.load(row_starts + row, present, 0), present, 0)
    width = tl.load(integers + 3).to(key.dtype)
    depth = tl.load(integers + 4).to(key.dtype)
    line = key // width
    z = line // depth
    y, x = line - z * depth, key - line * width
    if COLUMNS == 4:
        height = tl.load(integers + 5).to(key.dtype)
        tl.store(coords + row * 4, (z // height).to(tl.int32), present)
        z = z % height
    cell = coords + row * COLUMNS + (COLUMNS - 3)
    tl.store(cell + 2 * XYZ, z.to(tl.int32), present)
    tl.store(cell + 1, y.to(tl.int32), present)
    tl.store(cell + 2 - 2 * XYZ, x.to(tl.int32), present)
    tl.store(counts + row, tl.load(row_counts + row, present, 0), present)


@triton.jit
def _tile(channels: int, BLOCK: tl.constexpr, WIDTH: tl.constexpr) -> tuple:
    """This program's items as a column, and its channels as a row."""
    tiles = (channels + WIDTH - 1) // WIDTH
    item = (tl.program_id(0) // tiles).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    return item, (tl.program_id(0) % tiles).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)[None, :]


@triton.jit(do_not_specialize=["table", "order", "skipped", "max_points", "count"])
def copy_points(
    table: tl.tensor,
    order: tl.tensor,
    point_rows: tl.tensor,
    row_starts: tl.tensor,
    row_ends: tl.tensor,
    copied: tl.tensor,
    stride: int,
    skipped: int,
    max_points: int,
    PADDED: tl.constexpr,
    count: int,
    channels: int,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Copies the kept points row after row: `max_points` apart if `PADDED`, and else up to their `row_ends`.

    The first `skipped` of the sorted points have no cell, and `count` follow them.
    """
    item, channel = _tile(channels, BLOCK, WIDTH)
    place = item + skipped
    point = tl.load(order + place, item < count, 0)
    row = tl.load(point_rows + point, item < count, -1).to(tl.int64)
    first = row * max_points if PADDED else tl.load(row_ends + row - 1, row > 0, 0)
    target = first + place - tl.load(row_starts + row, row >= 0, 0)
    wanted = (row >= 0) & (channel < channels)
    tl.store(
        copied + target * channels + channel, tl.load(table + point * stride + channel, wanted, 0.0), wanted
    )


@triton.jit
def _feature_bits(total: tl.tensor, size: tl.tensor, REDUCE: tl.constexpr) -> tl.tensor:
    if REDUCE == "mean":
        total = _divide(total, tl.maximum(size, 1).to(total.dtype))
    # A compiler may swap one NaN for another among floats, so the quiet NaN is chosen among integers.
    if total.dtype == tl.float32:
        bits = tl.where(total != total, 0x7FC00000, total.to(tl.int32, bitcast=True))
    else:
        bits = tl.where(total != total, 0x7FF8000000000000, total.to(tl.int64, bitcast=True))
    return bits


@triton.jit(do_not_specialize=["table", "order", "starts", "count"])
def fold_groups(
    table: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    counts: tl.tensor,
    reduced: tl.tensor,
    winners: tl.tensor,
    stride: int,
    REDUCE: tl.constexpr,
    count: int,
    channels: int,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Gathers and reduces in one pass, with a lane for each group and channel. Half floats become float32.

    Unless `winners` is None, it gets the first point that has each maximum or minimum.
    """
    group, channel = _tile(channels, BLOCK, WIDTH)
    start = tl.load(starts + group, group < count, 0).to(tl.int64)
    size = tl.load(counts + group, group < count, 0).to(tl.int32)
    wanted = (group < count) & (channel < channels)
    if REDUCE == "first" or REDUCE == "last":
        point = tl.load(order + (start if REDUCE == "first" else start + size - 1), group < count, 0)
        total = tl.load(table + point * stride + channel, wanted, 0.0)
    else:
        total = tl.zeros((BLOCK, WIDTH), tl.float64 if table.dtype.element_ty == tl.float64 else tl.float32)
        if winners is not None:  # the first point wins even if it only equals the starting value
            winner = tl.load(order + start, group < count, 0).to(tl.int32) + tl.zeros(
                (BLOCK, WIDTH), tl.int32
            )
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
                value = value.to(total.dtype)
                if REDUCE == "max" or REDUCE == "min":
                    beyond = value > total if REDUCE == "max" else value < total
                    wins = going & (beyond | ((value != value) & (total == total)))
                    total = tl.where(wins, value, total)
                    if winners is not None:
                        winner = tl.where(wins, point.to(tl.int32), winner)
                else:
                    total = tl.where(going, total * value if REDUCE == "prod" else total + value, total)
            done += UNROLL
        if winners is not None:
            tl.store(winners + group * channels + channel, winner, wanted)
    tl.store(reduced + group * channels + channel, _feature_bits(total, size, REDUCE), wanted)


@triton.jit(do_not_specialize=["count"])
def finish_groups(
    folded: tl.tensor,
    counts: tl.tensor,
    reduced: tl.tensor,
    REDUCE: tl.constexpr,
    count: int,
    channels: int,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """As `folding.finish`, in one launch."""
    group, channel = _tile(channels, BLOCK, WIDTH)
    wanted = (group < count) & (channel < channels)
    total = tl.load(folded + group * channels + channel, wanted, 0.0)
    if REDUCE == "sum" or REDUCE == "mean":
        total += 0.0  # a voxel's sum starts from +0.0
    size = tl.load(counts + group, group < count, 0)
    tl.store(reduced + group * channels + channel, _feature_bits(total, size, REDUCE), wanted)


@triton.jit(do_not_specialize=["table", "winners", "point_rows", "count"])
def copy_to_points(
    table: tl.tensor,
    winners: tl.tensor,
    point_rows: tl.tensor,
    fill: tl.tensor,
    copies: tl.tensor,
    stride: int,
    count: int,
    channels: int,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Gives each point its row of the table, or only the values that it has won. The others are `fill`."""
    point, channel = _tile(channels, BLOCK, WIDTH)
    row = tl.load(point_rows + point, point < count, -1).to(tl.int64)
    wanted = (row >= 0) & (channel < channels)
    if winners is not None:
        wanted = wanted & (tl.load(winners + row * channels + channel, wanted, -1) == point)
    value = tl.where(wanted, tl.load(table + row * stride + channel, wanted, 0), tl.load(fill))
    tl.store(copies + point * channels + channel, value, (point < count) & (channel < channels))
