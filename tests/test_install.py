"""`cmake --install` gives a library that another project finds, builds against and runs."""

import io
import json
import os
import re
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest

import support

EXAMPLE = support.ROOT / "examples" / "cpp"
SCRIPTS = support.ROOT / "scripts"


def run(*words, status=0):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def test_the_manual_shows_the_example_that_is_built():
    manual = (support.ROOT / "docs" / "library.md").read_text()
    for language, name in [("cpp", "acquire.cpp"), ("cmake", "CMakeLists.txt")]:
        (block,) = re.findall(rf"```{language}\n(.*?)```", manual, re.S)
        lines = (line.strip() for line in (EXAMPLE / name).read_text().splitlines())
        assert all(line.strip() in lines for line in block.splitlines() if line)


def test_the_example_runs_against_the_installed_copy(tmp_path):
    build, prefix = support.PROGRAM.parent, tmp_path / "moved"
    run("cmake", "--install", build, "--prefix", tmp_path / "installed")
    (tmp_path / "installed").rename(prefix)
    for header in (prefix / "include" / "ringsum").iterdir():
        for included in re.findall(r"#include (.*)", header.read_text()):
            assert re.fullmatch(r'<\w+>|"ringsum/\w+\.hpp"', included), header

    cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.M))
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", "-G", cache["CMAKE_GENERATOR"]]
    flags.append(f"-DCMAKE_CXX_COMPILER={cache['CMAKE_CXX_COMPILER']}")
    if cache["RINGSUM_SANITIZE"]:
        flags.append(f"-DCMAKE_CXX_FLAGS=-fsanitize={cache['RINGSUM_SANITIZE']}")
    run("cmake", "-S", EXAMPLE, "-B", tmp_path / "example", *flags)
    run("cmake", "--build", tmp_path / "example")

    stack = support.write_stack(tmp_path / "scan.h5", support.random_frames(3))
    poni, output = support.write_poni(tmp_path / "g.poni"), tmp_path / "result.h5"
    run(prefix / "bin" / "ringsum", "integrate", stack, "--poni", poni, "--bins", 8, "-o", output)
    expected = support.read_result(output).intensity
    chunks = [tmp_path / f"chunk{number}" for number in range(3)]
    with h5py.File(stack) as file:
        for number, chunk in enumerate(chunks):
            chunk.write_bytes(file["entry/data/data"].id.read_direct_chunk((number, 0, 0))[1])
    chunks[1].write_bytes(chunks[1].read_bytes()[:50])
    expected[1] = np.nan

    program = tmp_path / "example" / "acquire"
    done = run(program, poni, 48, 64, *chunks, status=3)
    np.testing.assert_array_equal(np.loadtxt(io.StringIO(done.stdout), "float32"), expected)
    assert done.stderr.startswith("frame 1: ")
    assert "64 x 48" in run(program, poni, 64, 48, *chunks, status=2).stderr


def test_the_installed_copy_loads_nothing_from_the_build(tmp_path):
    build = support.PROGRAM.parent
    fetched = re.search(
        r"^RINGSUM_LIBRARIES:\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.M
    )
    run("cmake", "--install", build, "--prefix", tmp_path)
    programs = [*tmp_path.glob("bin/*"), *tmp_path.glob("lib*/libringsum.so")]
    assert len(programs) >= 2
    for program in programs:
        loaded = dict(re.findall(r"(\S+) => (.*)", run("ldd", program).stdout))
        for name, path in loaded.items():
            assert "not found" not in path and not path.startswith(str(build)), (program, name)
            assert path.startswith(str(tmp_path)) == ("-ringsum.so" in name), (program, path)
        assert ("libhdf5-ringsum" in " ".join(loaded)) == bool(fetched[1])


def test_without_micromamba_the_message_gives_the_other_way(tmp_path):
    command = [sys.executable, SCRIPTS / "conda_libraries.py", tmp_path / "hdf5"]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Not found: micromamba" in done.stderr and "RINGSUM_HDF5=system make" in done.stderr
    assert not any(tmp_path.iterdir())


def test_a_folder_of_other_files_is_not_replaced_by_libraries(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    done = run(sys.executable, SCRIPTS / "conda_libraries.py", tmp_path, status=1)
    assert "holds other files" in done.stderr
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("listed", "licence", "text", "fault"),
    [
        ("libx.so.1", "IJG AND (MIT OR Zlib)", "notice", ""),
        ("liby.so.1", "MIT", "notice", "its licence is unknown"),
        ("libx.so.1", None, "notice", "its licence is unknown"),
        ("libx.so.1", "GPL-2.0-or-later", "notice", "is not allowed"),
        ("libx.so.1", "MIT AND LGPL-2.1-only", "notice", "is not allowed"),
        ("libx.so.1", "MIT", "", "the text of its licence is absent"),
    ],
)
def test_a_wheel_bundles_only_what_it_may(tmp_path, listed, licence, text, fault):
    wheel, licences = tmp_path / "ringsum.whl", "ringsum-1.dist-info/licenses/bundled"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("ringsum/_core.cpython-311-x86_64-linux-gnu.so", "ours")
        archive.writestr("ringsum.libs/libx-0123abcd.so.1", "theirs")
        index = {listed: {"name": "x", "license": licence}}
        archive.writestr(f"{licences}/index.json", json.dumps(index))
        archive.writestr(f"{licences}/x/LICENSE", text)
    done = run(sys.executable, SCRIPTS / "wheel_licences.py", wheel, status=1 if fault else 0)
    assert fault in done.stderr and ("libx" in done.stderr) == bool(fault)


@pytest.mark.skipif("RINGSUM_SANITIZED" in os.environ, reason="this build has no Python package")
@pytest.mark.parametrize("modules", ["ssl, ringsum", "ringsum, ssl"])
def test_python_keeps_its_own_openssl(modules):
    """conda-forge's libhdf5 loads a libcrypto too, and needs a newer one than Debian's."""
    version = "print(ssl.OPENSSL_VERSION)"
    alone = run(sys.executable, "-c", f"import ssl; {version}").stdout
    assert run(sys.executable, "-c", f"import {modules}; {version}").stdout == alone


def test_the_sources_suit_the_wheels_newer_fmt():
    """From fmt 11 on, only ranges.h has fmt::join. CI compiles with an older one."""
    sources = {file: file.read_text() for file in (support.ROOT / "src").rglob("*.[ch]pp")}
    users = [file for file, text in sources.items() if "fmt::join" in text]
    assert users
    assert [file for file in users if "<fmt/ranges.h>" not in sources[file]] == []
