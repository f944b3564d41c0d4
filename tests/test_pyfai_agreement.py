"""ringsum.pyfai follows pyFAI where its engines, results and loading have rules of their own."""

import copy
import logging

import numpy as np
import pyFAI
import pytest
from numpy.testing import assert_allclose
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

import ringsum
import ringsum.pyfai
import support
from ringsum.pyfai import _arguments

logging.getLogger("pyFAI").setLevel(logging.CRITICAL)

SHAPE = (48, 64)
RANDOM = np.random.default_rng(0)
FRAME = (RANDOM.poisson(200, SHAPE) + 3 * np.indices(SHAPE)[1]).astype("int32")
GEOMETRY = {"dist": 0.02, "poni1": 2.13e-3, "poni2": 3.37e-3, "rot1": 0.05, "wavelength": 1e-10}
BORDER = np.pad(np.zeros((40, 40), bool), ((4, 4), (20, 4)), constant_values=True)
ENGINES = [
    (split, algo, "cython") for split in ("no", "bbox", "full") for algo in ("csr", "histogram")
]


@pytest.fixture(autouse=True)
def no_garbage_collection(monkeypatch):
    monkeypatch.setattr(AzimuthalIntegrator, "collect_garbage", lambda *_, **__: None)


def both(**changes):
    detector = {} if "detector" in changes else {"pixel1": 1e-4, "pixel2": 1e-4}
    settings = GEOMETRY | detector | changes
    return ringsum.pyfai.AzimuthalIntegrator(**settings), AzimuthalIntegrator(**settings)


def assert_agree(ours, theirs):
    for found, wanted in zip(ours, theirs, strict=True):
        assert_allclose(found, wanted, rtol=3e-4, atol=1e-5)


@pytest.mark.parametrize("method", [*ENGINES, ("no", "histogram", "python")], ids="-".join)
@pytest.mark.parametrize(
    "given",
    [
        {"radial_range": (3, 8), "azimuth_range": (10, 100)},
        {"radial_range": (50, 60)},
        {"mask": BORDER},
        {"mask": BORDER * 256},
        {"dark": RANDOM.uniform(0, 50, SHAPE)},
    ],
    ids=["ranges", "empty", "mask", "high-bits", "dark"],
)
def test_each_engine_treats_ranges_and_images_in_its_own_way(method, given):
    given = given | {"method": method, "error_model": "poisson"}
    assert_agree(*(ai.integrate1d(FRAME, 12, **given) for ai in both()))
    assert_agree(*(ai.integrate2d(FRAME, 12, 6, **given) for ai in both()))


def test_an_empty_sector_holds_the_empty_value():
    pair = both(poni2=9e-3)
    for ai in pair:
        ai.empty = -7
    ours, theirs = (ai.integrate1d(FRAME, 9, azimuth_range=(-10, 10)) for ai in pair)
    assert_agree(ours, theirs)
    assert (ours.intensity == -7).all() and not ours.count.any()


def test_a_range_is_in_the_unit_of_the_azimuth():
    given = {"unit": ("q_nm^-1", "chi_rad"), "azimuth_range": (-1, 2)}
    assert_agree(*(ai.integrate2d(FRAME, 9, 4, **given) for ai in both()))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "int32"])
@pytest.mark.parametrize("detector", ["Maxipix", "Lambda60k", "Pilatus100k"])
def test_dummies_and_full_pixels_are_pyfais(detector, dtype):
    pair = both(detector=detector)
    frame = support.random_frames(1, pair[0].detector.shape, dtype, mean=2)[0]
    frame[30, 30:33] = np.array([-1, -2, -3]).astype(dtype)
    given = {"method": ("no", "csr", "cython"), "error_model": "poisson"}
    assert_agree(*(ai.integrate1d(frame, 20, **given) for ai in pair))
    assert_agree(*(ai.sigma_clip(frame, 20, max_iter=0, **given) for ai in pair))


@pytest.mark.parametrize("errors", [None, "poisson"])
def test_results_add_and_subtract(errors):
    frames, found = [FRAME, FRAME[::-1].copy() // 2], []
    for ai in both():
        first, second = (ai.integrate1d(frame, 12, error_model=errors) for frame in frames)
        total = copy.deepcopy(first)
        total += second
        total -= first
        found.append([first + second, first - second, total, first])
    for ours, theirs in zip(*found, strict=True):
        assert_agree(ours, theirs)
        assert_allclose(ours.sum_signal, theirs.sum_signal, rtol=1e-5)


def test_loading_keeps_what_is_left_out(tmp_path):
    path = str(support.write_poni(tmp_path / "a.poni", Wavelength=None, Rot1=None, Rot2=0.1))
    ours, theirs = both()
    named = {"detector": "pilatus100k", "detector_config": {}, "rot3": 0.2}
    for step in (path, {"dist": 0.3, "poni1": "0.01"}, named):
        for ai in (ours, theirs):
            ai.load(step) if step == path else ai.set_config(step)
        assert ours.get_config() == theirs.get_config()
        assert (ours.wavelength, ours.rot1) == (1e-10, 0.05)
        assert ringsum.pyfai.load(ours.get_config()) == ours != both()[0]


def test_a_detector_file_brings_images_that_can_be_changed(tmp_path):
    detector = pyFAI.detectors.Detector(1e-4, 1e-4, max_shape=SHAPE)
    detector.flatfield, detector.darkcurrent = RANDOM.uniform(1, 2, (2, *SHAPE)).astype("f4")
    detector.dummy, detector.delta_dummy = 250, 10
    detector.save(path := str(tmp_path / "detector.h5"))
    ours, theirs = both(detector=path)
    for _ in range(2):
        wanted = theirs.integrate1d(FRAME, 12)
        for ai in (ours, ringsum.pyfai.load(theirs)):
            assert_agree(ai.integrate1d(FRAME, 12), wanted)
        direct = ringsum.Integrator(theirs, bins=12, split="bbox").integrate(FRAME)
        assert_allclose(direct.intensity, wanted.intensity, rtol=1e-5)
        ours.flatfield = theirs.flatfield = None


def test_opencl_on_the_processor_is_no_gpu(monkeypatch):
    listed = [{"name": "opencl:0", "is_processor": True}]
    monkeypatch.setattr(ringsum, "devices", lambda: {"gpus": listed})
    choose, method = _arguments.device_for.__wrapped__, _arguments.read_method("csr_ocl")
    with pytest.raises(ringsum.InputError, match="no GPU"):
        choose(method)
    listed.append({"name": "opencl:1", "is_processor": False})
    assert choose(method) == "opencl:1"
