"""A ring that saturates never reads as background, and a few overloads stop nothing."""

import json

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import support
from support import INTEGRATED, SATURATED

SHAPE = (200, 240)
LIMIT = 5000


def radius():
    rows, columns = np.indices(SHAPE) + 0.5
    return np.hypot(rows - 0.43 * SHAPE[0], columns - 0.56 * SHAPE[1])


def ring(width):
    return abs(radius() - 60) < width / 2


def background(count, dtype="u4"):
    return np.full((count, *SHAPE), 50, dtype)


def integrate(folder, frames, *flags, limit=LIMIT, status=0, **storage):
    stack = folder / "frames.h5"
    stack.unlink(missing_ok=True)
    support.write_stack(stack, frames, **storage)
    if limit is not None:
        with h5py.File(stack, "a") as file:
            file["entry/instrument/detector/saturation_value"] = limit
    poni = support.write_poni(folder / "geometry.poni", SHAPE)
    bins = [] if "--bins" in str(flags) else ["--bins", 100]
    arguments = stack, "--poni", poni, "--no-solid-angle", bins, *flags
    return support.integrate(folder / "result.h5", *arguments, status=status)


@pytest.mark.parametrize(
    "flags", ["", "--errors azimuthal", "--azimuthal-bins 12 --with-1d", "--split none"]
)
def test_only_the_frames_with_a_saturated_ring_are_flagged(flags, engine, tmp_path):
    """The wide ring has more overloads than engines list."""
    frames = background(5)
    frames[1, ring(2)] = frames[3, ring(14)] = LIMIT + 1
    frames[2, ::13, ::17] = 10**6
    frames[4, ring(2)] = LIMIT
    found = integrate(tmp_path, frames, flags.split(), engine, status=3)
    assert_array_equal(found.status, [INTEGRATED, SATURATED, INTEGRATED, SATURATED, INTEGRATED])
    assert_array_equal(found.overloads, (frames > LIMIT).sum(axis=(1, 2)))
    assert np.isnan(found.intensity[[1, 3]]).all()
    assert np.nanmax(found.intensity[2]) == pytest.approx(50)
    assert np.nanmax(found.intensity[4]) > LIMIT / 2


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_ring_that_fills_the_counter_is_flagged_though_no_limit_is_stated(dtype, tmp_path):
    frames = background(2, dtype)
    frames[1, ring(3)] = np.iinfo(dtype).max
    found = integrate(tmp_path, frames, limit=None, status=3, chunks=None)
    assert_array_equal(found.status, [INTEGRATED, SATURATED])


def test_a_saturated_frame_spoils_its_sum(engine, tmp_path):
    frames = background(4)
    frames[3, ring(2)] = LIMIT + 1
    found = integrate(tmp_path, frames, "--sum", 2, engine, status=3)
    assert_allclose(found.intensity[:, 50], [100, np.nan], rtol=1e-6)


@pytest.mark.parametrize("flags", ["", "--radial-range 0 20"])
@pytest.mark.parametrize("rows", [3, 40])
def test_unmasked_gaps_are_no_saturation(rows, flags, engine, tmp_path):
    """They cross the beam, and so take most of the inner rings."""
    frames = background(20, "u2")
    frames[:, 85 : 85 + rows] = frames[:, :, 130:140] = 65535
    frames[19, ring(3)] = 65535
    found = integrate(tmp_path, frames, flags.split(), engine, limit=None, status=3)
    assert_array_equal(found.status, [INTEGRATED] * 19 + [SATURATED])
    assert_allclose(found.intensity[np.isfinite(found.intensity)], 50, rtol=1e-6)


def test_the_marks_of_bad_pixels_are_no_overloads(tmp_path):
    frames = background(2)
    frames[0, 80:95] = frames[0, ::7, ::9] = 2**32 - 1
    frames[1, ring(3)] = 2**32 - 2
    found = integrate(tmp_path, frames)
    assert_array_equal(found.overloads, 0)
    assert_array_equal(found.invalid_pixels, (frames > LIMIT).sum(axis=(1, 2)))


def test_a_ring_that_an_eiger_marks_as_invalid_is_flagged(tmp_path):
    frames = background(5)
    frames[:, 80:95] = frames[4, ring(3)] = 2**32 - 1
    found = integrate(tmp_path, frames, status=3)
    assert_array_equal(found.status, [INTEGRATED] * 4 + [SATURATED])


@pytest.mark.parametrize("flags", ["--bins 1", "--bins 8", "--bins 20000 --split none"])
def test_the_binning_does_not_hide_a_ring(flags, tmp_path):
    frames = background(3, "u2")
    frames[0, ring(1.5)] = frames[1, ring(2) & (np.indices(SHAPE)[0] < 40)] = 65535
    frames[2, 20:30, 40:50] = frames[2, 100:160, 200] = 65535
    found = integrate(tmp_path, frames, flags.split(), limit=None, status=3)
    assert_array_equal(found.status, [SATURATED, SATURATED, INTEGRATED])


@pytest.mark.parametrize("dtype", ["u2", "u4"])
def test_wide_saturation_is_no_gap(dtype, tmp_path):
    frames = background(2, dtype)
    frames[0] = frames[1, radius() < 140] = 65535
    assert_array_equal(integrate(tmp_path, frames, status=3).status, SATURATED)


def test_a_dead_chip_is_no_saturation(tmp_path):
    frames = background(1, "u2")
    frames[0, 130:, :80] = 65535
    assert integrate(tmp_path, frames).overloads == 70 * 80


def test_as_many_harmless_overloads_do_not_excuse_a_ring(tmp_path):
    frames = background(2, "u2")
    frames[0].reshape(-1)[::7][: ring(14).sum()] = frames[1, ring(14)] = 65535
    found = integrate(tmp_path, frames, "--threads", 1, "--bins", 10, limit=None, status=3)
    assert_array_equal(found.status, [INTEGRATED, SATURATED])


def test_each_way_through_that_the_message_names(engine, tmp_path):
    frames = background(1)
    frames[0, ring(6)] = 9000
    integrate(tmp_path, frames, engine, "--report", tmp_path / "report.json", status=3)
    (failure,) = json.loads((tmp_path / "report.json").read_text())["failures"]
    assert failure["status"] == "saturated" and "--overloads keep" in failure["cause"]

    kept = integrate(tmp_path, frames, engine, "--overloads", "keep")
    assert np.nanmax(kept.intensity) == pytest.approx(9000)
    skipped = integrate(tmp_path, frames, engine, "--overloads", "skip")
    assert np.nanmax(skipped.intensity) == pytest.approx(50)
    assert skipped.overloads.item() == ring(6).sum()
    np.save(tmp_path / "mask.npy", ring(6))
    assert integrate(tmp_path, frames, engine, "--mask", tmp_path / "mask.npy").overloads == 0


def test_counts_beyond_the_stated_bit_depth_are_overloads(tmp_path):
    frames = background(1)
    frames[0, ring(6)], frames[0, 0] = 70_000, 2**32 - 1
    stack = tmp_path / "summed.h5"
    support.write_stack(stack, frames)
    with h5py.File(stack, "a") as file:
        file["entry/instrument/detector/bit_depth_image"] = 16
    poni = support.write_poni(tmp_path / "geometry.poni", SHAPE)
    arguments = tmp_path / "result.h5", stack, "--poni", poni, "--no-solid-angle"
    assert support.integrate(*arguments, status=3).overloads == ring(6).sum()
    kept = support.integrate(*arguments, "--overloads", "keep")
    assert np.nanmax(kept.intensity) == pytest.approx(70_000)


def test_dead_pixels_in_every_frame_do_not_excuse_a_ring(engine, tmp_path):
    frames = background(4, "u2")
    frames[:, ::13, ::17] = frames[1, 7, 9] = frames[2, ring(3)] = 65535
    found = integrate(tmp_path, frames, engine, "--threads", 1, status=3)
    assert_array_equal(found.status, [INTEGRATED, INTEGRATED, SATURATED, INTEGRATED])
