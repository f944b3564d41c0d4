"""The Python package gives the command line's numbers, for every kind of input."""

import json
import logging
import os
import subprocess
import sys
import tracemalloc

import h5py
import hdf5plugin
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
import support

pytestmark = pytest.mark.filterwarnings("error::ringsum.FrameWarning", "error::ringsum.RunWarning")

FRAMES = support.random_frames(12)
BINS = 20


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    support.write_poni("g.poni")
    support.write_stack("scan.h5", FRAMES)


@pytest.fixture
def ai(inputs):
    return ringsum.Integrator("g.poni", bins=BINS, errors="poisson")


def command_line(*flags, status=0):
    return support.integrate(
        "cli.h5", "scan.h5", "--poni", "g.poni", "--bins", BINS, *flags, status=status
    )


def image(seed):
    return np.random.default_rng(seed).uniform(0.5, 2, FRAMES.shape[1:]).astype("float32")


def read_chunks(path="scan.h5"):
    with h5py.File(path) as file:
        dataset = file["entry/data/data"]
        return [dataset.id.read_direct_chunk((n, 0, 0)) for n in range(len(dataset))]


KEYWORDS = [
    {},
    {"unit": "2th_deg", "split": "bbox", "errors": "azimuthal", "radial_range": (1, 6)},
    {"azimuthal_bins": 4, "with_1d": True, "centre_sectors": True, "errors": "poisson"},
    {"azimuth_range": (170, 190), "empty": -1, "flip_rows": True, "split": "none"},
    {"polarization": 0.9, "polarization_offset": 30, "dummy": 20, "dummy_tolerance": 1},
    {"sigma_clip": 1.5, "clip_iterations": 2, "errors": "hybrid", "normalization": 2.5},
    {"percentile": (20, 60), "sum": 5, "kernel": "reference", "threads": 1, "device": "cpu"},
]


@pytest.mark.parametrize("keywords", KEYWORDS, ids=lambda keywords: "-".join(keywords))
def test_keywords_mirror_the_flags(keywords):
    flags = []
    for name, value in keywords.items():
        flags += ["--" + name.replace("_", "-"), *([] if value is True else np.ravel(value))]
    expected = command_line(*flags)
    ai = ringsum.Integrator("g.poni", bins=BINS, **keywords)
    for result in (
        ai.integrate(FRAMES),
        ai.integrate_files("scan.h5"),
        ai.integrate_files(["scan.h5"], output="python.h5"),
        ai.integrate_chunks(read_chunks(), dtype="uint32"),
        ringsum.read("cli.h5"),
    ):
        assert result.ok
        assert_array_equal(result.intensity, expected.intensity, strict=True)
        assert_array_equal(result.sigma, expected.errors)
        assert_array_equal(result.intensity_1d, expected.pattern)
        assert_array_equal(result.sigma_1d, expected.pattern_errors)
        assert_array_equal(result.radial, expected.radial)
        assert_array_equal(result.azimuthal, expected.azimuthal)
        assert_array_equal(result.status, expected.status)
        assert_array_equal(result.invalid_pixels, expected.invalid_pixels)


def test_images_are_arrays_or_files_and_are_copied():
    images = {role: image(n) for n, role in enumerate(["dark", "flat", "absorption", "variance"])}
    images["mask"] = (image(9) > 1.8) * 256
    flags = ["--no-solid-angle"]
    for role, values in images.items():
        np.save(role, values)
        flags += [f"--{role}", f"{role}.npy"]
    expected = command_line(*flags)
    from_arrays = ringsum.Integrator("g.poni", bins=BINS, solid_angle=False, **images)
    from_files = from_arrays.replace(**{role: f"{role}.npy" for role in images})
    halves = [images["mask"] * (np.arange(64) % 2 == side) for side in (0, 1)]
    several = from_arrays.replace(mask=halves, flat=["flat.npy", images["flat"]])
    for role, values in images.items():
        values[:] = 0
        os.remove(f"{role}.npy")
    os.remove("g.poni")
    for ai in (from_arrays, from_files, several, from_files.replace(threads=1)):
        assert_array_equal(ai.integrate(FRAMES).intensity, expected.intensity)
        assert_array_equal(ai.integrate(FRAMES).sigma, expected.errors)


def test_an_output_does_not_pass_for_one_made_with_another_array(ai):
    ai.replace(flat=image(1)).integrate_files("scan.h5", output="out.h5")
    assert ai.replace(flat=image(1)).integrate_files("scan.h5", output="out.h5", resume=True).ok
    with pytest.raises(ringsum.InputError, match="flat"):
        ai.replace(flat=image(2)).integrate_files("scan.h5", output="out.h5", resume=True)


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


def test_a_transposed_monitor_is_refused(ai):
    monitor = np.arange(1.0, 13).reshape(3, 4)
    expected = ai.integrate(FRAMES, monitor=monitor.ravel()).intensity.reshape(3, 4, -1)
    for data, call in [(FRAMES.reshape(3, 4, *FRAMES.shape[1:]), {}), (FRAMES, {"map": (3, 4)})]:
        assert_array_equal(ai.integrate(data, monitor=monitor, **call).intensity, expected)
        with pytest.raises(ringsum.InputError, match=r"shape \(4, 3\)"):
            ai.integrate(data, monitor=monitor.T, **call)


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


def test_an_integrator_with_no_unit_writes_text_in_its_readers():
    ai = ringsum.Integrator("g.poni", bins=BINS)
    for name, unit in ((None, "q_nm^-1"), ("p.xy", "2th_deg"), ("p.dat", "q_A^-1")):
        wanted = ai.replace(unit=unit).integrate(FRAMES)
        result = ai.integrate_files("scan.h5", output=name)
        assert result.unit == unit
        assert_array_equal(result.radial, wanted.radial)
    asked = ai.replace(unit="q_nm^-1").integrate_files("scan.h5", output="q.xy", sum=12)
    assert_allclose(np.loadtxt("q.xy")[:, 0], ai.integrate(FRAMES).radial)
    assert asked.unit == "q_nm^-1"


def test_stacks_of_darks_are_averaged_once_and_outlive_their_files(ai):
    np.save("a.npy", FRAMES[:3])
    np.save("b.npy", FRAMES[3])
    both = ai.replace(dark=["a.npy", "b.npy"], flat="a.npy")
    wanted = ai.replace(dark=FRAMES[:4].mean(axis=0), flat=FRAMES[:3].mean(axis=0))
    os.remove("a.npy")
    for integrator in (both, both.replace(bins=BINS)):
        assert_allclose(integrator.integrate(FRAMES).intensity, wanted.integrate(FRAMES).intensity)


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


def test_lost_frames_warn_every_time_and_keep_their_rows(ai):
    expected = ai.integrate(FRAMES).intensity
    chunks = [chunk for _, chunk in read_chunks()]
    assert_array_equal(ai.integrate_chunks(chunks[1], "u4").intensity, expected[1], strict=True)
    chunks[2], chunks[5], chunks[7] = None, chunks[5][:100], (1, FRAMES[7].tobytes())
    with pytest.warns(
        ringsum.FrameWarning, match="2 of 12 .*frame 2: missing.*frame 5: dam"
    ) as got:
        result = ai.integrate_chunks(chunks, "uint32")
    assert got[0].filename == __file__
    assert not result.ok and len(result.failures) == 2
    assert list(result.status[[2, 5]]) == [ringsum.Status.MISSING, ringsum.Status.DAMAGED]
    expected[[2, 5]] = np.nan
    assert_array_equal(result.intensity, expected)

    script = """import ringsum
ai = ringsum.Integrator("g.poni")
for _ in range(3): ai.integrate_chunks([None], "u4")"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.count("FrameWarning") == 3


@pytest.mark.parametrize("output", [None, "out.h5", "out.xy"])
def test_a_damaged_file_is_named(ai, output):
    with h5py.File("scan.h5", "a") as file:
        file["entry/data/data"].id.write_direct_chunk((4, 0, 0), b"rubbish" * 9)
    with pytest.warns(ringsum.FrameWarning, match=r"frame 4 \(index 4 of .*scan.h5::/entry"):
        result = ai.integrate_files("scan.h5", output=output, frames=slice(2, None, 2))
    assert list(result.status) == [0, 2, 0, 0, 0]
    if output == "out.h5":
        with pytest.warns(ringsum.FrameWarning, match="1 damaged"):
            ringsum.read(output)
        assert_array_equal(ringsum.read(output, slice(2, 4)).intensity, result.intensity[2:4])


def test_monitors_frames_and_maps(ai):
    monitor = np.arange(1.0, 13)
    with h5py.File("scan.h5", "a") as file:
        file["entry/i0"] = monitor
    flags = ["--monitor", "/entry/i0", "--frames", "2:10", "--map", 4, 2, "--snake"]
    command_line(*flags, "--errors", "poisson")
    with h5py.File("cli.h5") as file:
        expected = file["entry/map/I"][()]
    scan = ai.replace(frames=slice(2, 10), map=(4, 2), snake=True)
    for result in (
        scan.integrate(FRAMES, monitor=monitor),
        scan.integrate_files("scan.h5", monitor="/entry/i0"),
        scan.integrate_files("scan.h5", monitor=monitor, output="out.h5"),
    ):
        assert_array_equal(result.intensity, expected, strict=True)
        assert result.map_shape == result.status.shape == (4, 2)

    monitor[4] = 0
    with pytest.warns(ringsum.FrameWarning, match="frame 4: bad monitor"):
        result = scan.integrate(FRAMES, monitor=monitor)
    assert_array_equal(np.argwhere(result.status), [[1, 1]])
    assert_array_equal(np.isnan(result.intensity).all(axis=-1), result.status != 0)


def test_a_large_output_is_read_late_and_never_from_another_run():
    ai = ringsum.Integrator("g.poni", bins=1000, azimuthal_bins=100, errors="poisson")
    result = ai.integrate_files("scan.h5", output="out.h5", compression="bitshuffle-lz4")
    assert_array_equal(result.intensity, ai.integrate(FRAMES).intensity)
    with pytest.raises(ringsum.InputError, match="`overwrite` replaces it"):
        ai.integrate_files("scan.h5", output="out.h5")
    ai.integrate_files("scan.h5", output="out.h5", overwrite=True, normalization=2)
    with pytest.raises(ringsum.RunError, match="has changed"):
        print(result.sigma)


def test_geometries():
    import pyFAI

    expected = ringsum.Integrator("g.poni").integrate(FRAMES[0]).intensity
    theirs = pyFAI.load("g.poni")
    ours = ringsum.Integrator("g.poni")
    poni_file = pyFAI.io.ponifile.PoniFile("g.poni")
    for given in (theirs, theirs.get_config(), poni_file, ours.geometry, ours.poni):
        assert_array_equal(ringsum.Integrator(given).integrate(FRAMES[0]).intensity, expected)
    assert pyFAI.load(ringsum.read_geometry("g.poni")).get_config() == theirs.get_config()

    mask, flat = image(0) > 1.5, image(1)
    theirs.detector.mask, theirs.detector.flatfield = mask, flat
    assert_array_equal(
        ringsum.Integrator(theirs).integrate(FRAMES[0]).intensity,
        ours.replace(mask=mask, flat=flat).integrate(FRAMES[0]).intensity,
    )
    theirs.detector.dummy = 5
    with pytest.raises(ringsum.InputError, match="dummy value of its own"):
        ringsum.Integrator(theirs)
    ringsum.Integrator(theirs, dummy=5)
    theirs.detector.set_pixel_corners(theirs.detector.get_pixel_corners() * 1.1)
    with pytest.raises(ringsum.InputError, match="corners of its own"):
        ringsum.Integrator(theirs)
    with pytest.raises(ringsum.InputError, match="unknown keys: .rot_1"):
        ringsum.Integrator(ours.geometry | {"rot_1": 0.1})


def test_keywords_override_a_config():
    config = {"poni": "g.poni", "nbpt_rad": 7, "unit": "r_mm", "normalization_factor": 4}
    with open("config.json", "w") as file:
        json.dump(config | {"do_solid_angle": True}, file)
    ai = ringsum.Integrator(config="config.json", bins=BINS, solid_angle=False)
    expected = command_line("--config", "config.json", "--no-solid-angle")
    os.remove("config.json")
    assert ai.integrate(FRAMES).unit == "r_mm"
    assert_array_equal(ai.replace(threads=1).integrate(FRAMES).intensity, expected.intensity)


def test_sums_make_the_result(ai):
    cake = ai.replace(azimuthal_bins=3, with_1d=True, radial_range=(1, 5))
    for integrator in (ai, cake):
        sums, result = integrator.sums(FRAMES[0]), integrator.integrate(FRAMES[0])
        assert_allclose(sums.signal / sums.normalization, result.intensity, rtol=1e-5)
        assert_allclose(np.sqrt(sums.variance) / sums.normalization, result.sigma, rtol=1e-5)


def test_xarray_has_units_and_shares_memory(ai):
    result = ai.replace(azimuthal_bins=3, with_1d=True, unit="q_A^-1").integrate(FRAMES, map=(3, 4))
    dataset = result.to_xarray()
    assert dataset.intensity.dims == ("slow", "fast", "azimuthal", "radial")
    assert dataset.sigma_1d.dims == ("slow", "fast", "radial")
    assert (dataset.radial.units, dataset.azimuthal.units) == ("1/angstrom", "degrees")
    assert np.shares_memory(dataset.intensity.values, result.intensity)
    assert ai.integrate(FRAMES[0]).to_xarray().intensity.dims == ("radial",)
    assert ai.integrate(FRAMES, sum=4).to_xarray().status.dims == ("input_frame",)


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"binz": 3}, TypeError, "did you mean `bins`"),
        ({"bins": 2.5}, TypeError, "`bins` cannot be 2.5"),
        ({"bins": 0}, ValueError, "`bins` must be 1 or more"),
        ({"bins": 2**70}, ValueError, "out of range"),
        ({"split": "some"}, ValueError, r"none\|bbox\|full"),
        ({"unit": "furlong"}, ValueError, "q_nm"),
        ({"solid_angle": "no"}, TypeError, "True or False"),
        ({"with_1d": True}, ValueError, "`with_1d` needs `azimuthal_bins`"),
        ({"mask": "absent.npy"}, ValueError, "absent.npy"),
        ({"mask": np.zeros((64, 48))}, ValueError, "transposed"),
        ({"dark": np.zeros(5)}, ValueError, "2D array"),
        ({"device": "abacus"}, ValueError, "abacus"),
        ({"monitor": [1, 2]}, ValueError, "2 values, but the input has 12"),
        ({"monitor": "i0"}, ValueError, "in memory have no counter"),
        ({"frames": slice(20, 30)}, ValueError, "`frames` takes none"),
        ({"map": (5, 5)}, ValueError, "does not fit"),
    ],
)
def test_bad_keywords(keywords, error, words):
    with pytest.raises(error, match=words):
        ringsum.Integrator("g.poni", **keywords).integrate(FRAMES)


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


def test_notices_are_logged(ai, caplog):
    with caplog.at_level(logging.INFO, "ringsum"):
        ai.integrate(FRAMES, sum=5)
    assert "the last row adds up 2 frames" in caplog.text


@pytest.mark.parametrize("first", ["", "import hdf5plugin, h5py"])
def test_it_lives_with_h5py_in_either_order(first):
    script = f"""{first}
import ringsum
ai = ringsum.Integrator("g.poni", azimuthal_bins=2)
ai.integrate_files("scan.h5")
import h5py, hdf5plugin
with h5py.File("scan.h5") as file, h5py.File("copy.h5", "w") as other:
    frames = file["entry/data/data"][()]
    copy = other.create_dataset("frames", data=frames, **hdf5plugin.Bitshuffle())
    ours = ai.integrate_files("scan.h5", output="out.h5", compression="bitshuffle-lz4").intensity
    assert ai.integrate(copy).intensity.tobytes() == ours.tobytes()
    assert copy.id.get_storage_size() < frames.nbytes / 2
with h5py.File("out.h5") as file:
    assert file["entry/data/I"][()].tobytes() == ai.integrate(frames).intensity.tobytes()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_package_runs_the_command():
    done = subprocess.run([sys.executable, "-m", "ringsum", "--version"], capture_output=True)
    assert done.stdout.decode() == f"ringsum {ringsum.__version__}\n"
    assert "portable" in [kernel["name"] for kernel in ringsum.devices()["cpu"]["kernels"]]
