"""pyFAI's spellings of methods, error models and ranges, in ringsum's terms."""

import enum
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import ringsum
from ringsum import InputError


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
ALGORITHMS = ("histogram", "lut", "csr", "csc")
IMPLEMENTATIONS = ("python", "cython", "opencl")

# Only the names that pyFAI reads as they sound: for any other it drops the splitting.
HISTOGRAMS = {
    "numpy": Method("no", "histogram", "python"),
    "python": Method("no", "histogram", "python"),
    "cython": Method("no", "histogram", "cython"),
    "bbox": Method("bbox", "histogram", "cython"),
    "splitbbox": Method("bbox", "histogram", "cython"),
    "full": Method("full", "histogram", "cython"),
    "splitpixel": Method("full", "histogram", "cython"),
}
SPARSE = {
    f"{prefix}{algo}{suffix}": Method(split, algo, impl)
    for prefix, split in (("", "bbox"), ("nosplit_", "no"), ("full_", "full"))
    for algo in ("csr", "lut")
    for suffix, impl in (("", "cython"), ("_ocl", "opencl"))
}
SPARSE |= {f"ocl_{algo}": SPARSE[f"{algo}_ocl"] for algo in ("csr", "lut")}


def read_method(method: Any) -> Method:
    if method is None:
        return HISTOGRAMS["full"]
    if isinstance(method, str):
        if found := SPARSE.get(method) or HISTOGRAMS.get(method.lower()):
            return found
    else:
        parts = getattr(method, "method", method)  # pyFAI's IntegrationMethod holds a named tuple
        if hasattr(parts, "impl"):
            parts = (parts.split, parts.algo, parts.impl)
        if isinstance(parts, Sequence) and len(parts) == 3:
            found = Method(*(str(part).lower() for part in parts))
            if found.split in SPLITS and found.algo in ALGORITHMS and found.impl in IMPLEMENTATIONS:
                return found
    raise InputError(
        f"method={method!r} is not supported: give (split, 'csr', 'cython'), with a split of "
        "'no', 'bbox' or 'full'"
    )


@functools.cache
def device_for(method: Method) -> str:
    if method.impl != "opencl":
        return "cpu"
    if gpus := ringsum.devices()["gpus"]:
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
