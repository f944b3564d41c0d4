"""pyFAI at its best on a GPU: silx's decompressor feeds the bare CSR engine, in several processes,
with the work-group sizes that are quickest on this card."""

import contextlib
import multiprocessing
import os
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import harness  # first, so that the libraries below start with one thread

# isort: split
import h5py
import numpy as np
from pyFAI.containers import ErrorModel

from peers import CpuPeer, Task, invalid_value, rate_over

# Work-group sizes for the decoder, the CSR kernel and the kernels that take a pixel each. The first
# of each is that of pyFAI's tutorial.
CHOICES = {
    "LZ4": (128, 32, 64, 256),
    "CSR": (512, 32, 64, 128, 256, 1024),
    "pixels": (512, 128, 1024),
}
CSR_KERNELS = ("csr_integrate4", "csr_sigma_clip4")
TRIAL_SECONDS, SECONDS = 0.3, 1

Sizes = dict[str, int]


class Worker:
    """What one process holds. Several share a card, which hides each one's waiting."""

    def __init__(self, stack: Path, matrix: Path, task: Task) -> None:
        from pyFAI.opencl.azim_csr import OCL_CSR_Integrator
        from silx.opencl.codec.bitshuffle_lz4 import BitshuffleLz4

        file, saved = h5py.File(stack), np.load(matrix)
        self.data = data = file[harness.image_dataset(file)]
        self.task, solid_angle = task, saved["solid_angle"]
        lut = (saved["data"], saved["indices"], saved["indptr"])
        self.engine = OCL_CSR_Integrator(lut, solid_angle.size, bin_centers=saved["radial"])
        largest = max(data.id.get_chunk_info(index).size for index in range(min(len(data), 16)))
        self.decoder = BitshuffleLz4(2 * largest, solid_angle.size, data.dtype, ctx=self.engine.ctx)
        self.decoder.queue = self.engine.queue
        self.options = {"solidangle": solid_angle, "solidangle_checksum": 1}
        # False spares pyFAI from fetching what ringsum does not write either.
        self.options |= {"out_sem": False, "out_std": False, **invalid_value(data.dtype)}

    def step(self, index: int) -> np.ndarray:
        frame = self.decoder.decompress(self.data.id.read_direct_chunk((index, 0, 0))[1])
        if self.task.clip:
            clipping = {"error_model": ErrorModel.AZIMUTHAL, "cutoff": self.task.clip, "cycle": 5}
            return self.engine.sigma_clip(frame, **clipping, **self.options).intensity
        return self.engine.integrate_ng(frame, out_merged=False, **self.options).intensity

    def device(self) -> str:
        return self.engine.ctx.devices[0].name

    def use(self, sizes: Sizes, index: int) -> np.ndarray | str:
        """That frame's result with those sizes, or why the card refuses them."""
        import pyopencl

        # What the constructors' block_size sets, without compiling again.
        self.decoder.block_size = sizes["LZ4"]
        for kernel in self.engine.workgroup_size:
            size = sizes["CSR" if kernel in CSR_KERNELS else "pixels"]
            self.engine.workgroup_size[kernel] = (size, size)
        try:
            return self.step(index)
        except pyopencl.Error as error:
            return str(error)

    def rate(self, seconds: float, first: int) -> float:
        return rate_over(seconds, len(self.data), self.step, first)


def serve(pipe: Connection, stack: Path, matrix: Path, task: Task) -> None:
    worker = Worker(stack, matrix, task)
    with contextlib.suppress(EOFError):  # the benchmark has ended
        while True:
            name, arguments = pipe.recv()
            pipe.send(getattr(worker, name)(*arguments))


class GpuPeer:
    def __init__(self, process_counts: list[int] | None) -> None:
        cores = len(os.sched_getaffinity(0))
        self.counts = sorted(process_counts or {min(n, cores) for n in (2, 4, 8, 12, 16)})
        self.pipes: list[Connection] = []

    def start(self, stack: Path, matrix: Path, task: Task) -> None:
        context = multiprocessing.get_context("spawn")
        while len(self.pipes) < self.counts[-1]:
            ours, theirs = context.Pipe()
            context.Process(target=serve, args=(theirs, stack, matrix, task), daemon=True).start()
            theirs.close()
            self.pipes.append(ours)

    def stop(self) -> None:
        """So that they hold nothing of the card while ringsum is timed."""
        while self.pipes:
            self.pipes.pop().close()
        for process in multiprocessing.active_children():
            process.join()

    def ask(self, name: str, arguments: list[tuple[Any, ...]]) -> list[Any]:
        """Of as many processes as there are arguments, at once."""
        pipes = self.pipes[: len(arguments)]
        for pipe, own in zip(pipes, arguments, strict=True):
            pipe.send((name, own))
        return [pipe.recv() for pipe in pipes]

    def rate(self, cpu: CpuPeer, sizes: Sizes, count: int, seconds: float) -> float:
        """0 if those sizes give no result or a wrong one."""
        # Not the frame that was decoded last, or a decoder that did nothing would pass.
        self.ask("use", [(sizes, 1)] * count)
        for result in self.ask("use", [(sizes, 0)] * count):
            if not isinstance(result, str):
                result = cpu.disagreement(0, result.reshape(cpu.task.bins, -1).T.squeeze())
            if result:
                print(f"pyFAI's OpenCL engine with {sizes}: {result}", file=sys.stderr)
                return 0
        firsts = [number * len(cpu.data) // count for number in range(count)]
        return sum(self.ask("rate", [(seconds, first) for first in firsts]))

    def tuned(self, cpu: CpuPeer, start: Sizes) -> Sizes:
        """Tries each choice in turn, and keeps the quickest."""
        count = self.counts[len(self.counts) // 2]
        best, best_rate = start, self.rate(cpu, start, count, TRIAL_SECONDS)
        for name, values in CHOICES.items():
            for trial in [{**best, name: value} for value in values[1:]]:
                if (rate := self.rate(cpu, trial, count, TRIAL_SECONDS)) > best_rate:
                    best, best_rate = trial, rate
        return best

    def best_rate(self, stack: Path, cpu: CpuPeer, scratch: Path) -> tuple[float, str]:
        """Frames a second, and the settings that gave it. `cpu` has a CSR engine."""
        matrix = scratch / "matrix.npz"
        lut = dict(zip(("data", "indices", "indptr"), cpu.engine.lut, strict=True))
        radial = np.arange(len(lut["indptr"]) - 1)
        np.savez(matrix, solid_angle=cpu.solid_angle, radial=radial, **lut)
        self.start(stack, matrix, cpu.task)
        device = self.ask("device", [()] * len(self.pipes))[0]
        matrix.unlink()
        tutorial = {name: values[0] for name, values in CHOICES.items()}
        # Short trials can mislead, so the tutorial's sizes are timed in full too.
        trials = [(tutorial, count) for count in self.counts]
        rates = [self.rate(cpu, tutorial, count, SECONDS) for count in self.counts]
        if (tuned := self.tuned(cpu, tutorial)) != tutorial:
            trials += [(tuned, count) for count in self.counts]
            rates += [self.rate(cpu, tuned, count, SECONDS) for count in self.counts]
        self.stop()
        if max(rates) == 0:
            raise SystemExit(f"pyFAI's OpenCL engine gives no right result on {device}")
        sizes, count = trials[rates.index(max(rates))]
        words = ", ".join(f"{name} {size}" for name, size in sizes.items())
        return max(rates), f"{count} processes on {device}; work groups: {words}"
