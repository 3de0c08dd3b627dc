"""Lines of numbers that differ in length, as a mesh's faces do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError
from voxcli.io.lines import is_number
from voxcli.support.arrays import runs_of


class NumberLines(NamedTuple):
    values: NDArray[np.float64]
    starts: NDArray[np.int64]  # of each line, among the values
    lengths: NDArray[np.int64]

    @classmethod
    def parse(cls, lines: Sequence[str], what: str) -> NumberLines:
        """No line may be blank. `what` is what each stands for. A comma is a decimal mark."""
        try:
            table = np.loadtxt(lines, ndmin=2, comments=None) if lines else np.empty((0, 0))
            values, lengths = table.ravel(), np.full(len(table), table.shape[1])
        except ValueError:
            words = " ".join(lines).replace(",", ".").split()
            try:
                values = np.array(words, np.float64)
            except ValueError:
                wrong = next((word for word in words if not is_number(word)), "")
                raise DataError(f"a {what} has {wrong[:40]!r} for a number; correct it") from None
            lengths = np.array([len(line.split()) for line in lines])
        return cls(values, np.cumsum(lengths) - lengths, lengths)

    def columns(self, first: Any, count: int, what: str) -> NDArray[np.float64]:
        """`[count, lines]`, from the place `first` on, which may differ from line to line."""
        self._require(first + count, what)
        return self.values[self.starts + first + np.arange(count)[:, None]]

    def lists(self, first: Any, what: str) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The items and the sizes of the lists whose size is at the place `first`."""
        (sizes,) = self.columns(first, 1, what)
        self._require(np.where((sizes >= 0) & (sizes == np.floor(sizes)), first + 1 + sizes, np.inf), what)
        whole = sizes.astype(np.int64)
        return self.values[runs_of(self.starts + first + 1, whole)], whole

    def _require(self, lengths: Any, what: str) -> None:
        if len(short := np.flatnonzero(self.lengths < lengths)):
            start, length = self.starts[short[0]], self.lengths[short[0]]
            shown = " ".join(f"{value:.10g}" for value in self.values[start : start + min(length, 8)])
            raise DataError(
                f"a {what} has too few numbers ({shown}): it is truncated or wrong; export it again"
            )
