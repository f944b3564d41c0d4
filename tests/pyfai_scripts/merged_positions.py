"""Fills a detector's gaps by merging two of its positions, weighting each by its pixels."""

import copy

import h5py
import numpy as np
import pyFAI

first = pyFAI.AzimuthalIntegrator(
    dist=0.09, poni1=0.021, poni2=0.04, detector=pyFAI.detectors.Pilatus200k(), wavelength=1e-10
)
second = copy.deepcopy(first)
second.poni1 += 0.004

signal = normalization = variance = count = 0
with h5py.File("scan.h5") as file:
    for index, ai in enumerate((first, second)):
        part = ai.integrate1d(
            file["frames"][index],
            200,
            unit="2th_deg",
            radial_range=(0, 45),
            error_model="poisson",
            normalization_factor=file["diode"][index],
        )
        signal = signal + part.sum_signal
        normalization = normalization + part.sum_normalization
        variance = variance + part.sum_variance
        count = count + part.count

filled = count > 0
results = {
    "intensity": signal[filled] / normalization[filled],
    "error": np.sqrt(variance[filled]) / normalization[filled],
    "count": count,
    "last": (part.intensity, part.sem, part.std),
}
