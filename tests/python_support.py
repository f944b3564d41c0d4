"""The inputs that the tests of the Python package share, in the working folder."""

import h5py
import numpy as np

import ringsum
import support
from bliss_files import add_scan

FRAMES = support.random_frames(12)
BINS = 20

SCANS = "d.h5::/*/measurement/eiger"
MAP_X, MAP_Y = [[0, 0.5, 1, 1.5], [1.51, 1, 0.5]], [10, 10.5]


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


def write_map_scans(folder):
    """Scans 2 and 5 in d.h5: a snake over the motors y and x, which lacks its last point."""
    for number, x, y in zip((2, 5), MAP_X, MAP_Y, strict=True):
        with h5py.File(add_scan(folder / "d.h5", number, points=len(x)), "a") as file:
            for name, values in (("x", x), ("y", [y] * len(x))):
                file[f"{number}.1/measurement/{name}"] = np.array(values, "f8")
                file[f"{number}.1/measurement/{name}"].attrs["units"] = "mm"
