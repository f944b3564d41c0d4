"""Sums, map lines and monitors keep to the scans that the frames came from."""

import json

import h5py
import numpy as np
import pytest

import support
from scans import Levels
from source_support import write_fields


@pytest.fixture
def levels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Levels()


def in_one_bliss_file(levels, scans):
    for n, values in enumerate(scans, 1):
        levels.write("a.h5", *values, dataset=f"/{n}.1/measurement/eiger")
    return "a.h5::/*.1/measurement/eiger"


def in_bliss_files(levels, scans):
    for n, values in enumerate(scans, 1):
        levels.write(f"a_{n}.h5", *values, dataset="/1.1/measurement/eiger")
    return "a_*.h5"


def with_own_motors(levels, scans):
    for n, values in enumerate(scans, 1):
        levels.write(f"a_{n}.h5", *values, fields={"entry/instrument/positioners/y": n})
    return "a_*.h5"


def behind_masters(levels, scans):
    for n, values in enumerate(scans, 1):
        link = h5py.ExternalLink(levels.write(f"d/{n}.h5", *values), "/entry/data/data")
        write_fields(f"a_{n}.h5", "/entry/data", data_000001=link)
    return "a_*.h5"


def in_data_files(levels, scans):
    for n, values in enumerate(scans, 1):
        levels.write(f"run{n}_data_000001.h5", *values)
    return "run*.h5"


def in_files_named_as_scans(levels, scans):
    for n, values in enumerate(scans, 1):
        levels.write(f"Ni_scan_{n}.h5", *values)
    return "Ni_*.h5"


def in_images(levels, scans):
    for n, values in enumerate(scans, 1):
        for point, value in enumerate(values):
            levels.write(f"d/line{n}_{point:03}.edf", value)
    return "d"


def in_folders(levels, scans):
    for n, values in enumerate(scans, 1):
        for point, value in enumerate(values):
            levels.write(f"scan{n}/f_{point}.edf", value)
    return "scan*/*.edf"


LAYOUTS = [in_one_bliss_file, in_bliss_files, with_own_motors, behind_masters]
LAYOUTS += [in_data_files, in_images, in_folders]


@pytest.mark.parametrize("layout", [*LAYOUTS, in_files_named_as_scans])
def test_rows_and_lines_do_not_mix_scans(levels, layout):
    inputs = layout(levels, [[1] * 4, [10] * 3, [100] * 5])
    scans = json.loads(support.run("info", inputs, "--json").stdout)["scans"]
    assert [(scan["first_frame"], scan["frames"]) for scan in scans] == [(0, 4), (4, 3), (7, 5)]
    said = levels.refusal(inputs, "--sum", 4)
    assert "row 1" in said and "--trust scans" in said
    assert "line 1" in levels.refusal(inputs, "--map", 3, 4)
    levels.expect([4, 130, 400], inputs, "--sum", 4, "--trust", "scans")
    levels.expect([1] * 4 + [10] * 3 + [100] * 5, inputs, "--map", 3, 4, "--trust", "scans")


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("--sum 2", [2, 2, 20, 20, 200, 200]),
        ("--sum 8", [44, 400]),
        ("--sum 4 --frames ::2", [22, 200]),
        ("--sum 3 --frames 1::4", [111]),
        ("--sum 3 --frames 1:7", [3, 30]),
        ("--sum 4 --map 1 3", [4, 40, 400]),
        ("--sum 2 --map 3 2", [2, 2, 20, 20, 200, 200]),
        ("--frames 2:8 --map 3 2", [1, 1, 10, 10, 10, 10]),
        ("--sum 3", None),
        ("--sum 4 --frames 2:6", None),
        ("--sum 8 --frames :7", None),
        ("--sum 4 --frames 1:", None),
        ("--map 4 3", None),
        ("--sum 2 --map 2 3", None),
        ("--frames 1:9 --map 2 4", None),
    ],
)
def test_chosen_frames_of_equal_scans(levels, flags, expected):
    inputs = in_one_bliss_file(levels, [[1] * 4, [10] * 4, [100] * 4])
    if expected:
        levels.expect(expected, inputs, flags.split())
    else:
        assert "--trust scans" in levels.refusal(inputs, flags.split())


def test_the_files_of_one_series_are_cut_anywhere(levels):
    for n, values in enumerate([(1, 2, 3), (4, 5, 6, 7), (8,)]):
        levels.write(f"d/eiger_{n:04}.h5", *values)
    levels.expect([3, 7, 11, 15], "d", "--sum", 2)
    levels.expect(range(1, 9), "d", "--map", 2, 4)
    singles = [levels.write(f"{name}.edf", n) for n, name in enumerate("abcd", 1)]
    levels.expect([3, 7], singles, "--sum", 2, "--map", 1, 2)


@pytest.mark.parametrize("values, by_trust", [([1, 2, 3, 4, 5], [6, 3, 2, 1.5]), ([1, 2, 3], None)])
def test_a_monitor_of_the_series_must_fit_it(levels, values, by_trust):
    inputs = [levels.write(f"s_{n}.h5", 6, 6) for n in (1, 2)]
    write_fields("log.h5", "/", i0=values)
    for name in inputs:
        write_fields(name, "/entry/measurement", i0=h5py.ExternalLink("log.h5", "i0"))
    for monitor in ("log.h5::/i0", "i0"):
        assert "--trust numbering" in levels.refusal(inputs, "--monitor", monitor)
        flags = ["--monitor", monitor, "--trust", "numbering"]
        levels.expect(by_trust or [6, 3, 2, None], inputs, flags)


def test_one_scans_monitor_serves_no_other(levels):
    inputs = in_one_bliss_file(levels, [[6, 6], [6, 6]])
    write_fields("a.h5", "/", **{"1.1/measurement/i0": [1, 2, 9], "2.1/measurement/i0": [3, 6]})
    write_fields("a.h5", "/", log=[6, 3, 2, 1], **{"2.1/instrument/positioners/i0": 2})
    assert "belongs to one scan" in levels.refusal(inputs, "--monitor", "/1.1/measurement/i0")
    levels.expect([6, 3, 2, 1], inputs, "--monitor", "counter/i0")
    levels.expect([1, 2, 3, 6], inputs, "--monitor", "/log")
    levels.expect([6, 3], "a.h5::/1.1", "--monitor", "a.h5::/1.1/measurement/i0")
    levels.expect([3, 3], "a.h5::/2.1", "--monitor", "motor/i0")


def test_a_counter_and_a_motor_of_one_name(levels):
    lists = {"counter_mne": "t x", "counter_pos": "1 2", "motor_mne": "x", "motor_pos": "3"}
    name = levels.write("f.edf", 6, **lists)
    for monitor, level in {"counter/x": 3, "motor/x": 2, "x": 3}.items():
        levels.expect([level], name, "--monitor", monitor)
    assert "no monitor motor/t" in levels.refusal(name, "--monitor", "motor/t")


def test_a_slice_takes_its_own_monitors(levels):
    levels.write("a.h5", 1, 4, 9, 16, 25, fields={"entry/measurement/i0": [1, 2, 3, 4, 5]})
    levels.expect([2, 4], "a.h5::/entry/data/data,slice=1::2", "--monitor", "i0")
    levels.expect([3], "silx:a.h5?path=/entry/data/data&slice=2", "--monitor", "i0")
    levels.write("b.edf", 1, 2, 3)
    levels.expect([3], "fabio:b.edf?slice=2")


def test_standing_motors_are_kept_for_each_scan(levels):
    inputs = in_one_bliss_file(levels, [[1] * 2000] * 2)
    for scan in (1, 2):
        motors = {f"m{n}": float(n) for n in range(270)} | {"y": float(scan)}
        write_fields("a.h5", f"/{scan}.1/instrument/positioners", **motors)
    levels.run(inputs, status=0)
    with h5py.File("out.h5") as file:
        motors = file["entry/scans/motors"]
        np.testing.assert_array_equal([motors["m7"], motors["y"]], [[7, 7], [1, 2]])
