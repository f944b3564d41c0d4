"""ringsum.pyfai against pyFAI: whole scripts, then what a script could trip on."""

import copy
import inspect
import logging
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fabio
import h5py
import numpy as np
import pyFAI
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyFAI.containers import PolarizationDescription
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

import ringsum
import ringsum.pyfai
import support

logging.getLogger("pyFAI").setLevel(logging.ERROR)

SCRIPTS = sorted(Path(__file__).with_name("pyfai_scripts").glob("*.py"))
CALLS = ("integrate1d", "integrate2d", "sigma_clip", "medfilt1d_ng")
FRAME = support.random_frames(1, dtype="int32", mean=200)[0]
GEOMETRY = {"dist": 0.02, "poni1": 2.1e-3, "poni2": 3.3e-3, "rot1": 0.05, "wavelength": 1e-10}


@pytest.fixture(autouse=True)
def no_garbage_collection(monkeypatch):
    """pyFAI collects at each change of geometry, which takes longer than the rest of a test."""
    monkeypatch.setattr(AzimuthalIntegrator, "collect_garbage", lambda *_, **__: None)


@pytest.fixture(scope="module")
def beamline(tmp_path_factory):
    """A folder with what the scripts read."""
    folder, rng = tmp_path_factory.mktemp("beamline"), np.random.default_rng(1)
    ai = AzimuthalIntegrator(0.09, 0.021, 0.04, 0.02, -0.03, detector="Pilatus200k")
    ai.wavelength = 1e-10
    ai.save(str(folder / "geometry.poni"))
    q, chi = ai.center_array(unit="q_nm^-1"), ai.center_array(unit="chi_rad")
    gaps = ai.detector.mask != 0

    def expose(strain=0.0):
        rings = sum(np.exp(-(((q - at * (1 + strain)) / 0.2) ** 2)) for at in (12, 17, 21, 28))
        frame = rng.poisson(40 + 900 * rings * (1.2 + np.cos(2 * chi))).astype("int32")
        frame[gaps] = -1
        return frame

    spotty = expose()
    spotty[(rng.random(q.shape) < 1e-3) & ~gaps] = 40_000
    images = {"powder": expose(), "spotty": spotty, "beamstop": (q < 1.5).astype("uint8")}
    for name, image in images.items():
        fabio.edfimage.EdfImage(image).write(folder / f"{name}.edf")
    with h5py.File(folder / "scan.h5", "w") as file:
        file["frames"] = [expose(0.01 * step) for step in range(4)]
        file["diode"] = [1.02e5, 0.97e5, 0.91e5, 0.88e5]
    dark = rng.normal(100, 2, (200, 260)).astype("float32")
    frames = (dark + rng.poisson(500, (2, *dark.shape))).astype("uint16")
    frames[rng.random(frames.shape) < 0.01] = 0
    np.savez(folder / "panel.npz", frames=frames, dark=dark, flat=rng.normal(1, 0.05, dark.shape))
    return folder


def assert_same(ours, theirs, where="result", rtol=2e-5):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_same(ours[key], theirs[key], key, rtol)
    elif isinstance(theirs, tuple | list):
        assert len(ours) == len(theirs), where
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}[{index}]", rtol)
    elif theirs is None or isinstance(theirs, str):
        assert ours == theirs, where
    else:
        assert np.shape(ours) == np.shape(theirs), where
        assert np.any(np.nan_to_num(theirs)), f"{where} shows nothing"
        assert_allclose(ours, theirs, rtol=rtol, atol=1e-12, err_msg=where)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_gives_pyfais_results_with_its_import_changed(script, beamline, monkeypatch):
    monkeypatch.chdir(beamline)

    def run(source):
        names = {}
        exec(compile(source, script, "exec"), names)
        return names

    source = script.read_text()
    theirs = run(source)
    ours = run(source.replace("\nimport pyFAI\n", "\nimport ringsum.pyfai as pyFAI\n"))
    assert (ours["pyFAI"], theirs["pyFAI"]) == (ringsum.pyfai, pyFAI)
    assert_same(ours["results"], theirs["results"])


def both(**changes):
    settings = GEOMETRY | {"pixel1": 1e-4, "pixel2": 1e-4} | changes
    return ringsum.pyfai.AzimuthalIntegrator(**settings), AzimuthalIntegrator(**settings)


@pytest.fixture
def ai():
    return both()[0]


@pytest.fixture
def plans(monkeypatch):
    """Grows by one for each integrator that is made."""
    made, original = [], ringsum.Integrator

    def make(*arguments, **keywords):
        made.append(keywords)
        return original(*arguments, **keywords)

    monkeypatch.setattr(ringsum, "Integrator", make)
    return made


@pytest.mark.parametrize("name", [*CALLS, "__init__", "setFit2D", "center_array"])
def test_arguments_and_defaults_are_pyfais(name):
    def signature(cls):
        parameters = inspect.signature(getattr(cls, name)).parameters.values()
        return [(p.name, p.kind, str(p.default)) for p in parameters if p.kind != p.VAR_KEYWORD]

    assert signature(ringsum.pyfai.AzimuthalIntegrator) == signature(AzimuthalIntegrator)


RNG = np.random.default_rng(2)
ARGUMENTS = {
    "correctSolidAngle": False,
    "variance": RNG.uniform(150, 250, FRAME.shape),
    "error_model": "hybrid",
    "radial_range": (0, 9),
    "azimuth_range": (-180, 40),
    "mask": RNG.random(FRAME.shape) < 0.2,
    "dummy": 200,
    "polarization_factor": PolarizationDescription(0.8, 0.4),
    "dark": RNG.uniform(0, 5, FRAME.shape),
    "flat": RNG.uniform(0.9, 1.1, FRAME.shape),
    "absorption": RNG.uniform(0.7, 0.8, FRAME.shape),
    "unit": pyFAI.units.TTH_RAD,
    "normalization_factor": -2.5,
}


@pytest.mark.parametrize("call", CALLS)
def test_each_argument_acts_as_in_pyfai(call):
    size = (12, 5) if call == "integrate2d" else (12,)
    known = inspect.signature(getattr(AzimuthalIntegrator, call)).parameters
    for name in ARGUMENTS.keys() & known.keys():
        given = {"error_model": "poisson", "method": ("no", "csr", "cython"), name: ARGUMENTS[name]}
        ours, theirs = (getattr(each, call)(FRAME, *size, **given) for each in both())
        assert_same(ours, theirs, name)
        sums = ["sum_signal", "sum_normalization", "count"]
        sums += ["sum_variance", "sum_normalization2", "std", "sem"] * ("error_model" in given)
        for attribute in sums:
            assert_same(getattr(ours, attribute), getattr(theirs, attribute), f"{name} {attribute}")


def test_method_names_split_as_in_pyfai():
    ours, theirs = both()
    names = "csr lut nosplit_csr nosplit_lut full_csr full_lut no_csr bbox_csr"
    names += " BBox splitbbox splitpixel full"
    for method in [*names.split(), "cython", "numpy", "python", None, ["bbox", "CSC", "cython"]]:
        wanted = theirs.integrate1d(FRAME, 12, method=method)
        for spelling in (method, wanted.method):
            found = ours.integrate1d(FRAME, 12, method=spelling)
            assert found.method.split == wanted.method.split_lower
            assert_same(found, wanted, str(method))


def test_a_mask_replaces_the_gaps():
    frame = support.random_frames(1, (407, 487), "float32")[0]
    frame[195:212] = 1000
    ours, theirs = both(detector="Pilatus200k", pixel1=None, pixel2=None)
    assert_array_equal(ours.mask, theirs.mask)
    unmasked = [each.integrate1d(frame, 20, mask=np.zeros(frame.shape)) for each in (ours, theirs)]
    assert_same(*unmasked)
    assert unmasked[0].intensity.max() > 2 * ours.integrate1d(frame, 20).intensity.max()


def test_the_azimuth_can_run_from_zero():
    ours, theirs = both()
    given = {"azimuth_range": (190, 300), "radial_range": (1, 8), "method": "full"}
    for each in (ours, theirs):
        each.setChiDiscAtZero()
    found, wanted = (each.integrate2d(FRAME, 4, 3, **given) for each in (ours, theirs))
    assert_same(found, wanted, rtol=1e-4)
    with pytest.raises(ringsum.InputError, match=r"azimuth_range=\(0, 360\)"):
        ours.integrate2d(FRAME, 4, 4)
    assert_same(ours.center_array(FRAME.shape, "chi_deg"), theirs.center_array(None, "chi_deg"))


def test_pixel_positions_are_pyfais_in_every_unit():
    ours, theirs = both(
        orientation=2, detector=pyFAI.detectors.Detector(1e-4, 1e-4, None, (48, 64))
    )
    for unit in ringsum.pyfai.units._UNITS:
        wanted = theirs.center_array(FRAME.shape, unit)
        assert_allclose(ours.center_array(FRAME.shape, unit), wanted, rtol=1e-6, err_msg=unit)


def test_plans_are_kept_and_changes_noticed(ai, plans):
    mask, flat = np.zeros(FRAME.shape, bool), np.ones(FRAME.shape)

    def integrate(**given):
        return ai.integrate1d(FRAME, 12, mask=mask, flat=flat, **given).intensity

    seen = [integrate()]
    ai.integrate2d(FRAME, 12)
    assert_array_equal(integrate(normalization_factor=2, metadata={}), seen[0] / 2)
    for scale in (1, 2):
        assert_allclose(integrate(variance=FRAME * scale), seen[0], rtol=1e-6)
    assert len(plans) == 2
    changes = [
        lambda: mask.__setitem__((30, 30), True),
        lambda: flat.__setitem__((5, 5), 1.5),
        lambda: setattr(ai, "rot2", 0.01),
        lambda: setattr(ai.detector, "pixel1", 1.1e-4),
        lambda: setattr(ai, "darkcurrent", np.ones(FRAME.shape)),
    ]
    for change in changes:
        change()
        seen.append(integrate())
        assert not np.array_equal(seen[-1], seen[-2])
    assert len(plans) == 2 + len(changes)


def test_results_own_their_arrays(ai):
    first = ai.integrate1d(FRAME, 12)
    wanted = copy.deepcopy(first)
    first.radial[:] = first.intensity[:] = 0
    assert first.count.sum() == pytest.approx(FRAME.size)
    assert_same(ai.integrate1d(FRAME, 12), wanted)


def test_sums_are_refused_once_their_frame_is_gone_or_changed(ai):
    frame, stack = FRAME.copy(), np.stack([FRAME + 2, FRAME])
    dropped, kept = ai.integrate1d(FRAME + 1, 12), ai.integrate1d(stack[1], 12)
    changed = ai.integrate1d(frame, 12)
    frame[20, 20] += 1
    assert kept.sum_signal.sum() == pytest.approx(FRAME.sum())
    for result, cause in ((dropped, "gone"), (changed, "changed")):
        with pytest.raises(ringsum.InputError, match=cause):
            _ = result.count


def test_integrators_and_results_can_be_pickled(ai):
    ai.mask = ARGUMENTS["mask"]
    result = ai.integrate2d(FRAME, 12, 4, error_model="poisson")
    count = result.count
    twin, sent = pickle.loads(pickle.dumps((ai, result)))
    assert_same(twin.integrate2d(FRAME, 12, 4, error_model="poisson"), sent)
    assert_array_equal(sent.count, count)
    assert sent.unit[0].label == result.radial_unit.label


def test_pyfais_own_objects_are_taken_with_their_images():
    theirs = both()[1]
    theirs.mask, theirs.flatfield = ARGUMENTS["mask"], ARGUMENTS["flat"]
    for ours in (ringsum.pyfai.load(theirs), both(detector=theirs.detector)[0]):
        assert_same(ours.integrate1d(FRAME, 12), theirs.integrate1d(FRAME, 12))
    theirs.detector.dummy = 7
    with pytest.raises(ringsum.InputError, match="dummy"):
        ringsum.pyfai.load(theirs)
    theirs.detector.max_shape = FRAME.shape
    theirs.detector.set_pixel_corners(theirs.detector.get_pixel_corners() * 1.01)
    with pytest.raises(ringsum.InputError, match="corners"):
        ringsum.pyfai.load(theirs)


def test_a_binned_detector_has_both_shapes():
    config = {"pixel1": 150e-6, "pixel2": 150e-6}
    ours, theirs = (each.detector_factory("Eiger2_1M", config) for each in (ringsum.pyfai, pyFAI))
    assert (ours.shape, ours.max_shape) == (theirs.shape, theirs.max_shape)
    assert ours.shape != ours.max_shape


def test_metadata_cannot_spoil_a_file(ai, tmp_path):
    metadata = {"Dim_1": 7, "note": "a } b ;\nDim_2 = 1", "sample": "Fe₂O₃"}
    cake = ai.integrate2d(FRAME, 12, 4, filename=tmp_path / "cake.edf", metadata=metadata)
    assert_array_equal(fabio.open(tmp_path / "cake.edf").data, cake.intensity)
    pattern = ai.integrate1d(FRAME, 12, filename=tmp_path / "pattern.dat", metadata=metadata)
    assert_allclose(np.loadtxt(tmp_path / "pattern.dat", unpack=True), pattern, rtol=1e-6)


def test_threads_share_an_integrator(ai):
    def integrate(index):
        result = ai.integrate1d(FRAME + index, 10 + index % 3)
        return result.intensity, result.sum_signal

    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(integrate, range(60))), list(map(integrate, range(60))), rtol=0)


REFUSED = {
    "method": lambda ai: ai.integrate1d(FRAME, 9, method="CSR"),
    "splitPixel": lambda ai: ai.integrate1d(FRAME, 9, method="splitPixel"),
    "'python'": lambda ai: ai.integrate1d(FRAME, 9, method=("bbox", "histogram", "python")),
    "weighted_average": lambda ai: ai.integrate1d(
        FRAME, 9, method=AzimuthalIntegrator.DEFAULT_METHOD_1D.unweighted
    ),
    "power of the cosine": lambda ai: ai.integrate1d(FRAME, 9, correctSolidAngle=1),
    "a.xrdml": lambda ai: ai.integrate1d(FRAME, 9, filename="a.xrdml"),
    "through 180": lambda ai: ai.integrate1d(FRAME, 9, azimuth_range=(170, 190)),
    "no error model": lambda ai: ai.sigma_clip(FRAME, 9),
    "clips wrongly": lambda ai: ai.sigma_clip(FRAME, 9, error_model="poisson", method="csr"),
    "no hybrid": lambda ai: ai.integrate1d(FRAME, 9, error_model="hybrid", method="bbox"),
    "ignores pixelX": lambda ai: ai.setFit2D(100, 20, 30, pixelX=50, pixelY=50),
    "lone": lambda ai: both(pixel2=None),
    "unknown keys: rot_1": lambda ai: ai.set_config({"rot_1": 0.1}),
    "differs": lambda ai: (
        ai.integrate1d(FRAME, 9) + ai.integrate1d(FRAME, 9, normalization_factor=2)
    ),
    "pseudo": lambda ai: ai.integrate2d(FRAME, 9, method=("pseudo", "histogram", "cython")),
    "qip_nm": lambda ai: ai.integrate1d(FRAME, 9, unit="qip_nm^-1"),
    "chi_deg": lambda ai: ai.integrate1d(FRAME, 9, unit="chi_deg"),
    "second axis": lambda ai: ai.integrate2d(FRAME, 9, unit=("qx_nm^-1", "qy_nm^-1")),
    "npt_azim": lambda ai: ai.integrate2d(FRAME, 9, 0),
    "error_model": lambda ai: ai.integrate1d(FRAME, 9, error_model="gauss"),
    "needs variance": lambda ai: ai.integrate1d(FRAME, 9, error_model="variance"),
    "variance": lambda ai: ai.integrate1d(FRAME, 9, variance=FRAME.T),
    "azimuthal": lambda ai: ai.medfilt1d_ng(FRAME, error_model="azimuthal"),
    "delta_dummy": lambda ai: ai.integrate1d(FRAME, 9, delta_dummy=1),
    "polarization": lambda ai: ai.integrate1d(FRAME, 9, polarization_factor=True),
    "range": lambda ai: ai.integrate1d(FRAME, 9, radial_range=(1, np.inf)),
    "mask": lambda ai: ai.integrate1d(FRAME, 9, mask=FRAME.T < 0),
    "normalization": lambda ai: ai.integrate1d(FRAME, 9, normalization_factor=0),
    "one frame": lambda ai: ai.integrate1d(FRAME[None], 9),
    "npt_rad": lambda ai: ai.sigma_clip(FRAME, npt_rad=9),
    "count": lambda ai: ai.medfilt1d_ng(FRAME, 9).count,
    "union": lambda ai: ai.integrate1d(FRAME, 9).union,
    "dummy": lambda ai: setattr(ai.detector, "dummy", 0),
    "correct_SA_spline": lambda ai: setattr(ai, "correct_SA_spline", False),
    "binned": lambda ai: both(detector="Eiger2_4M", pixel1=150e-6, pixel2=150e-6),
    "Pilatus7M": lambda ai: ringsum.pyfai.detectors.Pilatus7M,
    "gain": lambda ai: ringsum.pyfai.detectors.Pilatus1M(gain=2),
    "type_": lambda ai: ringsum.pyfai.load(ai, type_="pyFAI.integrator.fiber.FiberIntegrator"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_honoured_raises(ai, cause):
    with pytest.raises((ringsum.InputError, TypeError, AttributeError), match=re.escape(cause)):
        REFUSED[cause](ai)


@pytest.mark.parametrize("method", ["csr", "nosplit_csr", "cython", "splitpixel", "full_lut"])
def test_azimuthal_errors_of_small_bins_are_pyfais(method):
    ours, theirs = (
        ai.integrate1d(FRAME, 200, error_model="azimuthal", method=method) for ai in both()
    )
    assert_allclose(ours.sigma, theirs.sigma, rtol=2e-3, atol=2e-3)


def test_pyfai_is_not_imported():
    script = (
        "import sys, numpy, ringsum.pyfai as p\n"
        "p.AzimuthalIntegrator(pixel1=1e-4, pixel2=1e-4).integrate1d(numpy.eye(9), 3, unit='r_m')\n"
        "assert not {'pyFAI', 'fabio', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
