"""The rows of a result, in memory or in a file, read only as far as a picture needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ringsum import InputError, Result

BLOCK_VALUES = 1 << 22


@dataclass
class Signal:
    """Arrays or h5py datasets, of (rows, bins) or (rows, sectors, bins)."""

    intensity: Any
    sigma: Any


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
            block = intensity[first : first + span : step, ..., bins]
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
    source = patterns or cakes
    assert source is not None
    flat = source.intensity.reshape(len(source.intensity), -1)
    lost = np.isnan(flat[:, flat.shape[1] // 2])
    lost[lost] = np.isnan(flat[lost]).all(axis=1)
    leading = result.intensity.shape[: -1 if cakes is None else -2]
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


@contextmanager
def rows_in_file(path: Path) -> Iterator[Rows]:
    import h5py
    import hdf5plugin  # noqa: F401  (reads compressed cakes)

    try:
        # With no chunk cache libhdf5 reads only the bytes asked for, not the chunks around them.
        file = h5py.File(path, "r", locking=False, rdcc_nbytes=0)
    except OSError as error:
        raise InputError(f"{path} cannot be opened as HDF5: {error}") from error
    with file:
        needed = ("data/I", "data/radial_axis", "frames/status", "reduction/input/snake")
        if not all(f"entry/{name}" in file for name in needed):
            raise InputError(f"{path} is not a result of `ringsum integrate`")
        entry, options = file["entry"], file["entry/reduction/input"]

        def signal(group: str) -> Signal | None:
            if group not in entry:
                return None
            return Signal(entry[group]["I"], entry[group].get("I_errors"))

        radial = entry["data/radial_axis"]
        azimuthal = entry.get("data/azimuthal_axis")
        status = entry.get("rows/status", entry["frames/status"])[()]
        yield Rows(
            patterns=signal("data" if azimuthal is None else "azint1d/data"),
            cakes=None if azimuthal is None else signal("data"),
            radial=radial[()],
            azimuthal=None if azimuthal is None else azimuthal[()],
            radial_name=radial.attrs["long_name"],
            radial_units=radial.attrs["units"],
            lost=status != 0,
            status=status,
            # Not from the map's own dataset, which takes seconds to open if it is a large snake.
            map_shape=tuple(options["map"][()].tolist()) if "map" in options else None,
            snake=bool(options["snake"][()]),
        )
