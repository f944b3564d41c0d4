"""Runs clang-tidy on C++ files, many at a time.

Nearly all of its time goes into library headers, so the files of a folder, or of several, are
joined into one unit.
Usage: tidy.py BUILD FILE...
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMPILE_ERROR = re.compile(r"^(\S+):\d+:\d+: error: .*\[clang-diagnostic-error\]$", re.MULTILINE)
# These are built only where their toolkit is installed, or only where it is not.
OPTIONAL = re.compile(r"cuda|absent")
# Folders of src whose private names do not clash. Any other is a unit by itself.
JOINED = (
    "common topology codec plan engine engine/cpu engine/gpu engine/opencl",
    "geometry geometry_files weights hdf5 energy engine/cuda",
    "source source/datasets source/files source/growing source/hdf5 source/stream",
    "schedule export options live image library bench synth",
    "run cli mpi",
)
UNIT_OF = {ROOT / "src" / folder: unit for unit in JOINED for folder in unit.split()}


@dataclass(frozen=True)
class Source:
    file: Path
    flags: tuple[str, ...]


def read_sources(build: Path) -> dict[Path, list[Source]]:
    """A file that is compiled several ways has an entry for each."""
    sources = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = re.sub(r"-(isystem|include) ", r"-\1", entry["command"])
        flags = [word for word in shlex.split(command) if re.match("-([DIUim]|std=|fopenmp)", word)]
        file = Path(entry["file"]).resolve()
        sources[file].append(Source(file, tuple(flags)))
    return sources


def make_units(files: list[Path], sources: dict[Path, list[Source]]) -> list[list[Source]]:
    alone = []
    folders: dict[Path | str, list[Source]] = defaultdict(list)
    for file in files:
        if len(sources[file]) > 1 or "int main(" in file.read_text():
            alone += [[source] for source in sources[file]]
        else:
            folders[UNIT_OF.get(file.parent, file.parent)] += sources[file]
    units = [*folders.values(), *alone]
    # The largest go first, so that no core idles at the end.
    return sorted(units, key=lambda unit: -sum(source.file.stat().st_size for source in unit))


def check(unit: list[Source]) -> bool:
    lines = []
    for number, source in enumerate(unit):
        lines += [
            "#undef LLVMFuzzerTestOneInput",
            f"#define LLVMFuzzerTestOneInput fuzz_target_{number}",
            f'#include "{source.file}"  // NOLINT(bugprone-suspicious-include)',
        ]
    flags = dict.fromkeys(flag for source in unit for flag in source.flags)
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        print(*lines, sep="\n", file=joined, flush=True)
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", joined.name]
        done = subprocess.run([*command, "--", *flags], capture_output=True, text=True)
    broken = set(map(Path, COMPILE_ERROR.findall(done.stdout)))
    if broken and len(unit) > 1:
        return check_apart(unit, broken)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def check_apart(unit: list[Source], broken: set[Path]) -> bool:
    """Files that are sound may still clash, by giving two private things the same name."""
    rest = [source for source in unit if source.file not in broken]
    clashing = [source for source in unit if source.file in broken]
    names = ", ".join(str(file).removeprefix(f"{ROOT}/") for file in sorted(broken))
    print(f"{names}: cannot be joined with its unit, which slows this check", flush=True)
    parts = [rest, clashing] if rest and clashing else [[source] for source in unit]
    return all([check(part) for part in parts])


def main() -> int:
    sources = read_sources(Path(sys.argv[1]))
    files = [Path(name).resolve() for name in sys.argv[2:]]
    left_out = [str(file.relative_to(ROOT)) for file in files if file not in sources]
    for name in left_out:
        print(f"{name} is not part of this build", flush=True)
    units = make_units([file for file in files if file in sources], sources)
    with ThreadPoolExecutor(int(os.environ.get("JOBS", len(os.sched_getaffinity(0))))) as pool:
        passed = list(pool.map(check, units))
    return 0 if all(passed) and all(map(OPTIONAL.search, left_out)) else 1


if __name__ == "__main__":
    sys.exit(main())
