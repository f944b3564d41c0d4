"""Rows that are too long for one thread: cut into pieces, or added up to an image by many."""

import warnings

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
import support
from support import BAD_MONITOR, DAMAGED, SATURATED

SHAPE = (48, 64)
ROW = 70
# A threshold that rejects nothing, but makes each row go through its summed image.
FROM_THE_IMAGE = ["--sigma-clip", 1e9, "--device", "cpu", "--kernel", "reference"]


@pytest.fixture(scope="module")
def poni(tmp_path_factory):
    return support.write_poni(tmp_path_factory.mktemp("sums") / "geometry.poni", SHAPE)


@pytest.fixture(scope="module")
def hard_rows(poni):
    """The flags for rows that each have a difficulty of their own, and the right result."""
    frames = support.random_frames(4 * ROW + 5, SHAPE, "int32", mean=0.3)
    frames[:, 20] = -7
    # Row 0 has flagged frames, and a module that drops out.
    frames[25:60, :10] = -7
    # Row 1 has pixels that are negative for a while, but not in the sum.
    frames[ROW : ROW + 30, 30:] -= 2
    frames[ROW + 30 : 2 * ROW, 30:] += 3
    # Row 2 is dark, so its errors are the floor, and no piece of it has all of a bin's pixels.
    frames[2 * ROW : 3 * ROW] = 0
    frames[2 * ROW : 2 * ROW + 42, ::2] = -7
    frames[2 * ROW + 42 : 3 * ROW, 1::2] = -7
    # Row 3 is dark too, but its pieces agree.
    frames[3 * ROW : 4 * ROW, :20] = 0
    monitor = np.random.default_rng(1).uniform(1, 3, len(frames))
    monitor[10:32] = 0
    stack = support.write_stack(poni.parent / "frames.h5", frames)
    with h5py.File(stack, "a") as file:
        file["entry/measurement/i0"] = monitor
        data = file["entry/data/data"].id
        data.write_direct_chunk((50, 0, 0), data.read_direct_chunk((50, 0, 0))[1][:-90])
    np.save(poni.parent / "dark.npy", np.full(SHAPE, 0.01, "f4"))
    flags = [stack, "--poni", poni, "--sum", ROW, "--monitor", "i0", "--skip-flagged"]
    flags += ["--bins", 20, "--azimuthal-bins", 6, "--with-1d", "--errors", "poisson"]
    flags += ["--dummy", -7, "--dark", poni.parent / "dark.npy", "--threads", 3]
    return flags, support.integrate(poni.parent / "right.h5", flags, FROM_THE_IMAGE, status=3)


def test_pieces_add_up_to_the_result_of_the_summed_image(engine, hard_rows, tmp_path):
    flags, right = hard_rows
    found = support.integrate(tmp_path / "out.h5", flags, engine, status=3)
    assert found.status[[9, 10, 31, 32, 50]].tolist() == [0, BAD_MONITOR, BAD_MONITOR, 0, DAMAGED]
    assert np.isfinite(right.pattern_errors).all()
    for name in ("status", "invalid_pixels", "overloads"):
        assert_array_equal(getattr(found, name), getattr(right, name))
    for name in ("intensity", "errors", "pattern", "pattern_errors"):
        assert_allclose(getattr(found, name), getattr(right, name), rtol=2e-6, err_msg=name)


def test_a_saturated_frame_spoils_its_long_row_or_is_left_out(engine, poni, tmp_path):
    frames = support.random_frames(2 * 40, SHAPE)
    rows, columns = np.indices(SHAPE) + 0.5
    ring = abs(np.hypot(rows - 0.43 * SHAPE[0], columns - 0.56 * SHAPE[1]) - 15) < 1.5
    spoilt = [*range(13, 26), 30]  # all of one piece, and one frame of the next
    frames[spoilt] = np.where(ring, 5000, frames[spoilt])
    stack = support.write_stack(tmp_path / "frames.h5", frames)
    with h5py.File(stack, "a") as file:
        file["entry/instrument/detector/saturation_value"] = 1000
    sums = np.array([np.delete(frames[:40], spoilt, 0).sum(0), frames[40:].sum(0)], "u4")
    right = ringsum.Integrator(poni, bins=20, errors="poisson", device="cpu").integrate(sums)
    flags = [stack, "--poni", poni, "--bins", 20, "--errors", "poisson", "--sum", 40, *engine]
    for more, first in (([], 1), (["--skip-flagged"], 0)):
        found = support.integrate(tmp_path / f"{first}.h5", flags, more, status=3)
        assert np.flatnonzero(found.status == SATURATED).tolist() == spoilt
        assert_array_equal(found.overloads, (frames > 1000).sum(axis=(1, 2)))
        assert np.isnan(found.intensity[:first]).all()
        assert_allclose(found.intensity[first:], right.intensity[first:], rtol=2e-6)
        assert_allclose(found.errors[first:], right.sigma[first:], rtol=2e-6)


@pytest.mark.parametrize("errors", ["poisson", "azimuthal"])
def test_without_a_monitor_it_is_the_plain_sum_of_the_frames_that_are_left(poni, errors):
    frames = list(support.random_frames(2 * ROW, SHAPE))
    right = [sum(frames[:ROW]), sum(frames[ROW : ROW + 3] + frames[ROW + 40 :])]
    frames[ROW + 3 : ROW + 40] = [None] * 37
    ai = ringsum.Integrator(poni, bins=30, errors=errors, device="cpu", threads=8, normalization=2)
    wanted = ai.integrate(np.array(right))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ringsum.FrameWarning)
        skipped = ai.integrate(frames, sum=ROW, skip_flagged=True)
        blanked = ai.integrate(frames, sum=ROW)
    assert_allclose(skipped.intensity, wanted.intensity, rtol=1e-6)
    assert_allclose(skipped.sigma, wanted.sigma, rtol=1e-6)
    assert_array_equal(blanked.intensity[0], skipped.intensity[0])
    assert np.isnan(blanked.intensity[1]).all()


@pytest.mark.parametrize("errors", ["none", "poisson", "azimuthal"])
def test_no_bit_depends_on_the_threads_or_on_the_other_rows(poni, errors):
    random = np.random.default_rng(2)
    # Large terms that cancel, so that another order of addition would show in float32.
    frames = random.normal(0, 1, (3 * 150, *SHAPE)).astype("f4")
    frames[random.random(frames.shape) < 0.01] = np.nan
    frames[::50], frames[20::50] = 1e14, -1e14
    monitor = random.uniform(1, 3, len(frames))

    def rows(threads, **call):
        ai = ringsum.Integrator(poni, bins=30, errors=errors, device="cpu", threads=threads)
        found = ai.integrate(frames, sum=150, monitor=monitor, **call)
        return found.intensity

    alone = rows(1)
    assert np.isfinite(alone).all()
    for threads in (2, 7):
        assert rows(threads).tobytes() == alone.tobytes()
    assert rows(5, frames=slice(150, None)).tobytes() == alone[1:].tobytes()


def test_uneven_rows_may_be_far_longer_than_their_neighbours(poni, tmp_path):
    lengths = [1, 3, 200, 1, 1, 17, 16, 90, 2]
    frames = support.random_frames(sum(lengths), SHAPE)
    stack = support.write_stack(tmp_path / "frames.h5", frames)
    with h5py.File(stack, "a") as file:
        file["entry/measurement/step"] = np.repeat(np.arange(len(lengths)), lengths)
    ai = ringsum.Integrator(poni, bins=30, errors="poisson", device="cpu", threads=4)
    found = ai.integrate_files(stack, sum="step:1")
    right = ai.integrate(np.add.reduceat(frames, np.cumsum([0, *lengths[:-1]]), dtype="u4"))
    assert_allclose(found.intensity, right.intensity, rtol=1e-6)
    assert_allclose(found.sigma, right.sigma, rtol=1e-6)


@pytest.mark.parametrize("errors", ["poisson", "azimuthal"])
def test_long_rows_are_shared_while_their_files_arrive(poni, tmp_path, errors):
    frames = support.random_frames(3 * 40, SHAPE)
    ai = ringsum.Integrator(poni, bins=30, errors=errors, device="cpu", threads=3)
    (tmp_path / "raw").mkdir()

    def add_row(row):
        for number in range(40 * row, 40 * (row + 1)):
            np.save(tmp_path / "raw" / f"frame_{number:03}.npy", frames[number])

    add_row(0)
    blocks = []
    with ai.live(tmp_path / "raw", output=tmp_path / "out.h5", sum=40) as live:
        for block in live:
            blocks.append(block)
            if len(blocks) < 3:
                add_row(len(blocks))
            else:
                live.stop()
    found = np.concatenate([block.sigma for block in blocks])
    assert_array_equal(found, ai.integrate(frames, sum=40).sigma)
