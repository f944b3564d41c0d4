"""Frames that are on the GPU already, against the same from host memory. Needs CuPy.

A stack of uncompressed `powder` frames goes through `Integrator.integrate`, warm, and the rows end
in an array on the card. The best of a few calls counts, and each result is checked.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import harness

# isort: split
import h5py
import numpy as np

import ringsum

DISTINCT_FRAMES = 8


def rate(ai: ringsum.Integrator, frames: Any, out: Any, expected: np.ndarray, turns: int) -> float:
    seconds = []
    for _ in range(1 + turns):
        out.fill(-1)
        out.device.synchronize()
        start = time.perf_counter()
        ai.integrate(frames, out=out)
        seconds.append(time.perf_counter() - start)
        rows = np.resize(expected, out.shape)
        np.testing.assert_allclose(out.get(), rows, rtol=1e-5, atol=1e-6)
    return len(out) / min(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=256, help="36 MB each, as float64")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    try:
        import cupy
    except ImportError:
        print("Not run: CuPy is not installed.")
        return
    with tempfile.TemporaryDirectory() as folder:
        stack, poni = harness.synthesise(Path(folder), "powder", DISTINCT_FRAMES)
        with h5py.File(stack) as file:
            distinct = file[harness.image_dataset(file)][()]
        ai = ringsum.Integrator(poni, device="cuda:0", progress=False)
    reference = ai.replace(device="cpu", kernel="reference")

    count = arguments.frames
    cases = [
        ("uint32", "u4", count, slice(None)),
        ("uint16", "u2", count, slice(None)),
        ("float32", "f4", count, slice(None)),
        ("float64", "f8", count, slice(None)),
        ("uint32, flipped", "u4", count, slice(None, None, -1)),
        ("uint32, one frame a call", "u4", 1, slice(None)),
    ]
    harness.print_head("Frames/s", "On the card", "From host memory", "Ratio")
    for title, dtype, length, lines in cases:
        typed, order = distinct.astype(dtype), np.arange(length) % DISTINCT_FRAMES
        expected = reference.integrate(typed[:length, lines]).intensity
        out = cupy.empty(ai.result_shape(length), "float32")
        turns = arguments.turns * (10 if length == 1 else 1)
        on_card = rate(ai, cupy.asarray(typed)[order][:, lines], out, expected, turns)
        on_host = rate(ai, typed[order][:, lines], out, expected, turns)
        harness.print_row(title, f"{on_card:,.0f}", f"{on_host:,.0f}", f"{on_card / on_host:.1f}x")
        cupy.get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    main()
