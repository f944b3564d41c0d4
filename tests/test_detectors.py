"""The table of named detectors, and detector files, against pyFAI."""

import json

import h5py
import numpy as np
import pyFAI
import pytest
from pyFAI import detectors

from geometry_support import (
    Refused,
    assert_same_centres,
    assert_same_corners,
    assert_same_mask,
    probe,
)
from support import write_poni

CURVED = ["Aarhus", "Cirpad", "Rapid"]
MODELS = sorted({model.__name__ for model in detectors.ALL_DETECTORS.values()} - {"Detector"})
FLAT = [name for name in MODELS if name not in CURVED]


def named(tmp_path, name, **config):
    return write_poni(tmp_path / "a.poni", Detector=name, Detector_config=json.dumps(config))


def assert_like_pyfai(poni):
    theirs = pyFAI.load(str(poni))
    height = theirs.detector.shape[0]
    rows = sorted(
        {0, height // 3, height // 2, height - 1} | {r for r in (255, 256, 514) if r < height}
    )
    found = probe(poni, rows, unit="r_m")
    assert found.shape == tuple(theirs.detector.shape)
    assert_same_mask(found.mask, theirs.detector.mask)
    assert_same_centres(found, theirs, rows)
    return found, theirs


@pytest.mark.parametrize("name", FLAT)
def test_every_flat_model(tmp_path, name):
    found, theirs = assert_like_pyfai(named(tmp_path, name))
    # A Lambda's dummy is 0, which is a count here.
    assert found.flags_invalid == (theirs.detector.dummy == -2)
    config = json.loads(found.poni.splitlines()[2].split(":", 1)[1])
    assert config["pixel1"] == pytest.approx(theirs.pixel1, rel=1e-12)
    assert config["pixel2"] == pytest.approx(theirs.pixel2, rel=1e-12)
    (tmp_path / "again.poni").write_text(found.poni)
    assert tuple(pyFAI.load(str(tmp_path / "again.poni")).detector.shape) == found.shape


def test_every_name_finds_its_model(tmp_path):
    """Frames of the wrong shape make the probe name the model without building its mask."""
    for alias, model in detectors.ALL_DETECTORS.items():
        if model is not detectors.Detector:
            with pytest.raises(Refused, match=rf"detector,? {model.__name__}\b"):
                probe(named(tmp_path, alias), shape=(3, 3))


@pytest.mark.parametrize("name", ["Jungfrau", "ImXPadS140", "ImXPadS70V", "Xpad_flat"])
def test_corners_of_non_uniform_pixels(tmp_path, name):
    poni = named(tmp_path, name)
    theirs = pyFAI.load(str(poni))
    assert_same_corners(probe(poni, range(theirs.detector.shape[0]), unit="r_m"), theirs, 5e-8)


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("Eiger2_1M", {"pixel1": 150e-6, "pixel2": 150e-6}),
        ("Eiger2CdTe_1M", {"binning": [2, 4]}),
        ("Perkin", {"pixel1": 400e-6, "pixel2": 400e-6}),
        ("Perkin", {"binning": [1, 1]}),
        ("Pixium", {"pixel1": 154e-6, "pixel2": 154e-6}),
        ("RayonixSx165", {"pixel1": 158e-6, "pixel2": 158e-6}),
        ("RayonixMx225", {"binning": 3}),
        ("Mar345", {"pixel1": 150e-6, "pixel2": 150e-6}),
        ("Detector", {"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": [60, 80], "binning": [2, 4]}),
        ("Pilatus", {"max_shape": [407, 981]}),
        ("Eiger1M", {"module_size": [200, 300]}),
        ("Pilatus300k", {"orientation": 1}),
        ("Jungfrau", {"orientation": 2}),
        ("ImXPadS140", {"orientation": 1}),
        ("Xpad_flat", {"orientation": 2}),
        ("Pixirad1", {"orientation": 1}),
    ],
)
def test_configured_models(tmp_path, name, config):
    found, _ = assert_like_pyfai(named(tmp_path, name, **config))
    (tmp_path / "again.poni").write_text(found.poni)
    again, _ = assert_like_pyfai(tmp_path / "again.poni")
    assert (again.poni, again.shape) == (found.poni, found.shape)


@pytest.mark.parametrize(
    ("name", "config", "words"),
    [
        *[(name, {}, f"{name} is curved") for name in CURVED],
        ("Pilatus3 1M", {}, "'Pilatus3 1M' is unknown.*Pilatus1M"),
        ("Eiger2 Si 4M", {}, "Eiger2_4M"),
        ("Eiger2", {}, "max_shape"),
        ("Eiger1M", {"orientation": 6}, "orientations 1 to 4"),
        ("Eiger1M", {"binning": [2000, 1]}, "impossible shape"),
        ("Pilatus1M", {"x_offset_file": "x.cbf"}, "x_offset_file"),
        ("Detector", {"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": [1e6, 1e6]}, "limit"),
    ],
)
def test_refusals(tmp_path, name, config, words):
    with pytest.raises(Refused, match=words):
        probe(named(tmp_path, name, **config))


@pytest.mark.parametrize(
    ("name", "shape", "words"),
    [
        ("Eiger4M", (2162, 2068), "2162 x 2068.*2167 x 2070.*Eiger2_4M"),
        ("Pilatus100k", (487, 195), "transposed"),
        ("Perkin", (1024, 1024), r'"binning": \[4, 4\]'),
        ("RayonixMx300hs", (1536, 1536), r'"binning": \[5, 5\]'),
        ("Perkin", (4096, 4096), r'"binning": \[1, 1\]'),
    ],
)
def test_frames_of_another_shape_are_refused(tmp_path, name, shape, words):
    with pytest.raises(Refused, match=words):
        probe(named(tmp_path, name), shape=shape)


def save_bent_detector(path, height=0.0):
    detector = detectors.Detector(1e-4, 1e-4, max_shape=(20, 30))
    corners = detector.get_pixel_corners().copy()
    corners[10:, :, :, 1:] += np.float32([4e-4, -1.7e-4])
    corners[5, 5, :, 0] = height
    detector.set_pixel_corners(corners)
    detector.mask = np.random.default_rng(0).random((20, 30)) < 0.1
    detector.save(str(path))
    return path


@pytest.mark.parametrize("as_name", [False, True])
def test_a_detector_file_with_corners(tmp_path, as_name):
    path = str(save_bent_detector(tmp_path / "bent.h5"))
    poni = named(tmp_path, path) if as_name else named(tmp_path, "NexusDetector", filename=path)
    found, theirs = assert_like_pyfai(poni)
    assert_same_corners(probe(poni, range(20), unit="r_m"), theirs, 2e-9)
    (tmp_path / "again.poni").write_text(found.poni)
    assert assert_like_pyfai(tmp_path / "again.poni")[0].poni == found.poni


def test_a_detector_file_keeps_its_dummy(tmp_path):
    detector = detectors.Pilatus200k()
    detector.save(str(tmp_path / "p.h5"))
    found, _ = assert_like_pyfai(named(tmp_path, str(tmp_path / "p.h5")))
    assert found.flags_invalid


def test_corners_that_are_not_finite_are_masked(tmp_path):
    found = probe(named(tmp_path, save_bent_detector(tmp_path / "a.h5", np.nan).name), range(20))
    assert found.mask[5, 5]
    assert np.isfinite(found.corner_radial).all()


def test_unusable_detector_files_are_refused(tmp_path):
    save_bent_detector(tmp_path / "bent.h5")
    h5py.File(tmp_path / "empty.h5", "w").close()
    (tmp_path / "text.h5").write_text("not HDF5")
    for name, config, words in [
        ("bent.h5", {"orientation": 2}, "ambiguous"),
        ("empty.h5", {}, "no NXdetector"),
        ("text.h5", {}, "detector file .*text.h5"),
        ("NexusDetector", {"filename": "gone.h5"}, "gone.h5.*no such file"),
    ]:
        with pytest.raises(Refused, match=words):
            probe(named(tmp_path, name, **config))


def test_the_corpus_detector_files(tmp_path, corpus):
    paths = sorted(corpus.glob("detector-h5/*.h5"))
    assert paths
    for path in paths:
        assert_like_pyfai(named(tmp_path, str(path)))


def test_the_corpus_splines(tmp_path, corpus):
    paths = sorted(corpus.rglob("*.spline"))
    assert paths
    for path in paths:
        assert_like_pyfai(named(tmp_path, "FReLoN", splineFile=str(path)))
