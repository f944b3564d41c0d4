"""Makes libhdf5 fail inside the program, through tests/unit/faulty_hdf5.cpp."""

import os

import pytest

import support


def faulty(fault, call, *files):
    """The environment in which `call` meets `fault` on the files of these names."""
    library = support.PROGRAM.with_name("libfaulty_hdf5.so")
    if not library.exists():
        pytest.skip("it needs a build with RINGSUM_TESTS")
    return support.environment() | {
        "LD_PRELOAD": str(library),
        "ASAN_OPTIONS": os.getenv("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        "FAULT": fault,
        "FAULTY_CALL": call,
        "FAULTY_FILES": " ".join(files),
        "RINGSUM_HDF5_SECONDS": "0.2",
    }
