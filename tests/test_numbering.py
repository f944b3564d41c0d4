"""A series is never reordered, shortened or filled from the files beside it."""

import glob
import json
import os
import random
from pathlib import Path

import numpy as np
import pytest

import support
from scans import Levels
from source_support import write_fields


@pytest.fixture
def levels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Levels()


def write_numbered(levels, form, numbers):
    return [levels.write(form.format(n), n) for n in numbers]


def as_in_english(name):
    return "".join(filter(str.isalnum, name))


@pytest.mark.parametrize("key", [str, as_in_english])
@pytest.mark.parametrize("form", ["s_{}.h5", "s_{}_x.tif", "run{}/f.edf", "f.{}"])
def test_a_shells_order_is_refused(levels, form, key):
    names = write_numbered(levels, form, range(1, 12))
    listed = sorted(names, key=key)
    said = levels.refusal(listed)
    assert form.format(10) + " comes before" in said and "--trust order" in said
    levels.expect([names.index(name) + 1 for name in listed], listed, "--trust", "order")
    levels.expect(range(1, 12), form.format("*"))


def test_other_listings_are_refused_too(levels):
    first, second = (write_numbered(levels, f"r{run}/s_{{}}.edf", range(1, 12)) for run in (1, 2))
    assert "--trust order" in levels.refusal(sorted(second), sorted(first))
    listed = glob.glob("r1/*")
    if listed not in (first, first[::-1]):
        assert "--trust order" in levels.refusal(listed)
    for n in (1, 2, 10):
        levels.write("bliss.h5", n, dataset=f"/{n}.1/measurement/eiger")
    assert "--trust order" in levels.refusal([f"bliss.h5::/{n}.1" for n in (1, 10, 2)])
    info = json.loads(support.run("info", sorted(first), "--json").stdout)
    assert info["frames"] == 11 and "--trust order" in info["refusal"]


def test_an_order_of_the_users_own_is_kept(levels):
    names = write_numbered(levels, "s_{}.edf", range(1, 12))
    levels.expect(range(11, 0, -1), names[::-1])
    levels.expect([10, 2], names[9], names[1])
    assert "order given" in levels.expect([3, 1, 10, 2], [names[n] for n in (2, 0, 9, 1)])


@pytest.mark.parametrize(
    "numbers", [["-10", "-1.5", "0", "0.125", "0.25", "0.5", "2"], ["1.1", "1.2", "1.10"]]
)
def test_signs_and_decimals_are_in_numerical_order(levels, numbers):
    for level, number in enumerate(numbers, 1):
        levels.write(f"d/x_{number}.edf", level)
    levels.expect(range(1, len(numbers) + 1), "d")


@pytest.mark.parametrize(
    "form",
    [
        "s_{:04}.npy",
        "s{}.h5",
        "LaB6_{:03}_300K.cbf.gz",
        "f.{:03}",
        "f_{}.mar1200",
        "f{:05}.edf.ge5",
    ],
)
def test_a_lost_file_keeps_its_row(levels, form):
    names = write_numbered(levels, "d/" + form, (7, 8, 9, 12, 13))
    for inputs in ("d", "d/*", names):
        said = levels.expect([7, 8, 9, None, None, 12, 13], inputs)
        assert form.format(10).removesuffix(".gz") in said and "--trust numbering" in said
    levels.expect([7, 8, 9, 12, 13], "d", "--trust", "numbering")


def test_any_inner_files_of_any_runs_may_be_lost(levels):
    chance = random.Random(0)
    for trial in range(6):
        expected = []
        for run in range(1, chance.randint(2, 4)):
            files = chance.randint(5, 9)
            lost = chance.sample(range(1, files - 1), chance.randint(0, 2))
            for n in range(files):
                tag = f"{chance.getrandbits(24):06x}" if trial % 2 else "x"
                name, level = f"{trial}/line{run}_{n:04}_{tag}.edf", 100 * run + n
                if trial % 2:
                    name = name.replace(".edf", "_0.edf")
                if n not in lost:
                    levels.write(name, level, level)
                expected += [None if n in lost else level] * 2
        levels.expect(expected, str(trial))


def test_numbers_that_lack_nothing(levels):
    names = write_numbered(levels, "d/s_{:04}.edf", (1, 2, 3, 4, 6, 7))
    levels.expect([1, 2, 4], "d/s_000[124].edf")
    levels.expect([3, 4, 6], names[2:5])
    write_numbered(levels, "ramp/T_{}.edf", (300, 310, 311, 330, 360))
    levels.expect([300, 310, 311, 330, 360], "ramp")
    write_numbered(levels, "tenth/s_{:04}.edf", (10, 20, 30))
    levels.expect([10, 20, 30], "tenth")
    write_numbered(levels, "shared/Ni_{:04}.edf", (1, 2, 4))
    levels.write("shared/dark_0003.edf", 99)
    levels.expect([1, 2, 4], "shared")


@pytest.mark.parametrize(
    "form, numbers",
    [
        ("s_{:06}", (93058, 93059, 93100, 93102)),
        ("s_20240301_{}", (123001, 123002, 123004, 123005)),
        ("s_2024-03-01T09-30-{:02}", (1, 2, 4, 5)),
        ("s_2024_03_01_09_30_{:02}", (1, 2, 4, 5)),
        ("s_09h30m{:02}", (1, 2, 4, 5)),
        ("s_202403{:02}", (1, 2, 4, 5)),
        ("s_17000000{:02}", (1, 2, 4, 5)),
        ("Ni_{}C", (25, 26, 28, 29)),
        ("Ni_{:03}", (80, 81, 90, 100, 150, 200)),
    ],
)
def test_times_and_measures_are_no_counts(levels, form, numbers):
    write_numbered(levels, f"d/{form}.edf", numbers)
    levels.expect(numbers, "d")


@pytest.mark.parametrize("form", ["s_20240301_{:06}", "s_2024-03-01_{:02}", "s_{:04}pil"])
def test_a_count_beside_a_date_or_a_word_is_one(levels, form):
    write_numbered(levels, f"d/{form}.edf", (1, 2, 4))
    levels.expect([1, 2, None, 4], "d")


def test_a_loss_shows_where_a_temperature_creeps(levels):
    for n in (1, 2, 3, 4, 5, 7, 8):
        levels.write(f"d/s_{300 + n // 3}K_{n:04}.edf", n)
    levels.expect([1, 2, 3, 4, 5, None, 7, 8], "d")


@pytest.mark.parametrize(
    "tags", ["300K 299K 298K 297K", "25.3C 25.1C 25.3C 24.9C", "f3a9c1 07c2e0 d9e4aa 123456"]
)
def test_a_running_count_gives_the_order(levels, tags):
    names = [levels.write(f"d/s_{tag}_{n:04}.edf", n) for n, tag in enumerate(tags.split(), 1)]
    for inputs in ("d", "d/*.edf", names):
        assert "order" not in levels.expect([1, 2, 3, 4], inputs)
    assert "--trust order" in levels.refusal(sorted(names))


@pytest.mark.parametrize("start", ["run", "s_2024030"])
def test_runs_and_days_keep_their_order_whatever_their_counts(levels, start):
    for level, name in enumerate(["1_003", "1_004", "2_001", "2_002"], 1):
        levels.write(f"d/{start}{name}.edf", level)
    levels.expect([1, 2, 3, 4], "d")


def test_a_pattern_of_folders_takes_each_folders_series(levels):
    for n in (1, 2, 10):
        write_numbered(levels, f"run{n}/s_{{}}.edf", (10 * n, 10 * n + 1))
        levels.write(f"run{n}/dark.edf", 99)
    assert "in quotes" in levels.refusal("run1", "run10", "run2")
    levels.expect([10, 11, 20, 21, 100, 101], "run*")


def test_scans_of_other_detectors_are_not_lost(levels):
    for number, count in ((11, 1), (12, 2), (15, 3)):
        motors = {"entry/instrument/positioners/y": 0.0}
        levels.write(f"d/s_{number}.nxs", *[number] * count, fields=motors)
    levels.expect([11, 12, 12, 15, 15, 15], "d")
    write_fields("d/s_13.nxs", "/entry/data", diode=np.ones(5))
    assert "--trust numbering" in levels.run("d", status=3)
    levels.expect([11, 12, 12, 15, 15, 15], "d", "--trust", "numbering")


def test_another_series_does_not_hide_a_loss(levels):
    write_numbered(levels, "d/a_{:02}.edf", (1, 3))
    write_numbered(levels, "d/b_{:02}.edf", (1, 2, 3))
    levels.expect([1, None, 3, 1, 2, 3], "d")


def test_a_long_jump_is_refused(levels):
    write_numbered(levels, "d/s_{}.edf", (1, 2, 3, 10**9))
    assert "--trust numbering" in levels.refusal("d")
    levels.expect([1, 2, 3, 10**9], "d", "--trust", "numbering")


def test_a_folder_that_is_being_packed(levels):
    write_numbered(levels, "d/s_{}.cbf.gz", (1, 2, 3))
    write_numbered(levels, "d/s_{}.cbf", (3, 4))
    for inputs in ("d", "d/*", sorted(glob.glob("d/*"))):
        levels.expect([1, 2, 3, 4], inputs)


def test_a_long_packed_series_is_checked_as_it_is_read(levels):
    write_numbered(levels, "d/s_{}.npy.gz", range(1, 301))
    levels.write("d/s_280.npy.gz", 280, 280)
    levels.expect([None if n == 280 else n for n in range(1, 301)], "d")


@pytest.mark.parametrize(
    "others",
    [
        {"dark.edf": 1, "beamstop_mask.npy": 1, "LaB6.h5": 1},
        {"dark_10s_1.edf": 1, "dark_10s_2.edf": 1, "flat_field.h5": 9},
        {"Ni_dark_1.edf": 1, "Ni_dark_2.edf": 1, "Ni_1.mask": 1, "Ni_2.mask": 1},
    ],
)
def test_what_lies_beside_a_series_is_left_out(levels, others):
    write_numbered(levels, "d/Ni_{}.edf", (1, 2, 3))
    for name, count in others.items():
        levels.write(f"d/{name}", *[99] * count)
    said = levels.expect([1, 2, 3], "d")
    assert all(f"left out: d/{name}" in said for name in others)


@pytest.mark.parametrize(
    "stem, others",
    [
        ("flat_plate", {"LaB6.h5": 1}),
        ("flat_plate", {"round_plate_1.edf": 1, "round_plate_2.edf": 1}),
        ("Ni", {"calibrant.h5": 5}),
        ("Ni", {"calibrant.h5": 2}),
        ("Ni", {"LaB6.edf": 1}),
        ("Ni", {"Ni_4.cbf": 1}),
        ("Ni", {"Ni_1.ge2": 1, "Ni_2.ge2": 1, "Ni_1.ge3": 1, "Ni_2.ge3": 1}),
    ],
)
def test_a_folder_with_two_candidates_is_refused(levels, stem, others):
    write_numbered(levels, f"d/{stem}_{{}}.edf", (1, 2, 3))
    for name, count in others.items():
        levels.write(f"d/{name}", *[99] * count)
    said = levels.refusal("d")
    assert f"{stem}_1.edf" in said and next(iter(others)) in said
    levels.expect([1, 2, 3], f"d/{stem}_*.edf")


@pytest.mark.parametrize("content", [b"", b"{\nDim_1 = ", bytes(600)])
@pytest.mark.parametrize(
    "names",
    [
        ["Ni_a3f9c1_0001.edf", "Ni_b7c2e0_0002.edf", "Ni_d9e4aa_0003.edf"],
        ["copper.h5", "iron.h5", "nickel.h5"],
    ],
)
def test_one_bad_file_costs_only_its_own_rows(levels, names, content):
    paths = [levels.write(f"d/{name}", n, n) for n, name in enumerate(names, 1)]
    Path(paths[1]).write_bytes(content)
    for inputs in ("d", paths):
        assert names[1] in levels.expect([1, 1, None, None, 3, 3], inputs)


def test_a_file_with_no_frames_keeps_rows_unless_it_is_the_last(levels):
    for n, values in enumerate([(1, 2), (), (5, 6), ()]):
        support.write_stack(f"s_{n}.h5", levels.frames(*values), compression=None)
    levels.expect([1, 2, None, None, 5, 6], "s_*.h5")
    levels.expect([1, 2, 5, 6], "s_*.h5", "--trust", "numbering")


@pytest.mark.parametrize("master", ["run_master.h5", "run.nxs"])
def test_data_files_are_not_taken_without_their_unreadable_master(levels, master):
    write_numbered(levels, "d/run_data_{:06}.h5", (1, 2))
    Path("d", master).write_bytes(b"")
    assert "master of d/run_data_000001.h5" in levels.refusal("d/*")
    levels.expect([1, 2], "d/run_data_*")


def test_a_series_of_empty_files_is_not_passed_over(levels):
    for name in write_numbered(levels, "d/s_{}.edf", (1, 2, 3)):
        os.truncate(name, 0)
    levels.write("d/LaB6.tif", 99)
    assert "s_1.edf" in levels.refusal("d")


def test_a_file_of_another_shape_costs_only_its_row(levels):
    write_numbered(levels, "d/s_{}.npy", (2, 3, 4))
    np.save("d/s_1.npy", np.ones((3, 3)))
    assert "3 x 3" in levels.expect([None, 2, 3, 4], "d")


def test_a_result_named_like_a_member_is_no_row(levels):
    write_numbered(levels, "d/s_{}.h5", (1, 2))
    levels.expect([1, 2], "d")
    os.replace("out.h5", "d/s_3.h5")
    levels.expect([1, 2], "d")
    levels.expect([1, 2], sorted(glob.glob("d/*")))
