"""The tables of docs/performance.md, measured on this machine and printed as Markdown.

Each part runs one of the other scripts. A part that needs a CUDA card says so where there is none.
A part that fails, as by a wrong result, lets the others go on, and fails the whole.
"""

import argparse
import json
import os
import platform
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import harness


@dataclass(frozen=True)
class Part:
    title: str
    command: str  # {folder} and {scale} are filled in
    needs_gpu: bool = False


SHARED = "--folder {folder} --scale {scale}"
PARTS = {
    "core": Part("One core", f"compare.py workloads {SHARED}"),
    "kernels": Part(
        "Kernels and set-up", f"compare.py kernels one_frame in_memory footprint {SHARED}"
    ),
    "options": Part("Options on one core", f"option_costs.py {SHARED}"),
    "tasks": Part("Options against pyFAI on one core", f"compare.py tasks {SHARED}"),
    "cliffs": Part("Other data", f"compare.py cliffs {SHARED}"),
    "python": Part("From Python", "from_python.py"),
    "patch": Part("pyFAI under the patch", "patched_pyfai.py"),
    "formats": Part("Formats", "formats.py"),
    "images": Part("Mean images", f"mean_images.py {SHARED}"),
    "scans": Part("A result for each scan", f"scan_jobs.py {SHARED}"),
    "axes": Part("Other axes", f"axes.py {SHARED}"),
    "panels": Part("Panels", f"panels.py {SHARED}"),
    "merging": Part("Several geometries", "merging.py --scale {scale}"),
    "live": Part("Live streams", "live.py --folder {folder}"),
    "cold": Part("Cold files", "cold.py --gigabytes 2 --folder {folder}"),
    "gpu": Part("One GPU", f"compare.py --gpu workloads devices {SHARED}", True),
    "gpu-options": Part("Options on a GPU", f"option_costs.py --device cuda:0 {SHARED}", True),
    "gpu-tasks": Part("Options against pyFAI on a GPU", f"compare.py --gpu tasks {SHARED}", True),
    "sums": Part("Long sums", f"long_sums.py {SHARED}"),
    "parts": Part(
        "Cakes in parts", f"parts.py --sectors 36 360 --output {{folder}} /dev/shm {SHARED}", True
    ),
    "on-card": Part("Frames on the GPU", "on_card.py", True),
    "mpi": Part("MPI when it yields", "mpi_yield.py --scale {scale}"),
    "cores": Part("Many cores, and auto", f"scaling.py {SHARED}"),
    "million": Part("A million frames", f"scaling.py --tables million {SHARED}", True),
}


def describe_machine() -> bool:
    """Prints the hardware, and returns whether it has a CUDA card."""
    machine = json.loads(subprocess.check_output([harness.PROGRAM, "devices", "--json"]))
    cards = [gpu["model"] for gpu in machine["gpus"] if gpu["name"].startswith("cuda")]
    version = subprocess.check_output([harness.PROGRAM, "--version"], text=True).strip()
    print(f"# {version}, {time.strftime('%Y-%m-%d')}\n")
    print(
        f"{machine['cpu']['model']}, {len(os.sched_getaffinity(0))} cores;",
        f"{', '.join(cards) or 'no CUDA card'}; Linux {platform.release()}",
    )
    return bool(cards)


def run(part: Part, folder: Path, scale: float) -> bool:
    script, *words = (word.format(folder=folder, scale=scale) for word in part.command.split())
    print(f"`{shlex.join([script, *words])}`", flush=True)
    start = time.perf_counter()
    status = subprocess.call([sys.executable, Path(__file__).with_name(script), *words])
    print(f"\n{'FAILED after' if status else 'This took'} {time.perf_counter() - start:.0f} s.")
    return status == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--folder", type=Path, help="keep the stacks here, and use those found")
    parser.add_argument("--scale", type=float, default=1, help="factor on the length of the runs")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in PARTS]:
        parser.error(f"there is no part {', '.join(unknown)}")

    has_gpu = describe_machine()
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.parts or PARTS:
            print(f"\n## {PARTS[name].title}\n")
            if PARTS[name].needs_gpu and not has_gpu:
                print("Not run: there is no CUDA card.")
            elif not run(PARTS[name], folder, arguments.scale):
                failed.append(name)
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
