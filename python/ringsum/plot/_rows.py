"""The rows of a result, in the order taken, read only as far as a picture needs."""

import difflib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringsum import InputError, Result
from ringsum._origins import Map
from ringsum._result import PATTERN_OF_CAKE, Axis, Reduction, Unread

BLOCK_VALUES = 1 << 22


class NoSuchRow(InputError):
    """In a file that is being written, it may still come."""


@dataclass
class Signal:
    """One reduction."""

    reduction: Reduction
    points: np.ndarray | None  # where each row is in arrays that are laid out as a map, or -1

    @property
    def has_errors(self) -> bool:
        return self.reduction.arrays["sigma"] is not None

    @property
    def second(self) -> Axis | None:
        return self.reduction.axes[0] if len(self.reduction.axes) > 1 else None

    @property
    def has_separate_patterns(self) -> bool:
        return self.second is not None and self.second.edges is None

    def read(self, rows: range, bins: slice, name: str = "intensity") -> np.ndarray:
        array = self.reduction.arrays[name]
        if isinstance(array, Unread):
            return array.read(rows, bins)
        assert array is not None
        table, part = (
            array.reshape(-1, *self.reduction.shape),
            slice(rows.start, rows.stop, rows.step),
        )
        if self.points is None:
            return table[part, ..., bins]
        values = table[self.points[part], ..., bins]
        values[self.points[part] < 0] = np.nan
        return values

    def row(self, index: int, bins: slice, name: str = "intensity") -> np.ndarray:
        return self.read(range(index, index + 1), bins, name)[0]


class Rows:
    def __init__(self, result: Result, reduction: str | None = None, latest: bool = False) -> None:
        self.latest = latest  # whether a picture of one row shows the last, not the first
        if reduction is not None:
            if reduction not in result.reductions:
                known = ", ".join(result.reductions) or "none"
                raise InputError(f"there is no reduction '{reduction}': the result has {known}")
            result = result.reductions[reduction]
        result = result._on_host()
        self._origins = origins = result._origins
        self.map, points = origins.map, None
        if self.map is not None:
            points = np.full(len(origins.status), -1)
            points[self.map.rows[self.map.rows >= 0]] = np.flatnonzero(self.map.rows >= 0)
        elif len(origins.leading) == 2:
            self.map = Map.by_sizes(origins.leading)
        self.signal = self._patterns = Signal(result._own, points)
        if PATTERN_OF_CAKE in result.reductions:
            self._patterns = Signal(result._reductions[PATTERN_OF_CAKE], points)
        self.signal.read(range(0), slice(0))  # raises if the rows cannot be had
        if not len(origins.status):
            raise NoSuchRow("the result has no rows")
        self.axis = result.axes[-1]
        self.status = origins.status
        self.lost = self.status != 0

    def __len__(self) -> int:
        return len(self.status)

    def patterns(self, sector: int | None) -> Signal:
        """What patterns are made from. `sector` is a place on the second axis."""
        if sector is None:
            return self._patterns
        count = 0 if self.signal.second is None else len(self.signal.second.centres)
        if not 0 <= sector < count:
            raise InputError(f"there is no sector {sector}: the result has {count}, from 0")
        return self.signal

    def bins_within(self, radial_range: tuple[float, float] | None) -> slice:
        centres = self.axis.centres
        if radial_range is None:
            return slice(0, len(centres))
        low, high = sorted(radial_range)
        inside = np.flatnonzero((centres >= low) & (centres <= high))
        if not inside.size:
            raise InputError(
                f"no bin lies between {low:g} and {high:g}: {self.axis.quantity} runs from "
                f"{centres[0]:g} to {centres[-1]:g} {self.axis.symbol}".rstrip()
            )
        return slice(int(inside[0]), int(inside[-1]) + 1)

    def blocks(self, signal: Signal, step: int, bins: slice) -> Iterator[np.ndarray]:
        """Every `step`th row, a block at a time."""
        values = (bins.stop - bins.start) * math.prod(signal.reduction.shape[:-1])
        span = max(BLOCK_VALUES // values, 1) * step
        for first in range(0, len(self), span):
            yield signal.read(range(first, min(first + span, len(self)), step), bins)

    def values_of(self, name: str) -> tuple[np.ndarray, str]:
        """A motor, a counter, the time, the scan or the point for each row, and its units."""
        origins = self._origins
        if name in origins.motors:
            return origins.motor_values(name), origins.motors[name].units
        own: dict[str, Any] = {
            "time": origins.time,
            "scan": origins.scan_numbers(),
            "point": origins.point,
        }
        if (values := own.get(name)) is None:
            known = [*(key for key in own if own[key] is not None), *origins.motors]
            nearest = difflib.get_close_matches(name, known, n=12, cutoff=0)
            raise InputError(f"the rows have no '{name}': try {', '.join(nearest) or 'none'}")
        if name == "time":
            return values - np.fmin.reduce(values), "s"
        return values, ""


def finite_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """np.nanmean, but quicker, and silent about a slice with nothing in it."""
    finite = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return values.sum(axis, where=finite) / np.count_nonzero(finite, axis)


def one_pattern_each(block: np.ndarray, sector: int | None) -> np.ndarray:
    """Rows with a second axis give one sector, or the mean along that axis."""
    if block.ndim == 2:
        return block
    return finite_mean(block, axis=1) if sector is None else block[:, sector]
