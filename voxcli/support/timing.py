"""Stage timings, and progress."""

from collections.abc import Callable, Mapping
from time import perf_counter

# Is told the name of the current step, and how many of how many items it has done.
Progress = Callable[[str, int, int], None]


def work_seconds(seconds: Mapping[str, float]) -> dict[str, float]:
    """The stages of the job itself, to which shares and rates refer."""
    return {stage: spent for stage, spent in seconds.items() if stage not in ("startup", "preview", "total")}


class Timer:
    """A stopwatch whose laps leave no gaps, so the stages add up to the total."""

    is_read = True  # if not, no device needs to be waited for before a lap

    def __init__(self, started: float | None = None) -> None:
        """`started` is a `perf_counter` from which the first lap counts; by default, now."""
        self._stages: dict[str, float] = {}
        self._last = perf_counter() if started is None else started
        self.ran_in: dict[str, list[str]] = {}  # by step, for a backend that has more than one place for it

    def lap(self, stage: str) -> None:
        """Charge the time since the previous lap to `stage`."""
        now = perf_counter()
        self._stages[stage] = self._stages.get(stage, 0.0) + now - self._last
        self._last = now

    def lap_part(self, stage: str, seconds: float) -> None:
        """Charge `seconds` of the running lap to `stage`. The next `lap` gets the rest."""
        self._stages[stage] = self._stages.get(stage, 0.0) + seconds
        self._last += seconds

    def note(self, step: str, place: str) -> None:
        if place not in (places := self.ran_in.setdefault(step, [])):
            places.append(place)

    def seconds(self) -> dict[str, float]:
        return {**self._stages, "total": sum(self._stages.values())}


class _NoTimer(Timer):
    is_read = False

    def lap(self, stage: str) -> None: ...

    def lap_part(self, stage: str, seconds: float) -> None: ...

    def note(self, step: str, place: str) -> None: ...


# For work that no report times.
UNTIMED: Timer = _NoTimer()
