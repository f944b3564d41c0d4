"""pyFAI's spellings of methods, error models and ranges, in ringsum's terms."""

import enum
import functools
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import ringsum
from ringsum import InputError
from ringsum.pyfai._geometry import Geometry


class Method(NamedTuple):
    split: str
    algo: str
    impl: str


class ErrorModel(enum.IntEnum):
    NO = 0
    VARIANCE = 1
    POISSON = 2
    AZIMUTHAL = 3
    HYBRID = 4


SPLITS = {"no": "none", "bbox": "bbox", "full": "full"}
# For any other combination pyFAI falls back on another split.
ENGINES = {
    Method(split, algo, impl)
    for split in SPLITS
    for impl, algos in (
        ("cython", "histogram lut csr csc"),
        ("python", "csr csc"),
        ("opencl", "lut csr"),
    )
    for algo in algos.split()
} | {Method("no", "histogram", "python"), Method("no", "histogram", "opencl")}

# Only the names that pyFAI reads as they sound: for any other it drops the splitting.
HISTOGRAMS = {
    "numpy": Method("no", "histogram", "python"),
    "python": Method("no", "histogram", "python"),
    "cython": Method("no", "histogram", "cython"),
    "bbox": Method("bbox", "histogram", "cython"),
    "splitbbox": Method("bbox", "histogram", "cython"),
    "full": Method("full", "histogram", "cython"),
}
PREFIXES = {"": "bbox", "bbox_": "bbox", "no_": "no", "nosplit_": "no", "full_": "full"}
SPARSE_NAME = re.compile(rf"({'|'.join(PREFIXES)})(ocl_)?(csr|lut)(_ocl)?(_gpu)?")


def named_method(name: str) -> Method | None:
    if parts := SPARSE_NAME.fullmatch(name):
        is_opencl = parts[2] or parts[4]
        return Method(PREFIXES[parts[1]], parts[3], "opencl" if is_opencl else "cython")
    return HISTOGRAMS.get("full" if name == "splitpixel" else name.lower())


def read_method(method: Any) -> Method:
    if method is None:
        return HISTOGRAMS["full"]
    if not getattr(method, "weighted_average", True):
        raise InputError("weighted_average=False is not supported: corrections divide the sums")
    found = None
    if isinstance(method, str):
        found = named_method(method)
    else:
        parts = getattr(method, "method", method)  # pyFAI's IntegrationMethod holds a named tuple
        if hasattr(parts, "impl"):
            parts = (parts.split, parts.algo, parts.impl)
        if isinstance(parts, Sequence) and len(parts) == 3:
            found = Method(*(str(part).lower() for part in parts))
    if found is None or found not in ENGINES:
        raise InputError(
            f"method={method!r} is not supported: give (split, 'csr', 'cython'), with a split of "
            "'no', 'bbox' or 'full'"
        )
    return found


@functools.cache
def device_for(method: Method) -> str:
    if method.impl != "opencl":
        return "cpu"
    if gpus := [gpu for gpu in ringsum.devices()["gpus"] if not gpu["is_processor"]]:
        return gpus[0]["name"]
    raise InputError("the method asks for OpenCL, but there is no GPU: ask for 'cython'")


def read_error_model(model: Any, variance: Any) -> ErrorModel:
    names = {"": "no", "none": "no", "azim": "azimuthal", "var": "variance"}
    try:
        if model is None or isinstance(model, str):
            name = (model or "").lower()
            model = ErrorModel[names.get(name, name).upper()]
        model = ErrorModel(model)
    except (KeyError, ValueError):
        raise InputError(
            f"error_model={model!r} is not one of None, 'poisson', 'azimuthal', 'hybrid' and "
            "'variance'"
        ) from None
    if variance is not None:
        return ErrorModel.VARIANCE
    if model is ErrorModel.VARIANCE:
        raise InputError("error_model='variance' needs variance=")
    return model


def read_range(name: str, limits: Any) -> tuple[float, float] | None:
    if limits is None:
        return None
    if np.shape(limits) != (2,) or any(limit is None for limit in limits):
        raise InputError(f"{name}={limits!r}: expected two numbers")
    low, high = map(float, limits)
    return None if (low, high) == (-math.inf, math.inf) else (low, high)


def read_azimuth_range(limits: Any, in_radians: bool, cut: float) -> tuple[float, float] | None:
    """In degrees, within the turn that starts at `cut`."""
    if (ends := read_range("azimuth_range", limits)) is None:
        return None
    if not all(map(math.isfinite, ends)):
        raise InputError(f"azimuth_range={limits!r}: expected two finite numbers")
    low, high = ((math.degrees(end) if in_radians else end) for end in ends)
    low, high = (end - 360 * math.floor((end - cut) / 360) for end in (low, high))
    high += 360 * (high <= low)
    if high > cut + 360 + 1e-9:
        other = "setChiDiscAtZero" if cut else "setChiDiscAtPi"
        raise InputError(
            f"azimuth_range={limits!r} passes through {abs(cut):g} degrees, where pyFAI stops and "
            f"loses the rest: call {other}() first, or use ringsum.Integrator, whose ranges wrap"
        )
    return low, high


def read_solid_angle(correct: Any) -> bool:
    if correct and correct is not True and correct != 3:
        raise InputError(
            f"correctSolidAngle={correct!r} is not True, so pyFAI takes it as the power of the "
            "cosine; only 3 is supported"
        )
    return bool(correct)


def read_polarization(factor: Any) -> dict[str, float]:
    if factor is None:
        return {}
    if factor is True:
        raise InputError("polarization_factor=True is not supported: give the factor")
    factor, radians = factor if np.ndim(factor) else (factor, 0)
    return {"polarization": float(factor), "polarization_offset": math.degrees(radians)}


def read_dummy(dummy: float | None, delta_dummy: float | None) -> dict[str, float]:
    if dummy is None:
        if delta_dummy:
            raise InputError("delta_dummy has no effect without dummy")
        return {}
    return {"dummy": float(dummy), "dummy_tolerance": float(delta_dummy or 0)}


def check_filename(path: str | os.PathLike[str]) -> None:
    if os.fspath(path).endswith((".xrdml", ".nxs")):
        raise InputError(f"filename={os.fspath(path)!r}: only text and EDF files can be written")


@dataclass(kw_only=True)
class Arguments:
    """The arguments that the calls have in common, under pyFAI's names."""

    ai: Geometry
    data: Any
    correctSolidAngle: bool
    variance: Any
    error_model: Any
    radial_range: Any
    azimuth_range: Any
    mask: Any
    dummy: float | None
    delta_dummy: float | None
    polarization_factor: Any
    dark: Any
    flat: Any
    method: Any
    unit: Any
    safe: bool  # False only allows checks to be skipped, and ours are cheap
    normalization_factor: float
    metadata: Any
    absorption: Any = None
    filename: Any = None

    def __post_init__(self) -> None:
        self.data = np.asarray(self.data)
        if self.data.ndim != 2:
            raise InputError(
                f"pyFAI's calls take one frame, not an array of shape {self.data.shape}; "
                "ringsum.Integrator takes stacks"
            )
        if self.filename is not None:
            check_filename(self.filename)
        self.correctSolidAngle = read_solid_angle(self.correctSolidAngle)
        self.method = read_method(self.method)
        self.error_model = read_error_model(self.error_model, self.variance)
        self.radial_range = read_range("radial_range", self.radial_range)
