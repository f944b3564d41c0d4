"""What each option costs on `powder`, against the plain run, on one core or on a GPU.

Each is a whole command, file to file, and takes turns with the others; its best turn counts. The
first row of the stack's first and last copy is held to the reference kernel's.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import harness

# isort: split
import h5py
import numpy as np

from timed_runs import Bench, Stack

CPU_FRAMES, GPU_FRAMES = 4096, 65536


@dataclass(frozen=True)
class Option:
    title: str
    flags: str  # {folder} has the corrections
    length: float = 1  # of its run, so that a slow option takes about as long as the others
    frames_per_row: int = 1
    excused_bins: int = 0  # a pixel on a threshold can go either way, and a cake has slivers


CORRECTIONS = (
    "--dark {folder}/dark.npy --flat {folder}/flat.npy --polarization 0.99"
    " --monitor {folder}/monitor.h5::/i0"
)
OPTIONS = {
    "plain": Option("None", ""),
    "corrections": Option("Dark, flat, polarization and monitor", CORRECTIONS),
    "poisson": Option("Poisson errors", "--errors poisson"),
    "sum": Option("`--sum 16` with Poisson errors", "--sum 16 --errors poisson", 1, 16),
    "azimuthal": Option("Azimuthal errors", "--errors azimuthal", 0.5),
    "clip": Option("Sigma clipping", "--sigma-clip 5", 0.25, 1, 10),
    "poisson-clip": Option(
        "Sigma clipping with Poisson errors", "--sigma-clip 5 --errors poisson", 0.25, 1, 10
    ),
    "median": Option("Median", "--percentile 50 50", 0.2, 1, 2),
    "quartiles": Option("Mean of the percentiles 25 to 75", "--percentile 25 75", 0.1, 1, 2),
    "cake": Option("Cake of 1000 x 36", "--azimuthal-bins 36", 0.5, 1, 10),
    "large-cake": Option("Cake of 1000 x 360", "--azimuthal-bins 360", 0.125, 1, 10),
}


def write_corrections(folder: Path, stack: Stack, frames: int) -> None:
    with h5py.File(stack.file) as file:
        shape = file[harness.image_dataset(file)].shape[1:]
    random = np.random.default_rng(0)
    np.save(folder / "dark.npy", random.uniform(0, 2, shape).astype("f4"))
    np.save(folder / "flat.npy", random.uniform(0.9, 1.1, shape).astype("f4"))
    with h5py.File(folder / "monitor.h5", "w") as file:
        file["i0"] = np.tile(random.uniform(1, 2, stack.frames), frames // stack.frames)


def check(run: harness.Run, wanted: harness.Run, option: Option) -> None:
    close = np.isclose(run.intensity, wanted.intensity, 1e-5, 0, equal_nan=True)
    if wanted.errors is not None:
        if run.errors is None:
            raise SystemExit(f"{option.title}: ringsum wrote no errors")
        close &= np.isclose(run.errors, wanted.errors, 1e-5, 0, equal_nan=True)
    if (wrong := max(np.count_nonzero(~row) for row in close)) > option.excused_bins:
        raise SystemExit(f"{option.title}: a row differs from the reference in {wrong} bins")


def contender(bench: Bench, stack: Stack, most: int, option: Option) -> Callable[[], harness.Run]:
    series = bench.series(stack, most)
    frames = stack.frames * math.ceil(most * option.length / stack.frames)
    flags = [word.format(folder=bench.scratch) for word in option.flags.split()]
    first_row = ["--kernel", "reference", "--frames", f":{option.frames_per_row}"]
    wanted = harness.integrate(series, stack.poni, [*flags, *first_row])
    rows = [0, (frames - stack.frames) // option.frames_per_row]

    def timed() -> harness.Run:
        own = [*flags, *bench.device_flags(), "--frames", f":{frames}"]
        run = harness.integrate(series, stack.poni, own, bench.cores, rows)
        if run.report["frames"] != frames:
            raise SystemExit(f"{option.title}: {run.report['frames']} frames, not {frames}")
        check(run, wanted, option)
        return run

    return timed


def print_table(bench: Bench, workload: str, options: Sequence[Option]) -> None:
    stack = bench.stack(workload)
    usual = CPU_FRAMES if bench.device == "cpu" else GPU_FRAMES
    most = stack.frames * math.ceil(usual * bench.scale / stack.frames)
    write_corrections(bench.scratch, stack, most)
    contenders = [contender(bench, stack, most, option) for option in options]
    turns = [[timed() for timed in contenders] for _ in range(bench.turns)]
    best = [max(runs, key=lambda run: run.working_rate) for runs in zip(*turns, strict=True)]
    titles = ("Frames", "Set-up, s", "Frames/s after set-up", "Time over the plain run's", "Share")
    harness.print_head(f"Option on `{workload}`", *titles)
    for option, run in zip(options, best, strict=True):
        share = run.working_rate / best[0].working_rate
        cells = (f"{run.report['setup_seconds']:.2f}", f"{run.working_rate:,.0f}")
        frames = f"{run.report['frames']:,}"
        harness.print_row(option.title, frames, *cells, f"{1 / share:.2f}", f"{share:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("options", nargs="*", help=f"of {', '.join(OPTIONS)}; all by default")
    parser.add_argument("--device", default="cpu", help="a GPU gets all the cores")
    Bench.add_flags(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.options) - set(OPTIONS):
        parser.error(f"there is no option {', '.join(unknown)}")
    names = dict.fromkeys(["plain", *(arguments.options or OPTIONS)])
    with Bench.from_flags(arguments) as bench:
        if arguments.device != "cpu":
            bench.device, bench.cores = arguments.device, None
        for workload in arguments.workload or ["powder"]:
            print_table(bench, workload, [OPTIONS[name] for name in names])


if __name__ == "__main__":
    main()
