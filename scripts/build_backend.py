"""pip's way into the build: scikit-build-core, and then auditwheel to bundle the libraries."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename
from scikit_build_core import build as cmake_backend

build_editable = cmake_backend.build_editable
build_sdist = cmake_backend.build_sdist
get_requires_for_build_editable = cmake_backend.get_requires_for_build_editable
get_requires_for_build_sdist = cmake_backend.get_requires_for_build_sdist
get_requires_for_build_wheel = cmake_backend.get_requires_for_build_wheel
prepare_metadata_for_build_editable = cmake_backend.prepare_metadata_for_build_editable
prepare_metadata_for_build_wheel = cmake_backend.prepare_metadata_for_build_wheel


def require_compiler() -> None:
    """CMake would stop before it could name the package."""
    if "CXX" not in os.environ and not any(map(shutil.which, ["c++", "g++", "clang++"])):
        sys.exit("Not found: a C++ compiler. On Debian or Ubuntu, run:\n  sudo apt-get install g++")


def bundled(wheel: Path, folder: Path) -> Path:
    """The wheel with its own copies of HDF5 and the rest, renamed so as to clash with no other."""
    cause = "auditwheel is not installed"
    if importlib.util.find_spec("auditwheel") is not None:
        path = os.pathsep.join([os.getenv("PATH", ""), os.path.dirname(sys.executable)])
        repair = [sys.executable, "-m", "auditwheel", "repair", "-w", str(folder), str(wheel)]
        if subprocess.run(repair, env=os.environ | {"PATH": path}).returncode != 0:
            cause = "auditwheel failed"
        else:
            (repaired,) = folder.iterdir()
            if parse_wheel_filename(repaired.name)[3] & set(sys_tags()):
                return repaired
            cause = f"{repaired.name} could not be installed here"
    print(f"warning: {cause}, so {wheel.name} needs this machine's libraries", file=sys.stderr)
    return wheel


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    require_compiler()
    with tempfile.TemporaryDirectory() as scratch:
        name = cmake_backend.build_wheel(scratch, config_settings, metadata_directory)
        wheel = bundled(Path(scratch, name), Path(scratch, "bundled"))
        os.makedirs(wheel_directory, exist_ok=True)
        shutil.move(wheel, Path(wheel_directory, wheel.name))
    return wheel.name
