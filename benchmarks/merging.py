"""Several geometries on one core, from file to file, against pyFAI. Prints Markdown tables.

Two detectors: pyFAI is timed without its set-up and writes nothing, as a MultiGeometry and as its
bare CSC engines with direct chunk reads. A goniometer scan, with a new position in every frame:
pyFAI's three full-splitting methods, each with the set-up that every position needs. The
contenders take turns, the best time of each counts, and the results are compared.
"""

import argparse
import json
import math
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import harness  # first, so that the libraries below start with one thread

# isort: split
import h5py
import hdf5plugin
import numpy as np
import pyFAI
from pyFAI.goniometer import Goniometer
from pyFAI.multi_geometry import MultiGeometry

from peers import CpuPeer, Task, invalid_value, rate_over
from timed_runs import distinct_frames

CORE = [max(os.sched_getaffinity(0))]
METHODS = [("full", algorithm, "cython") for algorithm in ("histogram", "csr", "csc")]


def check(found: np.ndarray, wanted: Any) -> None:
    compared = wanted.count > 0.01
    close = np.abs(found - wanted.intensity) <= 1e-5 * wanted.intensity + 1e-3 * wanted.sigma
    if compared.mean() < 0.5 or not close[compared].all():
        raise SystemExit(f"ringsum differs from pyFAI in {(compared & ~close).sum()} bins")


def two_detectors(folder: Path, workload: str, scale: float, turns: int) -> None:
    distinct = max(2, round(distinct_frames(workload) * min(scale, 1)))
    stack, poni = harness.synthesise(folder / workload, workload, distinct)
    series = folder / f"{workload}-series"
    harness.link_series([stack], series, math.ceil(512 * scale / distinct))
    further = pyFAI.load(str(poni))
    further.dist *= 1.5
    further.rot1 += 0.1
    further.save(str(second := folder / f"{workload}-second.poni"))
    peers = [CpuPeer(stack, file, Task()) for file in (poni, second)]
    top = max(float(peer.engine.bin_centers[-1]) for peer in peers)
    multi = MultiGeometry([str(poni), str(second)], "q_nm^-1", (0, top), threadpoolsize=0)
    dummy = invalid_value(peers[0].data.dtype)["dummy"]

    def merge(index: int, **errors: str) -> Any:
        frames = [peer.frame(index) for peer in peers]
        masks = [frame.astype("f4") == dummy for frame in frames] if errors else None
        return multi.integrate1d(frames, 1000, method=METHODS[2], lst_mask=masks, **errors)

    wanted = merge(0, error_model="poisson")
    merge(0)  # builds the engines that are timed
    flags = ["--merge-with", series, second, "--radial-range", 0, top, "--device", "cpu"]
    ours = whole = bare = 0.0
    for _ in range(turns):
        run = harness.integrate(series, poni, flags, CORE, rows=[0])
        check(run.intensity[0], wanted)
        ours = max(ours, run.rate)
        with harness.pinned(CORE):
            whole = max(whole, rate_over(2 * scale, distinct, merge))
            both = rate_over(2 * scale, distinct, lambda at: [p.integrate(at) for p in peers])
            bare = max(bare, both)
    rates = (f"{rate:.1f}" for rate in (ours, whole, bare))
    harness.print_row(workload, run.report["frames"], *rates, f"{ours / max(whole, bare):.1f}x")


def write_arm(path: Path, detector: str) -> None:
    names = ["dist", "poni1", "poni2"]
    function = {f"{name}_expr": name for name in names}
    function |= {"rot1_expr": "0.0", "rot2_expr": "-pos * pi / 180", "rot3_expr": "0.0"}
    content = {
        "content": "Goniometer calibration v2",
        "detector": detector,
        "detector_config": {},
        "wavelength": 1e-10,
        "param": [0.8, 0.02, 0.04],
        "trans_function": {"param_names": names, "pos_names": ["pos"], **function},
    }
    path.write_text(json.dumps(content))


def write_scan(path: Path, shape: Sequence[int], positions: np.ndarray) -> None:
    frames = np.random.default_rng(0).poisson(20, (4, *shape)).astype("i4")
    with h5py.File(path, "w") as file:
        file["entry/measurement/pos"] = positions
        data = file.create_dataset(
            "entry/data/data",
            (len(positions), *shape),
            "i4",
            chunks=(1, *shape),
            **hdf5plugin.Bitshuffle(cname="lz4"),
        )
        for index in range(len(positions)):
            data[index] = frames[index % len(frames)]


def pyfai_scan(arm: Path, scan: Path, method: tuple[str, ...], **errors: str) -> Any:
    goniometer = Goniometer.sload(str(arm))
    with h5py.File(scan) as file:
        integrators = [goniometer.get_ai(at) for at in file["entry/measurement/pos"]]
        multi = MultiGeometry(integrators, "2th_deg", (0, 70), threadpoolsize=0)
        return multi.integrate1d(list(file["entry/data/data"]), 5000, method=method, **errors)


def seconds_on_one_core(work: Callable[..., object], *arguments: object) -> float:
    with harness.pinned(CORE):
        start = time.perf_counter()
        work(*arguments)
        return time.perf_counter() - start


def goniometer_scan(folder: Path, detector: str, count: int, turns: int) -> None:
    """pyFAI holds every position's arrays, so it gets the short scan."""
    shape = pyFAI.detector_factory(detector).shape
    arm, short, long = (folder / name for name in ("arm.json", "short.h5", "long.h5"))
    write_arm(arm, detector)
    write_scan(short, shape, np.linspace(5, 65, count))
    write_scan(long, shape, np.linspace(5, 65, 4 * count))
    open_range = ["--merge", "all", "--unit", "2th_deg", "--bins", 5000, "--device", "cpu"]
    flags = [*open_range, "--radial-range", 0, 70]
    wanted = pyfai_scan(arm, short, METHODS[1], error_model="poisson")
    ours = without_range = theirs = math.inf
    for _ in range(turns):
        run = harness.integrate(short, arm, flags, CORE)
        check(run.intensity[0], wanted)
        ours = min(ours, run.seconds)
        without_range = min(without_range, harness.integrate(short, arm, open_range, CORE).seconds)
        for method in METHODS:
            theirs = min(theirs, seconds_on_one_core(pyfai_scan, arm, short, method))
    longer = harness.integrate(long, arm, flags, CORE)
    harness.print_row(
        f"{detector}, {count}",
        *(f"{seconds / count * 1e3:.1f}" for seconds in (ours, without_range, theirs)),
        f"{theirs / ours:.1f}x",
        *(f"{one.peak_bytes / 1e6:.0f}" for one in (run, longer)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="*", default=["powder"])
    parser.add_argument("--detectors", nargs="*", default=["Pilatus100k", "Pilatus1M"])
    parser.add_argument("--scale", type=float, default=1, help="factor on the length of the runs")
    parser.add_argument("--turns", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if arguments.workloads:
            theirs = ["pyFAI's MultiGeometry", "Its bare engines", "Against the better"]
            harness.print_head("Two detectors, rows/s", "Rows", "ringsum", *theirs)
        for workload in arguments.workloads:
            two_detectors(Path(name), workload, arguments.scale, arguments.turns)
        if arguments.detectors:
            times = ["ringsum, ms for each", "With the default range", "pyFAI's best", "Against it"]
            harness.print_head("Goniometer, positions", *times, "MB", "MB, 4 times the positions")
        for detector in arguments.detectors:
            pixels = math.prod(pyFAI.detector_factory(detector).shape)
            count = max(16, round(min(120, 24e6 / pixels) * arguments.scale))
            goniometer_scan(Path(name), detector, count, arguments.turns)


if __name__ == "__main__":
    main()
