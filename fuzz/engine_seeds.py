"""Seeds for the engines' decoders: chunks that the real filter wrote, and their LZ4 blocks."""

import io

import h5py
import hdf5plugin
import numpy as np


def chunk(frame: np.ndarray, block_pixels: int) -> bytes:
    with h5py.File(io.BytesIO(), "w") as file:
        storage = hdf5plugin.Bitshuffle(nelems=block_pixels, cname="lz4")
        dataset = file.create_dataset("frame", data=frame, chunks=frame.shape, **storage)
        file.flush()
        return bytes(dataset.id.read_direct_chunk((0, 0))[1])


def engine_seeds() -> dict[str, list[bytes]]:
    random = np.random.default_rng(0)
    chunks, blocks = [], []
    for mean in (0.01, 0.5, 30):
        counts = random.poisson(mean, (47, 51))
        counts[20, 5:40] = -1
        for number, dtype in enumerate(("u1", "u2", "u4")):
            chunks += [bytes([number]) + chunk(counts.astype(dtype), size) for size in (0, 256)]
        for plane_bits in range(9):
            stored = chunk(counts.astype("u4"), 8 << plane_bits)
            blocks.append(bytes([plane_bits]) + stored[16 : 16 + int.from_bytes(stored[12:16])])
    return {"engine_chunk": chunks, "engine_lz4": blocks, "engine_gpu_lz4": blocks}
