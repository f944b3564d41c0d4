"""Uneven bins, regions, and several reductions from one read."""

import json

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
import support
from support import INTEGRATED, SATURATED

SHAPE = (48, 64)
FRAMES = support.random_frames(3, SHAPE, mean=200)
SPLITS = ["none", "bbox", "full"]


@pytest.fixture
def poni(tmp_path):
    return support.write_poni(tmp_path / "a.poni", Rot1=0.02)


def integrator(poni, **options):
    return ringsum.Integrator(poni, device="cpu", threads=1, **options)


@pytest.mark.parametrize("sectors", [None, 5])
@pytest.mark.parametrize("split", SPLITS)
def test_edges_picked_from_even_bins_give_their_sums(poni, split, sectors):
    picked = np.array([0, 1, 2, 5, 6, 30, 31, 47, 90, 100])
    options = {"split": split, "azimuthal_bins": sectors}
    fine = integrator(poni, bins=100, radial_range=(1, 11), **options).sums(FRAMES[0])
    found = integrator(poni, bin_edges=1 + picked / 10, **options).integrate(FRAMES[0])
    signal, norm = (
        np.add.reduceat(sums, picked[:-1], -1) for sums in (fine.signal, fine.normalization)
    )
    # In a cake, a pixel's sides are level within each radial bin, however wide that is.
    assert_allclose(found.intensity, signal / norm, 1e-2 if sectors and split == "full" else 1e-5)
    assert_allclose(found.radial, 1 + (picked[1:] + picked[:-1]) / 20)


def test_log_bins_are_those_of_log_q_on_an_axis_of_q(poni):
    options = {"bins": 30, "split": "none"}
    for limits in (None, np.array([0.7, 9])):
        found = integrator(poni, log_bins=True, radial_range=limits, **options).integrate(FRAMES)
        logs = None if limits is None else np.log(limits)
        wanted = integrator(poni, unit="log(q.nm)_None", radial_range=logs, **options)
        assert_allclose(found.intensity, wanted.integrate(FRAMES).intensity, rtol=1e-6)
        assert_allclose(found.radial, np.exp(wanted.integrate(FRAMES).radial), rtol=1e-6)


@pytest.mark.parametrize("split", SPLITS)
def test_log_bins_give_back_a_power_law_with_the_beam_on_a_corner(tmp_path, split):
    poni = support.write_poni(tmp_path / "a.poni", pixel=2**-13, Poni1=2**-9, Poni2=2**-8)
    radius = np.hypot(*(np.indices(SHAPE) + 0.5 - np.reshape([16, 32], (2, 1, 1)))) * 2**-13 * 1e3
    options = {"unit": "r_mm", "bins": 60, "solid_angle": False, "split": split}
    found = integrator(poni, log_bins=True, **options).integrate(np.float32(radius**-2))
    outer = (found.radial > 1.5) & (found.radial < 4)
    assert outer.sum() > 5 and found.radial[0] > 0.005
    assert_allclose(found.intensity[outer], found.radial[outer] ** -2, rtol=0.04)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("3\n", "at least two"),
        ("1\n3\n2\n", "2 follows 3"),
        ("1\n1\n", "rise"),
        ("1\ninf\n", "inf"),
    ],
)
def test_edges_that_do_not_rise_are_refused(poni, tmp_path, text, complaint):
    (tmp_path / "edges.txt").write_text(text)
    with pytest.raises(ringsum.InputError, match=f"edges.txt.*{complaint}"):
        integrator(poni, bin_edges=tmp_path / "edges.txt").integrate(FRAMES)


def test_edges_that_rounding_would_join_are_refused(poni):
    with pytest.raises(ringsum.InputError, match="told apart"):
        integrator(poni, bin_edges=[-1e30, 1, 2]).integrate(FRAMES)


@pytest.mark.parametrize("axis", [{}, {"unit": "chi_deg"}, {"log_bins": True}])
def test_a_region_is_a_run_that_masks_the_others(poni, tmp_path, axis):
    labels = np.random.default_rng(0).choice(np.uint8([0, 1, 2, 255]), SHAPE)
    np.save(tmp_path / "labels.npy", labels)
    options = {"bins": 7, "radial_range": (1, 11), "errors": "poisson", "trust": "mask", **axis}
    found = integrator(poni, regions=tmp_path / "labels.npy", **options).integrate(FRAMES)
    assert found.intensity.shape == (3, 255, 7) and np.isnan(found.intensity[:, 2:254]).all()
    for label in (1, 2, 255):
        wanted = integrator(poni, mask=labels != label, **options).integrate(FRAMES)
        assert_allclose(found.intensity[:, label - 1], wanted.intensity, rtol=1e-6)
        assert_allclose(found.sigma[:, label - 1], wanted.sigma, rtol=1e-6)


def test_with_one_bin_a_region_is_the_mean_of_its_pixels(poni):
    labels = np.random.default_rng(0).integers(0, 4, SHAPE)
    found = integrator(poni, regions=labels, bins=1, solid_angle=False).integrate(FRAMES[0])
    assert_allclose(found.intensity[:, 0], [FRAMES[0][labels == k].mean() for k in (1, 2, 3)], 1e-6)


@pytest.mark.parametrize(
    ("label", "complaint"),
    [(-1, "hold -1 at row 2, column 3"), (0.5, "whole"), (0, "all 0"), (10**6, "fewer")],
)
def test_labels_that_are_no_regions_are_refused(poni, label, complaint):
    labels = np.zeros(SHAPE)
    labels[2, 3] = label
    with pytest.raises(ringsum.InputError, match=complaint):
        integrator(poni, regions=labels).integrate(FRAMES)


@pytest.mark.parametrize("split", SPLITS)
def test_each_sector_is_a_run_with_its_azimuth_range(poni, split):
    sectors = [(-10, 10), (0, 90), (170, -170), (200, 300), (0, 360)]
    options = {"bins": 20, "split": split, "errors": "poisson"}
    found = integrator(poni, sector=sectors, **options).integrate(FRAMES)
    for at, sector in enumerate(sectors):
        wanted = integrator(poni, azimuth_range=sector, **options).integrate(FRAMES)
        assert_array_equal(found.radial, wanted.radial)
        assert_allclose(found.intensity[:, at], wanted.intensity, rtol=1e-6)
        assert_allclose(found.sigma[:, at], wanted.sigma, rtol=1e-6)


def test_per_steradian_divides_by_a_pixels_solid_angle(poni):
    plain, found = (
        integrator(poni, bins=9, errors="poisson", per_steradian=flag).integrate(FRAMES)
        for flag in (False, True)
    )
    assert_allclose(found.intensity, plain.intensity * (0.02 / 1e-4) ** 2, rtol=1e-6)
    assert_allclose(found.sigma, plain.sigma * (0.02 / 1e-4) ** 2, rtol=1e-6)


def write_further(folder, **changes):
    mask = np.zeros(SHAPE, "u1")
    mask[:, :20] = 1
    np.save(folder / "left.npy", mask)
    config = {"nbpt_rad": 6, "nbpt_azim": 4, "unit": "2th_deg", "mask_file": "left.npy"}
    config |= {"error_model": "azimuthal", "method": ["bbox", "csr", "cython"]} | changes
    (folder / "cake.json").write_text(json.dumps(config))
    return mask


def test_subentries_are_the_runs_that_they_stand_for(poni, engine, tmp_path):
    stack = support.write_stack(tmp_path / "a.h5", FRAMES)
    left, top = write_further(tmp_path), np.indices(SHAPE)[0] < 9
    np.save(tmp_path / "top.npy", top)
    flags = ["--bins", 9, "--sector", 0, 90, "--sector", 45, 200, "--errors", "poisson"]
    flags += ["--mask", tmp_path / "top.npy", "--polarization", 0.9, "--roi", "peak", 4, 5]
    flags += ["--also", f"cake={tmp_path / 'cake.json'}"]
    support.run("integrate", stack, "--poni", poni, flags, engine, "-o", tmp_path / "out.h5")
    run = {"mask": top, "errors": "poisson"}
    cake = {"bins": 6, "azimuthal_bins": 4, "unit": "2th_deg", "split": "bbox", "mask": left}
    wanted = {
        "data": run | {"bins": 9, "sector": [(0, 90), (45, 200)]},
        "peak/data": run | {"bin_edges": [0, 4, 5, 99]},
        "cake/data": cake | {"errors": "azimuthal"},
    }
    with h5py.File(tmp_path / "out.h5") as file:
        for name, options in wanted.items():
            alone = integrator(poni, polarization=0.9, **options).integrate(FRAMES)
            bins = np.s_[..., 1:2] if name == "peak/data" else ...
            assert_allclose(file[f"entry/{name}/I"], alone.intensity[bins], rtol=1e-6)
            assert_allclose(file[f"entry/{name}/I_errors"], alone.sigma[bins], rtol=1e-5)


BAND = {"second_unit": "q_nm^-1", "second_range": (4, 8)}


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(
    ("axis", "ends"),
    [
        ({"radial_range": (0, 20)}, (4, 5)),
        ({"radial_range": (0, 20), "azimuth_range": (170, 250)}, (4, 4.1)),
        ({"radial_range": (0, 20)}, (4, 1e99)),
        ({"radial_range": (0, 20)}, (-1e99, 4)),
        ({"radial_range": (-20, 20), "unit": "qip_nm^-1", "incident_angle": 5}, (0.2, 1)),
        ({"radial_range": (0, 200), "unit": "chi_deg", **BAND}, (170, 190)),
        ({"radial_range": (-100, 100), "unit": "chi_deg", **BAND}, (10, 11)),
    ],
)
def test_a_roi_is_the_mean_of_the_patterns_bins_in_it(poni, split, axis, ends):
    both = integrator(poni, bins=200, split=split, **axis)
    found = both.replace(roi={"peak": ends}).integrate(FRAMES[0]).reductions["peak"]
    sums, centres = both.sums(FRAMES[0]), both.integrate(FRAMES[0]).radial
    within = (centres > ends[0]) & (centres < ends[1])
    wanted = sums.signal[within].sum() / sums.normalization[within].sum()
    assert_allclose(found.intensity, [wanted], rtol=2e-5)
    assert_allclose(found.axes[0].edges, ends, rtol=1e-6)


def test_a_roi_that_holds_no_pixel_is_refused_by_name(poni):
    with pytest.raises(ringsum.InputError, match="far: no usable pixel"):
        integrator(poni, roi={"far": (500, 600)}).integrate(FRAMES)


@pytest.mark.parametrize("changed", ["labels", "edges", "statistics", "mask"])
def test_resuming_sees_what_is_in_the_files(poni, tmp_path, changed):
    def write_files(changed=None):
        write_further(tmp_path, error_model="poisson" if changed == "statistics" else "azimuthal")
        if changed == "mask":
            mask = np.load(tmp_path / "left.npy")
            mask[5, 40] = 1
            np.save(tmp_path / "left.npy", mask)
        np.save(tmp_path / "labels.npy", 1 + np.eye(*SHAPE, k=changed == "labels", dtype="u1"))
        (tmp_path / "edges.txt").write_text(f"1\n{4 if changed == 'edges' else 3}\n9\n")

    stack = support.write_stack(tmp_path / "a.h5", FRAMES)
    words = "integrate", stack, "--poni", poni, "--regions", "labels.npy", "--also", "b=cake.json"
    words += "--bin-edges", "edges.txt", "-o", "out.h5", "--resume"
    for _ in range(2):
        write_files()
        support.run(words, cwd=tmp_path)
    write_files(changed)
    assert "resume" in support.run(words, cwd=tmp_path, status=2).stderr


LARGE = (200, 240)
FIBRE_MAP = "--unit qip_nm^-1 --second-unit qoop_nm^-1"


@pytest.mark.parametrize(
    ("flags", "spot_spoils"),
    [
        ("--log-bins --bins 30", False),
        ("--unit chi_deg --bins 8", False),
        ("--unit chi_deg --bins 36 --second-unit r_mm --second-range 5 7", True),
        ("--unit chi_deg --bins 12 --second-unit r_mm --second-bins 12", False),
        ("--bins 12 --sector -180 0 --sector 0 180", False),
        ("--bins 12 --sector -180 0 --sector 80 100", True),
        ("--bins 1 --regions labels.npy", True),
        ("--bins 12 --azimuthal-bins 36 --with-1d", False),
        (f"{FIBRE_MAP} --bins 4 --second-bins 4", False),
        (f"{FIBRE_MAP} --bins 12 --second-bins 12", True),
        (f"{FIBRE_MAP} --bins 300 --second-bins 300", False),
    ],
)
def test_saturation_is_flagged_on_every_kind_of_axis(flags, spot_spoils, tmp_path):
    """A ring spoils any result, a spot only one whose bins it fills, and dead pixels none."""
    rows, columns = np.indices(LARGE) + 0.5 - np.reshape([86, 134.4], (2, 1, 1))
    frames = np.full((3, *LARGE), 50, "u4")
    frames[0, abs(np.hypot(rows, columns) - 60) < 1] = 6000
    frames[1, np.hypot(rows - 60, columns) < 4.7] = 6000
    frames[2, ::13, ::17] = 6000
    stack = support.write_stack(tmp_path / "a.h5", frames)
    with h5py.File(stack, "a") as file:
        file["entry/instrument/detector/saturation_value"] = 5000
    np.save(tmp_path / "labels.npy", np.uint8(1 + (np.hypot(rows - 60, columns) < 12)))
    poni = support.write_poni(tmp_path / "a.poni", LARGE)
    words = "integrate", stack, "--poni", poni, *flags.split(), "-o", "out.h5"
    assert "is saturated" in support.run(words, cwd=tmp_path, status=3).stderr
    status = support.read_result(tmp_path / "out.h5").status
    assert_array_equal(status, [SATURATED, SATURATED if spot_spoils else INTEGRATED, INTEGRATED])
