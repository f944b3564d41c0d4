"""What outputs hold, and that other programs read them."""

import csv
import logging
import os
import re
import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pynxtools.dataconverter.validation import ValidationVisitor, validate_hdf_group_against
from silx.io import nxdata

import support
from scans import damage, make_scan, make_series, read_json

CAKE = ["--azimuthal-bins", 6]
LAYOUTS = {
    "pattern": [],
    "errors": ["--errors", "poisson", "--unit", "2th_deg", "--polarization", 0.9],
    "cake": [*CAKE, "--errors", "azimuthal", "--unit", "q_A^-1"],
    "everything": [*CAKE, "--with-1d", "--sum", 2, "--map", 2, 3, "--monitor", "/entry/i0"],
}


@pytest.fixture
def scan(tmp_path):
    scan = make_scan(tmp_path, support.random_frames(12))
    with h5py.File(scan.stack, "a") as file:
        file["entry/i0"] = np.arange(1.0, 13)
    return scan


@pytest.fixture
def problems(caplog):
    """What pynxtools has against a file.

    Version 0.17 skips every `units` attribute and then misses those that NXazint requires,
    whatever they hold, so they are looked for here.
    """

    def validate(path, definition):
        caplog.clear()
        with h5py.File(path) as file:

            def is_false_alarm(message):
                missed = re.search(r"required attribute (\S+)/@units", message)
                return missed and "units" in file[missed[1]].attrs

            validate_hdf_group_against(definition, file["entry"], path, ignore_undocumented=True)
            warnings = [record for record in caplog.records if record.levelno >= logging.WARNING]
            return [record.message for record in warnings if not is_false_alarm(record.message)]

    return validate


@pytest.mark.parametrize("layout", LAYOUTS)
def test_outputs_are_valid_nxazint_with_a_default_plot(scan, problems, layout):
    mask = scan.save("mask.npy", np.eye(48, 64))
    is_cake = scan.integrate("--bins", 20, "--mask", mask, LAYOUTS[layout]).azimuthal is not None
    path, definition = scan.folder / "result.h5", "NXazint2d" if is_cake else "NXazint1d"
    assert problems(path, definition) == []
    with h5py.File(path, "a") as file:
        assert file["entry/definition"].asstr()[()] == definition
        plot = nxdata.get_default(file["entry/data"] if "map" in file["entry"] else file)
        assert plot.signal.name == "/entry/data/I"
        assert plot.is_image if is_cake else plot.is_curve
        assert plot.axes[-1].name == "/entry/data/radial_axis"
        assert (plot.errors is not None) == ("--errors" in LAYOUTS[layout])
        del file["entry/solid_angle_applied"]
    assert "solid_angle_applied" in problems(path, definition)[0]


def test_pynxtools_misses_units_only_because_it_skips_them(scan, caplog, monkeypatch):
    scan.integrate("--bins", 20)
    path = scan.folder / "result.h5"

    def complaints():
        caplog.clear()
        with h5py.File(path) as file:
            assert file["entry/data/I"].attrs["units"] == "arbitrary units"  # all NXazint allows
            validate_hdf_group_against("NXazint1d", file["entry"], path, ignore_undocumented=True)
        return [message for message in caplog.messages if "/entry/data/I/@units" in message]

    assert len(complaints()) == 1
    monkeypatch.setattr(ValidationVisitor, "_SKIP_ATTRS", ValidationVisitor._SKIP_ATTRS - {"units"})
    assert complaints() == []


def test_the_pattern_beside_a_cake_is_a_valid_entry_too(scan, problems):
    flags = ["--bins", 20, "--errors", "poisson"]
    both = scan.integrate(flags, CAKE, "--with-1d", name="both.h5")
    pattern, cake = scan.integrate(flags), scan.integrate(flags, CAKE)
    assert_allclose(both.pattern, pattern.intensity, rtol=1e-5)
    assert_allclose(both.pattern_errors, pattern.errors, rtol=1e-5)
    assert_allclose(both.intensity, cake.intensity, rtol=1e-5)
    assert_allclose(both.errors, cake.errors, rtol=1e-5)
    with h5py.File(scan.folder / "both.h5") as file, h5py.File(scan.folder / "sub.h5", "w") as sub:
        file.copy("entry/azint1d", sub, "entry")
        sub["entry"].attrs["NX_class"] = "NXentry"
    assert problems(scan.folder / "sub.h5", "NXazint1d") == []


FURTHER = {
    "sector": ["--sector", 0, 90, "--sector", 170, -170],
    "region": ["--regions", "labels.npy"],
    "second_axis": ["--unit", "qip_A^-1", "--second-unit", "qoop_A^-1", "--second-bins", 2],
    None: ["--unit", "chi_deg"],
}


@pytest.mark.parametrize("axis", FURTHER)
def test_other_axes_are_named_and_claim_no_definition(scan, axis, monkeypatch):
    monkeypatch.chdir(scan.folder)
    scan.save("labels.npy", np.indices((48, 64))[0] % 3)
    for _ in range(2):  # it can replace itself
        scan.integrate("--bins", 5, "--map", 3, 4, "--errors", "poisson", FURTHER[axis])
    with h5py.File("result.h5") as file:
        assert "definition" not in file["entry"]
        names = [axis, "radial_axis"] if axis else ["radial_axis"]
        for path, first in (("data", [None]), ("map/data", ["slow_axis", "fast_axis"])):
            plot = nxdata.NXdata(file["entry"][path])
            assert plot.is_valid and plot.errors is not None
            assert plot.axes_dataset_names == first + names
        data = file["entry/data"]
        assert data["I"].shape == ((12, 2, 5) if axis else (12, 5))
        if axis == "sector":
            assert data["sector_ranges"][0].tolist() == [0, 90]
        if axis == "second_axis":
            assert [data[name].attrs["unit_name"] for name in names] == ["qoop_A^-1", "qip_A^-1"]


def test_further_reductions_are_subentries_under_free_names(scan):
    flags = ["--map", 3, 4, "--snake", "--roi", "peak", 2, 4, "--roi", "a ring", 5, 6]
    for _ in range(2):
        scan.integrate(flags)
    with h5py.File(scan.folder / "result.h5", "a") as file:
        assert list(file["entry"].attrs["subentries"]) == ["peak", "a ring"]
        rows = file["entry/peak/data/I"][:, 0]
        assert_array_equal(nxdata.get_default(file["entry/peak"]).signal[1], rows[7:3:-1])
        file["entry/a ring/data/fit"] = 1
    assert "/entry/a ring/data/fit" in scan.run(flags, "--overwrite", status=2).stderr
    for name in ("frames", "title", "map", "azint1d"):
        assert name in scan.run("--roi", name, 2, 4, name="other.h5", status=2).stderr


def test_each_frame_names_its_source(tmp_path):
    scan, data_files = make_series(tmp_path, support.random_frames(6), files=3)
    scan.integrate("--frames", "1:")
    with h5py.File(tmp_path / "result.h5") as file:
        frames = file["entry/frames"]
        files = frames["files"].asstr()[()][frames["source_file"][()]]
        assert files.tolist() == [str(data_files[number]) for number in (0, 1, 1, 2, 2)]
        assert frames["source_index"][()].tolist() == [1, 0, 1, 0, 1]
        assert frames["datasets"].asstr()[frames["source_dataset"][0]] == "/entry/data/data"
        meanings = frames["status"].attrs["flag_meanings"].split()
        assert meanings[support.NOT_YET_DONE] == "not_yet_done"
        assert file["entry/reduction/format_version"][()] == 1


def test_motors_follow_the_frames_taken(tmp_path):
    stack = support.write_stack(
        tmp_path / "scan.h5", support.random_frames(6), dataset="1.1/measurement/eiger"
    )
    with h5py.File(stack, "a") as file:
        file["1.1/measurement/samx"] = np.arange(6) / 2
        file["1.1/measurement/samx"].attrs["units"] = "mm"
    poni = support.write_poni(tmp_path / "a.poni")
    support.integrate(tmp_path / "result.h5", stack, "--poni", poni, "--frames", "1::2")
    with h5py.File(tmp_path / "result.h5") as file:
        assert file["entry/frames/motors/samx"][()].tolist() == [0.5, 1.5, 2.5]
        assert file["entry/frames/motors/samx"].attrs["units"] == "mm"


def test_an_output_says_enough_to_run_it_again_elsewhere(ringsum, scan):
    rng = np.random.default_rng(2)
    scan.save("mask.npy", rng.random((48, 64)) < 0.1)
    scan.save("image.npy", 1 + rng.random((48, 64)))
    flags = """stack.h5 --poni a.poni --flip-rows --bins 17 --unit 2th_deg --split bbox
        --azimuthal-bins 3 --with-1d --azimuth-range -100 20.123456789 --radial-range 0.3 7.7
        --mask mask.npy --dark image.npy --flat image.npy --absorption image.npy --no-solid-angle
        --polarization 0.9 --polarization-offset 30 --dummy 20 --dummy-tolerance 1 --empty -0.1
        --monitor stack.h5::/entry/i0 --normalization 1e-3 --errors hybrid --sigma-clip 2
        --clip-iterations 2 --frames 1:-3 --sum 2 --map 2 2 --snake -o first.h5"""
    ringsum("integrate", flags.split(), cwd=scan.folder)
    scan.poni.unlink()
    elsewhere = scan.folder / "elsewhere"
    elsewhere.mkdir()
    with h5py.File(scan.folder / "first.h5") as first:
        (elsewhere / "geometry.poni").write_bytes(first["entry/reduction/geometry"][()])
        arguments = list(first["entry/reduction/arguments"].asstr())
        assert first["entry/reduction/input/radial_range"][()].tolist() == [0.3, 7.7]
        ringsum("integrate", arguments, "-o", "again.h5", cwd=elsewhere)
        with h5py.File(elsewhere / "again.h5") as again:
            for name in ("data/I", "data/I_errors", "data/radial_axis", "azint1d/data/I", "map/I"):
                assert_array_equal(again["entry"][name], first["entry"][name])


@pytest.mark.parametrize("plugins", [{}, {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}])
def test_compressed_cakes_hold_the_same_bits(scan, plugins):
    flags = [*CAKE, "--bins", 1001, "--with-1d", "--errors", "poisson"]
    plain = scan.integrate(flags, name="plain.h5")
    scan.run(flags, "--compression", "bitshuffle-lz4", env=support.environment() | plugins)
    packed = support.read_result(scan.folder / "result.h5")
    for name in ("intensity", "errors", "pattern"):
        assert getattr(packed, name).tobytes() == getattr(plain, name).tobytes()
    with h5py.File(scan.folder / "result.h5") as file:
        assert file["entry/data/I"].filter_ids == (hdf5plugin.BSHUF_ID,)
        assert file["entry/azint1d/data/I"].filter_ids == ()


def test_only_large_cakes_need_a_plugin(tmp_path):
    scan = make_scan(tmp_path, support.random_frames(188, (9, 9)))
    flags = ["--azimuthal-bins", 360, "--split", "none"]
    assert "hdf5plugin" in scan.run(flags, name="large.h5").stderr
    assert (tmp_path / "large.h5").stat().st_size < 188 * 360_000
    assert "hdf5plugin" not in scan.run(flags, "--frames", ":3").stderr
    script = "import h5py; assert h5py.File('result.h5')['entry/data/I'][()].shape[0] == 3"
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=support.environment(), check=True
    )


@pytest.mark.parametrize("rows", [1, 63, 64, 65, 4096, 4097])
def test_every_row_is_found_at_each_depth_of_the_chunk_index(tmp_path, rows):
    frames = np.broadcast_to(np.arange(rows, dtype="u2")[:, None, None], (rows, 9, 9))
    flags = ["--bins", 2, "--azimuthal-bins", 2, "--compression", "bitshuffle-lz4"]
    result = make_scan(tmp_path, frames).integrate(flags, "--no-solid-angle")
    assert_allclose(result.intensity, frames[:, :2, :2], rtol=1e-5)
    with h5py.File(tmp_path / "result.h5") as file, h5py.File(tmp_path / "copy.h5", "w") as copy:
        assert file["entry/data/I"].id.get_num_chunks() == rows
        file.copy("entry", copy)
    assert_array_equal(support.read_result(tmp_path / "copy.h5").intensity, result.intensity)


TEXT = ["--bins", 50, "--unit", "2th_deg", "--radial-range", 0, 20, "--errors", "poisson"]


@pytest.mark.parametrize(("name", "columns"), [("p.xy", 2), ("p.xye", 3), ("p.dat", 3)])
def test_text_holds_the_numbers_of_nexus(scan, name, columns):
    expected = scan.integrate(TEXT, "--frames", "4:5")
    table = np.stack([expected.radial, expected.intensity[0], expected.errors[0]], 1)[:, :columns]
    scan.run(TEXT, "--frames", "4:5", name=name)
    text = (scan.folder / name).read_text()
    assert np.isnan(table).any()
    if name == "p.dat":
        assert "# 2th_deg I I_errors\n" in text
    else:
        assert set(text) <= set("0123456789.e+- \n")
        table = table[~np.isnan(table[:, 1])]
    assert_array_equal(np.loadtxt(scan.folder / name).astype("f4"), table.astype("f4"))


def test_csv_has_one_heading_and_blank_cells_for_empty_bins(scan):
    expected = scan.integrate(TEXT, "--sum", 12).intensity[0]
    scan.run(TEXT, "--sum", 12, name="p.csv")
    with open(scan.folder / "p.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["2th_deg", "I", "I_errors"]
    assert rows[-1]["I"] == ""
    assert_array_equal(np.array([row["I"] or "nan" for row in rows], "f4"), expected)


def test_text_is_a_file_for_each_good_frame(scan):
    (scan.folder / "out").mkdir()
    scan.run("--frames", "8:", name="out/p.dat")
    assert "p_0008.dat: it exists" in scan.run(name="out/p.dat", status=2).stderr
    damage(scan.stack, 9)
    scan.run("--frames", "8:", "--overwrite", name="out/p.dat", status=3)
    names = ["p.dat.json", "p_0008.dat", "p_0010.dat", "p_0011.dat"]
    assert sorted(os.listdir(scan.folder / "out")) == names
    assert "8::1" in read_json(scan.folder / "out/p.dat.json")["arguments"]


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [("p.xye", [], "--errors"), ("p.dat", CAKE, "cake"), ("p.csv", ["--map", 3, 4], "map")],
)
def test_text_refuses_what_it_cannot_hold(scan, name, flags, cause):
    assert cause in scan.run(flags, name=name, status=2).stderr
