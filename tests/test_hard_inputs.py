"""Inputs that other tools get wrong, through the whole program.

The right rows are those of the same frames in a NumPy file, which shares no reader with HDF5.
"""

import json
import os
import resource
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import source_support as make
import support
from source_support import BSLZ4, DATA, DETECTOR, frames_of
from support import MISSING, write_poni, write_stack

SHAPE = (12, 20)


@dataclass
class Bench:
    folder: Path

    def run(self, *arguments, shape=SHAPE, **expected):
        """Returns what the run says, even with --quiet."""
        poni = write_poni(self.folder / "a.poni", shape)
        flags = ["--poni", poni, "--bins", 8, "-o", self.folder / "out.h5", "--overwrite", "-q"]
        return support.run("integrate", *arguments, flags, **expected).stderr

    def rows(self):
        return support.read_result(self.folder / "out.h5")

    def expect(self, frames, *arguments, missing=(), mask=None, **popen):
        np.save(self.folder / "plain.npy", frames)
        np.save(self.folder / "mask.npy", np.zeros(frames.shape[1:]) if mask is None else mask)
        shape = frames.shape[1:]
        self.run(self.folder / "plain.npy", "--mask", self.folder / "mask.npy", shape=shape)
        wanted = self.rows().intensity
        assert np.isfinite(wanted).any(axis=1).all()
        wanted[list(missing)] = np.nan
        said = self.run(*arguments, shape=shape, status=3 if missing else 0, **popen)
        assert_allclose(self.rows().intensity, wanted, rtol=1e-5)
        assert_array_equal(self.rows().status, MISSING * np.isin(range(len(frames)), missing))
        return said


@pytest.fixture
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"))


@pytest.mark.parametrize("is_virtual", [False, True])
def test_a_deleted_data_file(bench, tmp_path, is_virtual):
    frames = frames_of(6)
    files = make.write_data_files(tmp_path, frames, 2)
    mappings = [
        (np.s_[2 * n : 2 * n + 2], make.source_in(file, (2, *SHAPE)))
        for n, file in enumerate(files)
    ]
    if is_virtual:
        master = make.write_virtual(tmp_path / "v.h5", frames.shape, mappings)
    else:
        size = {"x_pixels_in_detector": 20, "y_pixels_in_detector": 12}
        master = make.write_master(tmp_path, 3, 6)
        make.write_fields(master, DETECTOR + "/detectorSpecific", **size)
    files[1].unlink()
    assert files[1].name in bench.expect(frames, master, missing=[2, 3])
    files[0].unlink()
    files[2].unlink()
    said = bench.run(master, status=2).splitlines()
    assert "no frame of" in said[0]
    assert all(file.name in line for file, line in zip(files, said[1:], strict=True))


@pytest.mark.parametrize("promised", [6, 20])
def test_an_aborted_series(bench, tmp_path, promised):
    frames = frames_of(promised)
    make.write_data_files(tmp_path, frames[:6], 2)
    master = make.write_master(tmp_path, 10, promised)
    assert "aborted" in bench.expect(frames, master, missing=range(6, promised))


def test_chunks_that_are_unwritten_or_raw(bench, tmp_path):
    frames = frames_of(3)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset(DATA, frames.shape, "u4", chunks=(1, *SHAPE), **BSLZ4)
        data[0] = frames[0]
        data.id.write_direct_chunk((2, 0, 0), frames[2].tobytes(), filter_mask=1)
    assert "never written" in bench.expect(frames, tmp_path / "a.h5", missing=[1])


@pytest.mark.parametrize(
    "user_block, storage", [(1024, {}), (0, {"fletcher32": True}), (0, {"dtype": ">u4"})], ids=str
)
def test_unusual_storage(bench, tmp_path, user_block, storage):
    frames = frames_of(3)
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=user_block) as file:
        file.create_dataset(DATA, data=frames, chunks=(1, *SHAPE), **BSLZ4, **storage)
    bench.expect(frames, tmp_path / "a.h5")


@pytest.mark.parametrize(
    "side, dtype, block", [(9, "u1", 0), (37, "u2", 64), (130, "i4", 1000), (256, "u4", 0)]
)
def test_frame_and_block_sizes(bench, tmp_path, engine, side, dtype, block):
    frames = frames_of(3, (side, side), dtype)
    storage = hdf5plugin.Bitshuffle(block, cname="lz4")
    stack = write_stack(tmp_path / "a.h5", frames, chunks=(1, side, side), **storage)
    bench.expect(frames, stack, engine)


def test_2000_files_with_256_descriptors(bench, tmp_path):
    frames = frames_of(2000)
    make.write_data_files(tmp_path, frames, 1, numbered=False)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))}
    bench.expect(frames, tmp_path, "--device", "cpu", "--threads", 32, **limit)


def test_100_000_tiny_frames(bench, tmp_path):
    frames = frames_of(100_000, (3, 3))
    with h5py.File(tmp_path / "a.h5", "w", libver=("v110", "v110")) as file:
        layout = {"chunks": (1, 3, 3), "maxshape": (None, 3, 3)}
        data = file.create_dataset(DATA, frames.shape, "u4", **layout)
        for first in range(0, len(frames), 1000):
            data[first : first + 1000] = frames[first : first + 1000]
    bench.expect(frames, tmp_path / "a.h5")


def test_hot_pixels_in_the_masters_mask(bench, tmp_path):
    frames, flags = frames_of(2), np.zeros(SHAPE, "u4")
    frames[:, 3, 4] = frames[:, 7, 9] = 50_000
    flags[3, 4], flags[7, 9] = 8, 2**31
    make.write_data_files(tmp_path, frames, 2)
    master = make.write_master(tmp_path, 1, 2, pixel_mask=flags)
    bench.expect(frames, master, mask=flags == 8)
    bench.expect(frames, master, "--no-file-mask")


def test_channels_and_single_images(bench, tmp_path):
    frames = frames_of(6).reshape(3, 2, *SHAPE)
    stack = write_stack(tmp_path / "a.h5", frames)
    assert "--channel" in bench.run(stack, status=2)
    bench.expect(frames[:, 1], stack, "--channel", 1)
    bench.expect(frames[0, :1], write_stack(tmp_path / "b.h5", frames[0, 0]))


def test_gaps_between_modules(bench, tmp_path):
    frames, gaps = frames_of(2), np.ones(SHAPE, bool)
    mappings = []
    for name, columns in {"left.h5": np.s_[:8], "right.h5": np.s_[12:]}.items():
        module = write_stack(tmp_path / name, frames[..., columns])
        mappings.append((np.s_[:, :, columns], make.source_in(module, (2, 12, 8))))
        gaps[:, columns] = False
    bench.expect(frames, make.write_virtual(tmp_path / "v.h5", frames.shape, mappings), mask=gaps)


def test_the_geometry_of_a_similar_detector(ringsum, tmp_path):
    stack = write_stack(tmp_path / "a.h5", np.zeros((1, 2162, 2068), "u1"))
    poni = write_poni(tmp_path / "a.poni", Detector="Eiger4M", Detector_config=json.dumps({}))
    said = ringsum("integrate", stack, "--poni", poni, "-o", tmp_path / "out.h5", status=2).stderr
    assert "2162 x 2068" in said and "2167 x 2070" in said
    assert not (tmp_path / "out.h5").exists()


REOPENER = """
import select, sys, h5py
while not select.select([sys.stdin], [], [], 0)[0]:
    with h5py.File(sys.argv[1], "r+", locking=True):
        print(flush=True)
        select.select([sys.stdin], [], [], 0.005)
"""


def test_a_writer_keeps_reopening_the_file(bench, tmp_path):
    frames = frames_of(2000)
    stack = write_stack(tmp_path / "a.h5", frames)
    locking = support.environment() | {"HDF5_USE_FILE_LOCKING": "TRUE"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | locking}
    with subprocess.Popen([sys.executable, "-c", REOPENER, stack], **pipes) as writer:
        writer.stdout.readline()
        bench.expect(frames, stack, env=locking)
        writer.communicate()
    assert writer.returncode == 0


def test_an_unknown_filter(bench, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        storage = {"compression": 32123, "allow_unknown_filter": True}
        data = file.create_dataset(DATA, (1, *SHAPE), "u2", chunks=(1, *SHAPE), **storage)
        data.id.write_direct_chunk((0, 0, 0), b"unknown")
    assert "filter 32123" in bench.run(tmp_path / "a.h5", status=2)


def test_frames_left_out_of_a_folder_are_a_warning(bench, tmp_path):
    for name in ("plate.h5", "dark.h5"):
        write_stack(tmp_path / name, frames_of(1))
    for letter in "abcdef":
        (tmp_path / f"{letter}.log").write_text("notes")
    (said,) = bench.run(tmp_path).splitlines()
    assert "warning: left out" in said and "dark.h5" in said


def test_a_later_file_with_more_scans_is_not_taken_in_part(bench, tmp_path):
    first, second = tmp_path / "sample_1.h5", tmp_path / "sample_2.h5"
    write_stack(first, frames_of(2), "/1.1/measurement/eiger")
    make.write_fields(first, "/2.1/measurement", diode=[1.0, 2.0])
    for scan in ("1.1", "2.1"):
        write_stack(second, frames_of(2), f"/{scan}/measurement/eiger")
    heading, *choices = bench.run(first, second, status=2).splitlines()
    assert "several sets of images" in heading
    assert [line.split()[0] for line in choices] == [
        f"{second}::/{scan}/measurement/eiger" for scan in ("1.1", "2.1")
    ]
