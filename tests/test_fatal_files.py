"""Files that crash libhdf5 or make it loop, and a system that refuses threads or memory."""

import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import support
from faults import faulty
from scans import make_scan, make_series

FRAMES = 40  # in a file: too many for their chunks to be looked up in set-up
FLAGS = ["--poni", "a.poni", "--bins", 8, "--device", "cpu"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    scan = make_scan(tmp_path_factory.mktemp("fatal"), support.random_frames(FRAMES, (8, 8)))
    with h5py.File(scan.stack, "a") as file:
        file["entry"].attrs["NX_class"] = "NXentry"
        file["entry/data"].attrs.update(NX_class="NXdata", signal="data")
        file["entry/data/i0"] = np.arange(FRAMES) + 1.0
        file["entry/data/i0"].attrs["units"] = "counts"
    return scan, scan.integrate(FLAGS[2:]).intensity


@pytest.fixture(autouse=True)
def series(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(model[0].poni, "a.poni")
    copy_files(model, 4)


def copy_files(model, count):
    for number in range(count):
        shutil.copy(model[0].stack, f"s_{number}.h5")


def integrate(environment, *flags, status=3, **popen):
    words = ["integrate", "s_*.h5", FLAGS, *flags]
    return support.run(*words, status=status, env=environment, **popen).stderr


def expect_only_lost(model, lost, files=4):
    result = support.read_result("o.h5")
    is_lost = np.repeat(np.isin(range(files), lost), FRAMES)
    assert_array_equal(result.status, np.where(is_lost, support.DAMAGED, support.INTEGRATED))
    assert_array_equal(result.intensity[~is_lost], np.tile(model[1], (files - len(lost), 1)))


@pytest.mark.parametrize("call", ["attribute", "chunk"])
@pytest.mark.parametrize("fault", ["crash", "abort", "recursion", "loop"])
def test_a_fatal_file_costs_only_its_frames(model, call, fault):
    said = integrate(faulty(fault, call, "s_2.h5"), "-o", "o.h5")
    expect_only_lost(model, [2])
    cause = "sent libhdf5 into a loop" if fault == "loop" else "crashed libhdf5"
    assert any("are damaged" in line and cause in line for line in said.splitlines()), said


def test_a_damaged_heap_costs_at_most_its_file(model):
    """A wrong length makes libhdf5 loop, or crash, or give an error, as its version has it."""
    content = bytearray(Path("s_1.h5").read_bytes())
    content[content.index(b"GCOL") + 24] ^= 128
    Path("s_1.h5").write_bytes(content)
    environment = support.environment() | {"RINGSUM_HDF5_SECONDS": "0.2"}
    done = support.run("integrate", "s_*.h5", FLAGS, "-o", "o.h5", env=environment, status=None)
    assert done.returncode in (0, 3), done.stderr
    expect_only_lost(model, [1] if done.returncode else [])


def test_a_wait_is_not_a_loop(model):
    integrate(faulty("wait", "attribute", "s_2.h5"), "-o", "o.h5", status=0)
    expect_only_lost(model, [])


@pytest.mark.parametrize("call", ["attribute", "chunk"])
def test_many_fatal_files_do_not_each_repeat_the_set_up(model, call):
    copy_files(model, 40)
    lost = range(15, 40, 2)

    def openings(files, status):
        Path("log").write_text("")
        environment = faulty("crash", call, *files) | {"OPENING_LOG": "log"}
        integrate(environment, "-o", "o.h5", "--overwrite", status=status)
        return Path("log").stat().st_size

    sound = openings([], 0)
    assert openings([f"s_{number}.h5" for number in lost], 3) < 5 * sound
    expect_only_lost(model, lost, 40)


@pytest.mark.parametrize("call", ["attribute", "chunk"])
def test_many_jobs_go_on_past_a_fatal_file(model, call):
    for name in "abcde":
        shutil.copy(model[0].stack, f"{name}.h5")
    Path("out").mkdir()
    Path("out/e.h5").write_text("somebody else's")
    words = ["integrate", "[a-e].h5", FLAGS, "-o", "out/{stem}.h5"]
    said = support.run(*words, status=3, env=faulty("crash", call, "c.h5")).stderr
    assert "c.h5" in said and "crashed libhdf5" in said
    for name in "abd":
        assert_array_equal(support.read_result(f"out/{name}.h5").intensity, model[1])
    assert Path("out/e.h5").read_text() == "somebody else's"
    if Path("out/c.h5").exists():
        assert not np.any(support.read_result("out/c.h5").status == support.INTEGRATED)


def test_a_data_file_is_blamed_and_not_its_master(tmp_path):
    scan, parts = make_series(tmp_path, support.random_frames(3 * FRAMES, (8, 8)), 3)
    scan.run(env=faulty("crash", "chunk", parts[1].name), status=3)
    assert_array_equal(support.read_result("result.h5").status, np.repeat([0, 2, 0], FRAMES))


def test_the_only_input_keeps_its_rows_after_a_crash_in_the_run():
    environment = faulty("crash", "chunk", "s_0.h5")
    support.run("integrate", "s_0.h5", FLAGS, "-o", "o.h5", env=environment, status=3)
    assert_array_equal(support.read_result("o.h5").status, [support.DAMAGED] * FRAMES)


def test_a_restart_replaces_no_earlier_output_and_resume_retries_the_file(model):
    integrate(faulty("crash", "chunk", "s_2.h5"), "-o", "o.h5")
    assert "it exists" in integrate(faulty("crash", "attribute", "s_1.h5"), "-o", "o.h5", status=2)
    integrate(support.environment(), "-o", "o.h5", "--resume", status=0)
    expect_only_lost(model, [])


def test_text_output_is_resumed():
    integrate(faulty("crash", "chunk", "s_2.h5"), "-o", "o.dat")
    assert len(list(Path().glob("o_*.dat"))) == 3 * FRAMES


def test_info_names_the_file():
    environment = faulty("crash", "attribute", "s_2.h5")
    done = support.run("info", "s_*.h5", env=environment, status=None)
    assert done.returncode in (0, 3) and str(4 * FRAMES) in done.stdout
    assert "s_2.h5: reading it crashed libhdf5" in done.stderr


def test_a_fatal_dark_is_refused(model):
    shutil.copy(model[0].stack, "dark.h5")
    environment = faulty("crash", "object", "dark.h5")
    said = integrate(environment, "--dark", "dark.h5", "-o", "o.h5", status=2).splitlines()[-1]
    assert "dark.h5" in said and "crashed libhdf5" in said
    assert not Path("o.h5").exists()


def test_a_geometry_from_a_pipe_outlives_the_restart(model):
    words = ["integrate", "s_*.h5", "--poni=/dev/stdin", FLAGS[2:], "-o", "o.h5"]
    environment = faulty("crash", "chunk", "s_2.h5")
    support.run(*words, env=environment, input=Path("a.poni").read_text(), status=3)
    expect_only_lost(model, [2])


def test_another_crash_is_not_blamed_on_a_file():
    def no_core():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    said = integrate(faulty("abort", "write"), "-o", "o.h5", status=-6, preexec_fn=no_core)
    assert "not while libhdf5 was reading" in said and "s_" not in said


def test_a_signal_ends_a_run_that_loops():
    environment = faulty("loop", "chunk", "s_2.h5") | {"RINGSUM_HDF5_SECONDS": "1000"}
    words = map(str, [support.PROGRAM, "integrate", "s_*.h5", *FLAGS, "-o", "o.h5"])
    with subprocess.Popen(list(words), env=environment, stderr=subprocess.PIPE, text=True) as run:
        try:
            while run.poll() is None and not Path("looping").exists():
                time.sleep(0.01)
            run.send_signal(signal.SIGTERM)
            said = run.communicate(timeout=120)[1]
        finally:
            run.kill()
    assert run.returncode == 1 and "interrupted while libhdf5 was reading s_2.h5" in said


@pytest.mark.skipif("RINGSUM_SANITIZED" in os.environ, reason="sanitizers reserve terabytes")
@pytest.mark.parametrize("stack_mb, status", [(64, 0), (1024, 1)])
def test_threads_that_do_not_fit_are_done_without_or_named(model, stack_mb, status):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))
        resource.setrlimit(resource.RLIMIT_STACK, (stack_mb << 20, stack_mb << 20))

    flags = ["--threads", 150, "-o", "o.h5"]
    said = integrate(support.environment(), *flags, status=status, preexec_fn=limit)
    assert ("cannot start a thread" if status else "fewer threads do the work") in said
    if status:
        integrate(support.environment(), *flags, "--resume", status=0)
    expect_only_lost(model, [])
