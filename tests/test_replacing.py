"""What an output or a report may replace, and what it keeps of the file that it replaces."""

import json
import os
import shutil
import struct
import subprocess

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

import support
from scans import make_scan, read_json


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_scan(tmp_path, support.random_frames(6))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refusal(scan, *flags, name="result.h5"):
    before = files_in(scan.folder)
    said = scan.run(*flags, name=name, status=2).stderr
    assert files_in(scan.folder) == before
    return said


def rows_of(name):
    stem, extension = name.split(".")
    names = [name for name in os.listdir() if name.startswith(stem) and name.endswith(extension)]
    return sorted(name[len(stem) : -len(extension) - 1] for name in names)


@pytest.mark.parametrize("flag", ["--overwrite", "--resume"])
def test_only_a_result_or_an_empty_file_is_replaced(scan, flag):
    shutil.copy(scan.stack, "other.h5")
    os.symlink("other.h5", "link.h5")
    (scan.folder / "notes.h5").write_text("notes")
    for name in ("other.h5", "link.h5", "notes.h5"):
        assert "not an output of ringsum" in refusal(scan, flag, name=name)
    (scan.folder / "result.h5").touch()
    scan.run(flag)
    assert not support.read_result("result.h5").status.any()


@pytest.mark.parametrize("path", ["/data", "/entry/fit", "/entry/data/data", "/azint/notes"])
def test_a_result_that_the_user_has_added_to_is_not_replaced(scan, path):
    flags = ["--unit", "2th_deg", "--azimuthal-bins", 2, "--with-1d", "--errors", "poisson"]
    flags += ["--sum", 2, "--map", 3, 1, "--snake", "--polarization", 0.9, "--bins", 5]
    scan.run(flags)
    scan.run(flags, "--overwrite")
    with h5py.File("result.h5", "a") as file:
        file[path] = scan.frames
    assert f"it holds {path}," in refusal(scan, "--overwrite")


def test_text_replaces_only_its_own_rows_and_record(scan):
    (scan.folder / "lab_0002.xy").write_text("10.0 55\n10.1 57\n")
    assert "no record" in refusal(scan, "--overwrite", name="lab.xy")
    (scan.folder / "raw.dat").write_text("1 2 3\n4 5 6\n")
    assert "no record" in refusal(scan, "--overwrite", "--sum", 6, name="raw.dat")
    (scan.folder / "p.xy.json").write_text('{"sample": "LaB6"}')
    for flag in ("--overwrite", "--resume"):
        assert "p.xy.json" in refusal(scan, flag, name="p.xy")
    scan.run(name="q.xy")
    with open("q_0004.xy", "a") as file:
        file.write("90 1\n")
    assert "q_0004.xy: it has been changed" in refusal(scan, "--overwrite", name="q.xy")
    # A heading serves where the record has been tidied away.
    for name in ("r.dat", "r.csv"):
        scan.run(name=name)
        os.remove(f"{name}.json")
        scan.run("--overwrite", name=name)


def test_overwrite_leaves_only_rows_of_the_same_series_and_settings(scan):
    (scan.folder / "p_0099.xy").write_text("notes")

    def after(*flags):
        scan.run("--overwrite", *flags, name="p.xy")
        return " ".join(rows_of("p.xy")).replace("_000", "").removesuffix(" _0099")

    assert after("--frames", ":2") == "0 1"
    assert after("--frames", "4:") == "0 1 4 5"
    assert after("--frames", "1:3", "--normalization", 2) == "1 2"
    assert after("--sum", 6) == ""
    assert after("--sum", 3) == "0 3"
    os.utime(scan.stack, (0, 0))
    assert after("--sum", 3, "--frames", "1:") == "1 4"
    assert (scan.folder / "p_0099.xy").read_text() == "notes"


@pytest.mark.parametrize("frames", ["1::2", "-4:"])
def test_rows_are_found_from_a_record_that_does_not_list_them(scan, frames):
    scan.run("--frames", frames, name="p.xy")
    record = read_json("p.xy.json")
    del record["overloads"], record["resume"]["series"]
    del record["resume"]["rows"], record["resume"]["stored"]
    (scan.folder / "p.xy.json").write_text(json.dumps(record))
    scan.run("--overwrite", "--frames", ":2", name="p.xy")
    assert rows_of("p.xy") == ["_0000", "_0001"]


def test_a_hidden_file_beside_the_output_is_not_written_through(scan):
    before = scan.stack.read_bytes()
    for name in ("partial", "ringsum-partial", "lock"):
        os.link(scan.stack, f".result.h5.{name}")
    scan.run()
    assert scan.stack.read_bytes() == (scan.folder / ".result.h5.partial").read_bytes() == before


@pytest.mark.parametrize("content", ["{\nDim_1 = 64 ;\n}\n", '{"version": 5}', "[1]", "\0\0"])
def test_a_report_replaces_only_a_report(ringsum, scan, content):
    (scan.folder / "other").write_text(content)
    assert "not a report" in refusal(scan, "--report", "other")
    assert "not a report" in ringsum("bench", "--report", "other", status=2).stderr


def test_a_report_to_a_redirected_stream_keeps_the_log(scan):
    (scan.folder / "log").write_text("earlier\n")
    words = [
        support.PROGRAM,
        "integrate",
        *scan.arguments,
        "-qo",
        "r.h5",
        "--report",
        "/dev/stdout",
    ]
    with open("log", "a") as log:
        subprocess.run(words, stdout=log, check=True)
    assert json.loads((scan.folder / "log").read_text().removeprefix("earlier"))["frames"] == 6


@pytest.mark.parametrize("name", ["result.h5", "p.xy"])
def test_what_is_replaced_keeps_its_mode_group_and_links(scan, name):
    flags = ["--overwrite", "--report", "report.json", "--frames", ":2"]
    (scan.folder / "store").mkdir()
    names = ["report.json", *([name] if name != "p.xy" else ["p_0000.xy", "p.xy.json"])]
    for linked in names:
        os.symlink(f"store/{linked}", linked)
    scan.run(flags, name=name)
    group = 12345 if os.geteuid() == 0 else max([os.getegid(), *os.getgroups()])
    for linked in names:
        os.chown(linked, -1, group)
        os.chmod(linked, 0o640)
    before = files_in(scan.folder / "store")
    scan.run(flags[:-2], "--bins", 7, name=name, umask=0o022)
    for linked in names:
        assert os.path.islink(linked)
        assert (os.stat(linked).st_mode & 0o777, os.stat(linked).st_gid) == (0o640, group)
    after = files_in(scan.folder / "store")
    assert after.keys() == before.keys() and all(after[path] != before[path] for path in after)
    assert name != "p.xy" or os.stat("p_0005.xy").st_mode & 0o777 == 0o640


def test_an_access_list_is_kept(scan):
    """With a list, the mode's group bits are its mask: alone they would let the group in."""
    entries = [(1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    scan.run()
    try:
        os.setxattr("result.h5", "system.posix_acl_access", listed)
    except OSError as error:
        pytest.skip(f"this file system has no access lists: {error}")
    scan.run("--overwrite")
    assert os.getxattr("result.h5", "system.posix_acl_access") == listed


def test_inputs_are_known_by_identity_whatever_their_names_hold(ringsum, scan):
    os.makedirs("real/masters")
    os.symlink("real/masters", "masters")
    with h5py.File("masters/master.h5", "w") as file:
        file["entry/data/data"] = h5py.ExternalLink("../data.h5", "/entry/data/data")
    shutil.copy(scan.stack, "real/data.h5")
    flags = ["masters/master.h5", "--poni", scan.poni, "--overwrite", "-o"]
    assert "also an input" in ringsum("integrate", flags, "real/data.h5", status=2).stderr
    ringsum("integrate", flags, "data.h5")
    with h5py.File("data.h5") as file:
        assert os.path.samefile(file["entry/frames/files"].asstr()[-1], "real/data.h5")

    os.mkdir("a::b")
    dark = support.write_stack("a::b/dark.h5", scan.frames[0], dataset="dark")
    for reference in (dark, f"{dark}::/dark"):
        assert "also an input" in refusal(scan, "--overwrite", "--dark", reference, name=dark)
    shutil.copy(dark, "dark.h5")
    flags = ["--overwrite", "--dark", f"silx://{scan.folder}/dark.h5::/dark"]
    assert "also an input" in refusal(scan, flags, name="dark.h5")


@pytest.mark.parametrize("flag", ["--overwrite", "--resume"])
@pytest.mark.parametrize("name", ["s_all.h5", "s_all.csv"])
def test_a_shell_pattern_that_now_matches_the_output_means_what_it_did(ringsum, scan, flag, name):
    for number in (1, 2):
        shutil.copy(scan.stack, f"s_{number}.h5")
    for _ in range(2):
        inputs = sorted(scan.folder.glob("s_*"))
        said = ringsum("integrate", inputs, "--poni", scan.poni, flag, "-o", name).stderr
    assert "12 frames integrated" in said and ("(12 earlier)" in said) == (flag == "--resume")


@pytest.mark.parametrize(
    ("name", "unit"),
    [("p.xy", "2th_deg"), ("p.XYE", "2th_deg"), ("p.dat", "q_A^-1"), ("p.csv", "q_nm^-1")],
)
def test_text_is_in_the_unit_that_its_readers_assume(scan, name, unit):
    flags = ["--bins", 9, "--errors", "poisson", "--sum", 6, "--overwrite"]

    def check(unit, *more):
        scan.run(flags, *more, name=name)
        table = np.loadtxt(name, **({"delimiter": ",", "skiprows": 1} if name == "p.csv" else {}))
        assert_allclose(table[:, 0], scan.integrate(flags[:-1], "--unit", unit).radial)
        arguments = read_json(f"{name}.json")["arguments"]
        assert arguments[arguments.index("--unit") + 1] == unit

    check(unit)
    check("q_nm^-1", "--unit", "q_nm^-1")
    (scan.folder / "c.json").write_text('{"version": 5, "unit": "r_mm"}')
    check("r_mm", "--config", "c.json")
    if name != "p.csv":
        assert "needs --unit" in refusal(scan, flags, "--radial-range", 1, 5, name=name)
        edges = scan.save("edges.npy", [1.0, 2, 5])
        assert "--bin-edges needs --unit" in refusal(scan, "--bin-edges", edges, name=name)


def test_text_without_a_wavelength_is_in_degrees_or_refused(scan):
    support.write_poni(scan.poni, Wavelength=None)
    scan.run(name="p.xy")
    assert "wavelength" in refusal(scan, name="p.dat")


@pytest.mark.parametrize("flags", [[], ["--like-pyfai"], ["--empty", 0]])
def test_every_point_of_an_xye_can_be_weighted(scan, flags):
    scan.run("--errors", "azimuthal", "--bins", 400, "--frames", ":1", flags, name="p.xye")
    _, intensity, error = np.loadtxt("p.xye").T
    assert len(error) > 300 and (error > 1e-8 * intensity).all() and (error > 0).all()
