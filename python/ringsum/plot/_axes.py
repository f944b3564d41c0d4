"""Labels, scales and images. Names come from files and users, so no text is taken for mathtext."""

from typing import Any

import numpy as np
from matplotlib import colormaps, colors, ticker
from matplotlib.axes import Axes

from ringsum._result import Axis

IMAGE_ROWS = 1000  # about what a screen can show
SMOOTHED_COLUMNS = 64
MOST_IN_LEGEND = 12

NO_DATA_COLOUR = "0.82"
SYMBOLS = {
    "2theta": "2θ",
    "chi": "χ",
    "chigi": "χ from the normal",
    "qip": "q in plane",
    "qoop": "q out of plane",
    "d*2": "d*²",
    "degrees": "°",
    "angstrom": "Å",
    "1/nm": "nm⁻¹",
    "1/angstrom": "Å⁻¹",
    "1/nm^2": "nm⁻²",
    "1/angstrom^2": "Å⁻²",
}


def printable(text: str) -> str:
    """A name that is not UTF-8 holds surrogates, which cannot be drawn."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def with_units(name: str, units: str) -> str:
    return f"{name} ({SYMBOLS.get(units, units)})" if units else name


def label_of(axis: Axis) -> str:
    return with_units(SYMBOLS.get(axis.quantity, axis.quantity), axis.symbol)


def set_labels(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(printable(x), parse_math=False)
    ax.set_ylabel(printable(y), parse_math=False)


def part_names(axis: Axis) -> list[str]:
    """Of each bin of a second axis."""
    if axis.sectors is not None:
        return [f"χ {low:g}° to {high:g}°" for low, high in axis.sectors]
    if axis.kind == "region":
        return [f"region {label:g}" for label in axis.centres]
    return [f"{label_of(axis)} at {centre:.4g}" for centre in axis.centres]


def add_legend(ax: Axes) -> None:
    if len(ax.lines) <= MOST_IN_LEGEND:
        for text in ax.legend(loc="upper right", frameon=False).get_texts():
            text.set_parse_math(False)


def whole_ticks(axis: Any) -> None:
    axis.set_major_locator(
        ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )
    axis.set_major_formatter("{x:,.0f}")


def _is_even(edges: np.ndarray) -> bool:
    steps = np.diff(edges)
    return np.allclose(steps, steps.mean(), rtol=1e-4, atol=0)


def edges_around(centres: np.ndarray) -> np.ndarray:
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5])
    between = (centres[1:] + centres[:-1]) / 2
    return np.r_[2 * centres[0] - between[0], between, 2 * centres[-1] - between[-1]]


def edges_of(axis: Axis, bins: slice) -> np.ndarray:
    edges = edges_around(axis.centres) if axis.edges is None else axis.edges
    return edges[bins.start : bins.stop + 1]


def set_bin_scale(ax: Axes, axis: Axis, log_x: bool) -> None:
    """Of the x axis. Logarithmic bins get a logarithmic one unasked."""
    edges = axis.edges
    has_log_bins = edges is not None and edges.min() > 0 and not _is_even(edges)
    if log_x or (edges is not None and has_log_bins and _is_even(np.log(edges))):
        ax.set_xscale("log", nonpositive="mask")
        ax.xaxis.set_major_formatter("{x:g}")
        if edges is not None and edges[-1] < 100 * edges[edges > 0].min(initial=np.inf):
            ax.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
    else:
        set_angle_ticks(ax.xaxis, axis)


def set_angle_ticks(drawn: Any, axis: Axis) -> None:
    if axis.unit in ("chi_deg", "chigi_deg"):
        drawn.set_major_locator(ticker.MaxNLocator(steps=[1, 1.5, 3, 4.5, 9, 10]))


def show_image(
    ax: Axes, image: np.ndarray, x_edges: np.ndarray, y_edges: np.ndarray, log: bool, label: str
) -> None:
    shown = image[np.isfinite(image) & ((image > 0) | (not log))]
    low, high, ends = 1.0, 10.0, "neither"
    if shown.size:
        # A few hot values must not leave everything else one colour.
        low, high = np.percentile(shown, [0.1, 99.9], method="nearest")
        ends = "max" if high < shown.max() else "neither"
    style: dict[str, Any] = {
        "norm": colors.LogNorm(low, high) if log else colors.Normalize(low, high),
        "cmap": colormaps["viridis"].with_extremes(bad=NO_DATA_COLOUR),
    }
    drawn: Any
    if _is_even(x_edges) and _is_even(y_edges) and ax.get_xscale() == "linear":
        # matplotlib smooths a wide image along both axes, which would blend a few rows.
        if image.shape[1] > SMOOTHED_COLUMNS:
            image = np.repeat(image, max(IMAGE_ROWS // len(image), 1), axis=0)
        extent = x_edges[0], x_edges[-1], y_edges[0], y_edges[-1]
        drawn = ax.imshow(image, origin="lower", extent=extent, aspect="auto", **style)
    else:
        first = 0 if ax.get_xscale() == "linear" else np.count_nonzero(x_edges[:-2] <= 0)
        drawn = ax.pcolormesh(x_edges[first:], y_edges, image[:, first:], rasterized=True, **style)
    ax.set(xlim=sorted(ax.get_xlim()), ylim=sorted(ax.get_ylim()))
    bar = ax.figure.colorbar(drawn, ax=ax, extend=ends)
    bar.set_label(printable(label), parse_math=False)


def keep_proportions(ax: Axes) -> None:
    """For two axes in one unit, unless that leaves a sliver."""
    width, height = np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())
    if max(width, height) < 5 * min(width, height) and ax.get_xscale() == "linear":
        ax.set_aspect("equal")
