"""ringsum against pyFAI, side by side on this machine. Prints Markdown tables.

ringsum is timed as a whole command, file to file; pyFAI without its set-up and without writing
anything. Each result is checked against pyFAI's in the same run. The stacks stay in the page cache.
"""

import argparse
import functools
import math
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import harness

# isort: split
import h5py
import numpy as np
from peers import CpuPeer, GpuPeer, Task

FRAME_MEGABYTES = {"ramp": 2.4, "powder": 3.5, "sparse": 0.24}
TASKS = {
    "cake 1000 x 36": Task(sectors=36),
    "cake 1000 x 360": Task(sectors=360),
    "sigma clipping": Task(clip=5),
}
# Frames in one timed command, which keep the set-up under about a tenth of it.
CPU_FRAMES = {"plain": 4096, "sparse": 4096, "cake": 2048, "large cake": 1024, "clip": 256}
GPU_FRAMES = {"plain": 131072, "sparse": 524288, "cake": 65536, "large cake": 16384, "clip": 32768}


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
    gpu: GpuPeer | None  # None: one core

    def __post_init__(self) -> None:
        self.cores = None if self.gpu else [max(os.sched_getaffinity(0))]
        self.device = ["--device", "cuda:0" if self.gpu else "cpu"]

    def stack(self, workload: str) -> Stack:
        return make_stack(self.folder, workload, self.megabytes)

    def frames(self, workload: str, task: Task) -> int:
        kind = "sparse" if workload == "sparse" else "plain"
        if task != Task():
            kind = "clip" if task.clip else "large cake" if task.sectors > 100 else "cake"
        return int((GPU_FRAMES if self.gpu else CPU_FRAMES)[kind] * self.scale)

    def run(self, stack: Stack, frames: int, flags: Sequence[object]) -> harness.Run:
        flags = [*self.device, "--frames", f"0:{frames}", *flags]
        return harness.integrate(stack.series(frames), stack.poni, flags, self.cores, [0, -1])

    def compare(self, title: str, workload: str, task: Task, flags: Sequence[object]) -> None:
        stack, frames = self.stack(workload), self.frames(workload, task)
        peer = CpuPeer(stack.file, stack.poni, task, "csr" if self.gpu else "csc")
        run = self.run(stack, frames, [*task.flags(), *flags])
        peer.check(0, run.intensity[0], "ringsum")
        peer.check((frames - 1) % stack.frames, run.intensity[1], "ringsum")
        if self.gpu:
            theirs, processes = self.gpu.best_rate(stack.file, peer, seconds=1.5)
        else:
            with harness.pinned(self.cores):
                theirs, processes = peer.rate(seconds=3), 1
        cells = (f"{run.rate:,.0f}", f"{theirs:,.1f}", processes, f"{run.rate / theirs:.1f}")
        harness.print_row(title, run.report["devices"][0]["kernel"], f"{frames:,}", *cells)


@functools.cache
def make_stack(folder: Path, workload: str, megabytes: int) -> Stack:
    frames = 16 * math.ceil(megabytes / FRAME_MEGABYTES[workload] / 16)
    return Stack(*harness.synthesise(folder, workload, frames), frames)


def print_comparison_head(title: str) -> None:
    rates = ("ringsum, frames/s", "pyFAI, frames/s")
    harness.print_head(title, "Kernel", "Frames", *rates, "pyFAI processes", "Ratio")


def workloads(bench: Bench, flags: Sequence[object]) -> None:
    print_comparison_head("Workload")
    for workload in FRAME_MEGABYTES:
        bench.compare(f"`{workload}`", workload, Task(), flags)


def tasks(bench: Bench, flags: Sequence[object]) -> None:
    print_comparison_head("On `powder`")
    for title, task in TASKS.items():
        bench.compare(title, "powder", task, flags)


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


def options(bench: Bench, flags: Sequence[object]) -> None:
    stack, frames = bench.stack("powder"), bench.frames("powder", Task())
    choices: dict[str, list[object]] = {
        "none": [],
        "dark, flat, polarization and monitor": write_corrections(stack, frames),
        "Poisson errors": ["--errors", "poisson"],
    }
    seconds = dict.fromkeys(choices, math.inf)
    for _ in range(2):  # in turn, so that a slow spell does not fall on one choice
        for title, own in choices.items():
            seconds[title] = min(seconds[title], bench.run(stack, frames, [*own, *flags]).seconds)
    harness.print_head("Option on `powder`", "Frames/s, best of 2", "Time added")
    for title, took in seconds.items():
        harness.print_row(title, f"{frames / took:,.0f}", f"{took / seconds['none'] - 1:+.1%}")


def footprint(bench: Bench, flags: Sequence[object]) -> None:
    cores = sorted(os.sched_getaffinity(0))[:2]
    harness.print_head("On 2 cores", "Set-up, s", "Peak MB, 512 frames", "Peak MB, 5,120 frames")
    for workload in FRAME_MEGABYTES:
        stack = bench.stack(workload)
        runs = [
            harness.integrate(stack.series(n), stack.poni, ["--device", "cpu", *flags], cores, [0])
            for n in (512, 5120)
        ]
        setup = min(run.report["setup_seconds"] for run in runs)
        peaks = (f"{run.peak_bytes / 1e6:.0f}" for run in runs)
        harness.print_row(f"`{workload}`", f"{setup:.2f}", *peaks)


TABLES = {table.__name__: table for table in (workloads, options, tasks, footprint)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}; all by default")
    parser.add_argument("--gpu", action="store_true", help="the first GPU instead of one core")
    parser.add_argument("--kernel", help="ringsum's CPU kernel; the best by default")
    parser.add_argument("--megabytes", type=int, default=512, help="of distinct frames in a stack")
    parser.add_argument("--scale", type=float, default=1, help="factor on the length of each run")
    parser.add_argument("--processes", type=int, nargs="+", default=[2, 4, 8, 12], help="to try")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        gpu = GpuPeer(arguments.processes) if arguments.gpu else None
        bench = Bench(Path(folder), arguments.megabytes, arguments.scale, gpu)
        for table in arguments.tables or TABLES:
            TABLES[table](bench, ["--kernel", arguments.kernel] if arguments.kernel else [])


if __name__ == "__main__":
    main()
