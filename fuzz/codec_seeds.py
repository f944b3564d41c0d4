"""Chunks as the real HDF5 filters write them."""

import io
from typing import Any

import h5py
import hdf5plugin
import numpy as np


def chunk(dtype: str, **storage: Any) -> bytes:
    pixels = np.random.default_rng(0).poisson(0.5, 301).astype(dtype)
    with h5py.File(io.BytesIO(), "w") as file:
        data = file.create_dataset("data", data=pixels, chunks=pixels.shape, **storage)
        return bytes(data.id.read_direct_chunk((0,))[1])


def codec_seeds() -> dict[str, list[bytes]]:
    filters: list[tuple[int, int, Any]] = [
        (0, 0, {"compression": "gzip"}),
        (1, 0, {"shuffle": True}),
        (2, 0, {"fletcher32": True}),
        (3, 0, {"compression": "lzf"}),
        (4, 0, hdf5plugin.Blosc()),
        (5, 0, hdf5plugin.LZ4(nbytes=256)),
        (6, 0, hdf5plugin.Bitshuffle(128, "none")),
        (6, 2, hdf5plugin.Bitshuffle(128, "lz4")),
        (6, 3, hdf5plugin.Bitshuffle(128, "zstd")),
        (7, 0, hdf5plugin.Zstd()),
    ]
    lz4 = hdf5plugin.Bitshuffle(136, "lz4")
    return {
        "filters": [bytes([n, 2, 128, codec]) + chunk("u2", **way) for n, codec, way in filters],
        "bitshuffle": [
            bytes([width - 1, 17]) + chunk(f"u{width}", **lz4) for width in (1, 2, 4, 8)
        ],
    }
