"""Integrator.live, and the demo."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import zmq
from matplotlib.image import imread
from numpy.testing import assert_array_equal

import ringsum
import support
from python_support import FRAMES, write_inputs
from stream_support import V2, zmq_socket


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


def test_the_demo_shows_a_phase_change(tmp_path):
    words = [support.ROOT / "scripts/demo-live.sh", support.PROGRAM.parent, sys.executable, "demo"]
    subprocess.run([*words, "--frames", "4", "--rate", "1000"], check=True, timeout=300)
    result = ringsum.read("demo/demo-live.h5")
    strongest = result.radial[np.nanargmax(result.intensity, axis=1)]
    assert strongest[[0, -1]] == pytest.approx([2 * np.pi / 6, 2 * np.pi * 3**0.5 / 7.21], abs=0.01)
    assert imread("demo/demo-live.png").size


def test_each_series_of_a_stream_yields_its_rows(ai):
    with zmq_socket(zmq.PUSH) as socket:
        socket.bind("ipc://detector")
        with ai.live("ipc://detector", sole_reader=True, stop_after=2, output="{scan}.h5") as live:
            # The run leaves with the last image, and may not be there for that series' end.
            for parts in V2(series=7).whole(FRAMES) + V2(series=8).whole(FRAMES)[:-1]:
                socket.send_multipart(parts)
            blocks = list(live)
    assert np.concatenate([block.scan for block in blocks]).tolist() == [7] * 12 + [8] * 12
    found = np.concatenate([block.intensity for block in blocks])
    assert_array_equal(found, np.tile(ai.integrate(FRAMES).intensity, (2, 1)))
