"""How ringsum uses a whole machine, on the `ramp` stack. Prints Markdown tables.

threads   N threads against one, and against N separate processes
auto      --device auto against each single choice, from a small job to a large one
million   1000 hard-linked files of 1000 frames with one GPU, as in pyFAI's multi-GPU tutorial

Every run writes its result, which judge.py checks.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

# isort: split
from judge import Judge
from peers import Task

FRAMES_FOR_A_THREAD = 512
AUTO_FRAMES_FOR_A_CORE = {"small": 4, "medium": 192, "large": 1536}
TUTORIAL_FILES = TUTORIAL_FRAMES = 1000


class Ramp:
    """The stack in `folder`, which is made if it is absent."""

    def __init__(self, folder: Path, frames: int, scratch: Path) -> None:
        self.file, self.poni, self.scratch = folder / "ramp.h5", folder / "ramp.poni", scratch
        if not (self.file.exists() and self.poni.exists()):
            harness.synthesise(folder, "ramp", frames)
        self.judge = Judge(self.file, self.poni, Task())
        self.frames = len(self.judge.peer.data)

    def series(self, frames: int) -> Path:
        files = math.ceil(frames / self.frames)
        folder = self.scratch / f"{self.frames}x{files}"
        if not folder.exists():
            harness.link_series([self.file], folder, files)
        return folder

    def run(
        self, frames: int, flags: Sequence[object], cores: Collection[int] | None = None
    ) -> harness.Run:
        return self.judge.run(
            self.series(frames), frames, [*flags, "--frames", f":{frames}"], cores
        )


def time_threads(ramp: Ramp, machine: dict, scale: float) -> None:
    cpus = sorted(os.sched_getaffinity(0))[: machine["cpu"]["cores_allowed"]]
    frames = 16 * math.ceil(FRAMES_FOR_A_THREAD * scale / 16)
    flags = ["--device", "cpu"]
    # Set-up is parallel too, and would flatter the many threads.
    one = ramp.run(frames, flags, cpus[-1:]).working_rate
    many = ramp.run(frames * len(cpus), flags, cpus).working_rate
    with ThreadPoolExecutor(len(cpus)) as pool:
        apart = sum(pool.map(lambda cpu: ramp.run(frames, flags, [cpu]).working_rate, cpus))
    harness.print_head("CPU, after set-up", "frames/s", "times one thread", "of the processes")
    harness.print_row("1 thread", f"{one:,.0f}", "1", "")
    harness.print_row(
        f"{len(cpus)} threads", f"{many:,.0f}", f"{many / one:.1f}", f"{many / apart:.0%}"
    )
    harness.print_row(f"{len(cpus)} processes", f"{apart:,.0f}", f"{apart / one:.1f}", "")


def time_auto(ramp: Ramp, machine: dict, scale: float, turns: int) -> None:
    singles = ["cpu", *(gpu["name"] for gpu in machine["gpus"] if gpu["automatic"])]
    titles = [f"{name}, s" for name in [*singles, "auto"]]
    harness.print_head("Job", "frames", *titles, "auto / best", "auto used: frames (threads)")
    for size, for_a_core in AUTO_FRAMES_FOR_A_CORE.items():
        frames = math.ceil(for_a_core * machine["cpu"]["cores_allowed"] * scale)
        best: dict[str, harness.Run] = {}
        for _ in range(turns):
            for name in [*singles, "auto"]:
                # A choice that is far behind cannot be the best, so its other turns are saved.
                leader = min((run.seconds for run in best.values()), default=0)
                if name != "auto" and name in best and best[name].seconds > 1.5 * leader:
                    continue
                run = ramp.run(frames, ["--device", name])
                best[name] = min(best.get(name, run), run, key=lambda run: run.seconds)
        ratio = best["auto"].seconds / min(best[name].seconds for name in singles)
        devices = best["auto"].report["devices"]
        used = ", ".join(f"{use['name']} {use['frames']:,} ({use['threads']})" for use in devices)
        times = [f"{run.seconds:.3f}" for run in best.values()]
        harness.print_row(size, f"{frames:,}", *times, f"{ratio:.2f}", used)


def time_million(ramp: Ramp, device: str, scale: float) -> None:
    files = math.ceil(TUTORIAL_FILES * scale)
    run = ramp.run(files * ramp.frames, ["--device", device])
    parts = (run.report.get("energy") or {}).get("parts", [])
    measured = [part for part in parts if part["joules"] is not None]
    joules = ", ".join(f"{part['part']} {part['joules']:,.0f}" for part in measured)
    titles = ["device", "s", "set-up, s", "frames/s", "peak memory, GB", "joules", "rows checked"]
    harness.print_head("Files x frames", *titles)
    harness.print_row(
        f"{files} x {ramp.frames}",
        ", ".join(f"{use['name']} {use['frames']:,}" for use in run.report["devices"]),
        f"{run.seconds:.1f}",
        f"{run.report['setup_seconds']:.2f}",
        f"{run.rate:,.0f}",
        f"{run.peak_bytes / 1e9:.2f}",
        joules or "not measured",
        len(run.intensity),
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = ["threads", "auto", "million"]
    parser.add_argument("--tables", nargs="+", choices=names, default=names[:2])
    parser.add_argument("--folder", type=Path, help="keeps the stack, and reuses one that is there")
    parser.add_argument("--device", default="auto", help="for the million frames")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the jobs' lengths")
    parser.add_argument("--turns", type=int, default=3, help="for auto; the best counts")
    options = parser.parse_args()

    machine = json.loads(subprocess.check_output([harness.PROGRAM, "devices", "--json"]))
    layout = machine["topology"]
    print(
        f"{machine['cpu']['model']}: {layout['cpus']} hardware threads on {layout['cores']} cores,",
        f"{len(layout['numa_nodes'])} NUMA node(s);",
        ", ".join(gpu["model"] for gpu in machine["gpus"] if gpu["automatic"]) or "no GPU",
    )
    if options.folder:
        options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        scratch = Path(name)
        folder = options.folder or scratch
        ramp = Ramp(folder, TUTORIAL_FRAMES if "million" in options.tables else 256, scratch)
        if "threads" in options.tables:
            time_threads(ramp, machine, options.scale)
        if "auto" in options.tables:
            time_auto(ramp, machine, options.scale, options.turns)
        if "million" in options.tables:
            if ramp.frames != TUTORIAL_FRAMES:
                ramp = Ramp(folder / "tutorial", TUTORIAL_FRAMES, scratch)
            time_million(ramp, options.device, options.scale)


if __name__ == "__main__":
    main()
