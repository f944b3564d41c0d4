"""The Python package against pyFAI and against the command line. Prints Markdown tables.

One uncompressed 4M frame in memory, on one core, both warm: `integrate` against pyFAI's
`integrate1d`. Then a series of files: `integrate_files` against `ringsum integrate`, each with its
set-up. The contenders take turns, the best time of each counts, and the results are compared.
"""

import argparse
import functools
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import harness

sys.path.insert(0, str(harness.PROGRAM.parent / "python"))

# isort: split
import h5py  # noqa: E402
import numpy as np  # noqa: E402
import pyFAI  # noqa: E402

import ringsum  # noqa: E402
from judge import Judge  # noqa: E402
from peers import Task  # noqa: E402
from timed_runs import distinct_frames  # noqa: E402

# pyFAI's default, and its two full-splitting engines for a CPU.
METHODS = [("bbox", "csr", "cython"), ("full", "csr", "cython"), ("full", "csc", "cython")]


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_of(contenders: Mapping[str, Callable[[], float]], turns: int) -> dict[str, float]:
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(turns):
        for name, timed in contenders.items():
            best[name] = min(best[name], timed())
    return best


def one_frame(workload: str, stack: Path, poni: Path, turns: int) -> None:
    with h5py.File(stack) as file:
        frame = file[harness.image_dataset(file)][0]
    ours, theirs = ringsum.Integrator(poni, device="cpu"), pyFAI.load(str(poni))
    calls: dict[str, Callable[[], object]] = {"ringsum": lambda: ours.integrate(frame)}
    for method in METHODS:
        calls[" ".join(method[:2])] = functools.partial(
            theirs.integrate1d, frame, 1000, method=method
        )

    def warm_seconds(call: Callable[[], object]) -> float:
        return min(seconds_of(call) for _ in range(3))

    best = best_of({name: functools.partial(warm_seconds, c) for name, c in calls.items()}, turns)
    Judge(stack, poni, Task()).check([0], ours.integrate(frame).intensity[None])
    our_seconds = best.pop("ringsum")
    harness.print_row(
        workload,
        f"{our_seconds * 1e3:.2f}",
        *(f"{seconds * 1e3:.1f}" for seconds in best.values()),
        f"{min(best.values()) / our_seconds:.1f}x",
    )


def files(series: Path, poni: Path, judge: Judge, device: str, turns: int) -> None:
    results = {}

    def command() -> float:
        run = harness.integrate(series, poni, ("--device", device))
        results["command line"] = run.intensity
        return run.seconds

    def module(name: str, output: Path | None) -> float:
        start = time.perf_counter()
        integrator = ringsum.Integrator(poni, device=device, progress=False)
        result = integrator.integrate_files(series, output=output)
        del integrator
        seconds = time.perf_counter() - start
        results[name] = result.intensity
        if output is not None:
            output.unlink()
        return seconds

    contenders: dict[str, Callable[[], float]] = {"command line": command}
    for name, output in [("Python, to a file", series.with_suffix(".nxs")), ("in memory", None)]:
        contenders[name] = functools.partial(module, name, output)
    best = best_of(contenders, turns)
    frames = len(results["command line"])
    rows = judge.rows(frames)
    judge.check(rows, results["command line"][rows])
    harness.print_head(f"{frames} frames on {device}", "Seconds", "Of the command line's")
    for name, seconds in best.items():
        np.testing.assert_allclose(results[name], results["command line"], rtol=1e-5)
        harness.print_row(name, f"{seconds:.3f}", f"{seconds / best['command line']:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="*", default=["ramp", "powder", "sparse"])
    parser.add_argument("--frames", type=int, default=1024, help="in the series; 0 for none")
    parser.add_argument("--device", default="cpu", help="for the series")
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        titles = [f"pyFAI {' '.join(method[:2])}" for method in METHODS]
        if arguments.workloads:
            harness.print_head("One frame, ms", "ringsum", *titles, "Against pyFAI's best")
        for workload in arguments.workloads:
            with harness.pinned([max(os.sched_getaffinity(0))]):
                one_frame(workload, *harness.synthesise(folder, workload, 1), arguments.turns)
        if arguments.frames > 0:
            distinct = distinct_frames("powder")
            stack, poni = harness.synthesise(folder / "stack", "powder", distinct)
            harness.link_series([stack], folder / "series", math.ceil(arguments.frames / distinct))
            judge = Judge(stack, poni, Task())
            files(folder / "series", poni, judge, arguments.device, arguments.turns)


if __name__ == "__main__":
    main()
