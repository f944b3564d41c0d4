"""Several detectors in one pattern."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from pyFAI.multi_geometry import MultiGeometry

import ringsum
import support
from moving_detector import Place, assert_true_pattern
from scans import damage, make_series

NEAR = Place()
FAR = Place(distance=0.08, pixel=3e-4, shape=(30, 44)).at(9)
BOTH = ["a.h5", "--poni", "a.poni", "--merge-with", "b.h5", "b.poni", "--bins", 60]
CPU = ["--device", "cpu"]
PARTIAL = 7


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    NEAR.write("a.poni")
    FAR.write("b.poni")


def write_exact(exposures=(1, 1, 1), far=FAR):
    support.write_stack("a.h5", [NEAR.frame(exposure) for exposure in exposures])
    support.write_stack("b.h5", [far.frame(exposure) for exposure in exposures])


def write_counts(count):
    stacks = [[place.counts(seed) for seed in range(count)] for place in (NEAR, FAR)]
    for name, stack in zip(("a.h5", "b.h5"), stacks, strict=True):
        support.write_stack(name, stack)
    return stacks


def refusal(*arguments):
    return support.run("integrate", *arguments, "-o", "no.h5", status=2).stderr


def assert_like_pyfai(found, row, wanted, split):
    filled = wanted.count > 0.01
    filled[..., 0] = False  # which pyFAI gives pixels from below the range
    intensity, errors = found.intensity[row][filled], found.errors[row][filled]
    if split == "full":
        limit = 1e-5 * wanted.intensity + 1e-3 * wanted.sigma
        assert np.all(np.abs(intensity - wanted.intensity[filled]) <= limit[filled])
    else:
        np.testing.assert_allclose(intensity, wanted.intensity[filled], rtol=1e-6)
    np.testing.assert_allclose(errors, wanted.sigma[filled], rtol=1e-4 if split == "full" else 1e-6)
    assert filled.sum() > 30


def test_two_detectors_agree_with_pyfai_on_every_engine(engine):
    near, far = write_counts(4)
    mask = np.eye(*NEAR.shape, dtype="i1")
    np.save("mask.npy", mask)
    np.save("i0.npy", monitor := np.array([1, 2, 0.5, 4]))
    flags = ["--radial-range", 0, 16, "--errors", "poisson", "--polarization", 0.9]
    found = support.integrate(
        "out.h5", BOTH, flags, "--mask", "mask.npy", "--monitor", "i0.npy", engine
    )
    peer = MultiGeometry(["a.poni", "b.poni"], "q_nm^-1", (0, 16), threadpoolsize=0)
    for row in (0, 3):
        wanted = peer.integrate1d(
            [near[row], far[row]],
            60,
            error_model="poisson",
            polarization_factor=0.9,
            normalization_factor=[monitor[row]] * 2,
            lst_mask=[mask, np.zeros(FAR.shape, "i1")],
            method=("full", "csr", "cython"),
        )
        assert_like_pyfai(found, row, wanted, "full")


@pytest.mark.parametrize("split", ["none", "bbox"])
def test_cakes_agree_with_pyfai_and_a_json_brings_its_own_corrections(split):
    near, far = write_counts(1)
    flat = np.random.default_rng(1).uniform(0.8, 1.2, FAR.shape).astype("f4")
    np.save("flat.npy", flat)
    config = {"version": 5, "poni": "b.poni", "flat_field": "flat.npy", "normalization_factor": 3}
    with open("b.json", "w") as file:
        json.dump(config | {"nbpt_rad": 7, "unit": "r_mm"}, file)
    flags = ["--radial-range", 0, 16, "--azimuthal-bins", 8, "--azimuth-range", -180, 180]
    words = ["b.json" if word == "b.poni" else word for word in BOTH]
    found = support.integrate("out.h5", words, flags, "--errors", "poisson", "--split", split, CPU)
    peer = MultiGeometry(["a.poni", "b.poni"], "q_nm^-1", (0, 16), (-180, 180), threadpoolsize=0)
    wanted = peer.integrate2d(
        [near[0], far[0]],
        60,
        8,
        error_model="poisson",
        normalization_factor=[1, 3],
        lst_flat=[np.ones(NEAR.shape, "f4"), flat],
        method=(split.replace("none", "no"), "csr", "cython"),
    )
    assert_like_pyfai(found, 0, wanted, split)


def test_the_dummy_in_one_detectors_json_is_not_the_others():
    support.write_stack("a.h5", [np.full(NEAR.shape, 7, "i4")])
    support.write_stack("b.h5", [np.zeros(FAR.shape, "i4")])
    for name, own in (("a", {"val_dummy": 0}), ("b", {})):
        with open(f"{name}.json", "w") as file:
            json.dump({"version": 5, "poni": f"{name}.poni"} | own, file)
    words = ["a.h5", "--config", "a.json", "--merge-with", "b.h5", "b.json", "--bins", 1]
    found = support.integrate("out.h5", words, "--no-solid-angle", "--radial-range", 0, 90, CPU)
    near, far = np.prod(NEAR.shape), np.prod(FAR.shape)
    np.testing.assert_allclose(found.intensity, [[7 * near / (near + far)]], rtol=1e-6)


def test_the_default_range_is_the_union_and_the_pattern_is_the_true_one():
    write_exact()
    found = support.integrate("out.h5", BOTH, CPU)
    assert_true_pattern(found.radial, found.intensity[2], least_bins=56)
    ends = []
    for name in "ab":
        alone = support.integrate(
            "one.h5", f"{name}.h5", "--poni", f"{name}.poni", "--per-steradian"
        )
        step = alone.radial[1] - alone.radial[0]
        ends += [alone.radial[0] - step / 2, alone.radial[-1] + step / 2]
    step = found.radial[1] - found.radial[0]
    np.testing.assert_allclose(
        found.radial[[0, -1]] + [-step / 2, step / 2], [min(ends), max(ends)], atol=1e-5
    )
    with h5py.File("out.h5") as file:
        assert b"Distance: 0.08" in file["entry/reduction/geometry_2"][()]
        assert list(file["entry/frames_2/source_index"]) == [0, 1, 2]


def test_an_azimuth_range_from_0_to_360_loses_no_pixel():
    write_counts(1)
    whole = support.integrate("out.h5", BOTH, "--errors", "poisson", "--split", "none")
    turned = support.integrate(
        "out.h5", BOTH, "--errors", "poisson", "--split", "none", "--azimuth-range", 0, 360
    )
    np.testing.assert_allclose(turned.errors, whole.errors, rtol=1e-6)


def test_sum_adds_where_merge_takes_the_mean():
    write_exact((1, 2, 3, 4, 5))
    summed = support.integrate("out.h5", BOTH, "--sum", 2)
    merged = support.integrate("out.h5", BOTH, "--merge", 2)
    for row, (total, mean) in enumerate([(3, 1.5), (7, 3.5), (5, 5)]):
        assert_true_pattern(summed.radial, summed.intensity[row], total)
        assert_true_pattern(merged.radial, merged.intensity[row], mean)


def test_each_detector_takes_the_monitor_of_its_own_input_if_it_has_one():
    support.write_stack("a.h5", [NEAR.frame(2), NEAR.frame(3)])
    support.write_stack("b.h5", [FAR.frame(5), FAR.frame(7)])
    support.write_stack("c.h5", [FAR.frame(2), FAR.frame(3)])
    for name, values in (("a.h5", [2.0, 3.0]), ("b.h5", [5.0, 7.0])):
        with h5py.File(name, "a") as file:
            file["entry/measurement/i0"] = values
    third = ["--merge-with", "c.h5", "b.poni"]
    found = support.integrate("out.h5", BOTH, third, "--monitor", "i0", "--frames", "1:")
    assert_true_pattern(found.radial, found.intensity[0], least_bins=56)


def test_the_bits_depend_on_neither_threads_nor_resuming():
    write_counts(70)
    flags = [*BOTH, "--errors", "poisson", "--merge", 33, *CPU]
    one = support.integrate("one.h5", flags, "--threads", 1)
    many = support.integrate("many.h5", flags, "--threads", 7)
    np.testing.assert_array_equal(many.intensity, one.intensity)
    np.testing.assert_array_equal(many.errors, one.errors)
    with h5py.File("many.h5", "a") as file:
        file["entry/frames/status"][40] = support.NOT_YET_DONE
    assert "(37 earlier)" in support.run("integrate", flags, "-o", "many.h5", "--resume").stderr
    np.testing.assert_array_equal(support.read_result("many.h5").intensity, one.intensity)


def test_a_damaged_frame_of_either_detector_flags_its_row():
    write_counts(3)
    damage("b.h5", 1)
    done = support.run("integrate", BOTH, "-o", "out.h5", status=3)
    assert "frame 1" in done.stderr and "detector 2 (b.h5)" in done.stderr
    found = support.read_result("out.h5")
    assert list(found.status) == [0, support.DAMAGED, 0]
    assert list(np.isnan(found.intensity).all(axis=1)) == [False, True, False]

    flags = ["--radial-range", 0, 16, "--bins", 60]
    skipped = support.integrate("out.h5", BOTH[:-2], flags, "--skip-flagged", status=3)
    assert list(skipped.status) == [0, PARTIAL, 0]
    alone = support.integrate("one.h5", BOTH[:3], flags, "--per-steradian")
    np.testing.assert_allclose(skipped.intensity[1], alone.intensity[1], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::ringsum.FrameWarning")
@pytest.mark.parametrize("flags", [[], ["--merge", 2]], ids=["frames", "groups"])
def test_a_copy_of_a_part_from_before_a_detectors_file_came_is_noticed(flags):
    write_exact([1] * 4)
    series, data_files = make_series(Path(), np.array([FAR.frame(1)] * 4), files=2)
    NEAR.write("a.poni")
    away = data_files[0].rename("away")
    flags = [*BOTH[:4], series.stack, "b.poni", "--parts", 2, "--skip-flagged", "--resume", *flags]

    def resume(status=0):
        support.run("integrate", flags, "-o", "out.h5", status=status)
        return ringsum.read("out.h5")

    assert list(resume(status=3).status) == [PARTIAL, PARTIAL, 0, 0]
    early = Path("out.part1.h5").read_bytes()
    away.rename(data_files[0])
    whole = resume().intensity
    Path("out.part1.h5").write_bytes(early)
    with pytest.raises(ringsum.InputError, match="out.part1.h5 is an unfinished copy"):
        ringsum.read("out.h5")
    np.testing.assert_array_equal(resume().intensity, whole)


def test_resume_notices_a_change_to_the_second_detector():
    write_counts(2)
    support.integrate("out.h5", BOTH)
    again = ["integrate", BOTH, "-o", "out.h5", "--resume"]
    FAR.at(10).write("b.poni")
    assert "Rot2" in support.run(*again, status=2).stderr
    FAR.write("b.poni")
    support.run(*again)
    with h5py.File("b.h5", "a") as file:
        file["entry/data/data"][0] = 1
    assert "b.h5" in support.run(*again, status=2).stderr


def test_what_cannot_be_merged_is_refused_by_name():
    write_exact()
    assert "--sigma-clip" in refusal(BOTH, "--sigma-clip", 3)
    assert "--percentile" in refusal(BOTH, "--percentile", 50, 50)
    assert "azimuthal errors" in refusal(BOTH, "--errors", "azimuthal")
    assert "distances 0.05 m and 0.08 m" in refusal(BOTH, "--unit", "r_mm")
    assert "no usable pixel" in refusal(BOTH, "--radial-range", 100, 200)
    np.save("variance.npy", np.ones(NEAR.shape))
    assert "--variance" in refusal(BOTH, "--variance", "variance.npy")
    said = support.run("integrate", BOTH, "-o", "b.h5", "--overwrite", status=2).stderr
    assert "b.h5" in said
    support.write_stack("short.h5", [FAR.frame()] * 2)
    assert "2 frames, but the first detector has 3" in refusal(
        BOTH[:3], "--merge-with", "short.h5", "b.poni"
    )
    assert "--merge-with" in support.run("bench", BOTH, status=2).stderr


def test_wavelengths_that_differ_merge_in_q_but_not_in_angle():
    harder = Place(wavelength=0.7e-10).at(5)
    harder.write("b.poni")
    write_exact(far=harder)
    assert "wavelengths 1e-10 m and 7e-11 m" in refusal(BOTH, "--unit", "2th_deg")
    found = support.integrate("out.h5", BOTH)
    assert_true_pattern(found.radial, found.intensity[0], least_bins=56)
