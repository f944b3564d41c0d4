"""From results to the files that refinement and small-angle programs read."""

import logging
import math
import os
import pathlib
from collections.abc import Iterable
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from ringsum import _core, _keywords, _result_file
from ringsum._errors import Error, FrameWarning, InputError, RunWarning, reword, warn
from ringsum._foreign import on_host
from ringsum._keywords import Path
from ringsum._result import Result, Unread


class ExportKeywords(TypedDict, total=False):
    format: Literal["nxcansas"] | None
    reduction: str | None
    unit: str | None
    rows: slice | range | None
    background: Path | Result | None
    background_scale: float | str
    absolute: bool
    overwrite: bool


_WORDS = {"rows": "slice", "background": "path", "absolute": "truth", "overwrite": "truth"}
_AXIS_NAMES = {"azimuthal": "azimuthal_axis", "sector": "sector", "region": "region"}


def _reduction_of(result: Result) -> str:
    return next(iter(result._reductions))


def _is_as_stored(result: Result) -> bool:
    """Whether its NeXus output still holds the same, and may be read in its place."""
    if result.path is None:
        return False
    if isinstance(array := result._own.arrays["intensity"], Unread):
        array.read(range(0), slice(None))  # raises for text, and for a file that has been replaced
        return True
    rows = result._rows_in_path
    try:
        taken = None if rows is None else slice(rows.start, rows.stop, rows.step)
        stored = _result_file.load(result.path, taken, lazily=True)
    except Error:
        return False
    stored = stored.reductions.get(_reduction_of(result), stored)
    pairs = (
        (getattr(stored, name), getattr(result, name)) for name in ("radial", "intensity", "sigma")
    )
    return stored.wavelength == result.wavelength and all(
        a is b or (a is not None and b is not None and np.array_equal(a, b, equal_nan=True))
        for a, b in pairs
    )


def _held(result: Result) -> dict[str, Any]:
    """A result in memory, with its rows in the order taken."""
    origins, places = result._origins, result.map_rows

    def rows(values: np.ndarray) -> np.ndarray:
        listed = np.ascontiguousarray(on_host(values), np.float32).reshape(
            -1, math.prod(result._own.shape)
        )
        if places is None:
            return listed
        ordered = np.full((len(origins.status), listed.shape[1]), np.nan, np.float32)
        ordered[places[places >= 0]] = listed[places.ravel() >= 0]
        return ordered

    def doubles(values: Any) -> np.ndarray:
        return np.ascontiguousarray([] if values is None else values, np.float64)

    slow, intensity = result.axes[0], rows(result.intensity)
    return {
        "unit": result.unit,
        "radial": doubles(result.radial),
        "slow_name": "" if result.second is None else _AXIS_NAMES.get(slow.kind, "second_axis"),
        "slow_labels": (slow.unit, slow.symbol),
        "slow": doubles(result.second),
        "wavelength": result.wavelength,
        "scans": [
            (scan.name, -1 if scan.number is None else scan.number, scan.title)
            for scan in origins.scans
        ],
        **{
            key: doubles(getattr(origins, key))
            for key in ("status", "frames_used", "scan", "point", "time")
        },
        "counters": [
            (name, units, doubles(origins.motor_values(name)))
            for name, units in result.motor_units.items()
        ],
        "intensity": intensity,
        "sigma": None if result.sigma is None else rows(result.sigma).reshape(intensity.shape),
    }


def _setting(name: str, value: Any) -> Any:
    if name not in ExportKeywords.__annotations__:
        raise TypeError(f"there is no keyword `{name}`")
    if isinstance(value, Result):
        if value._rows_in_path is not None or not _is_as_stored(value):
            raise InputError("a background must be a whole output: integrate it with `output`")
        value = value.path
    is_factor = name == "background_scale" and not isinstance(value, str)
    return _keywords.as_word(name, value, "real" if is_factor else _WORDS.get(name, "text"))


def export(
    results: Result | Path | Iterable[Path], output: Path, **keywords: Unpack[ExportKeywords]
) -> list[pathlib.Path]:
    """Writes text or NXcanSAS as `ringsum export` does, and returns the files.

    `results` is a Result, or the names of NeXus outputs. `output` may have fields such as {row}.
    The keywords are the flags. A Result that is in memory, or has been edited, is exported from
    its arrays, and takes no background.
    """
    settings = {name: _setting(name, v) for name, v in keywords.items() if v is not None}
    settings["output"] = os.fsdecode(output)
    held = None
    if not isinstance(results, Result):
        names: Any = [results] if _keywords.is_path(results) else results
    else:
        if (name := keywords.get("reduction")) and name not in results.reductions:
            raise InputError(f"the result has no reduction named {name!r}")
        result = results.reductions[name] if name else results
        settings["reduction"] = _reduction_of(result)
        names, held = ([result.path], None) if _is_as_stored(result) else ([], _held(result))
        if held is None and (rows := result._rows_in_path) is not None:
            chosen = keywords.get("rows") or slice(None)
            settings["rows"] = _setting("rows", rows[slice(chosen.start, chosen.stop, chosen.step)])
    settings["results"] = [_keywords.as_word("results", name, "path") for name in names]
    files, notices, warnings, rows_without_values = _core.export(settings, held)
    for notice in notices:
        logging.getLogger("ringsum").info("%s", reword(notice))
    for warning in warnings:
        warn(reword(warning), FrameWarning if rows_without_values else RunWarning)
    return [pathlib.Path(file).absolute() for file in files]
