"""Pixel positions and corrections, against pyFAI."""

import json

import numpy as np
import pyFAI
import pytest
from pyFAI import units
from pyFAI.detectors.sensors import ALL_MATERIALS

from geometry_support import (
    POLARIZATION,
    Refused,
    assert_same_corners,
    assert_same_mask,
    probe,
    spline_text,
)
from support import write_poni

SHAPE = (48, 64)
ROWS = range(SHAPE[0])
UNITS = [name for name, unit in units.RADIAL_UNITS.items() if type(unit) is units.Unit]
TILT = {"Rot1": 0.05, "Rot2": -0.08, "Rot3": 0.4}


def config(**extra):
    return json.dumps({"pixel1": 1e-4, "pixel2": 1.3e-4, "max_shape": SHAPE} | extra)


def assert_corrections_match(found, integrator):
    np.testing.assert_allclose(found.solid_angle, integrator.solidAngleArray(found.shape), 2e-6)
    expected = integrator.polarization(found.shape, *POLARIZATION)
    np.testing.assert_allclose(found.polarization, expected, 2e-6)


@pytest.mark.parametrize("seed", range(12))
def test_random_geometries_give_pyfais_corners_bit_for_bit(tmp_path, seed):
    random = np.random.default_rng(seed)
    # Past a right angle, the later seeds look back towards the source.
    turns = {key: random.uniform(-1, 1) * (0.1 if seed < 4 else 3) for key in TILT}
    poni = write_poni(
        tmp_path / "a.poni", Detector_config=config(orientation=seed % 4 + 1), **turns
    )
    unit = ["q_nm^-1", "2th_rad", "r_m"][seed % 3]
    found, theirs = probe(poni, ROWS, unit=unit), pyFAI.load(str(poni))
    np.testing.assert_allclose(found.radial, theirs.center_array(SHAPE, unit), 1e-12)
    np.testing.assert_allclose(found.chi, theirs.center_array(SHAPE, "chi_rad"), 0, 1e-12)
    corners = theirs.corner_array(SHAPE, unit)
    assert np.array_equal(found.corner_radial, corners[..., 0])
    assert np.array_equal(found.corner_chi, corners[..., 1])
    assert_corrections_match(found, theirs)


@pytest.mark.parametrize("origin", [0.0, 2**-8])
def test_a_beam_exactly_on_a_corner_gives_pyfais_azimuths(tmp_path, origin):
    poni = write_poni(tmp_path / "a.poni", pixel=2**-13, Poni1=origin, Poni2=origin)
    found, corners = probe(poni, ROWS), pyFAI.load(str(poni)).corner_array(SHAPE, "2th_rad")
    assert np.array_equal(found.corner_radial, corners[..., 0])
    assert np.array_equal(found.corner_chi, corners[..., 1])


@pytest.mark.parametrize("unit", UNITS)
def test_every_radial_unit(tmp_path, unit):
    poni = write_poni(tmp_path / "a.poni", **TILT)
    found, theirs = probe(poni, ROWS, unit=unit), pyFAI.load(str(poni))
    centres = theirs.center_array(SHAPE, unit, scale=False)
    np.testing.assert_allclose(found.radial, centres, 1e-10)
    corners = theirs.corner_array(SHAPE, unit, scale=False)
    np.testing.assert_allclose(found.corner_radial, corners[..., 0], 2e-7)


@pytest.mark.parametrize(("unit", "words"), [("q", "q_A\\^-1"), ("qip", "qip_nm")])
def test_other_units_are_refused(tmp_path, unit, words):
    with pytest.raises(Refused, match=words):
        probe(write_poni(tmp_path / "a.poni"), unit=unit)


@pytest.mark.parametrize("flip_rows", [False, True])
def test_rows_are_the_same_in_any_order_and_upside_down(tmp_path, flip_rows):
    poni = write_poni(tmp_path / "a.poni", **TILT)
    order = np.array([*range(5, 9), 8, 7, 6, 40, 38, 0, 47, 46])
    plain, found = probe(poni, ROWS), probe(poni, order, flip_rows=flip_rows)
    rows = SHAPE[0] - 1 - order if flip_rows else order
    for name in ("radial", "chi", "corner_radial", "corner_chi", "solid_angle", "polarization"):
        assert np.array_equal(getattr(found, name), getattr(plain, name)[rows]), name


@pytest.mark.parametrize("material", ALL_MATERIALS)
@pytest.mark.parametrize(("thickness", "wavelength"), [(450e-6, 1e-10), (None, 0.45e-10)])
def test_parallax(tmp_path, material, thickness, wavelength):
    sensor = {"material": material} | ({"thickness": thickness} if thickness else {})
    fields = {"Detector_config": config(sensor=sensor, orientation=3), "Wavelength": wavelength}
    poni = write_poni(tmp_path / "a.poni", poni_version=3, Parallax=True, **fields, **TILT)
    found, theirs = probe(poni, ROWS, unit="r_m"), pyFAI.load(str(poni))
    np.testing.assert_allclose(found.radial, theirs.center_array(SHAPE, "r_m"), 0, 1e-9)
    assert_corrections_match(found, theirs)
    assert_same_corners(found, theirs, 3e-9)
    without = probe(write_poni(tmp_path / "b.poni", **fields, **TILT), ROWS, unit="r_m")
    assert np.abs(found.radial - without.radial).max() > 1e-7


def write_spline(path):
    path.write_text(spline_text(*SHAPE))
    return path


@pytest.mark.parametrize("detector", ["Detector", "FReLoN"])
@pytest.mark.parametrize("binning", [[1, 1], [2, 4]])
def test_spline(tmp_path, detector, binning):
    settings = {"splineFile": str(write_spline(tmp_path / "a.spline")), "binning": binning}
    poni = write_poni(tmp_path / "a.poni", Detector=detector, Detector_config=json.dumps(settings))
    theirs = pyFAI.load(str(poni))
    found = probe(poni, range(theirs.detector.shape[0]), unit="r_m")
    assert found.shape == theirs.detector.shape
    np.testing.assert_allclose(found.radial, theirs.center_array(found.shape, "r_m"), 0, 1e-10)
    assert_same_corners(found, theirs, 2e-9)
    assert_corrections_match(found, theirs)
    assert_same_mask(found.mask, theirs.detector.mask)

    (tmp_path / "again.poni").write_text(found.poni)
    assert pyFAI.load(str(tmp_path / "again.poni")).detector == theirs.detector
    assert probe(tmp_path / "again.poni").poni == found.poni


def test_a_spline_is_found_beside_a_poni_from_another_machine(tmp_path):
    spline = write_spline(tmp_path / "a.spline")
    spline.write_bytes(spline.read_bytes().replace(b"\n", b"\r\n"))
    fields = {"poni_version": None, "Detector_config": None, "SplineFile": "C:\\calib\\a.spline"}
    found = probe(write_poni(tmp_path / "a.poni", **fields))
    assert found.shape == SHAPE
    assert f"using {spline}" in found.notices


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:-30], "Y-DISTORTION section has"),
        (lambda text: text[: text.index("Y-DIST")], "no Y-DISTORTION"),
        (lambda text: text.replace("2.0000000E+01", "4.0000000E+01"), "do not ascend"),
        (lambda text: text.replace("4.7000000E+01", "4,7000000E+01"), "4,7000000e"),
    ],
)
def test_a_damaged_spline_is_refused(tmp_path, damage, words):
    spline = write_spline(tmp_path / "a.spline")
    spline.write_text(damage(spline.read_text()))
    with pytest.raises(Refused, match=f"a.spline.*{words}"):
        probe(write_poni(tmp_path / "a.poni", Detector_config='{"splineFile": "a.spline"}'))
