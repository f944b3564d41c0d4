"""PONI files as people save them."""

import json

import pyFAI
import pytest

from geometry_support import Refused, assert_same_centres, assert_same_mask, probe
from support import write_poni

TILT = {"Rot1": 0.05, "Rot2": -0.08, "Rot3": 0.4}
GRID = '{"pixel1": 1e-4, "pixel2": 1e-4, '


def as_json(text):
    fields = dict(line.split(": ", 1) for line in text.splitlines())
    fields = {
        key.lower(): json.loads(value) if key != "Detector" else value
        for key, value in fields.items()
    }
    fields["dist"] = fields.pop("distance")
    return json.dumps(fields, indent=2)


SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "upper-case": lambda text: text.upper().encode(),
    "lower-case": lambda text: text.lower().encode(),
    "blank-lines": lambda text: ("\n" + text.replace("\n", " \n\n\t")).encode(),
    "no-last-newline": lambda text: text.strip().encode(),
    "comments": lambda text: ("# 20 °C: dry\n" + text.replace("0.05", "0.05 # fit")).encode(
        "latin-1"
    ),
    "word-processor": lambda text: text.replace(" -", "\u00a0\u2212").encode(),
    "appended": lambda text: (text.replace("0.05", "0.07") + text).encode(),
    "appended-to-version-1": lambda text: ("PixelSize1: 1e-3\nPixelSize2: 1e-3\n" + text).encode(),
    "json": lambda text: as_json(text).encode(),
    "json-with-bom": lambda text: as_json(text).encode("utf-8-sig"),
    "worker-json": lambda text: f'{{"version": 5, "poni": {as_json(text)}}}'.encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_other_ways_of_saving_give_the_clean_result(tmp_path, saving):
    clean = write_poni(tmp_path / "clean.poni", **TILT)
    (tmp_path / "saved.poni").write_bytes(SAVINGS[saving](clean.read_text()))
    assert probe(tmp_path / "saved.poni").poni == probe(clean).poni


def test_what_is_written_reads_back_exactly(tmp_path):
    config = {"pixel1": 1e-4 / 3, "pixel2": 2e-4, "orientation": 4, "sensor": {"material": "Si"}}
    fields = {"Detector_config": json.dumps(config), "Distance": 0.1 + 0.2, "Parallax": True}
    poni = write_poni(tmp_path / "a.poni", **fields, **TILT)
    found = probe(poni)
    assert found.notices == ""
    (tmp_path / "b.poni").write_text(found.poni)
    assert probe(tmp_path / "b.poni").poni == found.poni
    assert pyFAI.load(str(tmp_path / "b.poni")).get_config() == pyFAI.load(str(poni)).get_config()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"Wavelength": None}, "needs a wavelength.*Wavelength: .*2th_deg"),
        ({"Wavelength": "None"}, "needs a wavelength"),
        ({"Wavelength": 0.8265}, "Wavelength.*metres.*angstroms, write 8.265e-11"),
        ({"Wavelength": 0}, "Wavelength.*above 0"),
        ({"Distance": "0,15"}, "Distance is '0,15'.*decimal comma.*0.15"),
        ({"Detector_config": '{"pixel1": 0,0001}'}, "Detector_config.*decimal commas"),
        ({"Distance": "150 mm"}, "Distance is '150 mm'.*no unit"),
        ({"Distance": -1}, "Distance.*above 0"),
        ({"Poni1": "nan"}, "Poni1.*finite"),
        ({"Poni2": None}, "Poni2 is missing"),
        ({"Detector": "Eigre 4M"}, "'Eigre 4M' is unknown.*Eiger4M"),
        ({"Detector_config": "{}"}, "no pixel size"),
        ({"Detector_config": '{"pixel1": 75, "pixel2": 75}'}, "pixel1.*metres"),
        ({"Detector_config": "[" * 100_000}, "nested"),
        ({"poni_version": 4}, "versions 1 to 3"),
        ({"Parallax": 1}, "Parallax.*True or False"),
        ({"Parallax": True}, "Parallax.*needs a sensor"),
        ({"Detector_config": '{"pixel1": 0.172, "pixel2": 0.172}'}, "pixel1.*metres"),
        ({"Rot2": None, "Rot_2": 0.1}, "'Rot_2' is unknown: did you mean Rot2"),
        ({"Rot1": None, "Rto1": 0.1}, "did you mean Rot1"),
        ({"Rot1": None, "Rotation 1": 0.1}, "'Rotation 1' is unknown"),
        ({"Paralax": True}, "did you mean Parallax"),
        ({"Detector": None, "Detecter": "Pilatus1M"}, "did you mean Detector"),
        ({"Orientation": 2}, 'put "orientation" in Detector_config'),
        ({"Rot3": "0\nRot1 = 0.2"}, "no colon"),
        ({"SplineFile": "a.spline"}, "SplineFile.*Detector_config says otherwise"),
        ({"PixelSize1": 2e-4}, "PixelSize1.*Detector_config says otherwise"),
        ({"Detector_config": GRID + '"orientaton": 2}'}, "did you mean orientation"),
        ({"Detector_config": GRID + '"spline": "a.spline"}'}, "'spline' is unknown"),
        ({"Detector_config": GRID + '"tilt": 1}'}, "'tilt' is unknown"),
    ],
)
def test_mistakes_are_named_with_their_mend(tmp_path, fields, words):
    with pytest.raises(Refused, match=words):
        probe(write_poni(tmp_path / "a.poni", **fields), unit="q_nm^-1")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"Rot2": None}, "Rot2 is missing"),
        ({"Rot1": None, "Note": "dry", "Temperature": 300}, "'Note', 'Temperature'"),
        ({"Detector_config": GRID + '"owner": "us"}'}, "'owner'"),
    ],
)
def test_what_is_assumed_or_passed_over_is_pointed_out(tmp_path, fields, words):
    assert words in probe(write_poni(tmp_path / "a.poni", **fields)).notices


def test_lengths_may_be_counted_in_pixels(tmp_path):
    metres = probe(write_poni(tmp_path / "a.poni", pixel=1e-4, Distance=0.02), [0, 47])
    pixels = probe(write_poni(tmp_path / "b.poni", pixel=1.0, Distance=200), [0, 47])
    assert pixels.radial == pytest.approx(metres.radial, rel=1e-12)


def test_files_of_another_kind_are_refused(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    (tmp_path / "huge").write_bytes(b"#" * (17 << 20))
    (tmp_path / "folder").mkdir()
    causes = {
        "empty": "is empty",
        "binary": "binary data",
        "huge": "larger than",
        "folder": "directory",
        "absent": "No such file",
    }
    for name, words in causes.items():
        with pytest.raises(Refused, match=f"{name}.*{words}"):
            probe(tmp_path / name)


BROKEN = {
    "azint__test_old.poni": "no pixel size",
    "peakpo__LaB6_30keV_P_cen_p30_w_003_v1.poni.v2.poni": "'detector unknown' is unknown",
    "pydidas__poni_test_new.poni": "angstroms",
    "xpdacq__xpdAcq_calib_info.poni": "YAML",
}


def test_every_poni_of_the_corpus(corpus, monkeypatch):
    paths = sorted(corpus.rglob("*.poni"))
    assert len(paths) > len(BROKEN)
    for path in paths:
        if path.name in BROKEN:
            with pytest.raises(Refused, match=BROKEN[path.name]):
                probe(path)
            continue
        found = probe(path, [0, 39], unit="r_m")
        monkeypatch.chdir(path.parent)  # pyFAI looks for a spline only in the working folder
        theirs = pyFAI.load(str(path))
        monkeypatch.undo()
        theirs.detector.shape = theirs.detector.shape or found.shape
        assert found.shape == tuple(theirs.detector.shape), path
        assert_same_mask(found.mask, theirs.detector.mask)
        assert_same_centres(found, theirs, [0, 39])
        wavelengths = [line.split()[1] for line in found.poni.splitlines() if "Wavelength" in line]
        assert list(map(float, wavelengths)) == ([theirs.wavelength] if theirs.wavelength else [])
