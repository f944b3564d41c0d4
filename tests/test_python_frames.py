"""Frames from Python: every kind of array, dataset and chunk."""

import json
import os
import tracemalloc

import h5py
import hdf5plugin
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
import support
from python_support import BINS, FRAMES, image, read_chunks, write_inputs

pytestmark = pytest.mark.filterwarnings("error::ringsum.FrameWarning", "error::ringsum.RunWarning")


@pytest.fixture(autouse=True)
def ai(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_inputs()


@pytest.mark.parametrize(
    "dtype", ["u1", "i1", "u2", "i2", "i4", "u8", "i8", "f2", "f4", "f8", ">u2", ">f8"]
)
def test_every_pixel_type(ai, dtype):
    expected = ai.integrate(FRAMES).intensity
    assert_allclose(ai.integrate(FRAMES.astype(dtype)).intensity, expected, rtol=1e-6)
    assert_allclose(ai.integrate(FRAMES[3].astype(dtype)).intensity, expected[3], rtol=1e-6)


def test_every_layout_keeps_its_leading_axes(ai):
    expected = ai.integrate(FRAMES).intensity
    wide = np.repeat(FRAMES, 2, axis=2)
    unaligned = np.frombuffer(b"." + FRAMES.tobytes(), "u4", offset=1).reshape(FRAMES.shape)
    grid, grid_expected = FRAMES.reshape(3, 4, 48, 64), expected.reshape(3, 4, BINS)
    for data, wanted in [
        (FRAMES[0], expected[0]),
        (FRAMES[:1], expected[:1]),
        (FRAMES[::-2], expected[::-2]),
        (np.broadcast_to(FRAMES[1], (2, 48, 64)), expected[[1, 1]]),
        (np.asfortranarray(FRAMES), expected),
        (wide[:, :, ::2], expected),
        (unaligned, expected),
        (grid, grid_expected),
        (grid[:, ::3], grid_expected[:, ::3]),
        (list(FRAMES), expected),
        ([FRAMES[0].astype("u2"), np.asfortranarray(FRAMES[1])], expected[:2]),
        (FRAMES[0].tolist(), expected[0]),
    ]:
        result = ai.integrate(data)
        assert_array_equal(result.intensity, wanted, strict=True)
        assert result.status.shape == (wanted.shape[:-1] or (1,))


@pytest.mark.parametrize("dtype", ["u2", "i4", "f8"])
def test_a_masked_array_loses_its_masked_pixels(ai, dtype):
    mask = image(0) > 1.5
    result = ai.integrate(np.ma.array(FRAMES[0].astype(dtype), mask=mask))
    expected = ai.replace(mask=mask).integrate(FRAMES[0])
    assert_allclose(result.intensity, expected.intensity, rtol=1e-5)


def test_a_list_of_masked_stacks_keeps_the_masks(ai):
    stack = np.ma.array(FRAMES[:2], mask=[image(0) > 1.5] * 2)
    assert_array_equal(ai.integrate([stack, stack]).intensity[1], ai.integrate(stack).intensity)


def test_a_view_of_a_dataset(ai):
    with h5py.File("view.h5", "w") as file:
        view = file.create_dataset("data", data=FRAMES).astype("f4")
        assert_array_equal(ai.integrate(view).intensity, ai.integrate(view[()]).intensity)


def test_an_iterator_may_reuse_its_buffer(ai):
    def through_one_buffer():
        buffer = np.empty_like(FRAMES[0])
        for frame in FRAMES:
            buffer[:] = frame
            yield buffer

    expected = ai.integrate(FRAMES).intensity
    assert_array_equal(ai.integrate(through_one_buffer()).intensity, expected)
    chunks = ai.integrate_chunks(through_one_buffer(), "u4", codec="none")
    assert_array_equal(chunks.intensity, expected)


def test_a_stack_is_not_copied(ai):
    ai, stack = ai.replace(threads=1), np.tile(FRAMES, (20, 1, 1))
    for data in (stack, stack[::2], list(stack), stack.astype("f8")):
        tracemalloc.start()
        result = ai.integrate(data, progress=False)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < stack.nbytes / 4
        assert not result.intensity.flags.owndata and result.intensity.flags.writeable


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_buffer_over_the_frames_is_refused_before_it_is_written(ai, dtype):
    frames = FRAMES.astype(dtype)
    out = frames[-1].reshape(-1).view("f4")[: 12 * BINS].reshape(12, BINS)
    for data in (frames, list(frames), frames[:, ::-1]):
        with pytest.raises(ringsum.InputError, match="`out` overlaps the frames"):
            ai.integrate(data, out=out)
    assert_array_equal(frames, FRAMES)


def test_h5py_datasets(ai):
    expected = ai.integrate(FRAMES).intensity
    with h5py.File("many.h5", "w") as file:
        file["grid"] = FRAMES.reshape(3, 4, 48, 64)
        file["one"] = FRAMES[2]
        file.create_dataset("odd", data=FRAMES, **hdf5plugin.BZip2())
        assert_array_equal(ai.integrate(file["grid"]).intensity, expected.reshape(3, 4, BINS))
        assert_array_equal(ai.integrate(file["one"]).intensity, expected[2], strict=True)
        assert_array_equal(ai.integrate(file["odd"]).intensity, expected)
    with h5py.File("latest.h5", "w", libver="latest") as file:
        file.create_dataset("frames", data=FRAMES, maxshape=(None, 48, 64))
        assert_array_equal(ai.integrate(file["frames"]).intensity, expected)
    with h5py.File("memory", "w", driver="core", backing_store=False) as file:
        file["frames"] = FRAMES
        assert_array_equal(ai.integrate(file["frames"]).intensity, expected)
    with h5py.File("scan.h5") as file:
        assert_array_equal(ai.integrate(file).intensity, expected)
        support.write_stack("other.h5", FRAMES + 1)
        os.replace("other.h5", "scan.h5")
        assert_array_equal(ai.integrate(file["entry/data/data"]).intensity, expected)


def test_one_integrator_follows_each_files_own_mask(ai):
    mask = (image(0) > 1.2).astype("u4")
    support.write_stack("masked.h5", FRAMES)
    with h5py.File("masked.h5", "a") as file:
        detector = file.create_group("entry/instrument/detector")
        detector.attrs["NX_class"] = "NXdetector"
        detector["pixel_mask"] = mask
    plain, masked = ai.integrate(FRAMES), ai.replace(mask=mask).integrate(FRAMES)
    for name, expected in [("scan.h5", plain), ("masked.h5", masked), ("scan.h5", plain)]:
        assert_array_equal(ai.integrate(name).intensity, expected.intensity)
    unmasked = ai.replace(file_mask=False).integrate("masked.h5")
    assert_array_equal(unmasked.intensity, plain.intensity)


CODECS = {
    "none": {"shuffle": False},
    "bitshuffle-zstd": hdf5plugin.Bitshuffle(cname="zstd"),
    "lz4": hdf5plugin.LZ4(),
    "zstd": hdf5plugin.Zstd(),
    "blosc": hdf5plugin.Blosc(),
    "gzip": {"compression": "gzip"},
    "lzf": {"compression": "lzf"},
}


@pytest.mark.parametrize("codec", CODECS)
def test_chunks_of_every_codec(ai, codec):
    support.write_stack("coded.h5", FRAMES.astype("u2"), chunks=(1, 48, 64), **CODECS[codec])
    result = ai.integrate_chunks(iter(read_chunks("coded.h5")), "uint16", codec=codec)
    assert_array_equal(result.intensity, ai.integrate(FRAMES).intensity)


def test_bad_data(ai):
    for data, words in [
        (FRAMES[0].T, "64 x 48"),
        (FRAMES[0, 0], "no 2D frame"),
        (FRAMES[:0], "no 2D frame"),
        (FRAMES.astype(complex), "complex128"),
        ([FRAMES[0], FRAMES[0].T], "frame 1 has the shape"),
        ([FRAMES[0], FRAMES[0, :5]], "frame 1 has the shape"),
        ([], "no frame"),
        (b"absent\xff.h5", "absent"),
    ]:
        with pytest.raises(ringsum.InputError, match=words):
            ai.integrate(data)
    with pytest.raises(TypeError, match="`replace` makes another"):
        ai.integrate(FRAMES, bins=5)
    with pytest.raises(ringsum.InputError, match="`poni` is needed"):
        ringsum.Integrator().integrate(FRAMES)
    for name, words in [("scan.h5", "not an output"), ("absent.h5", "absent.h5")]:
        with pytest.raises(ringsum.InputError, match=words):
            ringsum.read(name)


@pytest.mark.parametrize("dtype", ["u8", "i8", "f8"])
def test_wide_pixels_are_judged_as_in_a_file(ai, dtype):
    frames = FRAMES[:2].astype(dtype)
    frames[:, 20, 10:13] = np.array([-1, -2, 2**32 - 1]).astype(dtype)
    np.save("wide.npy", frames)
    from_memory, from_file = ai.integrate(frames), ai.integrate("wide.npy")
    assert_array_equal(from_memory.intensity, from_file.intensity)
    assert_array_equal(from_memory.invalid_pixels, from_file.invalid_pixels)


def test_info_describes_files_or_names_the_cause():
    assert ringsum.info("scan.h5") == json.loads(support.run("info", "--json", "scan.h5").stdout)
    with pytest.raises(ringsum.InputError, match="absent.h5"):
        ringsum.info("absent.h5")
