"""Masks the wrong way round or upside down, and the corrections in a detector file."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pyFAI import detectors

import ringsum as package
from support import integrate, random_frames, run, write_poni, write_stack

SHAPE = (120, 160)
ROW, COLUMN = np.indices(SHAPE)
RADIUS, CHI = np.hypot(ROW - 51.3, COLUMN - 89.4), np.arctan2(ROW - 51.3, COLUMN - 89.4)
CHANCE = np.random.default_rng(0).random(SHAPE)
FRAME = random_frames(1, SHAPE)[0] + ROW.astype("uint32")
GAPS = (ROW % 40 < 2) | (COLUMN % 80 < 2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_stack("in.h5", [FRAME])
    write_poni("a.poni", SHAPE)


def mean(*flags):
    plain = ["--poni", "a.poni", "--bins", 1, "--no-solid-angle", "--device", "cpu"]
    return integrate("out.h5", "in.h5", plain, *flags).intensity.item()


def refusal(*flags):
    return run("integrate", "in.h5", "--poni", "a.poni", "-o", "no.h5", *flags, status=2).stderr


FAULTS = {
    "few": CHANCE < 3e-4,
    "many": CHANCE < 0.08,
    "clusters": CHANCE[ROW // 2, COLUMN // 2] < 0.004,
    "gaps": GAPS,
    "beamstop": (RADIUS < 12) | (CHANCE < 1e-3),
}
REGIONS = {
    "ring": np.abs(RADIUS - 40) < 0.5,
    "half-pixel-ring": np.abs(RADIUS - 40) < 0.25,
    "cut-rings": (RADIUS % 20 < 1) & ~GAPS & (CHANCE > 0.02),
    "sector": (np.abs(CHI - 1) < 0.02) & ~GAPS,
    "cross": (np.abs(ROW - 51) < 2) | (np.abs(COLUMN - 89) < 2),
    "spots": (ROW % 30 < 3) & (COLUMN % 30 < 3),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_mask_of_the_good_pixels_is_refused_until_explained(name):
    bad = FAULTS[name]
    np.save("good.npy", ~bad)
    np.save("bad.npy", bad)
    assert "give --invert-mask" in refusal("--mask", "good.npy")
    assert "leave out --invert-mask" in refusal("--mask", "bad.npy", "--invert-mask")
    assert mean("--mask", "good.npy", "--invert-mask") == pytest.approx(FRAME[~bad].mean())
    assert mean("--mask", "good.npy", "--trust", "mask") == pytest.approx(FRAME[bad].mean())


@pytest.mark.parametrize("name", REGIONS)
def test_a_mask_may_leave_a_small_region(name):
    np.save("mask.npy", ~REGIONS[name])
    assert mean("--mask", "mask.npy") == pytest.approx(FRAME[REGIONS[name]].mean())


def test_a_mask_that_leaves_only_the_gap_is_refused():
    detector = detectors.Pilatus200k()
    write_poni("a.poni", Detector="Pilatus200k", Detector_config="{}")
    integrator = package.Integrator("a.poni", mask=detector.mask == 0)
    with pytest.raises(package.InputError, match="gaps"):
        integrator.integrate(np.ones(detector.shape, "f4"))


def test_the_corpus_masks(corpus):
    def integrate_with(name, shape):
        poni = write_poni("a.poni", shape)
        options = {"mask": corpus / "masks" / name, "split": "none", "device": "cpu"}
        options["flip_mask"] = name.endswith(".mask")
        return package.Integrator(poni, bins=1, **options).integrate(np.ones(shape, "u1"))

    assert integrate_with("dioptas__Mg2SiO4_91_combined.mask", (2048, 2048)).ok
    with pytest.raises(package.InputError, match="invert"):
        integrate_with("cheetah__mask_jungfrau1M.h5", (1024, 1024))


def test_both_generations_of_dioptas_files_give_one_pattern():
    Image.fromarray((ROW < 30).astype("i4")).save("a.mask", format="TIFF")
    common = ["in.h5", "--poni", "a.poni", "--mask", "a.mask", "--bins", 40, "--split", "bbox"]
    old = integrate("old.h5", common, "--flip-rows")
    assert mean("--mask", "a.mask", "--flip-mask") == pytest.approx(FRAME[:-30].mean())
    assert "or --flip-rows" in refusal("--mask", "a.mask")
    assert "leave out --flip-mask" in refusal("--flip-rows", "--flip-mask")
    config = {"pixel1": 1e-4, "pixel2": 1e-4, "orientation": 2}
    write_poni("a.poni", SHAPE, Detector_config=json.dumps(config))
    assert_allclose(integrate("new.h5", common, "--flip-mask").intensity, old.intensity, 1e-6)
    assert "give --flip-mask" in refusal("--mask", "a.mask")
    assert "orientation" in refusal("--flip-rows")
    assert mean("--mask", "a.mask", "--trust", "mask") == pytest.approx(FRAME[30:].mean())
    assert mean("--flip-rows", "--trust", "geometry") == pytest.approx(FRAME.mean())


def save_detector(detector=None, **attributes):
    detector = detector or detectors.Detector(1e-4, 1e-4, max_shape=SHAPE)
    for name, value in attributes.items():
        setattr(detector, name, value)
    detector.save("new.h5")
    Path("new.h5").replace("detector.h5")
    write_poni("a.poni", SHAPE, Detector="detector.h5", Detector_config="{}")


def test_a_detector_file_brings_its_corrections():
    flat, dark = (1 + ROW / 100).astype("f4"), (COLUMN / 10).astype("f4")
    save_detector(flatfield=flat, darkcurrent=dark, mask=ROW < 9, dummy=60, delta_dummy=5)

    def wanted(order=slice(None), flat=flat, dummy=60, tolerance=5):
        kept = (ROW[order] >= 9) & (np.abs(FRAME - float(dummy)) > tolerance)
        return pytest.approx((FRAME - dark[order])[kept].sum() / flat[order][kept].sum(), 1e-5)

    assert mean() == wanted()
    assert mean("--flip-rows") == wanted(slice(None, None, -1))
    np.save("flat.npy", 3 * flat)
    assert mean("--flat", "flat.npy", "--dummy", 99) == wanted(flat=3 * flat, dummy=99, tolerance=0)
    integrator = package.Integrator("a.poni", bins=1, solid_angle=False)
    sent = pickle.dumps(integrator)
    del integrator
    assert pickle.loads(sent).integrate(FRAME).intensity.item() == wanted()


@pytest.mark.parametrize("name", ["flatfield", "darkcurrent", "dummy"])
def test_a_run_is_not_resumed_with_a_changed_detector_file(name):
    def save(level):
        save_detector(**{name: level if name == "dummy" else np.full(SHAPE, level, "f4")})

    save(2)
    words = ["integrate", "in.h5", "--poni", "a.poni", "-o", "out.h5"]
    run(words)
    run(words, "--resume")
    save(3)
    assert name[:4] in run(words, "--resume", status=2).stderr


def test_zeros_are_counts_in_the_file_of_a_lambda():
    save_detector(detectors.Lambda60k())
    frame = np.indices((256, 256), "u2")[0] % 2
    found = package.Integrator("a.poni", bins=1, solid_angle=False, split="none").integrate(frame)
    assert_array_equal(found.intensity.round(2), 0.5)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_a_detectors_flags_survive_a_cast_from_uint32(dtype):
    write_poni("a.poni", Detector="Pilatus100k", Detector_config="{}")
    frame = np.full((195, 487), 100, "u4")
    frame[50, :10], frame[60:70] = 2**32 - 2, 2**32 - 1
    Path("in.h5").unlink()
    write_stack("in.h5", [frame.astype(dtype)])
    assert mean() == pytest.approx(100)
