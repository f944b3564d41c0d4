"""Every way of storing frames in one HDF5 dataset gives the pixels that were written."""

import itertools
import os
import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest

from source_support import BSLZ4, DATA, chunk_info, frames_of, overwrite, probe, refusal
from support import DAMAGED, write_stack

FAST = {("bitshuffle", "file")}
DECODED = {("raw", "memory")}
CODECS = {
    "bitshuffle-LZ4": BSLZ4,
    "bitshuffle-zstd": hdf5plugin.Bitshuffle(cname="zstd"),
    "bitshuffle": hdf5plugin.Bitshuffle(cname="none", nelems=64),
    "LZ4": hdf5plugin.LZ4(nbytes=200),
    "zstd": hdf5plugin.Zstd(),
    "Blosc": hdf5plugin.Blosc(cname="lz4", shuffle=2),
    "gzip": {"compression": "gzip"},
    "shuffle + gzip + Fletcher32": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "shuffle + LZF": {"compression": "lzf", "shuffle": True},
    "none": {},
}


def create(path, frames, libver="earliest", **storage):
    with h5py.File(path, "w", libver=(libver, "v110")) as file:
        file.create_dataset(DATA, data=frames, **storage)
    return path


@pytest.mark.parametrize("seed", range(24))
def test_any_shape_type_and_block_size_stays_compressed(tmp_path, seed):
    random = np.random.default_rng(seed)
    dtype = np.dtype(["u1", "i1", "u2", "i2", "u4", "i4"][seed % 6])
    shape = [(9, 9), (256, 256), random.integers(9, 257, 2), random.integers(9, 257, 2)][seed // 6]
    limits = np.iinfo(dtype)
    frames = random.integers(limits.min, limits.max, (3, *shape), dtype, endpoint=True)
    frames[1] >>= 5
    codec = hdf5plugin.Bitshuffle(nelems=random.choice([0, 8, 136, 1024, 100_000]), cname="lz4")
    found = probe(create(tmp_path / "a.h5", frames, chunks=(1, *shape), **codec)).expect(frames)
    assert (found.routes, found.notices) == (FAST, "")


@pytest.mark.parametrize("chunks", [(1, 33, 41), (4, 33, 41), (1, 16, 16), (3, 10, 41)], ids=str)
@pytest.mark.parametrize("codec", CODECS)
def test_codecs_and_chunk_shapes(tmp_path, codec, chunks):
    frames = frames_of(7, (33, 41), "uint16")
    frames[2] = np.random.default_rng(1).integers(0, 65536, (33, 41))  # will not shrink
    found = probe(create(tmp_path / "a.h5", frames, chunks=chunks, **CODECS[codec])).expect(frames)
    whole = chunks[1:] == (33, 41)
    fast = whole and (codec == "none" or (codec == "bitshuffle-LZ4" and chunks[0] == 1))
    assert ("off the fast path" in found.notices) != fast
    assert "libhdf5" not in found.notices
    if not fast and chunks == (1, 33, 41):
        assert f"stored with {codec}\n" in found.notices


@pytest.mark.parametrize("storage", [{}, {"chunks": (1, 12, 20), **BSLZ4}], ids=["plain", "bslz4"])
@pytest.mark.parametrize(
    "dtype", [">u2", ">i4", "<f4", ">f4", "<f8", ">f8", "<i8", ">u8", "f2", "?"]
)
def test_other_types(tmp_path, dtype, storage):
    frames = (frames_of(2) - 15.0).clip(0 if "u" in dtype else None).astype(dtype)
    probe(create(tmp_path / "a.h5", frames, **storage)).expect(frames.astype("f4"))


def test_the_largest_uint64_stays_invalid(tmp_path):
    frames = frames_of(1, dtype="uint64")
    frames[0, 3, 4] = 2**64 - 1
    probe(create(tmp_path / "a.h5", frames)).expect(np.where(frames > 1000, np.nan, frames))


@pytest.mark.parametrize("libver", ["earliest", "v110"])
@pytest.mark.parametrize(
    "maxshape", [None, (None, 4, 6), (1200, None, 6), (None, None, None)], ids=str
)
def test_every_kind_of_chunk_index(tmp_path, libver, maxshape):
    frames = frames_of(1200, (4, 6))
    path = create(tmp_path / "a.h5", frames, libver, chunks=(1, 4, 6), maxshape=maxshape, **BSLZ4)
    assert probe(path).expect(frames).routes == FAST


def test_100_000_tiny_frames(tmp_path):
    """libhdf5's own look-up by coordinate is quadratic in this kind of index."""
    frames = np.arange(400_000, dtype="u4").reshape(-1, 2, 2)
    with h5py.File(tmp_path / "a.h5", "w", libver=("v110", "v110")) as file:
        data = file.create_dataset(
            DATA, frames.shape, "u4", chunks=(1, 2, 2), maxshape=(None, 2, 2)
        )
        for first in range(0, len(frames), 1000):
            data[first : first + 1000] = frames[first : first + 1000]
    probe(tmp_path / "a.h5").expect(frames)


@pytest.mark.parametrize("storage", [{}, {"chunks": (1, 12, 20), **BSLZ4}], ids=["plain", "bslz4"])
@pytest.mark.parametrize("added_later", [False, True])
def test_user_block(tmp_path, storage, added_later):
    frames, path = frames_of(40), tmp_path / "a.h5"
    with h5py.File(path, "w", userblock_size=0 if added_later else 1024) as file:
        file.create_dataset(DATA, data=frames, **storage)
    if added_later:
        path.write_bytes(bytes(1024) + path.read_bytes())
    probe(path).expect(frames)


def test_a_chunk_stored_raw(tmp_path):
    frames = frames_of(3)
    with h5py.File(write_stack(tmp_path / "a.h5", frames), "a") as file:
        file[DATA].id.write_direct_chunk((1, 0, 0), frames[1].tobytes(), filter_mask=1)
    assert probe(tmp_path / "a.h5").expect(frames).frames[1].route == ("raw", "file")


def test_fletcher32_after_the_compressor_is_checked(tmp_path):
    frames = frames_of(3, (13, 21))
    path = write_stack(tmp_path / "a.h5", frames, chunks=(1, 13, 21), fletcher32=True, **BSLZ4)
    chunk = chunk_info(path, 1)
    overwrite(path, chunk.byte_offset + chunk.size - 6, b"\x77")  # a leftover pixel
    found = probe(path).expect(frames, damaged=[1])
    assert found.routes == {("bitshuffle", "memory")}
    assert "checksum" in found.frames[1].cause


@pytest.mark.parametrize("libver", ["earliest", "v110"])
@pytest.mark.parametrize(
    "storage", [BSLZ4, {}, {"scaleoffset": 0}], ids=["bslz4", "plain", "library"]
)
def test_unwritten_chunks_are_missing(tmp_path, storage, libver):
    frames = frames_of(4)
    with h5py.File(tmp_path / "a.h5", "w", libver=(libver, "v110")) as file:
        for name, chunks in {
            "whole": (1, 12, 20),
            "tiles": (1, 6, 20),
            "none": (1, 12, 20),
        }.items():
            file.create_dataset(name, frames.shape, "u4", chunks=chunks, **storage)
        file["whole"][::2] = file["tiles"][::2] = frames[::2]
        file["tiles"][1, :6] = frames[1, :6]
    for name in ("whole", "tiles"):
        found = probe(f"{tmp_path}/a.h5::/{name}").expect(frames, missing=[1, 3])
        assert "never written" in found.frames[1].cause
    assert probe(f"{tmp_path}/a.h5::/none").status == [1] * 4


def test_an_unwritten_contiguous_dataset_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset(DATA, (3, 12, 20), "u4")
    assert "never written" in refusal(tmp_path / "a.h5")


@pytest.mark.parametrize("codec", [name for name in CODECS if name not in ("none", "bitshuffle")])
def test_a_damaged_chunk_costs_its_own_frame(tmp_path, codec):
    frames = frames_of(3, (33, 41))
    path = create(tmp_path / "a.h5", frames, chunks=(1, 33, 41), **CODECS[codec])
    overwrite(path, chunk_info(path, 1).byte_offset, b"\xff" * 20)
    probe(path).expect(frames, damaged=[1])


@pytest.mark.parametrize("field, value", [("size", 2**31), ("size", 20), ("offset", 2**40)])
def test_a_damaged_index_entry_costs_its_own_frame(tmp_path, field, value):
    frames = frames_of(3)
    path = write_stack(tmp_path / "a.h5", frames)
    # In a version 1 B-tree: the size, the filter mask, four coordinates and the offset.
    entry = path.read_bytes().index(chunk_info(path, 1).byte_offset.to_bytes(8, "little"))
    place, width = (entry - 40, 4) if field == "size" else (entry, 8)
    overwrite(path, place, value.to_bytes(width, "little"))
    probe(path).expect(frames, damaged=[1])


@pytest.mark.parametrize(
    "storage", [BSLZ4, {"compression": "gzip"}, {}], ids=["bslz4", "gzip", "plain"]
)
def test_a_file_cut_within_its_index(tmp_path, storage):
    path = write_stack(tmp_path / "a.h5", frames_of(200, (33, 41)), chunks=(1, 33, 41), **storage)
    os.truncate(path, chunk_info(path, 30).byte_offset + 9)
    lost = probe(path).frames[30:]
    assert {(frame.status, "truncated" in frame.cause) for frame in lost} == {(DAMAGED, True)}


def test_a_truncated_file_with_its_index_intact(tmp_path):
    frames = frames_of(40)
    path = write_stack(tmp_path / "a.h5", frames)
    os.truncate(path, chunk_info(path, 30).byte_offset + 9)
    probe(path).expect(frames, damaged=range(30, 40))


def test_what_only_libhdf5_decodes_still_works(tmp_path):
    frames = frames_of(3)
    compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    compact.set_layout(h5py.h5d.COMPACT)
    ways = {
        "filter 6": {"chunks": (1, 12, 20), "scaleoffset": 0, **BSLZ4},
        "compact": {"dcpl": compact},
    }
    for reason, storage in ways.items():
        found = probe(create(tmp_path / "a.h5", frames, **storage)).expect(frames)
        assert reason in found.notices and "libhdf5 decodes it" in found.notices
        assert found.routes == DECODED


def test_an_unknown_filter_is_named_by_number(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset(
            DATA, (1, 8, 8), "u2", chunks=(1, 8, 8), compression=32123, allow_unknown_filter=True
        ).id.write_direct_chunk((0, 0, 0), b"unknown")
    assert "filter 32123" in refusal(tmp_path / "a.h5")


def test_scan_axes_are_flattened(tmp_path):
    frames = frames_of(3 * 11)
    for chunks in [(1, 1, 12, 20), (2, 4, 5, 20)]:
        path = create(tmp_path / "a.h5", frames.reshape(3, 11, 12, 20), chunks=chunks, **BSLZ4)
        probe(path).expect(frames)
    probe(create(tmp_path / "a.h5", frames[0])).expect(frames[:1])


WRITER = """
import sys, h5py
with h5py.File(sys.argv[1], "a", libver=("v110", "v110")) as file:
    file["note"] = 1
    file.flush()
    print(flush=True)
    sys.stdin.read()
    file["later"] = 2
"""


@pytest.mark.parametrize("libver", ["earliest", "v110"])
def test_a_writer_holds_the_file(tmp_path, libver):
    frames = frames_of(50)
    path = create(tmp_path / "a.h5", frames, libver, chunks=(1, 12, 20), **BSLZ4)
    locking = {"HDF5_USE_FILE_LOCKING": "TRUE"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | locking}
    with subprocess.Popen([sys.executable, "-c", WRITER, path], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(OSError):
            h5py.File(path, locking=True)
        probe(path, env=locking).expect(frames)
    assert writer.returncode == 0


@pytest.mark.parametrize(
    "shape, words",
    [((1, 2**15, 2**14), "the limit is"), ((2**40, 4, 4), "more frames than the limit")],
)
def test_limits(tmp_path, shape, words):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset(DATA, shape, "u1", chunks=(1, 4, 4))
    assert words in refusal(tmp_path / "a.h5")


def test_masks_and_images_come_through_any_codec(tmp_path):
    image = np.zeros((12, 20))
    image[0, :4] = 1e-60, -1, np.nan, 2**31
    for number, (codec, shape) in enumerate(itertools.product(CODECS, [(12, 20), (1, 12, 20)])):
        path = tmp_path / f"{number}.h5"
        write_stack(path, image.reshape(shape), "mask", chunks=shape, **CODECS[codec])
        np.testing.assert_array_equal(probe(path, as_="mask").mask, image != 0)
    np.testing.assert_array_equal(probe(f"{path}::mask", as_="image").image, image.astype("f4"))
    assert "3 frames, where one image" in refusal(
        write_stack(tmp_path / "a.h5", frames_of(3)), as_="image"
    )
