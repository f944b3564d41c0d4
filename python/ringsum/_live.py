"""Rows while the detector runs."""

import queue
import threading
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from ringsum import _core, _result_file, _result_memory
from ringsum._errors import RunError, RunWarning, reword, warn
from ringsum._listener import Listener
from ringsum._result import Result

POLL_SECONDS = 0.03


class LiveStatus(NamedTuple):
    """Counts since the start."""

    frames_done: int = 0  # flagged ones included
    frames_lost: int = 0  # flagged, for whatever reason
    frames_waiting: int = 0
    bytes_waiting: int = 0
    messages_discarded: int = 0


class Events(Listener):
    """Only queues what the run says. A warning that raised on its thread would end it."""

    def __init__(self) -> None:
        super().__init__()
        self.queue: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self.has_begun = threading.Event()
        self.was_ready = False
        self.latest = LiveStatus()

    def warn(self, text: str) -> None:
        self.queue.put(("warning", reword(text)))

    def ready(self) -> None:
        self.was_ready = True
        self.has_begun.set()

    def started(self, output: str) -> None:
        self.queue.put(("started", output))

    def ended(self, name: str, refusal: str) -> None:
        if refusal:
            self.warn(f"{name} is refused: {refusal}")
        self.queue.put(("ended", None))

    def status(self, *counts: int) -> None:
        self.latest = LiveStatus(*counts)
        self.progress(0, 0)  # ends the run if Python is exiting


def _work(run: _core.LiveRun, events: Events, arguments: tuple[Any, Any, Any, Any]) -> None:
    failure: BaseException | None = None
    try:
        with events:
            if error := run.run(*arguments, events):
                failure = RunError(reword(error))
    except BaseException as error:
        failure = error
    events.queue.put(("finished", failure))
    events.has_begun.set()


class Live:
    """A run that goes on in the background. Looping over it yields each scan's new rows.

    They are read from the output, so a slow loop gets longer blocks, and holds nothing up.
    """

    def __init__(
        self,
        core: _core.Integrator,
        inputs: list[str],
        settings: dict[str, Any],
        live_settings: dict[str, Any],
    ) -> None:
        self._run, self._events = _core.LiveRun(), Events()
        self._output: str | None = None  # of the scan that the loop has reached
        self._next_row = 0
        self._is_finished = False
        work = self._run, self._events, (core, inputs, settings, live_settings)
        self._thread = threading.Thread(target=_work, args=work, name="ringsum live", daemon=True)
        weakref.finalize(self, self._run.stop)
        self._thread.start()
        try:
            self._events.has_begun.wait()
        finally:
            if not self._events.was_ready:
                self.close()

    @property
    def status(self) -> LiveStatus:
        return self._events.latest

    def stop(self) -> None:
        """Ends the run once what has arrived is done. The loop still yields those rows."""
        self._run.stop()

    def close(self) -> None:
        """Stops, waits until the output is stored, and raises if the run failed."""
        self.stop()
        self._thread.join()
        while not self._is_finished:
            self._take(*self._events.queue.get())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Result]:
        while not self._is_finished:
            try:
                kind, value = self._events.queue.get(timeout=POLL_SECONDS if self._output else None)
            except queue.Empty:
                kind, value = "poll", None
            block = self._new_rows(kind == "ended") if kind in ("poll", "ended") else None
            self._take(kind, value)
            if block is not None:
                _result_memory.warn_of_failures(block, f"{block.path}: ")
                yield block

    def _take(self, kind: str, value: Any) -> None:
        if kind == "warning":
            warn(value, RunWarning)
        elif kind in ("started", "ended"):
            self._output, self._next_row = value, 0
        elif kind == "finished":
            self._is_finished = True
            if value is not None:
                raise value

    def _new_rows(self, has_ended: bool) -> Result | None:
        if self._output is None:
            return None
        block = _result_file.load_new_rows(self._output, self._next_row, has_ended)
        if block is not None:
            self._next_row += len(block.row_status)
        return block
