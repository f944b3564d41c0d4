"""pip's way into the build: scikit-build-core on conda-forge's libraries, then auditwheel to bundle
them, and a check of their licences."""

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

import conda_libraries
import wheel_licences

# Debian's libhdf5 and libtiff would bring in libraries under the GPL and LGPL. So would either
# source's hwloc, which the wheel does without. It has no streams either: ZeroMQ is under the MPL.
LIBRARIES = {
    conda_libraries.HDF5: "libhdf5.so",
    "blosc=1": "libblosc.so",
    "bzip2": "libbz2.so",
    "cli11=2": "",
    "fmt=12": "libfmt.so",
    "libdeflate": "libdeflate.so",
    "libmd": "libmd.so",
    "libtiff=4": "libtiff.so",
    "lz4-c": "liblz4.so",
    "nlohmann_json=3": "",
    "opencl-headers": "",
    "zstd": "libzstd.so",
}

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


def repaired(wheel: Path, folder: Path, *flags: str) -> Path:
    path = os.pathsep.join([os.getenv("PATH", ""), os.path.dirname(sys.executable)])
    repair = [sys.executable, "-m", "auditwheel", "repair", *flags, "-w", str(folder), str(wheel)]
    if subprocess.run(repair, env=os.environ | {"PATH": path}).returncode != 0:
        sys.exit(f"auditwheel could not bundle the libraries.\n{conda_libraries.WAY_WITHOUT}")
    (result,) = folder.iterdir()
    return result


def bundled(wheel: Path) -> Path:
    """The wheel with its own copies of HDF5 and the rest, renamed so as to clash with no other."""
    portable = repaired(wheel, wheel.with_name("portable"))
    if parse_wheel_filename(portable.name)[3] & set(sys_tags()):
        return portable
    # A compiler newer than the system's earns a tag that pip would refuse here.
    return repaired(wheel, wheel.with_name("local"), "--no-update-tags")


def wants_own_libraries() -> bool:
    choice = os.getenv("RINGSUM_HDF5") or "conda-forge"
    if choice not in ("conda-forge", "system"):
        sys.exit(f"RINGSUM_HDF5 is conda-forge or system, not {choice}")
    # Only --no-build-isolation, as in a conda environment, leaves auditwheel out.
    return choice == "conda-forge" and importlib.util.find_spec("auditwheel") is not None


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    require_compiler()
    with tempfile.TemporaryDirectory() as scratch:
        if wants_own_libraries():
            libraries = Path(os.getenv("SKBUILD_BUILD_DIR") or scratch, "libraries").resolve()
            conda_libraries.provide(libraries, LIBRARIES)
            settings = (config_settings or {}) | {
                "cmake.define.RINGSUM_LIBRARIES": str(libraries),
                "cmake.define.RINGSUM_HWLOC": "OFF",
                "cmake.define.RINGSUM_STREAMS": "OFF",
            }
            name = cmake_backend.build_wheel(scratch, settings, metadata_directory)
            wheel = bundled(Path(scratch, name))
        else:
            name = cmake_backend.build_wheel(scratch, config_settings, metadata_directory)
            wheel = Path(scratch, name)
            print(f"{name} bundles nothing, and needs this machine's libraries", file=sys.stderr)
        wheel_licences.check(wheel)
        os.makedirs(wheel_directory, exist_ok=True)
        shutil.move(wheel, Path(wheel_directory, wheel.name))
    return wheel.name
