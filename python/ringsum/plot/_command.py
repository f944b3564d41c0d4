"""`ringsum plot`."""

import argparse
import errno
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ringsum import InputError
from ringsum.plot._draw import FIGURE_INCHES, KINDS, plot, require_matplotlib

# A figure replaces only a file that names this as its maker, in the place that the format has.
MAKER = "made by ringsum plot"
FORMATS: dict[str, dict[str, Any]] = {
    ".png": {"metadata": {"Software": MAKER}},
    ".pdf": {"metadata": {"Creator": MAKER}},
    ".svg": {"metadata": {"Creator": MAKER}},
    ".jpg": {"pil_kwargs": {"comment": MAKER}},
}
MARK_BYTES = 1 << 16  # from either end of the file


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
    add("--against", metavar="NAME", help="a motor, a counter, time, scan or point, for the rows")
    add("--reduction", metavar="NAME", help="one that --roi or --also made")
    add("--sector", type=int, metavar="N", help="one sector or region, from 0")
    add("--radial-range", type=float, nargs=2, metavar=("LO", "HI"), help="a map shows its mean")
    add("--log", action="store_true", help="a logarithmic intensity scale")
    add("--log-x", action="store_true", help="a logarithmic radial axis")
    add("--map", type=int, nargs=2, metavar=("SLOW", "FAST"), help="default: the result's own")
    add("--snake", action="store_true", help="odd lines of that map run backwards")
    add("--title", metavar="TEXT", help="default: the file's name")
    return parser


def is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        head = file.read(MARK_BYTES)
        file.seek(max(0, path.stat().st_size - MARK_BYTES))
        return not head or MAKER.encode() in head + file.read()


def store(path: Path, content: bytes) -> None:
    """In place, so that links and permissions stay."""
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    # Some folders cannot be read, and some file systems sync none.
    try:
        folder = os.open(path.resolve().parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise


def save(source: Path, output: Path, title: str | None = None, **options: Any) -> None:
    if output.suffix.lower() not in FORMATS:
        raise InputError(f"{output}: a figure's name ends in one of {', '.join(FORMATS)}")
    if not output.parent.is_dir():
        raise InputError(f"{output.parent}: no such folder")
    if output.exists() and source.exists() and output.samefile(source):
        raise InputError(f"{output} is the input")
    if not is_replaceable(output):
        raise InputError(
            f"will not replace {output}: it is not a figure of `ringsum plot`; "
            "choose another name, or delete it first"
        )
    require_matplotlib()
    from matplotlib.figure import Figure

    from ringsum.plot._axes import printable

    figure = Figure(figsize=FIGURE_INCHES, layout="compressed")
    ax = plot(source, ax=figure.add_subplot(), **options)
    ax.set_title(printable(source.name if title is None else title), loc="left", parse_math=False)
    drawn, suffix = io.BytesIO(), output.suffix.lower()
    figure.savefig(drawn, format=suffix[1:], dpi=120, **FORMATS[suffix])
    store(output, drawn.getvalue())
