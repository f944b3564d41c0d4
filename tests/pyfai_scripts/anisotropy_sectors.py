"""A stretched film: patterns along and across the load, and the ratio between them."""

import fabio
import numpy as np
import pyFAI

ai = pyFAI.load("geometry.poni")
ai.empty = np.nan
data = fabio.open("powder.edf").data
patterns = {
    centre: ai.integrate1d(data, 150, azimuth_range=(centre - 15, centre + 15), method="csr")
    for centre in (-90, 0, 90)
}
results = {
    "patterns": list(patterns.values()),
    "ratio": patterns[90].intensity / patterns[0].intensity,
}
