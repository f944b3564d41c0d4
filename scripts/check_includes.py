"""Fails if a file of src/ includes from a folder that comes after its own in CMakeLists.txt."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'^#include "([^"]+/[^"]+)"', re.MULTILINE)


def read_folders() -> list[str]:
    """Lowest first. The public headers are below them all, and the Python binding above."""
    listed = re.findall(r"set\(folders([^)]*)\)", (ROOT / "CMakeLists.txt").read_text())
    return ["ringsum", *listed[0].split(), "python"]


def level(path: str, folders: list[str]) -> int:
    """That of the innermost folder that holds the path."""
    return folders.index(max((name for name in folders if path.startswith(name + "/")), key=len))


def upward_includes() -> list[str]:
    folders = read_folders()
    found = []
    for root in (ROOT / "src", ROOT / "include"):
        for file in sorted(root.glob("*/**/*.*")):
            own = file.relative_to(root).as_posix()
            for included in INCLUDE.findall(file.read_text()):
                if level(included, folders) > level(own, folders):
                    found.append(f"{file.relative_to(ROOT)} includes {included}, which is above it")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(upward_includes()) or 0)
