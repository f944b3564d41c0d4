"""The peers at their best on one core: pyFAI's bare engines with direct chunk reads, and
bslz4-to-sparse."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness  # first, so that the libraries below start with one thread

# isort: split
import bitshuffle
import h5py
import hdf5plugin  # noqa: F401  (registers the filter)
import numpy as np
import pyFAI
from pyFAI.containers import ErrorModel
from scipy.sparse import csc_matrix


@dataclass(frozen=True)
class Task:
    """Bins with full splitting, and optionally sectors. Or sigma clipping with no splitting:
    pyFAI's default there, as it strikes a split pixel out of the neighbouring bins too."""

    sectors: int = 0
    clip: float = 0
    bins: int = 1000

    def flags(self) -> list[object]:
        values = {
            "--bins": self.bins,
            "--azimuthal-bins": self.sectors,
            "--sigma-clip": self.clip,
            "--split": self.clip and "none",
        }
        return [word for flag, value in values.items() if value for word in (flag, value)]


def invalid_value(dtype: np.dtype) -> dict[str, float]:
    flag = -1 if dtype.kind == "i" else float(np.float32(np.iinfo(dtype).max))
    return {"dummy": flag, "delta_dummy": 0.5}


def rate_over(seconds: float, frames: int, step: Callable[[int], object], first: int = 0) -> float:
    start, done = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        step((first + done) % frames)
        done += 1
    return done / (time.perf_counter() - start)


class CpuPeer:
    """The CSC engine, pyFAI's fastest on one core; CSR for clipping, which only it has."""

    def __init__(self, stack: Path, poni: Path, task: Task, algorithm: str = "csc") -> None:
        file = h5py.File(stack)
        self.data, self.task = file[harness.image_dataset(file)], task
        self.integrator = integrator = pyFAI.load(str(poni))
        blank = np.zeros(self.data.shape[1:], "f4")
        method = ("no", "csr", "cython") if task.clip else ("full", algorithm, "cython")
        if task.sectors:
            first = integrator.integrate2d(blank, task.bins, task.sectors, method=method)
        else:
            first = integrator.integrate1d(blank, task.bins, method=method)
        self.engine = integrator.engines[first.method].engine
        self.solid_angle = integrator.solidAngleArray().astype("f4")
        self.options = {"solidangle": self.solid_angle, **invalid_value(self.data.dtype)}
        self.expected: dict[int, tuple[np.ndarray, Any]] = {}

    def frame(self, index: int) -> np.ndarray:
        chunk = np.frombuffer(self.data.id.read_direct_chunk((index, 0, 0))[1], "u1", offset=12)
        return bitshuffle.decompress_lz4(chunk, self.data.shape[1:], self.data.dtype)

    def integrate(self, index: int) -> Any:
        if self.task.clip:
            clipping = {"error_model": ErrorModel.AZIMUTHAL, "cutoff": self.task.clip, "cycle": 5}
            return self.engine.sigma_clip(self.frame(index), **clipping, **self.options)
        return self.engine.integrate_ng(self.frame(index), **self.options)

    def rate(self, seconds: float) -> float:
        self.integrate(0)
        return rate_over(seconds, len(self.data), self.integrate)

    def disagreement(self, index: int, found: np.ndarray) -> str:
        """How `found` differs from pyFAI's for that frame; empty if not."""
        if index not in self.expected:
            poisson = {"error_model": ErrorModel.POISSON, **self.options}
            plain = self.engine.integrate_ng(self.frame(index), **poisson)
            self.expected[index] = self.integrate(index).intensity, plain
        wanted, plain = self.expected[index]
        compared = plain.count > 0.01
        close = np.abs(found - wanted) <= 1e-5 * np.abs(wanted) + 1e-3 * plain.sigma
        # pyFAI gives a cake's first pixel random weights, and only approximates the spread by which
        # it clips, so that a borderline pixel can go either way.
        excused = 10 if self.task.sectors or self.task.clip else 0
        wrong = np.count_nonzero(compared & ~close)
        if wrong > excused or compared.mean() < 0.3:
            return f"differs from pyFAI in {wrong} of {compared.sum()} bins"
        return ""

    def check(self, index: int, found: np.ndarray, who: str) -> None:
        if words := self.disagreement(index, found):
            raise SystemExit(f"{who} {words}")


class FusedPeer:
    """bslz4-to-sparse, with the matrix of a pyFAI CSC engine, on a memory map of the file.

    It does less than the others: it only multiplies, and its mask is the same for every frame.
    """

    # Its automatic choice, and the others that suit a split matrix.
    CHOICES = {
        "dot": ("auto", "padded", "csc-run", "bsb-csr"),
        "decode": ("auto", "lz4-zero", "lz4-stock"),
        "mask": ("auto", "pixel", "planes"),
        "batch": (16, 1, 4, 32),
    }

    def __init__(self, cpu: CpuPeer) -> None:
        import bslz4_to_sparse

        self.library, self.cpu = bslz4_to_sparse, cpu
        self.top = np.iinfo(cpu.data.dtype).max
        self.mask = ((cpu.frame(0) != self.top) | (cpu.frame(1) != self.top)).astype("u1")
        self.plan = self.library.plan(self.mask, cpu.engine, cpu.data.dtype)
        self.file = np.memmap(cpu.data.file.filename, "u1", "r")
        chunks = self.library.locate_chunks(cpu.data)
        self.offsets, self.lengths = self.library.offsets_lengths(chunks, range(len(cpu.data)))
        matrix = csc_matrix(cpu.engine.lut, shape=(cpu.engine.bins, self.mask.size))
        self.wanted = matrix @ (cpu.frame(0) * self.mask).ravel().astype("f8")

    def rate(self, settings: dict[str, Any], seconds: float) -> float:
        pipeline = dict(settings)
        batch = pipeline.pop("batch")
        product = self.library.chunk2sparseCSC(
            self.mask, self.plan, self.cpu.data.dtype, pipeline=pipeline
        )

        def step(index: int) -> np.ndarray:
            part = slice(index * batch, (index + 1) * batch)
            # No pixel is above this cut, so no list of pixels is made.
            return product.from_buffer(self.file, self.offsets[part], self.lengths[part], self.top)[
                2
            ]

        if not np.allclose(step(0)[0], self.wanted, rtol=1e-5):
            raise SystemExit(f"bslz4-to-sparse differs from the plain product with {settings}")
        return batch * rate_over(seconds, len(self.offsets) // batch, step)

    def best_settings(self, seconds: float) -> dict[str, Any]:
        """Tries each choice in turn, and keeps the quickest."""
        best = {name: values[0] for name, values in self.CHOICES.items()}
        for name, values in self.CHOICES.items():
            trials = [{**best, name: value} for value in values] * 3  # in turn, against noise
            best = max(trials, key=lambda settings: self.rate(settings, seconds))
        return best
