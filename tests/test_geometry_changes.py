"""One axis never serves two wavelengths, or two places of the detector."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import support
from scans import Levels


@pytest.fixture
def levels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Levels()


DETECTOR = "entry/instrument/detector/"
WAVELENGTH = "entry/instrument/beam/incident_wavelength"


def link(kind, units, vector):
    return {"transformation_type": kind, "units": units, "vector": vector, "depends_on": "."}


# The field, its units or attributes, and a value, that with jitter, and another.
FIELDS = [
    ("wavelength", WAVELENGTH, "angstrom", 1.0, 1.00005, 1.001),
    ("wavelength", "entry/instrument/monochromator/energy", "", 21.0, 20.99997, 21.05),
    ("wavelength", DETECTOR + "detectorSpecific/photon_energy", "eV", 12999, 13000, 13050),
    ("wavelength", "entry/instrument/positioners/energy", "keV", 12.0, 12.0005, 12.1),
    ("wavelength", "entry/measurement/Energy_keV", "", 12.0, 12.0005, 12.1),
    ("distance", "entry/instrument/positioners/sdd", "", 103.0, 103.01, 104.0),
    ("distance", DETECTOR + "distance", "mm", 103.0, 103.01, 104.0),
    ("distance", DETECTOR + "arm", link("translation", "m", (0, 0, 1)), 0.1, 0.10001, 0.2),
    ("position", DETECTOR + "arm", link("translation", "mm", (1, 0, 0)), 0.0, 0.002, 1.0),
    ("angle", DETECTOR + "arm", link("rotation", "deg", (1, 0, 0)), 0.0, -0.001, 0.5),
    ("angle", "entry/instrument/NDAttributes/TwoTheta", "", 10.0, 10.001, 11.0),
    ("beam centre", DETECTOR + "beam_center_x", "pixel", 4.0, 4.01, 6.0),
]


@pytest.mark.parametrize("word, path, units, value, jittered, other", FIELDS)
def test_a_change_in_hdf5_is_refused(levels, word, path, units, value, jittered, other):
    def write(name, stated):
        fields = {path: (stated, units), DETECTOR + "depends_on": "arm"}
        return levels.write(name, *[7] * np.size(stated), fields=fields)

    files = [write(f"s_{n}.h5", stated) for n, stated in enumerate((value, jittered, other))]
    for inputs in (files, write("stack.h5", [value, jittered, other])):
        said = levels.refusal(inputs)
        assert word in said and "--frames :2" in said and "--trust geometry" in said
        levels.expect([7, 7], inputs, "--frames", ":2")
    levels.expect([7, 7, 7], files, "--trust", "geometry")


@pytest.mark.parametrize(
    "end, word, first, second",
    [
        ("cbf", "wavelength", "# Wavelength 1.5418 A", "# Wavelength 0.7107 A"),
        ("cbf", "distance", "# Detector_distance 0.1 m", "# Detector_distance 0.2 m"),
        ("cbf", "angle", "# Detector_2theta 0.0 deg.", "# Detector_2theta 5.0 deg."),
        ("tif", "wavelength", "# Wavelength 1.5418 A", "# Wavelength 0.7107 A"),
        ("edf", "wavelength", {"WaveLength": 1e-10}, {"WaveLength": 1.1e-10}),
        ("edf", "distance", {"SampleDistance": 1}, {"SampleDistance": 8}),
        ("edf", "orientation", {}, {"DataRasterConfiguration": 3}),
    ],
)
def test_a_change_in_headers_is_refused(levels, end, word, first, second):
    for n, header in enumerate((first, first, second)):
        levels.write(f"d/{n}.{end}", 7, **(header if end == "edf" else {"text": header + "\r\n"}))
    assert word in levels.refusal("d")
    levels.expect([7, 7], f"d/[01].{end}")


@pytest.mark.parametrize(
    "name, units", [("energy", "GeV"), ("energy", "mJ"), ("sdd", ""), ("distance", "mm")]
)
def test_a_counter_that_only_shares_a_name_is_no_change(levels, name, units):
    fields = {f"entry/measurement/{name}": ([6.0, 7.0], units), "entry/instrument/positioners/y": 1}
    levels.expect([7, 7], levels.write("a.h5", 7, 7, fields=fields))


@pytest.mark.parametrize(
    "top, field",
    [
        ("entry/instrument", "xtal/wavelength"),
        ("entry/instrument", "detector/wavelength"),
        ("entry/instrument", "positioners/energy"),
        ("entry/i22", "xtal/energy"),
        ("entry_1/instrument_1", "source_1/energy"),
    ],
)
def test_a_wavelength_is_found_wherever_it_is_stated(levels, top, field):
    detector = f"/{top}/detector" + "_1" * top.endswith("_1")
    for n, value in enumerate((1.0, 1.2)):
        levels.write(
            f"s_{n}.h5", 7, 7, dataset=f"{detector}/data", fields={f"{top}/{field}": [value]}
        )
        with h5py.File(f"s_{n}.h5", "a") as file:
            file[top].attrs["NX_class"] = "NXinstrument"
            file[detector].attrs["NX_class"] = "NXdetector"
            file[top].require_group("xtal").attrs["NX_class"] = "NXmonochromator"
    assert "wavelength changes" in levels.refusal("s_*.h5", "--frames", "1::2")


def test_only_what_the_unit_depends_on_counts(levels):
    colours = levels.write("a.h5", 7, 7, fields={WAVELENGTH: ([1.0, 1.2], "angstrom")})
    levels.expect([7, 7], colours, "--unit", "2th_deg")
    assert "wavelength" in levels.refusal(colours, "--unit", "d_A")
    band = ["--unit", "chi_deg", "--second-range", 0, 9, "--second-unit"]
    levels.expect([7, 7], colours, band, "2th_deg")
    assert "wavelength changes" in levels.refusal(colours, band, "q_nm^-1")
    further = ["--unit", "r_mm", "--also", "more=more.json"]
    Path("more.json").write_text('{"unit": "r_mm"}')
    levels.expect([7, 7], colours, further)
    Path("more.json").write_text('{"unit": "q_A^-1"}')
    assert "wavelength changes" in levels.refusal(colours, further)
    places = levels.write("b.h5", 7, 7, fields={DETECTOR + "distance": ([1.0, 1.2], "m")})
    assert "distance" in levels.refusal(places, further)
    levels.expect([7, 7], places, "--unit", "r_mm")
    assert "distance" in levels.refusal(places, "--unit", "2th_deg")
    assert "distance" in levels.refusal(places, "--unit", "r_mm", "--polarization", 0.9)
    info = json.loads(support.run("info", places, "--json").stdout)
    assert "1.2 m at frame 1" in info["geometry_changes"][0] and "--trust" in info["refusal"]


def test_units_and_energies_are_converted_and_zero_is_unknown(levels):
    energy = "entry/instrument/beam/incident_energy"
    stated = [(WAVELENGTH, 1.0, "angstrom"), (WAVELENGTH, 0.1, "nm"), (WAVELENGTH, 0.0, "nm")]
    stated += [(energy, 12398.4, "eV"), ("entry/instrument/mono/energy", 13.0, "keV")]
    for n, (path, value, units) in enumerate(stated):
        levels.write(f"s_{n}.h5", 7, fields={path: (value, units)})
    levels.expect([7] * 4, "s_[0-3].h5")
    assert "13 keV at frame 4" in levels.refusal("s_*.h5")


def test_the_inputs_own_geometry_allows_jitter_and_takes_an_energy(levels):
    for n, distance in enumerate((0.1, 0.100001, 0.2)):
        lengths = {"distance": [distance, distance + 1e-6], "x_pixel_size": 1e-4}
        lengths |= {"y_pixel_size": 1e-4, "beam_center_x": 3e-4, "beam_center_y": 3e-4}
        fields = {DETECTOR + name: (value, "m") for name, value in lengths.items()}
        fields["entry/instrument/beam/incident_energy"] = (12.39842, "keV")
        levels.write(f"s_{n}.h5", 7, 7, fields=fields)
    geometry = json.loads(support.run("info", "s_[01].h5", "--json").stdout)["geometry"]
    np.testing.assert_allclose([geometry["distance"], geometry["wavelength"]], [0.1, 1e-10], 1e-6)
    assert len(support.integrate("o.h5", "s_*.h5", "--trust", "geometry").intensity) == 6
    said = support.run("integrate", "s_*.h5", "--frames", "4:", "-o", "p.h5", status=2).stderr
    assert "another geometry" in said
