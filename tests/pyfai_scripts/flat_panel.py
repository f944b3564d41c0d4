"""An integrating detector, calibrated in Fit2D, with a dark, a flat and a noise model."""

import numpy as np
import pyFAI

ai = pyFAI.AzimuthalIntegrator(wavelength=0.1839e-10)
ai.setFit2D(250.0, 140.3, 95.8, tilt=1.7, tiltPlanRotation=-52.0, pixelX=200, pixelY=200)
panel = np.load("panel.npz")
ai.set_darkcurrent(panel["dark"])

patterns = []
for raw in panel["frames"]:
    variance = 2.5 * (raw - panel["dark"]).clip(0) + 9
    patterns.append(
        ai.integrate1d(
            raw,
            180,
            unit="q_A^-1",
            flat=panel["flat"],
            variance=variance,
            dummy=0,
            delta_dummy=0.5,
            correctSolidAngle=False,
            method="BBox",
        )
    )
fit2d = ai.getFit2D()
results = {
    "patterns": patterns,
    "fit2d": [fit2d[key] for key in ("directDist", "centerX", "centerY", "tilt", "pixelX")],
    "poni": [ai.dist, ai.poni1, ai.poni2, ai.rot1, ai.rot2, ai.rot3],
}
