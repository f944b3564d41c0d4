"""Draws docs/speed.svg from the tables in docs/performance.md, so that the two always agree."""

from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

DOCS = Path(__file__).parent.parent / "docs"
COLOURS = {"ringsum": "#0b5fa5", "bslz4-to-sparse": "#e08a1e", "pyFAI": "#8a8a8a"}
# A section of the page, its table's column with the limit, and the panel's title.
PANELS = [
    ("One core", "Reading and LZ4 alone", "One Xeon core"),
    ("One GPU", "Bus", "One H200 and 16 cores"),
]
WORKLOADS = 3  # the first rows of each table


def first_table(page: str, section: str) -> list[dict[str, str]]:
    lines = page.split(f"\n## {section}\n")[1].splitlines()
    head, _, *rows = (
        [cell.strip(" `") for cell in line.split("|")] for line in lines if "|" in line
    )
    return [dict(zip(head, row, strict=True)) for row in rows[:WORKLOADS]]


def draw(axes: Axes, rows: list[dict[str, str]], limit: str) -> None:
    def rates(column: str) -> list[float]:
        return [float(row[column].replace(",", "")) for row in rows]

    names = [name for name in COLOURS if name in rows[0]]
    height = 0.8 / len(names)
    for place, name in enumerate(names):
        lines = [line - 0.4 + (place + 0.5) * height for line in range(len(rows))]
        bars = axes.barh(lines, rates(name), 0.9 * height, color=COLOURS[name], label=name)
        inside = name == "ringsum"
        labels = [row[name] for row in rows]
        axes.bar_label(
            bars, labels, padding=-42 if inside else 3, color="white" if inside else "black"
        )
    tops = [line - 0.45 for line in range(len(rows))]
    axes.vlines(rates(limit), tops, [top + 0.9 for top in tops], "black", label=f"Limit: {limit}")
    axes.set_yticks(range(len(rows)), [row["Workload"] for row in rows])
    axes.set(xscale="log", xlabel="Frames a second", xlim=(min(rates("pyFAI")) / 3, None))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False)


def main() -> None:
    page = (DOCS / "performance.md").read_text()
    plt.rcParams.update({"svg.hashsalt": "ringsum", "svg.fonttype": "none", "font.size": 9})
    figure, panels = plt.subplots(1, len(PANELS), figsize=(9, 3.6), layout="constrained")
    for axes, (section, limit, title) in zip(panels, PANELS, strict=True):
        draw(axes, first_table(page, section), limit)
        axes.set_title(title)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
