"""Frames taken, summed, divided by a monitor and laid out as maps."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import support
from scans import damage, make_scan
from support import BAD_MONITOR, DAMAGED

BINS = ["--bins", 30]


@pytest.fixture
def scan(tmp_path):
    return make_scan(tmp_path, support.random_frames(12))


def add_monitor(scan, values):
    with h5py.File(scan.stack, "a") as file:
        file["entry/i0"] = np.asarray(values, "f8")
    return ["--monitor", "/entry/i0"]


def read(scan, path):
    with h5py.File(scan.folder / "result.h5") as file:
        return file["entry"][path][()]


@pytest.mark.parametrize("text", ["2:9", ":4", "3:", "1:11:3", "::5", "-4:-1", "5:99", "7:8"])
def test_frames_is_a_python_slice(scan, text):
    taken = slice(*(int(part) if part else None for part in text.split(":")))
    expected = scan.integrate(BINS).intensity[taken]
    assert_array_equal(scan.integrate(BINS, "--frames", text).intensity, expected)
    assert_array_equal(read(scan, "frames/number"), np.arange(12)[taken])
    assert_array_equal(read(scan, "frames/source_index"), np.arange(12)[taken])


def test_a_sum_is_the_pattern_of_the_summed_frames(scan, engine):
    flags = [BINS[0], BINS[1], "--errors", "poisson", *engine]
    assert "the last row adds up 2 frames, not 5" in scan.run(flags, "--sum", 5).stderr
    result = support.read_result(scan.folder / "result.h5")
    summed = np.add.reduceat(scan.frames, [0, 5, 10], dtype="u4")
    expected = make_scan(scan.folder / "summed", summed).integrate(flags)
    assert_allclose(result.intensity, expected.intensity, rtol=1e-5)
    assert_allclose(result.errors, expected.errors, rtol=1e-5)
    assert result.status.tolist() == [0] * 12
    assert read(scan, "frames/row").tolist() == [0] * 5 + [1] * 5 + [2] * 2
    assert read(scan, "rows/first_frame").tolist() == [0, 5, 10]
    assert read(scan, "rows/frame_count").tolist() == [5, 5, 2]


def test_a_sum_longer_than_the_scan_is_one_row(scan):
    expected = scan.integrate(BINS).intensity.sum(axis=0, keepdims=True)
    assert_allclose(scan.integrate(BINS, "--sum", 2**62).intensity, expected, rtol=1e-5)


def test_invalid_pixels_are_left_out_frame_by_frame_in_a_sum(tmp_path, engine):
    frames = np.full((8, 48, 64), 10, "u2")
    frames[np.arange(8), np.arange(8) + 5, 20] = 65535
    result = make_scan(tmp_path, frames).integrate(BINS, engine, "--sum", 4, "--no-solid-angle")
    assert_allclose(result.intensity, 40, rtol=1e-5)
    assert result.invalid_pixels.tolist() == [1] * 8


def test_a_damaged_frame_spoils_its_row_and_no_other(scan):
    expected = scan.integrate(BINS, "--sum", 4, name="whole.h5").intensity
    damage(scan.stack, 5)
    assert "2 of 3 rows are whole" in scan.run(BINS, "--sum", 4, status=3).stderr
    expected[1] = np.nan
    assert_array_equal(read(scan, "data/I"), expected)
    assert read(scan, "rows/status").tolist() == [0, DAMAGED, 0]
    assert np.flatnonzero(read(scan, "frames/status")).tolist() == [5]


def test_a_monitor_evens_out_scaled_frames_and_flags_bad_values(tmp_path, engine):
    scales = np.arange(1, 13, dtype="u4")
    scan = make_scan(tmp_path, support.random_frames(1) * scales[:, None, None])
    first = scan.integrate(BINS, engine).intensity[0]
    values = [1, 2, 0, 4, np.nan, 6, -7, np.inf, 9, 10]
    result = scan.integrate(BINS, engine, add_monitor(scan, values), "--normalization", 4, status=3)
    bad = np.isin(np.arange(12), [2, 4, 6, 7, 10, 11])
    assert_array_equal(result.status, bad * BAD_MONITOR)
    assert_allclose(result.intensity, np.where(bad[:, None], np.nan, first / 4), rtol=1e-5)
    assert_array_equal(read(scan, "frames/monitor"), [*values, np.nan, np.nan])


def test_a_monitor_that_is_too_long_is_pointed_out(scan):
    assert "longer than its frames by 3" in scan.run(add_monitor(scan, np.ones(15))).stderr


def test_a_negative_monitor_can_be_turned_round(scan):
    expected = scan.integrate(BINS, "--normalization", 2).intensity
    result = scan.integrate(BINS, add_monitor(scan, [-2] * 12), "--normalization", -1)
    assert_array_equal(result.intensity, expected)


def test_a_sum_of_chosen_frames_is_divided_by_the_sum_of_their_monitors(scan):
    flags = [*BINS, "--frames", "1::2", "--sum", 3]
    plain = scan.integrate(flags).intensity
    result = scan.integrate(flags, add_monitor(scan, range(12)))
    assert read(scan, "monitor/data").tolist() == [1 + 3 + 5, 7 + 9 + 11]
    assert_allclose(result.intensity, plain / [[9], [27]], rtol=1e-5)


@pytest.mark.parametrize("snake", [False, True])
@pytest.mark.parametrize("shape", [(3, 4), (4, 3), (1, 12), (12, 1), (2, 6)])
def test_a_map_is_a_view_of_the_rows(scan, shape, snake):
    flags = ["--azimuthal-bins", 4, "--with-1d", "--errors", "poisson", "--map", *shape]
    scan.run(BINS, flags, ["--snake"] * snake)
    moved = (scan.folder / "result.h5").rename(scan.folder / "moved.h5")
    with h5py.File(moved) as file:
        for entry in (file["entry"], file["entry/azint1d"]):
            for name in ("I", "I_errors"):
                rows = entry["data"][name][()]
                expected = rows.reshape(shape + rows.shape[1:])
                if snake:
                    expected[1::2] = expected[1::2, ::-1].copy()
                assert entry["map"][name].is_virtual
                assert_array_equal(entry["map"][name][()], expected)
                assert_array_equal(entry["map"][name][..., 9], expected[..., 9])


@pytest.mark.parametrize("snake", [False, True])
def test_a_map_of_very_many_lines(tmp_path, snake):
    scan = make_scan(tmp_path, support.random_frames(4101 * 2, (9, 9)))
    result = scan.integrate("--bins", 3, "--map", 4101, 2, ["--snake"] * snake)
    expected = result.intensity.reshape(4101, 2, 3)
    if snake:
        expected[1::2] = expected[1::2, ::-1].copy()
    assert_array_equal(read(scan, "map/I"), expected)
