"""Integrates files that are not in the page cache, against plain parallel reads of the same files.

    python benchmarks/cold.py [--folder DIR] [--gigabytes 4] [-- --device cpu --threads 4]

DIR must be on the storage to be measured. A plain read keeps nothing, so it is a ceiling only where
the processors outrun the storage: the same run from memory shows whether they do.
"""

import argparse
import functools
import mmap
import os
import resource
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

# isort: split
import numpy as np

from judge import Judge
from peers import Task

REQUEST = 1 << 20
SPAN_BYTES = 16 << 20  # one reader's, from start to end
Method = Callable[[Path, int, int], None]


def by_pread(file: Path, first: int, end: int, flags: int = 0) -> None:
    descriptor = os.open(file, os.O_RDONLY | flags)
    with mmap.mmap(-1, REQUEST) as buffer:  # aligned, as direct I/O needs
        for offset in range(first, end, REQUEST):
            os.preadv(descriptor, [buffer], offset)
    os.close(descriptor)


def by_mmap(file: Path, first: int, end: int) -> None:
    content = np.memmap(file, np.uint8, "r", first, (end - first,))
    buffer = np.empty(REQUEST, np.uint8)
    for offset in range(0, end - first, REQUEST):
        piece = content[offset : offset + REQUEST]
        np.copyto(buffer[: len(piece)], piece)


METHODS: dict[str, Method] = {
    "pread": by_pread,
    "mmap": by_mmap,
    "direct I/O": functools.partial(by_pread, flags=os.O_DIRECT),
}


def read_plainly(files: list[Path], method: Method, threads: int) -> float:
    spans = [
        (file, first, min(first + SPAN_BYTES, file.stat().st_size))
        for file in files
        for first in range(0, file.stat().st_size, SPAN_BYTES)
    ]
    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda span: method(*span), spans))
    return time.perf_counter() - start


def bytes_from_storage() -> int:
    users = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return 512 * sum(resource.getrusage(who).ru_inblock for who in users)


def cold(files: list[Path], measure: Callable[[], float]) -> float:
    for file in files:
        with file.open("rb") as stream:
            os.fdatasync(stream)
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = bytes_from_storage()
    seconds = measure()
    if bytes_from_storage() - before < 0.95 * sum(file.stat().st_size for file in files):
        raise SystemExit(f"the files in {files[0].parent} stay in memory; name another --folder")
    return seconds


def make_series(folder: Path, workload: str, gigabytes: float) -> tuple[list[Path], Path]:
    """Copies, since hard links would share their pages."""
    stack, poni = harness.synthesise(folder, workload, 64)
    (folder / "series").mkdir()
    count = max(1, round(gigabytes * 1e9 / stack.stat().st_size))
    files = [folder / "series" / f"{number}.h5" for number in range(count)]
    for file in files:
        shutil.copy(stack, file)
    return files, poni


def compare(files: list[Path], poni: Path, flags: list[str], repeats: int) -> None:
    judge = Judge(files[0], poni, Task())

    def integrate() -> float:
        run = judge.run(files[0].parent, len(files) * len(judge.peer.data), flags)
        return run.report["seconds"] - run.report["setup_seconds"]

    plain = {
        f"{name}, {threads} threads": functools.partial(read_plainly, files, method, threads)
        for name, method in METHODS.items()
        for threads in (4, 16)
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in [*plain, "ringsum"]}
    for _ in range(repeats):  # in turns, so that a slow spell of the storage hits all alike
        for name, measure in (plain | {"ringsum": integrate}).items():
            times[name].append((cold(files, measure), measure()))

    gigabytes = sum(file.stat().st_size for file in files) / 1e9
    rates = {
        name: [gigabytes / statistics.median(column) for column in zip(*pairs, strict=True)]
        for name, pairs in times.items()
    }
    best = max(rates[name][0] for name in plain if name.startswith("pread"))
    harness.print_head(f"{gigabytes:.1f} GB", "cold, GB/s", "of the best pread", "again, GB/s")
    for name, (first, again) in rates.items():
        harness.print_row(name, f"{first:.2f}", f"{first / best:.0%}", f"{again:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", type=Path, help="default: the temporary folder")
    parser.add_argument("--workload", default="ramp")
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("flags", nargs="*", help="ringsum's device and threads, after --")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        files, poni = make_series(Path(folder), arguments.workload, arguments.gigabytes)
        compare(files, poni, arguments.flags, arguments.repeats)


if __name__ == "__main__":
    main()
