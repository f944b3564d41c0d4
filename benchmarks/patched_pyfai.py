"""pyFAI's own calls, with and without ringsum.patch_pyfai(), on one core. Prints a Markdown table.

The frames are int32, of a Pilatus 1M with its gaps, and differ from call to call. The two take
turns, the best mean of each counts, and every result is compared.
"""

import argparse
import math
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import harness

# isort: split
import numpy as np
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

import ringsum


class Case(NamedTuple):
    name: str
    call: Callable[[AzimuthalIntegrator, np.ndarray], Any]
    target: float | None = None  # times as fast


def cases(mask: np.ndarray) -> list[Case]:
    full = {"method": ("full", "csr", "cython"), "mask": mask, "polarization_factor": 0.99}
    variance = np.full(mask.shape, 50, np.float32)

    def pattern(**keywords: Any) -> Callable[[AzimuthalIntegrator, np.ndarray], Any]:
        return lambda ai, frame: ai.integrate1d(frame, 1000, **keywords)

    return [
        Case("Pattern, pyFAI's defaults", pattern(), 12),
        Case("`full`, mask, polarization, Poisson", pattern(error_model="poisson", **full)),
        Case("A variance image", pattern(variance=variance)),
        Case("Azimuthal errors", pattern(error_model="azimuthal")),
        Case("Cake, 1000 × 360", lambda ai, frame: ai.integrate2d(frame, 1000, 360), 5),
        Case("Cake, Poisson", lambda ai, f: ai.integrate2d(f, 1000, 360, error_model="poisson")),
        Case("`sigma_clip`, Poisson", lambda ai, f: ai.sigma_clip(f, 1000, error_model="poisson")),
    ]


def make_integrator() -> AzimuthalIntegrator:
    return AzimuthalIntegrator(0.2, 0.09, 0.08, 0.01, detector="Pilatus1M", wavelength=1e-10)


def make_frames(count: int) -> np.ndarray:
    ai, rng = make_integrator(), np.random.default_rng(0)
    rings = 30 + 300 * np.sin(ai.center_array(unit="q_nm^-1")) ** 40
    frames = rng.poisson(rings, (count, *rings.shape)).astype(np.int32)
    frames[:, ai.detector.mask != 0] = -1
    frames[:, rng.random(rings.shape) < 1e-4] = -2
    return frames


def timed(case: Case, ai: AzimuthalIntegrator, frames: np.ndarray) -> tuple[float, float, Any]:
    """The seconds of the first call, the mean of those after it, and the last result."""
    start = time.perf_counter()
    result = case.call(ai, frames[-1])
    first = time.perf_counter()
    for frame in frames:
        result = case.call(ai, frame)
    return first - start, (time.perf_counter() - first) / len(frames), result


def measure(case: Case, frames: np.ndarray, turns: int) -> None:
    theirs = ours = their_first = our_first = math.inf
    for _ in range(turns):
        first, seconds, wanted = timed(case, make_integrator(), frames)
        theirs, their_first = min(theirs, seconds), min(their_first, first)
        with ringsum.patch_pyfai() as patch:
            first, seconds, found = timed(case, make_integrator(), np.tile(frames, (4, 1, 1)))
        ours, our_first = min(ours, seconds), min(our_first, first)
        if patch.passed_on:
            raise SystemExit(f"{case.name}: {patch}")
        for pair in zip((*found, found.count), (*wanted, wanted.count), strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-6)
    times = [f"{seconds * 1e3:.3g}" for seconds in (theirs, ours)]
    firsts = f"{their_first * 1e3:.0f}; {our_first * 1e3:.0f}"
    harness.print_row(case.name, *times, f"{theirs / ours:.1f}x", case.target or "", firsts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=8)
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    frames = make_frames(arguments.frames)
    harness.print_head("One call, ms", "pyFAI CSR", "Patched", "Gain", "Target", "The first")
    with harness.pinned([max(os.sched_getaffinity(0))]):
        for case in cases((frames[0] < 0).astype(np.int8)):
            measure(case, frames, arguments.turns)


if __name__ == "__main__":
    main()
