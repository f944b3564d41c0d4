"""Runs the tutorial and the guides on the practice data, and holds them to the true answers."""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import ringsum
import support


@pytest.fixture(scope="module")
def practice(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guides") / "practice"
    subprocess.run([sys.executable, support.ROOT / "examples/practice_data.py", folder], check=True)
    return folder


@pytest.fixture
def follow(practice, tmp_path, monkeypatch):
    """Runs a page's blocks, checks the output that it shows, and gives its Python variables."""
    monkeypatch.chdir(shutil.copytree(practice, tmp_path / "practice", copy_function=os.link))
    monkeypatch.setenv("PATH", str(support.PROGRAM.parent), prepend=os.pathsep)
    monkeypatch.setenv("RINGSUM_PYTHON", sys.executable)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def follow(page):
        text = (support.ROOT / "docs" / page).read_text()
        names, arrays, said = {}, "", ""
        for language, code in re.findall(r"^```(\w+)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
            if language == "sh":
                done = subprocess.run(
                    ["bash", "-ec", f"exec 2>&1\n{arrays}{code}"],
                    stdout=subprocess.PIPE,
                    text=True,
                    timeout=300,
                )
                said = done.stdout
                assert done.returncode == 0, code + said
                # The reader's shell keeps its variables from block to block.
                arrays += "".join(re.findall(r"^\w+=\([^)]*\)\n", code, re.MULTILINE))
            elif language == "python":
                with contextlib.redirect_stdout(io.StringIO()) as output:
                    exec(compile(code, f"<{page}>", "exec"), names)
                said = output.getvalue()
            else:
                for line in code.splitlines():
                    pattern = ".*".join(map(re.escape, line.split("...")))
                    assert re.search(f"^{pattern}$", said, re.MULTILINE), f"{line}\n{said}"
        return names

    return follow


def gaussian(x, centre, width):
    return np.exp(-(((x - centre) / width) ** 2) / 2)


def test_the_tutorial_gives_ceria_without_its_capillary(follow):
    names = follow("tutorial.md")
    assert np.argwhere(np.load("hot.npy")).tolist() == [[40, 171], [150, 33], [201, 190]]
    assert names["result"].status.tolist() == [0, 0, 0, 3, 0, 0, 0, 2, 0, 0]
    assert names["a"] == pytest.approx(5.4116, abs=0.003)

    q = 4 * np.pi * np.sin(np.radians(names["two_theta"] / 2)) / 0.25
    area = np.sum((names["intensity"] * np.gradient(q))[abs(q - 3.284) < 0.25])
    assert area == pytest.approx(560 * 0.05 * np.sqrt(2 * np.pi), rel=0.005)
    no_ring = (q < 1.75) | (abs(q - 2.8) < 0.2)
    assert 0.6 < np.sqrt(np.mean((names["intensity"] / names["error"])[no_ring] ** 2)) < 1.4

    lines = Path("gsas/ceria.fxye").read_text().split("BANK")[1].splitlines()[1:]
    with_capillary = np.loadtxt(lines)
    np.testing.assert_allclose(with_capillary[:, 0], 100 * names["two_theta"], rtol=1e-5)
    capillary = with_capillary[:, 1] - names["intensity"]
    np.testing.assert_allclose(capillary, 30 + 80 * gaussian(q, 1.6, 0.6), rtol=0.04)


def test_the_operando_guide_finds_the_expansion_and_the_new_phase(follow):
    names = follow("operando.md")
    assert names["expansion"] == pytest.approx(2e-5, rel=0.02)
    result = names["result"]
    grown = 1 / (1 + np.exp((500 - np.arange(300, 620, 10)) / 20))
    areas = 0.02 * np.sum(result.intensity[:, abs(result.radial - 3.6) < 0.2] - 30.3, axis=1)
    np.testing.assert_allclose(areas, grown * 400 * 0.05 * np.sqrt(2 * np.pi), atol=0.4)
    roi = result.reductions["new_phase"].intensity[:, 0] - 30.3
    np.testing.assert_allclose(roi / roi[-1], grown, atol=0.015)
    np.testing.assert_array_equal(
        ringsum.read("processed/0004.h5").intensity, result.intensity[24:]
    )
    kelvins = [305, *range(335, 600, 40), 605]
    assert sorted(Path("gsas").glob("*.fxye")) == [Path(f"gsas/heating_{k}K.fxye") for k in kelvins]


def test_the_tomography_guide_finds_both_rods(follow):
    names = follow("tomography.md")
    for phase, x, y, radius in (("first", 0.4, 0, 0.4), ("second", -0.4, 0.4, 0.3)):
        image, distance = names["reconstruct"](phase), np.hypot(names["x"] - x, names["y"] - y)
        # The mean over 0.4 per angstrom of a peak 500 high and 0.15 wide is 384.
        assert image[distance < radius - 0.11].mean() == pytest.approx(384, rel=0.1)
        beside = image[(distance > radius + 0.15) & (distance < 0.6)]
        assert abs(beside.mean()) < 20 and abs(beside).max() < 130  # 18 angles leave streaks


def test_the_saxs_guide_leaves_the_spheres_alone(follow):
    names = follow("saxs.md")
    assert names["radius_of_gyration"] == pytest.approx(50 * 0.6**0.5, rel=0.02)
    assert np.exp(names["intercept"]) == pytest.approx(2000, rel=0.01)
    x = 50 * names["q"]
    spheres = 2000 * (3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2
    np.testing.assert_allclose(names["intensity"], spheres, rtol=0.03, atol=1)
    with h5py.File("spheres_sas.h5") as file:
        np.testing.assert_allclose(file["sasentry01/sasdata/I"], names["intensity"], rtol=1e-5)


def test_the_film_guide_puts_each_peak_in_its_place(follow):
    names = follow("thin-film.md")
    assert names["spacing"]("out_of_plane.dat") == pytest.approx(16, rel=0.005)
    assert names["spacing"]("in_plane.dat") == pytest.approx(3.8, rel=0.005)
    film = ringsum.read("film.h5")

    def at(in_plane, normal):
        return film.intensity[
            0, abs(film.second - normal).argmin(), abs(film.radial - in_plane).argmin()
        ]

    assert at(0.03, 0.39) == pytest.approx(2870, rel=0.1)
    assert at(-1.65, 0.11) == pytest.approx(290, rel=0.1)
    assert np.isnan(at(0.1, 2)) and at(0.6, 2) < 20
    angle, intensity, _ = np.loadtxt("orientation.dat", unpack=True)
    assert abs(angle[np.nanargmax(intensity)]) < 6


def test_the_cluster_guides_tasks_add_up_to_one_run(follow):
    follow("cluster-job.md")
    lines = [ringsum.read(file).intensity for file in sorted(Path("lines").glob("*.h5"))]
    ai = ringsum.Integrator("tomo.poni", mask="tomo_beamstop.npy", bins=40, monitor="i0")
    np.testing.assert_allclose(
        np.vstack(lines), ai.integrate_files("raw/tomo").intensity, rtol=1e-6
    )
