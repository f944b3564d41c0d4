"""Outputs that earlier releases wrote. They are not part of the project."""

import shutil

import h5py
import hdf5plugin  # noqa: F401
import pytest
from numpy.testing import assert_array_equal

import ringsum
import support
from ringsum import plot
from scans import make_scan

NAMES = {"intensity": "I", "sigma": "I_errors"}


@pytest.fixture(params=["cakes.h5", "map.h5", "sums.h5"])
def released(request, corpus):
    path = corpus.parent / "released" / "format-1" / request.param
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


@pytest.mark.filterwarnings("ignore::ringsum.FrameWarning")
def test_format_1_opens_whole(released, tmp_path):
    result = ringsum.read(released)
    with h5py.File(released) as file:
        entry = file["entry"]
        group = "map" if "map" in entry else "data"
        for suffix, path in (("", group), ("_1d", f"azint1d/{group}")):
            for attribute, name in NAMES.items():
                stored = entry.get(f"{path}/{name}")
                wanted = None if stored is None else stored[()]
                assert_array_equal(getattr(result, attribute + suffix), wanted, strict=True)
        assert_array_equal(result.radial, entry["data/radial_axis"])
        for name in ("status", "invalid_pixels"):
            assert sorted(getattr(result, name).flat) == sorted(entry["frames"][name])
    assert result.overloads is None
    assert plot.main([str(released), "-o", str(tmp_path / "figure.png")]) == 0
    assert result.plot().has_data()


def test_format_1_can_be_overwritten(released, tmp_path):
    shutil.copyfile(released, tmp_path / "result.h5")
    assert len(make_scan(tmp_path, support.random_frames(2)).integrate().status) == 2
