"""The three workloads as long series, and checked runs of ringsum on them."""

import argparse
import contextlib
import functools
import math
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import harness

# isort: split
import h5py

from gpu_peer import GpuPeer
from judge import Judge
from peers import Task

FRAME_MEGABYTES = {"ramp": 2.3, "powder": 3.4, "sparse": 0.23}  # rounded down
# Frames in one timed command, which keep the set-up under about a tenth of it.
CPU_FRAMES = {"plain": 8192, "sparse": 24576, "cake": 4096, "large cake": 2048, "clip": 256}
GPU_FRAMES = {"plain": 131072, "sparse": 524288, "cake": 65536, "large cake": 16384, "clip": 32768}
PLAIN = Task()

# Several tables use the same ones, and each takes seconds to set up.
make_judge = functools.lru_cache(maxsize=3)(Judge)


def distinct_frames(workload: str, megabytes: float = harness.DISTINCT_MEGABYTES) -> int:
    return 16 * math.ceil(megabytes / FRAME_MEGABYTES[workload] / 16)


@dataclass
class Stack:
    file: Path
    poni: Path
    frames: int


@dataclass
class Bench:
    folder: Path  # of the stacks
    scratch: Path  # on the same file system, for hard links
    megabytes: float
    scale: float
    turns: int
    workloads: Sequence[str]
    cores: Collection[int] | None  # None: all
    device: str = "cpu"
    kernel: str | None = None
    tasks: Sequence[str] = ()
    gpu: GpuPeer | None = None

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        add, megabytes = parser.add_argument, harness.DISTINCT_MEGABYTES
        add("--workload", action="append", choices=FRAME_MEGABYTES, help="only these")
        add("--folder", type=Path, help="keep the stacks here, and use those found")
        add("--megabytes", type=float, default=megabytes, help="of distinct frames in a stack")
        add("--scale", type=float, default=1, help="factor on the length of each run")
        add("--turns", type=int, default=3, help="of each contender")

    @classmethod
    @contextlib.contextmanager
    def from_flags(cls, flags: argparse.Namespace) -> Iterator[Self]:
        """One that runs on one core."""
        if flags.folder:
            flags.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=flags.folder) as scratch:
            yield cls(
                flags.folder or Path(scratch),
                Path(scratch),
                flags.megabytes,
                flags.scale,
                flags.turns,
                flags.workload or list(FRAME_MEGABYTES),
                [max(os.sched_getaffinity(0))],
            )

    def device_flags(self, device: str | None = None) -> list[object]:
        kernel = ["--kernel", self.kernel] if self.kernel else []
        return ["--device", device or self.device, *kernel]

    def stack(self, workload: str) -> Stack:
        file, poni = self.folder / f"{workload}.h5", self.folder / f"{workload}.poni"
        if not (file.exists() and poni.exists()):
            harness.synthesise(self.folder, workload, distinct_frames(workload, self.megabytes))
        with h5py.File(file) as opened:
            data = opened[harness.image_dataset(opened)]
            if data.id.get_storage_size() < self.megabytes * 1e6:
                raise SystemExit(f"{file} holds less than {self.megabytes:g} MB: remove it")
            return Stack(file, poni, len(data))

    def series(self, stack: Stack, frames: int) -> Path:
        folder = self.scratch / f"{stack.file.stem}-{frames}"
        if not folder.exists():
            harness.link_series([stack.file], folder, math.ceil(frames / stack.frames))
        return folder

    def frames(self, workload: str, task: Task, share: float = 1) -> int:
        """In a timed command, which takes in every distinct frame however small the scale."""
        kind = "sparse" if workload == "sparse" else "plain"
        if task.clip or task.sectors:
            kind = "clip" if task.clip else "large cake" if task.sectors > 100 else "cake"
        usual = (CPU_FRAMES if self.device == "cpu" else GPU_FRAMES)[kind]
        return max(int(usual * self.scale * share), self.stack(workload).frames)

    def judge(self, stack: Stack, task: Task) -> Judge:
        return make_judge(stack.file, stack.poni, task, "csr" if self.gpu else "csc")

    def run(
        self,
        stack: Stack,
        frames: int,
        task: Task = PLAIN,
        flags: Sequence[object] = (),
        device: str | None = None,
        cores: Collection[int] | None = None,
        **for_judge: Any,
    ) -> harness.Run:
        flags = [*self.device_flags(device), "--frames", f"0:{frames}", *flags]
        series, judge = self.series(stack, frames), self.judge(stack, task)
        return judge.run(series, frames, flags, cores or self.cores, **for_judge)

    def best(self, *contenders: Callable[[], float]) -> list[float]:
        """Each one's highest rate. They take turns, so that a slow spell does not fall on one."""
        with harness.pinned(self.cores):
            turns = [[rate() for rate in contenders] for _ in range(self.turns)]
        return [max(rates) for rates in zip(*turns, strict=True)]
