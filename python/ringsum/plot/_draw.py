"""Chooses the picture for a result, a result file or a benchmark's report."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ringsum import InputError, Result
from ringsum._result_file import load_steadily
from ringsum.plot._rows import Rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KINDS = ("pattern", "waterfall", "trace", "cake", "map", "scaling", "stages")
FIGURE_INCHES = (8, 4.5)


def plot(
    source: Result | str | os.PathLike[str],
    kind: str | None = None,
    *,
    ax: Axes | None = None,
    reduction: str | None = None,
    latest: bool = False,
    **options: Any,
) -> Axes:
    """Draws a result, a NeXus result file or the JSON of `ringsum bench`, and returns the axes.

    kind       options                          by default, for
    pattern    row (one or several), sector     a single pattern; sectors and regions
    waterfall  against, sector                  several patterns
    trace      against, sector                  rows of one bin
    cake       row                              cakes and fibre maps
    map        map=(slow, fast), snake, sector  a map
    scaling                                     a benchmark
    stages

    The first five also take radial_range=(low, high) and log=True, and those with bins along x take
    log_x=True. A trace or a map shows the mean over that range. `against` names a motor, a counter,
    "time", "scan" or "point". `reduction` picks one of Result.reductions. With `latest`, the
    default row is the last that was integrated. Without `ax` it gets a new pyplot figure.
    """
    require_matplotlib()
    data = opened(source, reduction, latest)
    draw = choose(data, kind, options)
    if ax is not None:
        draw(ax, data, **options)
        return ax
    from matplotlib import pyplot

    figure, ax = pyplot.subplots(figsize=FIGURE_INCHES, layout="compressed")
    try:
        draw(ax, data, **options)
    except BaseException:
        pyplot.close(figure)
        raise
    return ax


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        message = "plots need matplotlib: pip install matplotlib"
        raise ModuleNotFoundError(message, name="matplotlib")


def opened(
    source: Result | str | os.PathLike[str], reduction: str | None, latest: bool
) -> Rows | dict[str, Any]:
    if isinstance(source, Result):
        return Rows(source, reduction, latest)
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with path.open("rb") as file:
        is_json = file.read(64).lstrip().startswith(b"{")
    return (
        read_benchmark(path)
        if is_json
        else Rows(load_steadily(path, lazily=True), reduction, latest)
    )


def read_benchmark(path: Path) -> dict[str, Any]:
    try:
        report = json.loads(path.read_bytes())
        usable = [
            isinstance(rate["device"], str)
            and isinstance(rate["stage"], str)
            and rate["threads"] >= 0
            and rate["frames_per_second"] > 0
            for rate in report["rates"]
        ]
    except (ValueError, KeyError, TypeError):
        usable = []
    if not usable or not all(usable):
        raise InputError(f"{path} is not a report of `ringsum bench`")
    return report


def choose(
    data: Rows | dict[str, Any], kind: str | None, options: dict[str, Any]
) -> Callable[..., None]:
    from ringsum.plot import _bench, _results

    pictures: dict[str, Callable[..., None]]
    if isinstance(data, Rows):
        pictures = {
            "pattern": _results.pattern,
            "waterfall": _results.waterfall,
            "trace": _results.trace,
            "cake": _results.cake,
            "map": _results.scan_map,
        }
        kind = kind or usual_kind(data, options)
    else:
        pictures = {"scaling": _bench.scaling, "stages": _bench.stages}
        kind = kind or "scaling"
    if kind not in pictures:
        raise InputError(f"this cannot be drawn as '{kind}': the kinds are {', '.join(pictures)}")
    known = list(inspect.signature(pictures[kind]).parameters)[2:]
    for name in options:
        if name not in known:
            raise InputError(f"a {kind} plot has no option '{name}'")
    return pictures[kind]


def usual_kind(rows: Rows, options: dict[str, Any]) -> str:
    one_row = "row" in options or len(rows) == 1
    if "map" in options or (rows.map and not one_row and "against" not in options):
        return "map"
    if len(rows.axis.centres) == 1 and not one_row:
        return "trace"
    if "against" in options:
        return "waterfall"
    if rows.signal.second and "sector" not in options:
        return "pattern" if rows.signal.has_separate_patterns else "cake"
    return "pattern" if one_row else "waterfall"
