"""`ringsum plot`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ringsum import InputError
from ringsum.plot._draw import FIGURE_INCHES, KINDS, plot, require

# TIFF is left out, so that a slip cannot overwrite a detector's frame.
FORMATS = (".png", ".pdf", ".svg", ".jpg")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs `ringsum plot ARGUMENTS` and returns the exit status."""
    options = vars(parser().parse_args(arguments))
    try:
        save(**options)
    except (InputError, ModuleNotFoundError) as error:
        print(f"ringsum: error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"ringsum: error: {error}", file=sys.stderr)
        return 1
    return 0


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ringsum plot",
        description="Draw a result of `ringsum integrate`, or the JSON of `ringsum bench`.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("source", type=Path, metavar="FILE")
    add("-o", "--output", type=Path, required=True, metavar="FIGURE", help=", ".join(FORMATS))
    add("--kind", choices=KINDS, help="default: the one that suits the file")
    add("--row", type=int, action="append", metavar="N", help="from 0; a pattern takes several")
    add("--radial-range", type=float, nargs=2, metavar=("LO", "HI"), help="a map shows its mean")
    add("--log", action="store_true", help="a logarithmic intensity scale")
    add("--map", type=int, nargs=2, metavar=("SLOW", "FAST"), help="default: the result's own")
    add("--snake", action="store_true", help="odd lines of that map run backwards")
    add("--title", metavar="TEXT", help="default: the file's name")
    return parser


def save(source: Path, output: Path, title: str | None = None, **options: Any) -> None:
    if output.suffix.lower() not in FORMATS:
        raise InputError(f"{output}: a figure's name ends in one of {', '.join(FORMATS)}")
    if not output.parent.is_dir():
        raise InputError(f"{output.parent}: no such folder")
    if output.exists() and source.exists() and output.samefile(source):
        raise InputError(f"{output} is the input")
    require("matplotlib")
    from matplotlib.figure import Figure

    figure = Figure(figsize=FIGURE_INCHES, layout="compressed")
    ax = plot(source, ax=figure.add_subplot(), **options)
    # A name that is not UTF-8 holds surrogates, which cannot be drawn.
    text = (source.name if title is None else title).encode(errors="replace").decode()
    ax.set_title(text, loc="left", parse_math=False)
    figure.savefig(output, dpi=120)
