"""The command decodes frames where they lie in the page cache, unless they are tiny."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import support

SHAPE = (256, 300)
FRAMES = support.random_frames(20, SHAPE, mean=5000)


@pytest.fixture
def flags(tmp_path):
    return ["--poni", support.write_poni(tmp_path / "geometry.poni", SHAPE), "--device", "cpu"]


def forbid_mappings():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 46, 1 << 46))


@pytest.mark.skipif("RINGSUM_SANITIZED" in os.environ, reason="TSan refuses any limit on addresses")
@pytest.mark.parametrize("storage", [{}, {"chunks": None}], ids=["compressed", "raw"])
def test_mapped_frames_give_the_bits_of_read_ones(tmp_path, flags, storage):
    stack = support.write_stack(tmp_path / "a.h5", FRAMES, **storage)
    mapped = support.integrate(tmp_path / "mapped.h5", stack, flags)
    support.run("integrate", stack, flags, "-o", tmp_path / "read.h5", preexec_fn=forbid_mappings)
    read = support.read_result(tmp_path / "read.h5")
    np.testing.assert_array_equal(mapped.intensity, read.intensity)


@pytest.mark.parametrize("chunks", [None, (1, *SHAPE)], ids=["contiguous", "chunked"])
def test_a_raw_frame_that_is_cut_within_its_last_page_is_flagged(tmp_path, flags, chunks):
    stack = support.write_stack(tmp_path / "a.h5", FRAMES[:3], chunks=chunks)
    end = stack.read_bytes().index(FRAMES[2].tobytes()) + FRAMES[2].nbytes
    os.truncate(stack, end - 1)
    found = support.integrate(tmp_path / "out.h5", stack, flags, status=3)
    assert list(found.status) == [support.INTEGRATED, support.INTEGRATED, support.DAMAGED]
    assert np.isnan(found.intensity[2]).all()


def stop_while_it_maps(process, name):
    while process.poll() is None:
        os.kill(process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if name in Path(f"/proc/{process.pid}/maps").read_text():
            return True
        os.kill(process.pid, signal.SIGCONT)
        time.sleep(0.001)
    return False


@pytest.mark.parametrize("storage", [{}, {"chunks": None}], ids=["compressed", "raw"])
def test_a_file_that_shrinks_while_it_is_mapped_is_flagged(tmp_path, flags, storage):
    stack = support.write_stack(tmp_path / "a.h5", FRAMES, **storage)
    whole = support.integrate(tmp_path / "whole.h5", stack, flags)
    (series := tmp_path / "series").mkdir()
    for number in range(50):
        (series / f"{'early' if number < 40 else 'late'}{number}.h5").hardlink_to(stack)

    command = [support.PROGRAM, "integrate", series / "*.h5", *flags, "-o", tmp_path / "out.h5"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        if not stop_while_it_maps(process, f"{series}/early"):
            pytest.skip("no mapping was seen, as on a network file system")
        os.truncate(stack, stack.stat().st_size // 7)
        process.send_signal(signal.SIGCONT)
        messages = process.communicate()[1]

    assert process.returncode == 3, messages
    assert "truncated" in messages
    found = support.read_result(tmp_path / "out.h5")
    is_kept = found.status == support.INTEGRATED
    assert set(found.status[~is_kept]) == {support.DAMAGED}
    expected = np.tile(whole.intensity, (50, 1))
    expected[~is_kept] = np.nan
    np.testing.assert_array_equal(found.intensity, expected)
