"""What the pictures show, read back from their axes."""

import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal

import bliss_files
import ringsum
import support
from python_support import SCANS, write_map_scans
from ringsum import _result_file, plot
from ringsum.plot import _command, _results, _rows
from scans import damage, make_scan

BENCH = {
    "rates": [
        {"device": device, "stage": stage, "threads": threads, "frames_per_second": rate}
        for device, stage, threads, rate in [
            ("cpu", "whole", 2, 190.0),
            ("cpu", "whole", 1, 100.0),
            ("cpu", "read", 2, 900.0),
            ("cuda:0", "bus", 1, 7000.0),
            ("cuda:0", "whole", 2, 800.0),
        ]
    ]
}


@pytest.fixture
def scan(tmp_path):
    """Each frame is brighter than the one before."""
    return make_scan(
        tmp_path, support.random_frames(12) * np.arange(1, 13, dtype="u4")[:, None, None]
    )


def draw(source, kind=None, **options):
    return plot.plot(source, kind, ax=Figure().add_subplot(), **options)


def image_of(ax):
    return ax.images[0].get_array().filled(np.nan)


def test_a_pattern_has_its_errors_and_units(scan):
    wanted = scan.integrate("--bins", 20, "--errors", "poisson", "--unit", "2th_deg")
    ax = draw(scan.folder / "result.h5", row=[3, -1], log=True)
    assert_array_equal(ax.lines[0].get_xydata().T, [wanted.radial, wanted.intensity[3]])
    assert_array_equal(ax.lines[1].get_ydata(), wanted.intensity[11])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == (wanted.intensity[3] + wanted.errors[3]).max()
    assert (ax.get_xlabel(), ax.get_yscale()) == ("2θ (°)", "log")


def test_a_waterfall_samples_its_rows_but_shows_every_loss(scan, monkeypatch):
    monkeypatch.setattr(_results, "WATERFALL_ROWS", 4)
    monkeypatch.setattr(_rows, "BLOCK_VALUES", 60)
    damage(scan.stack, 7)
    wanted = scan.integrate("--bins", 20, status=3)
    ax = draw(scan.folder / "result.h5")
    assert_array_equal(image_of(ax), wanted.intensity[::3])
    assert "1 in 3" in ax.get_ylabel()
    assert ax.lines[0].get_ydata().tolist() == [7]
    assert ax.get_title("right") == "1 of 12 rows not integrated\n1 damaged"
    with pytest.raises(ringsum.InputError, match="row 7 was not integrated: damaged"):
        draw(scan.folder / "result.h5", row=7)


def test_a_cake_has_its_azimuth_upwards(scan):
    flags = ["--bins", 20, "--azimuthal-bins", 6, "--compression", "bitshuffle-lz4"]
    wanted = scan.integrate(flags, "--azimuth-range", 0, 90, "--radial-range", 0, 8)
    ax = draw(scan.folder / "result.h5", row=2, radial_range=(2, 4))
    assert_array_equal(image_of(ax), wanted.intensity[2, :, 5:10])
    assert ax.images[0].origin == "lower"
    assert_allclose(ax.images[0].get_extent(), [2, 4, 0, 90], atol=1e-4)
    sectors = draw(scan.folder / "result.h5", "waterfall", radial_range=(2, 4))
    assert_allclose(image_of(sectors), np.nanmean(wanted.intensity[:, :, 5:10], 1), rtol=1e-6)


def test_a_map_is_the_same_from_a_file_and_from_memory(scan, monkeypatch):
    monkeypatch.setattr(_rows, "BLOCK_VALUES", 25)
    monkeypatch.setattr(_result_file, "SMALL_BYTES", 0)
    damage(scan.stack, 4)
    flags = ["--bins", 20, "--radial-range", 0, 8]
    wanted = scan.integrate(flags, "--map", 3, 4, "--snake", status=3).intensity[:, 5:10].mean(1)
    wanted = wanted[[0, 1, 2, 3, 7, 6, 5, 4, 8, 9, 10, 11]].reshape(3, 4)
    ai = ringsum.Integrator(scan.poni, bins=20, radial_range=(0, 8))
    layout = {"map": (3, 4), "snake": True}
    with pytest.warns(ringsum.FrameWarning):
        sources = [
            (scan.folder / "result.h5", {}),
            (ai.integrate_files(scan.stack), layout),
            (ai.integrate_files(scan.stack, **layout), {}),
            (ai.integrate_files(scan.stack, output=scan.folder / "own.h5", **layout), {}),
        ]
    for source, options in sources:
        ax = draw(source, radial_range=(2, 4), **options)
        assert_allclose(image_of(ax), wanted, rtol=1e-6)
        assert ax.lines[0].get_xydata().tolist() == [[3, 1]]
    assert isinstance(source._own.arrays["intensity"], _result_file.StoredRows)
    source.path.unlink()
    with pytest.raises(ringsum.RunError, match="has changed"):
        draw(source)


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """Integrates two scans, which have motors."""
    monkeypatch.chdir(tmp_path)
    write_map_scans(tmp_path)
    poni = support.write_poni("g.poni", bliss_files.SHAPE)
    return lambda **keywords: ringsum.Integrator(poni, **{"bins": 5} | keywords).integrate(SCANS)


def test_rows_are_drawn_against_a_motor_or_in_order_if_it_turns_back(mapped):
    result = mapped()
    ax = draw(result, against="time")
    edges = ax.collections[0].get_coordinates()[:, 0, 1]
    assert edges.tolist() == [-0.5, 0.5, 1.5, 2.5, 151.5, 300.5, 301.5, 302.5]
    assert_array_equal(ax.collections[0].get_array().filled(np.nan), result.intensity)
    assert ax.get_ylabel() == "time (s)"
    ax = draw(result, against="x")
    assert ax.get_ylabel() == "x (mm), in the order taken"
    assert [ax.yaxis.get_major_formatter()(row) for row in (1, 4, 6)] == ["0.5", "1.51", "0.5"]
    with pytest.raises(ringsum.InputError, match="no 'monn': try mon,"):
        draw(result, against="monn")


@pytest.mark.filterwarnings("ignore::ringsum.RunWarning")
def test_a_map_by_motors_lies_at_their_values(mapped):
    rows, ax = mapped().intensity.mean(1), draw(mapped(map=("y", "x")))
    drawn = (ax.images or ax.collections)[0].get_array().filled(np.nan)
    assert_allclose(drawn, [rows[:4], [np.nan, *rows[:3:-1]]], rtol=1e-6)
    assert_allclose([*ax.get_xlim(), *ax.get_ylim()], [-0.25, 1.75, 9.75, 10.75], atol=0.02)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x (mm)", "y (mm)")
    assert "1 of the points" in ax.get_title("right")
    assert_allclose(draw(mapped(map=("y", "x")), "trace").lines[0].get_ydata(), rows, rtol=1e-6)


def test_sectors_get_a_line_each_and_a_roi_a_trace(mapped):
    result = mapped(sector=[(0, 90), (170, 200)], roi={"peak": (0.5, 1)})
    lines = draw(result, row=2).lines
    assert [line.get_label() for line in lines] == ["row 2, χ 0° to 90°", "row 2, χ 170° to 200°"]
    assert_array_equal(lines[1].get_ydata(), result.intensity[2, 1])
    assert_array_equal(image_of(draw(result, sector=1)), result.intensity[:, 1])
    (line,) = draw(result, reduction="peak", against="mon").lines
    peak = result.reductions["peak"].intensity[:, 0]
    assert_array_equal(line.get_xydata().T, [result.motors["mon"], peak])


def test_other_axes_have_their_own_edges_and_labels(mapped):
    result = mapped(log_bins=True, radial_range=(0.1, 2))
    ax = draw(result)
    assert_array_equal(ax.collections[0].get_coordinates()[0, :, 0], result.axes[0].edges)
    assert ax.get_xscale() == draw(mapped(), log_x=True).get_xscale() == "log"
    fibre = {"second_unit": "qoop_A^-1", "second_bins": 4, "second_range": (0, 0.1)}
    ax = draw(mapped(unit="qip_A^-1", radial_range=(-0.1, 0.1), **fibre))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("q in plane (Å⁻¹)", "q out of plane (Å⁻¹)")
    assert_allclose(ax.images[0].get_extent(), [-0.1, 0.1, 0, 0.1], atol=1e-6)
    assert ax.get_aspect() == 1
    assert draw(mapped(unit="chi_deg"), row=0).get_xlabel() == "χ (°)"


@pytest.mark.parametrize("kind", ["waterfall", "trace", "map"])
def test_a_motors_name_and_units_stay_text(mapped, kind):
    name = r"$\nothing$"
    with h5py.File("d.h5", "a") as file:
        file[f"2.1/measurement/{name}"] = np.arange(4.0)
        file[f"2.1/measurement/{name}"].attrs["units"] = "$^$"
    result = mapped(frames=slice(0, 4), map=("scan", name))
    ax = draw(result, kind, **({} if kind == "map" else {"against": name}))
    ax.figure.draw_without_rendering()
    assert f"{name} ($^$)" in (ax.get_xlabel(), ax.get_ylabel())


def test_watching_draws_the_latest_row_until_the_result_is_finished(scan, monkeypatch):
    wanted = scan.integrate("--bins", 20, "--azimuthal-bins", 4).intensity
    source, figure = scan.folder / "growing.h5", scan.folder / "latest.png"
    done, shown = iter([0, 3, 3, 12]), []

    def go_on(_):
        with h5py.File(scan.folder / "result.h5", "a") as file:
            status = np.where(np.arange(12) < next(done), 0, 4)
            if source.exists() and (file["entry/frames/status"][()] == status).all():
                return
            file["entry/frames/status"][:] = status
        shutil.copy(scan.folder / "result.h5", scan.folder / "next.h5").replace(source)

    def keep(*arguments, **options):
        ax = plot.plot(*arguments, **options)
        shown.append(image_of(ax))
        return ax

    monkeypatch.setattr(_command, "time", SimpleNamespace(sleep=go_on, monotonic=lambda: 0))
    monkeypatch.setattr(_command, "plot", keep)
    assert plot.main([str(source), "--watch", "-o", str(figure)]) == 0
    assert_array_equal(shown, wanted[[2, 11]])
    assert imread(figure).size and not list(scan.folder.glob(".latest*"))
    assert plot.main([str(source), "--watch", "--row", "12", "-o", str(figure)]) == 2


def test_a_result_plots_itself(scan):
    result = ringsum.Integrator(scan.poni, bins=20).integrate(support.random_frames(1)[0])
    assert_array_equal(result.plot().lines[0].get_ydata(), result.intensity)


def test_a_benchmark_gives_two_charts(tmp_path):
    (tmp_path / "bench.json").write_text(json.dumps(BENCH))
    lines = [line.get_xydata().tolist() for line in draw(tmp_path / "bench.json").lines]
    assert lines == [[[1, 100], [2, 190]], [[1, 100], [2, 200]], [[2, 800]]]
    ax = draw(tmp_path / "bench.json", "stages")
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert dict(zip(names, [bar.get_width() for bar in ax.patches], strict=True)) == {
        "cpu: read": 900,
        "cpu: file to file": 190,
        "cuda:0: bus": 7000,
        "cuda:0: file to file": 800,
    }


@pytest.mark.parametrize(
    "words, cause",
    [
        ("absent.h5", "no such file"),
        ("stack.h5", "not an output of ringsum"),
        ("a.poni", "HDF5"),
        ("report.json", "not a report of `ringsum bench`"),
        ("result.h5 --kind cake", "no cakes"),
        ("result.h5 --kind map", "not a map"),
        ("result.h5 --kind stages", "cannot be drawn"),
        ("result.h5 --map 5 5", "does not fit 12 rows"),
        ("result.h5 --row 12", "no row 12"),
        ("result.h5 --kind waterfall --row 1", "no option 'row'"),
        ("result.h5 --radial-range 90 99", "no bin lies"),
        ("result.h5 -o frame.tif", "ends in one of"),
        ("result.h5 -o absent/figure.png", "no such folder"),
    ],
)
def test_the_command_refuses_with_the_cause(scan, words, cause, capsys, monkeypatch):
    monkeypatch.chdir(scan.folder)
    scan.integrate("--bins", 20, "--report", "report.json")
    assert plot.main(["-o", "figure.png", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("figure.png").exists()


def test_the_program_hands_over_to_python_or_says_what_to_install(scan, tmp_path):
    scan.integrate("--bins", 20)
    source = (tmp_path / "result.h5").rename(tmp_path / r"a $\nothing$ b.h5")
    (tmp_path / "numpy.py").write_text("raise SystemExit('imported from among the data')")
    words = ["plot", source, "-o", "figure.png"]
    package = {"RINGSUM_PYTHON": sys.executable}
    support.run(*words, env=os.environ | package, cwd=tmp_path)
    assert imread(tmp_path / "figure.png").shape[:2] == (540, 960)

    (tmp_path / "ringsum.py").write_text("raise ImportError('absent')")
    for lacking in ({"RINGSUM_PYTHON": "/absent"}, {"PYTHONPATH": tmp_path}):
        (tmp_path / "numpy.py").unlink(missing_ok=True)
        done = support.run(*words, env=os.environ | package | lacking, status=2)
        assert "pip install" in done.stderr


@pytest.mark.parametrize("suffix", [".png", ".pdf", ".svg", ".jpg"])
def test_a_figure_replaces_only_a_figure_of_its_own(scan, capsys, suffix):
    scan.run("--bins", 20)
    figure = scan.folder / f"figure{suffix}"
    words = [str(scan.folder / "result.h5"), "-o", str(figure)]
    assert [plot.main(words), plot.main(words)] == [0, 0]
    Figure().savefig(figure)
    before = figure.read_bytes()
    assert plot.main(words) == 2 and "will not replace" in capsys.readouterr().err
    assert figure.read_bytes() == before
