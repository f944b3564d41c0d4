"""What input files hold."""

import json
import subprocess
from collections.abc import Iterable
from typing import Any

from _ringsum_command import PROGRAM
from ringsum._errors import InputError, reword
from ringsum._integrator import _file_names
from ringsum._keywords import Path


def info(paths: Path | Iterable[Path], *, channel: str | int | None = None) -> dict[str, Any]:
    """The frames, their shape, gaps and the rest, as `ringsum info --json` gives them."""
    flags = [] if channel is None else [f"--channel={channel}"]
    words = [PROGRAM, "info", "--json", *flags, "--", *_file_names(paths)]
    done = subprocess.run(words, capture_output=True, text=True, errors="surrogateescape")
    if done.returncode != 0:
        cause = done.stderr.rpartition("ringsum: error: ")[2].strip()
        raise InputError(reword(cause or "the inputs cannot be read"))
    return json.loads(done.stdout)
