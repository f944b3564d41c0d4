"""Folders, patterns and long lists of files."""

import shutil

import h5py
import numpy as np
import pytest

from image_writers import cbf_bytes, edf_bytes, npy_bytes, tiff_bytes
from source_support import (
    DETECTOR,
    frames_of,
    probe,
    refusal,
    source_in,
    write_data_files,
    write_fields,
    write_master,
    write_virtual,
)
from support import write_poni, write_stack

WRITERS = {"cbf": cbf_bytes, "edf": edf_bytes, "npy": npy_bytes, "tif": tiff_bytes}


def test_arguments_keep_their_order_and_files_are_in_natural_order(tmp_path):
    frames = frames_of(3)
    names = ["a_9.h5", "a_010.h5", "a_11.h5"]
    paths = [write_stack(tmp_path / name, frames[n : n + 1]) for n, name in enumerate(names)]
    probe(tmp_path).expect(frames)
    probe(f"{tmp_path}/a_*.h5::/entry/data/data").expect(frames)
    probe(paths[2], paths[0], paths[2]).expect(frames[[2, 0, 2]])


def test_a_masters_data_files_count_once(tmp_path):
    frames = frames_of(6)
    files = write_data_files(tmp_path, frames, 2)
    write_fields(tmp_path / "scan_meta.h5", "/", mask=np.eye(12, 20), image=np.ones((12, 20)))
    master = write_master(tmp_path, 3, 6, pixel_mask=h5py.ExternalLink("scan_meta.h5", "mask"))
    shutil.copy(master, tmp_path / "scan.nxs")
    files[1].write_bytes(b"")
    for inputs in ([tmp_path], [tmp_path / "scan*"], sorted(tmp_path.iterdir())):
        assert probe(*inputs).expect(frames, damaged=[2, 3]).mask.sum() == 12


def test_two_views_of_one_data_file_both_count(tmp_path):
    frames = frames_of(4)
    source = source_in(write_stack(tmp_path / "data.h5", frames), frames.shape)
    for first in (0, 2):
        write_virtual(
            tmp_path / f"grid_{first}.nxs", (2, 12, 20), [(np.s_[:], source[first : first + 2])]
        )
    probe(tmp_path).expect(frames)


@pytest.mark.parametrize("kind", ["h5", "tif"])
def test_other_files_in_a_folder_are_left_out(tmp_path, kind):
    frames = frames_of(3)
    for number in range(3):
        if kind == "h5":
            write_stack(tmp_path / f"flatiron_{number}.h5", frames[number])
        else:
            (tmp_path / f"flatiron_{number}.tif").write_bytes(tiff_bytes(frames[number, None]))
    write_poni(tmp_path / "geometry.poni")
    write_fields(tmp_path / "result.h5", "/entry", definition="NXazint1d", data=np.ones((3, 100)))
    (tmp_path / "result.xy").write_text("1 2\n3 4\n")
    (tmp_path / "dark.tif").write_bytes(tiff_bytes(frames[:1]))
    (tmp_path / "preview.npy").write_bytes(npy_bytes(frames[0]))
    (tmp_path / "subfolder").mkdir()
    notices = probe(tmp_path).expect(frames).notices
    for name in ("geometry.poni", "result.h5", "result.xy", "dark.tif", "preview.npy"):
        assert f"left out: {tmp_path / name}" in notices
    assert "integrated patterns" in refusal(tmp_path / "result.h5")


def test_bad_inputs_are_refused(tmp_path):
    good = write_stack(tmp_path / "good.h5", frames_of(2))
    (tmp_path / "junk.h5").write_text("not a file of frames")
    (tmp_path / "cut.h5").write_bytes(good.read_bytes()[:100])
    (tmp_path / "empty").mkdir()
    other = write_stack(tmp_path / "other.h5", frames_of(2, (20, 12)))
    assert "absent.h5 does not exist" in refusal(good, tmp_path / "absent.h5")
    assert "no file matches" in refusal(tmp_path / "*.tif")
    assert "holds no files" in refusal(tmp_path / "empty")
    assert "junk.h5" in refusal(tmp_path / "junk.h5")
    assert "cut.h5: " in refusal(tmp_path / "cut.h5")
    assert "has no /dta" in refusal(good, f"{other}::/dta")
    assert "20 x 12" in refusal(good, other) and "12 x 20" in refusal(good, other)
    assert "holds no frames" in refusal(
        write_stack(tmp_path / "none.h5", frames_of(0), compression=None)
    )


def test_an_unreadable_member_of_a_series_keeps_its_rows(tmp_path):
    frames = frames_of(8)
    files = write_data_files(tmp_path, frames, 2)
    files[0].write_bytes(b"")
    files[2].unlink()
    files[2].symlink_to("nowhere")
    found = probe(tmp_path).expect(frames, damaged=[0, 1], missing=[4, 5])
    assert "taken to hold 2 frames" in found.notices


@pytest.mark.parametrize("through", ["folder", "master", "virtual"])
def test_2000_one_frame_files_with_256_descriptors(tmp_path_factory, one_frame_files, through):
    folder, files, frames = one_frame_files
    elsewhere = tmp_path_factory.mktemp(through)
    if through == "master":
        folder = write_master(elsewhere, 2000, 2000)
    elif through == "virtual":
        mappings = [(np.s_[n], source_in(file, (1, 12, 20))) for n, file in enumerate(files)]
        folder = write_virtual(elsewhere / "v.h5", frames.shape, mappings)
    prefixes = {f"HDF5_{kind}_PREFIX": str(files[0].parent) for kind in ("EXT", "VDS")}
    probe(folder, open_files=256, threads=64, env=prefixes).expect(frames)


@pytest.fixture(scope="module")
def one_frame_files(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("files"), frames_of(2000)
    return folder, write_data_files(folder, frames, 1, numbered=False), frames


@pytest.mark.parametrize("kind", WRITERS)
def test_long_series_of_images(tmp_path, kind):
    frames = frames_of(603, (48, 64), "int32")
    stacks = np.split(frames, [*range(1, 300), *range(302, 603)])  # one file holds three frames
    for number, stack in enumerate(stacks):
        (tmp_path / f"image_{number}.{kind}").write_bytes(WRITERS[kind](stack))
    (tmp_path / f"image_5.{kind}").write_bytes(WRITERS[kind](frames[5:6].transpose(0, 2, 1)))
    (tmp_path / f"image_7.{kind}").write_bytes(b"")
    found = probe(tmp_path, open_files=64, threads=16).expect(frames, damaged=[5, 7])
    assert "64 x 48" in found.frames[5].cause
    assert found.notices.count("off the fast path") == 1


def test_header_values_are_counters_and_monitors(tmp_path):
    frames = frames_of(3)
    for number in range(3):
        entries = {"counter_mne": "i0 i1", "counter_pos": f"{number} 7"}
        (tmp_path / f"{number}.edf").write_bytes(edf_bytes(frames[number, None], **entries))
    values = probe(tmp_path, monitor="i0").values
    assert (values["monitor"].tolist(), values["i1"].tolist()) == ([0, 1, 2], [7, 7, 7])


def test_lambda_modules_are_matched_by_frame_number(tmp_path):
    modules = frames_of(12, dtype="int16").reshape(2, 6, 12, 20)
    parts = {(1, 0): [0, 1, 2], (1, 1): [3, 4, 5], (2, 0): [0, 2], (2, 1): [3, 4, 5]}
    for (module, part), numbers in parts.items():
        path = tmp_path / f"run_m{module:02}_part{part:05}.nxs"
        write_stack(path, modules[module - 1, numbers], DETECTOR + "/data")
        shift = {"translation/distance": np.array([-2.0, 15, 0]) * (module - 1)}
        write_fields(
            path, DETECTOR, description="Lambda", sequence_number=np.add(numbers, 1), **shift
        )
    expected = np.zeros((6, 27, 22))
    expected[:, :12, 2:], expected[:, 15:, :20] = modules
    found = probe(tmp_path).expect(expected, missing=[1])
    np.testing.assert_array_equal(found.mask, expected[0] == 0)
    probe(tmp_path / "run_m01_*").expect(modules[0])
    (tmp_path / "run_m02_part00001.nxs").write_bytes(b"")
    assert "run_m02_part00001.nxs: the file is empty" in refusal(tmp_path)
