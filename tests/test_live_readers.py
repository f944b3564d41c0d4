"""A live output can be read at any moment, and after a kill."""

import json
import subprocess
import time

import h5py
import numpy as np
import pytest
import silx.io
from numpy.testing import assert_allclose
from silx.io import nxdata

import ringsum
import support
from scans import Levels

LEVELS = Levels()


def rows_in_h5py(path):
    with h5py.File(path) as file:
        status = file["entry/frames/status"][()]
        files = file["entry/frames/files"].asstr()[()][file["entry/frames/source_file"][()]]
        assert all(name.endswith(f"_{row:04}.edf") for row, name in enumerate(files[: len(status)]))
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


@pytest.mark.filterwarnings("ignore::ringsum.FrameWarning")
def test_readers_follow_a_growing_output_and_outlive_its_writer(tmp_path):
    output = tmp_path / "out.h5"
    (tmp_path / "raw").mkdir()
    command = [
        support.PROGRAM,
        "live",
        tmp_path / "raw",
        "-o",
        output,
        "--bins",
        "20000",
    ]  # a chunk a row
    command += ["--poni", support.write_poni(tmp_path / "a.poni", LEVELS.shape)]
    command += ["--radial-range", "0", "1e6", "--no-solid-angle", "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=support.environment()) as live:
        try:
            assert json.loads(live.stdout.readline()) == {"event": "ready"}
            deadline = time.monotonic() + 120
            for first, end in ((0, 3), (3, 4), (4, 70)):
                for frame in range(first, end):
                    LEVELS.write(tmp_path / f"raw/a_{frame:04}.edf", frame + 1)
                while not output.exists() or rows_done(output) < end:
                    assert live.poll() is None and time.monotonic() < deadline
                    time.sleep(0.005)
        finally:
            live.kill()
    assert rows_done(output) == 70
    with h5py.File(output) as file, h5py.File(tmp_path / "copy.h5", "w") as copy:
        assert file["entry/live/finished"][()] == 0
        assert file["entry/data/I"].id.get_num_chunks() == 70
        file.copy("entry", copy)
    assert rows_in_h5py(tmp_path / "copy.h5")[1].round().tolist() == list(range(1, 71))
