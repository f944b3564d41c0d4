"""A detector on an arm, and the frames that it would take of a sample whose pattern is known."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import support

SHAPE = (40, 56)
PIXEL = 2e-4


def true_pattern(q):
    """Counts per steradian, with q in 1/nm."""
    return 2e7 * (2 + np.sin(q / 3))


@dataclass(frozen=True)
class Place:
    distance: float = 0.05
    rot2: float = 0.0
    wavelength: float = 1e-10
    pixel: float = PIXEL
    shape: tuple = SHAPE
    poni1: float = 0.0031
    poni2: float = 0.0047

    def at(self, degrees):
        return replace(self, rot2=-np.radians(degrees))

    def frame(self, exposure=1.0):
        """Without noise."""
        y, x = np.indices(self.shape) + 0.5
        u, v = y * self.pixel - self.poni1, x * self.pixel - self.poni2
        length = np.sqrt(u**2 + v**2 + self.distance**2)
        along_beam = u * np.sin(self.rot2) + self.distance * np.cos(self.rot2)
        q = 4e-9 * np.pi / self.wavelength * np.sin(np.arccos(along_beam / length) / 2)
        steradians = self.pixel**2 * self.distance / length**3
        return (true_pattern(q) * steradians * exposure).astype("f4")

    def counts(self, seed, exposure=1.0):
        return np.random.default_rng(seed).poisson(self.frame(exposure)).astype("i4")

    def write(self, path):
        fields = {"Distance": self.distance, "Rot2": self.rot2, "Wavelength": self.wavelength}
        fields |= {"Poni1": self.poni1, "Poni2": self.poni2}
        return support.write_poni(Path(path), self.shape, self.pixel, **fields)


def write_goniometer(path, place=Place(), **formulas):  # noqa: B008
    """Its motor `tth` turns the arm, in degrees, as Place.at does."""
    function = {
        "content": "ExtendedTransformation" if formulas else "GeometryTransformation",
        "param_names": ["dist", "poni1", "poni2", "scale"],
        "pos_names": ["tth"],
        "constants": {"pi": np.pi},
        "dist_expr": "dist",
        "poni1_expr": "poni1",
        "poni2_expr": "poni2",
        "rot1_expr": "0.0",
        "rot2_expr": "scale * tth * pi / 180",
        "rot3_expr": "0.0",
    }
    config = {"pixel1": place.pixel, "pixel2": place.pixel, "max_shape": list(place.shape)}
    content = {
        "content": "Goniometer calibration v2",
        "detector": "Detector",
        "detector_config": config,
        "wavelength": place.wavelength,
        "param": [place.distance, place.poni1, place.poni2, -1.0],
        "param_names": function["param_names"],
        "pos_names": ["tth"],
        "trans_function": function | formulas,
    }
    Path(path).write_text(json.dumps(content))
    return path


def assert_true_pattern(q, intensity, factor=1.0, least_bins=10):
    """But for the last bins of each stretch, which its pixels fill only in part."""
    filled = np.isfinite(intensity)
    inner = np.convolve(filled, np.ones(5), "same") == 5
    assert inner.sum() >= least_bins
    np.testing.assert_allclose(intensity[inner], factor * true_pattern(q[inner]), rtol=1e-2)
