"""Follows a peak through a scan."""

import h5py
import numpy as np
import pyFAI

ai = pyFAI.load("geometry.poni")
settings = {"npt": 250, "radial_range": (5, 30), "method": ("full", "csr", "cython")}
with h5py.File("scan.h5") as file:
    patterns = [ai.integrate1d(frame, **settings) for frame in file["frames"]]

q = patterns[0][0]
waterfall = np.array([pattern[1] for pattern in patterns])
peak = (q > 10) & (q < 14)
results = {
    "waterfall": waterfall,
    "position": (waterfall[:, peak] * q[peak]).sum(axis=1) / waterfall[:, peak].sum(axis=1),
}
