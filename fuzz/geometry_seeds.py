"""Small valid PONI, spline, .geom, goniometer and configuration files."""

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
PANEL = (
    "p/min_fs = 0\np/max_fs = 9\np/min_ss = 0\np/max_ss = 5\np/corner_x = -3\np/corner_y = 2.5\n"
)
GEOM = "res = 1e4 ; 100 um\nfs = -0.6x +0.8y\nss = x -.01z\nflag_equal = 0\n" + PANEL
GEOMS = [
    f"clen = 95 mm\nphoton_energy = 9 keV\nmax_adu = 99\nflag_lessthan = 0\n{GEOM}"
    "bad/min_x = -9\nbad/max_x = 0\nbad/min_y = 0\nbad/max_y = 4\ngroup_all = p\n",
    f"clen = 0.1\nwavelength = 1 A\ndim0 = %\ndim1 = 1\ndim2 = ss\ndim3 = fs\n{GEOM}"
    f"{PANEL.replace('p/', 'q/')}q/dim1 = 0\nq/coffset = 0.01\nq/mask_edge_pixels = 1\n"
    "bad/min_fs = 1\nbad/max_fs = 2\nbad/min_ss = 0\nbad/max_ss = 4\nbad/panel = p\n",
    "clen = /z m\nelectron_voltage = 200 kV\ndata = /d\nmask1_data = /m\nmask1_badbits = 0xf\n"
    f"detector_shift_x = 1 mm\nno_index = 1\n{GEOM}",
]
FORMULA = "-2**-pos * arctan2(1.e-3, (pos + .5) / sqrt(4))"
GONIOMETER = {
    "content": "Goniometer calibration v2",
    "detector": "Pilatus100k",
    "detector_config": {},
    "param": [0.1],
    "trans_function": {"content": "ExtendedTransformation", "param_names": ["d"]}
    | {"dist_expr": "d", "poni1_expr": "c", "poni2_expr": "0", "rot1_expr": FORMULA}
    | {"wavelength_expr": "hc * 1e-10 / pos", "constants": {"c": 0.01}},
}
PANELS = {"max_shape": [4, 6], "masked": "3 2", "flag_equal": 0} | {
    "panels": [
        {"origin": [0, 1], "size": [4, 5], "corner": [0, 0, 0.01]}
        | {"slow": [0, 1e-4, 0], "fast": [1e-4, 0, 0]}
    ]
}


def geometry_seeds() -> dict[str, list[bytes]]:
    lines = "".join(f"{key}: {value}\n" for key, value in PLACEMENT.items())
    ponis = [
        f"{lines}Detector: {name}\nDetector_config: {json.dumps(config)}\nParallax: True\n"
        for name, config in DETECTORS.items()
    ]
    ponis += [lines + "PixelSize1: 1e-4\nPixelSize2: 1e-4\n", json.dumps(CONFIGS[3])]
    ponis += [f"{lines}Detector: Panels\nDetector_config: {json.dumps(PANELS)}\n"]
    return {
        "crystfel": [text.encode() for text in GEOMS],
        "goniometer": [FORMULA.encode(), json.dumps(GONIOMETER).encode()],
        "poni": [text.encode() for text in ponis] + [ponis[0].encode("utf-16")],
        "spline": [spline_text(48, 64).encode()],
        "config": [json.dumps(config).encode() for config in CONFIGS],
    }
