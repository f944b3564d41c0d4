"""Small valid PONI, spline and configuration files."""

import json

from geometry_support import spline_text

PLACEMENT = {"dist": 0.1, "poni1": 0.01, "poni2": 0.02, "rot1": 0.1, "wavelength": 1e-10}
DETECTORS = {
    "Detector": {"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": [8, 6], "binning": [2, 1]},
    "Pilatus100k": {"orientation": 2, "sensor": {"material": "Si", "thickness": 4.5e-4}},
    "Eiger2CdTe": {"max_shape": [30, 40], "module_size": [8, 9]},
    "Xpad_flat": {"pixel1": 2.6e-4, "max_shape": [250, 170]},
    "Jungfrau8M": {"max_shape": [300, 700], "binning": 2},
    "Mar345": {"pixel1": 1e-2, "pixel2": 1e-2},
    "Pixirad1": {"pitch": 5e-5},
    "RayonixSx165": {"max_shape": [40, 40], "binning": 3},
}
CONFIGS = [
    PLACEMENT | {"pixel1": 1e-4, "pixel2": 1e-4, "do_2D": True, "nbpt_azim": 4, "method": "csr"},
    {"do_mask": False, "mask_file": "a", "dark_current": "", "do_poisson": True, "nbpt_rad": 9},
    {"version": 3, "radial_range_min": 1, "radial_range_max": 2, "polarization_factor": 0.9},
    {"version": 5, "poni": PLACEMENT | {"detector": "Eiger1M"}, "unit": ["r_mm", "chi_deg"]},
    {"azimuth_range": [-9, 9], "chi_discontinuity_at_0": True, "method": ["no", "csr", "cython"]},
    {"val_dummy": -1, "delta_dummy": 1, "normalization_factor": 2, "error_model": "hybrid"},
    {"integrator_method": "sigma_clip_ng", "extra_options": {"thres": 3, "max_iter": 2}},
    {"integrator_method": "medfilt1d_ng", "extra_options": {"percentile": [20, 80]}},
]


def geometry_seeds() -> dict[str, list[bytes]]:
    lines = "".join(f"{key}: {value}\n" for key, value in PLACEMENT.items())
    ponis = [
        f"{lines}Detector: {name}\nDetector_config: {json.dumps(config)}\nParallax: True\n"
        for name, config in DETECTORS.items()
    ]
    ponis += [lines + "PixelSize1: 1e-4\nPixelSize2: 1e-4\n", json.dumps(CONFIGS[3])]
    return {
        "poni": [text.encode() for text in ponis] + [ponis[0].encode("utf-16")],
        "spline": [spline_text(48, 64).encode()],
        "config": [json.dumps(config).encode() for config in CONFIGS],
    }
