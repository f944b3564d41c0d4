"""The rows of a result, in memory or in a file, read only as far as a picture needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ringsum import InputError, Result, _core
from ringsum._result_file import ResultFile, StoredRows

BLOCK_VALUES = 1 << 22


@dataclass
class Signal:
    """(rows, bins) or (rows, sectors, bins)."""

    intensity: np.ndarray | StoredRows
    sigma: np.ndarray | StoredRows | None


def part(values: np.ndarray | StoredRows, rows: int | range, bins: slice) -> np.ndarray:
    if isinstance(rows, int):
        return part(values, range(rows, rows + 1), bins)[0]
    if isinstance(values, StoredRows):
        return values.read(rows, bins)
    return values[rows.start : rows.stop : rows.step, ..., bins]


@dataclass
class Rows:
    patterns: Signal | None
    cakes: Signal | None
    radial: np.ndarray
    azimuthal: np.ndarray | None
    radial_name: str
    radial_units: str
    lost: np.ndarray  # for each row: it was not integrated
    map_shape: tuple[int, int] | None
    snake: bool = False  # the map's odd lines are stored backwards
    status: np.ndarray | None = None  # for each row, where it is known

    def __len__(self) -> int:
        return len(self.lost)

    @property
    def source(self) -> Signal:
        """What patterns are made from."""
        source = self.patterns or self.cakes
        assert source is not None
        return source

    def bins_within(self, radial_range: tuple[float, float] | None) -> slice:
        if radial_range is None:
            return slice(0, len(self.radial))
        low, high = sorted(radial_range)
        inside = np.flatnonzero((self.radial >= low) & (self.radial <= high))
        if not inside.size:
            raise InputError(
                f"no bin lies between {low:g} and {high:g}: {self.radial_name} runs from "
                f"{self.radial[0]:g} to {self.radial[-1]:g} {self.radial_units}".rstrip()
            )
        return slice(inside[0], inside[-1] + 1)

    def read_patterns(self, step: int, bins: slice) -> Iterator[np.ndarray]:
        """Every `step`th row, a block at a time. Cakes alone give the mean of their sectors."""
        intensity = self.source.intensity
        values = (bins.stop - bins.start) * int(np.prod(intensity.shape[1:-1]))
        span = max(BLOCK_VALUES // values, 1) * step
        for first in range(0, len(self), span):
            block = part(intensity, range(first, min(first + span, len(self)), step), bins)
            yield block if block.ndim == 2 else finite_mean(block, axis=1)


def finite_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """np.nanmean, but quicker, and silent about a slice with nothing in it."""
    finite = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return values.sum(axis, where=finite) / np.count_nonzero(finite, axis)


def rows_in_memory(result: Result) -> Rows:
    def signal(intensity: Any, sigma: Any, rank: int) -> Signal | None:
        if intensity is None:
            return None
        shape = (-1, *intensity.shape[-rank:])
        return Signal(intensity.reshape(shape), None if sigma is None else sigma.reshape(shape))

    if result.azimuthal is None:
        patterns, cakes = signal(result.intensity, result.sigma, 1), None
    else:
        patterns = signal(result.intensity_1d, result.sigma_1d, 1)
        cakes = signal(result.intensity, result.sigma, 2)
    leading = result.intensity.shape[: -1 if cakes is None else -2]
    flat = result.intensity.reshape(math.prod(leading), -1)
    lost = np.isnan(flat[:, flat.shape[1] // 2])
    lost[lost] = np.isnan(flat[lost]).all(axis=1)
    return Rows(
        patterns,
        cakes,
        result.radial,
        result.azimuthal,
        result.radial_name,
        result.radial_units,
        lost,
        (leading[0], leading[1]) if len(leading) == 2 else None,
        status=result.status.ravel() if result.status.size == len(lost) else None,
    )


def rows_in_file(path: Path) -> Rows:
    file = ResultFile(path)

    def signal(group: str) -> Signal | None:
        intensity = file.rows(f"{group}/I")
        return intensity and Signal(intensity, file.rows(f"{group}/I_errors"))

    azimuthal = file.numbers("data/azimuthal_axis")
    status = file.numbers("rows/status" if file.shape("rows/status") else "frames/status", np.uint8)
    return Rows(
        signal("data" if azimuthal is None else "azint1d/data"),
        None if azimuthal is None else signal("data"),
        file.numbers("data/radial_axis"),
        azimuthal,
        *_core.unit_names(file.unit()),
        lost=status != 0,
        map_shape=file.map_shape(),
        snake=file.is_snake(),
        status=status,
    )
