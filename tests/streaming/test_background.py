"""Tapes whose files a second thread writes."""

import errno
import threading

import numpy as np
import pytest

from voxcli.errors import OutputError
from voxcli.streaming import background
from voxcli.streaming.background import BackgroundIo
from voxcli.streaming.spill import Spill, SpillArray


@pytest.fixture(autouse=True)
def in_any_room(monkeypatch):
    monkeypatch.setattr(background, "_LEAST_ROOM", 1)


def test_tapes_read_back_what_was_appended():
    random, spill = np.random.default_rng(0), Spill(".", 4000, threads=2)
    arrays, expected = [SpillArray(spill) for _ in range(5)], [[] for _ in range(5)]
    for _ in range(600):
        place, rows = random.integers(5), random.integers(0, 999, random.choice([0, 3, 40, 400]))
        arrays[place].append(rows)
        expected[place] += rows.tolist()
        if random.random() < 0.2:
            assert arrays[place].read().tolist() == expected[place]
        if random.random() < 0.1:
            arrays[place].fetch()
            assert arrays[place].read(0, 2).tolist() == expected[place][:2]
            assert arrays[place].read().tolist() == arrays[place].read().tolist() == expected[place]
            arrays[place].close()
            arrays[place], expected[place] = SpillArray(spill), []
    assert spill.written > 100_000
    spill.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("voxcli")]


def test_waiting_errands_keep_to_their_room():
    queue, gate, done = BackgroundIo(100), threading.Event(), []
    queue.add(lambda: (gate.wait(30), done.append("first")), 30)
    queue.add(lambda: done.append("second"), 20)
    assert done == []
    threading.Timer(0.05, gate.set).start()
    queue.add(lambda: done.append("too large to wait"), 51)
    assert done == ["first", "second", "too large to wait"]
    queue.close()


def test_a_failed_write_is_not_read_as_data(monkeypatch):
    spill = Spill(".", 4000, threads=2)
    array = SpillArray(spill, among=10**6)
    array.append(np.arange(10))
    array.read()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(array._file, "write", full)
    array.append(np.arange(10))
    with pytest.raises(OutputError, match="free some space"):
        array.read(0, 5)
    spill.close()
    assert array._file.closed
