"""`ringsum image`: statistics of each pixel, hot pixels, and what it may replace."""

import os
import warnings

import fabio
import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
import support

SHAPE = (91, 103)
NUMPY = {"mean": np.nanmean, "max": np.nanmax, "sum": np.nansum, "std": np.nanstd}


def wanted(stat, values):
    with warnings.catch_warnings(action="ignore"):
        return np.where(np.isnan(values).all(0), np.nan, NUMPY[stat](values, 0))


def flagged_frames(count=37):
    """Frames with a gap and stray flags, and their values with NaN for those."""
    frames = support.random_frames(count, SHAPE)
    frames[:, 3, 5] = 2**31 + np.arange(count)  # a float32 would round these
    frames[:, 40:43] = frames[::3, 7, 9] = frames[1:, 90, 102] = 2**32 - 1
    return frames, np.where(frames == 2**32 - 1, np.nan, frames)


def damage(stack, frame):
    """So that only the frame's last blocks are bad."""
    with h5py.File(stack, "a") as file:
        data = file["entry/data/data"].id
        chunk = data.read_direct_chunk((frame, 0, 0))[1]
        data.write_direct_chunk((frame, 0, 0), chunk[: len(chunk) * 3 // 4])


@pytest.mark.parametrize("stat", NUMPY)
def test_each_pixel_is_reduced_over_the_frames_in_which_it_is_valid(stat, tmp_path):
    frames, values = flagged_frames()
    stack = support.write_stack(tmp_path / "frames.h5", frames)
    support.run("image", stack, "--stat", stat, "-o", tmp_path / "out.npy")
    found = np.load(tmp_path / "out.npy")
    assert_allclose(found, wanted(stat, values), rtol=1e-7 if stat == "std" else 0)
    assert_array_equal(ringsum.image(frames, stat, output=tmp_path / "out.tif"), found)
    assert_array_equal(fabio.open(tmp_path / "out.tif").data, found.astype("f4"))


def test_the_options_choose_frames_and_pixels(tmp_path):
    frames = support.random_frames(9, SHAPE, "uint16")
    frames[4, 0, 0] = 65535
    stack = support.write_stack(tmp_path / "frames.h5", frames)
    with h5py.File(stack, "a") as file:
        file["entry/instrument/detector/pixel_mask"] = np.eye(*SHAPE, 1, dtype="u4")
    values = np.where(np.eye(*SHAPE, 1), np.nan, frames)
    taken = values[1::3]
    taken = np.where((taken < 15) | (taken > 24) | (taken == 20), np.nan, taken)
    found = ringsum.image(stack, frames=slice(1, None, 3), valid_range=(15, 24), dummy=20)
    assert_array_equal(found, wanted("mean", taken))
    assert_array_equal(ringsum.image(stack, "max", overloads="keep"), values.max(0))
    done = support.run("image", stack, "--stat", "max", "--no-file-mask", "-o", tmp_path / "m.npy")
    assert "overloads are left out, 1 in all" in done.stderr
    assert_array_equal(np.load(tmp_path / "m.npy"), np.where(frames == 65535, 0, frames).max(0))


def test_flagged_frames_are_named_and_left_out_whole(tmp_path):
    frames, values = flagged_frames()
    stack = support.write_stack(tmp_path / "frames.h5", frames)
    damage(stack, 20)
    right = wanted("mean", np.delete(values, 20, 0))
    done = support.run("image", stack, "-o", tmp_path / "out.npy", "--threads", 3, status=3)
    assert "frame 20 (index 20 of" in done.stderr and "36 of 37 frames" in done.stderr
    assert_array_equal(np.load(tmp_path / "out.npy"), right)
    with pytest.warns(ringsum.FrameWarning, match="1 of 37 frames were left out: frame 20"):
        assert_array_equal(ringsum.image([*frames[:20], None, *frames[21:]]), right)


def test_a_dark_is_the_mean_image(tmp_path):
    frames = support.random_frames(20, SHAPE)
    stack = support.write_stack(tmp_path / "frames.h5", frames)
    poni = support.write_poni(tmp_path / "geometry.poni", SHAPE)
    mean = ringsum.image(stack).astype("f4")
    pattern = ringsum.Integrator(poni, bins=20, dark=stack).integrate(mean).intensity
    assert_allclose(pattern, 0, atol=1e-5)


@pytest.mark.parametrize("level", [0.02, 100])
def test_hot_pixels_stand_above_their_ring_in_most_frames(level, tmp_path):
    rows, columns = np.indices(SHAPE) + 0.5
    radius = np.hypot(rows - 0.43 * SHAPE[0], columns - 0.56 * SHAPE[1])
    rings = level * (1 + 20 * np.exp(-(((radius - 30) / 4) ** 2)))
    frames = np.random.default_rng(0).poisson(rings, (5, *SHAPE)).astype("u2")
    frames[:, 20, 57] += 300  # dimmer than the bright ring
    frames[:3, 70, 30] = 5000
    frames[:2, 60, 80] = 5000  # a passing spot
    frames[:, 39, 10] = 65535
    frames[:2, 50, 40], frames[2:4, 50, 40] = 5000, 7777  # in two of the three frames that count
    right = np.zeros(SHAPE, bool)
    right[[20, 70, 39, 50], [57, 30, 10, 40]] = True
    stack = support.write_stack(tmp_path / "frames.h5", frames)
    poni = support.write_poni(tmp_path / "geometry.poni", SHAPE)
    support.run(
        "image", stack, ["--hot", "5", "--dummy", "7777", "--poni"], poni, "-o", tmp_path / "h.tif"
    )
    assert_array_equal(fabio.open(tmp_path / "h.tif").data, right)
    flipped = ringsum.image(frames[:, ::-1], hot=5, poni=poni, dummy=7777, flip_rows=True)
    assert flipped.dtype == bool
    assert_array_equal(flipped, right)


def test_it_replaces_a_file_only_when_told_and_only_its_own(tmp_path):
    frame, notes = tmp_path / "frame.npy", tmp_path / "notes.npy"
    np.save(frame, np.full(SHAPE, 3, "u2"))
    notes.write_text("mine")
    (tmp_path / "link.npy").symlink_to(frame)
    before = frame.read_bytes()
    for output in (frame, tmp_path / "link.npy"):
        done = support.run("image", tmp_path / "fr*.npy", "-o", output, "--overwrite", status=2)
        assert "also an input" in done.stderr or "will not replace" in done.stderr
    assert "--overwrite" in support.run("image", frame, "-o", notes, status=2).stderr
    assert (
        "not an image" in support.run("image", frame, "-o", notes, "--overwrite", status=2).stderr
    )
    assert frame.read_bytes() == before and notes.read_text() == "mine"
    notes.unlink()
    for _ in range(2):
        support.run("image", frame, "-o", notes, "--overwrite")
    assert_array_equal(np.load(notes), np.full(SHAPE, 3))
    assert_array_equal(ringsum.image(notes), np.full(SHAPE, 3))
    np.load(notes, mmap_mode="r+")[0, 0] = 9  # a pixel that is set by hand
    support.run("image", frame, "-o", notes, "--overwrite", status=2)
    assert np.load(notes)[0, 0] == 9
    assert sorted(os.listdir(tmp_path)) == ["frame.npy", "link.npy", "notes.npy"]


def test_a_call_that_is_stopped_writes_nothing(tmp_path):
    def stop(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ringsum.image(
            support.random_frames(200), output=tmp_path / "a.tif", progress=stop, threads=1
        )
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "keywords, complaint",
    [
        ({"stat": "median"}, "mean, max, sum or std"),
        ({"stat": "max", "hot": 5}, "choose"),
        ({"hot": 0}, "above 0"),
        ({"dark": np.ones((48, 64))}, "needs"),
        ({"sum": 2}, "does not apply"),
        ({"output": "mean.h5"}, r"\.tif or \.npy"),
    ],
)
def test_what_would_be_ignored_is_refused(keywords, complaint):
    with pytest.raises(ringsum.InputError, match=complaint):
        ringsum.image(support.random_frames(2), **keywords)
