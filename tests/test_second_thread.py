import functools
import itertools
import threading
import time

import pytest

from voxcli.support.second_thread import SecondThread


@pytest.mark.parametrize("threads", [1, 2])
def test_work_is_done_in_order_and_no_thread_is_left(threads):
    before, done = threading.active_count(), []
    with SecondThread(threads) as thread:
        for number in range(20):
            thread.start(lambda number=number: done.append((number, threading.current_thread().name)))
            assert len(done) >= number - 1
        assert list(thread.results(functools.partial(abs, -number) for number in range(5))) == [0, 1, 2, 3, 4]
    assert [number for number, _ in done] == list(range(20))
    assert {name == threading.current_thread().name for _, name in done} == {threads == 1}
    assert threading.active_count() == before


def test_results_that_are_given_up_never_overlap_with_the_next_ones():
    busy = threading.Lock()

    def work():
        assert busy.acquire(blocking=False)
        time.sleep(0.01)
        busy.release()

    with SecondThread(2) as thread:
        for wanted in (1, 2, 3, 5):
            assert len(list(itertools.islice(thread.results([work] * 5), wanted))) == wanted


def test_the_callers_own_error_is_not_hidden():
    """A caller that recovers from the work's error would otherwise go on after a failed read."""
    with pytest.raises(EOFError), SecondThread(2) as thread:
        thread.start(lambda: 1 / 0)
        raise EOFError


@pytest.mark.parametrize("later", [0, 5])
def test_an_error_reaches_the_caller(later):
    with pytest.raises(ZeroDivisionError), SecondThread(2) as thread:
        thread.start(lambda: 1 / 0)
        for _ in range(later):
            thread.start(int)
