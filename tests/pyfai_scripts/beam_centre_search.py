"""Moves the beam centre to where the rings are sharpest, and saves the geometry."""

import fabio
import pyFAI

ai = pyFAI.load("geometry.poni")
data = fabio.open("powder.edf").data
start, heights = ai.poni2, {}
for pixels in (-3, 0, 3):
    ai.poni2 = start + pixels * ai.pixel2
    heights[ai.poni2] = ai.integrate1d(data, 400, unit="r_mm", method="cython").intensity.max()
ai.poni2 = max(heights, key=heights.get)
ai.energy = 12.7
ai.save("refined.poni")

results = {
    "heights": list(heights.values()),
    "pattern": pyFAI.load("refined.poni").integrate1d(data, 400),
    "wavelength": ai.wavelength * 1e10,
}
