"""A goniometer, and a wavelength or an angle for each frame."""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from pyFAI.goniometer import Goniometer
from pyFAI.multi_geometry import MultiGeometry

import support
from moving_detector import Place, assert_true_pattern, write_goniometer
from scans import damage

ARM = Place()
ANGLES = np.array([4.0, 10, 16, 22, 28])
SCAN = ["scan.h5", "--poni", "gonio.json", "--bins", 150]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_goniometer("gonio.json")
    ARM.write("a.poni")


def write_scan(frames, **counters):
    """A counter may be a pair with its units."""
    with h5py.File(support.write_stack("scan.h5", frames), "a") as file:
        for name, given in counters.items():
            values, units = given if isinstance(given, tuple) else (given, None)
            file[f"entry/measurement/{name}"] = np.asarray(values, float)
            if units:
                file[f"entry/measurement/{name}"].attrs["units"] = units


def refusal(*arguments):
    return support.run("integrate", *arguments, "-o", "no.h5", status=2).stderr


def assert_like_multi_geometry(*flags):
    frames = [ARM.at(angle).counts(seed, seed + 1) for seed, angle in enumerate(ANGLES)]
    write_scan(frames, tth=ANGLES, i0=range(1, 6))
    ours = ["--unit", "2th_deg", "--radial-range", 0, 36, "--errors", "poisson", "--monitor", "i0"]
    found = support.integrate("out.h5", SCAN, ours, "--merge", "all", *flags)
    arm = Goniometer.sload("gonio.json")
    peer = MultiGeometry([arm.get_ai(at) for at in ANGLES], "2th_deg", (0, 36), threadpoolsize=0)
    wanted = peer.integrate1d(
        frames,
        150,
        error_model="poisson",
        normalization_factor=[1, 2, 3, 4, 5],
        method=("full", "csr", "cython"),
    )
    filled = wanted.count > 0.01
    assert filled.sum() > 130
    limit = 1e-5 * wanted.intensity + 1e-3 * wanted.sigma
    assert np.all(np.abs(found.intensity[0] - wanted.intensity)[filled] <= limit[filled])
    np.testing.assert_allclose(found.errors[0][filled], wanted.sigma[filled], rtol=1e-4)


def test_a_goniometer_scan_agrees_with_pyfai_on_every_engine(engine):
    assert_like_multi_geometry(engine)


def test_plans_for_one_frame_go_to_the_direct_engine():
    assert_like_multi_geometry("--report", "report.json")
    assert '"direct"' in Path("report.json").read_text()


def test_the_direct_engine_treats_pixels_and_errors_as_the_reference_does():
    frames = np.array([ARM.at(angle).counts(0, 0.002) for angle in ANGLES], "u2")
    frames[:, 3, 4:9], frames[1, 7, 7] = 9999, 65535
    write_scan(frames, tth=ANGLES)
    damage("scan.h5", 2)
    rng = np.random.default_rng(0)
    for name in ("dark", "flat", "variance"):
        np.save(name, rng.uniform(0.5, 1.5, ARM.shape))
    common = [*SCAN, "--dark", "dark.npy", "--flat", "flat.npy", "--dummy", 9999]
    cake = ["--azimuthal-bins", 5, "--with-1d", "--errors", "poisson"]
    for flags in (cake, ["--variance", "variance.npy"], ["--errors", "poisson", "--like-pyfai"]):
        direct = support.integrate("a.h5", common, flags, "--device", "cpu", status=3)
        wanted = support.integrate("b.h5", common, flags, "--kernel", "reference", status=3)
        assert list(direct.status) == [0, 0, support.DAMAGED, 0, 0]
        for name, values in vars(wanted).items():
            if values is not None:
                np.testing.assert_allclose(getattr(direct, name), values, rtol=1e-6, atol=1e-9)


def test_a_scan_from_a_list_of_positions_gives_the_true_pattern_as_text():
    for number, angle in enumerate(ANGLES):
        np.save(f"arm_{number}.npy", ARM.at(angle).frame())
    np.savetxt("tth.txt", ANGLES)
    flags = ["--motor", "tth=tth.txt", "--merge", "all", "--unit", "q_nm^-1", "-o", "powder.xy"]
    support.run("integrate", "arm_*.npy", SCAN[1:], flags)
    assert_true_pattern(*np.loadtxt("powder.xy").T, least_bins=140)


def test_rows_equal_separate_runs_whatever_their_statistics():
    angles = [4, 4, 10, 10, 4, 4, 10, 10]
    write_scan([ARM.at(angle).counts(seed) for seed, angle in enumerate(angles)], tth=angles)
    flags = ["--radial-range", 0, 20, "--sigma-clip", 2, "--errors", "azimuthal", "--sum", 2]
    found = support.integrate("out.h5", SCAN, flags, "--device", "cpu")
    for angle, rows in ((4, [0, 2]), (10, [1, 3])):
        poni = ARM.at(angle).write("at.poni")
        fixed = ["scan.h5", "--poni", poni, "--trust", "geometry"]
        alone = support.integrate("one.h5", fixed, SCAN[3:], flags)
        np.testing.assert_allclose(found.intensity[rows], alone.intensity[rows], rtol=1e-5)
        np.testing.assert_allclose(found.errors[rows], alone.errors[rows], rtol=1e-4)
    assert "frames 0 and 2" in (said := refusal(SCAN, "--sum", 2, "--frames", "::2"))
    assert "--merge" in said


@pytest.mark.parametrize("repeats", [1, 20])
def test_repeated_scans_have_the_same_bits_on_any_threads(repeats):
    angles = np.tile(np.repeat(np.arange(3.0, 12), repeats), 2)
    write_scan([ARM.at(angle).counts(seed) for seed, angle in enumerate(angles)], tth=angles)
    flags = [*SCAN, "--merge", 9 * repeats, "--errors", "poisson", "--device", "cpu"]
    one = support.integrate("one.h5", flags, "--threads", 1)
    many = support.integrate("many.h5", flags, "--threads", 8)
    assert len(one.intensity) == 2 and np.isfinite(one.intensity).all()
    np.testing.assert_array_equal(many.intensity, one.intensity)
    np.testing.assert_array_equal(many.errors, one.errors)


def integrate_with_and_without_plans(*flags, status=0):
    """With more threads than positions, they build each plan together."""
    words = [*SCAN, *flags, "--device", "cpu", "--threads"]
    without = support.integrate("one.h5", words, 1, status=status)
    with_plans = support.integrate("many.h5", words, 8, status=status)
    for name, values in vars(with_plans).items():
        np.testing.assert_array_equal(getattr(without, name), values, err_msg=name)
    return without


@pytest.mark.parametrize(
    "flags",
    [
        "--errors poisson --merge all --polarization 0.9 --flip-rows",
        "--variance variance.npy --azimuthal-bins 5 --with-1d",
        "--errors poisson --split bbox --regions regions.npy",
        "--errors poisson --like-pyfai --unit 2th_deg --radial-range 9 25",
    ],
)
def test_a_position_has_the_same_bits_with_and_without_a_plan(flags):
    place = Place(pixel=4e-5, shape=(270, 250))  # a band of weights ends within a pixel row
    write_goniometer("gonio.json", place)
    frames = np.array([place.at(angle).counts(0) for angle in ANGLES])
    frames[:, 3, 4:9] = 9999
    write_scan(frames, tth=ANGLES[::-1] - 4)  # the last has the beam on the detector
    rng = np.random.default_rng(0)
    for name in ("dark", "flat", "variance"):
        image = rng.uniform(0.5, 1.5, place.shape)
        image[rng.random(place.shape) < 0.01] = np.nan
        np.save(name, image)
    np.save("mask", (rng.random(place.shape) < 0.05).astype("u1"))
    np.save("regions", rng.integers(0, 3, place.shape))
    images = ["--dark", "dark.npy", "--flat", "flat.npy", "--mask", "mask.npy"]
    found = integrate_with_and_without_plans(*images, "--dummy", 9999, *flags.split())
    assert np.isfinite(found.intensity).sum() > 100


def test_saturation_is_judged_by_the_rings_of_the_frames_own_position():
    frames = np.full((5, *ARM.shape), 10, "u2")
    frames[2, 5::6, 3::7] = 65535  # many, but far apart
    y, x = np.indices(ARM.shape)
    frames[3, np.abs(np.hypot(y - 15, x - 23) - 10) < 1] = 65535  # from 2.06 to 2.52 degrees
    write_scan(frames, tth=[10, 16, 22, 0, 28])
    for chosen, statuses in ((":", [0, 0, 0, 5, 0]), ("::3", [0, 5])):
        found = integrate_with_and_without_plans("--frames", chosen, status=3)
        assert list(found.status) == statuses
    words = [*SCAN, "--frames", "::3", "--unit", "2th_deg", "--device", "cpu", "--threads", 1]
    said = support.run("integrate", words, "-o", "out.h5", status=3).stderr
    assert re.search(r"near 2\.[1-5] 2th_deg is saturated", said), said


def test_an_energy_scan_lands_on_one_q_axis():
    energies = np.array([10.0, 12, 15, 19])
    wavelengths = 12.398419843320026e-10 / energies
    write_scan([Place(wavelength=w).at(6).frame() for w in wavelengths], energy=(energies, "keV"))
    scan = ["scan.h5", "--poni", ARM.at(6).write("a.poni"), "--bins", 100]
    assert "--wavelength" in refusal(scan)
    found = support.integrate("out.h5", scan, "--wavelength", "energy", "--per-steradian")
    for row in found.intensity:
        assert_true_pattern(found.radial, row, least_bins=40)
    with h5py.File("out.h5") as file:
        np.testing.assert_allclose(file["entry/frames/motors/wavelength"], wavelengths, rtol=1e-9)

    merging = [*scan, "--merge", "all"]
    merged = support.integrate("out.h5", merging, "--wavelength", "energy")
    assert_true_pattern(merged.radial, merged.intensity[0], least_bins=90)
    assert "wavelengths" in refusal(merging, "--wavelength", "energy", "--unit", "2th_deg")
    assert "wavelength changes" in refusal(merging, "--unit", "2th_deg")
    np.savetxt("angstroms.txt", wavelengths * 1e10)
    assert "give metres" in refusal(scan, "--wavelength", "angstroms.txt")

    formulas = {"rot2_expr": "-6 * pi / 180", "wavelength_expr": "hc * 1e-10 / tth"}
    write_goniometer("gonio.json", **formulas)
    by_formula = support.integrate(
        "out.h5", SCAN[:3], "--bins", 100, "--motor", "tth=energy", "--merge", "all"
    )
    np.testing.assert_allclose(by_formula.intensity, merged.intensity, rtol=1e-5)


def test_each_frame_has_its_own_incident_angle():
    alphas = np.array([0.2, 2.0])
    write_scan([ARM.counts(seed) for seed in range(2)], alpha=(np.radians(alphas), "rad"))
    flags = ["scan.h5", "--poni", "a.poni", "--unit", "qip_nm^-1", "--radial-range", -6, 8]
    flags += ["--bins", 20, "--second-unit", "qoop_nm^-1", "--second-bins", 15]
    flags += ["--second-range", -4, 6, "--tilt-angle", 3]
    found = support.integrate("out.h5", flags, "--incident-angle", "alpha")
    for row, alpha in enumerate(alphas):
        alone = support.integrate("one.h5", flags, "--incident-angle", alpha)
        np.testing.assert_allclose(found.intensity[row], alone.intensity[row], rtol=1e-5)
    assert not np.allclose(found.intensity[0], alone.intensity[0], rtol=1e-3, equal_nan=True)


def test_a_frame_without_a_position_is_flagged_or_skipped():
    known = np.where(ANGLES == 4, np.nan, ANGLES)
    write_scan([ARM.at(angle).frame() for angle in ANGLES], tth=known)
    done = support.run("integrate", SCAN, "-o", "rows.h5", status=3)
    assert "geometry is unknown" in done.stderr
    rows = support.read_result("rows.h5")
    assert list(np.isnan(rows.intensity).all(axis=1)) == [True, False, False, False, False]
    merged = support.integrate("out.h5", SCAN, "--merge", "all", status=3)
    assert np.isnan(merged.intensity).all()
    skipped = support.integrate("out.h5", SCAN, "--merge", "all", "--skip-flagged", status=3)
    assert_true_pattern(skipped.radial, skipped.intensity[0], least_bins=140)


def test_resume_compares_the_motors_and_the_calibration():
    write_scan([ARM.at(angle).counts(0) for angle in ANGLES])
    np.savetxt("tth.txt", ANGLES)
    flags = [*SCAN, "--motor", "tth=tth.txt", "--radial-range", 0, 40, "--device", "cpu"]
    whole = support.integrate("out.h5", flags)
    with h5py.File("out.h5", "a") as file:
        file["entry/frames/status"][3] = support.NOT_YET_DONE
        np.testing.assert_array_equal(file["entry/frames/motors/tth"], ANGLES)
        assert b"trans_function" in file["entry/reduction/geometry_source"][()]
    again = ["integrate", flags, "-o", "out.h5", "--resume"]
    np.savetxt("tth.txt", ANGLES + [0, 0, 0.01, 0, 0])
    assert "the values of tth" in support.run(*again, status=2).stderr
    np.savetxt("tth.txt", ANGLES)
    write_goniometer("gonio.json", rot1_expr="(tth - 4) / 100")
    assert "goniometer" in support.run(*again, status=2).stderr
    write_goniometer("gonio.json")
    assert "(4 earlier)" in support.run(*again).stderr
    np.testing.assert_array_equal(support.read_result("out.h5").intensity, whole.intensity)


def test_motors_that_do_not_fit_are_refused():
    write_scan([ARM.frame()] * 3, angle=[1, 2, 3], nothing=[np.nan] * 3)
    assert "--motor tth=SOURCE" in refusal(SCAN)
    assert "no motor tht; it has tth" in refusal(SCAN, "--motor", "tht=angle")
    assert "goniometer" in refusal("scan.h5", "--poni", "a.poni", "--motor", "tth=angle")
    assert "no frame has a geometry" in refusal(SCAN, "--motor", "tth=nothing")
    for count in (2, 4):
        np.savetxt("tth.txt", np.arange(count))
        assert f"{count} values" in refusal(SCAN, "--motor", "tth=tth.txt")
