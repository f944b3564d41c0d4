"""An error bar is the scatter between exposures, and rejecting outliers keeps the ring."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import support

SHAPE = (48, 64)
RINGS = ["--no-solid-angle", "--unit", "r_mm", "--radial-range", 1, 2.6]
ONE_BIN = ["--bins", 1, "--split", "none", "--no-solid-angle"]


def integrate(folder, frames, *flags):
    np.save(folder / "frames.npy", frames)
    poni = support.write_poni(folder / "geometry.poni", frames.shape[1:])
    return support.integrate(folder / "result.h5", folder / "frames.npy", "--poni", poni, *flags)


def counts(mean, frames=400, dtype="u2", shape=SHAPE):
    return np.random.default_rng(1).poisson(mean, (frames, *shape)).astype(dtype)


def errors_over_scatter(found):
    return np.sqrt((found.errors**2).mean(axis=0)) / found.intensity.std(axis=0, ddof=1)


@pytest.mark.parametrize(
    ("errors", "split"), [("poisson", "full"), ("poisson", "none"), ("azimuthal", "bbox")]
)
def test_the_error_is_the_scatter_between_frames(errors, split, engine, tmp_path):
    flat = np.random.default_rng(2).uniform(0.5, 1.5, SHAPE)
    np.save(tmp_path / "flat.npy", flat)
    flags = ["--errors", errors, "--split", split, "--flat", tmp_path / "flat.npy", "--bins", 12]
    found = integrate(tmp_path, counts(30 * flat, 1000), flags, RINGS, engine)
    # 1000 frames fix a bin's scatter to 2.2 %, and the mean of 12 bins' to about 0.7 %.
    assert_allclose(errors_over_scatter(found), 1, atol=0.08)
    assert errors_over_scatter(found).mean() == pytest.approx(1, abs=0.025)
    assert found.intensity.mean() == pytest.approx(30, rel=1e-3)


# The engines' agreement on these is the conformance suite's business.
@pytest.mark.parametrize(
    ("mean", "flags"),
    [
        (0.04, "--errors poisson"),
        (0.5, "--errors poisson --split none"),
        (0.04, "--errors azimuthal"),
        (0.04, "--errors hybrid --sigma-clip 4"),
        (0.04, "--errors poisson --sigma-clip 4"),
        (0.02, "--errors poisson --sum 2"),
        (3000, "--errors poisson --percentile 50 50"),
        (3000, "--errors azimuthal --percentile 50 50"),
        (3000, "--errors poisson --percentile 20 20"),
        (3000, "--errors azimuthal --percentile 45 55"),
        (3000, "--errors hybrid --percentile 10 90"),
        (3000, "--errors azimuthal --percentile 0 60"),
    ],
)
def test_weak_frames_and_percentiles(mean, flags, tmp_path):
    found = integrate(tmp_path, counts(mean, 800), flags.split(), RINGS, "--bins", 6)
    assert errors_over_scatter(found).mean() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("errors", ["poisson", "azimuthal"])
@pytest.mark.parametrize("mean", [0.7, 1.7, 4.6, 20])
def test_a_median_of_few_counts_scatters_by_its_steps(mean, errors, tmp_path):
    flags = ["--errors", errors, "--percentile", 50, 50, "--bins", 6]
    found = integrate(tmp_path, counts(mean), flags, RINGS)
    assert errors_over_scatter(found).mean() == pytest.approx(1, abs=0.3)


def test_a_supplied_variance_gives_the_error_of_a_median(tmp_path):
    frames = np.random.default_rng(0).normal(0, 0.01, (800, *SHAPE)).astype("f4")
    np.save(tmp_path / "variance.npy", np.full(SHAPE, 1e-4))
    flags = ["--variance", tmp_path / "variance.npy", "--percentile", 50, 50, "--bins", 6]
    found = integrate(tmp_path, frames, flags, RINGS)
    assert errors_over_scatter(found).mean() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("errors", ["poisson", "azimuthal"])
def test_spots_do_not_widen_the_error_of_a_median(errors, tmp_path):
    frames = counts(3000, 800, "u4")
    frames[:, ::7, ::9] = 10**6
    flags = ["--errors", errors, "--percentile", 50, 50, "--bins", 6]
    found = integrate(tmp_path, frames, flags, RINGS)
    assert errors_over_scatter(found).mean() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("flat", [[1, 1], [1, 0.2], [1, 1, 1]])
def test_the_azimuthal_error_of_a_few_pixels_is_unbiased(flat, tmp_path):
    np.save(tmp_path / "flat.npy", [flat])
    frames = (np.random.default_rng(0).normal(50, 2, (4000, 1, len(flat))) * flat).astype("f4")
    flags = ["--errors", "azimuthal", "--flat", tmp_path / "flat.npy"]
    found = integrate(tmp_path, frames, flags, ONE_BIN)
    assert errors_over_scatter(found).item() == pytest.approx(1, abs=0.05)


def test_no_bin_claims_to_be_exact(engine, tmp_path):
    frames = np.full((2, 2, 2), 65535, "u2")
    frames[0, 0, 0], frames[1] = 50, 0
    spread = integrate(tmp_path, frames, ONE_BIN, "--errors", "azimuthal", engine)
    assert_allclose(spread.intensity[:, 0], [50, 0])
    assert_allclose(spread.errors[:, 0], [np.nan, 1 / 4])
    poisson = integrate(tmp_path, frames, ONE_BIN, "--errors", "poisson", engine)
    assert_allclose(poisson.errors[:, 0], [np.sqrt(50), 1 / 4], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["u2", "i8", "f4"])
@pytest.mark.parametrize("errors", ["none", "poisson", "azimuthal", "hybrid"])
def test_clipping_keeps_the_photons_of_a_weak_frame(errors, dtype, tmp_path):
    frames = counts(0.04, 3, dtype)
    wanted = frames.mean(axis=(1, 2))
    frames[:, 5, 5] = 500
    found = integrate(tmp_path, frames, ONE_BIN, "--sigma-clip", 3, "--errors", errors)
    assert_allclose(found.intensity[:, 0], wanted, rtol=0.01)


def test_clipping_has_no_floor_for_values_that_are_not_counts(tmp_path):
    frames = np.random.default_rng(0).uniform(0.009, 0.011, (1, *SHAPE)).astype("f4")
    frames[0, 5, :20] = 0.5
    found = integrate(tmp_path, frames, ONE_BIN, "--sigma-clip", 3)
    assert found.intensity.item() == pytest.approx(0.01, rel=0.01)


@pytest.mark.parametrize(
    ("outliers", "share"), [([10**7], 0.001), ([15_000], 0.05), ([0], 0.2), ([0, 10**6], 0.01)]
)
def test_poisson_clipping_rejects_outliers_that_drag_the_mean(outliers, share, engine, tmp_path):
    frames, random = counts(10_000, 2, "u4"), np.random.default_rng(3)
    for value in outliers:
        frames[random.random(frames.shape) < share] = value
    found = integrate(tmp_path, frames, ONE_BIN, "--sigma-clip", 4, "--errors", "poisson", engine)
    assert_allclose(found.intensity, 10_000, atol=8)  # four times the error
    assert_allclose(found.errors, 100 / np.sqrt(frames[0].size * (1 - share)), rtol=0.02)
