"""A Result as an xarray Dataset."""

from typing import Any

import numpy as np

from ringsum._result import PATTERN_OF_CAKE, Axis, Result

try:
    import xarray
except ImportError as error:
    raise ImportError("to_xarray needs xarray: pip install xarray") from error

SECOND_NAMES = {"azimuthal": "azimuthal", "sector": "sector", "region": "region"}


class Builder:
    """Names that come from files and from the user give way to those that were added before."""

    def __init__(self) -> None:
        self.variables: dict[str, Any] = {}
        self.coordinates: dict[str, Any] = {}
        self._taken: set[str] = set()

    def claim(self, name: str, ending: str = "_") -> str:
        while name in self._taken:
            name += ending
        self._taken.add(name)
        return name

    def add_axis(self, name: str, axis: Axis) -> str:
        name = self.claim(name)
        self.coordinates[name] = (name, axis.centres, _labels(axis.symbol, axis.quantity))
        if axis.sectors is not None:
            for end, degrees in zip(("low", "high"), axis.sectors.T, strict=True):
                self.coordinates[self.claim(f"{name}_{end}")] = (name, degrees, _labels("degrees"))
        return name

    def add_axes(self, axes: tuple[Axis, ...], prefix: str = "") -> list[str]:
        names = [SECOND_NAMES.get(axes[0].kind, "second"), "radial"][-len(axes) :]
        return [self.add_axis(prefix + name, axis) for name, axis in zip(names, axes, strict=True)]

    def add_arrays(self, result: Result, names: tuple[str, str], dimensions: list[str]) -> None:
        for name, array in zip(names, (result.intensity, result.sigma), strict=True):
            if array is not None:
                values = array[..., 0] if array.ndim > len(dimensions) else array
                self.variables[self.claim(name)] = (dimensions, values)


def _labels(units: str, long_name: str = "") -> dict[str, str]:
    return {key: text for key, text in (("long_name", long_name), ("units", units)) if text}


def _row_dimensions(builder: Builder, result: Result) -> list[str]:
    if result.map_axes is not None and result.map_axes[0].name:
        names = [builder.claim(axis.name) for axis in result.map_axes]
        for name, axis in zip(names, result.map_axes, strict=True):
            builder.coordinates[name] = (name, axis.values, _labels(axis.units))
        return names
    rank = result.intensity.ndim - len(result.axes)
    usual = {1: ["frame"], 2: ["slow", "fast"]}.get(rank, [f"axis_{at}" for at in range(rank)])
    return [builder.claim(name) for name in usual]


def _add_origins(builder: Builder, result: Result, rows: list[str], shape: tuple[int, ...]) -> None:
    known: dict[str, Any] = {"scan": result.scan, "point": result.point}
    if result.time is not None:
        known["time"] = np.round(result.time * 1e6).astype("datetime64[us]")
    known["frames_used"] = result.frames_used
    for name, values in known.items():
        if values is not None and name not in rows:
            builder.coordinates[builder.claim(name)] = (rows, np.reshape(values, shape))
    for name, motor in result._origins.motors.items():
        key, labels = builder.claim(name, "_measured"), _labels(motor.units)
        if motor.values is None and motor.standing is not None and np.ptp(motor.standing) == 0:
            builder.coordinates[key] = ((), motor.standing[0], labels)
        else:
            builder.coordinates[key] = (rows, result.motors[name].reshape(shape), labels)


def to_dataset(result: Result) -> xarray.Dataset:
    builder = Builder()
    bins = builder.add_axes(result.axes)
    rows = _row_dimensions(builder, result)
    shape = result.intensity.shape[: len(rows)]
    builder.add_arrays(result, ("intensity", "sigma"), rows + bins)
    if result.status.size == result._origins.status.size:
        builder.variables[builder.claim("status")] = (rows, result.row_status.reshape(shape))
    else:
        builder.variables[builder.claim("status")] = (builder.claim("input_frame"), result.status)
        builder.variables[builder.claim("row_status")] = (rows, result.row_status.reshape(shape))
    for name, other in result.reductions.items():
        if name == PATTERN_OF_CAKE:
            builder.add_arrays(other, ("intensity_1d", "sigma_1d"), rows + bins[-1:])
        else:
            own = [] if other._own.shape == (1,) else builder.add_axes(other.axes, f"{name}_")
            builder.add_arrays(other, (name, f"{name}_sigma"), rows + own)
    _add_origins(builder, result, rows, shape)
    known = {
        "unit": result.unit,
        "second_unit": result.second_unit,
        "wavelength": result.wavelength,
    }
    attributes = {name: value for name, value in known.items() if value}
    return xarray.Dataset(builder.variables, builder.coordinates, attributes)
