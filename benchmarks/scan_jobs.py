"""A result for each scan, against the same frames as one series. Prints Markdown tables."""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

import harness

# isort: split
import h5py
import hdf5plugin
import numpy as np

FRAMES = 20  # in each scan
DISTINCT_SCANS = 8  # 500 MB of `powder`
SMALL_SHAPE = (64, 64)


def write_beamtime(folder: Path, stacks: list[Path], scans: int) -> Path:
    """One Bliss dataset file, whose scans link to Lima files that are the stacks in turn."""
    folder.mkdir()
    with h5py.File(stacks[0]) as file:
        dataset = harness.image_dataset(file)
        shape, dtype = file[dataset].shape, file[dataset].dtype
    with h5py.File(folder / f"{folder.name}.h5", "w") as file:
        for number in range(1, scans + 1):
            lima = Path(f"scan{number:04}", "eiger_0000.h5")
            (folder / lima.parent).mkdir()
            (folder / lima).hardlink_to(stacks[(number - 1) % len(stacks)])
            layout = h5py.VirtualLayout(shape, dtype)
            layout[:] = h5py.VirtualSource(str(lima), dataset, shape)
            entry = file.create_group(f"{number}.1")
            entry["title"], entry["end_time"] = "loopscan", "2024-03-01T09:31:00+01:00"
            entry.create_group("instrument/eiger").attrs["NX_class"] = "NXdetector"
            frames = entry.create_virtual_dataset("instrument/eiger/data", layout)
            entry["measurement/eiger"] = h5py.SoftLink(frames.name)
            entry["measurement/epoch"] = 1.7e9 + number + np.arange(FRAMES) / FRAMES
            entry["measurement/mon"] = np.ones(FRAMES)
            entry["instrument/positioners/temperature"] = float(number)
    os.sync()
    return folder


def update(raw: Path, poni: Path, out: Path, cores: Collection[int] | None) -> tuple[float, float]:
    """Returns the seconds and the peak bytes."""
    command = [harness.PROGRAM, "integrate", raw, "--recursive", "--poni", poni, "--monitor", "mon"]
    command += ["--device", "cpu", "--quiet", "--update", "-o", out / "{scan:05}.h5"]
    with harness.pinned(cores):
        said = subprocess.check_output(
            [sys.executable, "-S", "-c", harness.LAUNCHER, *map(str, command)]
        )
    seconds, peak_bytes = map(float, said.split())
    return seconds, peak_bytes


def check(out: Path, scans: int, series: np.ndarray) -> None:
    """`series` has the rows of the distinct scans."""
    for number in range(1, scans + 1):
        with h5py.File(out / f"{number:05}.h5") as file:
            first = (number - 1) * FRAMES % len(series)
            if file["entry/data/I"][()].tobytes() != series[first : first + FRAMES].tobytes():
                raise SystemExit(f"scan {number} differs from the same frames in one series")


def against_one_series(folder: Path, scans: int) -> None:
    command = [harness.PROGRAM, "synth", folder, "--workload", "powder", "--frames", FRAMES]
    subprocess.run(
        [*map(str, command), "--files", str(DISTINCT_SCANS)], check=True, stdout=sys.stderr
    )
    stacks, poni = sorted(folder.glob("powder*.h5")), folder / "powder.poni"
    raw, out = write_beamtime(folder / "raw", stacks, scans), folder / "out"
    harness.link_series(stacks, folder / "series", math.ceil(scans / DISTINCT_SCANS))
    flags = ["--device", "cpu", "--frames", f"0:{scans * FRAMES}"]
    harness.print_head(
        f"{scans:,} scans of {FRAMES} `powder` frames",
        "One series, s",
        "A result each, s",
        "Ratio",
        "Up to date, ms a scan",
    )
    every = os.sched_getaffinity(0)
    for cores in ([max(every)], every):
        rows = range(FRAMES * min(scans, DISTINCT_SCANS))
        series = harness.integrate(folder / "series", poni, flags, cores, rows)
        seconds, _ = update(raw, poni, out, cores)
        again, _ = update(raw, poni, out, cores)
        check(out, scans, series.intensity)
        shutil.rmtree(out)
        harness.print_row(
            f"{len(cores)} core{'s' * (len(cores) > 1)}",
            f"{series.seconds:.1f}",
            f"{seconds:.1f}",
            f"{seconds / series.seconds:.2f}",
            f"{1e3 * again / scans:.1f}",
        )


def growth(folder: Path, counts: list[int]) -> None:
    stack, poni = folder / "small.h5", folder / "small.poni"
    frames = np.random.default_rng(0).poisson(20, (FRAMES, *SMALL_SHAPE)).astype("uint32")
    with h5py.File(stack, "w") as file:
        file.create_dataset(
            "entry/data/data", data=frames, chunks=(1, *SMALL_SHAPE), **hdf5plugin.Bitshuffle()
        )
    poni.write_text(
        "PixelSize1: 1e-4\nPixelSize2: 1e-4\nDistance: 0.02\nPoni1: 0.003\nPoni2: 0.003\n"
        "Rot1: 0\nRot2: 0\nRot3: 0\nWavelength: 1e-10\n"
    )
    series = harness.integrate(stack, poni).intensity
    harness.print_head(
        "Scans of tiny frames", "ms a scan", "Up to date, ms a scan", "Peak memory, MB"
    )
    for scans in counts:
        raw, out = write_beamtime(folder / f"raw{scans}", [stack], scans), folder / f"out{scans}"
        seconds, peak_bytes = update(raw, poni, out, None)
        again, _ = update(raw, poni, out, None)
        check(out, scans, series)
        harness.print_row(
            f"{scans:,}",
            f"{1e3 * seconds / scans:.1f}",
            f"{1e3 * again / scans:.1f}",
            f"{peak_bytes / 1e6:.0f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["series", "growth"], help="series, growth")
    parser.add_argument("--folder", type=Path, help="on the storage to be measured")
    parser.add_argument("--scale", type=float, default=1, help="factor on the number of scans")
    arguments = parser.parse_args()
    scans = max(2, round(1000 * arguments.scale))
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        if "series" in arguments.tables:
            against_one_series(Path(folder), scans)
        if "growth" in arguments.tables:
            growth(Path(folder), [scans, 10 * scans])


if __name__ == "__main__":
    main()
