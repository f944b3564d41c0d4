"""Solution scattering: the sample less its buffer, each divided by its transmitted flux."""

import h5py
import numpy as np
import pyFAI

ai = pyFAI.load("geometry.poni")
ai.maskfile = "beamstop.edf"
with h5py.File("scan.h5") as file:
    frames, diode = file["frames"][()], file["diode"][()]


def reduce(index):
    return ai.integrate1d_ng(
        frames[index],
        300,
        unit=pyFAI.units.Q_A,
        error_model="poisson",
        normalization_factor=diode[index],
    )


sample, buffer = reduce(3), reduce(0)
results = {
    "q": sample.radial,
    "difference": sample.intensity - 0.5 * buffer.intensity,
    "error": np.hypot(sample.sigma, 0.5 * buffer.sigma),
    "unit": sample.unit.name,
}
