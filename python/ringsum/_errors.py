"""Exceptions and warnings."""

import os
import re
import sys
import warnings


class Error(Exception):
    """The base of ringsum's exceptions."""


class InputError(Error, ValueError):
    """The arguments or inputs were refused before any work."""


class RunError(Error, RuntimeError):
    """The work could not go on."""


class FrameWarning(UserWarning):
    """Some frames were not integrated. Their rows hold NaN."""


class RunWarning(UserWarning):
    """Something is amiss with the inputs or a device, but the work goes on."""


def reword(message: str) -> str:
    """The core names options by their flags: `--radial-range` becomes `radial_range`."""

    def keyword(match: re.Match[str]) -> str:
        name = match[2].replace("-", "_")
        return f"`{name}=False`" if match[1] else f"`{name}`"

    message = re.sub(r"--trust ([a-z]+)", r'`Integrator(trust="\1")`', message)
    return re.sub(r"(?<!\S)--(no-)?([a-z][a-z0-9-]*)(?![\w-]|\.\w|/)", keyword, message)


def warn(message: str, category: type[Warning]) -> None:
    """Warns at the caller's line every time, where Python would drop a repeat."""
    package = os.path.dirname(__file__) + os.sep
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "<unknown>")
    warnings.warn_explicit(message, category, frame.f_code.co_filename, frame.f_lineno, module)
