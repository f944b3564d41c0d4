"""One image to a pattern for Rietveld refinement."""

import fabio
import numpy as np
import pyFAI

ai = pyFAI.load("geometry.poni")
image = fabio.open("powder.edf")
tth, intensity, error = ai.integrate1d(
    image.data,
    800,
    unit="2th_deg",
    polarization_factor=0.95,
    error_model="poisson",
    filename="powder.xye",
    metadata=dict(image.header),
)
plain = ai.integrate1d(image.data, 500)
results = {
    "pattern": (tth, intensity, error),
    "file": np.loadtxt("powder.xye", unpack=True),
    "defaults": plain,
    "unit": str(plain.unit),
    "sigma": plain.sigma,
}
