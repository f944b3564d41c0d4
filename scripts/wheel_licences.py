"""Checks that a wheel may pass on each library that it bundles, and carries its licence.

Usage: wheel_licences.py WHEEL
"""

import json
import re
import sys
import zipfile
from pathlib import Path, PurePosixPath

# SPDX names. Each asks for no more than that its notice goes with the copy.
ALLOWED = {"0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "bzip2-1.0.6", "HPND", "IJG"}
ALLOWED |= {"ISC", "libtiff", "MIT", "Zlib"}


def is_allowed(expression: str) -> bool:
    """A choice of licences passes only if each one does."""
    return set(re.split(r" AND | OR ", re.sub(r"[()]", "", expression))) <= ALLOWED


def faults(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        files = [entry.filename for entry in archive.infolist() if entry.file_size > 0]
        indices = [
            name for name in files if name.endswith(".dist-info/licenses/bundled/index.json")
        ]
        index = json.loads(archive.read(indices[0])) if indices else {}
    found = []
    for path in map(PurePosixPath, files):
        if not re.search(r"\.so(\.|$)", path.name) or path.match("ringsum/_core.*"):
            continue
        package = index.get(re.sub(r"-[0-9a-f]{8}(?=\.)", "", path.name))  # auditwheel's hash
        if package is None or not package["license"]:
            found.append(f"{path}: its licence is unknown")
        elif not is_allowed(package["license"]):
            found.append(f"{path}: its licence, {package['license']}, is not allowed")
        elif not any(f".dist-info/licenses/bundled/{package['name']}/" in name for name in files):
            found.append(f"{path}: the text of its licence is absent")
    return found


def check(wheel: Path) -> None:
    if found := faults(wheel):
        sys.exit("\n  ".join([f"{wheel.name} bundles what it may not:", *found]))


if __name__ == "__main__":
    check(Path(sys.argv[1]))
