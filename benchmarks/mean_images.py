"""`ringsum image` against integrating the same frames. The mean is to be no slower."""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

import h5py
import numpy as np

import harness

DISTINCT_FRAMES = 128
FRAMES = 2048


def time_image(series: Path, stat: str, cores: Collection[int]) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder, harness.pinned(cores):
        output = Path(folder) / "image.npy"
        start = time.perf_counter()
        subprocess.run(
            [harness.PROGRAM, "image", series, "--stat", stat, "-o", output, "-q"], check=True
        )
        return time.perf_counter() - start, np.load(output)


def true_images(stack: Path) -> dict[str, np.ndarray]:
    """Of a stack whose only invalid value is its type's largest."""
    with h5py.File(stack) as file:
        data = file[harness.image_dataset(file)]
        count, total, squares, most = np.zeros((4, *data.shape[1:]))
        for frame in data:
            valid = frame != np.iinfo(frame.dtype).max
            values = np.where(valid, frame, 0.0)
            count, total, squares = count + valid, total + values, squares + values**2
            most = np.maximum(most, values)
    count[count == 0] = np.nan
    mean = total / count
    return {"mean": mean, "max": most + 0 * count, "std": np.sqrt(squares / count - mean**2)}


def compare(folder: Path, workload: str, scale: float) -> None:
    distinct = max(16, int(DISTINCT_FRAMES * min(scale, 1)))
    stack, poni = harness.synthesise(folder / workload, workload, distinct)
    copies = max(1, round(FRAMES * scale / distinct))
    series = folder / f"{workload}-series"
    harness.link_series([stack], series, copies)
    right = true_images(stack)
    allowed = sorted(os.sched_getaffinity(0))
    for cores in (allowed[:1], allowed):
        integrating = min(
            harness.integrate(series, poni, cores=cores, rows=[0]).seconds for _ in range(3)
        )
        rates = []
        for stat, image in right.items():
            runs = [time_image(series, stat, cores) for _ in range(3 if stat == "mean" else 1)]
            np.testing.assert_allclose(runs[0][1], image, rtol=1e-6, atol=1e-6)
            rates.append(distinct * copies / min(seconds for seconds, _ in runs))
        plain = distinct * copies / integrating
        cells = (f"{rate:.0f}" for rate in (plain, *rates))
        harness.print_row(workload, len(cores), *cells, f"{rates[0] / plain:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="where to put the stacks for a while")
    parser.add_argument("--scale", type=float, default=1, help="factor on the length of the runs")
    arguments = parser.parse_args()
    titles = "integrate, frames/s", "mean", "max", "std", "mean / integrate"
    harness.print_head("Workload", "Cores", *titles)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        for workload in ("powder", "sparse"):
            compare(Path(folder), workload, arguments.scale)


if __name__ == "__main__":
    main()
