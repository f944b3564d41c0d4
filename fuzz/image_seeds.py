"""Small valid image and mask files."""

import bz2
import gzip
import zlib

import numpy as np

from image_writers import (
    PCK_DIALECTS,
    adept_bytes,
    bruker_bytes,
    byte_offset,
    cbf_bytes,
    edf_bytes,
    fit2d_bytes,
    ge_edf_bytes,
    mar345_bytes,
    npy_bytes,
    smv_bytes,
    spe_bytes,
    tiff_bytes,
)


def image_seeds() -> dict[str, list[bytes]]:
    counts = np.random.default_rng(0).poisson(3, (2, 5, 9)) ** 5
    stacks = [counts.astype(dtype) for dtype in ("u1", ">u2", "<i4", ">i8")]
    floats = [counts.astype(dtype) for dtype in ("<f4", ">f8")]
    dectris = "# Exposure_time 1 s\r\n# Count_cutoff 900 counts\r\n"
    general = b"{\nEDF_DataFormatVersion = 2.42 ;\nDim_3 = 1 ;\n}\n"
    seeds = {
        "cbf": [cbf_bytes(stack, text=dectris) for stack in stacks]
        + [cbf_bytes(stack, compress=False, checksum=True) for stack in floats],
        "edf": [edf_bytes(stack, motor_mne="x y", motor_pos="1 2") for stack in stacks + floats]
        + [general + edf_bytes(stacks[1], pack=zlib.compress, Compression="Z")],
        "npy": [npy_bytes(stack) for stack in [*stacks, *floats, counts > 9]]
        + [npy_bytes(np.asfortranarray(stacks[1])), npy_bytes(floats[0].astype("f2"))],
        "tiff": [tiff_bytes(stack, rows=2, text=dectris) for stack in stacks + floats]
        + [tiff_bytes(stacks[1], tile=16, deflate=True), tiff_bytes(stacks[2], rows=2, gap=2)]
        + [tiff_bytes(stacks[0][:1], text="ImageJ=1\nimages=2\n", tags={0: {258: 1}})],
        "mask": [fit2d_bytes(counts[0]), b"# mask\r\n0 1,nan\r\n1e0;0\t-1\n", b"0,5;1\n1;2,5\n"],
        "smv": [
            smv_bytes(stacks[1][0], RAXIS_COMPRESSION_RATIO=8, WAVELENGTH=1),
            smv_bytes(floats[0]),
            smv_bytes(np.ones((2, 3), "u2"), BitmapSize=8) + b"BRLE\x80\x05\x00\x01",
        ],
        "mar345": [mar345_bytes(20 * counts[0], ">", dialect) for dialect in PCK_DIALECTS],
        "ge": [adept_bytes(stacks[0]), ge_edf_bytes(stacks[1]), bytes(8200)],
        "bruker": [
            bruker_bytes(20 * counts[0], baseline=9, LINEAR="0.5 1"),
            bruker_bytes(counts[0], 86),
        ],
        "spe": [spe_bytes(stacks[2]), spe_bytes(floats[0], version=3, stamps=8)],
    }
    plain = [files[0] for files in seeds.values()]
    packed = [gzip.compress(file, mtime=0) for file in plain] + [bz2.compress(plain[1])]
    seeds["raw"] = [
        b"shape=2x3,dtype=>u2,offset=60,gap=4,slice=::2\n".ljust(124),
        b"shape=(3, 1),dtype=float64,frames=2\n".ljust(64),
    ]
    seeds["number_list"] = [b"i0\n1.5\n2e3 # low\nnan\n", b"1, 2, 3", b'"1,5"\n"2,25"\n']
    seeds["scan_numbers"] = [b"2-40,45", b"7-"]
    seeds["input_name"] = [b"///a.h5?path=/a%20b&slice=1:,...", b"a.h5::slice=-1,::2,:"]
    return seeds | {"image_file": plain + packed, "byte_offset": [b"\x5a" + byte_offset(counts)]}
