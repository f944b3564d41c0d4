"""Weights are shares of a pixel, in every unit and wherever the beam is."""

import numpy as np
import pytest
from pyFAI.detectors import Detector

import ringsum
from ringsum.pyfai import AzimuthalIntegrator

SHAPE, PIXEL = (6, 7), 1e-4
UNITS = ["q_nm^-1", "2th_deg", "r_mm", "d_A", "d*2_nm^-2", "log(q.nm)_None", "qx_nm^-1", "qy_nm^-1"]


def geometry(beam, shape=SHAPE, pixel=PIXEL, orientation=3, rot3=0.0):
    config = {"pixel1": pixel, "pixel2": pixel, "max_shape": shape, "orientation": orientation}
    place = {"dist": 0.002, "poni1": beam[0] * PIXEL, "poni2": beam[1] * PIXEL}
    turn = {"rot1": 0, "rot2": 0, "rot3": rot3}
    return place | turn | {"wavelength": 1e-10, "detector": "Detector", "detector_config": config}


def weights(poni, **options):
    """One row for each pixel."""
    integrator = ringsum.Integrator(poni, solid_angle=False, device="cpu", threads=1, **options)
    frames = np.eye(np.prod(SHAPE), dtype="f4").reshape(-1, *SHAPE)
    return np.array([integrator.sums(frame).signal for frame in frames])


@pytest.mark.parametrize("seed", range(48))
def test_weights_lie_between_0_and_1_and_add_up(seed):
    random = np.random.default_rng(seed)
    beam = random.uniform(-1, 7, 2) + random.choice([0, 0, 0, 2000]) * random.normal(size=2)
    beam = np.round(2 * beam) / 2 if seed % 5 == 0 else beam  # on a corner, edge or centre
    poni = geometry(beam, orientation=1 + seed % 4, rot3=random.choice([0, random.uniform(-3, 3)]))
    options = {"unit": UNITS[seed // 6], "bins": int(random.choice([3, 40, 300]))}
    options["split"] = "bbox" if seed % 7 == 0 else "full"
    for sectors in (None, int(random.choice([1, 8, 90]))):
        found = weights(poni | {"dist": 1.0}, azimuthal_bins=sectors, **options)
        assert found.min() >= 0 and found.max() <= 1
        totals = found.reshape(len(found), -1).sum(axis=1)
        assert np.count_nonzero(totals == 0) <= 4  # d and log q are infinite on the beam
        np.testing.assert_allclose(totals[totals > 0], 1, rtol=1e-5)


def sampled(beam, pixel, unit, limits, bins):
    """The shares of one pixel, from a fine grid of points in it."""
    corner = np.subtract(beam, pixel)
    fine = AzimuthalIntegrator.sload(geometry(corner, (600, 600), PIXEL / 600))
    places = [fine.center_array(unit=name).ravel() for name in ("chi_deg", unit)]
    counts = np.histogram2d(*places, bins, limits)[0]
    return counts / counts.sum()


@pytest.mark.parametrize("turn", [(-180, 180), (0, 360)])
@pytest.mark.parametrize("beam", [(2.5, 3.5), (2.1, 3.8), (2.0, 3.4), (2.0, 4.0)])
def test_the_pixel_under_the_beam_has_its_true_shares(beam, turn):
    wanted = sampled(beam, (2, 3), "r_mm", [(-180, 180), (0, 0.2)], (8, 10))
    wanted = np.roll(wanted, 4 if turn[0] == 0 else 0, axis=0)
    options = {"unit": "r_mm", "bins": 10, "radial_range": (0, 0.2)}
    cake = weights(geometry(beam), azimuthal_bins=8, azimuth_range=turn, **options)
    np.testing.assert_allclose(cake[2 * SHAPE[1] + 3], wanted, atol=2e-3)
    pattern = weights(geometry(beam), **options)
    np.testing.assert_allclose(pattern[2 * SHAPE[1] + 3], wanted.sum(axis=0), atol=2e-3)


def test_a_pixel_on_the_zero_of_qx_has_its_true_shares():
    beam = (-4.3, 3.4)
    wanted = sampled(beam, (2, 3), "qx_nm^-1", [(80, 100), (-3, 3)], (10, 10))
    ranges = {"radial_range": (-3, 3), "azimuth_range": (80, 100)}
    cake = weights(geometry(beam), unit="qx_nm^-1", bins=10, azimuthal_bins=10, **ranges)
    np.testing.assert_allclose(cake[2 * SHAPE[1] + 3], wanted, atol=2e-3)


@pytest.mark.parametrize("unit", ["d_A", "qx_nm^-1", "qy_nm^-1"])
@pytest.mark.parametrize(("column", "sectors"), [(-20, {17, 18}), (30, {0, 35})])
def test_a_pixel_on_0_or_180_degrees_stays_there(unit, column, sectors):
    options = {"unit": unit, "bins": 5, "azimuthal_bins": 36, "azimuth_range": (-180, 180)}
    cake = weights(geometry((2.6, column)), **options)
    assert set(np.flatnonzero(cake.sum(axis=(0, 2)))) <= sectors


def test_other_pixels_keep_pyfais_weights():
    ours, theirs = (
        weights(geometry((2.45, 3.55)), bins=30, azimuthal_bins=12, like_pyfai=like)
        for like in (False, True)
    )
    spoilt = theirs.min(axis=(1, 2)) < 0
    spoilt[2 * SHAPE[1] + 3] = True
    assert spoilt.sum() < 6
    assert np.array_equal(ours[~spoilt], theirs[~spoilt])


def test_a_mirrored_module_has_the_weights_of_a_plain_one(tmp_path):
    found = []
    for mirrored in (False, True):
        detector = Detector(PIXEL, PIXEL, max_shape=SHAPE)
        corners = detector.get_pixel_corners().copy()
        if mirrored:
            corners[:3] = corners[2::-1, :, [1, 0, 3, 2]].copy()
        detector.set_pixel_corners(corners)
        detector.save(path := str(tmp_path / f"{mirrored}.h5"))
        poni = geometry((1.3, 3.6)) | {"detector": path, "detector_config": {}}
        found.append(weights(poni, bins=9, azimuthal_bins=12).reshape(*SHAPE, -1))
    np.testing.assert_allclose(found[1][[2, 1, 0, 3, 4, 5]], found[0], atol=1e-3)
