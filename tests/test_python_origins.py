"""A Result knows where its rows came from, alike in memory, in a file and in xarray."""

import pickle

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
import support
from bliss_files import SHAPE, START, add_scan
from python_support import MAP_X, MAP_Y, SCANS, write_map_scans
from ringsum import _result_file

pytestmark = pytest.mark.filterwarnings("error::ringsum.FrameWarning")


@pytest.fixture
def ai(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_map_scans(tmp_path)
    return ringsum.Integrator(support.write_poni("g.poni", SHAPE), bins=5, errors="poisson")


@pytest.fixture(params=["memory", "output", "read"])
def run(request, ai, monkeypatch):
    monkeypatch.setattr(_result_file, "SMALL_BYTES", 0)

    def run(integrator=ai, **call):
        output = None if request.param == "memory" else "out.h5"
        result = integrator.integrate_files(SCANS, output=output, **call)
        return pickle.loads(
            pickle.dumps(ringsum.read(output) if request.param == "read" else result)
        )

    return run


def test_frames_have_their_scan_point_time_and_motors(run):
    result = run(frames=slice(2, None))
    assert [(scan.number, scan.title) for scan in result.scans] == [
        (2, "loopscan 2"),
        (5, "loopscan 5"),
    ]
    assert (result.scan.tolist(), result.point.tolist()) == ([2, 2, 5, 5, 5], [2, 3, 0, 1, 2])
    assert result.scan_index.tolist() == [0, 0, 1, 1, 1]
    assert_array_equal(result.time - START, [202, 203, 500, 501, 502])
    assert_array_equal(result.counters["mon"], [22, 23, 50, 51, 52])
    assert_array_equal(result.motors["hry"], [1, 1, 2.5, 2.5, 2.5])
    assert result.motor_units["x"] == "mm" and "absent" not in result.motors

    dataset = result.to_xarray()
    assert dataset.scan.values.tolist() == [2, 2, 5, 5, 5] and dataset.x.units == "mm"
    assert dataset.time[2] == np.datetime64(int(START) + 500, "s")
    assert_array_equal(dataset.swap_dims(frame="mon").intensity.sel(mon=51), result.intensity[3])


def test_sums_have_the_means_of_the_frames_used(run):
    with pytest.warns(ringsum.FrameWarning):
        result = run(sum="scan", monitor="mon", monitor_range=(0, 51.5), skip_flagged=True)
    assert (result.frames_used.tolist(), result.row_status.tolist()) == ([4, 2], [0, 0])
    assert result.status.tolist() == [0] * 6 + [3] and result.motors["mon"][0] == 21.5
    assert result.to_xarray().frames_used.dims == ("frame",)


def test_a_slice_of_uneven_rows_has_its_own_frames(ai):
    whole = ai.integrate_files(SCANS, sum="scan", output="out.h5")
    last = ringsum.read("out.h5", slice(1, None))
    assert (last.status.size, last.scan.tolist(), last.motors["mon"].tolist()) == (3, [5], [51])
    assert_array_equal(last.intensity, whole.intensity[1:])
    assert ringsum.read("out.h5", slice(2, None)).intensity.shape == (0, 5)


@pytest.mark.filterwarnings("ignore::ringsum.RunWarning")
def test_a_map_by_motors_has_axes_and_an_empty_point(ai, run):
    rows, result = ai.integrate_files(SCANS).intensity, run(map=("y", "x"))
    assert result.map_rows.tolist() == [[0, 1, 2, 3], [-1, 6, 5, 4]]
    assert_array_equal(result.intensity, [rows[:4], [rows[0] * np.nan, *rows[:3:-1]]])
    assert result.row_status[1].tolist() == [1, 0, 0, 0] and result.ok
    assert_array_equal(result.motors["mon"][1], [np.nan, 52, 51, 50])
    assert [(axis.name, axis.units) for axis in result.map_axes] == [("y", "mm"), ("x", "mm")]

    dataset = result.to_xarray()
    assert_allclose(dataset.x, MAP_X[0], atol=0.02)
    assert dataset.sigma.dims == ("y", "x", "radial") and dataset.x_measured[1, 3] == MAP_X[1][0]
    found = dataset.intensity.sel(y=MAP_Y[1], x=MAP_X[1][1], method="nearest")
    assert_array_equal(found, rows[5])


def test_a_snake_by_sizes_turns_its_motors_round_too(run):
    result = run(frames=slice(0, 4), map=(2, 2), snake=True)
    assert result.motors["mon"].tolist() == [[20, 21], [23, 22]]
    assert result.to_xarray().point.dims == ("slow", "fast")


def test_a_motor_cannot_displace_what_has_its_name(ai, tmp_path):
    with h5py.File(add_scan(tmp_path / "odd/d.h5", 1), "a") as file:
        for name in ("radial", "intensity", "frame", "scan"):
            file[f"1.1/measurement/{name}"] = np.arange(4.0)
    dataset = ai.integrate_files("odd/d.h5").to_xarray()
    assert dataset.intensity.dims == ("frame", "radial") and dataset.radial_measured[3] == 3


def test_further_reductions_are_results_of_their_own(ai, run):
    limited = ai.replace(radial_range=(0, 2))
    sectors = [(0, 90), (170, 200)]
    both = limited.replace(sector=sectors, roi={"peak": (0.5, 1)})
    result = run(both)
    assert result.axes[0].sectors.tolist() == [[0, 90], [170, 200]]
    assert result.intensity.shape == both.result_shape(7) == (7, 2, 5)
    wanted = limited.replace(azimuth_range=sectors[1]).integrate_files(SCANS)
    assert_allclose(result.intensity[:, 1], wanted.intensity, rtol=1e-6)
    peak = result.reductions["peak"]
    assert peak.axes[0].edges == pytest.approx([0.5, 1]) and peak.motors["mon"][0] == 20
    dataset = result.to_xarray()
    assert dataset.intensity.dims == ("frame", "sector", "radial") and dataset.sector_high[1] == 200
    assert_array_equal(dataset.peak_sigma, peak.sigma[:, 0])


def test_a_fibre_map_has_a_second_unit(ai, run):
    result = run(ai.replace(unit="qip_A^-1", second_unit="qoop_A^-1", second_bins=3))
    assert (result.unit, result.second_unit, result.azimuthal) == ("qip_A^-1", "qoop_A^-1", None)
    second = result.to_xarray().second
    assert (second.long_name, second.units, len(result.second)) == ("qoop", "1/angstrom", 3)


@pytest.mark.parametrize(
    "keywords",
    [
        {"bin_edges": [0, 0.5, 2], "azimuthal_bins": 4},
        {"bin_edges": "edges.txt"},
        {"regions": np.arange(240).reshape(SHAPE) % 4},
        {"regions": "regions.npy", "bins": 3},
    ],
)
def test_a_buffer_has_the_shape_that_the_integrator_names(ai, keywords):
    np.savetxt("edges.txt", [0, 1, 1.5, 3])
    np.save("regions.npy", np.eye(*SHAPE, dtype="i4") * 2)
    integrator = ringsum.Integrator("g.poni", **keywords)
    out = np.empty(integrator.result_shape(7), "f4")
    integrator.integrate_files(SCANS, out=out)
    assert_array_equal(out, integrator.integrate_files(SCANS).intensity, strict=True)


def test_each_scan_gives_a_result_and_a_bad_one_stops_no_other(ai, tmp_path):
    def jobs(**call):
        return ai.integrate_scans("d.h5", output="out/{scan:02}.h5", update=True, **call)

    add_scan(tmp_path / "d.h5", 3)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/03.h5").write_text("not ours")
    with pytest.warns(ringsum.RunWarning, match="03.h5"):
        assert [r.job.action for r in jobs(dry_run=True)] == ["create", "refuse", "create"]
        assert not (tmp_path / "out/02.h5").exists()
        first, refused, last = jobs(monitor="mon")
        again = list(jobs(monitor="mon"))
    assert (first.ok, refused.ok, last.ok, last.path.name) == (True, False, True, "05.h5")
    wanted = ai.integrate_files("d.h5::/5.1", monitor="mon")
    assert_array_equal(last.intensity, wanted.intensity)
    assert again[2].job.action == "skip" and again[2].motors["mon"].tolist() == [50, 51, 52]
    with pytest.raises(ringsum.RunError, match="no rows for .*03.h5"):
        print(refused.intensity)
    with pytest.warns(ringsum.RunWarning, match="did nothing"):
        assert len(jobs(scans="2-3")) == 2


def test_scans_can_go_to_text(ai):
    results = list(ai.integrate_scans("d.h5", output="{scan}.xye", sum="scan"))
    assert [np.loadtxt(result.path).shape[1] for result in results if result.ok] == [3, 3]
