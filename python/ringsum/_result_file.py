"""Results that are in a NeXus output."""

import functools
import math
import os
import pathlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ringsum import _core
from ringsum._errors import FrameWarning, InputError, RunError, warn
from ringsum._keywords import Path, absolute
from ringsum._result import Result, Status, as_map

ARRAYS = {
    "intensity": "data/I",
    "sigma": "data/I_errors",
    "intensity_1d": "azint1d/data/I",
    "sigma_1d": "azint1d/data/I_errors",
}

# Arrays up to this size are read at once, so that they outlive their file.
SMALL_BYTES = 4 << 20


class ResultFile:
    def __init__(self, path: Path) -> None:
        self.path = absolute(path)
        if self.texts("reduction/program") != ["ringsum"]:
            raise InputError(f"{self.path} is not an output of ringsum")
        self._stamp = self._current_stamp()

    def _current_stamp(self) -> tuple[int, int]:
        status = os.stat(self.path)
        return status.st_ino, status.st_mtime_ns

    def shape(self, name: str) -> list[int] | None:
        return _core.dataset_shape(self.path, f"/entry/{name}")

    def texts(self, name: str) -> list[str]:
        return _core.dataset_texts(self.path, f"/entry/{name}")

    def numbers(self, name: str, dtype: DTypeLike = np.float64, rows: range | None = None) -> Any:
        """None if there is no such dataset."""
        if (shape := self.shape(name)) is None:
            return None
        values = np.empty(shape if rows is None else [len(rows), *shape[1:]], dtype)
        first, step = (0, 1) if rows is None else (rows.start, rows.step)
        if values.size > 0:
            _core.read_rows(self.path, f"/entry/{name}", first, step, values)
        return values

    def setting(self, name: str) -> Any:
        values = self.numbers(f"reduction/input/{name}")
        return None if values is None else values.tolist()

    def results(self, name: str, rows: range, map_shape: tuple[int, int] | None) -> np.ndarray:
        values = self.numbers(name, np.float32, rows)
        return values if map_shape is None else as_map(values, map_shape, self.is_snake())

    def results_later(self, name: str, rows: range, map_shape: tuple[int, int] | None) -> Any:
        if not os.path.exists(self.path) or self._current_stamp() != self._stamp:
            raise RunError(f"{self.path} has changed since this result was made; read it again")
        return self.results(name, rows, map_shape)

    def is_snake(self) -> bool:
        return self.shape("map/I_as_scanned") is not None


def _frames_of(rows: range, frames: int, frames_per_row: int) -> np.ndarray:
    first_frames = np.arange(rows.start, rows.stop, rows.step) * frames_per_row
    taken = np.add.outer(first_frames, np.arange(min(frames_per_row, frames))).ravel()
    return taken[taken < frames]


def load(path: Path, rows: slice | None = None, lazily: bool = False) -> Result:
    file = ResultFile(path)
    stored = file.shape("data/I")
    status = file.numbers("frames/status", np.uint8)
    if stored is None or status is None:
        raise InputError(f"{file.path} is incomplete: it lacks data/I or frames/status")
    taken = range(stored[0]) if rows is None else range(stored[0])[rows]
    if not isinstance(taken, range) or taken.step < 1:
        raise InputError("`rows` must be a slice with a positive step")
    frames = _frames_of(taken, len(status), int(file.setting("sum")))
    status, invalid_pixels = status[frames], file.numbers("frames/invalid_pixels", np.int32)[frames]

    map_shape = None
    if rows is None and (sizes := file.setting("map")) is not None:
        map_shape = int(sizes[0]), int(sizes[1])
        if len(frames) == len(taken):
            status = as_map(status, map_shape, file.is_snake())
            invalid_pixels = as_map(invalid_pixels, map_shape, file.is_snake())

    arrays: dict[str, Any] = {"invalid_pixels": invalid_pixels}
    is_large = 4 * math.prod(stored) > SMALL_BYTES
    for key, name in ARRAYS.items():
        if file.shape(name) is None:
            continue
        if lazily and is_large:
            arrays[key] = functools.partial(
                file.results_later, name, rows=taken, map_shape=map_shape
            )
        else:
            arrays[key] = file.results(name, taken, map_shape)

    angstroms = float(file.numbers("instrument/monochromator/wavelength"))
    return Result(
        radial=file.numbers("data/radial_axis"),
        azimuthal=file.numbers("data/azimuthal_axis"),
        unit=file.texts("reduction/input/unit")[0],
        wavelength=None if math.isnan(angstroms) else angstroms / 1e10,
        status=status,
        map_shape=map_shape,
        path=pathlib.Path(file.path),
        _arrays=arrays,
    )


def read(path: Path, rows: slice | None = None) -> Result:
    """Loads a NeXus output, or a slice of its rows. Warns if any of them was not integrated."""
    result = load(path, rows)
    codes, counts = np.unique(result.status[result.status != 0], return_counts=True)
    for code, count in zip(codes, counts, strict=True):
        result.failures.append(f"{count} {Status(code).name.lower().replace('_', ' ')}")
    if result.failures:
        warn(
            f"{result.path} has frames without a result: {', '.join(result.failures)}", FrameWarning
        )
    return result
