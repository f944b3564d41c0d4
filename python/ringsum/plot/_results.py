"""Pictures of integrated frames. No picture hides a row that was not integrated."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ringsum import InputError
from ringsum._origins import Map
from ringsum._result import count_flagged, status_words
from ringsum.plot import _axes
from ringsum.plot._axes import edges_around, edges_of, label_of, set_labels, with_units
from ringsum.plot._rows import NoSuchRow, Rows, Signal, finite_mean, one_pattern_each

# A waterfall reads no more rows than a screen can show, nor more values than take a second.
WATERFALL_ROWS = 1000
WATERFALL_VALUES = 1 << 26
MOST_MARKERS = 200

LOST_COLOUR = "tab:red"

Range = tuple[float, float] | None


def pattern(
    ax: Axes,
    rows: Rows,
    *,
    row: int | Sequence[int] | None = None,
    sector: int | None = None,
    radial_range: Range = None,
    log: bool = False,
    log_x: bool = False,
) -> None:
    bins, signal = rows.bins_within(radial_range), rows.patterns(sector)
    radial, parts = rows.axis.centres[bins], lines_of(signal, sector)
    for index in choose_rows(rows, row):
        intensities = signal.row(index, bins)
        sigmas = signal.row(index, bins, "sigma") if signal.has_errors else None
        for part, name in parts.items():
            intensity, sigma = one_pattern_each(intensities[None], part)[0], None
            if sigmas is not None and (signal.second is None or part is not None):
                sigma = one_pattern_each(sigmas[None], part)[0]
            words = [f"row {index}", name, "" if sigma is None else "± 1σ"]
            label = _axes.printable(", ".join(filter(None, words)))
            (line,) = ax.plot(radial, intensity, "-" if len(radial) > 1 else "o", lw=1, label=label)
            if sigma is not None:
                band = (intensity - sigma, intensity + sigma)
                ax.fill_between(radial, *band, color=line.get_color(), alpha=0.3, linewidth=0)
    if log:
        ax.set_yscale("log", nonpositive="mask")
    _axes.set_bin_scale(ax, rows.axis, log_x)
    set_labels(
        ax, label_of(rows.axis), intensity_label(signal, None) if None in parts else "Intensity"
    )
    ax.margins(x=0)
    if len(rows) > 1 or ax.collections or None not in parts:
        _axes.add_legend(ax)


def waterfall(
    ax: Axes,
    rows: Rows,
    *,
    against: str | None = None,
    sector: int | None = None,
    radial_range: Range = None,
    log: bool = False,
    log_x: bool = False,
) -> None:
    bins, signal = rows.bins_within(radial_range), rows.patterns(sector)
    most = min(WATERFALL_ROWS, WATERFALL_VALUES // math.prod(signal.reduction.shape))
    step = math.ceil(len(rows) / max(most, 1))
    values, label = row_axis(rows, against)
    image = np.concatenate([one_pattern_each(b, sector) for b in rows.blocks(signal, step, bins)])
    # Rows with a value that stalls or turns back would cover each other, so they keep their order.
    changes = np.diff(values[::step])
    is_to_scale = against is not None and changes.size and (changes * changes[0] > 0).all()
    edges = edges_around(values[::step]) if is_to_scale else np.arange(len(image) + 1) * step - 0.5
    _axes.set_bin_scale(ax, rows.axis, log_x)
    _axes.show_image(
        ax, image, edges_of(rows.axis, bins), edges, log, intensity_label(signal, sector)
    )
    if not is_to_scale:
        ax.set_ylim(-0.5, len(rows) - 0.5)
        _axes.whole_ticks(ax.yaxis)
    if not is_to_scale and against is not None:
        label += ", in the order taken"
        ax.yaxis.set_major_formatter(lambda y, _: f"{values[round(y) % len(values)]:.5g}")
    sampling = "" if step == 1 else f" (1 in {step:,} shown)"
    set_labels(ax, label_of(rows.axis), label + sampling)
    if rows.lost.any():
        marks = ((edges[1:] + edges[:-1]) / 2)[np.unique(np.flatnonzero(rows.lost) // step)]
        beside: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "clip_on": False}
        ax.plot(np.ones_like(marks), marks, "<", markersize=5, color=LOST_COLOUR, **beside)
    note_lost_rows(ax, rows)


def trace(
    ax: Axes,
    rows: Rows,
    *,
    against: str | None = None,
    sector: int | None = None,
    radial_range: Range = None,
    log: bool = False,
) -> None:
    bins, signal = rows.bins_within(radial_range), rows.patterns(sector)
    (values, label), parts = row_axis(rows, against), lines_of(signal, sector)
    means = np.concatenate([finite_mean(block, -1) for block in rows.blocks(signal, 1, bins)])
    style = ".-" if len(rows) <= MOST_MARKERS else "-"
    for part, name in parts.items():
        line = one_pattern_each(means[..., None], part)[:, 0]
        ax.plot(values, line, style, linewidth=1, label=_axes.printable(name))
    if None not in parts:
        _axes.add_legend(ax)
    if log:
        ax.set_yscale("log", nonpositive="mask")
    if values.dtype.kind != "f":
        _axes.whole_ticks(ax.xaxis)
    set_labels(ax, label, mean_label(rows, bins))
    if (lost := values[rows.lost]).size:
        marks = lost[:: math.ceil(len(lost) / WATERFALL_ROWS)]
        below: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot(marks, np.zeros(len(marks)), "^", markersize=5, color=LOST_COLOUR, **below)
    note_lost_rows(ax, rows)


def cake(
    ax: Axes,
    rows: Rows,
    *,
    row: int | None = None,
    radial_range: Range = None,
    log: bool = False,
    log_x: bool = False,
) -> None:
    if (second := rows.signal.second) is None:
        raise InputError("the result has no cakes: integrate with azimuthal bins")
    chosen = choose_rows(rows, row)
    if len(chosen) != 1:
        raise InputError("a cake shows one row")
    bins, count = rows.bins_within(radial_range), len(second.centres)
    edges = np.arange(count + 1) - 0.5 if second.edges is None else second.edges
    label = "Intensity" if len(rows) == 1 else f"Intensity of row {chosen[0]}"
    _axes.set_bin_scale(ax, rows.axis, log_x)
    image = rows.signal.row(chosen[0], bins)
    _axes.show_image(ax, image, edges_of(rows.axis, bins), edges, log, label)
    if second.edges is None:
        names = _axes.part_names(second)
        _axes.whole_ticks(ax.yaxis)
        ax.yaxis.set_major_formatter(lambda y, _: names[round(y) % count])
    else:
        _axes.set_angle_ticks(ax.yaxis, second)
    set_labels(ax, label_of(rows.axis), "" if second.edges is None else label_of(second))
    if (
        second.kind != "azimuthal"
        and second.symbol == rows.axis.symbol
        and second.edges is not None
    ):
        _axes.keep_proportions(ax)


def scan_map(
    ax: Axes,
    rows: Rows,
    *,
    sector: int | None = None,
    radial_range: Range = None,
    log: bool = False,
    map: tuple[int, int] | None = None,
    snake: bool = False,
) -> None:
    if map is not None and (min(map) < 1 or math.prod(map) != len(rows)):
        raise InputError(f"a map of {map[0]} x {map[1]} does not fit {len(rows)} rows")
    if (grid := rows.map if map is None else Map.by_sizes(tuple(map), snake)) is None:
        raise InputError("the result is not a map: give its shape, as map SLOW FAST")
    if snake and map is None:
        raise InputError("snake goes with a map's shape")
    bins = rows.bins_within(radial_range)
    blocks = rows.blocks(rows.patterns(sector), 1, bins)
    means = np.concatenate([finite_mean(one_pattern_each(block, sector), 1) for block in blocks])
    slow, fast = grid.axes
    edges = edges_around(fast.values), edges_around(slow.values)
    _axes.show_image(ax, grid.place(means, np.nan), *edges, log, mean_label(rows, bins))
    if (lost := grid.place(rows.lost, False)).any():
        lines, points = np.nonzero(lost)
        # A mark for each cell of a coarser grid, as a killed run may have a million such rows.
        cell = math.ceil(max(lost.shape) / 100)
        _, marked = np.unique(lines // cell * lost.shape[1] + points // cell, return_index=True)
        places = fast.values[points[marked]], slow.values[lines[marked]]
        ax.plot(*places, ".", markersize=3, color=LOST_COLOUR)
    if grid.is_by_sizes:
        set_labels(ax, "Fast axis (point)", "Slow axis (line)")
    else:
        set_labels(ax, with_units(fast.name, fast.units), with_units(slow.name, slow.units))
    for drawn, axis in ((ax.xaxis, fast), (ax.yaxis, slow)):
        if axis.name in ("", "scan", "point"):
            _axes.whole_ticks(drawn)
    if grid.is_by_sizes or (slow.units and slow.units == fast.units):
        _axes.keep_proportions(ax)
    note_lost_rows(ax, rows, empty_points=int(np.sum(grid.rows < 0)))


def choose_rows(rows: Rows, row: int | Sequence[int] | None) -> list[int]:
    if row is None:
        if rows.lost.all():
            raise NoSuchRow("no row was integrated")
        return [int(np.flatnonzero(~rows.lost)[-1 if rows.latest else 0])]
    chosen = [operator.index(index) for index in np.atleast_1d(row)]
    for index in chosen:
        if not -len(rows) <= index < len(rows):
            raise NoSuchRow(f"there is no row {index}: the result has {len(rows)}, from 0")
        if rows.lost[index]:
            raise NoSuchRow(f"row {index} was not integrated: {status_words(rows.status[index])}")
    return [index % len(rows) for index in chosen]


def lines_of(signal: Signal, sector: int | None) -> dict[int | None, str]:
    """The sectors that get a line each, with their names. None stands for the whole pattern."""
    if signal.second is None or (sector is None and not signal.has_separate_patterns):
        return {None: ""}
    names = _axes.part_names(signal.second)
    return {part: names[part] for part in (range(len(names)) if sector is None else [sector])}


def row_axis(rows: Rows, against: str | None) -> tuple[np.ndarray, str]:
    if against is None:
        return np.arange(len(rows)), "Row"
    values, units = rows.values_of(against)
    return values, with_units(against, units)


def note_lost_rows(ax: Axes, rows: Rows, empty_points: int = 0) -> None:
    lines = []
    if count := np.count_nonzero(rows.lost):
        lines += [f"{count:,} of {len(rows):,} rows not integrated"]
        lines += [", ".join(count_flagged(rows.status))]
    if empty_points:
        lines += [f"{empty_points:,} of the points without a row"]
    if lines:
        ax.set_title("\n".join(lines), loc="right", color=LOST_COLOUR, fontsize="small")


def intensity_label(signal: Signal, sector: int | None) -> str:
    if signal.second is None:
        return "Intensity"
    if sector is not None:
        return f"Intensity, {_axes.part_names(signal.second)[sector]}"
    over = {"azimuthal": "sectors", "sector": "sectors", "region": "regions"}
    return f"Intensity (mean of the {over.get(signal.second.kind, 'second axis')})"


def mean_label(rows: Rows, bins: slice) -> str:
    low, high = edges_of(rows.axis, bins)[[0, -1]]
    return f"Mean intensity, {label_of(rows.axis)} from {low:.4g} to {high:.4g}"
