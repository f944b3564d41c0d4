"""The entry for GSAS-II. RINGSUM_GSASII may name a checkout of it, whose importer is then run."""

import importlib
import os
import sys
import types
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import support

ROWS = 4
MOTORS = {
    "time": (np.arange(ROWS) * 2.0, "s"),
    "count_time": (np.linspace(0.1, 0.2, ROWS), "s"),
    "timer": (np.linspace(7, 8, ROWS), ""),
    "machine_current": (np.linspace(200, 190, ROWS), "mA"),
    "temperature": (np.linspace(300, 330, ROWS), "K"),
    "wall_temperature": (np.linspace(20, 23, ROWS), "C"),
}
LAYOUTS = {
    "patterns": ["--polarization", 0.9],
    "one row": ["--frames", "2:3"],
    "sums": ["--sum", 2, "--monitor", "timer"],
    "one sum": ["--sum", ROWS],
    "map": ["--map", 2, 2, "--snake", "--monitor", "timer"],
    "cakes": ["--azimuthal-bins", 3],
    "both": ["--azimuthal-bins", 3, "--with-1d", "--map", 2, 2],
    "sums by a counter": ["--sum", "time:4", "--skip-flagged"],
    "map by counters": ["--map", "scan", "time"],
    "sectors": ["--sector", 0, 90, "--sector", 45, 180],
    "subentries": ["--roi", "peak", 2, 3, "--map", 2, 2],
}


@pytest.fixture(scope="module", params=LAYOUTS)
def result(request, tmp_path_factory):
    """From a file for each frame, so that every list of files is as long as the rows too."""
    folder = tmp_path_factory.mktemp("gsas")
    for number, frame in enumerate(support.random_frames(ROWS)):
        stack = support.write_stack(folder / f"s_{number}.h5", [frame], "entry/measurement/eiger")
        with h5py.File(stack, "a") as file:
            for name, (values, units) in MOTORS.items():
                file[f"entry/measurement/{name}"] = values[number : number + 1]
                file[f"entry/measurement/{name}"].attrs["units"] = units
    flags = ["--poni", support.write_poni(folder / "a.poni"), "--unit", "2th_deg", "--bins", 12]
    flags += ["--radial-range", 1, 5, "--errors", "poisson", *LAYOUTS[request.param]]
    support.integrate(folder / "result.h5", folder / "s_*.h5", flags)
    return folder / "result.h5"


def datasets_under(group, path=""):
    for name, node in group.items():
        if isinstance(node, h5py.Group):
            yield from datasets_under(node, f"{path}/{name}")
        else:
            yield f"{path}/{name}", node


def test_the_first_entry_has_the_data_and_no_list_of_strings(result):
    with h5py.File(result) as file:
        assert list(file) == ["azint", "entry"] and file.attrs["default"] == "entry"
        assert file["azint/data/I"] == file["entry/data/I"]
        lists = {path: node for path, node in datasets_under(file["azint"]) if node.ndim == 1}
        assert all(node.dtype.kind in "iuf" for node in lists.values())
        words = ("temperature", "time", "chi", "phi", "omega")
        heeded = {path for path in lists if any(word in path for word in words)}
        assert heeded == {"/motors/time", "/motors/temperature"}


@pytest.fixture(scope="module")
def importer():
    if "RINGSUM_GSASII" not in os.environ:
        pytest.skip("RINGSUM_GSASII names no checkout of GSAS-II")
    # Only this importer is loaded, as the others need compiled modules.
    for name in ("GSASII", "GSASII.imports"):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(Path(os.environ["RINGSUM_GSASII"], *name.split(".")))]
    return importlib.import_module("GSASII.imports.G2pwd_HDF5").HDF5_Reader


def test_gsas_loads_every_pattern(result, importer):
    wanted = support.read_result(result)
    patterns, errors = wanted.intensity.reshape(-1, 12), wanted.errors.reshape(-1, 12)
    reader, buffer = importer(), {}
    reader.ReInitialize()
    reader.selections, reader.dnames = [], []
    assert reader.ContentsValidator(str(result))
    for index, pattern in enumerate(patterns):
        assert reader.Reader(str(result), buffer=buffer)
        assert reader.repeat == (index < len(patterns) - 1)
        assert_array_equal(reader.powderdata[0], wanted.radial)
        assert_array_equal(reader.powderdata[1], pattern)
        assert_allclose(reader.powderdata[2], errors[index] ** -2, rtol=1e-5)
        assert reader.instdict["wave"] == pytest.approx(1)
        assert reader.Sample["Chi"] == 0
        if (rows := len(wanted.intensity)) > 1:
            row = index * rows // len(patterns)
            for name in ("time", "temperature"):
                assert reader.Sample[name.title()] == MOTORS[name][0].reshape(rows, -1)[row].mean()
