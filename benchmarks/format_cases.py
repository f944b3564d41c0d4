"""The codecs and image formats that formats.py measures: how to write each, and to read it."""

import gzip
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import fabio
import h5py
import hdf5plugin
import numpy as np
from PIL import Image

import bare_codecs as bare

Rate = Callable[[Path, int], float]


@dataclass
class Case:
    name: str
    write: Callable[[Path, np.ndarray], list[Path]]  # (empty folder, frames) to files, in order
    read: Callable[[Path], Iterator[np.ndarray]]  # as pyFAI's users do
    library: str = ""
    library_rate: Rate | None = None  # (first file, bytes in a frame) to frames/s


def write_hdf5(
    folder: Path, frames: np.ndarray, split: tuple[int, int] | None = (1, 1), **storage: Any
) -> list[Path]:
    """`split` is (frames in a chunk, chunks down a frame), or None for contiguous data."""
    if split:
        storage["chunks"] = (split[0], -(-frames.shape[1] // split[1]), frames.shape[2])
    with h5py.File(folder / "stack.h5", "w") as file:
        file.create_dataset("data", data=frames, **storage)
    return [folder / "stack.h5"]


def read_hdf5(file: Path) -> Iterator[np.ndarray]:
    with h5py.File(file) as opened:
        data = opened["data"]
        step = data.chunks[0] if data.chunks else 1  # so that no chunk is decoded twice
        for first in range(0, len(data), step):
            yield from data[first : first + step]


def read_image(file: Path) -> Iterator[np.ndarray]:
    with fabio.open(str(file)) as image:
        yield image.data


def hdf5_case(name: str, library: str = "", rate: Rate | None = None, **storage: Any) -> Case:
    return Case(f"HDF5, {name}", partial(write_hdf5, **storage), read_hdf5, library, rate)


def image_case(
    name: str,
    suffix: str,
    save: Callable[[Path, np.ndarray], object],
    library: str = "",
    rate: Rate | None = None,
) -> Case:
    def write(folder: Path, frames: np.ndarray) -> list[Path]:
        files = [folder / f"frame{index}{suffix}" for index in range(len(frames))]
        for file, frame in zip(files, frames, strict=True):
            save(file, frame.view("i4"))  # as a Pilatus writes them: gaps are -1
        return files

    return Case(name, write, read_image, library, rate)


def save_tiff(file: Path, frame: np.ndarray, compression: str = "raw") -> None:
    Image.fromarray(frame).save(file, compression=compression)


def save_cbf(file: Path, frame: np.ndarray) -> None:
    fabio.cbfimage.CbfImage(data=frame).write(str(file))


def save_edf(file: Path, frame: np.ndarray) -> None:
    fabio.edfimage.EdfImage(data=frame).write(str(file))


def save_packed_edf(file: Path, frame: np.ndarray) -> None:
    plain = file.with_suffix("")
    save_edf(plain, frame)
    file.write_bytes(gzip.compress(plain.read_bytes(), 1))
    plain.unlink()


def chunks(library: Callable[[], bare.Decode], framed: bool = False) -> Rate:
    return partial(bare.chunk_rate, library, framed)


Bitshuffle = hdf5plugin.Bitshuffle
GZIP = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
CASES = [
    hdf5_case("bitshuffle-zstd", "libzstd", chunks(bare.zstd, True), **Bitshuffle(cname="zstd")),
    hdf5_case("bitshuffle alone", **Bitshuffle(cname="none")),
    hdf5_case("LZ4", "liblz4", chunks(bare.lz4, True), **hdf5plugin.LZ4()),
    hdf5_case("gzip with shuffle", "libdeflate", chunks(bare.deflate), **GZIP),
    hdf5_case("zstd", "libzstd", chunks(bare.zstd), **hdf5plugin.Zstd()),
    hdf5_case("Blosc", "libblosc", chunks(bare.blosc), **hdf5plugin.Blosc()),
    hdf5_case("uncompressed chunks"),
    hdf5_case("contiguous", split=None),
    hdf5_case("bitshuffle-LZ4, 4 frames a chunk", split=(4, 1), **Bitshuffle()),
    hdf5_case("bitshuffle-LZ4, 4 chunks a frame", split=(1, 4), **Bitshuffle()),
    image_case("TIFF", ".tif", save_tiff),
    image_case(
        "TIFF, deflate",
        ".tif",
        partial(save_tiff, compression="tiff_adobe_deflate"),
        "libtiff",
        bare.tiff_rate,
    ),
    image_case(
        "TIFF, LZW", ".tif", partial(save_tiff, compression="tiff_lzw"), "libtiff", bare.tiff_rate
    ),
    image_case("CBF", ".cbf", save_cbf),
    image_case("EDF", ".edf", save_edf),
    image_case("EDF, gzip", ".edf.gz", save_packed_edf, "libdeflate", bare.gzip_rate),
    image_case("NumPy", ".npy", np.save),
]
