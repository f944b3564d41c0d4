"""Integrates files that are not in the page cache: from their storage, and with 5 ms added to each
of its reads.

    python benchmarks/cold.py [--folder DIR] [--gigabytes 2] [-- --device cpu --threads 4]

DIR must be on the storage to be measured. Its own rate is the best of plain and direct reads by
many threads. A cold run is timed from its start, less the set-up of the same run from memory, so
opening cold files counts. Only this script's files are dropped from the page cache.
"""

import argparse
import contextlib
import functools
import mmap
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import harness

# isort: split
import h5py
import hdf5plugin
from PIL import Image

import slow_storage
from judge import Judge
from peers import Task

REQUEST = 4 << 20
READERS = 32
DELAY_MILLISECONDS = 5
STACK_FRAMES = 64


def whole_stack(stack: Path, file: Path, first: int) -> int:
    shutil.copy(stack, file.with_suffix(".h5"))  # hard links would share their pages
    return STACK_FRAMES


def some_chunks(count: int, stack: Path, file: Path, first: int) -> int:
    with h5py.File(stack) as source, h5py.File(file.with_suffix(".h5"), "w") as target:
        data = source[harness.image_dataset(source)]
        shape = (count, *data.shape[1:])
        own = target.create_dataset(
            data.name, shape, data.dtype, chunks=data.chunks, **hdf5plugin.Bitshuffle()
        )
        for frame in range(count):
            _, chunk = data.id.read_direct_chunk(((first + frame) % STACK_FRAMES, 0, 0))
            own.id.write_direct_chunk((frame, 0, 0), chunk)
    return count


def tiff(stack: Path, file: Path, first: int) -> int:
    with h5py.File(stack) as source:
        frame = source[harness.image_dataset(source)][first % STACK_FRAMES]
    Image.fromarray(frame.view("i4")).save(file.with_suffix(".tif"))
    return 1


@dataclass(frozen=True)
class Case:
    title: str
    workload: str
    write: Callable[[Path, Path, int], int]  # (stack, file, its first frame) to its frames
    step: int = 1


CASES = {
    "ramp": Case("`ramp`, 64 frames a file", "ramp", whole_stack),
    "step": Case("`ramp`, every third frame", "ramp", whole_stack, 3),
    "single": Case("`ramp`, a frame a file", "ramp", functools.partial(some_chunks, 1)),
    "tiff": Case("`ramp`, TIFF", "ramp", tiff),
    "sparse": Case("`sparse`, 100 frames a file", "sparse", functools.partial(some_chunks, 100)),
    "long": Case("`sparse`, 2,000 frames a file", "sparse", functools.partial(some_chunks, 2000)),
}


def write_series(case: Case, stack: Path, folder: Path, size: float) -> int:
    """Returns the number of frames."""
    frames = 0
    while size > 0:
        file = folder / f"part{len(os.listdir(folder))}"
        frames += case.write(stack, file, frames)
        size -= next(folder.glob(f"{file.name}.*")).stat().st_size
    for file in folder.iterdir():
        with file.open("rb") as stream:
            os.fdatasync(stream)  # or its pages could not be dropped
    return frames


def drop_from_cache(files: Iterable[Path]) -> None:
    for file in files:
        with file.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def bytes_from_storage(process: int) -> int:
    """With the children that it has waited for."""
    return int(Path(f"/proc/{process}/io").read_text().split("read_bytes:")[1].split()[0])


def read_plainly(files: list[Path], flags: int) -> float:
    """Returns bytes a second."""
    places = [(file, at) for file in files for at in range(0, file.stat().st_size, REQUEST)]
    shared = iter(places)

    def read(buffer: mmap.mmap) -> int:
        done = 0
        for file, offset in shared:
            descriptor = os.open(file, os.O_RDONLY | flags)
            done += os.preadv(descriptor, [buffer], offset)
            os.close(descriptor)
        return done

    # These are aligned, as direct I/O needs.
    buffers = [mmap.mmap(-1, REQUEST, mmap.MAP_PRIVATE | mmap.MAP_POPULATE) for _ in range(READERS)]
    drop_from_cache(files)
    start = time.perf_counter()
    with ThreadPoolExecutor(READERS) as pool:
        return sum(pool.map(read, buffers)) / (time.perf_counter() - start)


def measure(
    case: Case, judge: Judge, folder: Path, frames: int, reader: int, flags: list[str], repeats: int
) -> list[str]:
    """`reader` is the process whose reads reach the disk. Returns a row's figures."""
    files = sorted(folder.iterdir())
    wanted = sum(file.stat().st_size for file in files) / case.step
    checked = [frame for frame in judge.rows(frames) if frame % case.step == 0]

    def integrate() -> dict[str, float]:
        rows = [frame // case.step for frame in checked]
        run = harness.integrate(folder, judge.poni, [*flags, f"--frames=::{case.step}"], rows=rows)
        if run.report["frames"] != len(range(0, frames, case.step)):
            raise SystemExit(f"{folder} gave {run.report['frames']} frames")
        judge.check(checked, run.intensity)
        return run.report

    turns = []
    for _ in range(repeats):  # in turns, so that a slow spell of the storage hits all alike
        storage = max(read_plainly(files, os.O_DIRECT), read_plainly(files, 0))
        drop_from_cache(files)
        before = bytes_from_storage(reader)
        cold = integrate()
        read = (bytes_from_storage(reader) - before) / wanted
        if read < 0.9:
            raise SystemExit(f"the files in {folder} stay in memory; name another --folder")
        warm = integrate()
        rates = [wanted / (run["seconds"] - warm["setup_seconds"]) for run in (warm, cold)]
        turns.append([storage, *rates, read])
    storage, memory, rate, read = map(statistics.median, zip(*turns, strict=True))
    share = rate / min(storage, memory)
    return [
        *(f"{each / 1e9:.2f}" for each in (storage, memory, rate)),
        f"{share:.0%}",
        f"{read:.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n\n")[0])
    parser.add_argument("--folder", type=Path, help="default: the temporary folder")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--gigabytes", type=float, default=2, help="of each series")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("flags", nargs="*", help="ringsum's device and threads, after --")
    arguments = parser.parse_args()

    @functools.cache
    def stack_of(workload: str) -> tuple[Path, Judge]:
        stack, poni = harness.synthesise(scratch, workload, STACK_FRAMES)
        return stack, Judge(stack, poni, Task())

    columns = ["Storage, GB/s", "From memory, GB/s", "Cold, GB/s", "Of the lower", "Bytes read"]
    harness.print_head("Series", "Delay, ms", *columns)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        scratch = Path(name)
        series, slow = scratch / "series", scratch / "slow"
        slow.mkdir()
        for case in map(CASES.__getitem__, arguments.cases):
            stack, judge = stack_of(case.workload)
            series.mkdir()
            frames = write_series(case, stack, series, arguments.gigabytes * 1e9)
            settings = arguments.flags, arguments.repeats
            figures = measure(case, judge, series, frames, os.getpid(), *settings)
            harness.print_row(case.title, 0, *figures)
            with contextlib.ExitStack() as mounts:
                try:
                    server = mounts.enter_context(
                        slow_storage.mounted(series, slow, DELAY_MILLISECONDS)
                    )
                except OSError as error:
                    figures = [f"not run: {error}"]
                else:
                    figures = measure(case, judge, slow, frames, server, *settings)
            harness.print_row(case.title, DELAY_MILLISECONDS, *figures)
            shutil.rmtree(series)


if __name__ == "__main__":
    main()
