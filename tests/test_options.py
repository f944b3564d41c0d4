"""What follows from the table of options. tests/unit/options_table_test.cpp has the fingerprint."""

import os
import pickle
import subprocess
import typing

import numpy as np
import pytest

import ringsum
import support
from ringsum import _integrator, _keywords
from ringsum._keywords import OPTIONS

FRAMES = support.random_frames(4)
SHAPE = FRAMES.shape[1:]
KEYWORDS = [name for name, option in OPTIONS.items() if option.taken_by != "output"]
WORDS = {"whole": 2, "whole_or_text": 2, "real": 0.25, "text": "name", "slice": slice(1, 3)}
WORDS |= {"source": [0.1, 0.2, 0.3, 0.4], "numbers": [1.0, 2.0, 4.0], "path": "config.json"}
WORDS |= {"image": np.ones(SHAPE), "mask": np.eye(*SHAPE)}
FIT2D = (100, 30, 20, 0, 0)
# Where a plain sample of the option's words is refused, or needs company.
SAMPLES = {
    "snake": {"map": (2, 2)},
    "trust": {"trust": ["order", "mask"]},
    "unit": {"unit": "r_mm"},
    "device": {"device": "cpu"},
    "kernel": {"kernel": "portable"},
    "with_1d": {"azimuthal_bins": 2},
    "centre_sectors": {"azimuthal_bins": 2},
    "polarization_offset": {"polarization": 0.5},
    "dummy_tolerance": {"dummy": 7},
    "clip_iterations": {"sigma_clip": 3},
    "fit2d": {"poni": None, "pixel_size": 1e-4},
    "detector": {"poni": None, "fit2d": FIT2D, "detector": "Pilatus1M"},
    "pixel_size": {"poni": None, "fit2d": FIT2D, "pixel_size": 1e-4},
    "sample_orientation": {"unit": "qip_nm^-1"},
    "second_unit": {"second_unit": "qy_nm^-1", "second_bins": 2},
    "second_bins": {"second_unit": "qy_nm^-1"},
    "second_range": {"second_unit": "qy_nm^-1"},
}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    support.write_poni("g.poni")
    (tmp_path / "config.json").write_text('{"version": 5}')


def sample(option):
    if option.words == ("truth",):
        return not option.flag.startswith("no-")
    if option.words == ("choice",):
        return option.type.split('"')[3]
    words = [WORDS[word] for word in option.words]
    words = [word * (at + 1) if type(word) is float else word for at, word in enumerate(words)]
    return dict([words]) if option.uses == "named" else words[0] if len(words) == 1 else words


def held(ai):
    return ai._core.settings() | {"poni": None} | ai._call_defaults


@pytest.mark.parametrize("name", KEYWORDS)
def test_every_keyword_is_held_and_survives_pickling(name):
    keywords = {name: sample(OPTIONS[name])} | SAMPLES.get(name, {})
    poni = keywords.pop("poni", "g.poni")
    ai = ringsum.Integrator(poni, **keywords)
    assert repr(held(ai)[name]) != repr(held(ringsum.Integrator("g.poni"))[name])
    stored = pickle.dumps(ai)
    _integrator._alive.clear()  # as in another process
    copy = pickle.loads(stored)
    assert copy is not ai
    np.testing.assert_equal(held(copy), held(ai))


@pytest.mark.parametrize("name", [option.keyword for option in _keywords._IMAGES])
def test_every_image_counts_by_its_content(name):
    support.write_stack("scan.h5", FRAMES)
    image = np.eye(*SHAPE, dtype="i4") + (name != "mask")

    def run(pixels):
        np.save("image.npy", pixels)
        ai = ringsum.Integrator("g.poni", bins=5, **{name: "image.npy"})
        return ai.integrate_files("scan.h5", output="out.h5", resume=True)

    assert run(image).ok and run(image).ok
    with pytest.raises(ringsum.InputError, match=f"cannot resume.*{name}"):
        run(image[::-1])


def test_help_and_run_time_types_have_every_keyword():
    assert set(typing.get_type_hints(_keywords.Keywords)) == {*KEYWORDS, "progress"}
    assert [name for name in OPTIONS if f" {name}: " not in ringsum.Integrator.__doc__] == []


def test_the_stub_has_the_same_types():
    stub = {}
    with open(os.path.join(os.path.dirname(ringsum.__file__), "_keyword_types.pyi")) as file:
        exec(file.read(), stub)
    for name in ("Keywords", "CallKeywords", "FileKeywords"):
        assert stub[name].__annotations__ == typing.get_type_hints(getattr(_keywords, name))


def test_the_manuals_list_of_flags_is_the_tables():
    program = support.PROGRAM.with_name("option_reference")
    wanted = subprocess.run([program, "manual"], capture_output=True, text=True, check=True).stdout
    page = support.ROOT / "docs/flags.md"
    assert page.read_text() == wanted, f"run: {program} manual > {page}"


REFUSED = {
    "--sum half": "a number of frames, scan, all or NAME:STEP",
    "--sum 1.5": "not a whole number",
    "--sum T:0": "STEP",
    "--sum 2 --merge all": "choose --merge or --sum",
    "--merge all --sigma-clip 3": "merging",
    "--merge all --errors azimuthal": "--errors poisson",
    "--map 2 y": "two sizes or two names",
    "--map y z --snake": "--snake is for a --map of sizes",
    "--motor pos": "NAME=SOURCE",
    "--motor a=x --motor a=y": "given twice",
    "--incident-angle 0.2": "needs a fibre unit",
    "--incident-angle 0,2 --unit qip_A^-1": "'0,2' is not a number",
    "--second-unit qy_nm^-1": "needs --second-bins or --second-range",
    "--second-unit qy_nm^-1 --second-bins 2 --azimuth-range 0 9": "cannot go with --second-unit",
    "--sector 0 90 --azimuthal-bins 4": "choose --azimuthal-bins or --sector",
    "--sector 0 90 --sector 5 5": "two different",
    "--roi a 1 2 --roi a 3 4": "two reductions are named 'a'",
    "--valid-range nan 1": "the lower first",
    "--monitor-range 0 1": "needs --monitor",
    "--fit2d 100 1 1 0 0 --pixel-size 1e-4": "choose --fit2d or --poni",
    "--update --resume": "choose --resume or --update",
}


@pytest.mark.parametrize("flags", REFUSED)
def test_flags_that_make_no_sense_are_refused_before_any_file_is_read(flags):
    words = ["integrate", "absent.h5", "--poni", "g.poni", "-o", "out.h5", *flags.split()]
    assert REFUSED[flags] in support.run(*words, status=2).stderr
