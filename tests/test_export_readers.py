"""Exports, as their readers see them. RINGSUM_GSASII may name a checkout of GSAS-II."""

import importlib
import os
import sys
import types
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
import support


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """At 1 angstrom. The last bins are beyond the detector, and so empty."""
    folder = tmp_path_factory.mktemp("readers")
    stack = support.write_stack(
        folder / "s.h5", support.random_frames(2), "entry/measurement/eiger"
    )
    with h5py.File(stack, "a") as file:
        file["entry/measurement/temperature"] = [310.5, 320.5]
    keywords = {"bins": 40, "radial_range": (1, 20), "errors": "poisson", "polarization": 0.9}
    ai = ringsum.Integrator(support.write_poni(folder / "a.poni"), **keywords)
    result = ai.integrate_files(stack, output=folder / "result.h5")
    assert 20 < np.isfinite(result.intensity[1]).sum() < 40
    return result


def last_row(result):
    """q in 1/angstrom, 2 theta, the intensities and their errors."""
    filled = np.isfinite(result.intensity[1])
    q = result.radial[filled] / 10
    angles = 2 * np.degrees(np.arcsin(q / (4 * np.pi)))
    return q, angles, result.intensity[1, filled], result.sigma[1, filled]


@pytest.mark.parametrize("ending", ["xy", "xye", "fxye", "chi", "qye"])
def test_gsas_reads_text(result, tmp_path, ending):
    if "RINGSUM_GSASII" not in os.environ:
        pytest.skip("RINGSUM_GSASII names no checkout of GSAS-II")
    # Only these importers are loaded, as others need compiled modules.
    for name in ("GSASII", "GSASII.imports"):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(Path(os.environ["RINGSUM_GSASII"], *name.split(".")))]
    module, name = ("fxye", "GSAS_ReaderClass") if ending == "fxye" else ("xye", "xye_ReaderClass")
    reader = getattr(importlib.import_module(f"GSASII.imports.G2pwd_{module}"), name)()
    reader.ReInitialize()
    reader.selections = []
    file = str(result.export(tmp_path / f"p.{ending}")[1])
    assert reader.ContentsValidator(file) and reader.Reader(file)
    _, angles, intensity, errors = last_row(result)
    scale = 100 if ending == "qye" else 1  # GSAS-II's own doing
    assert_allclose(reader.powderdata[0], angles, 1e-8)
    assert_allclose(reader.powderdata[1], scale * intensity, 1e-6)
    if ending.endswith("ye"):
        assert_allclose(reader.powderdata[2], (scale * errors) ** -2, 1e-5)
    assert reader.Sample["Temperature"] == (320.5 if ending in ("fxye", "qye") else 300)


@pytest.mark.parametrize("ending", ["xy", "xye", "chi", "qye"])
def test_diffpy_reads_text(result, tmp_path, ending):
    parsers = pytest.importorskip("diffpy.utils.parsers")
    q, angles, intensity, _ = last_row(result)
    columns = parsers.load_data(str(result.export(tmp_path / f"p.{ending}")[1]), unpack=True)
    assert_allclose(columns[:2], [q if ending == "qye" else angles, intensity], 1e-6)


@pytest.mark.parametrize("unit, name", [("q_nm^-1", "s.h5"), ("q_A^-1", "s.h5"), (None, "s.dat")])
def test_sasdata_reads_the_right_q(result, tmp_path, unit, name):
    loader = pytest.importorskip("sasdata.dataloader.loader").Loader()
    files = result.export(tmp_path / name, unit=unit, format=unit and "nxcansas")
    curves = [curve for file in files for curve in loader.load(str(file))]
    q, _, intensity, errors = last_row(result)
    assert len(curves) == 2 and curves[1].errors == []
    assert_allclose([curves[1].x, curves[1].y, curves[1].dy], [q, intensity, errors], 1e-6)
    if unit is not None:
        assert curves[1].source.wavelength == pytest.approx(1)


def test_nxcansas_has_its_layout(result, tmp_path):
    (name,) = result.export(tmp_path / "s.h5", format="nxcansas", absolute=True)
    q, _, intensity, errors = last_row(result)
    with h5py.File(name) as file:
        assert list(file) == ["sasentry01", "sasentry02"]
        entry, data = file["sasentry02"], file["sasentry02/sasdata"]
        assert (entry.attrs["canSAS_class"], entry["definition"][()]) == ("SASentry", b"NXcanSAS")
        assert [data.attrs[key] for key in ("signal", "I_axes", "Q_indices")] == ["I", "Q", 0]
        assert dict(data["I"].attrs) == {"units": "1/cm", "uncertainties": "Idev"}
        assert data["Q"].attrs["units"] == "1/nm"
        assert_allclose(data["Q"], 10 * q)
        assert_array_equal([data["I"], data["Idev"]], [intensity, errors])
