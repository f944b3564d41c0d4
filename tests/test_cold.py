"""Files that are not in the page cache are read ahead, which must change no result."""

import os
import resource

import h5py
import numpy as np
import pytest

import support

FRAMES = support.random_frames(96)


def chunked(folder):
    return support.write_stack(folder / "a.h5", FRAMES)


def contiguous(folder):
    return support.write_stack(folder / "a.h5", FRAMES, chunks=None)


def tiled_and_deep(folder):
    return support.write_stack(folder / "a.h5", FRAMES, chunks=(5, 20, 64), compression="gzip")


def virtual(folder):
    layout = h5py.VirtualLayout(FRAMES.shape, FRAMES.dtype)
    for third in range(3):
        part = support.write_stack(folder / f"part{third}.h5", FRAMES[third::3])
        layout[third::3] = h5py.VirtualSource(part, "/entry/data/data", FRAMES[::3].shape)
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_virtual_dataset("/entry/data/data", layout)
    return folder / "a.h5"


def master(folder):
    with h5py.File(folder / "a_master.h5", "w") as file:
        for number, frames in enumerate(np.split(FRAMES, 4), 1):
            part = support.write_stack(folder / f"a_data_{number:06}.h5", frames)
            file[f"entry/data/data_{number:06}"] = h5py.ExternalLink(part.name, "/entry/data/data")
    return folder / "a_master.h5"


def image_series(folder):
    for number, frame in enumerate(FRAMES):
        np.save(folder / f"frame{number}.npy", frame)
    return folder


def drop_from_cache(folder):
    for file in folder.iterdir():
        with file.open("rb") as stream:
            os.fdatasync(stream)
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def blocks_read_by_children():
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "frames").mkdir()
    return tmp_path / "frames"


def cold_and_warm(folder, *arguments, status=0):
    poni = support.write_poni(folder.parent / "geometry.poni")
    arguments = (folder.parent / "out.h5", *arguments, "--poni", poni, "--device", "cpu")
    drop_from_cache(folder)
    before = blocks_read_by_children()
    cold = support.integrate(*arguments, status=status)
    if blocks_read_by_children() == before:
        pytest.skip("files in the temporary folder stay in memory")
    return cold, support.integrate(*arguments, status=status)


@pytest.mark.parametrize(
    "write", [chunked, contiguous, tiled_and_deep, virtual, master, image_series]
)
def test_cold_files_give_the_same_bits(folder, write):
    cold, warm = cold_and_warm(folder, write(folder), "--frames", "1::2", "--sum", 3)
    assert cold.intensity.shape == (16, 1000)
    np.testing.assert_array_equal(cold.intensity, warm.intensity)


def test_a_file_that_cannot_be_read_ahead_is_flagged_by_its_worker(folder):
    image_series(folder)
    (folder / "frame70.npy").write_bytes((folder / "frame70.npy").read_bytes()[:500])
    cold, _ = cold_and_warm(folder, folder, status=3)
    assert list(np.flatnonzero(cold.status)) == [70]
