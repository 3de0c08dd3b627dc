import collections

import pytest

from voxcli.io.las import reader


@pytest.fixture
def decodes(cli, monkeypatch):
    """How often each file is decoded. A batch then runs in this process."""
    from concurrent.futures import ThreadPoolExecutor

    from voxcli.batch import run

    class OneThread(ThreadPoolExecutor):
        deaths, capacity, shares_workers = (), lambda _: 1, lambda _: False
        close = ThreadPoolExecutor.shutdown

        def __init__(self, workers, may_fork):
            super().__init__(1)

    counts, chunks = collections.Counter(), reader.chunks

    def counting(source, *arguments):
        counts[source.name.rpartition("/")[2]] += 1
        return chunks(source, *arguments)

    monkeypatch.setattr(run, "LocalPool", OneThread)
    monkeypatch.setattr(reader, "chunks", counting)
    return counts
