"""Frames that trip up fast integrators, on every engine, against answers that need no oracle."""

import h5py
import hdf5plugin
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import support

SHAPE = (96, 100)
ROUNDING = 2.4e-7  # two float32 steps


def integrate(folder, frames, *flags, status=0, **storage):
    stack = folder / "frames.h5"
    if not stack.exists():
        support.write_stack(stack, frames, **storage)
    poni = support.write_poni(folder / "geometry.poni", frames.shape[1:])
    arguments = stack, "--poni", poni, "--no-solid-angle", *flags
    return support.integrate(folder / "result.h5", *arguments, status=status)


def ring_means(frames, bins):
    """The result of `--split none --unit r_mm` with support.write_poni's geometry."""
    rows, columns = frames.shape[1:]
    y, x = np.indices((rows, columns)) + 0.5
    radius = np.hypot(y - 0.43 * rows, x - 0.56 * columns).ravel()
    width = (radius.max() * (1 + 2**-23) - radius.min()) / bins
    ring = ((radius - radius.min()) / width).astype(int)
    return [np.bincount(ring, frame.ravel()) / np.bincount(ring) for frame in frames]


RINGS = ["--split", "none", "--unit", "r_mm", "--bins", 4]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32"])
def test_flat_frames_with_a_moving_invalid_pixel(dtype, engine, tmp_path):
    levels = 100 + np.arange(40)
    frames = np.full((40, *SHAPE), levels[:, None, None], dtype)
    places = np.linspace(0, frames[0].size - 1, 40).astype(int)
    frames.reshape(40, -1)[np.arange(40), places] = np.iinfo(dtype).max
    found = integrate(tmp_path, frames, "--bins", 60, engine)
    assert_allclose(found.intensity / levels[:, None], 1, rtol=1e-6)
    assert_array_equal(found.invalid_pixels, 1)


@pytest.mark.parametrize(
    ("dtype", "values"), [("uint32", [70_000, 2**31]), ("int32", [-1, -70_000, -(2**31), 2**30])]
)
def test_large_and_negative_counts(dtype, values, engine, tmp_path):
    """Each value fills one frame, and lies in one pixel of another."""
    frames = support.random_frames(2 * len(values), SHAPE, dtype)
    for index, value in enumerate(values):
        frames[2 * index] = frames[2 * index + 1, 70, 13 * index] = value
    found = integrate(tmp_path, frames, RINGS, engine)
    assert_allclose(found.intensity, ring_means(frames, 4), rtol=ROUNDING)


# Most leave a short last block, and pixels beyond the last whole group of 8.
@pytest.mark.parametrize(
    ("shape", "dtype", "block"),
    [
        ((9, 9), "uint8", 0),
        ((9, 9), "uint32", 8),
        ((33, 67), "uint16", 264),
        ((101, 103), "uint8", 1024),
        ((255, 253), "uint32", 4096),
        ((256, 256), "uint16", 65536),
    ],
)
def test_frame_and_block_sizes(shape, dtype, block, engine, tmp_path):
    frames = support.random_frames(3, shape, dtype)
    frames[:, -1, -1] = 200
    storage = {"chunks": (1, *shape), **hdf5plugin.Bitshuffle(nelems=block, cname="lz4")}
    found = integrate(tmp_path, frames, RINGS, engine, **storage)
    assert_allclose(found.intensity, ring_means(frames, 4), rtol=ROUNDING)


@pytest.mark.parametrize(("low", "high"), [(190, 270), (170, 190), (-10, 10)])
def test_ones_over_wrapping_ranges(low, high, engine, tmp_path):
    flags = ["--azimuth-range", low, high, "--azimuthal-bins", 4, "--with-1d", "--bins", 40]
    found = integrate(tmp_path, np.ones((1, *SHAPE), "u2"), flags, engine)
    assert np.isfinite(found.intensity[..., 2:20]).all()
    for values in found.intensity, found.pattern:
        assert_allclose(values[np.isfinite(values)], 1, rtol=1e-6)


def test_clipping_keeps_the_same_pixels_at_any_normalization(engine, tmp_path):
    frames = support.random_frames(2, SHAPE, mean=100)
    frames[:, ::7, ::5] += np.arange(20, dtype="u4") * 10  # some just inside, some just outside
    flags = ["--sigma-clip", 3, "--errors", "poisson", "--bins", 20, *engine]
    plain = integrate(tmp_path, frames, flags)
    scaled = integrate(tmp_path, frames, flags, "--normalization", 1e-9)
    assert_allclose(scaled.intensity * 1e-9, plain.intensity, rtol=3e-7)
    assert_allclose(scaled.errors * 1e-9, plain.errors, rtol=3e-7)
    assert plain.intensity.mean() < 101 < frames.mean()


def test_damaged_chunks_leave_their_neighbours_exact(engine, tmp_path):
    frames = support.random_frames(20, SHAPE)
    damage = {
        3: lambda chunk: chunk[:12] + b"\x7f\xff\xff\xff" + chunk[16:],  # a block's length
        8: lambda chunk: chunk[:16] + b"\x00\xff\xff" + chunk[19:],  # a match before the start
        17: lambda chunk: chunk[:-40],
    }
    with h5py.File(support.write_stack(tmp_path / "frames.h5", frames), "a") as file:
        data = file["entry/data/data"].id
        for index, spoil in damage.items():
            data.write_direct_chunk((index, 0, 0), spoil(data.read_direct_chunk((index, 0, 0))[1]))
    found = integrate(tmp_path, frames, RINGS, engine, status=3)
    damaged = np.isin(np.arange(20), list(damage))
    assert_array_equal(found.status, damaged * support.DAMAGED)
    wanted = np.where(damaged[:, None], np.nan, ring_means(frames, 4))
    assert_allclose(found.intensity, wanted, rtol=ROUNDING)
