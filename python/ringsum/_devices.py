"""The hardware that ringsum can use."""

import json
import subprocess
from typing import Any

from _ringsum_command import PROGRAM
from ringsum._errors import RunError


def devices() -> dict[str, Any]:
    """The CPU's kernels and the GPUs, as `ringsum devices --json` lists them.

    Another process does the asking, so this one starts no GPU driver and can still fork.
    """
    done = subprocess.run([PROGRAM, "devices", "--json"], capture_output=True, text=True)
    if done.returncode != 0:
        raise RunError(f"the devices cannot be listed: {done.stderr.strip()}")
    return json.loads(done.stdout)
