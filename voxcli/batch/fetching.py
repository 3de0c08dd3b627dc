"""In a worker: bringing a sample's files to this machine, and keeping a window's scans for the next one."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator

from voxcli.batch import storage
from voxcli.cloud import Cloud
from voxcli.settings import Settings
from voxcli.sources.reading import Kept
from voxcli.sources.sample import Sample

# This process's latest window: each scan as it was read, with a stamp of its file and of how it was read.
_LATEST_WINDOW: dict[str, tuple[object, Cloud]] = {}


@contextlib.contextmanager
def local_sample(sample: Sample) -> Iterator[Sample]:
    """The sample with temporary copies in the place of any remote files."""
    with contextlib.ExitStack() as copies:
        if storage.is_url(sample.scans[0].path):
            local = functools.cache(lambda path: path and copies.enter_context(storage.local_copy(path)))
            scans, witnesses = (
                tuple(scan._replace(path=local(scan.path), labels=local(scan.labels)) for scan in group)
                for group in (sample.scans, sample.witnesses)
            )
            sample = sample._replace(scans=scans, witnesses=witnesses)
        yield sample


@contextlib.contextmanager
def kept_scans(sample: Sample, settings: Settings) -> Iterator[Kept | None]:
    """Those of a window's scans that the window before it has read. Under a memory limit, none is kept."""
    if not sample.is_window or settings.memory_limit is not None:
        yield None
        return
    stamps = {
        scan.name: (settings.reading, settings.request.topic, storage.stamp(scan.path))
        for scan in sample.scans
    }
    kept = {name: cloud for name, (stamp, cloud) in list(_LATEST_WINDOW.items()) if stamps.get(name) == stamp}
    _LATEST_WINDOW.clear()
    try:
        yield kept
    finally:
        _LATEST_WINDOW.update({name: (stamps[name], cloud) for name, cloud in kept.items()})
