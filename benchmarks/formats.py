#!/usr/bin/env python3
"""Prints three Markdown tables, all measured on one core with files in the page cache.

codecs   each codec and image format: ringsum's whole command against pyFAI with h5py or fabio
links    a master file and a virtual dataset against their bare data files
scaling  time and peak memory at 1 and at 10 times the number of files and of frames

`--tables files --folder DIR` only writes the files, for later runs with that folder.
judge.py checks each result, and a wrong one ends the run.
"""

import argparse
import itertools
import logging
import math
import multiprocessing
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import harness
from harness import image_dataset, link_series, print_head, print_row

# isort: split
import h5py
import hdf5plugin
import numpy as np
import pyFAI
from pyFAI.detectors import Detector

from format_cases import CASES, Case, save_edf
from judge import Judge
from peers import Task, invalid_value, rate_over

GROUP = 8  # frames that one process writes, and that one HDF5 file holds
LEAST_FRAME_MEGABYTES = 2  # of `powder`, in the format that packs it best
SAMPLE_STEP = 7  # so that the formats that need few frames have several checked too


def write_group(name: str, stack: Path, folder: Path, group: int) -> None:
    (case,) = (case for case in CASES if case.name == name)
    with h5py.File(stack) as file:
        frames = file[image_dataset(file)][group * GROUP : (group + 1) * GROUP]
    if len(frames) < GROUP:
        raise ValueError(f"{stack} has too few frames for {case.name}")
    (folder / f"{group:04}").mkdir(parents=True)
    case.write(folder / f"{group:04}", frames)


def stored_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*"))


def write_case(name: str, stack: Path, folder: Path, megabytes: float, pool: Executor) -> None:
    """Adds groups of the stack's frames to `folder`, until it holds that much."""
    while (size := sum(file.stat().st_size for file in stored_files(folder))) < megabytes * 1e6:
        done = len(list(folder.glob("*")))
        wanted = math.ceil(done * megabytes * 1e6 / size) if done else 1
        jobs = [
            pool.submit(write_group, name, stack, folder, group) for group in range(done, wanted)
        ]
        for job in jobs:
            job.result()


def pyfai_rate(case: Case, files: list[Path], judge: Judge, seconds: float) -> float:
    frames = (frame for file in itertools.cycle(files) for frame in case.read(file))
    peer = judge.peer

    def step(_: int) -> np.ndarray:
        frame = next(frames)
        options = {"solidangle": peer.solid_angle, **invalid_value(frame.dtype)}
        return peer.engine.integrate_ng(frame, **options).intensity

    peer.check(0, step(0), f"pyFAI on {case.name}")
    return rate_over(seconds, 1, step)


def measure_case(case: Case, folder: Path, judge: Judge, seconds: float, turns: int) -> None:
    files, distinct = stored_files(folder), GROUP * len(list(folder.iterdir()))
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:

        def run(copies: int) -> harness.Run:
            series = Path(scratch, str(copies))
            if not series.exists():
                link_series(files, series, copies)
            return judge.run(series, copies * distinct, ["--device", "cpu"], period=distinct)

        once = run(1)
        copies = math.ceil(seconds / (once.seconds - once.report["setup_seconds"]))
        rates = [
            (run(copies).rate, pyfai_rate(case, files, judge, seconds / 3)) for _ in range(turns)
        ]
    ours, theirs = np.max(rates, axis=0)
    bare = ""
    if case.library_rate:
        bare = f"{case.library_rate(files[0], judge.peer.frame(0).nbytes):.0f} ({case.library})"
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    cells = (f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.1f}", bare)
    print_row(case.name, f"{megabytes:.0f}", f"{copies * distinct:,}", *cells)


def measure_links(stack: Path, folder: Path, judge: Judge, copies: int) -> None:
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
    best = dict.fromkeys(inputs, 0.0)
    for name in [*inputs] * 3:  # in turn, so that drift falls on all alike
        run = judge.run(folder / inputs[name], copies * shape[0], ["--device", "cpu"])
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

    single = stack(1)
    save_edf(folder / "tiny.edf", frame)
    judge = Judge(single, poni, Task(bins=100))
    print_head("Series", "Count", "Seconds", "Peak MB")
    for name, make, usual in (
        ("HDF5 files of one frame", series(single), files),
        ("EDF files", series(folder / "tiny.edf"), files),
        ("frames in one dataset", stack, 10 * files),
    ):
        for count in (usual, 10 * usual):
            run = judge.run(make(count), count, ["--device", "cpu"])
            print_row(name, f"{count:,}", f"{run.seconds:.2f}", f"{run.peak_bytes / 1e6:.0f}")


def powder_stack(folder: Path, megabytes: float) -> tuple[Path, Path]:
    stack, poni = folder / "powder.h5", folder / "powder.poni"
    if stack.exists() and poni.exists():
        return stack, poni
    groups = math.ceil(megabytes / LEAST_FRAME_MEGABYTES / GROUP)
    return harness.synthesise(folder, "powder", GROUP * groups)


def main() -> None:
    tables = ["codecs", "links", "scaling"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tables", nargs="+", choices=[*tables, "files"], default=tables)
    parser.add_argument("--match", default="", help="only codecs whose name holds this pattern")
    parser.add_argument("--folder", type=Path, help="keep the files here, and use those found")
    parser.add_argument("--megabytes", type=float, default=harness.DISTINCT_MEGABYTES)
    parser.add_argument("--seconds", type=float, default=5, help="at least, for a timed command")
    parser.add_argument("--turns", type=int, default=2, help="of each contender")
    parser.add_argument("--files", type=int, default=1000, help="the shorter series (1000)")
    arguments = parser.parse_args()
    logging.getLogger("fabio").setLevel(logging.ERROR)
    cores = os.sched_getaffinity(0)
    if arguments.folder:
        arguments.folder.mkdir(parents=True, exist_ok=True)

    with (
        tempfile.TemporaryDirectory(dir=arguments.folder) as name,
        ProcessPoolExecutor(len(cores), multiprocessing.get_context("spawn")) as pool,
    ):
        scratch = Path(name)
        folder = arguments.folder or scratch
        stack, poni = powder_stack(folder, arguments.megabytes)
        cases = [case for case in CASES if re.search(arguments.match, case.name)]

        def write(case: Case) -> Path:
            files = folder / re.sub(r"\W+", "-", case.name)
            write_case(case.name, stack, files, arguments.megabytes, pool)
            return files

        if "files" in arguments.tables:
            with ThreadPoolExecutor(len(cases)) as writers:
                list(writers.map(write, cases))
        if arguments.tables == ["files"]:
            return
        judge = Judge(stack, poni, Task(), step=SAMPLE_STEP)
        if "codecs" in arguments.tables:
            titles = ("ringsum, frames/s", "pyFAI", "Ratio", "The codec's library alone")
            print_head("Input", "Distinct MB", "Frames", *titles)
            for case in cases:
                files = write(case)
                os.sync()
                with harness.pinned([max(cores)]):
                    measure_case(case, files, judge, arguments.seconds, arguments.turns)
                if not arguments.folder:
                    shutil.rmtree(files)
        with harness.pinned([max(cores)]):
            if "links" in arguments.tables:
                measure_links(stack, scratch, judge, math.ceil(arguments.seconds))
            if "scaling" in arguments.tables:
                measure_scaling(scratch, arguments.files)


if __name__ == "__main__":
    main()
