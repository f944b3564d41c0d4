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
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from harness import (
    Peer,
    check,
    image_dataset,
    integrate,
    link_series,
    print_head,
    print_row,
    synthesise,
)

# isort: split
import h5py
import hdf5plugin
import numpy as np
import pyFAI
from pyFAI.detectors import Detector

from format_cases import CASES, Case, save_edf


def measure_case(
    case: Case, frames: np.ndarray, sigma: np.ndarray, peer: Peer, poni: Path, copies: int
) -> None:
    with tempfile.TemporaryDirectory(dir=poni.parent) as name:
        files = case.write(Path(name), frames)
        link_series(files, Path(name) / "series", copies)
        start = time.perf_counter()
        wanted = [peer.integrate(frame).intensity for file in files for frame in case.read(file)]
        theirs = len(frames) / (time.perf_counter() - start)
        run = integrate(Path(name) / "series", poni)
        if len(run.intensity) != copies * len(frames):
            raise SystemExit(f"{case.name}: frames are lost")
        check(run.intensity, np.array(wanted), sigma)
        bare = ""
        if case.library_rate:
            bare = f"{case.library_rate(files[0], frames[0].nbytes):.0f} ({case.library})"
        print_row(case.name, f"{run.rate:.1f}", f"{theirs:.1f}", f"{run.rate / theirs:.1f}×", bare)


def measure_codecs(stack: Path, poni: Path, cases: Iterable[Case], copies: int) -> None:
    with h5py.File(stack) as file:
        frames = file[image_dataset(file)][()]
    peer = Peer(poni)
    sigma = np.array([peer.sigma(frame) for frame in frames])
    print_head("Input", "ringsum, frames/s", "pyFAI", "Ratio", "The codec's library alone")
    for case in cases:
        measure_case(case, frames, sigma, peer, poni, copies)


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
        np.testing.assert_array_equal(run.intensity, np.tile(wanted, (copies, 1)))
        best[name] = max(best[name], run.rate)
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

    flags = ["--device", "cpu", "--bins", 100]
    single = stack(1)
    save_edf(folder / "tiny.edf", frame)
    wanted = integrate(single, poni, flags).intensity
    print_head("Series", "Count", "Seconds", "Peak MB")
    for name, make, usual in (
        ("HDF5 files of one frame", series(single), files),
        ("EDF files", series(folder / "tiny.edf"), files),
        ("frames in one dataset", stack, 10 * files),
    ):
        for count in (usual, 10 * usual):
            run = integrate(make(count), poni, flags)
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
        stack, poni = synthesise(folder, "powder", arguments.frames)
        if "codecs" in arguments.tables:
            cases = [case for case in CASES if arguments.match in case.name]
            measure_codecs(stack, poni, cases, arguments.copies)
        if "links" in arguments.tables:
            measure_links(stack, poni, 3 * arguments.copies)
        if "scaling" in arguments.tables:
            measure_scaling(folder, arguments.files)


if __name__ == "__main__":
    main()
