"""ringsum synth, read back with h5py, hdf5plugin and pyFAI."""

import h5py
import hdf5plugin
import numpy as np
import pyFAI
import pytest

import support


def synth(ringsum, folder, workload, *flags, **how):
    return ringsum("synth", folder, "--workload", workload, flags, **how)


def read(path):
    with h5py.File(path) as file:
        data = file["data"]
        return data[()], data.id.get_storage_size() / len(data) / 1e6


def test_ramp(ringsum, tmp_path):
    synth(ringsum, tmp_path, "ramp", "--frames", 2)
    frames, _ = read(tmp_path / "ramp.h5")
    assert frames.dtype == np.uint32
    assert np.array_equal(frames[1], frames[0] + 47)
    integrator = pyFAI.load(str(tmp_path / "ramp.poni"))
    q = np.linspace(0, integrator.array_from_unit(unit="q_nm^-1").max(), 100)
    assert_poisson(frames[0], integrator.calcfrom1d(q, 100 / (1 + q * q)))


def assert_poisson(counts, means):
    deviations = (counts - means) / np.sqrt(means)
    assert deviations.mean() == pytest.approx(0, abs=3e-3)
    assert deviations.var() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("workload", "dtype", "mean", "megabytes"),
    [("powder", np.uint32, 30, 3.5), ("sparse", np.uint16, 0.01, 0.24)],
)
def test_rings(ringsum, tmp_path, workload, dtype, mean, megabytes):
    synth(ringsum, tmp_path, workload, "--frames", 2)
    frames, size = read(tmp_path / f"{workload}.h5")
    assert frames.dtype == dtype
    assert size == pytest.approx(megabytes, rel=0.12)
    integrator = pyFAI.load(str(tmp_path / f"{workload}.poni"))
    invalid, gaps = frames == np.iinfo(dtype).max, integrator.detector.mask != 0
    assert invalid[:, gaps].all()
    assert invalid[0, ~gaps].mean() == pytest.approx(1e-4, rel=0.2)
    assert 0 < (invalid[0] != invalid[1]).sum() <= 10

    q = integrator.array_from_unit(unit="q_nm^-1")[::3]
    model = 1 + 3 * np.exp(-q / 20)
    for n in (3, 4, 8, 11, 12, 16, 19, 20, 24, 27, 32, 35, 36, 40):
        model += 400 / n * np.exp(-0.5 * ((q - 11.61 * np.sqrt(n)) / 0.08) ** 2)
    model *= mean * (1 + 0.3 * np.sin(1)) / model.mean()
    valid = ~invalid[1, ::3]
    assert_poisson(frames[1, ::3][valid], model[valid])


def test_frames_depend_on_the_seed_but_not_on_files_threads_or_plugins(ringsum, tmp_path):
    plugins = support.environment() | {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}
    synth(ringsum, tmp_path / "a", "sparse", "--frames", 2, "--threads", 1)
    synth(ringsum, tmp_path / "b", "sparse", "--frames", 1, "--files", 2, env=plugins)
    synth(ringsum, tmp_path / "c", "sparse", "--frames", 1, "--seed", 1)
    names = sorted(path.name for path in (tmp_path / "b").iterdir())
    assert names == ["sparse.poni", "sparse_000001.h5", "sparse_000002.h5"]
    whole = read(tmp_path / "a/sparse.h5")[0]
    assert np.array_equal(whole, [read(tmp_path / "b" / name)[0][0] for name in names[1:]])
    assert not np.array_equal(whole[0], read(tmp_path / "c/sparse.h5")[0][0])


@pytest.mark.parametrize("name", ["sparse.h5", "sparse.poni"])
def test_nothing_is_overwritten_unasked(ringsum, tmp_path, name):
    (tmp_path / name).write_text("precious")
    assert "--overwrite" in synth(ringsum, tmp_path, "sparse", "--frames", 1, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
    flags = ["sparse", "--frames", 1, "--overwrite"]
    assert "will not replace" in synth(ringsum, tmp_path, *flags, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_overwrite_replaces_a_synthetic_stack_but_no_other(ringsum, tmp_path):
    for frames in (2, 1):
        synth(ringsum, tmp_path, "sparse", "--frames", frames, "--overwrite")
    with h5py.File(tmp_path / "sparse.h5", "a") as file:
        assert len(file["data"]) == 1
        del file.attrs["creator"]
    assert "sparse.h5" in synth(ringsum, tmp_path, "sparse", "--overwrite", status=2).stderr


@pytest.mark.parametrize(
    ("workload", "frames", "words"), [("rings", 1, "powder"), ("ramp", 0, "--frames")]
)
def test_bad_requests_write_nothing(ringsum, tmp_path, workload, frames, words):
    assert words in synth(ringsum, tmp_path / "new", workload, "--frames", frames, status=2).stderr
    assert not (tmp_path / "new").exists()
