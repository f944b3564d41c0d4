"""What an integration gives."""

import dataclasses
import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from ringsum._errors import RunError
from ringsum._foreign import on_host
from ringsum._origins import MapAxis, Motors, Origins, Scan

if TYPE_CHECKING:
    import xarray

    from ringsum._export import ExportKeywords
    from ringsum._keywords import Path as PathLike

Floats = NDArray[np.float32]

PATTERN_OF_CAKE = "azint1d"


class Status(enum.IntEnum):
    """What became of a frame. The numbers are those of NeXus outputs."""

    INTEGRATED = 0
    MISSING = 1
    DAMAGED = 2
    BAD_MONITOR = 3
    NOT_YET_DONE = 4
    SATURATED = 5
    OVERRUN = 6
    PARTIAL = 7


def status_words(code: int) -> str:
    """Such as "bad monitor". A later release may have stored a code that this one lacks."""
    return Status(code).name.lower().replace("_", " ") if code < len(Status) else f"status {code}"


def count_flagged(status: np.ndarray) -> list[str]:
    """Such as ["3 missing", "1 saturated"]."""
    codes, counts = np.unique(status[status != 0], return_counts=True)
    return [f"{count:,} {status_words(code)}" for code, count in zip(codes, counts, strict=True)]


class Axis(NamedTuple):
    """The bins along one axis of a pattern, a cake or a fibre map."""

    kind: str  # radial, azimuthal, fibre, sector or region
    unit: str  # such as q_nm^-1; empty for regions
    quantity: str  # such as q
    symbol: str  # such as 1/nm
    centres: NDArray[np.float64]
    edges: NDArray[np.float64] | None  # sectors and regions have none
    sectors: NDArray[np.float64] | None = None  # (sectors, 2), in degrees


class Job(NamedTuple):
    """What became of the scans that share an output."""

    scans: list[str]  # such as sample.h5::/2.1
    action: str  # create, finish, replace, skip or refuse; with dry_run, what would be done
    reason: str  # for all but create
    shortfalls: list[str]  # a sentence for each scan that was aborted or is unfinished
    error: str  # why it could not go on
    frames_failed: int

    @property
    def ok(self) -> bool:
        return not (self.action == "refuse" or self.shortfalls or self.error or self.frames_failed)


class Unread:
    """An array that is not in memory."""

    def load(self) -> np.ndarray:
        raise NotImplementedError

    def read(self, rows: range, bins: slice) -> np.ndarray:
        """Only these rows, in the order taken, and these bins of the last axis."""
        raise NotImplementedError


@dataclass
class Reduction:
    axes: tuple[Axis, ...]  # the slower first
    arrays: dict[str, np.ndarray | Unread | None]  # intensity and sigma

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.centres) for axis in self.axes)


def _loaded(arrays: dict[str, Any], name: str) -> Any:
    if isinstance(array := arrays.get(name), Unread):
        array = arrays[name] = array.load()
    return array


@dataclass(eq=False, repr=False, kw_only=True)
class Result:
    """Patterns or cakes, with their axes. The row of a frame that was not integrated is NaN.

    intensity, sigma: (..., bins) or (..., second bins, bins); sigma is None without `errors`.
        If `out` or `out_sigma` is on a GPU, it is that very array.
    intensity_1d, sigma_1d: the patterns beside the cakes, with `with_1d`.
    reductions: a Result for each of `roi` and `also`, by name.
    radial, second: bin centres, in `unit` and `second_unit`. `axes` says more of both.
    azimuthal: `second`, if that is the azimuth.
    scan, point, time, motors, counters, frames_used, row_status: for each row, in the shape "...".
    status, invalid_pixels, overloads: for each frame; see Status.
    """

    wavelength: float | None  # metres
    status: NDArray[np.uint8]
    failures: list[str] = field(default_factory=list)
    devices: list[dict[str, Any]] = field(default_factory=list)
    device_reason: str = ""
    seconds: float | None = None
    path: Path | None = None
    job: Job | None = None  # from integrate_scans
    _reductions: dict[str, Reduction]  # this result's own is first
    _origins: Origins
    _counts: dict[str, Any]  # invalid_pixels and overloads
    _rows_in_path: range | None = None  # if it holds only some
    _why_empty: str = ""  # if it has no reductions

    @property
    def _own(self) -> Reduction:
        if not self._reductions:
            raise RunError(f"there are no rows for {self.path}: {self._why_empty}")
        return next(iter(self._reductions.values()))

    @property
    def intensity(self) -> Floats:
        return _loaded(self._own.arrays, "intensity")

    @property
    def sigma(self) -> Floats | None:
        return _loaded(self._own.arrays, "sigma")

    @property
    def reductions(self) -> dict[str, "Result"]:
        further = list(self._reductions.items())[1:]
        return {name: dataclasses.replace(self, _reductions={name: own}) for name, own in further}

    @property
    def intensity_1d(self) -> Floats | None:
        pattern = self.reductions.get(PATTERN_OF_CAKE)
        return None if pattern is None else pattern.intensity

    @property
    def sigma_1d(self) -> Floats | None:
        pattern = self.reductions.get(PATTERN_OF_CAKE)
        return None if pattern is None else pattern.sigma

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Of one row, the slower first."""
        return self._own.axes

    @property
    def radial(self) -> NDArray[np.float64]:
        return self.axes[-1].centres

    @property
    def unit(self) -> str:
        return self.axes[-1].unit

    @property
    def radial_name(self) -> str:
        """Such as "q" or "2theta"."""
        return self.axes[-1].quantity

    @property
    def radial_units(self) -> str:
        """Such as "1/nm" or "degrees"."""
        return self.axes[-1].symbol

    @property
    def second(self) -> NDArray[np.float64] | None:
        return self.axes[0].centres if len(self.axes) > 1 else None

    @property
    def second_unit(self) -> str | None:
        return self.axes[0].unit if len(self.axes) > 1 else None

    @property
    def azimuthal(self) -> NDArray[np.float64] | None:
        return self.second if self.axes[0].kind in ("azimuthal", "sector") else None

    @property
    def invalid_pixels(self) -> NDArray[np.int32]:
        return _loaded(self._counts, "invalid_pixels")

    @property
    def overloads(self) -> NDArray[np.int32] | None:
        """None for a stored result that does not count them."""
        return _loaded(self._counts, "overloads")

    @property
    def ok(self) -> bool:
        """Whether every frame was integrated."""
        return not self.status.any() and (self.job is None or self.job.ok)

    @property
    def first_row(self) -> int:
        """Its place in `path`, if this is only a part of that."""
        return 0 if self._rows_in_path is None else self._rows_in_path.start

    @property
    def row_status(self) -> NDArray[np.uint8]:
        """0 for the rows that hold a result. A map's empty points are MISSING."""
        return self._origins.arranged(self._origins.status, Status.MISSING)

    @property
    def frames_used(self) -> NDArray[np.int32]:
        return self._origins.arranged(self._origins.frames_used, 0)

    @property
    def scans(self) -> list[Scan]:
        """Each has a name, a number and a title."""
        return self._origins.scans

    @property
    def scan(self) -> NDArray[np.int64] | None:
        """The scan's number, or `scan_index` if the input has none. -1 at a map's empty points."""
        return self._origins.arranged(self._origins.scan_numbers(), -1)

    @property
    def scan_index(self) -> NDArray[np.int32] | None:
        """A place in `scans`."""
        return self._origins.arranged(self._origins.scan, -1)

    @property
    def point(self) -> NDArray[np.int64] | None:
        """The place of the row's first frame in its scan, from 0."""
        return self._origins.arranged(self._origins.point, -1)

    @property
    def time(self) -> NDArray[np.float64] | None:
        """In seconds since 1970, if the input has times."""
        return self._origins.arranged(self._origins.time, np.nan)

    @property
    def motors(self) -> Mapping[str, NDArray[np.float64]]:
        """The input's motors and counters, which files do not always tell apart."""
        origins = self._origins
        return Motors(
            origins.motors, lambda name: origins.arranged(origins.motor_values(name), np.nan)
        )

    counters = motors

    @property
    def motor_units(self) -> dict[str, str]:
        return {name: motor.units for name, motor in self._origins.motors.items()}

    @property
    def map_shape(self) -> tuple[int, ...] | None:
        return None if self._origins.map is None else self._origins.map.rows.shape

    @property
    def map_axes(self) -> tuple[MapAxis, MapAxis] | None:
        """The slow and the fast one, each with a name, units and values."""
        return None if self._origins.map is None else self._origins.map.axes

    @property
    def map_rows(self) -> NDArray[np.int64] | None:
        """The row at each point of the map, in the order taken, or -1."""
        return None if self._origins.map is None else self._origins.map.rows

    def _on_host(self) -> "Result":
        """With a copy of any `out` that is on a GPU."""
        if not self._reductions:
            return self
        name, own = next(iter(self._reductions.items()))
        arrays = on_host(own.arrays)
        if all(arrays[key] is array for key, array in own.arrays.items()):
            return self
        fetched = {name: Reduction(own.axes, arrays)}
        return dataclasses.replace(self, _reductions=self._reductions | fetched)

    def __repr__(self) -> str:
        if not self._reductions:
            return f"<ringsum.Result: no rows for {self.path}: {self._why_empty}>"
        done = f"{np.count_nonzero(self.status == 0)} of {self.status.size} frames integrated"
        bins = " x ".join(map(str, self._own.shape))
        place = "" if self.path is None else f", at {self.path}"
        return f"<ringsum.Result: {done}, {bins} bins in {self.unit}{place}>"

    def plot(self, *arguments: Any, **options: Any) -> Any:
        """Draws it with matplotlib: see ringsum.plot.plot."""
        from ringsum.plot import plot

        return plot(self, *arguments, **options)

    def export(self, output: "PathLike", **keywords: "Unpack[ExportKeywords]") -> list[Path]:
        """Writes text or NXcanSAS, and returns the files: see ringsum.export."""
        from ringsum._export import export

        return export(self, output, **keywords)

    def to_xarray(self) -> "xarray.Dataset":
        """A Dataset over the same memory, with named axes, and the rows' origins as coordinates."""
        from ringsum._xarray import to_dataset

        return to_dataset(self._on_host())
