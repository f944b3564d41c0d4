"""The plain run of another build of ringsum against this one's, in turns. Prints Markdown tables.

The median turn counts. If the other build ends without an fsync, the last column adds one to it.
"""

import argparse
import os
import statistics
import subprocess
from pathlib import Path

import harness

# isort: split
from timed_runs import PLAIN, Bench, Stack

ONE_FRAME_TURNS = 7


def compare(bench: Bench, other: Path, stack: Stack, frames: int, turns: int) -> None:
    # A build without that flag always gives pyFAI's numbers.
    like_pyfai = b"--like-pyfai" not in subprocess.check_output([other, "integrate", "--help"])
    theirs: list[harness.Run] = []
    ours: list[harness.Run] = []
    for turn in range(2 * turns):
        if turn % 4 in (0, 3):  # each goes first as often as the other
            theirs.append(bench.run(stack, frames, program=other, like_pyfai=like_pyfai))
        else:
            ours.append(bench.run(stack, frames))
    times = [[run.seconds for run in runs] for runs in (theirs, ours)]
    before, after = map(statistics.median, times)
    flushed = statistics.median(run.seconds + run.flush_seconds for run in theirs)
    setups = [
        statistics.median(run.report["setup_seconds"] for run in runs) for runs in (theirs, ours)
    ]
    harness.print_row(
        f"`{stack.file.stem}`",
        f"{frames:,}",
        *(f"{statistics.median(own):.3f} ({min(own):.3f} to {max(own):.3f})" for own in times),
        " and ".join(f"{seconds:.3f}" for seconds in setups),
        f"{after / before - 1:+.1%}",
        f"{after / flushed - 1:+.1%}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other build's program")
    parser.add_argument("--on", nargs="+", default=["core", "cpu"], help="core, or a device's name")
    Bench.add_flags(parser)
    arguments = parser.parse_args()
    other = arguments.other.resolve()
    with Bench.from_flags(arguments) as bench:
        one_core = bench.cores
        for place in arguments.on:
            bench.device, bench.cores = ("cpu", one_core) if place == "core" else (place, None)
            share = max(1, len(os.sched_getaffinity(0)) / 2) if place == "cpu" else 1
            titles = ("The other, s", "This, s", "Their set-ups, s", "Time added", "With its fsync")
            harness.print_head(f"On {place}", "Frames", *titles)
            for workload in bench.workloads:
                stack = bench.stack(workload)
                if place == "core":
                    compare(bench, other, stack, 1, ONE_FRAME_TURNS)
                compare(bench, other, stack, bench.frames(workload, PLAIN, share), bench.turns)


if __name__ == "__main__":
    main()
