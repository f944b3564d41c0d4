"""Tiny frames on two ranks and two cores, with and without Open MPI's yielding of an idle core.

A yield costs a time slice only if another process wants the core, as on an oversubscribed node.
"""

import argparse
import contextlib
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import harness

# isort: split
import h5py
import numpy as np

FRAMES = 40_000
SHAPE = (48, 64)
PONI = """poni_version: 2
Detector: Detector
Detector_config: {"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": [48, 64]}
Distance: 0.02
Poni1: 0.002
Poni2: 0.003
Rot1: 0
Rot2: 0
Rot3: 0
Wavelength: 1e-10
"""
# Shared memory only, so that nothing looks for a network.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", "2"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[None]:
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for other in others:
            other.kill()
            other.wait()


def time_ranks(program: Path, folder: Path, yields: int, right: np.ndarray) -> tuple[float, float]:
    """The seconds of the whole command, and those after its set-up."""
    output, report = folder / "result.h5", folder / "report.json"
    command = [*MPIRUN, "--mca", "mpi_yield_when_idle", yields, program, "integrate"]
    command += [folder / "tiny.h5", "--poni", folder / "tiny.poni", "--device", "cpu", "--quiet"]
    command += ["--bins", 100, "-o", output, "--report", report]
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdin=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    with h5py.File(output) as file:
        np.testing.assert_array_equal(file["entry/data/I"], right)
    output.unlink()
    summary = json.loads(report.read_text())
    return seconds, summary["seconds"] - summary["setup_seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="factor on the length of the runs")
    parser.add_argument("--turns", type=int, default=3, help="the best counts")
    options = parser.parse_args()
    program = harness.PROGRAM.with_name("ringsum-mpi")
    if not (program.exists() and shutil.which("ompi_info")):
        print("Not run: it needs ringsum-mpi and Open MPI.")
        return

    frames = math.ceil(FRAMES * options.scale)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tiny.poni").write_text(PONI)
        with h5py.File(folder / "tiny.h5", "w") as file:
            pixels = np.random.default_rng(0).integers(0, 100, (frames, *SHAPE), np.uint8)
            file["entry/data/data"] = pixels
        flags = ["--device", "cpu", "--bins", 100]
        right = harness.integrate(folder / "tiny.h5", folder / "tiny.poni", flags).intensity
        titles = "without yielding, s", "yielding, s", "ratio"
        harness.print_head(f"{frames:,} frames", "other busy processes", *titles)
        for others in (0, 2):
            with harness.pinned(sorted(os.sched_getaffinity(0))[:2]), busy_processes(others):
                turns = [
                    [time_ranks(program, folder, yields, right) for yields in (0, 1)]
                    for _ in range(options.turns)
                ]
            spinning, yielding = np.min(turns, axis=0)
            spans = "whole command", "after set-up"
            for span, a, b in zip(spans, spinning, yielding, strict=True):
                harness.print_row(span, others, f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}")


if __name__ == "__main__":
    main()
