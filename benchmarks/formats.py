#!/usr/bin/env python3
"""Prints three Markdown tables, all measured on one core with files in the page cache.

codecs   each codec and image format: ringsum's whole command against pyFAI with h5py or fabio
links    a master file and a virtual dataset against their bare data files
scaling  time and peak memory at 1 and at 10 times the number of files and of frames

Every result is checked, and a wrong one ends the run.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import h5py  # noqa: E402
import hdf5plugin  # noqa: E402
import numpy as np  # noqa: E402
import pyFAI  # noqa: E402
from pyFAI.containers import ErrorModel, Integrate1dtpl  # noqa: E402
from pyFAI.detectors import Detector  # noqa: E402

from format_cases import CASES, Case, save_edf  # noqa: E402

PROGRAM = Path(os.environ.get("RINGSUM", Path(__file__).parent.parent / "build" / "ringsum"))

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
    seconds: float
    peak_bytes: float
    intensity: np.ndarray


def integrate(source: Path, poni: Path, bins: int = 1000) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "result.h5"
        command = [PROGRAM, "integrate", source, "--poni", poni, "-o", output, "--bins", bins]
        words = [sys.executable, "-S", "-c", LAUNCHER, *command, "--device", "cpu", "--quiet"]
        printed = subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE).stdout
        seconds, peak_bytes = map(float, printed.split())
        with h5py.File(output) as file:
            return Run(seconds, peak_bytes, file["entry/data/I"][()])


class Peer:
    """pyFAI's bare full-split CSC engine, set up beforehand."""

    def __init__(self, poni: Path, frames: np.ndarray) -> None:
        integrator = pyFAI.load(str(poni))
        first = integrator.integrate1d(frames[0], 1000, method=("full", "csc", "cython"))
        self.engine = integrator.engines[first.method].engine
        self.solid_angle = integrator.solidAngleArray().astype("f4")
        poisson = ErrorModel.POISSON
        self.sigma = np.array([self.integrate(f, error_model=poisson).sigma for f in frames])

    def integrate(self, frame: np.ndarray, **options: object) -> Integrate1dtpl:
        invalid = -1 if frame.dtype.kind == "i" else float(np.float32(2**32 - 1))
        return self.engine.integrate_ng(
            frame, solidangle=self.solid_angle, dummy=invalid, delta_dummy=0.5, **options
        )

    def check(self, found: np.ndarray, wanted: np.ndarray) -> None:
        """`found` repeats the frames of `wanted`."""
        limit = 1e-5 * np.abs(wanted) + 1e-3 * self.sigma
        close = np.abs(found.reshape(-1, *wanted.shape) - wanted) <= limit
        empty = self.sigma <= 0
        if empty.mean() > 0.5 or not (close | empty).all():
            raise SystemExit("ringsum's result is outside the tolerance of pyFAI's")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def link_series(files: list[Path], folder: Path, copies: int) -> list[Path]:
    """A long series that takes no room."""
    folder.mkdir()
    links = []
    for number, file in enumerate(files * copies):
        links.append(folder / f"part{number}{''.join(file.suffixes)}")
        links[-1].hardlink_to(file)
    return links


def require_rows(run: Run, wanted: np.ndarray, copies: int) -> None:
    np.testing.assert_array_equal(run.intensity, np.tile(wanted, (copies, 1)))


def measure_case(case: Case, frames: np.ndarray, peer: Peer, poni: Path, copies: int) -> None:
    with tempfile.TemporaryDirectory(dir=poni.parent) as name:
        files = case.write(Path(name), frames)
        link_series(files, Path(name) / "series", copies)
        start = time.perf_counter()
        wanted = [peer.integrate(frame).intensity for file in files for frame in case.read(file)]
        theirs = len(frames) / (time.perf_counter() - start)
        run = integrate(Path(name) / "series", poni)
        if len(run.intensity) != copies * len(frames):
            raise SystemExit(f"{case.name}: frames are lost")
        peer.check(run.intensity, np.array(wanted))
        ours = len(run.intensity) / run.seconds
        bare = ""
        if case.library_rate:
            bare = f"{case.library_rate(files[0], frames[0].nbytes):.0f} ({case.library})"
        print_row(case.name, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.1f}×", bare)


def measure_codecs(stack: Path, poni: Path, cases: Iterable[Case], copies: int) -> None:
    with h5py.File(stack) as file:
        frames = file[image_dataset(file)][()]
    peer = Peer(poni, frames)
    print_head("Input", "ringsum, frames/s", "pyFAI", "Ratio", "The codec's library alone")
    for case in cases:
        measure_case(case, frames, peer, poni, copies)


def image_dataset(file: h5py.File) -> str:
    return file.visititems(lambda name, item: name if getattr(item, "ndim", 0) == 3 else None)


def measure_links(stack: Path, poni: Path, copies: int) -> None:
    folder = stack.parent
    parts = [
        str(part.relative_to(folder)) for part in link_series([stack], folder / "bare", copies)
    ]
    with h5py.File(stack) as file:
        path = image_dataset(file)
        shape, dtype = file[path].shape, file[path].dtype
    layout = h5py.VirtualLayout((copies * shape[0], *shape[1:]), dtype)
    with h5py.File(folder / "master.h5", "w") as master:
        for i, part in enumerate(parts):
            master[f"entry/data/data_{i + 1:06}"] = h5py.ExternalLink(part, path)
            layout[i * shape[0] : (i + 1) * shape[0]] = h5py.VirtualSource(part, path, shape)
    with h5py.File(folder / "virtual.h5", "w") as virtual:
        virtual.create_virtual_dataset("data", layout)

    inputs = {"data files": "bare", "master file": "master.h5", "virtual dataset": "virtual.h5"}
    wanted = integrate(stack, poni).intensity
    best = dict.fromkeys(inputs, 0.0)
    for name in [*inputs] * 3:  # in turn, so that drift falls on all alike
        run = integrate(folder / inputs[name], poni)
        require_rows(run, wanted, copies)
        best[name] = max(best[name], len(run.intensity) / run.seconds)
    print_head("Input", "Frames/s, best of 3", "Against the data files")
    for name, rate in best.items():
        print_row(name, f"{rate:.1f}", f"{100 * rate / best['data files']:.1f} %")


def measure_scaling(folder: Path, files: int) -> None:
    """Tiny frames, so that the cost of each file and frame is what shows."""
    frame = np.random.default_rng(0).poisson(20, (64, 64)).astype("u4")
    poni = folder / "tiny.poni"
    detector = Detector(1e-4, 1e-4, max_shape=frame.shape)
    pyFAI.load({"dist": 0.1, "wavelength": 1e-10, "detector": detector}).save(str(poni))

    def stack(frames: int) -> Path:
        with h5py.File(folder / f"tiny{frames}.h5", "w") as file:
            storage = {"chunks": (1, *frame.shape), **hdf5plugin.Bitshuffle()}
            data = file.create_dataset("data", (frames, *frame.shape), frame.dtype, **storage)
            data[0] = frame
            _, chunk = data.id.read_direct_chunk((0, 0, 0))
            for index in range(1, frames):
                data.id.write_direct_chunk((index, 0, 0), chunk)
            return Path(file.filename)

    def series(file: Path) -> Callable[[int], Path]:
        return lambda count: link_series([file], Path(f"{file}-{count}"), count)[0].parent

    single = stack(1)
    save_edf(folder / "tiny.edf", frame)
    wanted = integrate(single, poni, bins=100).intensity
    print_head("Series", "Count", "Seconds", "Peak MB")
    for name, make, usual in (
        ("HDF5 files of one frame", series(single), files),
        ("EDF files", series(folder / "tiny.edf"), files),
        ("frames in one dataset", stack, 10 * files),
    ):
        for count in (usual, 10 * usual):
            run = integrate(make(count), poni, bins=100)
            np.testing.assert_allclose(run.intensity, np.tile(wanted, (count, 1)), rtol=1e-5)
            print_row(name, f"{count:,}", f"{run.seconds:.2f}", f"{run.peak_bytes / 1e6:.0f}")


def main() -> None:
    tables = ["codecs", "links", "scaling"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--match", default="", help="only codecs whose name holds this text")
    parser.add_argument("--frames", type=int, default=12, help="distinct 4M frames (12)")
    parser.add_argument("--copies", type=int, default=16, help="hard links to each file (16)")
    parser.add_argument("--files", type=int, default=1000, help="the shorter series (1000)")
    arguments = parser.parse_args()
    logging.getLogger("fabio").setLevel(logging.ERROR)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        synth = [PROGRAM, "synth", folder, "--workload", "powder", "--frames", arguments.frames]
        subprocess.run(list(map(str, synth)), check=True, stdout=sys.stderr)
        stack, poni = folder / "powder.h5", folder / "powder.poni"
        if "codecs" in arguments.tables:
            cases = [case for case in CASES if arguments.match in case.name]
            measure_codecs(stack, poni, cases, arguments.copies)
        if "links" in arguments.tables:
            measure_links(stack, poni, 3 * arguments.copies)
        if "scaling" in arguments.tables:
            measure_scaling(folder, arguments.files)


if __name__ == "__main__":
    main()
