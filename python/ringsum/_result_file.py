"""Results that are in a NeXus output."""

import math
import os
import pathlib
import time
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ringsum import _core
from ringsum._errors import FrameWarning, InputError, RunError, warn
from ringsum._keywords import Path, absolute
from ringsum._origins import Map, MapAxis, Motor, Origins, Scan
from ringsum._result import PATTERN_OF_CAKE, Axis, Reduction, Result, Status, Unread, count_flagged

LATEST_FORMAT = 2

SECOND_AXES = ("azimuthal_axis", "second_axis", "sector", "region")

# For a file that is replaced or resized just as it is read.
RETRY_SECONDS = (0.01, 0.05, 0.2, 0.5)

# Arrays up to this size are read at once, so that they outlive their file.
SMALL_BYTES = 4 << 20


def stamp_of(path: Path) -> tuple[int, int]:
    """The file's inode and the time of its last change."""
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0
    return status.st_ino, status.st_mtime_ns


class Entry:
    """An output's /entry. It is open only briefly, since libhdf5 keeps what it has seen."""

    def __init__(self, path: str) -> None:
        self._file = _core.Hdf5Group(path, "/entry")
        self.shape, self.texts = self._file.shape, self._file.texts
        self.members, self.attribute = self._file.members, self._file.attribute
        self.read_into = self._file.read_into

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def label(self, name: str, attribute: str) -> str:
        return "".join(self.attribute(name, attribute)[:1])

    def numbers(self, name: str, dtype: DTypeLike = np.float64, rows: range | None = None) -> Any:
        """None if there is no such dataset."""
        if (shape := self.shape(name)) is None:
            return None
        values = np.empty(shape if rows is None else [len(rows), *shape[1:]], dtype)
        self.read_into(values, name, *((0, 1) if rows is None else (rows.start, rows.step)), 0)
        return values


@dataclass
class StoredRows(Unread):
    path: str
    name: str
    row_shape: tuple[int, ...]
    rows: range
    origins: Origins
    stamp: tuple[int, int]
    may_grow: bool = False

    def load(self) -> np.ndarray:
        return self.placed(self.read(range(len(self.rows)), slice(None)))

    def placed(self, values: np.ndarray) -> np.ndarray:
        return values if self.origins.map is None else self.origins.map.place_results(values)

    def read(self, rows: range, bins: slice) -> np.ndarray:
        stamp = stamp_of(self.path)
        if stamp[0] != self.stamp[0] or (stamp != self.stamp and not self.may_grow):
            raise RunError(f"{self.path} has changed since this result was made; read it again")
        with Entry(self.path) as entry:
            return self.read_from(entry, rows, bins)

    def read_from(self, entry: Entry, rows: range, bins: slice) -> np.ndarray:
        part = slice(rows.start, rows.stop, rows.step)
        stored, columns = self.rows[part], range(self.row_shape[-1])[bins]
        values = np.empty((len(stored), *self.row_shape[:-1], len(columns)), np.float32)
        entry.read_into(values, self.name, stored.start, stored.step, columns.start)
        # The statuses were read first, so only a row that they call done is surely whole.
        values[self.origins.status[part] == Status.NOT_YET_DONE] = np.nan
        return values


def _axis(entry: Entry, group: str, name: str) -> Axis:
    """Older files state neither an axis's kind nor its unit."""
    path, is_chi = f"{group}/{name}", name == "azimuthal_axis"
    kind, unit = entry.label(path, "kind"), entry.label(path, "unit_name")
    if not kind:
        kind = "azimuthal" if is_chi else "radial"
        unit = "chi_deg" if is_chi else entry.texts("reduction/input/unit")[0]
    quantity = "chi" if is_chi else entry.label(path, "long_name")
    sectors = entry.numbers(f"{group}/sector_ranges") if kind == "sector" else None
    values = entry.numbers(path), entry.numbers(f"{path}_edges"), sectors
    return Axis(kind, unit, quantity, entry.label(path, "units"), *values)


def _groups(entry: Entry) -> dict[str, str]:
    """Of each reduction."""
    names = entry.attribute(".", "subentries")
    if not names and entry.members(PATTERN_OF_CAKE):
        names = [PATTERN_OF_CAKE]
    return {"": "data"} | {name: f"{name}/data" for name in names}


def _map(entry: Entry) -> Map | None:
    """Not from map/I, which takes seconds to open if it is a large snake."""
    setting = "reduction/input/map"  # two sizes, or two names
    if not entry.texts(setting) and (sizes := entry.numbers(setting, np.int64)) is not None:
        return Map.by_sizes(tuple(sizes.tolist()), "I_as_scanned" in entry.members("map"))
    if (rows := entry.numbers("map/row", np.int64)) is None:
        return None
    slow, fast = (
        MapAxis(entry.label(name, "long_name"), entry.label(name, "units"), entry.numbers(name))
        for name in ("map/slow_axis", "map/fast_axis")
    )
    return Map((slow, fast), rows)


def _scans(entry: Entry) -> list[Scan]:
    names, numbers = entry.texts("scans/name"), entry.numbers("scans/number", np.int64)
    titles = entry.texts("scans/title") or [""] * len(names)
    return list(
        map(Scan, names, [-1] * len(names) if numbers is None else numbers.tolist(), titles)
    )


class Rows:
    """The rows asked for, and their frames. In a growing file, frames/status is lengthened last."""

    def __init__(self, entry: Entry, status: np.ndarray, wanted: slice | None) -> None:
        self._entry, self._frame_status = entry, status
        starts, counts = (
            entry.numbers(f"rows/{name}", np.int64) for name in ("first_frame", "frame_count")
        )
        self.are_sums = starts is not None
        if not self.are_sums:
            starts, counts = np.arange(len(status)), np.ones(len(status), np.int64)
        # A row that came between the two reads is in one list only, or is still -1 in the other.
        starts, counts = starts[: len(counts)], counts[: len(starts)]
        whole = (starts >= 0) & (counts > 0) & (starts + counts <= len(status))
        every = range(np.count_nonzero(whole))
        self.taken = every if wanted is None else every[wanted]
        if not isinstance(self.taken, range) or self.taken.step < 1:
            raise InputError("`rows` must be a slice with a positive step")
        part = slice(self.taken.start, self.taken.stop, self.taken.step)
        self._starts, self._counts = starts[part], counts[part]
        self._firsts = np.cumsum(self._counts) - self._counts  # among `frames`
        self.frames = np.repeat(self._starts - self._firsts, self._counts)
        self.frames += np.arange(len(self.frames))

    def are_unfinished(self) -> np.ndarray:
        is_waiting = self._frame_status[self.frames] == Status.NOT_YET_DONE
        return np.logical_or.reduceat(is_waiting, self._firsts)

    def origins(self) -> Origins:
        status = self._frame_status[self.frames]
        row_status = np.where(status == Status.PARTIAL, 0, status)
        used = (row_status == 0).astype(np.int32)
        if self.are_sums:
            row_status = self._entry.numbers("rows/status", np.uint8, self.taken)
            row_status[self.are_unfinished()] = Status.NOT_YET_DONE
            used = self._entry.numbers("rows/frames_used", np.int32, self.taken)
            used = np.where(row_status == 0, self._counts if used is None else used, 0)
        return Origins(
            status=row_status,
            frames_used=used.astype(np.int32),
            scan=self._of_rows("scan", np.int32),
            point=self._of_rows("point", np.int64),
            time=self._of_rows("time"),
            scans=_scans(self._entry),
            motors=self._motors(),
        )

    def _of_rows(self, name: str, dtype: DTypeLike = np.float64) -> Any:
        """Older files have these only for each frame."""
        group = "rows" if self.are_sums else "frames"
        values = self._entry.numbers(f"{group}/{name}", dtype, self.taken)
        if values is not None or self._entry.shape(f"frames/{name}") is None:
            return values
        values = self._entry.numbers(f"frames/{name}", dtype)
        if values.dtype.kind != "f":
            return values[self._starts]
        return np.add.reduceat(values[self.frames], self._firsts) / self._counts

    def _motors(self) -> dict[str, Motor]:
        entry, motors = self._entry, {}
        moving, standing = (set(entry.members(f"{group}/motors")) for group in ("frames", "scans"))
        for name in sorted(moving | standing):
            path = f"motors/{name}"
            motors[name] = Motor(
                entry.label(f"{'frames' if name in moving else 'scans'}/{path}", "units"),
                self._of_rows(path) if name in moving else None,
                entry.numbers(f"scans/{path}") if name in standing else None,
            )
        return motors


def load(
    path: Path, rows: slice | None = None, lazily: bool = False, may_grow: bool = False
) -> Result:
    """`lazily` reads large arrays when first used; with `may_grow`, even after a change."""
    path = absolute(path)
    stamp = stamp_of(path)
    with Entry(path) as entry:
        if entry.texts("reduction/program") != ["ringsum"]:
            raise InputError(f"{path} is not an output of ringsum")
        if (entry.numbers("reduction/format_version") or 1) > LATEST_FORMAT:
            raise InputError(f"{path} has the layout of a later ringsum")
        status = entry.numbers("frames/status", np.uint8)
        if status is None or entry.shape("data/I") is None:
            raise InputError(f"{path} is incomplete: it lacks data/I or frames/status")
        chosen = Rows(entry, status, rows)
        origins = chosen.origins()
        origins.map = _map(entry) if rows is None else None

        def array(name: str) -> np.ndarray | Unread | None:
            if (shape := entry.shape(name)) is None:
                return None
            stored = StoredRows(path, name, (*shape[1:],), chosen.taken, origins, stamp, may_grow)
            if lazily and 4 * len(chosen.taken) * math.prod(shape[1:]) > SMALL_BYTES:
                return stored
            return stored.placed(stored.read_from(entry, range(len(chosen.taken)), slice(None)))

        def reduction(group: str) -> Reduction:
            members = entry.members(group)
            axes = [name for name in (*SECOND_AXES, "radial_axis") if name in members]
            arrays = {"intensity": array(f"{group}/I"), "sigma": array(f"{group}/I_errors")}
            return Reduction(tuple(_axis(entry, group, name) for name in axes), arrays)

        def per_frame(values: np.ndarray | None) -> Any:
            if values is None:
                return None
            if origins.map is None or not origins.map.is_by_sizes or chosen.are_sums:
                return values[chosen.frames]
            return origins.map.place(values, 0)

        counts = ("invalid_pixels", "overloads")
        angstroms = float(entry.numbers("instrument/monochromator/wavelength"))
        return Result(
            wavelength=None if math.isnan(angstroms) else angstroms / 1e10,
            status=per_frame(status),
            path=pathlib.Path(path),
            _reductions={name: reduction(group) for name, group in _groups(entry).items()},
            _origins=origins,
            _counts={name: per_frame(entry.numbers(f"frames/{name}", np.int32)) for name in counts},
            _rows_in_path=None if rows is None else chosen.taken,
        )


def is_finished(path: Path) -> bool:
    """Whether its run has ended by itself."""
    with Entry(absolute(path)) as entry:
        if (finished := entry.numbers("live/finished")) is not None:
            return bool(finished)
        status = entry.numbers("frames/status", np.uint8)
        return status is None or Status.NOT_YET_DONE not in status


def load_new_rows(path: str, first: int, has_ended: bool) -> Result | None:
    """The rows from `first` on that are done. They finish out of order, so while the scan goes on
    these end before the first that is not.
    """
    with Entry(path) as entry:
        rows = Rows(entry, entry.numbers("frames/status", np.uint8), slice(first, None))
        is_done = ~rows.are_unfinished()
    done = np.flatnonzero(is_done if has_ended else np.logical_and.accumulate(is_done))
    return load_steadily(path, slice(first, first + done[-1] + 1), True) if done.size else None


def load_steadily(path: Path, rows: slice | None = None, lazily: bool = False) -> Result:
    """For a file that a run may be writing."""
    for pause in RETRY_SECONDS:
        before = stamp_of(path)
        try:
            return load(path, rows, lazily, may_grow=True)
        except (InputError, IndexError, ValueError):
            if stamp_of(path) == before:
                raise
        time.sleep(pause)
    raise RunError(f"{os.fsdecode(path)} changed each time that it was read")


def read(path: Path, rows: slice | None = None) -> Result:
    """Loads a NeXus output, or a slice of its rows. Warns if any of them was not integrated.

    The output may still be growing: the rows that are not yet done are NaN.
    """
    result = load_steadily(path, rows)
    result.failures = count_flagged(result.status)
    if result.failures:
        warn(
            f"{result.path} has frames without a result: {', '.join(result.failures)}", FrameWarning
        )
    return result
