"""The cores and memory that this process may really use, container limits included."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import os
import sys
from collections.abc import Iterator

from voxcli.errors import DataError

# Smaller allocations are not checked against free memory, since the check would cost more than they do.
_ALWAYS_FITS = 64 << 20
_KEPT_BLOCK = 12 << 20

_LIMIT: contextvars.ContextVar[int | None] = contextvars.ContextVar("memory_limit", default=None)
_IMPORTED_IN = os.getpid()
_FORKED_WITHOUT_EXEC = 0x40  # among Linux's flags of a process


def _words(path: str) -> list[str]:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read().split()
    except OSError:
        return []


def _cgroup_folders(controller: str) -> list[str]:
    """This process's control group and its parents, in both cgroup layouts; any of them may set a limit."""
    folders = []
    for line in _words("/proc/self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            root = f"/sys/fs/cgroup/{controller}" if controllers else "/sys/fs/cgroup"
            parts = group.rstrip("/").split("/")
            folders += [root + "/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
    return folders


@functools.cache
def _cpu_quota() -> float:
    quotas = [math.inf]
    for folder in _cgroup_folders("cpu"):
        version_1 = _words(f"{folder}/cpu.cfs_quota_us") + _words(f"{folder}/cpu.cfs_period_us")
        words = _words(f"{folder}/cpu.max") or version_1
        if len(words) == 2 and words[0].isdigit():
            quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas)


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(cores, _cpu_quota()))


def describe_machine() -> dict[str, str | int]:
    """For reports that are passed on, so nothing in it names the host or the user."""
    import platform

    processor = None
    with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="ascii", errors="replace") as lines:
        processor = next((line.partition(":")[2] for line in lines if line.startswith("model name")), None)
    return {
        "processor": " ".join((processor or platform.processor() or platform.machine()).split()),
        "cores": available_cores(),
        "system": f"{platform.system()} {platform.machine()}",
    }


def is_forked() -> bool:
    """Whether this process was forked, in which case the thread pools that it inherited have no threads."""
    if os.getpid() != _IMPORTED_IN:
        return True
    after_name = " ".join(_words("/proc/self/stat")).rpartition(")")[2].split()
    return len(after_name) > 6 and bool(int(after_name[6]) & _FORKED_WITHOUT_EXEC)


def _entry(path: str, name: str) -> int | None:
    words = _words(path)
    return int(words[words.index(name) + 1]) if name in words else None


def available_memory() -> int | None:
    """Bytes that can still be allocated without swapping, or None where the system does not say."""
    free = _entry("/proc/meminfo", "MemAvailable:")
    if free is None:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else None
    limits = [free * 1024]
    for folder in _cgroup_folders("memory"):
        words = _words(f"{folder}/memory.max") or _words(f"{folder}/memory.limit_in_bytes")
        if words and words[0].isdigit():
            stat = f"{folder}/memory.stat"
            limits.append(int(words[0]) - (_entry(stat, "anon") or _entry(stat, "total_rss") or 0))
    return max(0, min(limits))


@contextlib.contextmanager
def limited(limit: int | None) -> Iterator[None]:
    """Within the block, `require_memory` also refuses what would take the process past `limit`."""
    # A fifth of the remaining memory is reserved for small arrays, which are not checked.
    token = _LIMIT.set(None if limit is None else limit - (limit - resident_memory()) // 5)
    try:
        yield
    finally:
        _LIMIT.reset(token)


def is_limited() -> bool:
    return _LIMIT.get() is not None


def require_memory(size: int, what: str, fix: str) -> None:
    """Refuse an allocation of `size` bytes that cannot fit, before it is attempted."""
    if (limit := _LIMIT.get()) is not None and size > (left := max(0, limit - resident_memory())):
        raise DataError(
            f"{what} would take {format_bytes(size)}, and --memory-limit leaves {format_bytes(left)}; "
            f"raise the limit, or {fix}"
        )
    if size > _ALWAYS_FITS and (free := available_memory()) is not None and size > free:
        raise DataError(f"{what} would take {format_bytes(size)}, and {format_bytes(free)} is free; {fix}")


def reuse_freed_memory() -> None:
    """For work on one scan after another, which then gets the last one's pages and not fresh ones.

    glibc keeps free memory up to twice the largest block freed so far, so this frees a large one.
    """
    bytes(_KEPT_BLOCK)


def resident_memory() -> int:
    """The memory this process holds now, or its peak where the system says no more."""
    held = _entry("/proc/self/status", "VmRSS:")
    return peak_memory() or 0 if held is None else held * 1024


def share_of_memory(workers: int | None) -> int | None:
    """One worker's share of the available memory. With None, there is a worker for each core."""
    free = available_memory()
    return None if free is None else free // (workers or available_cores())


def peak_memory() -> int | None:
    """The most resident memory this process has held, in bytes."""
    # getrusage's figure starts at the parent's on Linux, so it is only the second choice.
    if (peak := _entry("/proc/self/status", "VmHWM:")) is not None:
        return peak * 1024
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:,.1f} PiB"
