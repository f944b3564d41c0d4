"""The system's codec libraries, which ringsum links, timed alone on one frame's stored bytes."""

import ctypes
import ctypes.util
import struct
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

Pointer, Size = ctypes.c_void_p, ctypes.c_size_t
# decode(stored bytes, output) returns the number of bytes it produced.
Decode = Callable[[bytes, np.ndarray], int]


def function(library: str, name: str, result: type, *arguments: type) -> Callable:
    path = ctypes.util.find_library(library)
    if path is None:
        raise FileNotFoundError(f"lib{library} is not installed")
    found = getattr(ctypes.CDLL(path), name)
    found.restype, found.argtypes = result, arguments
    return found


def deflate(wrapper: str = "zlib") -> Decode:
    state = function("deflate", "libdeflate_alloc_decompressor", Pointer)()
    name = f"libdeflate_{wrapper}_decompress"
    call = function("deflate", name, ctypes.c_int, Pointer, Pointer, Size, Pointer, Size, Pointer)

    def decode(stored: bytes, out: np.ndarray) -> int:
        size = Size()
        call(state, stored, len(stored), out.ctypes.data, out.nbytes, ctypes.byref(size))
        return size.value

    return decode


def zstd() -> Decode:
    """Also for many blocks, one after another."""
    state = function("zstd", "ZSTD_createDCtx", Pointer)()
    call = function("zstd", "ZSTD_decompressDCtx", Size, Pointer, Pointer, Size, Pointer, Size)
    return lambda stored, out: call(state, out.ctypes.data, out.nbytes, stored, len(stored))


def without_framing(chunk: bytes) -> bytes:
    """The blocks of a bitshuffle or LZ4 chunk, less header, lengths and leftover pixels."""
    total, block = struct.unpack_from(">QI", chunk)
    pieces, at = [], 12
    for _ in range(-(-total // block)):
        (size,) = struct.unpack_from(">I", chunk, at)
        pieces.append(memoryview(chunk)[at + 4 : at + 4 + size])
        at += 4 + size
    return b"".join(pieces)


def lz4() -> Decode:
    """For a chunk of one block."""
    count = ctypes.c_int
    call = function("lz4", "LZ4_decompress_safe", count, Pointer, Pointer, count, count)
    return lambda stored, out: call(stored, out.ctypes.data, len(stored), out.nbytes)


def blosc() -> Decode:
    count = ctypes.c_int
    call = function("blosc", "blosc_decompress_ctx", count, Pointer, Pointer, Size, count)
    return lambda stored, out: call(stored, out.ctypes.data, out.nbytes, 1)


def best_rate(decode_frame: Callable[[], int], frame_bytes: int) -> float:
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        produced = decode_frame()
        seconds.append(time.perf_counter() - start)
        if not frame_bytes - 32 <= produced <= 2 * frame_bytes:
            raise RuntimeError(f"the library gave {produced} bytes for a frame of {frame_bytes}")
    return 1 / min(seconds)


def chunk_rate(library: Callable[[], Decode], framed: bool, file: Path, frame_bytes: int) -> float:
    with h5py.File(file) as opened:
        _, stored = opened["data"].id.read_direct_chunk((0, 0, 0))
    stored = without_framing(stored) if framed else stored
    decode, out = library(), np.empty(frame_bytes, "u1")
    return best_rate(lambda: decode(stored, out), frame_bytes)


def gzip_rate(file: Path, frame_bytes: int) -> float:
    decode, stored, out = deflate("gzip"), file.read_bytes(), np.empty(2 * frame_bytes, "u1")
    return best_rate(lambda: decode(stored, out), frame_bytes)


def tiff_rate(file: Path, frame_bytes: int) -> float:
    signed, count = ctypes.c_ssize_t, ctypes.c_uint32
    tiff = function("tiff", "TIFFOpen", Pointer, Pointer, Pointer)(bytes(file), b"r")
    strips = range(function("tiff", "TIFFNumberOfStrips", count, Pointer)(tiff))
    read = function("tiff", "TIFFReadEncodedStrip", signed, Pointer, count, Pointer, signed)
    out = np.empty(frame_bytes, "u1")
    rate = best_rate(lambda: sum(read(tiff, i, out.ctypes.data, -1) for i in strips), frame_bytes)
    function("tiff", "TIFFClose", Pointer, Pointer)(tiff)
    return rate
