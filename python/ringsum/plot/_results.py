"""Pictures of integrated frames. No picture hides a row that was not integrated."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, colors, ticker
from matplotlib.axes import Axes

from ringsum import InputError
from ringsum._result import count_flagged, status_words
from ringsum.plot._rows import Rows, finite_mean, part

# A waterfall reads no more rows than a screen can show, nor more values than take a second.
WATERFALL_ROWS = 1000
WATERFALL_VALUES = 1 << 26
SMOOTHED_COLUMNS = 200

NO_DATA_COLOUR = "0.82"
LOST_COLOUR = "tab:red"
SYMBOLS = {
    "2theta": "2θ",
    "d*2": "d*²",
    "degrees": "°",
    "angstrom": "Å",
    "1/nm": "nm⁻¹",
    "1/angstrom": "Å⁻¹",
    "1/nm^2": "nm⁻²",
    "1/angstrom^2": "Å⁻²",
}

Range = tuple[float, float] | None


def pattern(
    ax: Axes,
    rows: Rows,
    *,
    row: int | Sequence[int] | None = None,
    radial_range: Range = None,
    log: bool = False,
) -> None:
    bins = rows.bins_within(radial_range)
    radial, chosen = rows.radial[bins], choose_rows(rows, row)
    for index in chosen:
        intensity, sigma = part(rows.source.intensity, index, bins), None
        if intensity.ndim == 2:
            intensity = finite_mean(intensity, axis=0)
        elif rows.source.sigma is not None:
            sigma = part(rows.source.sigma, index, bins)
        label = f"row {index}" + ("" if sigma is None else ", ± 1σ")
        (line,) = ax.plot(radial, intensity, linewidth=1, label=label)
        if sigma is not None:
            band = (intensity - sigma, intensity + sigma)
            ax.fill_between(radial, *band, color=line.get_color(), alpha=0.3, linewidth=0)
    if log:
        ax.set_yscale("log", nonpositive="mask")
    ax.set(xlabel=radial_label(rows), ylabel=intensity_label(rows))
    ax.margins(x=0)
    if len(rows) > 1 or ax.collections:
        ax.legend(loc="upper right", frameon=False)


def waterfall(ax: Axes, rows: Rows, *, radial_range: Range = None, log: bool = False) -> None:
    bins = rows.bins_within(radial_range)
    most = min(WATERFALL_ROWS, WATERFALL_VALUES // math.prod(rows.source.intensity.shape[1:]))
    step = math.ceil(len(rows) / max(most, 1))
    image = np.concatenate(list(rows.read_patterns(step, bins)))
    extent = (*outer_edges(rows.radial, bins), -0.5, len(image) * step - 0.5)
    show_image(ax, image, log, intensity_label(rows), extent=extent, aspect="auto")
    sampling = "" if step == 1 else f" (1 in {step:,} shown)"
    ax.set(xlabel=radial_label(rows), ylabel="Row" + sampling, ylim=(-0.5, len(rows) - 0.5))
    number_axis(ax.yaxis)
    if rows.lost.any():
        marks = np.unique(np.flatnonzero(rows.lost) // step) * step + (step - 1) / 2
        beside: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "clip_on": False}
        ax.plot(np.ones_like(marks), marks, "<", markersize=5, color=LOST_COLOUR, **beside)
    note_lost_rows(ax, rows)


def cake(
    ax: Axes, rows: Rows, *, row: int | None = None, radial_range: Range = None, log: bool = False
) -> None:
    if rows.cakes is None or rows.azimuthal is None:
        raise InputError("the result has no cakes: integrate with azimuthal bins")
    chosen = choose_rows(rows, row)
    if len(chosen) != 1:
        raise InputError("a cake shows one row")
    bins = rows.bins_within(radial_range)
    extent = (*outer_edges(rows.radial, bins), *outer_edges(rows.azimuthal, slice(None)))
    image = part(rows.cakes.intensity, chosen[0], bins)
    label = "Intensity" if len(rows) == 1 else f"Intensity of row {chosen[0]}"
    show_image(ax, image, log, label, extent=extent, aspect="auto")
    ax.set(xlabel=radial_label(rows), ylabel="χ (°)")
    ax.yaxis.set_major_locator(ticker.MaxNLocator(steps=[1, 1.5, 3, 4.5, 9, 10]))


def scan_map(
    ax: Axes,
    rows: Rows,
    *,
    radial_range: Range = None,
    log: bool = False,
    map: tuple[int, int] | None = None,
    snake: bool = False,
) -> None:
    shape = rows.map_shape if map is None else map
    if shape is None:
        raise InputError("the result is not a map: give its shape, as map SLOW FAST")
    if min(shape) < 1 or math.prod(shape) != len(rows):
        raise InputError(f"a map of {shape[0]} x {shape[1]} does not fit {len(rows)} rows")
    if snake and map is None:
        raise InputError("snake goes with a map's shape")
    bins = rows.bins_within(radial_range)
    means = [finite_mean(block, axis=1) for block in rows.read_patterns(1, bins)]
    image, lost = np.concatenate(means).reshape(shape), rows.lost.reshape(shape).copy()
    if rows.snake if map is None else snake:
        for array in (image, lost):
            array[1::2] = array[1::2, ::-1]
    low, high = outer_edges(rows.radial, bins)
    label = f"Mean intensity, {radial_label(rows)} from {low:.4g} to {high:.4g}"
    show_image(ax, image, log, label, aspect="equal" if max(shape) < 5 * min(shape) else "auto")
    if lost.any():
        slow, fast = np.nonzero(lost)
        # A mark for each cell of a coarser grid, as a killed run may have a million such rows.
        cell = math.ceil(max(shape) / 100)
        _, marked = np.unique(slow // cell * shape[1] + fast // cell, return_index=True)
        ax.plot(fast[marked], slow[marked], ".", markersize=3, color=LOST_COLOUR)
    ax.set(xlabel="Fast axis (point)", ylabel="Slow axis (line)")
    number_axis(ax.xaxis)
    number_axis(ax.yaxis)
    note_lost_rows(ax, rows)


def choose_rows(rows: Rows, row: int | Sequence[int] | None) -> list[int]:
    if row is None:
        if rows.lost.all():
            raise InputError("no row was integrated")
        return [int(np.argmin(rows.lost))]
    chosen = [operator.index(index) for index in np.atleast_1d(row)]
    for index in chosen:
        if not -len(rows) <= index < len(rows):
            raise InputError(f"there is no row {index}: the result has {len(rows)}, from 0")
        if rows.lost[index]:
            code = 0 if rows.status is None else rows.status[index]
            cause = f": {status_words(code)}" if code else ""
            raise InputError(f"row {index} was not integrated{cause}")
    return [index % len(rows) for index in chosen]


def show_image(ax: Axes, image: np.ndarray, log: bool, label: str, **placement: Any) -> None:
    shown = image[np.isfinite(image) & ((image > 0) | (not log))]
    low, high, ends = 1.0, 10.0, "neither"
    if shown.size:
        # A few hot values must not leave everything else one colour.
        low, high = np.percentile(shown, [0.1, 99.9], method="nearest")
        ends = "max" if high < shown.max() else "neither"
    norm = colors.LogNorm(low, high) if log else colors.Normalize(low, high)
    palette = colormaps["viridis"].with_extremes(bad=NO_DATA_COLOUR)
    rows, columns = image.shape
    placement.setdefault("extent", (-0.5, columns - 0.5, -0.5, rows - 0.5))
    # matplotlib smooths a wide image along both axes, which would blend a few rows into each other.
    if columns > SMOOTHED_COLUMNS:
        image = np.repeat(image, max(WATERFALL_ROWS // rows, 1), axis=0)
    drawn = ax.imshow(image, norm=norm, cmap=palette, origin="lower", **placement)
    ax.figure.colorbar(drawn, ax=ax, label=label, extend=ends)


def note_lost_rows(ax: Axes, rows: Rows) -> None:
    if count := np.count_nonzero(rows.lost):
        text = f"{count:,} of {len(rows):,} rows not integrated"
        if rows.status is not None and rows.status.any():
            text += "\n" + ", ".join(count_flagged(rows.status))
        ax.set_title(text, loc="right", color=LOST_COLOUR, fontsize="small")


def number_axis(axis: Any) -> None:
    axis.set_major_locator(
        ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )
    axis.set_major_formatter("{x:,.0f}")


def outer_edges(centres: np.ndarray, bins: slice) -> tuple[float, float]:
    half = (centres[1] - centres[0]) / 2 if len(centres) > 1 else 0.5
    return centres[bins][0] - half, centres[bins][-1] + half


def radial_label(rows: Rows) -> str:
    name, units = (SYMBOLS.get(text, text) for text in (rows.radial_name, rows.radial_units))
    return f"{name} ({units})" if units else name


def intensity_label(rows: Rows) -> str:
    return "Intensity" if rows.patterns else "Intensity (mean of the sectors)"
