"""Images as the command line names them: darks, flats, masks, slices and pyFAI's references."""

import os
import subprocess

import h5py
import numpy as np
import pytest

import support
from image_writers import cbf_bytes, edf_bytes, npy_bytes, tiff_bytes

SHAPE = (6, 8)


def levels(*values, dtype="<u2"):
    return np.stack([np.full(SHAPE, value, dtype) for value in values])


@pytest.fixture(autouse=True)
def with_a_frame_of_100(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    support.write_poni("g.poni", SHAPE)
    np.save("f.npy", levels(100))


FLAGS = ["--poni", "g.poni", "--bins", 1, "--no-solid-angle", "--device", "cpu", "--threads", 1]


def means(*arguments):
    return pytest.approx(support.integrate("o.h5", *arguments, FLAGS).intensity[:, 0].tolist())


def refusal(*arguments):
    return support.run("integrate", *arguments, FLAGS, "-o", "no.h5", status=2).stderr


def test_every_dark_frame_weighs_the_same(tmp_path):
    (tmp_path / "a.edf").write_bytes(edf_bytes(levels(1, 2, 3)))
    levels(10).tofile("b.raw")
    assert means("f.npy", "--dark", "a.edf", "--dark", "b.raw::shape=6x8,dtype=u2") == [96]


def test_invalid_pixels_of_a_dark_are_left_out_of_its_mean(tmp_path):
    dark = levels(4, 4, dtype="<f4")
    dark[0, :3], dark[:, 5, 0] = -99, -99
    (tmp_path / "d.edf").write_bytes(edf_bytes(dark, Dummy=-99))
    assert means("f.npy", "--dark", "d.edf") == [96]
    flat = levels(2, 2, dtype="<i4")
    flat[1, 2] = -1
    (tmp_path / "flat.cbf").write_bytes(cbf_bytes(flat, text="# Detector: PILATUS 100K\r\n"))
    assert means("f.npy", "--flat", "flat.cbf") == [50]


def test_what_an_hdf5_dark_says_of_its_pixels():
    dark, mask = levels(1, 3), np.zeros(SHAPE, "u4")
    dark[0, 0], dark[1, 0], dark[:, 4, 4], mask[4, 4] = 5000, 2, 900, 1
    with h5py.File("d.h5", "w") as file:
        file["entry/data/data"], file["entry/data/data_scaling_factor"] = dark, 10.0
        file["entry/instrument/detector/saturation_value"] = 1000
        file["entry/instrument/detector/pixel_mask"] = mask
    assert means("f.npy", "--dark", "d.h5") == [80]


def test_hdf5_flat_is_found_by_its_name():
    with h5py.File("flat.h5", "w") as file:
        file["flat"] = levels(3, 5, dtype="f8")
    assert means("f.npy", "--flat", "flat.h5") == [25]


def test_dark_with_channels_in_several_files():
    with h5py.File("d_master.h5", "w") as file:
        for number in (1, 2):
            pairs = (10 * number + levels(0, 1, 2, 3)).reshape(2, 2, *SHAPE)
            name = support.write_stack(f"d_data_00000{number}.h5", pairs)
            file[f"entry/data/data_00000{number}"] = h5py.ExternalLink(name, "/entry/data/data")
    assert "slice=:,0" in refusal("f.npy", "--dark", "d_master.h5")
    assert means("f.npy", "--dark", "d_master.h5::slice=1:3,1") == [100 - (13 + 21) / 2]


def test_damaged_dark_stack_is_refused(tmp_path):
    (tmp_path / "d.npy").write_bytes(npy_bytes(levels(1, 3, 8))[:-1])
    assert "d.npy: frame 2" in refusal("f.npy", "--dark", "d.npy")
    assert means("f.npy", "--dark", "d.npy::slice=:2") == [98]


@pytest.mark.parametrize("option", ["--mask", "--variance", "--absorption"])
def test_stack_is_not_taken_for_one_image(option):
    np.save("s.npy", levels(0, 1))
    support.write_stack("s.h5", levels(0, 1))
    assert "s.npy::slice=0" in refusal("f.npy", option, "s.npy")
    assert "2 frames" in refusal("f.npy", option, "s.h5")


def test_edf_variances_must_be_named(tmp_path):
    blocks = [(100, "1.Image.Psd"), (48, "1.Image.Error")]
    content = b"".join(edf_bytes(levels(value), EDF_DataBlockID=name) for value, name in blocks)
    (tmp_path / "f.edf").write_bytes(content)
    assert "block=error" in refusal("f.edf", "--variance", "f.edf")
    result = support.integrate("o.h5", "f.edf", "--variance", "f.edf::block=error", FLAGS)
    np.testing.assert_allclose(result.errors, [[1]], rtol=1e-5)


@pytest.mark.parametrize(
    "name, dark",
    [
        ("silx://{}/d.h5?/one", 14),
        ("d.h5::/a b/data,slice=:", 7),
        ("silx://{}/d.h5?path=/a%20b/data&slice=1,0", 8),
        ("silx:d.h5::path=a+b/data&slice=:,-1,...", 9),
        ("silx:./d.h5?path=/a b/data&slice=1,::2,:,:", 11),
        ("fabio://{}/d.edf", 0),
        ("fabio:d.edf?slice=2", 4),
        ("silx:d.edf?path=/scan_0/instrument/detector_0/data&slice=1:3", 3),
    ],
)
def test_references(tmp_path, name, dark):
    frames = levels(0, 2, 4, 6, 8, 10, 14, 12)
    support.write_stack("d.h5", frames.reshape(2, 4, *SHAPE), "/a b/data")
    support.write_stack("d.h5", frames[6], "/one")
    (tmp_path / "d.edf").write_bytes(edf_bytes(frames))
    assert means("f.npy", "--dark", name.format(tmp_path)) == [100 - dark]


def test_mask_and_frames_by_reference(tmp_path):
    frames, masks = levels(1, 2, 3), levels(0, 0)
    frames[:, 2], masks[1, 2] = 900, 1
    (tmp_path / "f.edf").write_bytes(edf_bytes(frames))
    support.write_stack("m.h5", masks, "/m")
    assert means("fabio:f.edf?slice=1:", "--mask", "silx:m.h5?path=/m&slice=1") == [2, 3]


@pytest.mark.parametrize(
    "slice_, cause",
    [("2", "outside"), ("0,1:", "cuts the images"), ("::-1", "positive step"), ("0,0,0,0", "axes")],
)
def test_bad_slice(slice_, cause):
    np.save("d.npy", levels(1, 2))
    assert cause in refusal("f.npy", "--dark", f"fabio:d.npy?slice={slice_}")


def rename_over(file, content):
    file.with_name("new").write_bytes(content)
    file.with_name("new").rename(file)


def rewrite(file, content):
    before = file.stat().st_mtime_ns
    file.write_bytes(content)
    os.utime(file, ns=(before + 10**9,) * 2)  # or the clock may not have ticked


def probe_around(change, file):
    """The probe reads the headers and the first frame, and waits at a pipe for `change`."""
    os.mkfifo("pixels.0")
    command = [support.PROGRAM.parent / "image_probe", "frames", file, "pixels"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        with open("pixels.0", "rb") as pipe:  # a frame is more than it holds
            change()
            pipe.read()
        return process.communicate(timeout=60)[0]


BIG = np.random.default_rng(0).integers(0, 99, (3, 300, 300)).astype("<u2")


@pytest.mark.parametrize("replace", [rename_over, rewrite])
@pytest.mark.parametrize("write", [edf_bytes, tiff_bytes, npy_bytes])
def test_file_that_is_replaced_costs_its_later_frames(tmp_path, write, replace):
    file = tmp_path / "input"
    file.write_bytes(write(BIG[:2]))
    said = probe_around(lambda: replace(file, write(BIG[::-1])), file)
    assert "error.1\tthe file was replaced" in said


def test_file_may_grow(tmp_path):
    file = tmp_path / "input"
    file.write_bytes(edf_bytes(BIG[:2]))

    def append():
        with file.open("ab") as out:
            out.write(edf_bytes(BIG[2:]))

    assert "error" not in probe_around(append, file)
    np.testing.assert_array_equal(np.fromfile("pixels.1", "u2"), BIG[1].ravel())
