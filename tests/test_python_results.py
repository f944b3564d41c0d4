"""Results in Python: their shapes, lost frames, outputs and xarray."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
from python_support import BINS, FRAMES, command_line, image, read_chunks, write_inputs

pytestmark = pytest.mark.filterwarnings("error::ringsum.FrameWarning", "error::ringsum.RunWarning")


@pytest.fixture(autouse=True)
def ai(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_inputs()


def test_an_output_does_not_pass_for_one_made_with_another_array(ai):
    ai.replace(flat=image(1)).integrate_files("scan.h5", output="out.h5")
    assert ai.replace(flat=image(1)).integrate_files("scan.h5", output="out.h5", resume=True).ok
    with pytest.raises(ringsum.InputError, match="flat"):
        ai.replace(flat=image(2)).integrate_files("scan.h5", output="out.h5", resume=True)


def test_a_transposed_monitor_is_refused(ai):
    monitor = np.arange(1.0, 13).reshape(3, 4)
    expected = ai.integrate(FRAMES, monitor=monitor.ravel()).intensity.reshape(3, 4, -1)
    for data, call in [(FRAMES.reshape(3, 4, *FRAMES.shape[1:]), {}), (FRAMES, {"map": (3, 4)})]:
        assert_array_equal(ai.integrate(data, monitor=monitor, **call).intensity, expected)
        with pytest.raises(ringsum.InputError, match=r"shape \(4, 3\)"):
            ai.integrate(data, monitor=monitor.T, **call)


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


def test_sums_make_the_result(ai):
    cake = ai.replace(azimuthal_bins=3, with_1d=True, radial_range=(1, 5))
    for integrator in (ai, cake):
        sums, result = integrator.sums(FRAMES[0]), integrator.integrate(FRAMES[0])
        assert_allclose(sums.signal / sums.normalization, result.intensity, rtol=1e-5)
        assert_allclose(np.sqrt(sums.variance) / sums.normalization, result.sigma, rtol=1e-5)


@pytest.mark.parametrize("keywords", [{}, {"sigma_clip": 1.5}, {"like_pyfai": True}])
def test_sums_of_a_stack_need_no_error_model(ai, keywords):
    stack = np.tile(FRAMES, (3, 1, 1)).reshape(2, 18, 48, 64)
    plain = ai.replace(errors=None, solid_angle=False, **keywords)
    sums, wanted = plain.sums(stack), plain.replace(errors="hybrid").integrate(stack)
    assert_allclose(sums.signal / sums.count, wanted.intensity, rtol=1e-6)
    assert_allclose(np.sqrt(sums.variance) / sums.normalization, wanted.sigma, rtol=1e-6)
    if "sigma_clip" not in keywords:
        levels = np.arange(1.0, 37).reshape(2, 18, 1)
        given = plain.sums(stack, variance=np.broadcast_to(levels[..., None], stack.shape))
        assert_allclose(given.variance, levels * sums.normalization2, rtol=1e-6)


def test_xarray_has_units_and_shares_memory(ai):
    result = ai.replace(azimuthal_bins=3, with_1d=True, unit="q_A^-1").integrate(FRAMES, map=(3, 4))
    dataset = result.to_xarray()
    assert dataset.intensity.dims == ("slow", "fast", "azimuthal", "radial")
    assert dataset.sigma_1d.dims == ("slow", "fast", "radial")
    assert (dataset.radial.units, dataset.azimuthal.units) == ("1/angstrom", "degrees")
    assert np.shares_memory(dataset.intensity.values, result.intensity)
    assert ai.integrate(FRAMES[0]).to_xarray().intensity.dims == ("radial",)
    assert ai.integrate(FRAMES, sum=4).to_xarray().status.dims == ("input_frame",)
