"""A live output can be read at any moment, and after a kill."""

import contextlib
import functools
import itertools
import json
import os
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import silx.io
from numpy.testing import assert_allclose
from silx.io import nxdata

import ringsum
import stream_support
import support
from faults import faulty
from ringsum import _result_file
from scans import Levels
from stream_support import V2
from support import wait_until

pytestmark = pytest.mark.filterwarnings("ignore::ringsum.FrameWarning")

LEVELS = Levels()
FLAT = ["--radial-range", "0", "1e6", "--no-solid-angle", "--device", "cpu"]


@pytest.fixture(autouse=True)
def poni(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return support.write_poni("a.poni", LEVELS.shape)


def rows_in_h5py(path):
    with h5py.File(path) as file:
        status = file["entry/frames/status"][()]
        names = file["entry/frames/files"].asstr()[()]
        files = names[file["entry/frames/source_file"][: len(status)]]
        assert all(name.endswith(f"_{row:04}.edf") for row, name in enumerate(files))
        return status, file["entry/data/I"][: len(status), 0]


def rows_in_silx(path):
    with silx.io.open(str(path)) as file:
        status = file["entry/frames/status"][()]
        return status, nxdata.get_default(file).signal[: len(status), 0]


def rows_in_ringsum(path):
    result = ringsum.read(path)
    return result.status, result.intensity[:, 0]


def rows_done(path):
    """By the reader that sees the fewest. Row k has the level k + 1."""
    counts = []
    for read in (rows_in_h5py, rows_in_silx, rows_in_ringsum):
        status, levels = read(path)
        done = np.flatnonzero(status == support.INTEGRATED)
        assert_allclose(levels[done], done + 1, rtol=1e-5)
        counts.append(len(done))
    return min(counts)


@contextlib.contextmanager
def growing_from_images():
    """Yields a function that adds images until out.h5 has so many rows. It ends with a kill."""

    def grow_to(rows):
        for row in range(len(os.listdir("raw")), rows):
            LEVELS.write(f"raw/a_{row:04}.edf", row + 1)
        wait_until(lambda: live.poll() or (Path("out.h5").exists() and rows_done("out.h5") == rows))
        assert live.poll() is None

    os.mkdir("raw")
    command = [support.PROGRAM, "live", "raw", "-o", "out.h5", "--poni", "a.poni", *FLAT]
    command += ["--bins", "20000"]  # a chunk a row
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=support.environment()) as live:
        try:
            assert json.loads(live.stdout.readline()) == {"event": "ready"}
            yield grow_to
        finally:
            live.kill()


def test_readers_follow_a_growing_output_and_outlive_its_writer():
    with growing_from_images() as grow_to:
        for rows in (3, 4, 70):
            grow_to(rows)
    assert rows_done("out.h5") == 70
    with h5py.File("out.h5") as file, h5py.File("copy.h5", "w") as copy:
        assert file["entry/live/finished"][()] == 0
        assert file["entry/data/I"].id.get_num_chunks() == 70
        file.copy("entry", copy)
    assert rows_in_h5py("copy.h5")[1].round().tolist() == list(range(1, 71))


def test_export_takes_the_rows_that_were_done_when_it_first_read_the_statuses():
    command = [support.PROGRAM, "export", "out.h5", "-o", "{stem}.dat"]
    held = faulty("stop", "object", "out.h5") | {"FAULTY_OBJECT": "status"}
    Path("out.dat").write_text("in the way of a row whose image is not known")
    with growing_from_images() as grow_to:
        grow_to(1)
        with subprocess.Popen(command, env=held) as export:
            try:
                for rows in (2, 3):  # while it checks the names, and while it writes
                    assert os.WIFSTOPPED(os.waitpid(export.pid, os.WUNTRACED)[1])
                    grow_to(rows)
                    export.send_signal(signal.SIGCONT)
                assert export.wait(timeout=60) == 0
            finally:
                export.kill()
    assert sorted(path.stem for path in Path().glob("*.dat")) == ["a_0000", "a_0001", "out"]
    assert np.loadtxt("a_0001.dat")[0, 1] == pytest.approx(2)


def frames_done():
    with h5py.File("out.h5") as file:
        return np.count_nonzero(file["entry/frames/status"][()] == support.INTEGRATED)


@pytest.mark.parametrize("promised", [0, 1000])
@pytest.mark.parametrize("summed", [1, 2])
def test_python_reads_an_output_that_grows_after_each_list(monkeypatch, promised, summed):
    series, rows = V2(shape=LEVELS.shape), itertools.count(1)
    read_list = _result_file.Entry.numbers
    flags = ["-o", "out.h5", "--poni", "a.poni", "--bins", 1, "--sum", summed, *FLAT]

    def add_row():
        end = next(rows) * summed
        for frame in range(end - summed, end):
            running.send(series.image(frame, LEVELS.frames(frame // summed + 1)[0]))
        wait_until(lambda: Path("out.h5").exists() and frames_done() == end)

    def read_and_grow(*arguments):
        values = read_list(*arguments)
        add_row()
        return values

    with stream_support.live(*flags, "--sole-reader", status=-signal.SIGKILL) as running:
        running.send(series.start(promised))
        add_row()
        monkeypatch.setattr(_result_file.Entry, "numbers", read_and_grow)
        # Neither of these tries again.
        for read in (
            functools.partial(_result_file.load_new_rows, first=0, has_ended=False),
            _result_file.load,
        ):
            before = frames_done()
            result = read("out.h5")
            done = np.flatnonzero(result.row_status == support.INTEGRATED)
            assert done.tolist() == list(range(len(done))) and len(done) * summed >= before
            assert np.count_nonzero(result.status == support.INTEGRATED) == len(done) * summed
            assert_allclose(result.intensity[done, 0], (done + 1) * summed, rtol=1e-5)
        running.process.kill()
