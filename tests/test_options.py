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
# Where a plain sample of the option's words is refused, or needs company.
SAMPLES = {
    "snake": {"map": (2, 2)},
    "trust": {"trust": ["order", "mask"]},
    "unit": {"unit": "r_mm"},
    "with_1d": {"azimuthal_bins": 2},
    "centre_sectors": {"azimuthal_bins": 2},
    "polarization_offset": {"polarization": 0.5},
    "dummy_tolerance": {"dummy": 7},
    "clip_iterations": {"sigma_clip": 3},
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
