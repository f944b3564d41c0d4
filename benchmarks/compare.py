"""ringsum against its peers and the hardware's limits, on this machine. Prints Markdown tables.

ringsum is timed as a whole command, file to file; the peers without their set-up and without
writing anything. Each takes turns with the others, and its best turn counts. Results are checked
against pyFAI's in the same run. The stacks stay in the page cache.
"""

import argparse
import functools
import math
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import harness

# isort: split
import h5py
import numpy as np
import pyFAI

import sweep
from peers import CpuPeer, FusedPeer, GpuPeer, Task, invalid_value, rate_over

FRAME_MEGABYTES = {"ramp": 2.4, "powder": 3.5, "sparse": 0.24}
TASKS = {
    "cake 1000 x 36": Task(sectors=36),
    "cake 1000 x 360": Task(sectors=360),
    "sigma clipping": Task(clip=5),
}
# Frames in one timed command, which keep the set-up under about a tenth of it.
CPU_FRAMES = {"plain": 8192, "sparse": 24576, "cake": 4096, "large cake": 2048, "clip": 256}
GPU_FRAMES = {"plain": 131072, "sparse": 524288, "cake": 65536, "large cake": 16384, "clip": 32768}
PEER_SECONDS = 2

# Several tables use the same ones, and each takes seconds to set up.
make_peer = functools.lru_cache(maxsize=3)(CpuPeer)


@dataclass
class Stack:
    file: Path
    poni: Path
    frames: int

    def series(self, frames: int) -> Path:
        folder = self.file.with_name(f"{self.file.stem}-{frames}")
        if not folder.exists():
            harness.link_series([self.file], folder, math.ceil(frames / self.frames))
        return folder


@dataclass
class Bench:
    folder: Path
    megabytes: int
    scale: float
    turns: int
    workloads: Sequence[str]
    kernel: str | None
    gpu: GpuPeer | None  # None: one core

    def __post_init__(self) -> None:
        self.cores = None if self.gpu else [max(os.sched_getaffinity(0))]
        self.device = ["--device", "cuda:0" if self.gpu else "cpu"]
        self.device += ["--kernel", self.kernel] if self.kernel else []

    def stack(self, workload: str) -> Stack:
        file, poni = self.folder / f"{workload}.h5", self.folder / f"{workload}.poni"
        if not (file.exists() and poni.exists()):
            frames = 16 * math.ceil(self.megabytes / FRAME_MEGABYTES[workload] / 16)
            harness.synthesise(self.folder, workload, frames)
        with h5py.File(file) as opened:
            return Stack(file, poni, len(opened[harness.image_dataset(opened)]))

    def frames(self, workload: str, task: Task) -> int:
        kind = "sparse" if workload == "sparse" else "plain"
        if task != Task():
            kind = "clip" if task.clip else "large cake" if task.sectors > 100 else "cake"
        return int((GPU_FRAMES if self.gpu else CPU_FRAMES)[kind] * self.scale)

    def peer(self, stack: Stack, task: Task) -> CpuPeer:
        return make_peer(stack.file, stack.poni, task, "csr" if self.gpu else "csc")

    def run(
        self,
        stack: Stack,
        frames: int,
        flags: Sequence[object],
        judge: CpuPeer | None = None,
        device: str | None = None,
    ) -> harness.Run:
        flags = [
            *(["--device", device] if device else self.device),
            "--frames",
            f"0:{frames}",
            *flags,
        ]
        run = harness.integrate(stack.series(frames), stack.poni, flags, self.cores, [0, -1])
        if judge:
            judge.check(0, run.intensity[0], "ringsum")
            judge.check((frames - 1) % stack.frames, run.intensity[1], "ringsum")
        return run

    def best(self, *contenders: Callable[[], float]) -> list[float]:
        """Each one's highest rate. They take turns, so that a slow spell does not fall on one."""
        with harness.pinned(self.cores):
            turns = [[rate() for rate in contenders] for _ in range(self.turns)]
        return [max(rates) for rates in zip(*turns, strict=True)]

    def against_pyfai(self, title: str, workload: str, task: Task) -> None:
        stack, frames = self.stack(workload), self.frames(workload, task)
        peer = self.peer(stack, task)

        def ringsum() -> float:
            return self.run(stack, frames, task.flags(), peer).rate

        if self.gpu:
            (ours,) = self.best(ringsum)
            theirs, processes = self.gpu.best_rate(stack.file, peer, seconds=1.5)
        else:
            (ours, theirs), processes = self.best(ringsum, lambda: peer.rate(PEER_SECONDS)), 1
        cells = (f"{ours:,.0f}", f"{theirs:,.1f}", processes, f"{ours / theirs:.1f}")
        harness.print_row(title, f"{frames:,}", *cells)


def print_comparison_head(title: str) -> None:
    rates = ("ringsum, frames/s", "pyFAI, frames/s")
    harness.print_head(title, "Frames", *rates, "pyFAI processes", "Ratio")


def one_core_row(bench: Bench, workload: str) -> None:
    stack, frames = bench.stack(workload), bench.frames(workload, Task())
    peer = bench.peer(stack, Task())
    fused = FusedPeer(peer)
    with harness.pinned(bench.cores):
        settings = fused.best_settings(seconds=0.15)
    ours, pyfai, bslz4 = bench.best(
        lambda: bench.run(stack, frames, [], peer).rate,
        lambda: peer.rate(PEER_SECONDS),
        lambda: fused.rate(settings, PEER_SECONDS),
    )
    cells = (f"{pyfai:.1f}", f"{ours / pyfai:.1f}", f"{bslz4:.0f}", f"{ours / bslz4:.2f}")
    chosen = ", ".join(f"{name} {value}" for name, value in settings.items() if value != "auto")
    harness.print_row(f"`{workload}`", f"{frames:,}", f"{ours:,.0f}", *cells, chosen)


def workloads(bench: Bench) -> None:
    if bench.gpu:
        print_comparison_head("Workload")
        for workload in bench.workloads:
            bench.against_pyfai(f"`{workload}`", workload, Task())
        return
    peers = ("pyFAI", "Ratio", "bslz4-to-sparse", "Ratio", "Its best settings")
    harness.print_head("Frames/s on one core", "Frames", "ringsum", *peers)
    for workload in bench.workloads:
        one_core_row(bench, workload)


def limits(bench: Bench) -> None:
    """From `ringsum bench`, which leaves the set-up out."""
    stages = {"read": "Reading alone", "read_decode": "Reading and LZ4 alone"}
    if bench.gpu:
        stages = {"bus": "Bus", "feed": "Feeding the card", "kernel": "Kernel-only"}
    share = "feed" if bench.gpu else "read_decode"
    harness.print_head("Frames/s", "ringsum", *stages.values(), "Share of the limit")
    for workload in bench.workloads:
        stack = bench.stack(workload)
        rates: dict[str, float] = {}
        for _ in range(bench.turns):
            for stage, rate in harness.stage_rates(
                stack.file, stack.poni, bench.device, bench.cores
            ):
                rates[stage] = max(rate, rates.get(stage, 0))
        cells = (f"{rates[stage]:,.0f}" for stage in ("whole", *stages))
        harness.print_row(f"`{workload}`", *cells, f"{rates['whole'] / rates[share]:.0%}")


def kernel_rows(bench: Bench, workload: str, names: Sequence[str]) -> None:
    stack, frames = bench.stack(workload), bench.frames(workload, Task()) // 4
    peer = bench.peer(stack, Task())

    def contender(name: str) -> Callable[[], float]:
        return lambda: bench.run(stack, frames, ["--kernel", name], peer).rate

    pyfai, *rates = bench.best(lambda: peer.rate(PEER_SECONDS), *map(contender, names))
    for name, rate in zip(names, rates, strict=True):
        cells = (f"{rate:,.0f}", f"{rate / rates[0]:.0%}", f"{rate / pyfai:.1f}")
        harness.print_row(f"`{workload}`", name, *cells)


def kernels(bench: Bench) -> None:
    names = ["avx512", "avx2", "portable"]
    best = bench.run(bench.stack(bench.workloads[0]), 1, []).report["devices"][0]["kernel"]
    harness.print_head("Workload", "Kernel", "Frames/s", f"Share of {best}", "Times pyFAI")
    for workload in bench.workloads:
        kernel_rows(bench, workload, names[names.index(best) :])


def tasks(bench: Bench) -> None:
    print_comparison_head("On `powder`")
    for title, task in TASKS.items():
        bench.against_pyfai(title, "powder", task)


def write_corrections(stack: Stack, frames: int) -> list[object]:
    with h5py.File(stack.file) as file:
        shape = file[harness.image_dataset(file)].shape[1:]
    random = np.random.default_rng(0)
    dark, flat, monitor = (stack.file.with_name(n) for n in ("dark.npy", "flat.npy", "monitor.h5"))
    np.save(dark, random.uniform(0, 2, shape).astype("f4"))
    np.save(flat, random.uniform(0.9, 1.1, shape).astype("f4"))
    with h5py.File(monitor, "w") as file:
        file["i0"] = random.uniform(1, 2, math.ceil(frames / stack.frames) * stack.frames)
    return ["--dark", dark, "--flat", flat, "--polarization", 0.99, "--monitor", f"{monitor}::/i0"]


def options(bench: Bench) -> None:
    stack, frames = bench.stack("powder"), bench.frames("powder", Task())
    choices: dict[str, list[object]] = {
        "none": [],
        "dark, flat, polarization and monitor": write_corrections(stack, frames),
        "Poisson errors": ["--errors", "poisson"],
    }

    def contender(flags: list[object]) -> Callable[[], float]:
        return lambda: bench.run(stack, frames, flags).rate

    rates = bench.best(*map(contender, choices.values()))
    harness.print_head("Option on `powder`", "Frames/s", "Time added")
    for title, rate in zip(choices, rates, strict=True):
        harness.print_row(title, f"{rate:,.0f}", f"{rates[0] / rate - 1:+.1%}")


def footprint(bench: Bench) -> None:
    cores = sorted(os.sched_getaffinity(0))[:2]
    harness.print_head("On 2 cores", "Set-up, s", "Peak MB, 512 frames", "Peak MB, 5,120 frames")
    for workload in bench.workloads:
        stack = bench.stack(workload)
        runs = [
            harness.integrate(
                stack.series(n), stack.poni, [*bench.device, "--frames", f"0:{n}"], cores, [0]
            )
            for n in (512, 5120)
        ]
        setup = min(run.report["setup_seconds"] for run in runs)
        peaks = (f"{run.peak_bytes / 1e6:.0f}" for run in runs)
        harness.print_row(f"`{workload}`", f"{setup:.2f}", *peaks)


def one_frame_row(bench: Bench, workload: str) -> None:
    stack = bench.stack(workload)
    peer = bench.peer(stack, Task())

    def set_up_pyfai() -> float:
        start = time.perf_counter()
        integrator = pyFAI.load(str(stack.poni))
        integrator.setup_sparse_integrator(
            peer.data.shape[1:], 1000, unit="q_nm^-1", split="full", algo="CSC"
        )
        integrator.solidAngleArray()
        return 1 / (time.perf_counter() - start)

    rates = bench.best(lambda: bench.run(stack, 1, [], peer).rate, set_up_pyfai)
    cells = (f"{1 / rate:.2f}" for rate in rates)
    harness.print_row(f"`{workload}`", *cells, f"{rates[0] / rates[1]:.1f}")


def one_frame(bench: Bench) -> None:
    titles = ("ringsum, whole job, s", "pyFAI, set-up alone, s", "Ratio")
    harness.print_head("One frame on one core", *titles)
    for workload in bench.workloads:
        one_frame_row(bench, workload)


def in_memory_row(bench: Bench, workload: str) -> None:
    import ringsum

    stack = bench.stack(workload)
    peer = bench.peer(stack, Task())
    frames = [peer.frame(index) for index in range(4)]
    ours = ringsum.Integrator(stack.poni, device="cpu", threads=1, kernel=bench.kernel)
    peer.check(0, ours.integrate(frames[0]).intensity, "ringsum")
    theirs = {"method": ("full", "csc", "cython"), **invalid_value(peer.data.dtype)}
    rates = bench.best(
        lambda: rate_over(1, 4, lambda index: ours.integrate(frames[index])),
        lambda: rate_over(1, 4, lambda i: peer.integrator.integrate1d(frames[i], 1000, **theirs)),
    )
    cells = (f"{1000 / rate:.1f}" for rate in rates)
    harness.print_row(f"`{workload}`", *cells, f"{rates[0] / rates[1]:.1f}")


def in_memory(bench: Bench) -> None:
    titles = ("Integrator.integrate, ms", "pyFAI's integrate1d, ms", "Ratio")
    harness.print_head("One array on one core", *titles)
    for workload in bench.workloads:
        in_memory_row(bench, workload)


def cliffs(bench: Bench) -> None:
    sweep.print_table(bench.folder / "sweep", [], bench.scale, bench.turns, bench.device)


def devices_row(bench: Bench, workload: str) -> None:
    stack, frames = bench.stack(workload), bench.frames(workload, Task())
    peer = bench.peer(stack, Task())

    def contender(device: str) -> Callable[[], float]:
        return lambda: bench.run(stack, frames, [], peer, device).rate

    cuda, opencl, auto = bench.best(*map(contender, ("cuda:0", "opencl:0", "auto")))
    cells = (f"{opencl:,.0f}", f"{opencl / cuda:.0%}", f"{auto:,.0f}", f"{auto / cuda:.0%}")
    harness.print_row(f"`{workload}`", f"{frames:,}", f"{cuda:,.0f}", *cells)


def devices(bench: Bench) -> None:
    harness.print_head("Frames/s", "Frames", "CUDA", "OpenCL", "Of CUDA", "auto", "Of CUDA")
    for workload in bench.workloads:
        devices_row(bench, workload)


def million(bench: Bench) -> None:
    stack = bench.stack("ramp")
    run = bench.run(stack, 1_000_000, [], bench.peer(stack, Task()))
    harness.print_head("Workload", "Frames", "Seconds", "Frames/s")
    harness.print_row("`ramp`", "1,000,000", f"{run.seconds:.1f}", f"{run.rate:,.0f}")


COMMON_TABLES = (workloads, limits, options, tasks)
CPU_TABLES = (*COMMON_TABLES, kernels, one_frame, in_memory, footprint, cliffs)
GPU_TABLES = (*COMMON_TABLES, devices, million)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = {table.__name__: table for table in CPU_TABLES + GPU_TABLES}
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(known)}; all by default")
    parser.add_argument("--gpu", action="store_true", help="the first GPU instead of one core")
    parser.add_argument("--kernel", help="ringsum's CPU kernel; the best by default")
    parser.add_argument("--workload", action="append", choices=FRAME_MEGABYTES, help="only these")
    parser.add_argument("--folder", type=Path, help="keep the stacks here, and use those found")
    parser.add_argument("--megabytes", type=int, default=512, help="of distinct frames in a stack")
    parser.add_argument("--scale", type=float, default=1, help="factor on the length of each run")
    parser.add_argument("--turns", type=int, help="of each contender; 3 by default, 1 on a GPU")
    parser.add_argument("--processes", type=int, nargs="+", default=[2, 4, 8, 12], help="to try")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(known):
        parser.error(f"there is no table {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            arguments.folder or Path(scratch),
            arguments.megabytes,
            arguments.scale,
            arguments.turns or (1 if arguments.gpu else 3),
            arguments.workload or list(FRAME_MEGABYTES),
            arguments.kernel,
            GpuPeer(arguments.processes) if arguments.gpu else None,
        )
        chosen = [known[name] for name in arguments.tables]
        for table in chosen or (GPU_TABLES if arguments.gpu else CPU_TABLES):
            table(bench)


if __name__ == "__main__":
    main()
