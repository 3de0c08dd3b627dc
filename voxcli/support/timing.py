"""Stage timings."""

from time import perf_counter


class Timer:
    """A stopwatch whose laps leave no gaps, so the stages add up to the total."""

    def __init__(self) -> None:
        self._stages: dict[str, float] = {}
        self._last = perf_counter()

    def lap(self, stage: str) -> None:
        """Charge the time since the previous lap to `stage`."""
        now = perf_counter()
        self._stages[stage] = self._stages.get(stage, 0.0) + now - self._last
        self._last = now

    def seconds(self) -> dict[str, float]:
        return {**self._stages, "total": sum(self._stages.values())}
