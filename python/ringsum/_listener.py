"""What a call tells its caller on the way: notices, warnings and progress."""

import atexit
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Self

from ringsum import _core
from ringsum._errors import RunWarning, reword, warn

Progress = bool | Callable[[int, int], object] | None

logger = logging.getLogger("ringsum")

QUIET_SECONDS = 0.5  # a call that ends sooner shows no bar unasked

_calls_under_way: set["Listener"] = set()
_exiting = False


class Listener:
    """A context for one call into the core, which calls its methods on the calling thread."""

    def __init__(self, progress: Progress = False) -> None:
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise TypeError("`progress` takes True, False, None or a function of (done, total)")
        self._progress = progress
        self._start = time.monotonic()
        self._bar: Bar | None = None

    def __enter__(self) -> Self:
        _calls_under_way.add(self)
        if _exiting and threading.current_thread().daemon:
            _calls_under_way.discard(self)
            raise SystemExit
        return self

    def __exit__(self, *exception: object) -> None:
        _calls_under_way.discard(self)
        if self._bar is not None:
            self._bar.close()

    def notify(self, text: str) -> None:
        logger.info("%s", reword(text))

    def warn(self, text: str) -> None:
        warn(reword(text), RunWarning)

    def progress(self, done: int, total: int) -> None:
        if _exiting and threading.current_thread().daemon:
            raise SystemExit
        if callable(self._progress):
            self._progress(done, total)
            return
        seconds = time.monotonic() - self._start
        if self._bar is None and self._wants_bar(seconds):
            self._bar = NotebookBar() if in_notebook() else Bar()
        if self._bar is not None:
            self._bar.show(done, total, seconds)

    def _wants_bar(self, seconds: float) -> bool:
        if self._progress is not None:
            return self._progress is True
        if seconds < QUIET_SECONDS or threading.current_thread() is not threading.main_thread():
            return False
        # The bars of a pool's workers would draw over each other.
        processes = sys.modules.get("multiprocessing")
        if processes is not None and processes.parent_process() is not None:
            return False
        return in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def figures(done: int, total: int, seconds: float) -> str:
    text = f"{done} of {total} frames"
    if done > 0:
        text += f", {done / seconds:.0f} frames/s"
    if 0 < done < total:
        minutes, rest = divmod(round((total - done) * seconds / done), 60)
        text += f", {minutes}:{rest:02} left"
    return text


class Bar:
    """One line of a terminal, drawn over and over."""

    WIDTH = 20

    def show(self, done: int, total: int, seconds: float) -> None:
        filled = "#" * (self.WIDTH * done // max(total, 1))
        line = f"\r[{filled:.<{self.WIDTH}}] {figures(done, total, seconds)}\033[K"
        print(line, end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        print(file=sys.stderr)


class NotebookBar(Bar):
    """Plain HTML, which needs no widget extension."""

    def __init__(self) -> None:
        self._display: Any = None

    def show(self, done: int, total: int, seconds: float) -> None:
        from IPython.display import display

        text = figures(done, total, seconds)
        html = f'<progress value="{done}" max="{total}"></progress> {text}'
        content = {"text/plain": text, "text/html": html}
        if self._display is None:
            self._display = display(content, raw=True, display_id=True)
        else:
            self._display.update(content, raw=True)

    def close(self) -> None:
        pass


@atexit.register
def _end_calls() -> None:
    """A daemon thread that came back from the core after Python had shut down would abort."""
    global _exiting
    _exiting = True
    while _calls_under_way:
        time.sleep(0.01)
    _core.wait_for_starting_gpus()


os.register_at_fork(after_in_child=_calls_under_way.clear)
