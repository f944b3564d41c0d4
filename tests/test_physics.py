"""What the numbers must be, whatever pyFAI says."""

import itertools
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import support

LAB6_EDGE = 4.1568  # ångströms


def lab6_peaks(low, high):
    """q in 1/Å. The lattice is primitive cubic, so every sum of three squares reflects."""
    squares = {h * h + k * k + m * m for h, k, m in itertools.product(range(8), repeat=3)}
    peaks = 2 * np.pi / LAB6_EDGE * np.sqrt(sorted(squares - {0}))
    return peaks[(low < peaks) & (peaks < high)]


def centre_of_peak(q, intensity, near, reach=0.03):
    """The centroid of what rises above half of the highest point within `reach`."""
    window = (abs(q - near) < reach) & np.isfinite(intensity)
    above = intensity[window] - np.median(intensity[window])
    return np.average(q[window], weights=np.maximum(above - above.max() / 2, 0))


@pytest.mark.parametrize(
    ("name", "peaks"),
    [
        ("lab6-pilatus100k", 5),
        ("lab6-pilatus300kw-tilt87", 1),
        ("lab6-pilatus300kw-tth", 1),
        ("lab6-normal-0042-eiger2", 8),
        ("lab6-tilt5comb-0047-eiger2", 8),
    ],
)
def test_lab6_peaks_fall_where_the_lattice_puts_them(name, peaks, corpus, tmp_path):
    (pair,) = (p for p in json.loads((corpus / "pairs.json").read_text()) if p["name"] == name)
    flags = ["--poni", corpus / pair["poni"], "--unit", "q_A^-1", "--bins", 3000]
    flags += ["--percentile", 50, 50]  # one coarse grain outshines its whole ring
    flags += ["--mask", corpus / pair["mask"]] if pair["mask"] else []
    found = support.integrate(tmp_path / "lab6.h5", corpus / pair["image"], flags)
    wanted = lab6_peaks(found.radial[0] + 0.03, found.radial[-1] - 0.03)
    centres = [centre_of_peak(found.radial, found.intensity[0], peak) for peak in wanted]
    assert len(wanted) >= peaks
    assert_allclose(centres, wanted, rtol=3e-4)  # about half a pixel


def integrate(folder, frames, *flags, **geometry):
    stack = support.write_stack(folder / "frames.h5", frames)
    poni = support.write_poni(folder / "geometry.poni", frames.shape[1:], **geometry)
    return support.integrate(folder / "result.h5", stack, "--poni", poni, *flags)


ONE_BIN = ["--bins", 1, "--split", "none", "--no-solid-angle"]
ROUNDING = 2.4e-7  # two float32 steps: the result's, and that of the short runs added in float32


@pytest.mark.parametrize("dtype", ["uint32", "float32"])
def test_a_bin_of_a_million_pixels(dtype, engine, tmp_path):
    """Equal values are the hardest: a float32 sum would round each of them the same way."""
    shape, random = (1024, 1024), np.random.default_rng(2)
    levels = [1.1, 201.7, 60_001.3, 1_000_003.3, 16_000_001]
    frames = [np.full(shape, level) for level in levels] + [random.uniform(1, 1e6, shape)]
    frames = np.array(frames).astype(dtype)
    found = integrate(tmp_path, frames, ONE_BIN, "--errors", "poisson", engine)
    sums = frames.sum(axis=(1, 2), dtype=float)
    assert_allclose(found.intensity[:, 0], sums / 2**20, rtol=ROUNDING)
    assert_allclose(found.errors[:, 0], np.sqrt(sums) / 2**20, rtol=ROUNDING)


def test_a_small_spread_over_a_large_mean(engine, tmp_path):
    noise = np.random.default_rng(3).integers(-2, 3, (3, 1024, 1024))
    frames = (noise + np.reshape([60_000, 1_000_000, 16_000_000], (3, 1, 1))).astype("u4")
    found = integrate(tmp_path, frames, ONE_BIN, "--errors", "azimuthal", engine)
    assert_allclose(found.intensity[:, 0], frames.mean(axis=(1, 2)), rtol=ROUNDING)
    assert_allclose(found.errors[:, 0], noise.std(axis=(1, 2), ddof=1) / 1024, rtol=ROUNDING)


def test_a_small_signal_over_a_large_dark(engine, tmp_path):
    random = np.random.default_rng(4)
    dark = random.normal(10_000, 100, (256, 256)).round()
    np.save(tmp_path / "dark.npy", dark)
    signal = random.poisson(10, (3, 256, 256))
    flags = ["--bins", 20, "--split", "bbox"]
    (other := tmp_path / "signal").mkdir()
    wanted = integrate(other, signal.astype("u2"), flags, "--kernel", "reference")
    flags += ["--dark", tmp_path / "dark.npy"]
    found = integrate(tmp_path, (dark + signal).astype("u2"), flags, engine)
    assert_allclose(found.intensity, wanted.intensity, rtol=ROUNDING)
