"""Integrator.live."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ringsum
from python_support import FRAMES, write_inputs


@pytest.fixture(autouse=True)
def ai(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_inputs()


def add_frame(folder, number):
    folder.mkdir(exist_ok=True)
    np.save(folder / f"frame_{number:03}.npy", FRAMES[number])


def test_each_row_comes_once_and_in_order_while_files_arrive(ai, tmp_path):
    blocks, written = [], 2
    for number in range(written):
        add_frame(tmp_path / "raw", number)
    with ai.live("raw", output="out.h5", sum=2) as live:
        for block in live:
            blocks.append(block)
            assert_array_equal(ringsum.read("out.h5").intensity[-1], block.intensity[-1])
            if written == 6:
                live.stop()
                continue
            for number in (written, written + 1):
                add_frame(tmp_path / "raw", number)
            written += 2
    assert [block.first_row for block in blocks] == [0, 1, 2]
    wanted = ai.integrate(FRAMES[:6], sum=2)
    assert_array_equal(np.concatenate([block.sigma for block in blocks]), wanted.sigma)
    with h5py.File("out.h5") as file:
        assert file["entry/live/finished"][()] == 1


def test_a_loop_that_comes_late_loses_nothing(ai):
    with ai.live("scan.h5", output="out.h5", idle=0.3) as live:
        live._thread.join()
        (block,) = live
    assert_array_equal(block.intensity, ai.integrate(FRAMES).intensity)


def test_what_is_refused_raises_at_once(ai):
    with pytest.raises(ringsum.InputError, match="`stop_after`"):
        ai.live("scan.h5", stop_after=-1, output="out.h5")
    with pytest.raises(ringsum.InputError, match="2 lots"):
        ai.live("scan.h5", buffer="2 lots", output="out.h5")


def test_python_exits_with_a_run_under_way():
    script = "import ringsum; live = ringsum.Integrator('g.poni').live('later', output='out.h5')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
