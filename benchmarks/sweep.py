"""No cliffs: ringsum against pyFAI on one core, on the kinds of data that users bring.

Each case changes one thing about a powder pattern on an Eiger2 4M. The method is compare.py's.
"""

import argparse
import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import harness

# isort: split
import h5py
import hdf5plugin
import numpy as np
import pyFAI
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

from judge import Judge
from peers import CpuPeer, Task

DISTINCT_FRAMES = 16
FRAMES_OF_4M = 1536  # in one timed command; other detectors get as many pixels


@dataclass(frozen=True)
class Case:
    detector: str = "Eiger2_4M"
    dtype: str = "u4"
    mean_counts: float = 30
    invalid_share: float = 0  # of the pixels, drawn anew for each frame
    bins: int = 1000
    file_per_frame: bool = False
    real_file: str | None = None  # in the corpus; its frames are tiled to the detector's size


CASES = {
    "32 bits, mean count 30": Case(),
    "16 bits": Case(dtype="u2"),
    "8 bits, mean count 1": Case(dtype="u1", mean_counts=1),
    "Pilatus 1M, signed": Case(detector="Pilatus1M", dtype="i4"),
    "Eiger2 16M": Case(detector="Eiger2_16M"),
    "mean count 0.001": Case(mean_counts=0.001),
    "mean count 0.1": Case(mean_counts=0.1),
    "mean count 1,000": Case(mean_counts=1e3),
    "mean count 1,000,000": Case(mean_counts=1e6),
    "1 % invalid at random": Case(invalid_share=0.01),
    "100 bins": Case(bins=100),
    "10,000 bins": Case(bins=10_000),
    "one frame in each file": Case(file_per_frame=True),
    "real: ARINA": Case(real_file="h5-arina-master-data/test_00_data_000001.h5"),
    "real: Eiger2 1M": Case(real_file="h5-eiger-ansto/ANSTOtest_303_data_000001.h5"),
    "real: Eiger 4M": Case(real_file="h5-hdf5plugin/bitshuffle.h5"),
    "real: Eiger2 9M": Case(real_file="h5-eiger-biocat/vac_007_data_000001.h5"),
}


def find_corpus() -> Path | None:
    if "RINGSUM_CORPUS" in os.environ:
        return Path(os.environ["RINGSUM_CORPUS"])
    places = (folder / "shared" / "corpus" for folder in Path(__file__).resolve().parents)
    return next(filter(Path.is_dir, places), None)


def ring_frames(case: Case, integrator: AzimuthalIntegrator) -> Iterator[np.ndarray]:
    random = np.random.default_rng(0)
    q = integrator.array_from_unit(unit="q_nm^-1")
    axis = np.linspace(0, q.max(), 20_000)
    profile = 1 + 3 * np.exp(-axis / 20)
    for order in (3, 4, 8, 11, 12, 16, 19, 20, 24, 27):
        profile += 200 / order * np.exp(-0.5 * ((axis - 11.6 * math.sqrt(order)) / 0.1) ** 2)
    model = np.interp(q, axis, profile)
    model *= case.mean_counts / model.mean()
    dtype = np.dtype(case.dtype)
    flag = -1 if dtype.kind == "i" else np.iinfo(dtype).max
    for index in range(DISTINCT_FRAMES):
        frame = random.poisson(model * (1 + 0.3 * math.sin(index))).astype(dtype)
        frame[integrator.detector.mask != 0] = flag
        frame.flat[random.integers(0, frame.size, round(case.invalid_share * frame.size))] = flag
        yield frame


def tiled_frames(file: Path, shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """A file may hold a single frame, so the counts are shifted each time. Gaps stay in place."""
    with h5py.File(file) as opened:
        images = opened["entry/data/data"]
        for index in range(DISTINCT_FRAMES):
            image = images[index % len(images)]
            shifted = np.roll(image, 37 * index, axis=0)
            image = np.where(
                np.maximum(image, shifted) == np.iinfo(image.dtype).max, image, shifted
            )
            copies = [-(-wanted // got) for wanted, got in zip(shape, image.shape, strict=True)]
            yield np.tile(image, copies)[: shape[0], : shape[1]]


def write_stack(case: Case, folder: Path) -> tuple[Path, Path]:
    """Returns the stack and its PONI file, which cases with the same frames share."""
    name = f"{case.detector}-{case.dtype}-{case.mean_counts}-{case.invalid_share}"
    if case.real_file:
        name = Path(case.real_file).stem
    stack, poni = folder / f"{name}.h5", folder / f"{name}.poni"
    if poni.exists():
        return stack, poni
    detector = pyFAI.detector_factory(case.detector)
    height, width = detector.shape[0] * detector.pixel1, detector.shape[1] * detector.pixel2
    place = {"dist": 1.25 * width, "poni1": 0.49 * height, "poni2": 0.48 * width, "rot1": 0.02}
    integrator = pyFAI.load({"detector": case.detector, "wavelength": 0.4e-10, **place})
    frames = ring_frames(case, integrator)
    if case.real_file and (corpus := find_corpus()):
        frames = tiled_frames(corpus / case.real_file, detector.shape)
    with h5py.File(stack, "w") as file:
        shape, storage = detector.shape, hdf5plugin.Bitshuffle()
        data = file.create_dataset(
            "data", (DISTINCT_FRAMES, *shape), case.dtype, chunks=(1, *shape), **storage
        )
        for index, frame in enumerate(frames):
            data[index] = frame
    integrator.save(str(poni))
    return stack, poni


def split_into_files(peer: CpuPeer, folder: Path) -> list[Path]:
    files = [folder / f"frame{index}.h5" for index in range(len(peer.data))]
    for index, path in enumerate(files):
        with h5py.File(path, "w") as file:
            frame = peer.frame(index)[None]
            file.create_dataset("data", data=frame, chunks=frame.shape, **hdf5plugin.Bitshuffle())
    return files


def measure(
    case: Case, folder: Path, scale: float, turns: int, flags: Sequence[object]
) -> tuple[float, float, float]:
    """Megabytes in a frame, and the frames a second of ringsum and of pyFAI, which always reads
    one open file."""
    stack, poni = write_stack(case, folder)
    task = Task(bins=case.bins)
    judge = Judge(stack, poni, task)
    peer = judge.peer
    copies = math.ceil(scale * FRAMES_OF_4M * 4.47e6 / peer.data.size)
    ours = theirs = 0.0
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        harness.pinned([max(os.sched_getaffinity(0))]),
    ):
        files = split_into_files(peer, Path(scratch)) if case.file_per_frame else [stack]
        series = Path(scratch) / "series"
        harness.link_series(files, series, copies)
        for _ in range(turns):
            run = judge.run(series, copies * DISTINCT_FRAMES, flags)
            ours, theirs = max(ours, run.rate), max(theirs, peer.rate(seconds=1))
    return stack.stat().st_size / DISTINCT_FRAMES / 1e6, ours, theirs


def print_table(
    folder: Path, words: Sequence[str], scale: float, turns: int, flags: Sequence[object]
) -> None:
    """The cases whose titles hold any of `words`, or all."""
    folder.mkdir(parents=True, exist_ok=True)
    harness.print_head("Case", "MB a frame", "ringsum, frames/s", "pyFAI, frames/s", "Ratio")
    for title, case in CASES.items():
        if words and not any(word in title for word in words):
            continue
        if case.real_file and not find_corpus():
            harness.print_row(title, "not run: set RINGSUM_CORPUS", "", "", "")
            continue
        megabytes, ours, theirs = measure(case, folder, scale, turns, flags)
        cells = (f"{megabytes:.2f}", f"{ours:,.0f}", f"{theirs:.1f}", f"{ours / theirs:.1f}")
        harness.print_row(title, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the cases with one of these in their title")
    parser.add_argument("--kernel", help="ringsum's CPU kernel; the best by default")
    parser.add_argument("--folder", type=Path, help="keep the stacks here, and use those found")
    parser.add_argument("--scale", type=float, default=1, help="factor on the length of each run")
    parser.add_argument("--turns", type=int, default=3, help="of each contender")
    arguments = parser.parse_args()
    flags = ["--device", "cpu", *(["--kernel", arguments.kernel] if arguments.kernel else [])]
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        print_table(folder, arguments.words, arguments.scale, arguments.turns, flags)


if __name__ == "__main__":
    main()
