"""ringsum against its peers and the hardware's limits, on this machine. Prints Markdown tables.

ringsum is timed as a whole command, file to file; the peers without their set-up and without
writing anything. Each takes turns with the others, and its best turn counts. judge.py checks the
results. The stacks stay in the page cache.
"""

import argparse
import os
import time
from collections.abc import Callable, Sequence

import harness

# isort: split
import pyFAI

import sweep
from gpu_peer import GpuPeer
from peers import FusedPeer, Task, invalid_value, rate_over
from timed_runs import Bench, Stack

TASKS = {
    "cake": ("cake 1000 x 36", Task(sectors=36)),
    "large-cake": ("cake 1000 x 360", Task(sectors=360)),
    "clip": ("sigma clipping", Task(clip=5)),
}
PEER_SECONDS = 2


def against_pyfai(bench: Bench, title: str, workload: str, task: Task) -> None:
    stack, frames = bench.stack(workload), bench.frames(workload, task)
    peer = bench.judge(stack, task).peer

    def ringsum() -> float:
        return bench.run(stack, frames, task).rate

    if bench.gpu:
        (ours,) = bench.best(ringsum)
        theirs, settings = bench.gpu.best_rate(stack.file, peer, bench.scratch)
    else:
        (ours, theirs), settings = bench.best(ringsum, lambda: peer.rate(PEER_SECONDS)), "1 process"
    cells = (f"{ours:,.0f}", f"{theirs:,.1f}", f"{ours / theirs:.1f}", settings)
    harness.print_row(title, f"{frames:,}", *cells)


def print_comparison_head(title: str) -> None:
    rates = ("ringsum, frames/s", "pyFAI, frames/s")
    harness.print_head(title, "Frames", *rates, "Ratio", "pyFAI's best settings")


def one_core_row(bench: Bench, workload: str) -> None:
    stack, frames = bench.stack(workload), bench.frames(workload, Task())
    peer = bench.judge(stack, Task()).peer
    fused = FusedPeer(peer)
    with harness.pinned(bench.cores):
        settings = fused.best_settings(seconds=0.15)
    ours, pyfai, bslz4 = bench.best(
        lambda: bench.run(stack, frames).rate,
        lambda: peer.rate(PEER_SECONDS),
        lambda: fused.rate(settings, PEER_SECONDS),
    )
    cells = (f"{pyfai:.1f}", f"{ours / pyfai:.1f}", f"{bslz4:.0f}", f"{ours / bslz4:.2f}")
    chosen = ", ".join(f"{name} {value}" for name, value in settings.items() if value != "auto")
    limit = f"{stage_rates(bench, stack)['read_decode']:,.0f}"
    harness.print_row(f"`{workload}`", f"{frames:,}", f"{ours:,.0f}", *cells, limit, chosen)


def stage_rates(bench: Bench, stack: Stack) -> dict[str, float]:
    """From `ringsum bench`, the best of each stage."""
    rates: dict[str, float] = {}
    for _ in range(bench.turns):
        flags = bench.device_flags()
        for stage, rate in harness.stage_rates(stack.file, stack.poni, flags, bench.cores):
            rates[stage] = max(rate, rates.get(stage, 0))
    return rates


def gpu_row(bench: Bench, gpu: GpuPeer, workload: str) -> None:
    stack, frames = bench.stack(workload), bench.frames(workload, Task())
    ours = max((bench.run(stack, frames) for _ in range(bench.turns)), key=lambda run: run.rate)
    limits = stage_rates(bench, stack)
    pyfai, settings = gpu.best_rate(stack.file, bench.judge(stack, Task()).peer, bench.scratch)
    harness.print_row(
        f"`{workload}`",
        *(f"{number:,.0f}" for number in (frames, ours.rate, pyfai)),
        f"{ours.rate / pyfai:.1f}",
        *(f"{rate:,.0f}" for rate in (ours.working_rate, limits["bus"])),
        f"{ours.working_rate / limits['bus']:.0%}",
        *(f"{limits[stage]:,.0f}" for stage in ("feed", "kernel")),
        settings,
    )


def workloads(bench: Bench) -> None:
    if bench.gpu:
        limits = ("After set-up", "Bus", "Share", "Feeding the card", "Kernel-only")
        titles = ("Frames", "ringsum", "pyFAI", "Ratio", *limits, "pyFAI's best settings")
        harness.print_head("Frames/s on a GPU", *titles)
        for workload in bench.workloads:
            gpu_row(bench, bench.gpu, workload)
        return
    peers = ("pyFAI", "Ratio", "bslz4-to-sparse", "Ratio", "Reading and LZ4 alone")
    harness.print_head(
        "Frames/s on one core", "Frames", "ringsum", *peers, "bslz4-to-sparse's settings"
    )
    for workload in bench.workloads:
        one_core_row(bench, workload)


def kernel_rows(bench: Bench, workload: str, names: Sequence[str]) -> None:
    stack, frames = bench.stack(workload), bench.frames(workload, Task(), share=0.25)
    peer = bench.judge(stack, Task()).peer

    def contender(name: str) -> Callable[[], float]:
        return lambda: bench.run(stack, frames, flags=["--kernel", name]).rate

    pyfai, *rates = bench.best(lambda: peer.rate(PEER_SECONDS), *map(contender, names))
    for name, rate in zip(names, rates, strict=True):
        cells = (f"{rate:,.0f}", f"{rate / rates[0]:.0%}", f"{rate / pyfai:.1f}")
        harness.print_row(f"`{workload}`", name, *cells)


def kernels(bench: Bench) -> None:
    names = ["avx512", "avx2", "portable"]
    best = bench.run(bench.stack(bench.workloads[0]), 1).report["devices"][0]["kernel"]
    harness.print_head("Workload", "Kernel", "Frames/s", f"Share of {best}", "Times pyFAI")
    for workload in bench.workloads:
        kernel_rows(bench, workload, names[names.index(best) :])


def tasks(bench: Bench) -> None:
    print_comparison_head("On `powder`")
    for title, task in (TASKS[name] for name in bench.tasks):
        against_pyfai(bench, title, "powder", task)


def footprint(bench: Bench) -> None:
    cores = sorted(os.sched_getaffinity(0))[:2]
    harness.print_head("On 2 cores", "Set-up, s", "Peak MB, 512 frames", "Peak MB, 5,120 frames")
    for workload in bench.workloads:
        stack = bench.stack(workload)
        runs = [bench.run(stack, frames, cores=cores) for frames in (512, 5120)]
        setup = min(run.report["setup_seconds"] for run in runs)
        peaks = (f"{run.peak_bytes / 1e6:.0f}" for run in runs)
        harness.print_row(f"`{workload}`", f"{setup:.2f}", *peaks)


def one_frame_row(bench: Bench, workload: str) -> None:
    stack = bench.stack(workload)
    peer = bench.judge(stack, Task()).peer

    def set_up_pyfai() -> float:
        start = time.perf_counter()
        integrator = pyFAI.load(str(stack.poni))
        integrator.setup_sparse_integrator(
            peer.data.shape[1:], 1000, unit="q_nm^-1", split="full", algo="CSC"
        )
        integrator.solidAngleArray()
        return 1 / (time.perf_counter() - start)

    rates = bench.best(lambda: bench.run(stack, 1).rate, set_up_pyfai)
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
    peer = bench.judge(stack, Task()).peer
    frames = [peer.frame(index) for index in range(4)]
    ours = ringsum.Integrator(stack.poni, device="cpu", threads=1, kernel=bench.kernel)
    bench.judge(stack, Task()).check([0], ours.integrate(frames[0]).intensity[None])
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
    sweep.print_table(bench.folder / "sweep", [], bench.scale, bench.turns, bench.device_flags())


def devices_row(bench: Bench, workload: str) -> None:
    stack, frames = bench.stack(workload), bench.frames(workload, Task())

    def contender(device: str) -> Callable[[], float]:
        return lambda: bench.run(stack, frames, device=device).rate

    cuda, opencl, auto = bench.best(*map(contender, ("cuda:0", "opencl:0", "auto")))
    cells = (f"{opencl:,.0f}", f"{opencl / cuda:.0%}", f"{auto:,.0f}", f"{auto / cuda:.0%}")
    harness.print_row(f"`{workload}`", f"{frames:,}", f"{cuda:,.0f}", *cells)


def devices(bench: Bench) -> None:
    harness.print_head("Frames/s", "Frames", "CUDA", "OpenCL", "Of CUDA", "auto", "Of CUDA")
    for workload in bench.workloads:
        devices_row(bench, workload)


COMMON_TABLES = (workloads, tasks)
CPU_TABLES = (*COMMON_TABLES, kernels, one_frame, in_memory, footprint, cliffs)
GPU_TABLES = (*COMMON_TABLES, devices)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = {table.__name__: table for table in CPU_TABLES + GPU_TABLES}
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(known)}; all by default")
    parser.add_argument("--gpu", action="store_true", help="the first GPU instead of one core")
    parser.add_argument("--device", default="cuda:0", help="ringsum's name for that GPU")
    parser.add_argument("--kernel", help="ringsum's CPU kernel; the best by default")
    parser.add_argument("--task", action="append", choices=TASKS, help="only these")
    parser.add_argument("--processes", type=int, nargs="+", help="for pyFAI's GPU engine to try")
    Bench.add_flags(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(known):
        parser.error(f"there is no table {', '.join(unknown)}")
    with Bench.from_flags(arguments) as bench:
        bench.kernel, bench.tasks = arguments.kernel, arguments.task or list(TASKS)
        if arguments.gpu:
            bench.device, bench.cores = arguments.device, None
            bench.gpu = GpuPeer(arguments.processes)
        chosen = [known[name] for name in arguments.tables]
        for table in chosen or (GPU_TABLES if arguments.gpu else CPU_TABLES):
            table(bench)


if __name__ == "__main__":
    main()
