"""Running work that releases the GIL on several threads. No thread outlives the call, so a fork is safe."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    if min(threads, len(items)) <= 1:
        return list(map(work, items))
    import threading

    waiting, errors = list(enumerate(items))[::-1], np.geterr()
    results: dict[int, Result] = {}
    failures: list[BaseException] = []

    def take_turns() -> None:
        while not failures:
            try:
                place, item = waiting.pop()
            except IndexError:
                return
            try:
                with np.errstate(**errors):
                    results[place] = work(item)
            except BaseException as error:
                failures.append(error)

    others = []
    for _ in range(min(threads, len(items)) - 1):
        try:
            (thread := threading.Thread(target=take_turns)).start()
        except RuntimeError:  # the system has no more to give; those that started do all the work
            break
        others.append(thread)
    take_turns()
    for thread in others:
        thread.join()
    if failures:
        raise failures[0]
    return [results[place] for place in range(len(items))]
