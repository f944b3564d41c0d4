"""`ringsum plot`."""

import argparse
import errno
import io
import os
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ringsum import InputError, RunError
from ringsum._result_file import is_finished, stamp_of
from ringsum.plot._draw import FIGURE_INCHES, KINDS, plot, require_matplotlib
from ringsum.plot._rows import NoSuchRow

# A figure replaces only a file that names this as its maker, in the place that the format has.
MAKER = "made by ringsum plot"
FORMATS: dict[str, dict[str, Any]] = {
    ".png": {"metadata": {"Software": MAKER}},
    ".pdf": {"metadata": {"Creator": MAKER}},
    ".svg": {"metadata": {"Creator": MAKER}},
    ".jpg": {"pil_kwargs": {"comment": MAKER}},
}
MARK_BYTES = 1 << 16  # from either end of the file
WATCH_SECONDS = 0.5


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs `ringsum plot ARGUMENTS` and returns the exit status."""
    options = vars(parser().parse_args(arguments))
    try:
        (watch if options.pop("watch", False) else save)(**options)
    except (InputError, ModuleNotFoundError) as error:
        print(f"ringsum: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except (OSError, RunError) as error:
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
    add("--watch", action="store_true", help="draw it again as rows arrive, until it is finished")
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


def swap_in(path: Path, content: bytes) -> None:
    """So that a viewer never finds half a figure."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.ringsum-partial-{os.getpid()}")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(content)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def check_output(source: Path, output: Path) -> None:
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


def render(source: Path, suffix: str, title: str | None = None, **options: Any) -> bytes:
    from matplotlib.figure import Figure

    from ringsum.plot._axes import printable

    figure = Figure(figsize=FIGURE_INCHES, layout="compressed")
    ax = plot(source, ax=figure.add_subplot(), **options)
    ax.set_title(printable(source.name if title is None else title), loc="left", parse_math=False)
    drawn = io.BytesIO()
    figure.savefig(drawn, format=suffix[1:], dpi=120, **FORMATS[suffix])
    return drawn.getvalue()


def save(source: Path, output: Path, **options: Any) -> None:
    check_output(source, output)
    store(output, render(source, output.suffix.lower(), **options))


def watch(source: Path, output: Path, **options: Any) -> None:
    """The result need not exist yet."""
    check_output(source, output)
    if not source.exists():
        print(f"ringsum: waiting for {source}", file=sys.stderr)
    drawn = None
    while True:
        start, stamp, is_last = time.monotonic(), stamp_of(source), False
        try:
            # Asked first, so that the last figure has every row.
            is_last = source.exists() and is_finished(source)
            if is_last or (source.exists() and stamp != drawn):
                figure = render(source, output.suffix.lower(), latest=True, **options)
                check_output(source, output)
                swap_in(output, figure)
                drawn = stamp
            if is_last:
                return
        except NoSuchRow:
            if is_last:
                raise
        except (InputError, RunError):
            # A file that changed as it was read gets another try.
            if stamp_of(source) == stamp or not is_replaceable(output):
                raise
        # Drawing takes no more than a third of a core from the run.
        time.sleep(max(WATCH_SECONDS, 2 * (time.monotonic() - start)))
