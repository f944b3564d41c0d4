"""The Python package's keywords and geometries give the command line's numbers."""

import json
import logging
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
from python_support import BINS, FRAMES, command_line, image, read_chunks, write_inputs

pytestmark = pytest.mark.filterwarnings("error::ringsum.FrameWarning", "error::ringsum.RunWarning")


@pytest.fixture(autouse=True)
def ai(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_inputs()


KEYWORDS = [
    {},
    {"unit": "2th_deg", "split": "bbox", "errors": "azimuthal", "radial_range": (1, 6)},
    {"azimuthal_bins": 4, "with_1d": True, "centre_sectors": True, "errors": "poisson"},
    {"azimuth_range": (170, 190), "empty": -1, "flip_rows": True, "split": "none"},
    {"polarization": 0.9, "polarization_offset": 30, "dummy": 20, "dummy_tolerance": 1},
    {"sigma_clip": 1.5, "clip_iterations": 2, "errors": "hybrid", "normalization": 2.5},
    {"percentile": (20, 60), "sum": 5, "kernel": "reference", "threads": 1, "device": "cpu"},
]


@pytest.mark.parametrize("keywords", KEYWORDS, ids=lambda keywords: "-".join(keywords))
def test_keywords_mirror_the_flags(keywords):
    flags = []
    for name, value in keywords.items():
        flags += ["--" + name.replace("_", "-"), *([] if value is True else np.ravel(value))]
    expected = command_line(*flags)
    ai = ringsum.Integrator("g.poni", bins=BINS, **keywords)
    for result in (
        ai.integrate(FRAMES),
        ai.integrate_files("scan.h5"),
        ai.integrate_files(["scan.h5"], output="python.h5"),
        ai.integrate_chunks(read_chunks(), dtype="uint32"),
        ringsum.read("cli.h5"),
    ):
        assert result.ok
        assert_array_equal(result.intensity, expected.intensity, strict=True)
        assert_array_equal(result.sigma, expected.errors)
        assert_array_equal(result.intensity_1d, expected.pattern)
        assert_array_equal(result.sigma_1d, expected.pattern_errors)
        assert_array_equal(result.radial, expected.radial)
        assert_array_equal(result.azimuthal, expected.azimuthal)
        assert_array_equal(result.status, expected.status)
        assert_array_equal(result.invalid_pixels, expected.invalid_pixels)


def test_images_are_arrays_or_files_and_are_copied():
    images = {role: image(n) for n, role in enumerate(["dark", "flat", "absorption", "variance"])}
    images["mask"] = (image(9) > 1.8) * 256
    flags = ["--no-solid-angle"]
    for role, values in images.items():
        np.save(role, values)
        flags += [f"--{role}", f"{role}.npy"]
    expected = command_line(*flags)
    from_arrays = ringsum.Integrator("g.poni", bins=BINS, solid_angle=False, **images)
    from_files = from_arrays.replace(**{role: f"{role}.npy" for role in images})
    halves = [images["mask"] * (np.arange(64) % 2 == side) for side in (0, 1)]
    several = from_arrays.replace(mask=halves, flat=["flat.npy", images["flat"]])
    for role, values in images.items():
        values[:] = 0
        os.remove(f"{role}.npy")
    os.remove("g.poni")
    for ai in (from_arrays, from_files, several, from_files.replace(threads=1)):
        assert_array_equal(ai.integrate(FRAMES).intensity, expected.intensity)
        assert_array_equal(ai.integrate(FRAMES).sigma, expected.errors)


def test_stacks_of_darks_are_averaged_once_and_outlive_their_files(ai):
    np.save("a.npy", FRAMES[:3])
    np.save("b.npy", FRAMES[3])
    both = ai.replace(dark=["a.npy", "b.npy"], flat="a.npy")
    wanted = ai.replace(dark=FRAMES[:4].mean(axis=0), flat=FRAMES[:3].mean(axis=0))
    os.remove("a.npy")
    for integrator in (both, both.replace(bins=BINS)):
        assert_allclose(integrator.integrate(FRAMES).intensity, wanted.integrate(FRAMES).intensity)


def test_geometries():
    import pyFAI

    expected = ringsum.Integrator("g.poni").integrate(FRAMES[0]).intensity
    theirs = pyFAI.load("g.poni")
    ours = ringsum.Integrator("g.poni")
    poni_file = pyFAI.io.ponifile.PoniFile("g.poni")
    for given in (theirs, theirs.get_config(), poni_file, ours.geometry, ours.poni):
        assert_array_equal(ringsum.Integrator(given).integrate(FRAMES[0]).intensity, expected)
    assert pyFAI.load(ringsum.read_geometry("g.poni")).get_config() == theirs.get_config()

    mask, flat = image(0) > 1.5, image(1)
    theirs.detector.mask, theirs.detector.flatfield = mask, flat
    assert_array_equal(
        ringsum.Integrator(theirs).integrate(FRAMES[0]).intensity,
        ours.replace(mask=mask, flat=flat).integrate(FRAMES[0]).intensity,
    )
    theirs.detector.dummy = 5
    with pytest.raises(ringsum.InputError, match="dummy value of its own"):
        ringsum.Integrator(theirs)
    ringsum.Integrator(theirs, dummy=5)
    theirs.detector.set_pixel_corners(theirs.detector.get_pixel_corners() * 1.1)
    with pytest.raises(ringsum.InputError, match="corners of its own"):
        ringsum.Integrator(theirs)
    with pytest.raises(ringsum.InputError, match="unknown keys: .rot_1"):
        ringsum.Integrator(ours.geometry | {"rot_1": 0.1})


def test_keywords_override_a_config():
    config = {"poni": "g.poni", "nbpt_rad": 7, "unit": "r_mm", "normalization_factor": 4}
    with open("config.json", "w") as file:
        json.dump(config | {"do_solid_angle": True}, file)
    ai = ringsum.Integrator(config="config.json", bins=BINS, solid_angle=False)
    expected = command_line("--config", "config.json", "--no-solid-angle")
    os.remove("config.json")
    assert ai.integrate(FRAMES).unit == "r_mm"
    assert_array_equal(ai.replace(threads=1).integrate(FRAMES).intensity, expected.intensity)


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"binz": 3}, TypeError, "did you mean `bins`"),
        ({"bins": 2.5}, TypeError, "`bins` cannot be 2.5"),
        ({"bins": 0}, ValueError, "`bins` must be 1 or more"),
        ({"bins": 2**70}, ValueError, "out of range"),
        ({"split": "some"}, ValueError, r"none\|bbox\|full"),
        ({"unit": "furlong"}, ValueError, "q_nm"),
        ({"solid_angle": "no"}, TypeError, "True or False"),
        ({"with_1d": True}, ValueError, "`with_1d` needs `azimuthal_bins`"),
        ({"mask": "absent.npy"}, ValueError, "absent.npy"),
        ({"mask": np.zeros((64, 48))}, ValueError, "transposed"),
        ({"dark": np.zeros(5)}, ValueError, "2D array"),
        ({"device": "abacus"}, ValueError, "abacus"),
        ({"monitor": [1, 2]}, ValueError, "2 values, but the input has 12"),
        ({"monitor": "i0"}, ValueError, "in memory have no counter"),
        ({"frames": slice(20, 30)}, ValueError, "`frames` takes none"),
        ({"map": (5, 5)}, ValueError, "does not fit"),
    ],
)
def test_bad_keywords(keywords, error, words):
    with pytest.raises(error, match=words):
        ringsum.Integrator("g.poni", **keywords).integrate(FRAMES)


def test_notices_are_logged(ai, caplog):
    with caplog.at_level(logging.INFO, "ringsum"):
        ai.integrate(FRAMES, sum=5)
    assert "the last row adds up 2 frames" in caplog.text


@pytest.mark.parametrize("first", ["", "import hdf5plugin, h5py"])
def test_it_lives_with_h5py_in_either_order(first):
    script = f"""{first}
import ringsum
ai = ringsum.Integrator("g.poni", azimuthal_bins=2)
ai.integrate_files("scan.h5")
import h5py, hdf5plugin
with h5py.File("scan.h5") as file, h5py.File("copy.h5", "w") as other:
    frames = file["entry/data/data"][()]
    copy = other.create_dataset("frames", data=frames, **hdf5plugin.Bitshuffle())
    ours = ai.integrate_files("scan.h5", output="out.h5", compression="bitshuffle-lz4").intensity
    assert ai.integrate(copy).intensity.tobytes() == ours.tobytes()
    assert copy.id.get_storage_size() < frames.nbytes / 2
with h5py.File("out.h5") as file:
    assert file["entry/data/I"][()].tobytes() == ai.integrate(frames).intensity.tobytes()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_package_runs_the_command():
    done = subprocess.run([sys.executable, "-m", "ringsum", "--version"], capture_output=True)
    assert done.stdout.decode() == f"ringsum {ringsum.__version__}\n"
    assert "portable" in [kernel["name"] for kernel in ringsum.devices()["cpu"]["kernels"]]
