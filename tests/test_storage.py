"""Exit 0 means that the storage has the output, whoever else reads or writes meanwhile."""

import contextlib
import os
import shutil
import signal
import struct
import subprocess
import sys
import warnings

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import faults
import ringsum
import support
from scans import contents, differences, make_scan, read_json

# FAULT names a call that fails with EIO, on files whose names hold FAULTY.
FAULTY_DISK = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int call(const char* name, long number, int file) {
  char link[64], path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  int fails = !strcmp(name, getenv("FAULT")) && readlink(link, path, sizeof path - 1) > 0 &&
              strstr(path, getenv("FAULTY"));
  int result = syscall(number, file);
  if (fails) errno = EIO;
  return fails ? -1 : result;
}
int fsync(int file) { return call("fsync", SYS_fsync, file); }
int fdatasync(int file) { return call("fdatasync", SYS_fdatasync, file); }
int syncfs(int file) { return call("syncfs", SYS_syncfs, file); }
int close(int file) { return call("close", SYS_close, file); }
"""


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("out")
    return make_scan(tmp_path, support.random_frames(20))


@pytest.fixture(scope="module")
def faulty_disk(tmp_path_factory):
    library = tmp_path_factory.mktemp("disk") / "disk.so"
    words = ["cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-"]
    subprocess.run(words, input=FAULTY_DISK, text=True, check=True)
    order = os.getenv("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    preloaded = support.environment() | {"LD_PRELOAD": str(library), "ASAN_OPTIONS": order}
    return lambda call, name: preloaded | {"FAULT": call, "FAULTY": name}


@pytest.mark.parametrize(
    ("name", "flags", "call", "faulty", "is_redone"),
    [
        ("out/r.h5", [], "fdatasync", "r.h5", True),
        ("out/r.h5", [], "fsync", "/out", True),
        ("out/r.h5", [], "close", "r.h5", False),
        ("out/p.xy", [], "syncfs", "/out", True),
        ("out/p.xy", [], "close", "p_0000.xy", True),
        ("out/p.xy", [], "fsync", "/out", False),
        ("out/p.xy", ["--sum", 20], "fdatasync", "p.xy.ringsum", True),
        ("r.h5", ["--report", "out/r.json"], "fdatasync", "r.json", False),
        ("r.h5", ["--report", "out/r.json"], "close", "r.json", False),
        ("r.h5", ["--report", "out/r.json"], "fsync", "/out/", False),
    ],
)
def test_a_late_error_of_the_storage_fails_the_run(
    scan, faulty_disk, name, flags, call, faulty, is_redone
):
    if faulty == "/out/":
        os.mkdir("out/deeper")
        flags = ["--report", "out/deeper/r.json"]
    environment = faulty_disk(call, faulty.replace("/out", str(scan.folder / "out")))
    said = scan.run(flags, "--threads", 1, name=name, env=environment, status=1).stderr
    assert "Input/output error" in said
    assert ("earlier" not in scan.run(flags, "--resume", name=name).stderr) == is_redone


def test_resume_believes_only_rows_that_were_synced(scan):
    """As after a power cut: statuses and index reached the disk, but rows and end address not."""
    flags = ["--bins", 4000, "--threads", 1]
    scan.run(flags, name="whole.h5")
    shutil.copy("whole.h5", "result.h5")
    with h5py.File("result.h5") as file:
        lost_from = file["entry/data/I"].id.get_chunk_info(1).byte_offset
        marks = file["entry/reduction/resume/stored"].id.get_offset()
        kept = file["entry/data/I"].chunks[0]
    with open("result.h5", "r+b") as file:
        file.truncate(lost_from)
        os.pwrite(file.fileno(), struct.pack("<Q", lost_from), 40)
        os.pwrite(file.fileno(), bytes(20 - kept), marks + kept)
    assert f"({kept} earlier)" in scan.run(flags, "--resume").stderr
    assert differences(contents("result.h5"), contents("whole.h5")) == []


@contextlib.contextmanager
def paused_run(scan, name, first_file, *flags):
    """Gives a run that is stopped early on, and leaves it finished."""
    words = [support.PROGRAM, "integrate", *[scan.stack] * 50, "--poni", scan.poni, "-qo", name]
    words += ["--kernel", "reference", "--threads", 1, "--bins", 200, *flags]
    pausing = faults.faulty("stop", "write") | {"FAULT_AFTER": first_file}
    pipes = {"stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, words)), env=pausing, **pipes) as process:
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        try:
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            process.said = process.stderr.read()


CAKES = ["--azimuthal-bins", 4, "--compression", "bitshuffle-lz4"]


@pytest.mark.parametrize("flags", [[], CAKES], ids=["patterns", "cakes"])
def test_a_reader_that_opens_early_can_read_later_rows(scan, flags):
    with paused_run(scan, "r.h5", "r.h5", *flags) as process:
        early = h5py.File("r.h5")
        assert ringsum_read("r.h5").status[-1] == support.NOT_YET_DONE
    with early:
        rows = early["entry/data/I"][()]
    assert process.returncode == 0
    assert_array_equal(rows, support.read_result("r.h5").intensity)
    assert os.stat("r.h5").st_size < 200 * 4 * 1000 * (4 if flags else 1) + 1_000_000


def ringsum_read(path):
    with warnings.catch_warnings(action="ignore", category=ringsum.FrameWarning):
        return ringsum.read(path)


@pytest.mark.parametrize("flags", [[], CAKES], ids=["patterns", "cakes"])
def test_readers_of_a_running_writer_see_whole_rows(scan, flags):
    seen = []
    with paused_run(scan, "r.h5", "r.h5", *flags) as process:
        process.send_signal(signal.SIGCONT)
        while not seen or process.poll() is None:
            with h5py.File("r.h5") as file:
                done = np.flatnonzero(file["entry/frames/status"][()] == 0)
                seen.append((done, file["entry/data/I"][: done.max(initial=-1) + 1]))
            result = ringsum_read("r.h5")
            assert np.isnan(result.intensity[result.status != 0]).all()
            seen.append((result.status == 0, result.intensity))
    assert process.returncode == 0
    final = support.read_result("r.h5").intensity
    for done, rows in seen:
        assert_array_equal(rows[done], final[done])


def test_a_reader_does_not_stop_a_run_but_a_writer_does(scan):
    scan.run()
    for flag in ("--resume", "--overwrite"):
        with h5py.File("result.h5", "r+"):
            assert "open for writing" in scan.run(flag, status=2).stderr
        with h5py.File("result.h5"):
            scan.run(flag)


def test_writers_are_kept_off_a_growing_output_under_any_name(scan):
    with paused_run(scan, "r.h5", "r.h5") as process:
        with pytest.raises(OSError, match="lock"):
            h5py.File("r.h5", "r+")
        os.link("r.h5", "hard.h5")
        os.symlink("r.h5", "soft.h5")
        for name in ("hard.h5", "soft.h5"):
            assert "another program" in scan.run("--resume", name=name, status=2).stderr
    assert process.returncode == 0


def test_a_second_run_is_kept_off_text(scan):
    with paused_run(scan, "out/p.xy", "out/p_0000.xy", "--sum", 10) as process:
        for flag in ("--resume", "--overwrite"):
            assert "another program" in scan.run(flag, name="out/p.xy", status=2).stderr
    assert process.returncode == 0 and len(os.listdir("out")) == 101


def test_runs_of_different_frames_share_a_text_name(scan):
    def other(frames, *flags, status):
        words = [*[scan.stack] * 50, "--poni", scan.poni, "--kernel", "reference", "--bins", 200]
        words += ["-o", "out/p.xy", "--overwrite", "--frames", frames]
        support.run("integrate", words, flags, status=status)

    with paused_run(scan, "out/p.xy", "out/p_0000.xy", "--frames", "::2", "--overwrite") as process:
        other("990:", status=2)
        other("1:20:2", "--normalization", 2, status=2)
        other("1:20:2", status=0)
        other("21:40:2", status=0)
    names = [f"_{n:04}" for n in range(1000) if n % 2 == 0 or n < 40]
    assert process.returncode == 0
    assert sorted(os.listdir("out")) == ["p.xy.json", *(f"p{name}.xy" for name in names)]
    assert list(read_json(scan.folder / "out/p.xy.json")["resume"]["stored"]) == names


def replace_with_a_copy(path):
    if path.endswith(".json"):  # runs share a record, so a true copy does no harm
        shutil.copy("p_0000.xy", path)
    os.replace(shutil.copy(path, "copy"), path)


@pytest.mark.parametrize(
    "harm", [os.remove, replace_with_a_copy, lambda path: os.truncate(path, 0)]
)
@pytest.mark.parametrize(
    ("name", "victim"), [("r.h5", "r.h5"), ("p.xy", "p.xy.json"), ("p.xy", "p_0000.xy")]
)
def test_an_output_that_is_lost_during_the_run_fails_it(scan, harm, name, victim):
    with paused_run(scan, name, "p_0010.xy" if name == "p.xy" else name, "--sum", 10) as process:
        harm(victim)
    assert process.returncode == 1 and victim in process.said


def test_a_killed_runs_spare_room_is_taken_back(scan):
    with paused_run(scan, "whole.h5", "whole.h5"):
        pass
    with paused_run(scan, "r.h5", "r.h5") as process:
        process.kill()
    with paused_run(scan, "r.h5", "r.h5", "--resume") as process:
        pass
    assert process.returncode == 0
    assert os.stat("r.h5").st_size < 1.2 * os.stat("whole.h5").st_size
    assert not [name for name in os.listdir() if name.startswith(".")]


def test_a_finished_output_can_be_edited(tmp_path):
    scan = make_scan(tmp_path, np.ones((1500, 4, 4), "u1"))
    scan.run("--bins", 50)
    with h5py.File(tmp_path / "result.h5", "r+") as file:
        file["entry/frames/cause"][600], file["entry/data/I"][700] = b"ice", -5
    with h5py.File(tmp_path / "result.h5") as file:
        assert np.flatnonzero(file["entry/frames/cause"][()] != b"").tolist() == [600]
        assert np.flatnonzero(file["entry/data/I"][:, 0] == -5).tolist() == [700]


def test_overloads_are_counted_for_each_frame_and_in_all(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = support.random_frames(4)
    frames[1, 5, :3] = frames[3, 9, 9] = 5000
    scan = make_scan(tmp_path, frames)
    with h5py.File(scan.stack, "a") as file:
        file["entry/instrument/detector/saturation_value"] = 1000
    flags = ["--overloads", "skip", "--resume", "--report", "report.json"]
    for name in ("result.h5", "result.h5", "p.xy", "p.xy"):
        scan.run(flags, name=name)
        assert read_json("report.json")["overloads"] == 4
    in_memory = ringsum.Integrator(scan.poni, overloads="skip").integrate_files(scan.stack)
    for counts in (in_memory.overloads, ringsum.read("result.h5").overloads):
        assert counts.tolist() == read_json("p.xy.json")["overloads"] == [0, 3, 0, 1]


def test_python_reports_a_late_error_too(scan, faulty_disk):
    script = (
        "import ringsum; ringsum.Integrator('a.poni').integrate_files('stack.h5', output='r.h5')"
    )
    environment = faulty_disk("fdatasync", "r.h5")
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert b"RunError: cannot write" in done.stderr
