"""--skip-flagged leaves frames out of a row, and --valid-range leaves pixels out of a frame."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
import support
from support import BAD_MONITOR, DAMAGED, MISSING, SATURATED

SHAPE = (96, 128)


@pytest.fixture
def poni(tmp_path):
    return support.write_poni(tmp_path / "geometry.poni", SHAPE)


def test_a_row_is_that_of_its_good_frames_alone(engine, poni, tmp_path):
    frames = support.random_frames(13, SHAPE, "uint16")
    rows, columns = np.indices(SHAPE) + 0.5
    frames[5, abs(np.hypot(rows - 0.43 * SHAPE[0], columns - 0.56 * SHAPE[1]) - 30) < 2] = 65535
    monitor = np.linspace(1, 3, 13)
    monitor[[3, 6, 7, 8]] = 0
    stack = support.write_stack(tmp_path / "frames.h5", frames)
    with h5py.File(stack, "a") as file:
        file["entry/measurement/i0"] = monitor
        data = file["entry/data/data"].id
        data.write_direct_chunk((1, 0, 0), data.read_direct_chunk((1, 0, 0))[1][:-900])
    flags = [
        "--bins",
        "30",
        "--sum",
        "3",
        "--skip-flagged",
        "--monitor",
        "i0",
        "--errors",
        "poisson",
    ]
    found = support.integrate(tmp_path / "out.h5", stack, "--poni", poni, flags, engine, status=3)
    assert_array_equal(found.status[:9], [0, DAMAGED, 0, BAD_MONITOR, 0, SATURATED, 3, 3, 3])
    assert np.isnan(found.intensity[2]).all()
    ai = ringsum.Integrator(poni, bins=30, errors="poisson", device="cpu")
    for row, kept in {0: [0, 2], 1: [4], 3: [9, 10, 11], 4: [12]}.items():
        right = ai.integrate(frames[kept].sum(0), normalization=monitor[kept].sum())
        assert_allclose(found.intensity[row], right.intensity, rtol=1e-6)
        assert_allclose(found.errors[row], right.sigma, rtol=1e-6)


def test_without_a_monitor_it_is_their_plain_sum(poni):
    frames = list(support.random_frames(4, SHAPE))
    ai = ringsum.Integrator(poni, bins=30, device="cpu", normalization=2)
    with pytest.warns(ringsum.FrameWarning):
        found = ai.integrate([frames[0], None, *frames[2:]], sum=4, skip_flagged=True)
    assert_array_equal(found.status, [0, MISSING, 0, 0])
    assert_array_equal(found.intensity, ai.integrate([frames[0], *frames[2:]], sum=3).intensity)


def test_pixels_outside_the_valid_range_are_invalid(engine, poni, tmp_path):
    frames = support.random_frames(3, SHAPE, "uint16")
    frames[1, :40] = 65535  # no longer overloads
    stack = support.write_stack(tmp_path / "frames.h5", frames)
    np.save(tmp_path / "flat.npy", np.full(SHAPE, 2.0))  # which the range does not judge
    flags = "--bins", 30, "--valid-range", 15, 24, "--flat", tmp_path / "flat.npy"
    found = support.integrate(tmp_path / "out.h5", stack, "--poni", poni, flags, engine)
    outside = (frames < 15) | (frames > 24)
    right = ringsum.Integrator(poni, bins=30).integrate(np.where(outside, np.nan, frames / 2))
    assert_allclose(found.intensity, right.intensity, rtol=1e-6)
    assert_array_equal(found.invalid_pixels, outside.sum((1, 2)))


@pytest.mark.parametrize("dtype", ["f4", "f8", "u8", ">i4"])
@pytest.mark.parametrize("masked", [False, True])
def test_the_range_holds_for_frames_that_are_converted(dtype, masked, poni):
    frame = support.random_frames(1, SHAPE)[0]
    given = np.ma.array(frame.astype(dtype), mask=frame == 20) if masked else frame.astype(dtype)
    found = ringsum.Integrator(poni, bins=30, valid_range=(15, 24)).integrate(given)
    assert found.invalid_pixels == np.count_nonzero(
        (frame < 15) | (frame > 24) | masked & (frame == 20)
    )
