"""Geometries that come from a goniometer's file, or from Fit2D's numbers."""

import json
import pickle

import h5py
import numpy as np
import pyFAI
import pytest
from pyFAI import goniometer
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

import ringsum
import support

KEYS = ("dist", "poni1", "poni2", "rot1", "rot2", "rot3")
FORMULAS = {
    "dist_expr": "d - 2**-9*4 + hypot(L, l) / 1e3 / 2",
    "poni1_expr": "-2**2 * -.5e-3 + 1/2 * 1.e-4 * 2**3**.5",
    "poni2_expr": "abs(--log10(d)) * 1e-3 - exp(-tth) * log(2) / sqrt(9e6)",
    "rot1_expr": "scale * tth * pi / 180 - arctan2(L, +l) * arctan(1) / 10",
    "rot2_expr": "arcsin(sin(0.1) * cos(tth)) - tan(0.1) * (arccos(d) - 1 - 0.5)",
    "rot3_expr": "energy / 100",
    "wavelength_expr": "hc * 1e-10 / energy",
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    return support.write_stack(tmp_path_factory.mktemp("frames") / "a.h5", support.random_frames(1))


def save_goniometer(path):
    names = {"param_names": ["d", "scale"], "pos_names": ["tth", "energy"]}
    function = goniometer.ExtendedTransformation(**FORMULAS, **names, constants={"L": 3, "l": 4})
    detector = pyFAI.detectors.Detector(1e-4, 1e-4, max_shape=(48, 64))
    theirs = goniometer.Goniometer([0.05, 1.01], function, detector, wavelength=2e-10)
    theirs.save(str(path))
    return theirs


def assert_recorded_geometry(folder, stack, flags, theirs):
    support.integrate(folder / "out.h5", stack, *flags, "--bins", 10, "--device", "cpu")
    with h5py.File(folder / "out.h5") as file:
        (folder / "out.poni").write_bytes(file["entry/reduction/geometry"][()])
    ours = pyFAI.load(str(folder / "out.poni"))
    for key in (*KEYS, "wavelength", "pixel1", "pixel2"):
        assert getattr(ours, key) == pytest.approx(getattr(theirs, key), rel=1e-13, abs=1e-30), key


def test_a_goniometer_gives_pyfais_geometry(tmp_path, stack):
    theirs = save_goniometer(tmp_path / "arm.json").get_ai((12.5, 9.1))
    flags = ("--poni", tmp_path / "arm.json", "--motor", "tth=12.5", "--motor", "energy=9.1")
    assert_recorded_geometry(tmp_path, stack, flags, theirs)
    motors = {"tth": 12.5, "energy": 9.1}
    integrator = ringsum.Integrator(tmp_path / "arm.json", bins=10, device="cpu")
    (tmp_path / "arm.json").unlink()
    found = pickle.loads(pickle.dumps(integrator)).integrate(stack, motor=motors)
    np.testing.assert_array_equal(
        found.intensity, support.read_result(tmp_path / "out.h5").intensity
    )


def test_the_corpus_goniometer(tmp_path, corpus):
    path = corpus / "json-config" / "pyfai-goniometer__ROBL_v2.json"
    stack = support.write_stack(tmp_path / "a.h5", support.random_frames(1, (195, 487)))
    theirs = goniometer.Goniometer.sload(str(path)).get_ai(20.0)
    assert_recorded_geometry(tmp_path, stack, ("--poni", path, "--motor", "pos=20"), theirs)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("rot1_expr", "tth^2", "write **"),
        ("rot1_expr", "dist * 2", "'dist' is no parameter, motor or constant"),
        ("rot1_expr", "sinh(tth)", "the function 'sinh'"),
        ("rot1_expr", "hypot(tth)", "takes 2"),
        ("rot1_expr", "tth > 2", "from '> 2' on"),
        ("rot1_expr", "0,5 * tth", "from ',5 * tth' on"),
        ("rot1_expr", "(tth", "ends too soon"),
        ("rot1_expr", "(" * 4000 + "1" + ")" * 4000, "nested more than 100"),
        ("rot1_expr", "1+" * 5000 + "1", "longer than 10000"),
        ("rot1_expr", "log(-tth)", "gives no geometry"),
        ("rot_1_expr", "tth", "'rot_1_expr'"),
        ("poni2_expr", None, "poni2_expr"),
        ("param_names", ["d", "scale", "more"], "expected 3 numbers"),
        ("constants", {"tth": 1}, "'tth' names two things"),
        ("wavelength_expr", "hc / energy", "must give metres"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_goniometer_that_cannot_be_honoured_is_refused(tmp_path, stack, key, value, words):
    path = tmp_path / "arm.json"
    save_goniometer(path)
    content = json.loads(path.read_text())
    content["trans_function"][key] = value
    path.write_text(json.dumps(content))
    flags = ("--poni", path, "--motor", "tth=1", "--motor", "energy=9", "-o", tmp_path / "out.h5")
    assert words in support.run("integrate", stack, *flags, status=2).stderr


@pytest.mark.parametrize(("tilt", "plane"), [(0, 0), (7.5, 31), (-20, -140)])
def test_fit2d_numbers_give_pyfais_geometry(tmp_path, stack, tilt, plane):
    theirs = AzimuthalIntegrator(pixel1=1e-4, pixel2=1e-4, wavelength=7e-11)
    theirs.setFit2D(25.5, 30.2, 19.7, tilt, plane)
    flags = ("--fit2d", 25.5, 30.2, 19.7, tilt, plane, "--pixel-size", 1e-4, "--wavelength", 7e-11)
    assert_recorded_geometry(tmp_path, stack, flags, theirs)


def test_fit2d_takes_a_named_detector_with_its_gaps(tmp_path):
    frames = np.where(pyFAI.detectors.Pilatus200k().mask, 1000, 5).astype("int32")
    numbers = {"fit2d": (100, 200, 210, 0, 0), "detector": "Pilatus 200k"}
    integrator = ringsum.Integrator(**numbers, bins=10, solid_angle=False, device="cpu")
    found = pickle.loads(pickle.dumps(integrator)).integrate(frames, wavelength=1e-10)
    np.testing.assert_allclose(found.intensity, 5, 1e-6)
