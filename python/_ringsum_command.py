"""The `ringsum` command. It lies outside the package, so as not to wait for NumPy's import."""

import os
import signal
import sys
from typing import NoReturn

PROGRAM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "ringsum", "ringsum")


def main() -> NoReturn:
    # Python ignores SIGPIPE, which the program would inherit.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.environ.setdefault("RINGSUM_PYTHON", sys.executable)  # for `ringsum plot`
    os.execv(PROGRAM, ["ringsum", *sys.argv[1:]])
