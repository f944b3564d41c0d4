"""pyFAI under ringsum.patch_pyfai() gives what pyFAI gives alone."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyFAI
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyFAI.ext.splitBBoxCSR import HistoBBox1d
from pyFAI.integrator.azimuthal import AzimuthalIntegrator
from pyFAI.multi_geometry import MultiGeometry

import ringsum

SHAPE = (48, 64)
FIELDS = ["radial", "azimuthal", "intensity", "sigma", "std", "sem", "count"]
FIELDS += ["sum_signal", "sum_variance", "sum_normalization", "sum_normalization2"]
UNSPLIT = ("no", "csr", "cython")


def integrator(**more):
    detector = pyFAI.detectors.Detector(1e-3, 1e-3, max_shape=SHAPE)
    return AzimuthalIntegrator(0.1, 0.02, 0.03, detector=detector, wavelength=1e-10, **more)


def counts(seed=0, dtype="int32"):
    return np.random.default_rng(seed).poisson(40, SHAPE).astype(dtype)


def image(seed, *odd_values):
    rng = np.random.default_rng(seed)
    values = rng.uniform(0.5, 2, SHAPE)
    for value in odd_values:
        values[rng.random(SHAPE) < 0.03] = value
    return values


def assert_same(ours, theirs):
    assert len(ours) == len(theirs)
    for name in FIELDS:
        found, wanted = getattr(ours, name, None), getattr(theirs, name, None)
        assert (found is None) == (wanted is None), name
        if wanted is not None:
            # Sums that cancel are only as exact as their terms, which pyFAI has in float32.
            floor = 1e-7 * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            assert_allclose(found, wanted, rtol=5e-7, atol=floor, err_msg=name, strict=True)


def compare(call):
    """`call` uses one integrator for both, as pyFAI's `full` cakes differ from one to the next."""
    wanted = call()
    with ringsum.patch_pyfai() as patch:
        assert_same(call(), wanted)
    return patch


def random_call(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    frame = counts(rng.integers(99), pick("u1", "u2", "i2", "u4", "i4", "i8", "f4", "f8", ">i4"))
    extremes = [np.nan, np.inf, -3.5] if frame.dtype.kind == "f" else [np.iinfo(frame.dtype).max]
    for value in [0, *extremes[: pick(0, 3)]] if frame.dtype != "i8" else []:
        frame[rng.random(SHAPE) < 0.01] = value
    options = {
        "method": [(split, "csr", "cython") for split in ("no", "bbox", "full")],
        "error_model": ["poisson", "azimuthal", "hybrid"],
        "variance": [image(1, np.nan), np.maximum(frame, 1)],
        "dark": [image(2, np.nan), 20 * image(2).astype("f4")],
        "flat": [image(3, 0, np.nan, 40, -1), image(3).astype("f4")],
        "mask": [image(4) > 1.7],
        "dummy": [0, 40, -1, np.nan],
        "polarization_factor": [0.9],
        "normalization_factor": [3e-7, 12],
        "correctSolidAngle": [False],
        "azimuth_range": [(-60, 100)],
    }
    keywords = {name: pick(*values) for name, values in options.items() if rng.random() < 0.4}
    if np.isfinite(keywords.get("dummy", np.nan)):
        keywords["delta_dummy"] = pick(None, 1.5)
    return pick(frame, np.asfortranarray(frame)), keywords, pick(0, 0, -1, 1.25, np.nan)


@pytest.mark.parametrize("seed", range(60))
def test_patterns_and_cakes_are_pyfais(seed):
    frame, keywords, empty = random_call(np.random.default_rng(seed))
    ai = integrator()
    ai.empty = empty
    if seed % 2:
        patch = compare(lambda: ai.integrate2d(frame, 12, 9, **keywords))
    else:
        absorption = image(5, 0) if seed % 3 == 0 else None
        patch = compare(lambda: ai.integrate1d(frame, 30, absorption=absorption, **keywords))
    # Only the variance of an infinite count is left to pyFAI.
    assert patch.diverted == 1 or np.isinf(frame).any(), patch


@pytest.mark.parametrize("error_model", [None, "poisson"])
@pytest.mark.parametrize("bins", [(2, 1), (40, 36)])
def test_invalid_pixels_come_and_go_between_calls(bins, error_model):
    ai, dark = integrator(), None if error_model else image(2)
    gap, patch_of_pixels = np.s_[10:22], np.s_[15:40, 20:35]
    frames = [counts(seed) for seed in range(9)]
    for index, frame in enumerate(frames):
        frame[gap] = -1 if index in (0, 1, 2, 3, 7) else frame[gap]
        frame[patch_of_pixels] = -1 if index in (2, 3, 4, 5) else frame[patch_of_pixels]
        frame[image(index) > 1.98] = -1

    def cakes():
        keywords = {"dummy": -1, "dark": dark, "error_model": error_model}
        return [ai.integrate2d(frame, *bins, **keywords) for frame in frames]

    wanted = cakes()
    with ringsum.patch_pyfai() as patch:
        found = cakes()
    assert patch.diverted == len(frames)
    for pair in zip(found, wanted, strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("name", ["dark", "flat", "absorption", "variance", "mask"])
def test_an_array_changed_in_place_is_noticed(name):
    ai, frame = integrator(), counts()
    ai.detector.mask = np.zeros(SHAPE, "i1")
    array = ai.detector.mask if name == "mask" else image(0)
    keywords = {} if name == "mask" else {name: array}
    with ringsum.patch_pyfai() as patch:
        before = ai.integrate1d(frame, 30, **keywords)
        array[-9, -9] += 5
        after = ai.integrate1d(frame, 30, **keywords)
    assert patch.diverted == 2 and not np.array_equal(before[-1], after[-1])
    assert_same(after, ai.integrate1d(frame, 30, **keywords))


@pytest.mark.parametrize(
    "get",
    [
        lambda ai: ai.solidAngleArray(SHAPE),
        lambda ai: ai.dssa,
        lambda ai: ai.polarization(SHAPE, 0.9),
        lambda ai: ai.polarization(SHAPE, True, with_checksum=True).array,
    ],
)
def test_pyfais_own_arrays_can_be_changed_at_any_time(get):
    def call(**more):
        return ai.integrate1d(counts(), 30, polarization_factor=0.9, **more)

    ai = integrator()
    with ringsum.patch_pyfai() as patch:
        before, _ = call(), call()
        assert not ai._cached_array["last_polarization"].array.flags.writeable
        array = get(ai)
        call()
        array[-9, -9] *= 2
        after = call()
    assert patch.diverted == 4 and not np.array_equal(before, after)
    assert_same(after, call())


@pytest.mark.parametrize("other", [{"method": "splitpixel"}, {"normalization_factor": -1}])
def test_pyfais_own_engines_get_no_read_only_array(other):
    ai = integrator()
    with ringsum.patch_pyfai() as patch:
        ai.integrate1d(counts(), 30, polarization_factor=0.9)
        found = ai.integrate1d(counts(), 30, polarization_factor=0.9, **other)
    assert (patch.diverted, patch.passed_on) == (1, 1)
    assert_same(found, ai.integrate1d(counts(), 30, polarization_factor=0.9, **other))


def test_corrections_that_keep_changing_are_left_to_pyfai_until_they_settle():
    ai, frame = integrator(), counts()
    with ringsum.patch_pyfai() as patch:
        found = [ai.integrate1d(frame, 30, dark=image(seed)) for seed in range(10)]
        assert (patch.diverted, patch.passed_on) == (3, 7)
        for _ in range(70):
            ai.integrate1d(frame, 30, dark=image(9))
        assert patch.diverted > 10
    for seed, result in enumerate(found):
        assert_same(result, ai.integrate1d(frame, 30, dark=image(seed)))


FLAT_NORM = {"correctSolidAngle": False, "method": UNSPLIT}


@pytest.mark.parametrize(
    ("name", "keywords", "reason"),
    [
        ("sigma_clip", {"error_model": "poisson", "thres": 3, "flat": image(0) ** 0.1}, None),
        ("sigma_clip", {"error_model": "poisson", "mask": image(0) > 0.6}, None),
        ("sigma_clip", {"error_model": "poisson", "thres": 0, "flat": image(0) ** 0.1}, "fewer"),
        ("sigma_clip", {"variance": 40 * image(0), "thres": 2, "max_iter": 2}, None),
        ("sigma_clip", {"error_model": "azimuthal", "thres": 0, **FLAT_NORM}, None),
        ("sigma_clip", {"error_model": "hybrid", "thres": 0, "dummy": 41, **FLAT_NORM}, None),
        ("sigma_clip", {"error_model": "azimuthal"}, "running spread"),
        ("sigma_clip", {"error_model": "poisson", "method": "csr"}, "split pixels"),
        ("sigma_clip", {}, "no error model"),
        ("medfilt1d_ng", FLAT_NORM, None),
        ("medfilt1d_ng", {"error_model": "poisson", **FLAT_NORM}, None),
        ("medfilt1d_ng", {"dummy": 41, **FLAT_NORM}, "invalid pixels"),
        ("medfilt1d_ng", {"percentile": (20, 80), **FLAT_NORM}, "rounding"),
        ("medfilt1d_ng", {"method": UNSPLIT}, "rounding"),
        ("medfilt1d_ng", {}, "split pixels"),
        ("integrate1d", {"variance": image(0, -0.1)}, "negative"),
        ("integrate1d", {"variance": image(0, np.inf)}, "infinite"),
        ("integrate1d", {"normalization_factor": -2}, "not a positive number"),
        ("integrate1d", {"dummy": np.nan, "delta_dummy": 1}, "dummy"),
        ("integrate1d", {"method": "splitpixel"}, "histogram"),
    ],
)
def test_a_call_is_diverted_only_where_it_matches(name, keywords, reason):
    ai, frame = integrator(), counts()
    frame[image(7) > 1.98] = 150
    patch = compare(lambda: getattr(ai, name)(frame, 30, **keywords))
    assert (patch.diverted, patch.passed_on) == ((0, 1) if reason else (1, 0)), patch
    assert (reason or "") in repr(patch)


def test_a_mistake_gets_pyfais_own_exception():
    with ringsum.patch_pyfai(), pytest.raises(AssertionError, match="Dark"):
        integrator().integrate1d(counts(), 30, dark=np.ones(5))


def test_histograms_become_csr_on_request():
    def merged(**method):
        both = MultiGeometry([integrator(), integrator(rot2=0.3)], threadpoolsize=0)
        return both.integrate1d([counts(0), counts(1)], 30, error_model="poisson", **method)

    wanted = merged(method=("full", "csr", "cython"))
    with ringsum.patch_pyfai() as patch:
        with ringsum.patch_pyfai(histograms=True):
            assert_same(merged(), wanted)
        merged()
    assert (patch.diverted, patch.passed_on) == (2, 2)


def test_the_patch_is_made_once_and_undone_wholly(monkeypatch):
    own = dict(vars(HistoBBox1d))
    patch = ringsum.patch_pyfai()
    assert ringsum.patch_pyfai() is patch
    ai = integrator()
    wanted = ai.integrate1d(counts(), 30)
    for other in (copy.deepcopy(ai), pickle.loads(pickle.dumps(ai))):
        assert_array_equal(other.integrate1d(counts(), 30), wanted)
    patch.undo()
    ai.integrate1d(counts(), 30)
    assert patch.diverted == 3 and vars(HistoBBox1d) == own
    monkeypatch.setattr(pyFAI, "version", "2026.90.0")
    with pytest.raises(ringsum.InputError, match="pip install"):
        ringsum.patch_pyfai()


def test_threads_share_an_engine():
    ai, frames = integrator(), [counts(seed) for seed in range(40)]
    wanted = [ai.integrate1d(frame, 30, dummy=40) for frame in frames]
    with ringsum.patch_pyfai(), ThreadPoolExecutor(4) as pool:
        ai.integrate1d(frames[0], 30, dummy=40)
        found = list(pool.map(lambda frame: ai.integrate1d(frame, 30, dummy=40), frames))
    for pair in zip(found, wanted, strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("program", [["sub/job.py"], ["-m", "sub.job"]])
def test_a_program_runs_unedited(tmp_path, program):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/job.py").write_text("""
import os, sys, numpy, pyFAI
ai = pyFAI.load({"detector": "Detector", "detector_config": {"pixel1": 1e-3, "pixel2": 1e-3}})
mean = ai.integrate1d(numpy.full((8, 8), 7), 1, unit="r_mm", correctSolidAngle=False)[1][0]
print(__name__, mean, sys.argv[1:], os.path.relpath(sys.path[0]))
sys.exit(5)""")
    words = [sys.executable, "-m", "ringsum.patched", "--verbose", *program, "-m", "--", "--help"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    first_in_path = "." if "-m" in program else "sub"
    assert done.stdout == f"__main__ 7.0 ['-m', '--', '--help'] {first_in_path}\n", done.stderr
    assert done.returncode == 5 and "1 calls diverted, 0 passed on" in done.stderr
