"""Units, orientations and ranges against pyFAI. They decide the weights, which engines share."""

import pytest

from experiments import simulate
from oracle import SPLITS

UNITS = [
    "q_nm^-1",
    "q_A^-1",
    "2th_deg",
    "2th_rad",
    "r_mm",
    "r_m",
    "d_A",
    "d_nm",
    "d_m",
    "d*2_A^-2",
    "d*2_nm^-2",
    "log10(q.m)_None",
    "log(q.nm)_None",
    "log(1+q.nm)_None",
    "log(1+q.A)_None",
    "arcsinh(q.nm)_None",
    "arcsinh(q.A)_None",
    "qx_nm^-1",
    "qy_nm^-1",
]
BEAMS = {"corner": (40, 60), "centre": (40.5, 60.5), "edge": (40, 60.5), "origin": (0, 0)}
RANGES = {
    "open": {},
    "quadrant": {"azimuth_range": (0, 90)},
    "upper-half": {"azimuth_range": (0, 180)},
    "lower-half": {"azimuth_range": (-180, 0)},
    "whole-turn": {"azimuth_range": (-180, 180), "radial_range": (0, 12)},
    "turned": {"azimuth_range": (270, 400), "radial_range": (3, 15)},
}

each_split = pytest.mark.parametrize("split", SPLITS)


def check(folder, *flags, **options):
    """Both a cake and the 1D pattern."""
    simulate(folder, count=1, azimuthal_bins=8, with_1d=True, **options).check(folder, *flags)


@each_split
@pytest.mark.parametrize("unit", UNITS)
def test_units(unit, split, tmp_path):
    check(tmp_path, unit=unit, split=split)


@each_split
@pytest.mark.parametrize("orientation", [1, 2, 3, 4])
def test_orientations(orientation, split, tmp_path):
    check(tmp_path, geometry={"orientation": orientation}, split=split, polarization=0.9)


@each_split
@pytest.mark.parametrize("ranges", RANGES)
@pytest.mark.parametrize("beam", BEAMS)
def test_ranges_with_the_beam_on_the_grid(beam, ranges, split, tmp_path):
    if (beam, ranges) == ("origin", "lower-half"):
        ranges = "quadrant"  # the other holds no pixel
    check(tmp_path, geometry={"beam": BEAMS[beam], "tilt": {}}, split=split, **RANGES[ranges])


@each_split
@pytest.mark.parametrize("ranges", RANGES)
def test_ranges_on_a_tilted_detector(ranges, split, tmp_path):
    check(tmp_path, split=split, **RANGES[ranges])
