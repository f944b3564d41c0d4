"""Results that are in a NeXus output."""

import functools
import math
import os
import pathlib
import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ringsum import _core
from ringsum._errors import FrameWarning, InputError, RunError, warn
from ringsum._keywords import Path, absolute
from ringsum._result import Result, Status, as_map, count_flagged

ARRAYS = {
    "intensity": "data/I",
    "sigma": "data/I_errors",
    "intensity_1d": "azint1d/data/I",
    "sigma_1d": "azint1d/data/I_errors",
}
COUNTS = ("invalid_pixels", "overloads")

# For a file that is replaced or resized just as it is read.
RETRY_SECONDS = (0.01, 0.05, 0.2, 0.5)

# Arrays up to this size are read at once, so that they outlive their file.
SMALL_BYTES = 4 << 20


def _stamp_of(path: Path) -> tuple[int, int]:
    """The file's inode and the time of its last change."""
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0
    return status.st_ino, status.st_mtime_ns


class StoredRows(NamedTuple):
    """A dataset of results, of which `read` loads only a part."""

    path: str
    name: str
    shape: tuple[int, ...]

    def read(self, rows: range, bins: slice = slice(None)) -> np.ndarray:
        taken = range(self.shape[-1])[bins]
        values = np.empty((len(rows), *self.shape[1:-1], len(taken)), np.float32)
        if values.size > 0:
            _core.read_rows(self.path, self.name, rows.start, rows.step, taken.start, values)
        return values


class ResultFile:
    def __init__(self, path: Path) -> None:
        self.path = absolute(path)
        if self.texts("reduction/program") != ["ringsum"]:
            raise InputError(f"{self.path} is not an output of ringsum")
        self._stamp = _stamp_of(self.path)

    def shape(self, name: str) -> list[int] | None:
        return _core.dataset_shape(self.path, f"/entry/{name}")

    def texts(self, name: str) -> list[str]:
        return _core.dataset_texts(self.path, f"/entry/{name}")

    def numbers(self, name: str, dtype: DTypeLike = np.float64) -> Any:
        """None if there is no such dataset."""
        if (shape := self.shape(name)) is None:
            return None
        values = np.empty(shape, dtype)
        if values.size > 0:
            _core.read_rows(self.path, f"/entry/{name}", 0, 1, 0, values)
        return values

    def rows(self, name: str) -> StoredRows | None:
        shape = self.shape(name)
        return None if shape is None else StoredRows(self.path, f"/entry/{name}", tuple(shape))

    def setting(self, name: str) -> Any:
        values = self.numbers(f"reduction/input/{name}")
        return None if values is None else values.tolist()

    def results(self, name: str, rows: range, map_shape: tuple[int, int] | None) -> np.ndarray:
        stored = self.rows(name)
        assert stored is not None
        values = stored.read(rows)
        return values if map_shape is None else as_map(values, map_shape, self.is_snake())

    def results_later(self, name: str, rows: range, map_shape: tuple[int, int] | None) -> Any:
        if _stamp_of(self.path) != self._stamp:
            raise RunError(f"{self.path} has changed since this result was made; read it again")
        return self.results(name, rows, map_shape)

    def is_snake(self) -> bool:
        return "I_as_scanned" in _core.group_members(self.path, "/entry/map")

    def map_shape(self) -> tuple[int, int] | None:
        """Not from the map's own dataset, which takes seconds to open if it is a large snake."""
        sizes = self.setting("map")
        return None if sizes is None else (int(sizes[0]), int(sizes[1]))

    def unit(self) -> str:
        return self.texts("reduction/input/unit")[0]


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
    per_frame = {"status": status[frames]}
    for name in COUNTS:
        if (counts := file.numbers(f"frames/{name}", np.int32)) is not None:
            per_frame[name] = counts[frames]
    # The statuses were read first, so a row that they call done is whole. Others may be half so.
    first_frames = np.arange(len(taken)) * int(file.setting("sum"))
    unfinished = np.logical_or.reduceat(per_frame["status"] == Status.NOT_YET_DONE, first_frames)

    map_shape = file.map_shape() if rows is None else None
    if map_shape is not None:
        snake = file.is_snake()
        unfinished = as_map(unfinished, map_shape, snake)
        if len(frames) == len(taken):
            per_frame = {key: as_map(values, map_shape, snake) for key, values in per_frame.items()}

    status = per_frame.pop("status")
    arrays: dict[str, Any] = per_frame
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
            arrays[key][unfinished] = np.nan

    angstroms = float(file.numbers("instrument/monochromator/wavelength"))
    return Result(
        radial=file.numbers("data/radial_axis"),
        azimuthal=file.numbers("data/azimuthal_axis"),
        unit=file.unit(),
        wavelength=None if math.isnan(angstroms) else angstroms / 1e10,
        status=status,
        map_shape=map_shape,
        path=pathlib.Path(file.path),
        _arrays=arrays,
    )


def _load_steadily(path: Path, rows: slice | None) -> Result:
    """Each dataset is opened by the file's name, so all must have come from one file."""
    for pause in RETRY_SECONDS:
        before = _stamp_of(path)
        try:
            result = load(path, rows)
            if _stamp_of(path)[0] == before[0]:
                return result
        except (InputError, IndexError, ValueError):
            if _stamp_of(path) == before:
                raise
        time.sleep(pause)
    raise RunError(f"{os.fsdecode(path)} changed each time that it was read")


def read(path: Path, rows: slice | None = None) -> Result:
    """Loads a NeXus output, or a slice of its rows. Warns if any of them was not integrated.

    The output may still be growing: the rows that are not yet done are NaN.
    """
    result = _load_steadily(path, rows)
    result.failures = count_flagged(result.status)
    if result.failures:
        warn(
            f"{result.path} has frames without a result: {', '.join(result.failures)}", FrameWarning
        )
    return result
