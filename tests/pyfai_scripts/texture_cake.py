"""Cakes an image for texture analysis."""

import fabio
import pyFAI

ai = pyFAI.load("geometry.poni")
data = fabio.open("powder.edf").data
cake, tth, chi = ai.integrate2d(data, 200, unit="2th_deg")
sectors = ai.integrate2d_ng(
    data, 100, 36, method="nosplit_csr", error_model="poisson", filename="cake.edf"
)
saved = fabio.open("cake.edf")
results = {
    "cake": (cake, tth, chi),
    "sectors": sectors,
    "named": (sectors.intensity, sectors.radial, sectors.azimuthal, sectors.sigma),
    "units": [str(unit) for unit in sectors.unit],
    "file": (saved.data, saved.get_frame(1).data),
    "radians": ai.integrate2d(data, 20, 12, unit=("r_mm", "chi_rad")),
}
