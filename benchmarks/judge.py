"""Checks what the benchmarks time.

ringsum's defaults differ from pyFAI's on purpose, so the check has two steps. Rows of each timed
result are held to the reference kernel's, and the reference kernel, with --like-pyfai, to pyFAI.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

import harness

# isort: split
import numpy as np

from peers import CpuPeer, Task

SAMPLED_COPIES = 4  # of the stack in a series, the first and the last among them


class Judge:
    """For any series that repeats the frames of one stack. It knows every `step`th of them, or
    about four. `peer` is the pyFAI that it was checked against."""

    def __init__(
        self, stack: Path, poni: Path, task: Task, algorithm: str = "csc", step: int = 0
    ) -> None:
        self.poni, self.task, self.peer = poni, task, CpuPeer(stack, poni, task, algorithm)
        self.period = len(self.peer.data)
        self.step = step or max(1, (self.period - 1) // 3)
        flags = [*task.flags(), "--kernel", "reference", "--frames", f"::{self.step}"]
        self.defaults = harness.integrate(stack, poni, flags)
        self.like_pyfai = like = harness.integrate(stack, poni, [*flags, "--like-pyfai"])
        for place in {0, len(like.intensity) - 1}:
            self.peer.check(place * self.step, like.intensity[place], "the reference")

    def rows(self, frames: int, period: int = 0) -> list[int]:
        """Those to check, of a series that repeats the stack's first `period` frames, or all."""
        period = period or self.period
        copies = np.linspace(0, (frames - 1) // period, SAMPLED_COPIES).astype(int).tolist()
        rows = {copy * period + index for copy in copies for index in range(0, period, self.step)}
        return sorted(row for row in rows if row < frames)

    def check(
        self,
        indices: Sequence[int],
        intensity: np.ndarray,
        like_pyfai: bool = False,
    ) -> None:
        """Ends the run unless these are the rows of those frames."""
        reference = self.like_pyfai if like_pyfai else self.defaults
        places = [index % self.period // self.step for index in indices]
        close = np.isclose(intensity, reference.intensity[places], 1e-5, 0, equal_nan=True)
        # A pixel on the threshold can go either way, and a cake has cells that hold only a sliver.
        excused = 10 if self.task.clip or self.task.sectors else 0
        for index, bins in zip(indices, close, strict=True):
            if (wrong := np.count_nonzero(~bins)) > excused:
                raise SystemExit(f"frame {index} differs from the reference in {wrong} bins")

    def run(
        self,
        source: Path,
        frames: int,
        flags: Sequence[object],
        cores: Collection[int] | None = None,
        period: int = 0,
        program: Path = harness.PROGRAM,
        like_pyfai: bool = False,
    ) -> harness.Run:
        """Times the task on a series, and checks it."""
        rows = self.rows(frames, period)
        run = harness.integrate(
            source, self.poni, [*self.task.flags(), *flags], cores, rows, program
        )
        if run.report["frames"] != frames:
            raise SystemExit(f"{source} gave {run.report['frames']} frames, not {frames}")
        self.check([row % (period or self.period) for row in rows], run.intensity, like_pyfai)
        return run
