"""The Python package among threads, processes and signals, and its buffers and progress."""

import contextlib
import os
import pickle
import pty
import signal
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ringsum
import support

FRAMES = support.random_frames(12)
BINS = 20

PRELUDE = """
import gc, multiprocessing, os, sys, threading, time
from multiprocessing.shared_memory import SharedMemory
import numpy as np
import ringsum

def in_fork(work):
    if (child := os.fork()) == 0:
        work()
        sys.exit()  # and so through every destructor
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.fixture
def ai(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    support.write_stack("scan.h5", FRAMES)
    return ringsum.Integrator(support.write_poni("g.poni"), bins=BINS, errors="poisson")


def run_script(text, *arguments, **streams):
    with open("script.py", "w") as file:
        file.write(PRELUDE + text)
    words = [sys.executable, "-W", "ignore::DeprecationWarning", "script.py", *arguments]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    with subprocess.Popen(words, text=True, start_new_session=True, **streams) as process:
        try:
            printed, complaints = process.communicate(timeout=120)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert (process.returncode, complaints or "") == (0, "")
    return printed


class Endless:
    """A stack that takes as long as a test needs."""

    shape, dtype = (10**5, 48, 64), FRAMES.dtype

    def __getitem__(self, place):
        time.sleep(0.002)
        return FRAMES[0]


def test_threads_share_an_integrator_from_its_first_call(ai):
    expected = ai.replace().integrate(FRAMES).intensity
    out = np.zeros(ai.result_shape(12), "f4")

    def work(task):
        part = slice(task % 4, None, 4)
        data = [FRAMES, "scan.h5", FRAMES.astype("f8")][task % 3]
        ai.integrate(data, frames=part, out=out[part])
        return ai.integrate(data, normalization=2**task).intensity * 2**task

    with ThreadPoolExecutor(6) as pool:
        for found in pool.map(work, range(24)):
            assert_array_equal(found, expected)
    assert_array_equal(out, expected)


def test_other_threads_run_during_a_call(ai):
    """No switch can be forced, so this thread sees half a result only if the GIL is released."""
    stack = np.broadcast_to(FRAMES[0], (2 * 10**6, 48, 64))
    ai = ai.replace(bins=1, errors=None, threads=1, device="cpu")
    out = np.zeros(ai.result_shape(len(stack)), "f4")
    was_half_done = False

    def end_once_seen(done, total):
        if was_half_done:
            raise InterruptedError

    def call():
        with contextlib.suppress(InterruptedError):
            ai.integrate(stack, out=out, progress=end_once_seen)

    caller = threading.Thread(target=call)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        caller.start()
        while not out[0, 0] > 0 and caller.is_alive():
            time.sleep(0.0001)
        was_half_done = out[0, 0] > 0 and not out[-1, 0] > 0
    finally:
        sys.setswitchinterval(interval)
        caller.join()
    assert was_half_done


def test_out_is_filled_in_place(ai):
    expected = ai.integrate(FRAMES)
    both = np.zeros((12, 2, BINS), "f4")
    result = ai.integrate_files("scan.h5", out=both[:, 0], out_sigma=both[:, 1])
    assert_array_equal(both, np.stack([expected.intensity, expected.sigma], axis=1))
    assert result.intensity.base is both and result.sigma.base is both
    raw = bytearray(4 * BINS)
    ai.integrate(FRAMES[5], out=raw)
    assert raw == expected.intensity[5].tobytes()


def test_a_wrong_buffer_is_refused_untouched(ai):
    good = np.zeros((12, BINS), "f4")
    for out, words in [
        (good[:11], "11 rows"),
        (good.astype("f8"), "float32"),
        (good.reshape(BINS, 12), "each row has"),
        (np.asfortranarray(good), "contiguous"),
        (np.zeros((4, 4, BINS), "f4")[:, :3], "evenly spaced"),
        (bytes(good), "read-only"),
        (bytearray(7), "7 bytes"),
    ]:
        with pytest.raises(ringsum.InputError, match=words):
            ai.integrate(FRAMES, out=out)
    with pytest.raises(ringsum.InputError, match="overlap"):
        ai.integrate(FRAMES, out=good, out_sigma=good[::-1])
    with pytest.raises(ringsum.InputError, match="not to both"):
        ai.integrate_files("scan.h5", out=good, output="out.h5")
    assert not good.any()


def test_results_are_pickled_and_a_worker_keeps_its_integrator(ai):
    assert pickle.loads(pickle.dumps(ai)) is ai
    result = ai.integrate(FRAMES)
    assert_array_equal(pickle.loads(pickle.dumps(result)).sigma, result.sigma)
    pickled = pickle.dumps(ai.replace(normalization=2))
    assert_array_equal(pickle.loads(pickled).integrate(FRAMES).intensity * 2, result.intensity)
    assert pickle.loads(pickled) is pickle.loads(pickled)


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_processes_fill_one_shared_array(ai, method):
    np.save("flat.npy", FRAMES[0] / 20)
    run_script(
        """
def work(ai, memory, first):
    whole = np.ndarray(ai.result_shape(12), "f4", memory.buf)
    ai.integrate_files("scan.h5", frames=slice(first, first + 4), out=whole[first : first + 4])

if __name__ == "__main__":
    ai = ringsum.Integrator("g.poni", bins=20, flat="flat.npy", mask=np.eye(48, 64))
    os.remove("g.poni")
    os.remove("flat.npy")
    expected = ai.integrate_files("scan.h5").intensity
    memory = SharedMemory(create=True, size=expected.nbytes)
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        pool.starmap(work, [(ai, memory, first) for first in (0, 4, 8)])
    memory.unlink()
    assert bytes(memory.buf) == expected.tobytes()
    memory.buf[:] = bytes(memory.size)
    assert ai.integrate_files("scan.h5", out=memory).intensity.shape == (12, 20)
    assert bytes(memory.buf) == expected.tobytes()
""",
        method,
    )


def test_dask(ai):
    import dask.array

    stack = dask.array.from_array(FRAMES, chunks=(5, -1, -1))
    patterns = stack.map_blocks(
        lambda block: ai.integrate(block).intensity,
        drop_axis=2,
        chunks=(stack.chunks[0], BINS),
        meta=np.empty((0, 0), "f4"),
    )
    found = patterns.compute(scheduler="processes", num_workers=1)
    assert_array_equal(found, ai.integrate(FRAMES).intensity)


def test_a_fork_while_other_threads_work_and_an_exit_while_they_do(ai):
    run_script("""
ai = ringsum.Integrator("g.poni", bins=20, device="cpu")
expected = ai.integrate("scan.h5").intensity.tobytes()

def check():
    assert ai.integrate("scan.h5").intensity.tobytes() == expected

def check_for_ever():
    while True:
        check()

for _ in range(2):
    threading.Thread(target=check_for_ever, daemon=True).start()
with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
    for _ in range(15):
        pool.apply(check)
endless = np.broadcast_to(np.ones((48, 64), "u2"), (10**7, 48, 64))
threading.Thread(target=ai.replace(bins=1).integrate, args=[endless], daemon=True).start()
time.sleep(0.05)
""")


def test_a_gpu_after_a_fork_is_refused_and_the_cpu_goes_on(ai):
    gpus = [name for name in support.engines() if ":" in name]
    if not gpus:
        pytest.skip("there is no GPU, and no OpenCL driver for the CPU")
    printed = run_script(
        """
gpu = ringsum.Integrator("g.poni", bins=20, device=sys.argv[1])
in_fork(lambda: print(gpu.integrate("scan.h5").devices[0]["name"], flush=True))
expected = gpu.integrate("scan.h5").intensity

def use_it_again():
    global gpu
    for integrator in (gpu, gpu.replace(bins=5)):
        try:
            integrator.integrate("scan.h5")
        except ringsum.InputError as error:
            print(error)
    assert np.allclose(gpu.replace(device="auto").integrate("scan.h5").intensity, expected)
    del gpu, integrator
    gc.collect()

in_fork(use_it_again)
in_fork(lambda: None)
assert np.allclose(gpu.integrate("scan.h5").intensity, expected)
""",
        gpus[0],
    )
    before_any_use, *refusals = printed.splitlines()
    assert before_any_use == gpus[0]
    assert len(refusals) == 2 and all("fork" in line and "spawn" in line for line in refusals)


def test_ctrl_c_ends_a_call_and_leaves_no_stale_row(ai):
    stack = np.broadcast_to(FRAMES[0], (10**7, 48, 64))
    ai = ai.replace(bins=1, errors=None, threads=1, device="cpu")
    out = np.zeros(ai.result_shape(len(stack)), "f4")

    def interrupt():
        while out[0, 0] == 0:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        ai.integrate(stack, out=out)
    signal.signal(signal.SIGINT, handler)
    assert out[0] == ai.integrate(FRAMES[0]).intensity
    assert np.isnan(out[-1, 0]) and not (out == 0).any()


def test_a_callers_exception_ends_the_call(ai):
    seen = []

    def progress(done, total):
        seen.append((done, total))
        if done > 0:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        ai.integrate(Endless(), progress=progress)
    assert seen[0] == (0, 10**5) and 0 < seen[-1][0] < 10**5
    with pytest.raises(ZeroDivisionError):
        ai.integrate(FRAMES, progress=progress)
    assert seen[-1][1] == 12

    ai.integrate_files("scan.h5", output="out.h5")
    with pytest.raises(ZeroDivisionError):
        ai.integrate_files("scan.h5", output="out.h5", overwrite=True, progress=lambda *_: 1 / 0)
    assert ringsum.read("out.h5").ok


def test_progress_shows_on_a_terminal_and_not_in_a_log(ai):
    script = """
ringsum._listener.QUIET_SECONDS = 0
ringsum.Integrator("g.poni").integrate("scan.h5")
"""
    run_script(script)
    screen, terminal = pty.openpty()
    run_script(script, stderr=terminal)
    os.close(terminal)
    assert b"[####################] 12 of 12 frames" in os.read(screen, 4096)
    os.close(screen)


def test_progress_in_a_notebook_is_one_display(ai, monkeypatch):
    shown = []

    def display(content, raw, display_id):
        shown.append(content)
        return types.SimpleNamespace(update=lambda content, raw: shown.__setitem__(0, content))

    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=display))
    ai.integrate(FRAMES, progress=True)
    (content,) = shown
    assert '<progress value="12" max="12">' in content["text/html"]
