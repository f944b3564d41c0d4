"""Where pixels lie in the units of fibres and grazing incidence."""

import numpy as np
import pyFAI
import pytest
from pyFAI.units import get_unit_fiber

from geometry_support import probe

SHAPE = (30, 40)
ROWS = range(SHAPE[0])
PONI = """Detector: Detector
Detector_config: {{"pixel1": 1e-3, "pixel2": 1.2e-3, "max_shape": [30, 40]}}
Distance: 0.04
Poni1: 0.0105
Poni2: 0.0213
Rot1: {}
Rot2: {}
Rot3: {}
Wavelength: 1e-10
"""
PAIRS = [
    ("qip_nm^-1", "qoop_nm^-1"),
    ("qtot_A^-1", "chigi_deg"),
    ("qxgi_A^-1", "qygi_nm^-1"),
    ("qzgi_nm^-1", "exit_angle_horz_deg"),
    ("exit_angle_vert_rad", "scattering_angle_horz_rad"),
    ("scattering_angle_vert_rad", "qip_A^-1"),
]


def write_poni(folder, rotations=(0.2, -0.1, 0.3)):
    (folder / "film.poni").write_text(PONI.format(*rotations))
    return folder / "film.poni"


@pytest.mark.parametrize("orientation", range(1, 9))
def test_fibre_units_are_pyfais(tmp_path, orientation):
    poni = write_poni(tmp_path)
    z, y, x = pyFAI.load(str(poni)).calc_pos_zyx(None, *np.indices(SHAPE, float))
    for pair in PAIRS:
        found = probe(poni, ROWS, unit=pair[0], second=pair[1], sample=(0.11, 0.23, orientation))
        for name, ours in zip(pair, (found.radial, found.chi), strict=True):
            sign = -1 if name.startswith("exit") else 1  # pyFAI turns those against its own q
            unit = get_unit_fiber(name, sign * 0.11, sign * 0.23, orientation)
            theirs = unit.equation(
                x, y, z, 1e-10, unit.incident_angle, unit.tilt_angle, orientation
            )
            assert np.abs(ours - theirs).max() < 1e-13 * np.ptp(theirs), name


def test_the_specular_ray_leaves_at_the_incident_angle(tmp_path):
    incident = np.arctan(0.005 / 0.04) / 2  # so that it meets the centres of pixel row 15
    poni = write_poni(tmp_path, (0, 0, 0))
    poni.write_text(poni.read_text().replace("0.0213", "0.0006"))
    found = probe(
        poni, [15], unit="exit_angle_vert_rad", second="qip_A^-1", sample=(incident, 0, 1)
    )
    assert found.radial[0, 0] == pytest.approx(incident, rel=1e-12)
    assert found.chi[0, 0] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("pair", PAIRS[:2])
def test_pixels_across_the_missing_wedge_are_those_where_qxgi_changes_sign(tmp_path, pair):
    poni, sample = write_poni(tmp_path), (0.11, 0.23, 4)
    positive = probe(poni, ROWS, unit="qxgi_nm^-1", sample=sample).corner_radial > 0
    expected = positive.any(axis=-1) & ~positive.all(axis=-1)
    assert expected.sum() >= SHAPE[0]
    found = probe(poni, ROWS, unit=pair[0], second=pair[1], sample=sample)
    assert np.array_equal(found.across_wedge, expected)
