"""What the benchmarks share: timing ringsum, making stacks and printing tables. Import it before
pyFAI or bitshuffle, so that they start with one thread."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = "1"

import h5py  # noqa: E402
import hdf5plugin  # noqa: E402, F401  (large cakes are compressed)
import numpy as np  # noqa: E402

PROGRAM = Path(os.environ.get("RINGSUM", Path(__file__).parent.parent / "build" / "ringsum"))

DISTINCT_MEGABYTES = 500  # of stored frames in a series: more than any last-level cache

sys.path.append(str(PROGRAM.parent / "python"))  # the module, if it is not installed

# A child's peak memory starts at its parent's, so a small process has to start it.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Run:
    seconds: float  # the whole command, measured from outside
    peak_bytes: float
    flush_seconds: float  # of an fsync after the command, for a program that does none itself
    intensity: np.ndarray
    errors: np.ndarray | None
    report: dict[str, Any]

    @property
    def rate(self) -> float:
        return self.report["frames"] / self.seconds

    @property
    def working_rate(self) -> float:
        return self.report["frames"] / (self.seconds - self.report["setup_seconds"])


def integrate(
    source: Path,
    poni: Path,
    flags: Sequence[object] = ("--device", "cpu"),
    cores: Collection[int] | None = None,
    rows: Sequence[int] | None = None,
    program: Path = PROGRAM,
) -> Run:
    """Runs `ringsum integrate` on the given cores, or on this process's, and reads the given rows
    of the result, or all. Any failure raises."""
    allowed = cores or os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        output, report = Path(folder) / "result.h5", Path(folder) / "report.json"
        command = [program, "integrate", source, "--poni", poni, "-o", output, "--report", report]
        words = [sys.executable, "-S", "-c", LAUNCHER, *command, "--quiet", *flags]
        done = subprocess.run(
            list(map(str, words)),
            check=True,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        seconds, peak_bytes = map(float, done.stdout.split())
        start = time.perf_counter()
        with output.open("rb") as stream:
            os.fsync(stream)
        flush_seconds = time.perf_counter() - start
        with h5py.File(output) as file:
            data = file["entry/data"]
            intensity = read_rows(data["I"], rows)
            errors = read_rows(data["I_errors"], rows) if "I_errors" in data else None
        summary = json.loads(report.read_text())
        return Run(seconds, peak_bytes, flush_seconds, intensity, errors, summary)


def read_rows(stored: h5py.Dataset, rows: Sequence[int] | None) -> np.ndarray:
    return stored[()] if rows is None else np.array([stored[row] for row in rows])


def stage_rates(
    source: Path, poni: Path, flags: Sequence[object], cores: Collection[int] | None
) -> list[tuple[str, float]]:
    """Each stage that `ringsum bench` times, with its frames a second."""
    command = [PROGRAM, "bench", source, "--poni", poni, "--seconds", 3, "--json", *flags]
    with pinned(cores):
        done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE)
    return [(rate["stage"], rate["frames_per_second"]) for rate in json.loads(done.stdout)["rates"]]


@contextlib.contextmanager
def pinned(cores: Collection[int] | None) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def synthesise(folder: Path, workload: str, frames: int) -> tuple[Path, Path]:
    """Returns the stack and its PONI file."""
    command = [PROGRAM, "synth", folder, "--workload", workload, "--frames", frames]
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)
    os.sync()  # or a timed run's fsync could wait for these bytes
    return folder / f"{workload}.h5", folder / f"{workload}.poni"


def image_dataset(file: h5py.File) -> str:
    return file.visititems(lambda name, item: name if getattr(item, "ndim", 0) == 3 else None)


def link_series(files: list[Path], folder: Path, copies: int) -> list[Path]:
    """Fills a new folder with a long series that takes no space."""
    folder.mkdir()
    links = []
    for number, file in enumerate(files * copies):
        links.append(folder / f"part{number}{''.join(file.suffixes)}")
        links[-1].hardlink_to(file)
    return links


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
