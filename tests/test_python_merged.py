"""ringsum.Merged, and geometries that change, from Python."""

import pickle

import h5py
import numpy as np
import pytest

import ringsum
import support
from moving_detector import Place, assert_true_pattern, write_goniometer

NEAR = Place()
FAR = Place(distance=0.08, pixel=3e-4, shape=(30, 44)).at(9)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def integrators(**of_far):
    return ringsum.Integrator(NEAR.write("a.poni")), ringsum.Integrator(
        FAR.write("b.poni"), **of_far
    )


def test_each_integrator_keeps_its_own_corrections():
    flat = np.random.default_rng(0).uniform(0.5, 2, FAR.shape)
    merged = ringsum.Merged(integrators(flat=flat, normalization=3), bins=60, errors="poisson")
    for copy in (merged, merged, pickle.loads(pickle.dumps(merged))):
        one = copy.integrate([NEAR.frame(), FAR.frame(3) * flat])
        assert one.intensity.shape == one.sigma.shape == merged.result_shape() == (60,)
        assert_true_pattern(one.radial, one.intensity, least_bins=56)

    stacks = [[NEAR.frame(k) for k in (1, 2)], [FAR.frame(3 * k) * flat for k in (1, 2)]]
    out = np.empty(merged.result_shape(2), "f4")
    merged.integrate(stacks, monitor=[1, 2], out=out)
    np.testing.assert_allclose(out, [one.intensity] * 2, rtol=1e-5)
    with pytest.raises(ringsum.InputError, match="own, which differ"):
        merged.integrate(stacks, normalization=2)


def test_files_datasets_and_the_command_agree():
    for name, place in (("a.h5", NEAR), ("b.h5", FAR)):
        support.write_stack(name, [place.counts(seed) for seed in range(4)])
    merged = ringsum.Merged(integrators(), bins=60, device="cpu")
    words = ["a.h5", "--poni", "a.poni", "--merge-with", "b.h5", "b.poni", "--bins", 60]
    wanted = support.integrate("command.h5", words, "--merge", 2, "--device", "cpu").intensity
    written = merged.integrate_files(["a.h5", ["b.h5"]], merge=2, output="out.h5")
    np.testing.assert_array_equal(written.intensity, wanted)
    with h5py.File("b.h5") as file:
        mixed = merged.integrate(["a.h5", file["entry/data/data"]], merge=2)
    np.testing.assert_array_equal(mixed.intensity, wanted)
    by_keyword = merged.integrators[0].integrate("a.h5", merge_with=("b.h5", "b.poni"), merge=2)
    np.testing.assert_array_equal(by_keyword.intensity, wanted)


def test_a_goniometer_takes_arrays_or_numbers():
    arm = ringsum.Integrator(write_goniometer("gonio.json"), bins=100)
    angles = np.array([4.0, 10, 16])
    frames = np.array([NEAR.at(angle).frame() for angle in angles])
    whole = pickle.loads(pickle.dumps(arm)).integrate(frames, motor={"tth": angles}, merge="all")
    assert_true_pattern(whole.radial, whole.intensity[0], least_bins=90)

    rows = arm.integrate(frames, motor={"tth": angles})
    assert rows.intensity.shape == (3, 100) and rows.wavelength == NEAR.wavelength
    np.testing.assert_array_equal(rows.motors["tth"], angles)

    standing = ringsum.Merged(arm.replace(motor={"tth": angle}) for angle in angles)
    np.testing.assert_allclose(standing.integrate(frames).intensity, whole.intensity[0], rtol=1e-5)
    with pytest.raises(ringsum.InputError, match="2 values, but the input has 3 frames"):
        arm.integrate(frames, motor={"tth": angles[:2]})


def test_a_wavelength_for_each_frame_leaves_the_result_without_one():
    wavelengths = [0.8e-10, 1.1e-10]
    frames = [Place(wavelength=wavelength).frame() for wavelength in wavelengths]
    integrator = ringsum.Integrator(NEAR.write("a.poni"), bins=50, per_steradian=True)
    result = integrator.integrate(frames, wavelength=wavelengths)
    assert result.wavelength is None
    for row in result.intensity:
        assert_true_pattern(result.radial, row, least_bins=25)


def test_what_does_not_fit_is_refused():
    frames = [NEAR.frame(), FAR.frame()]
    with pytest.raises(ringsum.InputError, match="bins"):
        ringsum.Merged(integrators(bins=10)).integrate(frames)
    with pytest.raises(ringsum.InputError, match="2 inputs"):
        ringsum.Merged(integrators()).integrate(frames[:1])
    with pytest.raises(ringsum.InputError, match="2 frames, but the first detector has 1"):
        ringsum.Merged(integrators()).integrate([frames[0], [frames[1]] * 2])
    with pytest.raises(ringsum.InputError, match="sigma_clip"):
        ringsum.Merged(integrators(), sigma_clip=3).integrate(frames)
