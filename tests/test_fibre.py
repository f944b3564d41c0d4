"""Maps and cuts in the units of fibres and grazing incidence, any pair of units, and I(chi)."""

import numpy as np
import pyFAI
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
import support

SHAPE, PIXEL, DISTANCE = (40, 50), 2e-4, 0.012
K = 2 * np.pi / 0.1  # 1/nm
BEAM = (9.3, 27.4)  # pixels


def geometry(beam=BEAM):
    config = {"pixel1": PIXEL, "pixel2": PIXEL, "max_shape": SHAPE, "orientation": 3}
    place = {"dist": DISTANCE, "poni1": beam[0] * PIXEL, "poni2": beam[1] * PIXEL}
    turn = {"rot1": 0, "rot2": 0, "rot3": 0}
    return place | turn | {"wavelength": 1e-10, "detector": "Detector", "detector_config": config}


def coordinates(rows, columns, incidence=0.0, tilt=0.0, beam=BEAM):
    """Of points given in pixels, from the formulas in the manual. Angles are in degrees."""
    x, y = (columns - beam[1]) * PIXEL, (rows - beam[0]) * PIXEL
    length = np.sqrt(x**2 + y**2 + DISTANCE**2)
    h, v, b = K * x / length, K * y / length, K * (DISTANCE / length - 1)
    alpha, tau = np.radians([incidence, tilt])
    w = v * np.cos(alpha) - b * np.sin(alpha)
    qx, qy = h * np.cos(tau) + w * np.sin(tau), w * np.cos(tau) - h * np.sin(tau)
    qz = b * np.cos(alpha) + v * np.sin(alpha)
    qip = np.where(qx > 0, 1, -1) * np.hypot(qx, qz)
    return {
        "qxgi_nm^-1": qx,
        "qip_nm^-1": qip,
        "qoop_nm^-1": qy,
        "qtot_nm^-1": np.hypot(qip, qy),
        "q_nm^-1": np.hypot(qip, qy),
        "chigi_deg": np.degrees(np.arctan2(qip, qy)),
        "chi_deg": np.degrees(np.arctan2(y, x)),
    }


def centres(**angles):
    return coordinates(*(np.indices(SHAPE) + 0.5), **angles)


def crossing_pixels(**angles):
    right = coordinates(*np.indices(np.add(SHAPE, 1)), **angles)["qxgi_nm^-1"] > 0
    corners = np.array([right[:-1, :-1], right[1:, :-1], right[1:, 1:], right[:-1, 1:]])
    return corners.any(axis=0) & ~corners.all(axis=0)


RANGES = {
    "qip_nm^-1": (-31, 29),
    "qoop_nm^-1": (-22, 36),
    "qxgi_nm^-1": (-31, 29),
    "qygi_nm^-1": (-22, 36),
    "qtot_nm^-1": (0, 42),
    "q_nm^-1": (0, 42),
    "chigi_deg": (-180, 180),
    "chi_deg": (-180, 180),
    "exit_angle_horz_deg": (-40, 40),
    "exit_angle_vert_deg": (-40, 40),
}
FIBRE_MAP = ("qip_nm^-1", "qoop_nm^-1")
POLAR_MAP = ("qtot_nm^-1", "chigi_deg")


def integrator(units, bins=(23, 19), ranges=None, beam=BEAM, **options):
    ranges = ranges or [RANGES[unit] for unit in units]
    axes = {"unit": units[0], "bins": bins[0], "radial_range": ranges[0]}
    axes |= {"second_unit": units[1], "second_bins": bins[1], "second_range": ranges[1]}
    options = {"device": "cpu", "threads": 1, "solid_angle": False} | options
    return ringsum.Integrator(geometry(beam), **axes, **options)


def noise(seed=0):
    return np.random.default_rng(seed).poisson(100, SHAPE).astype("f4")


def pyfai_map(frame, units, ranges, split, incidence, tilt, orientation=1, mask=None):
    fibre = pyFAI.load(geometry()).promote("pyFAI.integrator.fiber.FiberIntegrator")
    return fibre.integrate2d_fiber(
        frame,
        npt_ip=23,
        npt_oop=19,
        unit_ip=units[0],
        unit_oop=units[1],
        ip_range=ranges[0],
        oop_range=ranges[1],
        incident_angle=np.radians(incidence),
        tilt_angle=np.radians(tilt),
        sample_orientation=orientation,
        mask=mask,
        method=(split, "csr", "cython"),
    )


@pytest.mark.parametrize(
    ("units", "orientation"),
    [
        (FIBRE_MAP, 1),
        (FIBRE_MAP, 4),
        (POLAR_MAP, 6),
        (("qxgi_nm^-1", "qygi_nm^-1"), 7),
        (("exit_angle_horz_deg", "exit_angle_vert_deg"), 2),
    ],
)
def test_maps_without_splitting_are_pyfais(units, orientation):
    ranges = [(-41, 42) if unit.startswith("q") else RANGES[unit] for unit in units]
    sign = -1 if "exit" in units[0] else 1  # pyFAI turns these the other way than its q
    wanted = pyfai_map(noise(), units, ranges, "no", 3 * sign, 7 * sign, orientation)
    angles = {"incident_angle": 3, "tilt_angle": 7, "sample_orientation": orientation}
    ours = integrator(units, ranges=ranges, split="none", solid_angle=True, empty=0, **angles)
    found = ours.integrate(noise())
    assert_array_equal(ours.sums(noise()).count, wanted.count)
    assert_allclose(found.intensity, wanted.intensity, rtol=1e-6)
    assert_allclose(found.radial, wanted.inplane, atol=2e-7 * np.ptp(ranges[0]))
    assert_allclose(found.second, wanted.outofplane, atol=2e-7 * np.ptp(ranges[1]))


@pytest.mark.parametrize("split", ["bbox", "full"])
@pytest.mark.parametrize("units", [FIBRE_MAP, POLAR_MAP])
def test_split_maps_are_pyfais_away_from_the_wedge(units, split):
    mask = crossing_pixels(incidence=3, tilt=7)
    ranges = [RANGES[unit] for unit in units]
    wanted = pyfai_map(noise(), units, ranges, split, 3, 7, mask=mask)
    options = {"incident_angle": 3, "tilt_angle": 7, "errors": "poisson", "solid_angle": True}
    ours = integrator(units, split=split, mask=mask, **options)
    first = np.zeros(SHAPE, "f4")
    first.flat[np.argmin(mask)] = 1  # pyFAI gives the first pixel that it keeps weights at random
    found, filled = ours.integrate(noise()), (wanted.count > 0.01) & (ours.sums(first).signal == 0)
    assert filled.sum() > 150
    assert_allclose(ours.sums(noise()).count[filled], wanted.count[filled], rtol=5e-4)
    allowed = 1e-5 * wanted.intensity + 1e-3 * found.sigma
    assert (abs(found.intensity - wanted.intensity) <= allowed)[filled].all()


@pytest.mark.parametrize("split", ["bbox", "full"])
@pytest.mark.parametrize(
    ("units", "beam", "tilt"),
    [
        (FIBRE_MAP, BEAM, 0),
        (FIBRE_MAP, BEAM, 20),
        (FIBRE_MAP[::-1], BEAM, 20),
        (POLAR_MAP, BEAM, 7),
        (POLAR_MAP[::-1], BEAM, 7),
        (("qip_nm^-1", "chi_deg"), BEAM, 7),
        (("chigi_deg", "chi_deg"), BEAM, 7),
        (FIBRE_MAP, (9.0, 27.0), 0),
    ],
)
def test_pixels_across_the_wedge_go_where_their_parts_lie(units, beam, tilt, split):
    angles, bins = {"incidence": 2, "tilt": tilt, "beam": beam}, (91, 83)
    ours = integrator(units, bins, beam=beam, split=split, incident_angle=2, tilt_angle=tilt)
    parts = (np.indices((32, 32)).reshape(2, -1) + 0.5) / 32
    misplaced = []
    for row, column in np.argwhere(crossing_pixels(**angles))[::2]:
        frame = np.zeros(SHAPE, "f4")
        frame[row, column] = 1
        weights = ours.sums(frame).signal
        assert weights.min() >= 0 and weights.sum() == pytest.approx(1, abs=1e-6)
        at = coordinates(row + parts[0], column + parts[1], **angles)
        limits = [RANGES[units[1]], RANGES[units[0]]]
        wanted = np.histogram2d(at[units[1]], at[units[0]], bins[::-1], limits)[0] / 32**2
        misplaced.append(abs(weights - wanted).sum() / 2)
    assert len(misplaced) >= 20 and max(misplaced) < 0.1 and np.mean(misplaced) < 0.02


def test_one_side_of_the_wedge_gets_only_its_share_of_a_pixel():
    frame = np.zeros(SHAPE, "f4")
    frame[30, 27] = 1  # the beam's column lies at 27.4
    right = integrator(FIBRE_MAP, ranges=[(0, 29), (-22, 36)]).sums(frame)
    assert right.signal.sum() == pytest.approx(0.6, abs=1e-3)


def film(at):
    """A smooth pattern that is neither round nor symmetric."""
    return 1000 + 300 * np.sin(at["qip_nm^-1"] / 9 + 1) * np.cos(at["qoop_nm^-1"] / 11)


def test_a_known_film_comes_back_and_the_wedge_stays_empty(engine, tmp_path):
    frames = np.round([film(centres(incidence=2))] * 2).astype("u4")
    stack = support.write_stack(tmp_path / "film.h5", frames)
    place = {"Distance": DISTANCE, "Poni1": BEAM[0] * PIXEL, "Poni2": BEAM[1] * PIXEL}
    poni = support.write_poni(tmp_path / "film.poni", SHAPE, PIXEL, **place)
    flags = "--unit qip_nm^-1 --bins 120 --radial-range -15 15 --second-unit qoop_nm^-1"
    flags += " --second-bins 50 --second-range 0 25 --incident-angle 2 --no-solid-angle"
    flags += " --errors poisson"
    found = support.integrate(tmp_path / "map.h5", stack, "--poni", poni, flags.split(), engine)
    qoop, qip = np.meshgrid((np.arange(50) + 0.5) / 2, found.radial, indexing="ij")

    def wedge(qoop):
        exit_angle = np.arcsin(qoop / K - np.sin(np.radians(2)))
        return K * abs(np.cos(exit_angle) - np.cos(np.radians(2)))

    inside = abs(qip) + 0.13 < np.minimum(wedge(qoop - 0.25), wedge(qoop + 0.25))
    outside = abs(qip) > wedge(qoop) + 0.25
    assert inside.sum() > 400 and np.isnan(found.intensity[:, inside]).all()
    wanted = film({"qip_nm^-1": qip, "qoop_nm^-1": qoop})
    assert_allclose(found.intensity[1, outside], wanted[outside], rtol=0.03)
    assert (found.errors[1, outside] > 0).all()


@pytest.mark.parametrize("split", ["none", "bbox", "full"])
@pytest.mark.parametrize("units", [FIBRE_MAP, FIBRE_MAP[::-1], ("chi_deg", "q_nm^-1"), POLAR_MAP])
def test_a_cut_is_the_sum_of_a_map_of_the_pixels_in_its_band(units, split):
    band, whole = (4.1, 13.3), RANGES[units[0]]
    options = {"split": split, "errors": "poisson"}
    cut = integrator(units, (23, None), [whole, band], **options)
    inside = (centres()[units[1]] > band[0] - 2.5) & (centres()[units[1]] < band[1] + 2.5)
    if units[1] == "chigi_deg":
        inside |= centres()["q_nm^-1"] < 25  # where a pixel spans more than that
    assert cut.sums(np.float32(~inside)).signal.sum() == 0
    # Pixels that are wholly in the band count in full, and as they do in the map.
    core = np.ones(SHAPE, bool)
    for down, across in np.ndindex(2, 2):
        corner = coordinates(*(np.indices(SHAPE) + np.reshape([down, across], (2, 1, 1))))
        core &= (corner[units[1]] > band[0]) & (corner[units[1]] < band[1])
    assert core.sum() > 20
    frame = noise() * core
    summed = integrator(units, (23, 1), **options).sums(frame).signal[0]
    assert summed.sum() == pytest.approx(frame.sum(), rel=1e-6)
    assert_allclose(cut.sums(frame).signal, summed, rtol=1e-5, atol=0.02)
    assert cut.integrate(frame).sigma.shape == (23,)


@pytest.mark.parametrize("turn", [None, (0, 360), (150, 250)])
def test_a_known_texture_comes_back_as_i_of_chi(turn):
    def texture(chi):
        return 100 + 40 * np.cos(np.radians(2 * chi - 30)) + 20 * np.sin(np.radians(chi))

    at = centres(beam=(20.3, 25.4))
    frame = np.where(abs(at["q_nm^-1"] - 15) < 4, texture(at["chi_deg"]), 1e6).astype("f4")
    ours = integrator(("chi_deg", "q_nm^-1"), (36, None), [turn, (13, 17)], beam=(20.3, 25.4))
    found = ours.integrate(frame)
    assert found.radial[0] == pytest.approx(
        -175 if turn is None else turn[0] + np.ptp(turn) / 72, abs=1
    )
    assert_allclose(found.intensity, texture(found.radial), rtol=0.025)


def test_i_of_chi_can_be_text(tmp_path):
    stack = support.write_stack(tmp_path / "a.h5", np.full((1, 48, 64), 7, "u2"))
    poni = support.write_poni(tmp_path / "a.poni")
    flags = "--unit", "chi_deg", "--bins", 8, "--radial-range", 0, 360, "--no-solid-angle"
    support.run("integrate", stack, "--poni", poni, flags, "-o", tmp_path / "chi.xy")
    assert_allclose(np.loadtxt(tmp_path / "chi.xy"), [[22.5 + 45 * k, 7] for k in range(8)], 1e-6)


@pytest.mark.parametrize("split", ["bbox", "full"])
def test_with_chi_first_a_cake_is_transposed_and_its_pattern_is_i_of_chi(split):
    units, turn = ("chi_deg", "q_nm^-1"), [(0, 360), (3, 20)]
    found = integrator(units, (12, 9), turn, split=split, with_1d=True).integrate(noise())
    cake = integrator(units[::-1], (9, 12), turn[::-1], split=split).integrate(noise())
    assert_array_equal(found.intensity, cake.intensity.T)
    alone = integrator(units, (12, None), turn, split=split).integrate(noise())
    assert_array_equal(found.intensity_1d, alone.intensity)


@pytest.mark.parametrize("split", ["none", "bbox", "full"])
@pytest.mark.parametrize(
    "units",
    [FIBRE_MAP, POLAR_MAP, ("chi_rad", "d_A"), ("2th_deg", "q_A^-1"), ("qx_nm^-1", "qy_nm^-1")]
    + [(unit, None) for unit in ("qip_A^-1", "qoop_A^-1", "qzgi_nm^-1", "chigi_rad", "chi_deg")],
)
def test_default_ranges_lose_no_pixel(units, split):
    ours = integrator(units, (40, units[1] and 30), [None, None], split=split)
    assert ours.sums(noise()).count.sum() == pytest.approx(np.prod(SHAPE), abs=1e-2)
