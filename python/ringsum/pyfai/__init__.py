"""pyFAI's calls, answered by ringsum: `import ringsum.pyfai as pyFAI`.

Arguments and defaults are pyFAI's. Whatever cannot be honoured raises.
"""

import os

from ringsum import InputError
from ringsum.pyfai import detectors, units
from ringsum.pyfai._integrator import AzimuthalIntegrator
from ringsum.pyfai._results import Integrate1dResult, Integrate2dResult
from ringsum.pyfai.detectors import detector_factory

__all__ = [
    "AzimuthalIntegrator",
    "Integrate1dResult",
    "Integrate2dResult",
    "detector_factory",
    "detectors",
    "load",
    "units",
]


def load(
    filename: str | os.PathLike[str] | object, type_: str = "AzimuthalIntegrator"
) -> AzimuthalIntegrator:
    """The integrator for a PONI file, a dict of its keys, or one of pyFAI's own integrators."""
    if not isinstance(type_, str) or type_.rpartition(".")[2] != "AzimuthalIntegrator":
        raise InputError(f"type_={type_!r}: only 'AzimuthalIntegrator' is supported")
    return AzimuthalIntegrator.sload(filename)
