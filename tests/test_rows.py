"""Rows by scans and motors, what they know of their origin, and maps placed by motors."""

import os

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from silx.io import nxdata

import ringsum
import support
from scans import Levels
from support import BAD_MONITOR, INTEGRATED, MISSING

LEVELS = Levels()
SCANS = "d.h5::/*/measurement/cam"
START = 1.7e9


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def add_scan(number, levels, *, standing=(), **counters):
    """To the Bliss dataset file d.h5, with the frames in a file of their own."""
    shape = (len(levels), *LEVELS.shape)
    layout = h5py.VirtualLayout(shape, "i4")
    layout[:] = h5py.VirtualSource(
        LEVELS.write(f"scan{number}/cam_0000.h5", *levels), "/entry/data/data", shape
    )
    with h5py.File("d.h5", "a") as file:
        entry = file.create_group(f"{number}.1")
        entry.attrs["NX_class"] = "NXentry"
        entry["title"] = f"scan {number}"
        entry["start_time"] = entry["end_time"] = f"2026-01-01T00:{number:02}:00+00:00"
        entry.create_group("sample").attrs["NX_class"] = "NXsample"
        entry["sample/name"] = "steel"
        entry.create_group("measurement").create_virtual_dataset("cam", layout)
        entry["measurement/epoch"] = START + 100 * number + np.arange(len(levels))
        for name, values in counters.items():
            entry[f"measurement/{name}"] = np.asarray(values, "f8")
            entry[f"measurement/{name}"].attrs["units"] = "deg"
        for name, value in dict(standing).items():
            entry[f"instrument/positioners/{name}"] = value


def add_points(slow, fast):
    """One scan, whose frame k has the level k + 1."""
    add_scan(1, range(1, len(slow) + 1), y=slow, x=fast, drift=np.sqrt(range(len(slow))))


def read(path):
    with h5py.File("out.h5") as file:
        node = file["entry"][path]
        return (node.asstr() if node.dtype == object else node)[()]


def map_levels():
    levels = read("map/I")[..., 0]
    rows = read("map/row")
    assert_array_equal(levels, np.where(rows < 0, np.nan, read("data/I")[rows, 0]))
    assert_array_equal(read("map/mean"), levels)
    return levels


def test_rows_of_scans_know_where_they_came_from():
    add_scan(2, [1, 2, 3], heat=[10, 20, 60], standing={"y": 0.1})
    add_scan(5, [10, 20], heat=[70, 80], standing={"y": 0.3})
    LEVELS.expect([6, 30], SCANS, "--sum", "scan")
    assert read("rows/first_frame").tolist() == [0, 3]
    assert read("rows/frames_used").tolist() == [3, 2]
    assert read("rows/scan").tolist() == [0, 1]
    assert read("rows/motors/heat").tolist() == [30, 75]
    assert read("rows/motors/y").tolist() == [0.1, 0.3]
    assert (read("rows/time") - START).tolist() == [201, 500.5]
    assert (read("frames/time") - START).tolist() == [200, 201, 202, 500, 501]
    assert read("scans/number").tolist() == [2, 5]
    assert read("scans/title").tolist() == ["scan 2", "scan 5"]
    assert (read("title"), read("sample/name")) == ("scan 2", "steel")
    assert read("start_time").startswith("2026-01-01T00:02")

    LEVELS.expect([5, 30], SCANS, "--sum", "scan", "--frames", "1:")
    assert read("rows/point").tolist() == [1, 0]
    LEVELS.expect([35], SCANS, "--sum", "all", "--frames", "1:")
    assert "--sum scan" in LEVELS.refusal(SCANS, "--sum", 2)


def test_rows_by_a_motor_have_any_length(engine):
    heat = [-0.05, 0.0, 0.05, 0.09, 0.3, 0.35, np.nan, 0.31, 0.05]
    add_scan(1, 2 ** np.arange(9), heat=heat, mon=[1, 1, 2, 4, 1, 1, 2, 1, 4])
    flags = ["--poni", support.write_poni("a.poni", LEVELS.shape), "--bins", 1, "--no-solid-angle"]
    result = support.integrate(
        "out.h5", "d.h5", flags, engine, "--sum", "heat:0.1", "--monitor", "mon"
    )
    assert read("rows/frame_count").tolist() == [1, 3, 2, 1, 1, 1]
    assert_allclose(result.intensity[:, 0], [1, 14 / 7, 48 / 2, 64 / 2, 128, 256 / 4], rtol=1e-5)


def test_a_row_by_a_motor_holds_no_parts_of_two_scans():
    add_scan(1, [1, 2], angle=[0, 10])
    add_scan(2, [4, 8], angle=[10, 0])
    assert "--sum scan" in LEVELS.refusal(SCANS, "--sum", "angle:5")
    LEVELS.expect([1, 6, 8], SCANS, "--sum", "angle:5", "--trust", "scans")
    assert "tilt" in LEVELS.refusal(SCANS, "--sum", "tilt:5")


def test_monitors_multiply_and_may_be_held_to_a_range():
    add_scan(1, [24] * 5, i0=[2, 4, 1e-4, -1, 100], passed=[0.5, 0.75, 1, -2, 1])
    monitors = [SCANS, "--monitor", "i0", "--monitor", "passed"]
    LEVELS.expect([24, 8, 24e4, None, 0.24], *monitors)
    said = LEVELS.expect([24, 8, None, None, None], *monitors, "--monitor-range", 1, 3)
    assert "below --monitor-range" in said and "above --monitor-range" in said
    assert read("frames/status").tolist() == [0, 0, *[BAD_MONITOR] * 3]
    assert read("monitor/data")[:2].tolist() == [1, 3]


def test_skipped_frames_leave_their_row_and_its_monitor():
    add_scan(1, [3, 9, 5, 7, 1, 1], mon=[1, 2, 1e-6, 4, 0, 0], heat=[1, 2, 3, 4, 5, 6])
    flags = [SCANS, "--sum", 2, "--monitor", "mon", "--monitor-range", 0.5, 9]
    LEVELS.expect([4, None, None], *flags)
    assert read("rows/frames_used").tolist() == [2, 0, 0]
    for again in ([], ["--resume"]):
        poni = ["--poni", "a.poni", "--bins", 1, "--no-solid-angle", "-o", "out.h5"]
        support.run("integrate", flags, poni, "--skip-flagged", again or ["--overwrite"], status=3)
        assert_allclose(read("data/I")[:, 0], [4, 7 / 4, np.nan], rtol=1e-5)
        assert read("rows/frames_used").tolist() == [2, 1, 0]
        assert read("rows/status").tolist() == [INTEGRATED, INTEGRATED, BAD_MONITOR]
        assert read("monitor/data").tolist() == [3, 4, 0]
        assert read("rows/motors/heat").tolist() == [1.5, 4, 5.5]
        assert (read("rows/time") - START).tolist() == [100.5, 103, 104.5]
    ai = ringsum.Integrator("a.poni", bins=1, device="cpu")
    with pytest.warns(ringsum.FrameWarning):
        result = ai.integrate_files(
            SCANS, sum=2, monitor="mon", monitor_range=(0.5, 9), skip_flagged=True
        )
    assert result.motors["heat"].tolist() == [1.5, 4, 5.5]


def test_a_snake_is_placed_by_its_motors_and_gaps_are_nan():
    add_scan(1, [1, 2, 3], x=[0.01, 0.99, 2.02], standing={"y": 0.6})
    add_scan(2, [4, 5], x=[1.98, 1.01], standing={"y": 0.4})
    add_scan(3, [6, 7, 8], x=[-0.02, 1.0, 2.0], standing={"y": 0.0})
    said = LEVELS.expect(range(1, 9), SCANS, "--map", "y", "x")
    gap = np.nan
    assert_allclose(map_levels(), [[6, 7, 8], [gap] * 3, [gap, 5, 4], [1, 2, 3]], rtol=1e-5)
    assert_allclose(read("map/slow_axis"), [0, 0.2, 0.4, 0.6])
    assert_allclose(read("map/fast_axis"), [0, 1, 2], atol=0.01)
    assert read("map/status")[2].tolist() == [MISSING, INTEGRATED, INTEGRATED]
    assert "4 points" in said and "(y = 0.2, x = 1)" in said
    with h5py.File("out.h5") as file:
        plot = nxdata.get_default(file)
        assert plot.is_image and plot.signal == file["entry/map/mean"]
        assert plot.axes_names == ["y", "x"] and plot.axes[1].attrs["units"] == "deg"
        whole = nxdata.NXdata(file["entry/map/data"])
        assert whole.is_valid and whole.signal.shape == (4, 3, 1)

    LEVELS.expect(range(1, 9), SCANS, "--map", "scan", "point")
    assert_allclose(map_levels(), [[1, 2, 3], [4, 5, gap], [6, 7, 8]], rtol=1e-5)
    assert read("map/slow_axis").tolist() == [1, 2, 3]
    for sizes in ((3, 3), (4, 2)):
        assert "--map scan point" in LEVELS.refusal(SCANS, "--map", *sizes)


def walk(order, lines, length):
    """The points of a grid in the order of their visits."""
    points = np.arange(lines * length).reshape(lines, length)
    if "across" in order:
        points = points.T.copy()
    if "snake" in order:
        points[1::2] = points[1::2, ::-1]
    points = points.ravel()
    if order == "any":
        points = np.random.default_rng(3).permutation(points)[:-4]
    return points[::-1] if "reversed" in order else points


@pytest.mark.parametrize(
    ("order", "lines", "length"),
    [(order, 5, 7) for order in ("reversed", "across", "across snake", "reversed snake", "any")]
    + [("snake", 2051, 2)],
)
def test_points_may_be_visited_in_any_order(order, lines, length):
    points = walk(order, lines, length)
    jitter = np.random.default_rng(1).uniform(-0.1, 0.1, (2, len(points)))
    add_points(250 + 0.01 * (points // length + jitter[0]), 3 * (points % length + jitter[1]))
    LEVELS.run(SCANS, "--map", "y", "x", status=0)
    wanted = np.full(lines * length, np.nan)
    wanted[points] = np.arange(1, len(points) + 1)
    assert_allclose(map_levels(), wanted.reshape(lines, length), rtol=1e-5)


def test_uneven_positions_and_lines_read_on_the_fly_keep_their_points():
    add_points(np.repeat([1, 3, 10, 30], 3), [0, 0.7, 5] * 4)
    LEVELS.run(SCANS, "--map", "y", "x", status=0)
    assert read("map/slow_axis").tolist() == [1, 3, 10, 30]
    assert read("map/fast_axis").tolist() == [0, 0.7, 5]

    os.remove("d.h5")
    os.remove("scan1/cam_0000.h5")
    lag = np.repeat([-0.35, 0.2, -0.1, 0.35, 0], 6)
    add_points(np.repeat(range(5), 6), np.tile(range(6), 5) + lag)
    LEVELS.run(SCANS, "--map", "y", "x", status=0)
    assert_allclose(map_levels(), np.arange(1, 31).reshape(5, 6), rtol=1e-5)


def test_jitter_does_not_add_up_along_a_long_line():
    lines, length = 4, 300
    jitter = np.random.default_rng(1).uniform(-0.28, 0.28, lines * length)
    add_points(np.repeat(range(lines), length), np.tile(range(length), lines) + jitter)
    LEVELS.run(SCANS, "--map", "y", "x", status=0)
    assert_array_equal(read("map/row"), np.arange(lines * length).reshape(lines, length))


def test_rows_that_meet_or_lie_on_no_grid_are_refused():
    add_points(np.repeat([0, 1, 1.0001, 2, 3], 4), np.tile(range(4), 5))
    assert "rows 4 and 8 both lie at" in LEVELS.refusal(SCANS, "--map", "y", "x")
    assert "not lie on a grid" in LEVELS.refusal(SCANS, "--map", "epoch", "drift")
    assert not os.path.exists("out.h5")


def test_resuming_heeds_a_scans_counters_and_not_its_neighbours():
    add_scan(1, [1, 2], heat=[5, 6])
    flags = ["d.h5::/1.1/measurement/cam", "--poni", support.write_poni("a.poni", LEVELS.shape)]
    support.run("integrate", flags, "-o", "out.h5")
    add_scan(2, [3])
    support.run("integrate", flags, "-o", "out.h5", "--resume")
    with h5py.File("d.h5", "a") as file:
        file["1.1/measurement/heat"][0] = 7
    said = support.run("integrate", flags, "-o", "out.h5", "--resume", status=2).stderr
    assert "counters of its inputs have changed" in said
