"""What an integration gives."""

import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ringsum import _core

if TYPE_CHECKING:
    import xarray

Floats = NDArray[np.float32]


class Status(enum.IntEnum):
    """What became of a frame. The numbers are those of NeXus outputs."""

    INTEGRATED = 0
    MISSING = 1
    DAMAGED = 2
    BAD_MONITOR = 3
    NOT_YET_DONE = 4
    SATURATED = 5


def status_words(code: int) -> str:
    """Such as "bad monitor". A later release may have stored a code that this one lacks."""
    return Status(code).name.lower().replace("_", " ") if code < len(Status) else f"status {code}"


def count_flagged(status: np.ndarray) -> list[str]:
    """Such as ["3 missing", "1 saturated"]."""
    codes, counts = np.unique(status[status != 0], return_counts=True)
    return [f"{count:,} {status_words(code)}" for code, count in zip(codes, counts, strict=True)]


@dataclass(eq=False, repr=False, kw_only=True)
class Result:
    """Patterns or cakes, with their axes. The row of a frame that was not integrated is NaN.

    intensity, sigma: (..., bins) or (..., azimuthal bins, bins); sigma is None without `errors`.
    intensity_1d, sigma_1d: the patterns beside the cakes, with `with_1d`.
    radial, azimuthal: bin centres, in `unit` and in degrees.
    status, invalid_pixels, overloads: for each frame; see Status.
    """

    radial: NDArray[np.float64]
    azimuthal: NDArray[np.float64] | None
    unit: str
    wavelength: float | None  # metres
    status: NDArray[np.uint8]
    map_shape: tuple[int, int] | None = None
    failures: list[str] = field(default_factory=list)
    devices: list[dict[str, Any]] = field(default_factory=list)
    device_reason: str = ""
    seconds: float | None = None
    path: Path | None = None
    # The large arrays by name, or functions that read them from `path`.
    _arrays: dict[str, Any] = field(default_factory=dict)

    def _array(self, name: str) -> Any:
        if callable(array := self._arrays.get(name)):
            array = self._arrays[name] = array()
        return array

    def _is_unread(self) -> bool:
        """Whether the rows are still only in `path`. Raises if they cannot be read from there."""
        if callable(read := self._arrays["intensity"]):
            read(rows=range(0), map_shape=None)
        return callable(read)

    @property
    def intensity(self) -> Floats:
        return self._array("intensity")

    @property
    def sigma(self) -> Floats | None:
        return self._array("sigma")

    @property
    def intensity_1d(self) -> Floats | None:
        return self._array("intensity_1d")

    @property
    def sigma_1d(self) -> Floats | None:
        return self._array("sigma_1d")

    @property
    def invalid_pixels(self) -> NDArray[np.int32]:
        return self._array("invalid_pixels")

    @property
    def overloads(self) -> NDArray[np.int32] | None:
        """None for a stored result that does not count them."""
        return self._array("overloads")

    @property
    def ok(self) -> bool:
        """Whether every frame was integrated."""
        return not self.status.any()

    @property
    def radial_name(self) -> str:
        """Such as "q" or "2theta"."""
        return _core.unit_names(self.unit)[0]

    @property
    def radial_units(self) -> str:
        """Such as "1/nm" or "degrees"."""
        return _core.unit_names(self.unit)[1]

    def __repr__(self) -> str:
        sectors = "" if self.azimuthal is None else f"{len(self.azimuthal)} x "
        done = f"{np.count_nonzero(self.status == 0)} of {self.status.size} frames integrated"
        place = "" if self.path is None else f", at {self.path}"
        return f"<ringsum.Result: {done}, {sectors}{len(self.radial)} bins in {self.unit}{place}>"

    def plot(self, *arguments: Any, **options: Any) -> Any:
        """Draws it with matplotlib: see ringsum.plot.plot."""
        from ringsum.plot import plot

        return plot(self, *arguments, **options)

    def to_xarray(self) -> "xarray.Dataset":
        """A Dataset over the same memory, with named axes and their units."""
        try:
            import xarray
        except ImportError as error:
            raise ImportError("to_xarray needs xarray: pip install xarray") from error

        axes: dict[str, Any] = {}
        if self.azimuthal is not None:
            axes["azimuthal"] = ("azimuthal", self.azimuthal, {"units": "degrees"})
        labels = {"long_name": self.radial_name, "units": self.radial_units}
        axes["radial"] = ("radial", self.radial, labels)
        leading = self.intensity.shape[: -len(axes)]
        rows = self._row_dimensions(leading)
        variables: dict[str, Any] = {}
        for name in ("intensity", "sigma", "intensity_1d", "sigma_1d"):
            if (array := self._array(name)) is not None:
                dimensions = ["radial"] if name.endswith("_1d") else axes
                variables[name] = ((*rows, *dimensions), array)
        if self.status.size == np.prod(leading):
            variables["status"] = (rows, self.status.reshape(leading))
        else:
            variables["status"] = ("input_frame", self.status.ravel())
        known = {"unit": self.unit, "wavelength": self.wavelength}
        attributes = {name: value for name, value in known.items() if value is not None}
        return xarray.Dataset(variables, axes, attributes)

    def _row_dimensions(self, leading: tuple[int, ...]) -> tuple[str, ...]:
        if len(leading) <= 2:
            return ((), ("frame",), ("slow", "fast"))[len(leading)]
        return tuple(f"axis_{number}" for number in range(len(leading)))


def as_map(values: np.ndarray, shape: tuple[int, int], snake: bool) -> np.ndarray:
    """From rows in the order taken to (slow, fast, ...), in place."""
    lines = values.reshape(*shape, *values.shape[1:])
    if snake:
        for line in lines[1::2]:
            line[:] = line[::-1]
    return lines
