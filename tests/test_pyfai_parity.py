"""Each option, and seeded combinations of them, against pyFAI on every engine."""

from dataclasses import replace

import numpy as np
import pytest

import support
from experiments import simulate
from oracle import SPLITS

PILATUS = {"model": "Pilatus100k"}
GAPS = {"model": "Pilatus200k"}
CAKE = {"azimuthal_bins": 12}
ALL_IMAGES = {"mask": True, "dark": True, "flat": True, "absorption": True}
SPOTS = {"planted": [900, 30000], "split": "none", "bins": 30}
# With equal weights, pyFAI's running estimate of the azimuthal spread is exact.
EVEN = {"no_solid_angle": True}

OPTIONS = {
    **{f"pattern-{split}": {"split": split, "errors": None, "count": 19} for split in SPLITS},
    **{f"cake-{split}": {"split": split, "with_1d": True, **CAKE} for split in SPLITS},
    **{
        f"ranges-{split}": {"split": split, "radial_range": (4, 17), "azimuth_range": (-50, 120)}
        for split in SPLITS
    },
    "fine-bins": {"bins": 700},
    "fine-cake": {"bins": 100, "azimuthal_bins": 360, "errors": None},
    "gaps-and-mask": {"geometry": GAPS, "mask": True},
    "flip-rows": {"geometry": GAPS, "flip_rows": True, "split": "bbox", **ALL_IMAGES, **CAKE},
    "dark": {"dark": True, "split": "bbox"},
    "flat": {"flat": True, "split": "bbox"},
    "absorption": {"absorption": True, "split": "bbox"},
    "polarization": {"polarization": 0.95, "split": "none", **CAKE},
    "polarization-offset": {"polarization": -0.5, "polarization_offset": 30, **CAKE},
    "no-solid-angle": {"no_solid_angle": True, "split": "none"},
    "normalization": {"normalization": 3.5e-7, "split": "bbox"},
    "monitor": {"monitor": True, "normalization": 4, "count": 5, "split": "bbox"},
    "variance": {"variance": True, "flat": True, "split": "bbox"},
    "poisson-floor": {"planted": [0, 1, -7], "dtype": "int16", "split": "bbox"},
    "azimuthal": {"errors": "azimuthal", "split": "none", "dark": True, **EVEN},
    "hybrid": {"errors": "hybrid"},
    "clip-poisson": {"sigma_clip": 3, "flat": True, **SPOTS, "planted": [110, 200]},
    "clip-variance": {"sigma_clip": 3, "variance": True, **SPOTS, "planted": [110, 200]},
    "clip-azimuthal": {"sigma_clip": 2.5, "errors": "azimuthal", **SPOTS, **EVEN},
    "clip-hybrid": {"sigma_clip": 0, "errors": "hybrid", "clip_iterations": 2, **SPOTS, **EVEN},
    "clip-no-errors": {"sigma_clip": 3, "errors": None, "dark": True, **SPOTS, **EVEN},
    "median": {"percentile": (50, 50), "errors": None, "flat": True, **SPOTS, "split": "full"},
    "percentiles": {"percentile": (20, 80), "flat": True, "dark": True, **SPOTS},
    "percentiles-split": {"percentile": (0, 90), "flat": True, **SPOTS, "split": "bbox"},
    "sum": {"sum": 3, "count": 6, "dark": True, "planted": [0], "dummy": 0, "split": "bbox"},
    "sum-monitor": {"sum": 2, "count": 6, "monitor": True, "variance": True, **CAKE},
}

# The detector's dummies, with the nearest values that are counts.
AUTOMATIC = {
    "uint8": [255, 252],
    "uint16": [65535, 65534, 65533, 65532],
    "uint32": [2**32 - 1, 2**32 - 2, 2**32 - 128, 2**32 - 129, 65535],
    "int8": [-1, -2, -3, -4, 127],
    "int16": [-1, -2, -3, -4, 32767],
    "int32": [-1, -2, -3, -4, 2**31 - 1],
    "float32": [-0.5, -3.5, -0.4, -3.6, np.nan, np.inf, -np.inf],
}
for dtype, planted in AUTOMATIC.items():
    common = {"geometry": PILATUS, "dtype": dtype, "split": "bbox"}
    OPTIONS[f"automatic-dummy-{dtype}"] = common | {"planted": planted}
    # An explicit dummy replaces the detector's, so its values become counts.
    counts = [value for value in planted[1:] if np.isfinite(value)]
    OPTIONS[f"explicit-dummy-{dtype}"] = common | {
        "planted": counts,
        "dummy": 57,
        "dummy_tolerance": None if dtype.startswith("u") else 2,
    }


def random_options(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    options = {
        "seed": seed,
        "geometry": {"orientation": pick(1, 2, 3, 4), "shape": pick((90, 110), (131, 77))},
        "dtype": pick(*AUTOMATIC),
        "split": pick(*SPLITS),
        "bins": int(random.integers(20, 120)),
        "unit": pick("q_nm^-1", "2th_deg", "r_mm"),
        "radial_range": pick(None, (random.uniform(0, 5), random.uniform(8, 30))),
        "azimuth_range": pick(None, (random.uniform(-180, -10), random.uniform(10, 180))),
        "polarization": pick(None, random.uniform(-1, 1)),
        "normalization": pick(None, 10 ** random.uniform(-5, 5)),
        "dummy": pick(None, 55),
        "errors": pick(None, "poisson", "hybrid"),
        "count": 4,
        "sum": pick(1, 1, 2),
    }
    switches = (*ALL_IMAGES, "variance", "monitor", "flip_rows", "no_solid_angle")
    options |= {name: True for name in switches if random.random() < 0.4}
    if random.random() < 0.4:
        errors = options["errors"] and "poisson"  # pyFAI's cakes lack the hybrid model
        options |= {"azimuthal_bins": pick(4, 9, 36), "with_1d": pick(False, True)}
        options |= {"errors": errors}
    return options


OPTIONS |= {f"random-{seed}": random_options(seed) for seed in range(12)}


@pytest.fixture(scope="module", params=OPTIONS)
def case(request, tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("case"), **OPTIONS[request.param])


def test_options(case, engine, tmp_path):
    case.check(tmp_path, engine)


@pytest.mark.parametrize("seed", range(100, 140))
def test_more_combinations_on_the_default_engine(seed, tmp_path):
    simulate(tmp_path, **random_options(seed)).check(tmp_path)


def test_outliers_are_sought_in_the_sum(engine, tmp_path):
    case = simulate(tmp_path, count=6, sigma_clip=3, errors="hybrid", **SPOTS, **EVEN)
    sums = replace(case, frames=case.frames.reshape(2, 3, *case.frames.shape[1:]).sum(axis=1))
    found = support.integrate(tmp_path / "sum.h5", *replace(case, sum=3).flags(tmp_path), engine)
    sums.expected.check(found.intensity, found.errors)
