"""What input files hold."""

import json
from collections.abc import Iterable
from typing import Any

from ringsum import _core
from ringsum._integrator import _file_names
from ringsum._keywords import Path
from ringsum._listener import Listener


def info(paths: Path | Iterable[Path], *, channel: str | int | None = None) -> dict[str, Any]:
    """The frames, their shape, gaps and the rest, as `ringsum info --json` gives them."""
    with Listener():
        report = _core.describe_inputs(
            _file_names(paths), None if channel is None else str(channel)
        )
    return json.loads(report)
