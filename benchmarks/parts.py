"""Cakes from file to file, by the number of --parts, against the plain run on the same device."""

import argparse
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import harness

# isort: split
import h5py
import numpy as np

FRAMES = 6400
DISTINCT_FRAMES = 256
EXCUSED_BINS = 10  # a cake has cells that hold only a sliver of a pixel


class Cakes:
    """A series that repeats one `powder` stack, and the reference kernel's rows of it."""

    def __init__(self, folder: Path, scratch: Path, frames: int) -> None:
        self.stack, self.poni = folder / "powder.h5", folder / "powder.poni"
        if not (self.stack.exists() and self.poni.exists()):
            harness.synthesise(folder, "powder", min(frames, DISTINCT_FRAMES))
        with h5py.File(self.stack) as file:
            self.period = len(file[harness.image_dataset(file)])
        self.series, self.frames = scratch / "series", frames
        harness.link_series([self.stack], self.series, math.ceil(frames / self.period))
        # An odd step, so that the rows checked fall into different parts.
        self.step = self.period // 3 | 1
        self.rows = [row for row in range(frames) if row % self.period % self.step == 0]
        self.rows = self.rows[:: max(1, len(self.rows) // 32) | 1]
        self.right: dict[int, np.ndarray] = {}

    def run(self, sectors: int, flags: Sequence[object], output: Path) -> harness.Run:
        shape = ["--azimuthal-bins", sectors, "--compression", "bitshuffle-lz4"] if sectors else []
        if sectors not in self.right:
            reference = [*shape, "--kernel", "reference", "--frames", f"::{self.step}"]
            self.right[sectors] = harness.integrate(self.stack, self.poni, reference).intensity
        usual, tempfile.tempdir = tempfile.tempdir, str(output)
        try:
            flags = [*shape, *flags, "--frames", f":{self.frames}"]
            run = harness.integrate(self.series, self.poni, flags, rows=self.rows)
        finally:
            tempfile.tempdir = usual
        for row, found in zip(self.rows, run.intensity, strict=True):
            right = self.right[sectors][row % self.period // self.step]
            wrong = np.count_nonzero(~np.isclose(found, right, 1e-5, 0, equal_nan=True))
            if wrong > (EXCUSED_BINS if sectors else 0):
                raise SystemExit(f"frame {row} differs from the reference in {wrong} bins")
        return run

    def rate(self, sectors: int, flags: Sequence[object], output: Path, turns: int) -> float:
        """Frames a second from the end of the set-up until the storage has them all."""
        reports = [self.run(sectors, flags, output).report for _ in range(turns)]
        return self.frames / min(each["seconds"] - each["setup_seconds"] for each in reports)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the stack, and reuses one that is there")
    parser.add_argument("--output", type=Path, nargs="+", help="folders to write to, a column each")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--sectors", type=int, nargs="+", default=[360])
    parser.add_argument("--parts", type=int, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--scale", type=float, default=1, help="factor on the length of the runs")
    parser.add_argument("--turns", type=int, default=2, help="the best counts")
    options = parser.parse_args()

    if options.folder:
        options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        scratch = Path(name)
        cakes = Cakes(options.folder or scratch, scratch, math.ceil(FRAMES * options.scale))
        outputs = options.output or [scratch.parent]
        device = ["--device", options.device]
        plain = cakes.rate(0, device, outputs[0], options.turns)
        print(f"{cakes.frames:,} `powder` frames on {options.device}; plain: {plain:,.0f} frames/s")
        titles = (f"{title}, to {to}" for to in outputs for title in ("frames/s", "of plain"))
        harness.print_head("Cakes", "parts", *titles)
        for sectors in options.sectors:
            for parts in options.parts:
                flags = [*device, "--parts", parts]
                rates = [cakes.rate(sectors, flags, output, options.turns) for output in outputs]
                cells = (cell for rate in rates for cell in (f"{rate:,.0f}", f"{rate / plain:.0%}"))
                harness.print_row(f"1000 x {sectors}", parts, *cells)


if __name__ == "__main__":
    main()
