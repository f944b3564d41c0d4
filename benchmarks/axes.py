"""Other axes on one core, file to file: sectors, regions and uneven bins against the plain run, and
maps of qip and qoop against pyFAI's bare engines."""

import argparse
import functools
from collections.abc import Sequence
from typing import Any

import harness

# isort: split
import bitshuffle
import h5py
import numpy as np
import pyFAI
from pyFAI.containers import ErrorModel
from scipy.ndimage import binary_dilation

from peers import Task, invalid_value, rate_over
from timed_runs import PLAIN, Bench, Stack

QUADRANTS = [(-180, -90), (-90, 0), (0, 90), (90, 180)]
MAP_BINS = 1000  # on each axis, as is pyFAI's default
INCIDENCE = 0.2  # degrees


def timed(bench: Bench, stack: Stack, frames: int, flags: Sequence[object]) -> harness.Run:
    """The result has the last row alone."""
    words = [*bench.device_flags(), "--frames", f"0:{frames}", *flags]
    return harness.integrate(
        bench.series(stack, frames), stack.poni, words, bench.cores, [frames - 1]
    )


def reference(stack: Stack, frames: int, flags: Sequence[object]) -> np.ndarray:
    """The reference kernel's result for the last frame of a series."""
    index = (frames - 1) % stack.frames
    words = [*flags, "--kernel", "reference", "--frames", f"{index}:{index + 1}"]
    return harness.integrate(stack.file, stack.poni, words).intensity[0]


def frame_shape(stack: Stack) -> tuple[int, int]:
    with h5py.File(stack.file) as file:
        return file[harness.image_dataset(file)].shape[1:]


def against_plain(bench: Bench) -> None:
    harness.print_head("Workload", "Bins", "Frames/s", "Time over the plain run's")
    for workload in bench.workloads:
        stack, frames = bench.stack(workload), bench.frames(workload, PLAIN)
        shape, labels = frame_shape(stack), bench.scratch / "labels.npy"
        rows, columns = np.indices(shape)
        np.save(labels, np.uint8(1 + 2 * (2 * rows // shape[0]) + 2 * columns // shape[1]))
        cases: dict[str, list[object]] = {
            "1000, even": [],
            "1000 in each of 4 sectors": [w for ends in QUADRANTS for w in ("--sector", *ends)],
            "1000 in each of 4 regions": ["--regions", labels],
            "1000, logarithmic": ["--log-bins"],
        }
        wanted = {name: reference(stack, frames, flags) for name, flags in cases.items()}
        # Each sector is held to a run of its own.
        wanted["1000 in each of 4 sectors"] = np.array(
            [reference(stack, frames, ["--azimuth-range", *ends]) for ends in QUADRANTS]
        )

        def rate(flags: list[object], right: np.ndarray, stack: Stack, frames: int) -> float:
            run = timed(bench, stack, frames, flags)
            if not np.allclose(run.intensity[0], right, 1e-5, 0, equal_nan=True):
                raise SystemExit(f"the result with {flags} differs from the reference")
            return run.rate

        rates = bench.best(
            *(functools.partial(rate, cases[name], wanted[name], stack, frames) for name in cases)
        )
        for name, found in zip(cases, rates, strict=True):
            harness.print_row(workload, name, f"{found:.0f}", f"{rates[0] / found:.2f}")


class FibrePeer:
    """One of FiberIntegrator's sparse engines, with direct chunk reads. It writes no file."""

    def __init__(self, stack: Stack, split: str, algorithm: str) -> None:
        file = h5py.File(stack.file)
        self.data = file[harness.image_dataset(file)]
        fibre = pyFAI.load(str(stack.poni)).promote("pyFAI.integrator.fiber.FiberIntegrator")
        units = [
            pyFAI.units.get_unit_fiber(name, incident_angle=np.radians(INCIDENCE))
            for name in ("qip_nm^-1", "qoop_nm^-1")
        ]
        qip, qoop = (fibre.center_array(self.data.shape[1:], unit) for unit in units)
        # Wider than the frame, as pyFAI's first bins also take what lies below a range.
        self.ranges = [(float(q.min()) - 0.1, float(q.max()) + 0.1) for q in (qip, qoop)]
        first = fibre.integrate2d_fiber(
            np.zeros(self.data.shape[1:], "f4"),
            npt_ip=MAP_BINS,
            npt_oop=MAP_BINS,
            unit_ip=units[0],
            unit_oop=units[1],
            ip_range=self.ranges[0],
            oop_range=self.ranges[1],
            method=(split, algorithm, "cython"),
        )
        self.engine = fibre.engines[first.method].engine
        self.options = {"solidangle": fibre.solidAngleArray().astype("f4")}
        self.options |= invalid_value(self.data.dtype)
        # pyFAI smears the pixels on the wedge across it.
        on_wedge = binary_dilation(qip > 0) & binary_dilation(qip <= 0)
        self.smeared = binary_dilation(self.engine.integrate_ng(np.float32(on_wedge)).signal != 0)

    def integrate(self, index: int, **options: Any) -> Any:
        chunk = np.frombuffer(self.data.id.read_direct_chunk((index, 0, 0))[1], "u1", offset=12)
        frame = bitshuffle.decompress_lz4(chunk, self.data.shape[1:], self.data.dtype)
        return self.engine.integrate_ng(frame, **self.options, **options)

    def rate(self, seconds: float) -> float:
        return rate_over(seconds, len(self.data), self.integrate)

    def check(self, index: int, found: np.ndarray) -> None:
        wanted = self.integrate(index, error_model=ErrorModel.POISSON)
        compared = (wanted.count > 0.01) & ~self.smeared
        close = abs(found - wanted.intensity) <= 1e-5 * wanted.intensity + 1e-3 * wanted.sigma
        # pyFAI gives a map's first pixel random weights.
        if (wrong := np.count_nonzero(compared & ~close)) > 10 or compared.mean() < 0.3:
            raise SystemExit(f"the map differs from pyFAI's in {wrong} of {compared.sum()} bins")


def fibre_map(bench: Bench, workload: str, split: str) -> None:
    stack, frames = bench.stack(workload), bench.frames(workload, Task(sectors=MAP_BINS), 0.5)
    peers = [FibrePeer(stack, "no" if split == "none" else split, kind) for kind in ("csr", "csc")]
    flags = ["--unit", "qip_nm^-1", "--bins", MAP_BINS, "--radial-range", *peers[0].ranges[0]]
    flags += ["--second-unit", "qoop_nm^-1", "--second-bins", MAP_BINS]
    flags += [
        "--second-range",
        *peers[0].ranges[1],
        "--incident-angle",
        INCIDENCE,
        "--split",
        split,
    ]

    def rate() -> float:
        run = timed(bench, stack, frames, flags)
        peers[0].check((frames - 1) % stack.frames, run.intensity[0])
        return run.rate

    seconds = max(3 * bench.scale, 0.2)
    ours, *theirs = bench.best(rate, *(functools.partial(peer.rate, seconds) for peer in peers))
    best = max(theirs)
    harness.print_row(workload, split, f"{ours:.1f}", f"{best:.1f}", f"{ours / best:.1f}")


def fibre_maps(bench: Bench) -> None:
    harness.print_head("Workload", "Split", "ringsum, maps/s", "pyFAI, maps/s", "Ratio")
    for workload in bench.workloads:
        for split in ("none", "full"):
            fibre_map(bench, workload, split)


def main() -> None:
    tables = {"patterns": against_plain, "fibre": fibre_maps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    Bench.add_flags(parser)
    flags = parser.parse_args()
    with Bench.from_flags(flags) as bench:
        for name in flags.tables:
            tables[name](bench)


if __name__ == "__main__":
    main()
