"""Where ringsum differs from pyFAI on purpose, another calculation shows that it is right."""

import itertools
from dataclasses import replace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import experiments
from experiments import PIXEL, SHAPE
from oracle import SPLITS, Oracle

BEAM = (37.17, 62.81)
UPRIGHT = {"beam": BEAM, "tilt": {}}
PILATUS = {"model": "Pilatus100k"}
# Then a bin is the plain mean of its pixels.
PLAIN = {"count": 1, "split": "none", "no_solid_angle": True, "unit": "r_mm"}

each_split = pytest.mark.parametrize("split", SPLITS)


def simulate(folder, like_pyfai=False, **options):
    return experiments.simulate(folder, like_pyfai=like_pyfai, **options)


def polar(shape=SHAPE, beam=BEAM):
    """The pixel centres of an upright detector, in mm and degrees."""
    y, x = np.indices(shape) + 0.5 - np.reshape(beam, (2, 1, 1))
    return np.hypot(x, y) * PIXEL * 1e3, np.degrees(np.arctan2(y, x))


def bins_of(case):
    """For each bin of the first frame: pyFAI's weights, and its pixels' signals and norms."""
    oracle = Oracle(replace(case, sigma_clip=None, percentile=None))
    oracle.integrate()
    bins, pixels, weights = oracle.matrix()
    norms = np.ones(SHAPE) if case.no_solid_angle else oracle.pyfai.solidAngleArray(SHAPE)
    norms = (norms * (1 if case.flat is None else case.flat)).ravel()
    signals = case.frames[0].ravel().astype(float)
    for here in (bins == index for index in range(case.bins)):
        yield weights[here], signals[pixels[here]], norms[pixels[here]]


@each_split
@pytest.mark.parametrize("sectors", [0, 6])
def test_away_from_the_beam_strong_frames_have_pyfais_numbers_by_default(split, sectors, tmp_path):
    options = {"split": split, "azimuthal_bins": sectors, "mask": polar()[0] < 1, "flat": True}
    simulate(tmp_path, geometry=UPRIGHT, **options).check(tmp_path)


@pytest.mark.parametrize("low", [-50, 150, 190, -200])
def test_ranges_hold_their_own_pixels_and_wrap(low, tmp_path):
    """Against a histogram. pyFAI adds pixels from below a range, and stops at 180 degrees."""
    ranges = {"radial_range": (3, 9), "azimuth_range": (low, low + 100)}
    options = {"bins": 9, "azimuthal_bins": 5, "with_1d": True, **ranges, **PLAIN}
    case = simulate(tmp_path, geometry=UPRIGHT, **options)
    radius, chi = polar()
    places = ((chi - low) % 360).ravel(), radius.ravel()
    sums, counts = (
        np.histogram2d(*places, (5, 9), [(0, 100), (3, 9)], weights=weights)[0]
        for weights in (case.frames.ravel().astype(float), None)
    )
    found = case.run(tmp_path)
    assert_allclose(found.intensity[0], sums / counts, rtol=1e-6)
    assert_allclose(found.pattern[0], sums.sum(axis=0) / counts.sum(axis=0), rtol=1e-6)


def test_a_box_below_the_range_stays_out_of_the_first_bin(tmp_path):
    frames = np.where(polar()[0] < 6 - PIXEL * 1e3, 1000, 1).astype("u4")[None]
    options = PLAIN | {"split": "bbox", "bins": 3, "radial_range": (6, 12)}
    case = simulate(tmp_path, frames=frames, geometry=UPRIGHT, **options)
    assert_allclose(case.run(tmp_path).intensity, 1, rtol=1e-6)
    assert case.expected.intensity[0, 0] > 100


@pytest.mark.parametrize("split", ["bbox", "full"])
def test_a_range_across_180_degrees_is_one_across_0_on_a_turned_detector(split, tmp_path):
    (other := tmp_path / "turned").mkdir()
    options = {"split": split, "bins": 20, "azimuthal_bins": 4, "with_1d": True, "count": 1}
    options |= {"mask": polar()[0] < 2}
    found = simulate(tmp_path, geometry=UPRIGHT, azimuth_range=(160, 200), **options).run(tmp_path)
    geometry = UPRIGHT | {"tilt": {"Rot3": np.pi}}
    turned = simulate(other, geometry=geometry, azimuth_range=(-20, 20), **options)
    solid = turned.expected.trusted & (turned.expected.count > 1)
    # The corners' azimuths are float32, which is coarser near 180 degrees than near 0.
    assert_allclose(found.intensity[solid], turned.expected.intensity[solid], rtol=1e-4)
    assert_allclose(found.pattern, turned.expected_pattern.intensity, rtol=1e-4)
    assert_allclose(found.azimuthal, turned.expected.azimuthal + 180, atol=1e-4)


@pytest.mark.parametrize("split", ["bbox", "full"])
@pytest.mark.parametrize("flags", ["--azimuth-range 0 360", "--centre-sectors"])
def test_a_whole_turn_has_no_seam(flags, split, tmp_path):
    """A frame with fourfold symmetry gives four equal quadrants, though pixels lie on the seam."""
    shape, beam = (61, 61), (30.5, 30.5)
    quarter = np.random.default_rng(0).poisson(20, shape)
    frames = sum(np.rot90(quarter, turn) for turn in range(4)).astype("u4")[None]
    case = simulate(
        tmp_path,
        frames=frames,
        geometry={"shape": shape, "beam": beam, "tilt": {}},
        mask=polar(shape, beam)[0] < 1,
        split=split,
        bins=6,
        azimuthal_bins=12,
    )
    found = case.run(tmp_path, flags.split())
    for cake in found.intensity[0], found.errors[0]:
        assert np.isfinite(cake[:, :4]).all()
        assert_allclose(np.roll(cake[:, :4], 3, axis=0), cake[:, :4], rtol=1e-5)
    if "360" in flags:  # away from its own seam, pyFAI has the same sectors
        wanted = replace(case, azimuth_range=(-180, 180)).expected.intensity[0, 5:7, :4]
        assert_allclose(found.intensity[0, [11, 0], :4], wanted, rtol=1e-5)


def cake_weights(x, y, shape):
    """The weights of one pixel, from its corners in bin coordinates, in float64."""
    cells = np.zeros(shape)
    for start, ring in itertools.product(range(4), range(shape[1])):
        end = (start + 1) % 4
        left, right = np.clip([x[start], x[end]], ring, ring + 1)
        if left != right:
            along = ((left + right) / 2 - x[start]) / (x[end] - x[start])
            level = y[start] + along * (y[end] - y[start])
            cells[:, ring] += (right - left) * np.clip(level - np.arange(shape[0]), 0, 1)
    return cells / cells.sum() if abs(cells.sum()) > 1e-12 else 0 * cells


@pytest.mark.parametrize("beam", [(4, 5), (4.5, 5.5), (4.2, 5.7)])
@pytest.mark.parametrize("chi_range", [(-180, 180), (0, 90)])
def test_the_bins_that_pyfai_spoils_in_a_cake(chi_range, beam, tmp_path):
    """Those of the first pixel, of pixels with no area, and those that hold only slivers."""
    geometry = {"shape": (9, 11), "beam": beam, "tilt": {}}
    options = {"bins": 5, "azimuthal_bins": 8, "radial_range": (0, 2), "azimuth_range": chi_range}
    case = simulate(tmp_path, True, geometry=geometry, **options, **PLAIN | {"split": "full"})

    def position(values, low, high, bins):
        return (values.clip(low, high) - low) / (high * (1 + 2**-23) - low) * bins

    radial, chi = Oracle(case).corners()
    corners = zip(position(radial, 0, 2, 5).T, position(chi, *chi_range, 8).T, strict=True)
    weights = np.array([cake_weights(x, y, (8, 5)) for x, y in corners])
    count = weights.sum(axis=0)
    filled = abs(count) > 1e-9
    wanted = np.tensordot(case.frames.ravel(), weights, 1)[filled] / count[filled]
    found = case.run(tmp_path).intensity[0]
    assert_array_equal(np.isfinite(found), filled)
    assert_allclose(found[filled], wanted, rtol=2e-6)


@each_split
def test_a_mirrored_detector_in_a_derived_unit(split, tmp_path):
    """pyFAI mirrors it twice. Its upright detector with the frames turned over is the same."""
    (other := tmp_path / "upright").mkdir()
    options = {"split": split, "unit": "d*2_nm^-2", "azimuthal_bins": 8, "polarization": 0.9}
    case = simulate(tmp_path, True, geometry={"orientation": 2}, **options)
    found = case.run(tmp_path)
    upright = simulate(other, frames=case.frames[:, ::-1].copy(), **options)
    upright.expected.check(found.intensity, found.errors)


def test_a_corner_on_the_beam_does_not_stretch_d_to_infinity(tmp_path):
    geometry = {"beam": (40, 60), "tilt": {}}
    found = simulate(tmp_path, geometry=geometry, unit="d_A", bins=1000).run(tmp_path)
    nearest = 0.5 / np.sin(np.arctan(PIXEL / 0.04) / 2)  # the d of the next corner
    assert found.radial[-1] == pytest.approx(nearest, rel=1e-3)


def test_the_azimuthal_variance_is_taken_about_the_final_mean(engine, tmp_path):
    case = simulate(tmp_path, True, errors="azimuthal", flat=True, split="bbox", count=1)
    wanted = [
        np.linalg.norm(w * (s - n * (w @ s) / (w @ n))) / (w @ n) for w, s, n in bins_of(case)
    ]
    assert_allclose(case.run(tmp_path, engine).errors[0], wanted, rtol=1e-6)


def test_each_bin_clips_its_own_share_of_a_pixel(engine, tmp_path):
    """In pyFAI, a pixel that one bin rejects is lost to the bins that come after it."""
    options = {"sigma_clip": 2, "errors": "hybrid", "planted": [95, 300], "flat": True}
    case = simulate(tmp_path, split="bbox", count=1, **options)
    wanted = []
    for w, s, n in bins_of(case):
        for _ in range(5):
            mean = (w @ s) / (w @ n)
            spread = np.linalg.norm(w * (s - mean * n)) / np.linalg.norm(w * n)
            chauvenet = np.sqrt(2 * np.log(max(w.sum(), 3) / np.sqrt(2 * np.pi)))
            w = w * (abs(s / n - mean) <= max(2, chauvenet) * spread)
        wanted.append([(w @ s) / (w @ n), np.sqrt(w**2 @ s) / (w @ n)])
    found = case.run(tmp_path, engine)
    assert_allclose(np.transpose([found.intensity[0], found.errors[0]]), wanted, rtol=1e-6)


def test_a_narrow_percentile_window_is_the_median(engine, tmp_path):
    case = simulate(tmp_path, percentile=(49.9, 50.1), dtype="float32", bins=80, **PLAIN)
    wanted = [np.median(signals) for _, signals, _ in bins_of(case)]
    assert_allclose(case.run(tmp_path, engine).intensity[0], wanted, rtol=1e-6)
    assert (case.expected.count == 0).any()


def test_invalid_pixels_have_no_place_among_the_percentiles(engine, tmp_path):
    options = {"percentile": (10, 90), "dtype": "float32", "planted": [np.nan] * 20, "bins": 10}
    case = simulate(tmp_path, **options, **PLAIN)
    wanted = []
    for _, signals, _ in bins_of(case):
        valid = np.sort(signals[np.isfinite(signals)])
        outside = -(-len(valid) // 10)
        wanted.append(valid[outside:-outside].mean())
    assert_allclose(case.run(tmp_path, engine).intensity[0], wanted, rtol=1e-6)


@pytest.mark.parametrize("options", [{"errors": "hybrid"}, {"dark": True}])
def test_a_cake_has_the_poisson_errors_of_its_raw_counts(options, tmp_path):
    case = simulate(tmp_path, bins=1, azimuthal_bins=1, **PLAIN, **options)
    wanted = np.sqrt(case.frames.sum()) / case.frames.size
    assert case.run(tmp_path).errors.item() == pytest.approx(wanted, rel=1e-6)


# A value, and whether it is a count. pyFAI says the opposite of each.
VALUES = {
    "largest-uint16": (65535, False, {"dtype": "uint16"}),
    "largest-beside-a-dummy": (2**32 - 1, False, {"geometry": PILATUS, "dummy": -1}),
    "flag-beside-a-dummy": (2**32 - 2, False, {"geometry": PILATUS, "dummy": 0}),
    "float-near-a-flag": (-1.25, True, {"geometry": PILATUS, "dtype": "float32"}),
    "wrapped-dummy": (2**32 - 9999, False, {"dummy": -9999}),
    "wrapped-in-uint16": (65534, False, {"dtype": "uint16", "dummy": -2, "dummy_tolerance": 1.5}),
    "uint8-253": (253, True, {"geometry": PILATUS, "dtype": "uint8"}),
    "uint8-254": (254, True, {"geometry": PILATUS, "dtype": "uint8"}),
    "lambda-zero": (0, True, {"geometry": {"model": "Lambda60k"}}),
    "filtered": (-2, False, {"geometry": PILATUS, "dtype": "int32", "percentile": (0, 100)}),
    "clipped": (-2, False, {"geometry": PILATUS, "dtype": "int32", "sigma_clip": 1000}),
}


@pytest.mark.parametrize("name", VALUES)
def test_which_values_are_counts(name, tmp_path):
    value, is_count, options = VALUES[name]
    case = simulate(tmp_path, planted=[value], bins=1, **PLAIN, **options)
    counts = case.frames[(case.frames != value) | is_count]
    found = case.run(tmp_path)
    assert found.intensity.item() == pytest.approx(counts.mean(), rel=1e-6)
    assert found.invalid_pixels.item() == case.frames.size - counts.size


def test_counts_above_the_files_saturation_value_are_invalid(tmp_path):
    case = simulate(tmp_path, bins=1, **PLAIN)
    with h5py.File(case.source, "a") as file:
        file["entry/instrument/detector/saturation_value"] = 70
    wanted = case.frames[case.frames <= 70].mean()
    found = case.run(tmp_path, "--overloads", "skip")
    assert found.intensity.item() == pytest.approx(wanted, rel=1e-6)


def test_a_dummy_is_not_sought_in_an_absent_flat(tmp_path):
    case = simulate(tmp_path, bins=1, dummy=-1, dummy_tolerance=2, **PLAIN)
    assert case.run(tmp_path).intensity.item() == pytest.approx(case.frames.mean(), rel=1e-6)


@pytest.mark.parametrize("dtype", ["uint32", "int32"])
def test_the_detectors_dummy_in_a_flat_drops_the_pixel(dtype, tmp_path):
    flat = np.random.default_rng(0).choice(np.float32([1, 1, -1, -2]), (195, 487))
    case = simulate(tmp_path, geometry=PILATUS, dtype=dtype, flat=flat, bins=1, **PLAIN)
    wanted = case.frames[0, flat == 1].mean()
    assert case.run(tmp_path).intensity.item() == pytest.approx(wanted, rel=1e-6)


def test_any_value_but_zero_masks_and_adds_to_the_gaps(tmp_path):
    mask = np.random.default_rng(0).choice([0, 256, 0.5], (407, 487))
    case = simulate(tmp_path, geometry={"model": "Pilatus200k"}, mask=mask, bins=1, **PLAIN)
    kept = mask == 0
    kept[195:212] = False
    wanted = case.frames[0, kept].mean()
    assert case.run(tmp_path).intensity.item() == pytest.approx(wanted, rel=1e-6)


def test_an_empty_bin_is_not_a_bin_of_zeros(tmp_path):
    frames = np.zeros((1, *SHAPE), "u2")
    case = simulate(tmp_path, frames=frames, bins=2, radial_range=(0, 100), **PLAIN)
    assert_array_equal(case.run(tmp_path).intensity, [[0, np.nan]])
    assert_array_equal(case.run(tmp_path, "--empty", -1).intensity, [[0, -1]])
