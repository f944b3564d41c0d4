"""Sums of any length against the plain run. They are to reach 90 % of its rate."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np

import harness

DISTINCT_FRAMES = 128
FRAMES = 6400
LENGTHS = (2, 16, 100, 1000, 6400)
ERRORS = ("none", "poisson", "azimuthal")


def first_gpu() -> list[str]:
    command = [str(harness.PROGRAM), "devices", "--json"]
    found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return [gpu["name"] for gpu in found["gpus"] if gpu["usable"] and "cuda" in gpu["name"]][:1]


def true_rows(stack: Path, poni: Path, rows: list[range]) -> list[dict[str, harness.Run]]:
    """By error model, from NumPy's sums and the reference engine. A row's frames count round and
    round the stack, whose only invalid value is its type's largest."""
    with h5py.File(stack) as file:
        data = file[harness.image_dataset(file)]
        times = [np.bincount(np.array(row) % len(data), minlength=len(data)) for row in rows]
        sums, absences = np.zeros((2, len(rows), *data.shape[1:]))
        for index, frame in enumerate(data):
            invalid = np.nonzero(frame == np.iinfo(frame.dtype).max)
            frame[invalid] = 0
            for total, absent, counts in zip(sums, absences, times, strict=True):
                if counts[index] > 0:
                    total += frame * int(counts[index])
                    absent[invalid] += counts[index]
    found = []
    image, flat = stack.with_name("summed.npy"), stack.with_name("valid_share.npy")
    flags = ["--flat", flat, "--device", "cpu", "--kernel", "reference", "--errors"]
    for row, total, absent in zip(rows, sums, absences, strict=True):
        np.save(image, np.where(absent < len(row), total, np.nan).astype("f4"))
        np.save(flat, np.where(absent < len(row), 1 - absent / len(row), 1).astype("f4"))
        right = {errors: harness.integrate(image, poni, [*flags, errors]) for errors in ERRORS[1:]}
        found.append(right | {"none": right["poisson"]})
    return found


def compare(
    stack: Path, poni: Path, folder: Path, frames: int, devices: list[str], runs: int
) -> None:
    with h5py.File(stack) as file:
        distinct = len(file[harness.image_dataset(file)])
    series = folder / "series"
    frames = distinct * len(harness.link_series([stack], series, max(1, frames // distinct)))
    lengths = sorted({min(length, frames) for length in LENGTHS})
    # The last whole row of each length is checked.
    last_rows = [frames // length - 1 for length in lengths]
    rows = [range(row * n, (row + 1) * n) for row, n in zip(last_rows, lengths, strict=True)]
    right = true_rows(stack, poni, rows)

    def best(flags: list[object], row: int) -> harness.Run:
        tries = [harness.integrate(series, poni, flags, rows=[row]) for _ in range(runs)]
        return max(tries, key=lambda run: run.working_rate)

    for device in devices:
        plain = best(["--device", device], 0).working_rate
        for length, row, wanted in zip(lengths, last_rows, right, strict=True):
            cells = []
            for errors in ERRORS:
                flags = ["--device", device, "--sum", length, "--errors", errors]
                run = best([*flags, "--trust", "scans"], row)
                np.testing.assert_allclose(run.intensity, wanted[errors].intensity, rtol=1e-6)
                if errors != "none":
                    found, true = np.asarray(run.errors), np.asarray(wanted[errors].errors)
                    np.testing.assert_allclose(found, true, rtol=1e-6)
                used = ", ".join(use["name"] for use in run.report["devices"])
                share = f"{100 * run.working_rate / plain:.0f} %"
                cells.append(share if used == device else f"{share} (on {used})")
            harness.print_row(device, f"{plain:.0f}", length, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="where to put the stacks for a while")
    parser.add_argument("--scale", type=float, default=1, help="factor on the length of the runs")
    parser.add_argument("--device", action="append", help="by default, the CPU and the first GPU")
    parser.add_argument("--runs", type=int, default=2, help="of which the best counts")
    arguments = parser.parse_args()
    titles = "Plain, frames/s after set-up", "Frames in a row", "No errors", "Poisson", "Azimuthal"
    harness.print_head("Device", *titles)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder = Path(name)
        distinct = max(16, int(DISTINCT_FRAMES * min(arguments.scale, 1)))
        stack, poni = harness.synthesise(folder / "powder", "powder", distinct)
        devices = arguments.device or ["cpu", *first_gpu()]
        compare(stack, poni, folder, round(FRAMES * arguments.scale), devices, arguments.runs)


if __name__ == "__main__":
    main()
