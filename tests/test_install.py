"""`cmake --install` gives a library that another project finds, builds against and runs."""

import io
import re
import subprocess

import h5py
import numpy as np

import support

EXAMPLE = support.ROOT / "examples" / "cpp"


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
