"""In a worker: bringing a sample's files to this machine, and keeping a window's scans for the next one."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import IO

from voxcli.batch import storage
from voxcli.cloud import Cloud
from voxcli.settings.values import Settings
from voxcli.sources.reading import Kept
from voxcli.sources.sample import Sample

_BLOCK_BYTES = 2 << 20
# This process's latest window: each scan as it was read, with a stamp of its file and of how it was read.
_LATEST_WINDOW: dict[str, tuple[object, Cloud]] = {}


@contextlib.contextmanager
def fetched(sample: Sample, settings: Settings) -> Iterator[tuple[Sample, Settings]]:
    """The same, but read from temporary copies of any remote files. Those keep their names in messages."""
    if not storage.is_url(sample.scans[0].path):
        yield sample, settings
        return
    with contextlib.ExitStack() as copies:
        local = functools.cache(lambda url: copies.enter_context(storage.local_copy(url)))
        urls = {scan.path for scan in (*sample.scans, *sample.nearby_scans)}
        files: dict[str, IO[bytes]] = {url: copies.enter_context(open(local(url), "rb")) for url in urls}
        for tile in sample.scans[0].tiles.tiles if sample.scans[0].tiles else ():
            if tile.path not in files:  # a neighbour, of which the header may be all that is read
                files[tile.path] = copies.enter_context(storage.opened(tile.path, _BLOCK_BYTES))
        scans = tuple(scan._replace(label_copy=scan.labels and local(scan.labels)) for scan in sample.scans)
        reading = dataclasses.replace(settings.reading, copies=files)
        yield sample._replace(scans=scans), dataclasses.replace(settings, reading=reading)


@contextlib.contextmanager
def kept_scans(sample: Sample, settings: Settings) -> Iterator[Kept | None]:
    """Those of a window's scans that the window before it has read. Under a memory limit, none is kept."""
    if not sample.is_window or settings.memory_limit is not None or settings.reading.copies:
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
