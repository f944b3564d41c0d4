"""Frames and results in a CUDA card's memory. These need a card, and CuPy, PyTorch or JAX."""

import ctypes
import functools
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
import support

pytestmark = pytest.mark.filterwarnings("error::ringsum.FrameWarning", "error::ringsum.RunWarning")

FRAMES = support.random_frames(12)
BINS = 20
LATE_CYCLES = 400_000_000  # about 0.2 s, where a call takes milliseconds


def library(name):
    if "cuda:0" not in support.engines():
        pytest.skip("there is no CUDA card")
    return pytest.importorskip(name)


@pytest.fixture
def cp():
    return library("cupy")


@pytest.fixture
def torch():
    module = library("torch")
    if not module.cuda.is_available():
        pytest.skip("PyTorch has no CUDA")
    return module


@pytest.fixture(scope="module")
def poni(tmp_path_factory):
    return support.write_poni(tmp_path_factory.mktemp("card") / "g.poni")


@pytest.fixture(scope="module")
def ai(poni):
    return ringsum.Integrator(poni, bins=BINS, errors="poisson")


@pytest.fixture(scope="module")
def cpu(ai):
    return ai.replace(device="cpu")


class Described:
    """Only the CUDA Array Interface of an array."""

    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def assert_close(found, expected):
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def assert_same(found, expected, device="cuda:0"):
    assert [used["name"] for used in found.devices] == [device]
    assert_close(found.intensity, expected.intensity)
    assert_close(found.sigma, expected.sigma)
    for counts in ("status", "invalid_pixels", "overloads"):
        assert_array_equal(getattr(found, counts), getattr(expected, counts))


def test_frames_go_to_their_card_alone(cp, ai, cpu):
    frames, expected = cp.asarray(FRAMES), cpu.integrate(FRAMES)
    for data in frames, Described(frames), list(frames), iter(frames):
        assert_same(ai.integrate(data), expected)
    assert_same(ai.integrate(frames[5]), cpu.integrate(FRAMES[5]))
    grid = (3, 4, 48, 64)
    assert_same(ai.integrate(frames.reshape(grid)), cpu.integrate(FRAMES.reshape(grid)))
    assert_same(ai.integrate(frames, sum=5), cpu.integrate(FRAMES, sum=5))
    assert "frames are on it" in ai.integrate(frames).device_reason
    with pytest.warns(ringsum.FrameWarning, match="missing"):
        assert_same(ai.integrate([None, frames[1]]), cpu.integrate([None, FRAMES[1]]))
    assert_array_equal(ringsum.image(frames), ringsum.image(FRAMES))
    assert_array_equal(ai.sums(frames[0]).signal, ai.sums(FRAMES[0]).signal)


def test_no_frame_crosses_the_bus(cp, torch, ai):
    from torch.profiler import ProfilerActivity, profile

    def copies_to_host(integrator, frames):
        integrator.integrate(frames)
        with profile(activities=[ProfilerActivity.CUDA]) as seen:
            integrator.integrate(frames)
        return sum("DtoH" in event.name for event in seen.events())

    frames = cp.asarray(np.tile(FRAMES, (20, 1, 1)))
    assert copies_to_host(ai.replace(device="cpu"), frames) >= len(frames)
    for data in frames, frames.astype("f8")[:, ::-1]:
        assert copies_to_host(ai.replace(threads=1), data) < len(frames) / 2


def test_every_pixel_type_layout_and_invalid_value(cp, ai):
    odd = [-1, -2, -3, -2.5, 7, 255, 1001, 65535, 2**32 - 2, 2**40 + 1, 1e300, np.nan, np.inf]
    values = FRAMES[:3].astype("f8")
    values[:, 20, 10 : 10 + len(odd)] = odd
    layouts = [
        lambda a, moved: moved(a),
        lambda a, moved: moved(np.tile(a, 2))[::-1, ::-1, 1:65],
        lambda a, moved: moved(np.repeat(a, 2, axis=2))[..., ::2],
        lambda a, moved: moved(a.T.copy()).transpose(2, 1, 0),
    ]
    for rules in {}, {"dummy": 7}, {"valid_range": (-2.5, 1000)}:
        on_card, on_cpu = ai.replace(**rules), ai.replace(device="cpu", **rules)
        for dtype in ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]:
            with np.errstate(all="ignore"):
                host = np.where(np.abs(values) < 2**50, values, 0).astype("i8").astype(dtype)
                host = values.astype(dtype) if dtype[0] == "f" else host
            for layout in layouts:
                frames, expected = (
                    layout(host, cp.asarray),
                    on_cpu.integrate(layout(host, np.asarray)),
                )
                assert_same(on_card.integrate(frames), expected)
                assert_array_equal(on_cpu.integrate(frames).intensity, expected.intensity)


def test_a_detectors_flags_are_found_in_float64(cp, tmp_path):
    fields = {"Detector": "Pilatus100k", "Detector_config": "{}"}
    poni = support.write_poni(tmp_path / "p.poni", (195, 487), 172e-6, **fields)
    frame = support.random_frames(1, (195, 487), "f8")[0]
    frame[90, 200:206] = -1, -2, -3, 2**32 - 1, -2.5, -4
    expected = ringsum.Integrator(poni, errors="poisson", device="cpu").integrate(frame)
    assert expected.invalid_pixels == 4
    assert_same(ringsum.Integrator(poni, errors="poisson").integrate(cp.asarray(frame)), expected)


def test_a_frame_that_is_aligned_only_to_its_pixels(cp, ai, cpu):
    frames = cp.asarray(np.append(0, FRAMES).astype("u1"))[1:].reshape(FRAMES.shape)
    assert_same(ai.integrate(frames), cpu.integrate(FRAMES.astype("u1")))


@pytest.mark.parametrize(
    "options",
    [{"errors": "azimuthal"}, {"percentile": (40, 60)}, {"azimuthal_bins": 6, "with_1d": True}],
)
def test_options_on_every_kind_of_device(cp, ai, options):
    expected = ai.replace(device="cpu", **options).integrate(FRAMES)
    for device in ["cpu", *(name for name in support.engines() if name.endswith(":0"))]:
        integrator = ai.replace(device=device, **options)
        out = cp.zeros(integrator.result_shape(12), "f4")
        result = integrator.integrate(cp.asarray(FRAMES), out=out)
        assert [used["name"] for used in result.devices] == [device]
        assert_allclose(out.get(), expected.intensity, rtol=1e-4)
        assert_allclose(result.sigma, expected.sigma, rtol=1e-4)


def test_buffers_are_filled_and_nothing_else(cp, ai, cpu, tmp_path):
    frames = cp.asarray(FRAMES)
    for call in {}, {"map": (3, 4), "snake": True}:
        expected = cpu.integrate(FRAMES, **call)
        for data in frames, FRAMES:
            whole = cp.full((12, 3, BINS), -5, "f4")
            out, out_sigma = whole[:, 0], whole[::-1, 2]
            result = ai.integrate(data, out=out, out_sigma=Described(out_sigma), **call)
            assert result.intensity is out
            assert_close(out.get(), expected.intensity.reshape(12, BINS))
            assert_close(out_sigma.get(), expected.sigma.reshape(12, BINS))
            assert_array_equal(whole[:, 1].get(), -5)

    stack, out = (
        support.write_stack(tmp_path / "s.h5", FRAMES, dtype="u4"),
        cp.zeros((12, BINS), "f4"),
    )
    result = ai.integrate_files(stack, out=out)
    assert_close(out.get(), cpu.integrate(FRAMES).intensity)
    assert len(result.export(tmp_path / "row_{row}.xy")) == 12
    within = frames.view("f4")[:, 3, :BINS]
    with pytest.raises(ringsum.InputError, match="`out` overlaps the frames"):
        ai.integrate(frames, out=within)
    with pytest.raises(ringsum.InputError, match="has 11 rows"):
        ai.integrate(frames, out=out[1:])


def test_rows_that_a_stopped_call_leaves_are_nan(cp, cpu):
    def stop(done, total):
        if done:
            raise KeyboardInterrupt

    frames = cp.broadcast_to(cp.asarray(FRAMES[0]), (500_000, 48, 64))
    out = cp.zeros((len(frames), BINS), "f4")
    with pytest.raises(KeyboardInterrupt):
        cpu.replace(threads=1).integrate(frames, out=out, progress=stop)
    rows = out.get()
    is_done = ~np.isnan(rows).all(axis=1)
    assert is_done[0] and not is_done[-1]
    assert (rows[is_done] == cpu.integrate(FRAMES[0]).intensity).all()


def test_corrections_and_merged_detectors(cp, ai, cpu):
    def corrected(integrator, kind):
        images = np.random.default_rng(0).uniform(0.5, 2, (3, 48, 64))
        mask, dark, flat = kind(images[0] > 1.8), kind(images[1]), kind(images[2])
        integrator = integrator.replace(mask=mask, dark=dark, flat=flat)
        return integrator.integrate(kind(FRAMES), monitor=kind(FRAMES)[:, 0, 0])

    assert_same(corrected(ai, cp.asarray), corrected(cpu, np.asarray))
    expected = ringsum.Merged([cpu, cpu]).integrate([FRAMES, FRAMES[::-1]])
    assert_same(ringsum.Merged([ai, ai]).integrate([FRAMES, cp.asarray(FRAMES)[::-1]]), expected)


def test_managed_and_pinned_memory(cp, ai, cpu):
    import cupyx

    expected = cpu.integrate(FRAMES)
    with cp.cuda.using_allocator(cp.cuda.malloc_managed):
        frames, out = cp.asarray(FRAMES), cp.zeros((12, BINS), "f4")
    assert_same(ai.integrate(frames), expected)
    ai.integrate(frames, out=out)
    assert_close(out.get(), expected.intensity)

    pinned = cupyx.empty_like_pinned(FRAMES)
    pinned[:] = FRAMES
    described = Described(frames)
    described.__cuda_array_interface__ = pinned.__array_interface__
    assert_same(cpu.integrate(described), expected, "cpu")
    described.__cuda_array_interface__ = FRAMES.__array_interface__
    with pytest.raises(ringsum.InputError, match="CUDA does not know its memory"):
        ai.integrate(described)


@pytest.mark.parametrize("kind", [lambda array: array, Described], ids=["dlpack", "interface"])
def test_cupys_stream_is_respected(cp, ai, cpu, kind):
    spin = "{ for (long long t = clock64(); clock64() - t < cycles;) {} }"
    sleep = cp.RawKernel(f'extern "C" __global__ void spin(long long cycles) {spin}', "spin")
    true, expected = cp.asarray(FRAMES), cpu.integrate(FRAMES).intensity
    frames, out, seen = cp.zeros_like(true), cp.zeros((12, BINS), "f4"), cp.zeros((12, BINS), "f4")
    # The first round loads the kernels and makes the buffers, which waits for the whole card.
    for cycles, data in (0, true), (LATE_CYCLES, frames), (LATE_CYCLES, FRAMES):
        frames.fill(0)
        cp.cuda.Device().synchronize()
        with cp.cuda.Stream(non_blocking=True) as stream:
            sleep((1,), (1,), (np.int64(cycles),))
            frames[:] = true
            out.fill(-1)
            assert not (cycles and stream.done)
            ai.integrate(data if data is FRAMES else kind(data), out=kind(out))
            seen[:] = out
        stream.synchronize()
        assert_close(seen.get(), expected)


@pytest.mark.parametrize("kind", [lambda array: array, Described], ids=["dlpack", "interface"])
def test_pytorchs_stream_is_respected(torch, ai, cpu, kind):
    true = torch.from_numpy(FRAMES.astype("f4")).cuda()
    frames, stream = torch.zeros_like(true), torch.cuda.Stream()
    for cycles in 0, LATE_CYCLES:
        frames.zero_()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(cycles)
            frames.copy_(true)
            assert not (cycles and stream.query())
            result = ai.integrate(kind(frames))
        assert_same(result, cpu.integrate(FRAMES))

    # The race is real: an array that hides its stream is read too early.
    hiding = Described(frames.zero_())
    hiding.__cuda_array_interface__ |= {"version": 3, "stream": None}
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(LATE_CYCLES)
        frames.copy_(true)
        assert not ai.integrate(hiding).intensity.any()
    stream.synchronize()


def test_tensors(torch, ai, cpu):
    expected, tensor = cpu.integrate(FRAMES), torch.from_numpy(FRAMES.astype("f4"))
    for on_host in tensor, tensor.pin_memory(), tensor.clone().requires_grad_():
        assert_same(cpu.integrate(on_host), expected, "cpu")
    on_card = tensor.cuda()
    negated = torch.complex(on_card, -on_card).conj().imag
    for frames in on_card.long(), on_card.half(), on_card.clone().requires_grad_(), negated:
        assert_same(ai.integrate(frames), expected)
    for device in "cpu", "cuda":
        out = torch.zeros(12, BINS, device=device)
        ai.integrate(on_card, out=out)
        assert_close(out.cpu().numpy(), expected.intensity)
    with pytest.raises(ringsum.InputError, match="requires a gradient"):
        ai.integrate(on_card, out=out.requires_grad_())
    with pytest.raises(ringsum.InputError, match="bfloat16"):
        ai.integrate(on_card.bfloat16())


def test_jax(ai, cpu):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = library("jax.numpy")
    frames = jnp.asarray(FRAMES) + 1
    if frames.device.platform != "gpu":
        pytest.skip("JAX has no CUDA")
    assert_same(ai.integrate(frames), cpu.integrate(FRAMES + 1))
    with pytest.raises(ringsum.InputError, match="`out` is read-only"):
        ai.integrate(frames, out=jnp.zeros((12, BINS), "float32"))


def test_threads_share_an_integrator_and_keep_their_context(cp, ai, cpu):
    def context():
        found = ctypes.c_void_p()
        assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(found)) == 0
        return found.value

    def work(integrator, frames):
        before = context()
        result = integrator.integrate(frames)
        ai.replace(device="cuda:0").integrate(FRAMES[0])
        assert context() == before
        return result

    stacks = [Described(cp.asarray(FRAMES + n)) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for n, result in enumerate(pool.map(functools.partial(work, ai.replace()), stacks)):
            assert_same(result, cpu.integrate(FRAMES + n))


def test_a_second_card(cp, ai, cpu):
    if cp.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("there is only one card")
    with cp.cuda.Device(1):
        there = cp.asarray(FRAMES)
    out, expected = cp.zeros((12, BINS), "f4"), cpu.integrate(FRAMES)
    assert_same(ai.integrate(there), expected, "cuda:1")
    assert_same(ai.integrate([cp.asarray(FRAMES[0]), *there[1:]]), expected)
    ai.integrate(there, out=out)
    assert_close(out.get(), expected.intensity)
    assert cp.cuda.Device().id == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_is_refused_its_parents_frames(cp, ai):
    def child():
        with pytest.raises(ringsum.InputError, match="do not survive fork"):
            ai.integrate(frames)
        assert ai.integrate(FRAMES).ok

    frames = Described(cp.asarray(FRAMES))
    ai.integrate(frames)
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0
