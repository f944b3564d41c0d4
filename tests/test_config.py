"""--config, against pyFAI's Worker given the same file."""

import json
import os

import h5py
import numpy as np
import pyFAI
import pytest
from pyFAI.io.integration_config import WorkerConfig
from pyFAI.method_registry import IntegrationMethod
from pyFAI.worker import Worker

from support import integrate, random_frames, write_poni, write_stack

PLACEMENT = {
    "dist": 0.02,
    "poni1": 2e-3,
    "poni2": 3.5e-3,
    "rot1": 0.03,
    "rot2": 0.0,
    "rot3": 0.0,
    "wavelength": 1e-10,
}
PIXELS = {"pixel1": 1e-4, "pixel2": 1e-4}
GEOMETRY = PLACEMENT | {"detector": "Detector", "detector_config": PIXELS | {"max_shape": [48, 64]}}
OLD = {
    "nbpt_rad": 30,
    "do_mask": True,
    "mask_file": "mask.npy",
    "do_dark": False,
    "dark_current": "gone.edf",
    "do_polarization": True,
    "polarization_factor": 0.9,
    "do_poisson": True,
}
NEW = OLD | {
    "application": "pyfai-integrate",
    "method": ["full", "csr", "cython"],
    "unit": "q_A^-1",
}
CONFIGS = {
    "1": OLD | PLACEMENT | PIXELS | {"detector": "detector", "shape": [48, 64]},
    "1-with-poni-file": OLD | {"poni": "a.poni"},
    "2": NEW | GEOMETRY | {"version": 2, "method": "nosplit_csr"},
    "3": NEW
    | GEOMETRY
    | {"version": 3, "do_radial_range": True, "radial_range_min": 0, "radial_range_max": 2},
    "4": NEW
    | {"version": 4, "poni": GEOMETRY, "do_dummy": True, "val_dummy": 20, "delta_dummy": 1},
    "5": {
        "application": "worker",
        "version": 5,
        "poni": GEOMETRY,
        "nbpt_rad": 10,
        "nbpt_azim": 6,
        "method": ["bbox", "csr", "cython"],
        "correct_solid_angle": False,
        "normalization_factor": 4.0,
        "flat_field": ["flat0.npy", "flat1.npy"],
    },
}


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(1)
    np.save("mask.npy", (random.random((48, 64)) < 0.1).astype("uint8"))
    for name in ("flat0.npy", "flat1.npy"):
        np.save(name, random.uniform(0.8, 1.2, (48, 64)).astype("float32"))
    write_poni("a.poni")
    frames = random_frames(1)
    write_stack("in.h5", frames)
    return frames[0]


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("version", CONFIGS)
def test_each_version_gives_the_workers_result(tmp_path, frame, version, saved_again):
    path = tmp_path / "a.json"
    path.write_text(json.dumps(CONFIGS[version]))
    if saved_again:
        WorkerConfig.from_file(str(path)).save(str(path))
    worker = Worker()
    worker.set_config(json.loads(path.read_text()))
    worker.output = "raw"
    theirs, ours = worker.process(frame), integrate("out.h5", "in.h5", "--config", path)
    filled = theirs.count > 0
    assert np.array_equal(np.isfinite(ours.intensity[0]), filled)
    np.testing.assert_allclose(ours.radial, theirs.radial, 1e-6)
    np.testing.assert_allclose(ours.intensity[0][filled], theirs.intensity[filled], 1e-4)
    assert (ours.errors is None) == (theirs.sigma is None)


def test_flags_override_the_file(tmp_path, frame):
    (tmp_path / "a.json").write_text(json.dumps(CONFIGS["4"] | {"mask_file": "gone.edf"}))
    flags = ["--poni", "a.poni", "--bins", 12, "--unit", "r_mm", "--mask", "mask.npy"]
    ours = integrate("out.h5", "in.h5", "--config", "a.json", flags)
    theirs = pyFAI.load("a.poni").integrate1d(
        frame,
        12,
        unit="r_mm",
        mask=np.load("mask.npy"),
        method=("full", "csr", "cython"),
        polarization_factor=0.9,
        dummy=20,
        delta_dummy=1,
    )
    np.testing.assert_allclose(ours.intensity[0], theirs.intensity, 1e-4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, frame, encoding):
    text = json.dumps(CONFIGS["4"], indent=2)
    (tmp_path / "clean.json").write_text(text)
    saved = text.replace("\n", "\r\n\r\n").replace("nbpt_rad", "NBPT_RAD")
    (tmp_path / "saved.json").write_bytes(saved.encode(encoding))
    results = [integrate("out.h5", "in.h5", "--config", f"{n}.json") for n in ("clean", "saved")]
    assert np.array_equal(results[0].intensity, results[1].intensity, equal_nan=True)


METHODS = [
    *("numpy", "cython", "BBox", "splitpixel", "csr", "lut", "ocl", "histogram"),
    *("no_csr_ocl_gpu", "full_csr_ocl_0,1"),
    *("nosplit_lut", "no,csr,cython", [None, "csr", "cython"], ["*", "lut", "*"]),
    *(
        ["full", "csc", "python"],
        [1, "no", "lut", "cython", None],
        {"split": "bbox", "algo": "csr"},
    ),
]


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_a_method_splits_as_in_pyfai(tmp_path, frame, method):
    chosen = IntegrationMethod.parse(method[1:4] if str(method).startswith("[1") else method)
    (tmp_path / "a.json").write_text(json.dumps(CONFIGS["4"] | {"method": method}))
    ours = integrate("out.h5", "in.h5", "--config", "a.json")
    split = {"no": "none"}.get(chosen.split_lower, chosen.split_lower)
    wanted = integrate("out.h5", "in.h5", "--config", "a.json", "--split", split)
    assert np.array_equal(ours.intensity, wanted.intensity, equal_nan=True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"method": "ful_csr"}, "'ful' is unknown"),
        ({"method": ["pseudo", "histogram", "cython"]}, "not supported"),
        ({"mask_fle": "mask.npy"}, "'mask_fle'"),
        ({"poni": GEOMETRY | {"rot_1": 0.1}}, "'rot_1'"),
        ({"poni": GEOMETRY | {"detector_config": PIXELS | {"orientaton": 2}}}, "'orientaton'"),
    ],
)
def test_a_slip_is_refused(ringsum, tmp_path, frame, change, words):
    (tmp_path / "a.json").write_text(json.dumps(CONFIGS["4"] | change))
    done = ringsum("integrate", "in.h5", "--config", "a.json", "-o", "out.h5", status=2)
    assert words in done.stderr


@pytest.mark.parametrize("name", ["mask.npy", "flat0.npy", "a.poni"])
def test_the_working_directory_shadows_no_named_file(ringsum, tmp_path, frame, name):
    folder = tmp_path / "setup"
    folder.mkdir()
    (folder / "a.json").write_text(json.dumps(OLD | {"poni": "a.poni", "flat_field": "flat0.npy"}))
    words = ["in.h5", "--config", folder / "a.json"]
    wanted = integrate("out.h5", words).intensity
    (folder / name).write_bytes((tmp_path / name).read_bytes())
    assert np.array_equal(integrate("out.h5", words).intensity, wanted, equal_nan=True)
    (tmp_path / name).write_bytes((folder / name).read_bytes()[:-1] + b"\1\1")
    assert "two different files" in ringsum("integrate", words, "-o", "no.h5", status=2).stderr
    os.remove(name)
    assert np.array_equal(integrate("out.h5", words).intensity, wanted, equal_nan=True)


def test_images_may_be_named_as_silx_and_fabio_name_them(tmp_path, frame):
    (tmp_path / "setup").mkdir()
    with h5py.File("setup/images.h5", "w") as file:
        file["mask"] = np.load("mask.npy")
        file["flats"] = [np.load("flat0.npy"), np.load("flat1.npy")]
    urls = {
        "mask_file": "silx:images.h5?/mask",
        "flat_field": [f"silx://{tmp_path}/setup/images.h5?path=/flats&slice=1,:,:"],
        "dark_current": [f"fabio://{tmp_path}/flat0.npy"],
    }
    (tmp_path / "setup/a.json").write_text(json.dumps(CONFIGS["5"] | urls))
    flags = ["--mask", "mask.npy", "--flat", "flat1.npy", "--dark", "flat0.npy"]
    ours, wanted = (
        integrate("out.h5", "in.h5", "--config", "setup/a.json", f) for f in ([], flags)
    )
    assert np.array_equal(ours.intensity, wanted.intensity, equal_nan=True)


def test_the_corpus_configurations(ringsum, corpus, frame):
    causes = {"milk": "'npt_radial'", "pyfai": "goniometer"}
    paths = sorted(corpus.glob("json-config/*.json"))
    assert paths
    for path in paths:
        words = ["in.h5", "--config", path, "--poni", "a.poni"]
        if cause := causes.get(path.name.split("-")[0]):
            assert cause in ringsum("integrate", words, "-o", "no.h5", status=2).stderr
        else:
            assert integrate("out.h5", words).intensity.shape == (1, 1000)


def test_with_no_unit_a_dat_file_is_in_the_one_that_its_readers_assume(ringsum, tmp_path, frame):
    (tmp_path / "a.json").write_text(json.dumps({"version": 5, "poni": "a.poni", "nbpt_rad": 9}))
    ringsum("integrate", "in.h5", "--config", "a.json", "-o", "p.dat")
    wanted = integrate("out.h5", "in.h5", "--config", "a.json", "--unit", "q_A^-1").radial
    assert np.allclose(np.loadtxt("p.dat")[:, 0], wanted)
