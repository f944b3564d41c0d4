"""Takes libraries from conda-forge, and lays out only them and what they load.

A whole conda prefix on the search path would put its libz and libstdc++ before the system's.
Usage: conda_libraries.py FOLDER, which gets libhdf5 2.x.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

HDF5 = "hdf5=2.*=nompi*"
INSTALLERS = ("micromamba", "mamba", "conda")
# Every Linux has its own of these.
SYSTEM_PACKAGES = {"libgcc", "libgcc-ng", "libstdcxx", "libstdcxx-ng", "libzlib"}
BUILD_FILES = ("include/", "lib/pkgconfig/", "lib/cmake/", "share/pkgconfig/", "share/cmake/")
WAY_WITHOUT = """To build on this machine's libhdf5 instead, run one of these:
  RINGSUM_HDF5=system make
  RINGSUM_HDF5=system pip install .
Before version 2.0, libhdf5 cannot read the files that 2.0 writes in its latest format."""

Package = dict[str, Any]  # conda's record of one


class Environment:
    """A conda prefix, which is created with the given packages."""

    def __init__(self, prefix: Path, specs: Sequence[str]) -> None:
        # A shell that has activated one of them has a function by its name, and its path in these.
        programs = [*INSTALLERS, *filter(None, map(os.getenv, ["MAMBA_EXE", "CONDA_EXE"]))]
        installer = next(filter(None, map(shutil.which, programs)), None)
        if installer is None:
            sys.exit(
                "Not found: micromamba, mamba or conda, one of which must get libhdf5 2.x from "
                f"conda-forge.\nInstall it, and run this again.\n{WAY_WITHOUT}"
            )
        print(f"Getting {', '.join(specs)} from conda-forge with {installer}", flush=True)
        command = [installer, "create", "--quiet", "--yes", "--prefix", str(prefix)]
        command += ["--override-channels", "--channel", "conda-forge", *specs, "patchelf"]
        if subprocess.run(command, env=os.environ | {"CONDA_REGISTER_ENVS": "false"}).returncode:
            sys.exit(f"{installer} could not get those packages.\n{WAY_WITHOUT}")
        self.prefix = prefix
        records = (json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json"))
        self.packages: dict[str, Package] = {record["name"]: record for record in records}
        self.owners = {file: own for own in self.packages.values() for file in own["files"]}

    def patchelf(self, *words: object) -> list[str]:
        command = [self.prefix / "bin" / "patchelf", *words]
        return subprocess.check_output(list(map(str, command)), text=True).split()

    def soname(self, library: str) -> str:
        return self.patchelf("--print-soname", self.prefix / "lib" / library)[0]

    def with_needs(self, sonames: Sequence[str]) -> dict[str, Package]:
        """Those libraries and all that they load, but for the system's, each with its package."""
        found: dict[str, Package] = {}
        waiting = list(sonames)
        while waiting:
            name = waiting.pop()
            package = self.owners.get(f"lib/{name}")
            if package and package["name"] not in SYSTEM_PACKAGES and name not in found:
                found[name] = package
                waiting += self.patchelf("--print-needed", self.prefix / "lib" / name)
        return found


def as_published(package: Package) -> Path:
    """Installing writes the prefix into a library, as the place of its plugins and settings. That
    prefix is temporary, and anybody could later put code there."""
    return Path(package.get("extracted_package_dir") or package["link"]["source"])


def copy_build_files(environment: Environment, package: Package, folder: Path) -> None:
    for name in package["files"]:
        if Path(name).match("lib/*.a"):  # its CMake files insist on these
            shutil.copyfile(as_published(package) / name, folder / name)
        elif name.startswith(BUILD_FILES):
            content = (environment.prefix / name).read_bytes()
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.replace(bytes(environment.prefix), bytes(folder)))


def copy_licences(libraries: dict[str, Package], folder: Path) -> None:
    index = {}
    for name, package in sorted(libraries.items()):
        index[name] = {key: package.get(key) for key in ("name", "version", "license")}
        if (texts := as_published(package) / "info" / "licenses").is_dir():
            shutil.copytree(texts, folder / package["name"], dirs_exist_ok=True)
    (folder / "index.json").write_text(json.dumps(index, indent=1) + "\n")


def lay_out(environment: Environment, wanted: dict[str, str], folder: Path, tag: str) -> None:
    linked = {name: environment.soname(name) for name in filter(None, wanted.values())}
    libraries = environment.with_needs(list(linked.values()))
    renamed = {name: name.replace(".so", f"{tag}.so", 1) for name in libraries}
    for part in ("lib", "licenses"):
        (folder / part).mkdir(parents=True)
    for name, package in libraries.items():
        copy = shutil.copyfile(as_published(package) / "lib" / name, folder / "lib" / renamed[name])
        if tag:
            for need in environment.patchelf("--print-needed", copy):
                if need in renamed:
                    environment.patchelf("--replace-needed", need, renamed[need], copy)
            environment.patchelf("--set-soname", renamed[name], copy)
    for name, soname in linked.items():
        # The linker's name for it, and the one in its CMake files.
        for alias in {name, (environment.prefix / "lib" / name).resolve().name} - {renamed[soname]}:
            (folder / "lib" / alias).symlink_to(renamed[soname])
    for spec in wanted:
        copy_build_files(environment, environment.packages[spec.split("=")[0]], folder)
    copy_licences({renamed[name]: own for name, own in libraries.items()}, folder / "licenses")


def provide(folder: Path, wanted: dict[str, str], tag: str = "") -> None:
    """Fills `folder`, unless that is done. `wanted` gives each package's library, if it has one.
    `tag` goes into the libraries' names."""
    folder = folder.resolve()
    stamp, request = folder / "request.json", json.dumps([str(folder), wanted, tag])
    complete = folder / "licenses" / "index.json"
    if stamp.exists():
        if stamp.read_text() == request and complete.exists():
            return
    elif folder.exists() and any(folder.iterdir()):
        sys.exit(f"{folder} holds other files: remove it, or build somewhere else")
    with tempfile.TemporaryDirectory() as scratch:
        environment = Environment(Path(scratch).resolve() / "prefix", list(wanted))
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        stamp.write_text(request)
        lay_out(environment, wanted, folder, tag)


if __name__ == "__main__":
    # Without the tag, an older libcrypto that Python or MPI has loaded would stand in for ours.
    provide(Path(sys.argv[1]), {HDF5: "libhdf5.so"}, tag="-ringsum")
