"""What the benchmarks share: timing ringsum, pyFAI at its best on a CPU, and checking one by the
other. Import it before pyFAI or bitshuffle, so that they start with one thread."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = "1"

import h5py  # noqa: E402
import hdf5plugin  # noqa: E402, F401  (large cakes are compressed)
import numpy as np  # noqa: E402
import pyFAI  # noqa: E402
from pyFAI.containers import ErrorModel  # noqa: E402

PROGRAM = Path(os.environ.get("RINGSUM", Path(__file__).parent.parent / "build" / "ringsum"))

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
    intensity: np.ndarray
    report: dict[str, Any]

    @property
    def rate(self) -> float:
        return self.report["frames"] / self.seconds


def integrate(
    source: Path,
    poni: Path,
    flags: Sequence[object] = ("--device", "cpu"),
    cores: Collection[int] | None = None,
    rows: Sequence[int] | None = None,
) -> Run:
    """Runs `ringsum integrate` on the given cores, or on this process's, and reads the given rows
    of the result, or all. Any failure raises."""
    allowed = cores or os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        output, report = Path(folder) / "result.h5", Path(folder) / "report.json"
        command = [PROGRAM, "integrate", source, "--poni", poni, "-o", output, "--report", report]
        words = [sys.executable, "-S", "-c", LAUNCHER, *command, "--quiet", *flags]
        done = subprocess.run(
            list(map(str, words)),
            check=True,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        seconds, peak_bytes = map(float, done.stdout.split())
        with h5py.File(output) as file:
            stored = file["entry/data/I"]
            intensity = stored[()] if rows is None else np.array([stored[row] for row in rows])
        return Run(seconds, peak_bytes, intensity, json.loads(report.read_text()))


def stage_rates(
    source: Path, poni: Path, flags: Sequence[object], cores: Collection[int] | None
) -> list[tuple[str, float]]:
    """Each stage that `ringsum bench` times, with its frames a second."""
    command = [PROGRAM, "bench", source, "--poni", poni, "--seconds", 4, "--json", *flags]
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
    return folder / f"{workload}.h5", folder / f"{workload}.poni"


def image_dataset(file: h5py.File) -> str:
    return file.visititems(lambda name, item: name if getattr(item, "ndim", 0) == 3 else None)


def link_series(files: list[Path], folder: Path, copies: int) -> list[Path]:
    """Fills a new folder with a long series that takes no room."""
    folder.mkdir()
    links = []
    for number, file in enumerate(files * copies):
        links.append(folder / f"part{number}{''.join(file.suffixes)}")
        links[-1].hardlink_to(file)
    return links


class Peer:
    """pyFAI's bare full-split CSC engine with 1000 bins, set up beforehand."""

    def __init__(self, poni: Path) -> None:
        integrator = pyFAI.load(str(poni))
        blank = np.zeros(integrator.detector.shape, "f4")
        first = integrator.integrate1d(blank, 1000, method=("full", "csc", "cython"))
        self.engine = integrator.engines[first.method].engine
        self.solid_angle = integrator.solidAngleArray().astype("f4")

    def integrate(self, frame: np.ndarray, **options: object) -> Any:
        invalid = -1 if frame.dtype.kind == "i" else float(np.float32(np.iinfo(frame.dtype).max))
        return self.engine.integrate_ng(
            frame, solidangle=self.solid_angle, dummy=invalid, delta_dummy=0.5, **options
        )

    def sigma(self, frame: np.ndarray) -> np.ndarray:
        """Poisson errors, which set the tolerance; 0 in an empty bin."""
        return self.integrate(frame, error_model=ErrorModel.POISSON).sigma


def check(found: np.ndarray, wanted: np.ndarray, sigma: np.ndarray) -> None:
    """Ends the run unless `found`, which repeats the frames of `wanted`, agrees with pyFAI."""
    error = np.abs(found.reshape(-1, *wanted.shape) - wanted)
    empty = sigma <= 0
    if empty.mean() > 0.5:
        raise SystemExit("most of pyFAI's bins are empty, so nothing can be checked")
    wrong = ~((error <= 1e-5 * np.abs(wanted) + 1e-3 * sigma) | empty)
    if wrong.any():
        bins = np.flatnonzero(wrong.any(axis=(0, 1)))
        raise SystemExit(f"ringsum differs from pyFAI in {len(bins)} bins: {bins[:10]}")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
