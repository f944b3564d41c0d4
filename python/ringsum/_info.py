"""What input files hold, and what hardware there is."""

import json
import subprocess
import sys
from collections.abc import Iterable
from typing import Any

from ringsum import _core, _keywords
from ringsum._errors import RunError
from ringsum._integrator import _file_names
from ringsum._keywords import Path
from ringsum._listener import Listener

LIST_DEVICES = """import sys
sys.path[:] = sys.argv[1:]
from ringsum import _core
print(_core.devices_report())
"""


def info(
    paths: Path | Iterable[Path],
    *,
    channel: str | int | None = None,
    camera: str | None = None,
    scans: Any = None,
    recursive: bool = False,
) -> dict[str, Any]:
    """The frames, their shape, gaps and the rest, as `ringsum info --json` gives them."""
    settings = _keywords.call_settings(
        {"channel": channel, "camera": camera, "scans": scans, "recursive": recursive}
    )
    with Listener():
        return json.loads(_core.describe_inputs(_file_names(paths), settings))


def devices() -> dict[str, Any]:
    """The CPU's kernels and the GPUs, as `ringsum devices --json` lists them.

    Another interpreter asks the library, so this one starts no GPU driver and can still fork.
    """
    words = [sys.executable, "-c", LIST_DEVICES, *map(str, sys.path)]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode != 0:
        raise RunError(f"the devices cannot be listed: {done.stderr.strip()}")
    return json.loads(done.stdout)
