"""Other libraries' arrays, from stand-ins that need no GPU. test_card_arrays.py has real ones."""

import ctypes
import gc
import logging
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import ringsum
from python_support import BINS, FRAMES, image, write_inputs
from ringsum import _buffers, _core, _foreign, _frames
from ringsum._card_array import Memory

pytestmark = pytest.mark.filterwarnings("error::ringsum.FrameWarning", "error::ringsum.RunWarning")

CPU, CUDA, PINNED, ROCM = 1, 2, 3, 10


@pytest.fixture(autouse=True)
def ai(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_inputs()


class Shared:
    """Speaks DLPack and nothing else. It may claim to be on another device."""

    def __init__(self, array, device=CPU):
        self.array, self.device, self.asked = array, device, []

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, **keywords):
        self.asked.append(keywords)
        return self.array.__dlpack__(max_version=keywords.get("max_version"))


class Legacy(Shared):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


class Edited(Shared):
    """Changes the words of its DLManagedTensorVersioned."""

    def __init__(self, array, edit):
        super().__init__(array)
        self.edit = edit

    def __dlpack__(self, **keywords):
        capsule = super().__dlpack__(**keywords)
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        get = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
        self.edit((ctypes.c_uint64 * 10).from_address(get(capsule, b"dltensor_versioned")))
        return capsule


VERSION, FLAGS, DATA, NDIM_AND_TYPE, STRIDES, BYTE_OFFSET = 0, 3, 4, 6, 8, 9


class Described:
    """Speaks the CUDA Array Interface and nothing else."""

    def __init__(self, array, **fields):
        self.array = array
        self.__cuda_array_interface__ = array.__array_interface__ | fields


def at_address(address, shape, strides, dtype):
    return Memory(address, shape, strides, np.dtype(dtype), True, None).as_numpy()


@pytest.fixture
def waits(monkeypatch):
    """Makes the host's memory pass for card 3's, and lists the streams that are waited for."""

    def copy_image(card, first, to, width, rows, columns, *strides):
        pixels = at_address(first, (rows, columns), strides, f"u{width}")
        at_address(to, pixels.shape, (columns * width, width), pixels.dtype)[:] = pixels

    def allocate(card, size):
        memory = np.empty(size, "u1")
        return memory.ctypes.data, memory

    waited = []
    monkeypatch.setattr(_core, "has_cuda", True)
    monkeypatch.setattr(_core, "locate", lambda address: (3, False))
    monkeypatch.setattr(_core, "wait_for_stream", lambda *stream: waited.append(stream))
    monkeypatch.setattr(_core, "wait_for_all_streams", lambda card: waited.append((card, "all")))
    monkeypatch.setattr(_core, "copy_image", copy_image)
    monkeypatch.setattr(_core, "allocate_on_card", allocate)
    return waited


def as_the_core_reads(data):
    """The frames at the addresses that it is given; a missing one is zeros."""
    frames = _frames.from_data(_foreign.taken(data))
    assert frames.card == 3
    gc.collect(0)
    images = [
        at_address(address, frames.shape, tuple(strides), _frames.CARD_TYPES[kind])
        if address
        else np.zeros(frames.shape, "u1")
        for address, kind, *strides in frames.content.tolist()
    ]
    return np.reshape(images, frames.leading + frames.shape)


@pytest.mark.parametrize("kind", [Shared, Legacy, lambda array: Shared(array, PINNED)])
def test_arrays_on_the_host_are_read_and_filled_in_place(ai, kind):
    expected = ai.integrate(FRAMES)
    for data in (kind(FRAMES), list(map(kind, FRAMES)), map(kind, FRAMES)):
        both = np.zeros((12, 2, BINS), "f4")
        result = ai.integrate(data, out=kind(both[:, 0]), out_sigma=kind(both[:, 1]))
        assert_array_equal(both[:, 0], expected.intensity)
        assert_array_equal(both[:, 1], expected.sigma)
        assert np.shares_memory(result.intensity, both)
    assert_array_equal(ai.integrate(kind(FRAMES[3])).intensity, expected.intensity[3], strict=True)
    assert_array_equal(ringsum.image(kind(FRAMES)), ringsum.image(FRAMES))
    assert_array_equal(ai.sums(kind(FRAMES[0])).signal, ai.sums(FRAMES[0]).signal)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i4", "u8", "i8", "f2", "f4", "f8"])
def test_every_pixel_type_and_stride(ai, dtype):
    frames = (FRAMES[:3] % 7).astype(dtype)[::-1, ::-1]
    assert_array_equal(ai.integrate(Shared(frames)).intensity, ai.integrate(frames).intensity)


def test_what_a_capsule_may_say(ai):
    def with_offset(words):
        words[DATA], words[BYTE_OFFSET], words[STRIDES] = words[DATA] - 256, 256, 0

    def as_cupy_divides(words):
        ctypes.c_uint64.from_address(words[STRIDES]).value %= 2**62

    for frames, edit in [(FRAMES, with_offset), (FRAMES[::-1], as_cupy_divides)]:
        found = ai.integrate(Edited(frames, edit))
        assert_array_equal(found.intensity, ai.integrate(frames).intensity)

    def setting(word, value):
        return lambda words: words.__setitem__(word, value)

    bfloat16 = 3 | 4 << 32 | 16 << 40 | 1 << 48
    with pytest.raises(ringsum.InputError, match="convert them to float32"):
        ai.integrate(Edited(FRAMES, setting(NDIM_AND_TYPE, bfloat16)))
    with pytest.raises(ringsum.InputError, match="later DLPack"):
        ai.integrate(Edited(FRAMES, setting(VERSION, 2)))
    with pytest.raises(ringsum.InputError, match="real numbers, not complex64"):
        ai.integrate(Shared(FRAMES.astype("c8")))
    out = np.zeros((12, BINS), "f4")
    immutable = type("Array", (Legacy,), {"__module__": "jaxlib._jax"})
    for unwritable in (
        Edited(out, setting(FLAGS, 1)),
        Edited(out, setting(FLAGS, 2)),
        immutable(out),
    ):
        with pytest.raises(ringsum.InputError, match="`out` is read-only"):
            ai.integrate(FRAMES, out=unwritable)
    assert not out.any()


def test_memory_is_held_while_it_is_needed_and_no_longer(ai):
    class Temporary(Shared):
        def __dlpack__(self, **keywords):
            copy = self.array.copy()
            self.copy = weakref.ref(copy)
            return copy.__dlpack__(**keywords)

    frames, out = Temporary(FRAMES), Temporary(np.zeros((12, BINS), "f4"))
    result = ai.integrate(frames, out=out)
    assert frames.copy() is None
    assert_array_equal(out.copy(), ai.integrate(FRAMES).intensity)
    del result
    assert out.copy() is None


def test_an_array_that_will_not_be_shared_is_read_as_it_allows(ai):
    class Unshared(Shared):
        def __dlpack_device__(self):
            raise BufferError("it is on two cards")

    class Convertible(Unshared):
        def __array__(self, dtype=None, copy=None):
            return self.array

    assert_array_equal(ai.integrate(Convertible(FRAMES)).intensity, ai.integrate(FRAMES).intensity)
    with pytest.raises(ringsum.InputError, match="cannot be shared: it is on two cards"):
        ai.integrate(Unshared(FRAMES))


@pytest.mark.parametrize("device", [CUDA, ROCM])
def test_a_device_out_of_reach_is_asked_for_a_copy(ai, device, monkeypatch, caplog):
    monkeypatch.setattr(_core, "has_cuda", device != CUDA)
    frames, why = Shared(FRAMES, device), "without CUDA" if device == CUDA else "device 10"
    with caplog.at_level(logging.INFO, "ringsum"):
        assert_array_equal(ai.integrate(frames).intensity, ai.integrate(FRAMES).intensity)
    assert frames.asked == [{"max_version": (1, 0), "dl_device": (CPU, 0)}] and why in caplog.text
    with pytest.raises(ringsum.InputError, match=f"{why}.*copy it to the host"):
        ai.integrate(Legacy(FRAMES, device))
    with pytest.raises(ringsum.InputError, match=f"`out` cannot be filled.*{why}"):
        ai.integrate(FRAMES, out=Shared(np.zeros((12, BINS), "f4"), device))


def test_memory_that_is_on_no_card_is_refused(ai):
    with pytest.raises(ringsum.InputError, match="GPU"):
        ai.integrate(Described(FRAMES))


def test_the_callers_stream_is_waited_for(waits):
    modern, legacy = Shared(FRAMES, CUDA), Legacy(FRAMES, CUDA)
    interfaces = [{"stream": 77}, {"stream": 2}, {"stream": None}, {"version": 2}]
    _foreign.taken([modern, legacy, *(Described(FRAMES, **fields) for fields in interfaces)])
    assert modern.asked == [{"max_version": (1, 0), "stream": 1}]
    assert legacy.asked == [{"stream": 1}]
    assert waits == [(3, 1), (3, 1), (3, 77), (3, 2), (3, 1), (3, "all")]


@pytest.mark.parametrize("kind", [Described, lambda array: Shared(array, CUDA)])
def test_the_core_is_told_where_each_frame_lies(waits, kind):
    random = np.random.default_rng(0)
    whole = random.integers(0, 100, (4, 3, 6, 8))
    for dtype in ["?", "i1", "u2", "u4", "f2", "f4", "i8", "f8"]:
        steps = random.choice([1, 1, -1, 2], 4)
        array = whole.astype(dtype).transpose(random.permutation(4))
        array = array[tuple(slice(None, None, step) for step in steps)]
        nested = [list(map(kind, part)) for part in array]
        for data in kind(array), list(map(kind, array)), nested, map(kind, array):
            assert_array_equal(as_the_core_reads(data), array)
        for part in array, array[0, 0], array[0, :, 0, 0], array[0, 0, 0, 0, ...]:
            assert_array_equal(_foreign.on_host(kind(part)), part, strict=True)
        joined = _foreign.taken(kind(array)).with_modules_joined()
        assert_array_equal(as_the_core_reads(joined), array.reshape(len(array), -1, array.shape[3]))
    assert_array_equal(as_the_core_reads([None, kind(FRAMES[1])]), [0 * FRAMES[0], FRAMES[1]])
    with pytest.raises(ringsum.InputError, match=r"frame 1 has the shape \(64, 48\)"):
        as_the_core_reads([kind(FRAMES[0]), kind(FRAMES[1].T)])
    with pytest.raises(ringsum.InputError, match="equally many"):
        as_the_core_reads([kind(FRAMES[:2]), kind(FRAMES[:3])])


def test_an_iterator_may_fill_one_buffer_on_a_card_again(waits):
    def frames():
        buffer = np.empty_like(FRAMES[0])
        for buffer[:] in FRAMES:
            yield Described(buffer)

    assert_array_equal(as_the_core_reads(frames()), FRAMES)


def test_what_cannot_stay_on_a_card_is_fetched(ai, waits):
    expected = ai.integrate(FRAMES).intensity
    for data in Described(FRAMES.astype(">u2")), [Described(FRAMES[0]), *FRAMES[1:]]:
        assert_array_equal(ai.integrate(data).intensity, expected)
    chunks = [Described(frame.ravel().view("u1")) for frame in FRAMES]
    assert_array_equal(ai.integrate_chunks(chunks, "u4", codec="none").intensity, expected)

    def with_corrections(kind):
        images = {
            "mask": kind(image(0) > 1.8),
            "dark": [kind(image(1))] * 2,
            "flat": kind(image(2)),
        }
        return ai.replace(**images).integrate(FRAMES, monitor=kind(FRAMES[:, 0, 0])).intensity

    assert_array_equal(with_corrections(Described), with_corrections(np.asarray))


def test_buffers_on_a_card(ai, waits):
    def table(array, row_shape=(BINS,), **fields):
        buffer = _buffers.as_array("out", Described(array, **fields), row_shape)
        return _buffers.as_table("out", buffer, row_shape)

    whole = np.zeros((3, 4, 2, BINS), "f4")
    first, last = whole.ctypes.data, whole[-1, -1].ctypes.data
    assert table(whole[:, :, 0]) == (first, 12, BINS, 2 * BINS, 3)
    assert table(whole[::-1, ::-1], (2, BINS)) == (last, 12, 2 * BINS, -2 * BINS, 3)
    assert table(whole[0, 0, 0])[:3] == (first, 1, BINS)
    for array, fields, words in [
        (whole[:, :3], {}, "evenly spaced"),
        (whole[..., ::-1], {}, "contiguous"),
        (whole.astype("f8"), {}, "must hold float32"),
        (whole, {"data": (first, True)}, "read-only"),
        (whole, {"data": (first + 1, False)}, "not aligned"),
        (as_strided(whole, (2, BINS), (82, 4)), {}, "not aligned"),
        (whole, {"stream": 0}, "stream 0"),
        (whole, {"mask": Described(whole)}, "has a mask"),
    ]:
        with pytest.raises(ringsum.InputError, match=words):
            table(array, **fields)

    frames = FRAMES.astype("f4")
    within = frames[:, 0, :BINS]
    for kind in Described, Shared:
        for data in kind(frames), list(map(kind, frames)):
            with pytest.raises(ringsum.InputError, match="`out_sigma` overlaps the frames"):
                ai.integrate(data, out_sigma=kind(within))
        with pytest.raises(ringsum.InputError, match="`out` and `out_sigma` overlap"):
            ai.integrate(FRAMES, out=kind(within), out_sigma=kind(within[::-1]))
