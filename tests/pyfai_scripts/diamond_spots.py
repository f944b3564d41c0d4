"""A pressure cell: the powder's pattern without the spots of single crystals."""

import fabio
import pyFAI

ai = pyFAI.load("geometry.poni")
data = fabio.open("spotty.edf").data
common = {"unit": "2th_deg", "dummy": -1}
clipped = ai.sigma_clip(data, 200, error_model="hybrid", thres=4, max_iter=3, **common)
median = ai.medfilt1d_ng(data, 200, method=("no", "csr", "cython"), **common)
trimmed = ai.medfilt1d_ng(data, 200, percentile=(10, 90), error_model="poisson", **common)
mean = ai.integrate1d(data, 200, method=("no", "csr", "cython"), **common)
results = {
    "clipped": clipped,
    "median": median,
    "trimmed": trimmed,
    "rejected": mean.count - clipped.count,
}
