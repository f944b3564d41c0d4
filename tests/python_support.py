"""The inputs that the tests of the Python package share, in the working folder."""

import h5py
import numpy as np

import ringsum
import support

FRAMES = support.random_frames(12)
BINS = 20


def write_inputs():
    """Returns an integrator for them."""
    support.write_poni("g.poni")
    support.write_stack("scan.h5", FRAMES)
    return ringsum.Integrator("g.poni", bins=BINS, errors="poisson")


def command_line(*flags, status=0):
    return support.integrate(
        "cli.h5", "scan.h5", "--poni", "g.poni", "--bins", BINS, *flags, status=status
    )


def image(seed):
    return np.random.default_rng(seed).uniform(0.5, 2, FRAMES.shape[1:]).astype("float32")


def read_chunks(path="scan.h5"):
    with h5py.File(path) as file:
        dataset = file["entry/data/data"]
        return [dataset.id.read_direct_chunk((n, 0, 0)) for n in range(len(dataset))]
