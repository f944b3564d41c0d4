"""Which scans the inputs hold, and what is known of their frames."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import support
from bliss_files import SHAPE, START, add_scan, frames_of_scan, link_scans
from source_support import DATA, frames_of, probe, refusal, write_data_files, write_master

DATASET = Path("raw/a/a_0001/a_0001.h5")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listed(*words, keys=("folder", "stem", "number", "frames")):
    scans = json.loads(support.run("info", "--json", *words).stdout)["scan_list"]
    return [tuple(scan[key] for key in keys) for scan in scans]


def frames_in(*numbers):
    return np.concatenate([frames_of_scan(number) for number in numbers])


def test_each_scan_counts_once_however_it_is_reached():
    for number in (10, 2, 1):
        add_scan(DATASET, number)
    link_scans(Path("raw/proposal.h5"), DATASET)
    link_scans(Path("raw/a/sample.h5"), DATASET)
    Path("raw/a/loop").symlink_to("..")
    Path("raw/0_latest").symlink_to("a/a_0001")
    DATASET.with_name("0.h5").symlink_to(DATASET.name)
    with h5py.File("raw/workflow.h5", "w") as file:
        file["7.1/measurement/eiger"] = h5py.ExternalLink(
            "a/a_0001/a_0001.h5", "/2.1/measurement/eiger"
        )
    wanted = [("a/a_0001", "a_0001", number, 4) for number in (1, 2, 10)]
    assert sorted(listed("raw", "raw/proposal.h5", "raw/a/*/scan*/*.h5", "--recursive")) == wanted
    probe("raw", recursive=True).expect(frames_in(1, 2, 10))


def test_cameras_and_numbers_choose():
    add_scan(DATASET, 1, cameras=())
    for number in range(2, 7):
        add_scan(DATASET, number, cameras=("eiger", "basler") if number == 3 else ("eiger",))
    assert "basler and eiger; choose with --camera" in refusal(DATASET, scans="1-4")
    found = probe(DATASET, camera="eiger", scans="1-3, 5-").expect(frames_in(2, 3, 5, 6))
    assert found.notices.count("skipped") == 1
    probe(DATASET, camera="basler").expect(frames_in(3))
    assert "no scan has images of 'pilatus'" in refusal(DATASET, camera="pilatus")
    assert "takes none" in refusal(DATASET, scans="7")
    for slip in ("4-2", "2-3-4", "x", "-1", "2.1", ","):
        assert "--scans" in refusal(DATASET, scans=slip)
    text = support.run("info", DATASET).stdout
    assert "choose with --camera" in text and "Refused" not in text
    table = listed(DATASET, keys=("number", "title", "cameras", "frames", "state"))
    assert table[0] == (1, "loopscan 1", [], 0, "finished")
    assert table[2] == (3, "loopscan 3", ["basler", "eiger"], 4, "finished")


def test_promised_frames_keep_their_rows():
    add_scan(DATASET, 1, saved=3)
    add_scan(DATASET, 2, points=2, asked=4)
    add_scan(DATASET, 3, saved=3, asked=0)  # a scan with no set end
    add_scan(DATASET, 4, running=True)
    assert listed(DATASET, keys=("frames", "state")) == [
        (4, "aborted"), (4, "aborted"), (3, "finished"), (4, "unfinished")
    ]  # fmt: skip
    found = probe(DATASET, camera="eiger", monitor="mon")
    assert found.status == [0, 0, 0, 1] + [0, 0, 1, 1] + [0] * 3 + [1] * 4
    assert_array_equal(found.values["monitor"][[3, 5, 6, 14]], [13, 21, np.nan, 43])
    assert "1.1 was aborted: it has 3 of the 4 frames" in found.notices
    assert probe(DATASET, scans="4").status == [1] * 4
    DATASET.with_name("scan0004").joinpath("eiger_0000.h5").write_bytes(b"")  # Lima has it open
    assert probe(DATASET, scans="4").status == [1] * 4
    assert probe(DATASET, scans="1", trust_numbering=True).status == [0] * 3


def test_an_unreadable_file_is_refused_alone():
    add_scan(DATASET, 1)
    broken = add_scan(Path("raw/b/b_0001/b_0001.h5"), 1)
    broken.write_bytes(broken.read_bytes()[:40])
    (good, bad) = listed("raw", "--recursive", keys=("stem", "refusal"))
    assert good == ("a_0001", None)
    assert bad[0] == "b_0001" and "b_0001.h5" in bad[1]
    assert probe("raw", recursive=True).status == [0] * 4 + [2] * 4


def test_results_and_corrections_are_not_scans():
    for folder in ("raw/run7", "raw/images", "raw/processed"):
        Path(folder).mkdir(parents=True)
    write_data_files(Path("raw/run7"), frames_of(6), 2)
    write_master(Path("raw/run7"), 3)
    for line in (1, 2):
        for point in range(3):
            np.save(f"raw/images/line{line}_{point:03}.npy", frames_of(1)[0])
    for name in ("mask", "dark_001", "dark_002", "LaB6"):
        np.save(f"raw/images/{name}.npy", frames_of(1)[0])
    np.savetxt("raw/processed/a_001.xy", np.ones((5, 2)))
    Path("raw/notes.txt").write_text("beam lost at 3")
    with h5py.File("raw/processed/ours.h5", "w") as file:
        file["entry/reduction/program"], file["entry/data/I"] = "ringsum", frames_of(3)
    for name, entry in (("theirs", "entry"), ("workflow", "1.1")):
        with h5py.File(f"raw/processed/{name}.h5", "w") as file:
            file[f"{entry}/integrate/result/data"] = frames_of(3)
            file[f"{entry}/integrate"].attrs["NX_class"] = "NXprocess"
            file[f"{entry}/measurement/cakes"] = h5py.SoftLink(f"/{entry}/integrate/result/data")
    assert [scan for scan in listed("raw", "--recursive") if scan[3] > 0] == [
        ("images", "line1", 1, 3), ("images", "line2", 2, 3), ("run7", "scan_master", 7, 6)
    ]  # fmt: skip


def test_a_scan_knows_the_arguments_that_name_it():
    for name in ("Ni_001", "Ni_002", "Ni_004"):
        np.save(name, frames_of(1)[0])
    together = probe("Ni*", as_="scans").notices
    assert together == "Ni 1 Ni_001.npy Ni_002.npy Ni_004.npy\n"


def test_entries_of_other_writers_are_scans():
    with h5py.File("a.h5", "w") as file:
        for number in (3, 12):
            file[f"entry{number}/instrument/pilatus/data"] = frames_of_scan(number)
            file[f"entry{number}/instrument/viewer/data"] = frames_of(4, (5, 5))
    probe("a.h5", camera="pilatus").expect(frames_in(3, 12))
    probe("a.h5", camera="pilatus", scans="12").expect(frames_in(12))


def test_frames_know_their_time_and_a_subscans_counters():
    add_scan(DATASET, 1, points=8)
    with h5py.File(DATASET, "a") as file:
        file["1.2/measurement/epoch"] = START + 100 + np.array([0.5, 2.5, 4.5])
        file["1.2/measurement/voltage"] = [1.0, 3.0, 7.0]
    voltage = [1, 1.5, 2.5, 4, 6, 7, 7, np.nan]
    found = probe(f"{DATASET}::/1.1", facts=True, monitor="voltage")
    assert_allclose(found.values["voltage"], voltage)
    assert_allclose(found.values["monitor"], voltage)
    assert_array_equal(found.values["times"], START + 100 + np.arange(8))
    assert "loopscan 1 of LaB6 at 2024-03-01T09:30:00+01:00" in found.notices
    assert "shared a_0001.h5" in found.notices
    sliced = probe(f"{DATASET}::/1.1,slice=1:5:2", monitor="voltage")
    assert_allclose([sliced.values["voltage"], sliced.values["monitor"]], [[1.5, 4]] * 2)


@pytest.mark.parametrize(
    "content",
    [
        b"1.5\n2\n3e2\n",
        b"I0 (counts)\r\n1.5;\r\n\r\n2 # low\r\n+300",
        "i0\n1.5\n2\n300\n".encode("utf-16"),
        b"1.5, 2, 300",
        b'"1,5"\n"2"\n"300"\n',
    ],
)
def test_a_monitor_may_be_text(content):
    support.write_stack(Path("a.h5"), frames_of(3))
    Path("i0.txt").write_bytes(content)
    assert_array_equal(probe("a.h5", monitor="i0.txt").values["monitor"], [1.5, 2, 300])


def test_a_monitor_file_keeps_its_digits_and_must_fit():
    add_scan(DATASET, 1)
    values = 1 + np.arange(4) * 1e-12
    np.save("i0.npy", values.astype(">f8").reshape(2, 2))
    assert_array_equal(probe(DATASET, monitor="i0.npy").values["monitor"], values)
    np.save("i0.npy", np.arange(5))
    assert "has 5 values, but the inputs have 4" in refusal(DATASET, monitor="i0.npy")
    Path("i0.txt").write_text("0,5\n1,6\n2,7\n3,8\n")
    assert "line 1" in refusal(DATASET, monitor="i0.txt")
    Path("i0.txt").write_text('i0\nn/a\n2\n""\n4\n')
    assert_array_equal(probe(DATASET, monitor="i0.txt").values["monitor"], [np.nan, 2, np.nan, 4])
    shutil.copy("i0.txt", "mon")
    assert_array_equal(probe(DATASET, monitor="mon").values["monitor"], [10, 11, 12, 13])


@pytest.mark.parametrize("chunks", [None, (1, 3, *SHAPE), (1, 1, *SHAPE), (2, 3, *SHAPE)])
def test_a_geometry_of_panels_stacks_modules(chunks):
    frames = frames_of(4, (36, 20))
    with h5py.File("a.h5", "w") as file:
        file.create_dataset(DATA, data=frames.reshape(4, 3, *SHAPE), chunks=chunks)
    assert "channels" in refusal("a.h5")
    found = probe("a.h5", rows=36, columns=20).expect(frames)
    assert (found.routes == {("raw", "file")}) == (chunks != (1, 1, *SHAPE))
    probe("a.h5", modules=2).expect(frames)


@pytest.mark.parametrize("name", ["a.npy", "a.h5"])
def test_masks_and_darks_stack_likewise(name):
    image = frames_of(1, (36, 20))[0] % 3
    np.save("a.npy", image.reshape(3, *SHAPE))
    with h5py.File("a.h5", "w") as file:
        file["data"] = image.reshape(3, *SHAPE)
    assert_array_equal(probe(name, as_="mask", rows=36, columns=20).mask, image != 0)
    assert_array_equal(probe(name, as_="image", rows=36, columns=20).image, image)
    assert "3 frames" in refusal(name, as_="mask")


def test_a_table_may_be_utf_16():
    Path("mask.txt").write_text("0\t1\r\n1\t0\r\n", "utf-16")
    assert_array_equal(probe("mask.txt", as_="mask").mask, [[0, 1], [1, 0]])
