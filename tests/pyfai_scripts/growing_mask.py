"""Builds a mask from the geometry, then adds hot pixels to it between integrations."""

import fabio
import numpy as np
import pyFAI

detector = pyFAI.detector_factory("Pilatus200k")
ai = pyFAI.AzimuthalIntegrator(0.09, 0.021, 0.04, 0.02, detector=detector, wavelength=1e-10)
data = fabio.open("spotty.edf").data

q = ai.center_array(unit="q_nm^-1")
chi = np.rad2deg(ai.center_array(data.shape, unit="chi_rad"))
mask = np.logical_or(detector.mask, (q < 2) | (abs(chi + 90) < 4))
before = ai.integrate1d(data, 300, mask=mask)
mask[data > 5000] = True
after = ai.integrate1d(data, 300, mask=mask)
ai.detector.mask[:60] = 1
results = {
    "patterns": (before, after, ai.integrate1d(data, 300)),
    "mask": mask,
    "solid angle": ai.solidAngleArray(),
}
