"""Fast azimuthal integration of X-ray detector frames.

>>> ai = ringsum.Integrator("geometry.poni", bins=1000, errors="poisson")
>>> result = ai.integrate(frames)
>>> result.radial, result.intensity, result.sigma
"""

from ringsum import _libhdf5
from ringsum._core import version as __version__
from ringsum._errors import Error, FrameWarning, InputError, RunError, RunWarning
from ringsum._export import export
from ringsum._image import image
from ringsum._info import devices, info
from ringsum._integrator import Integrator, Sums, read_geometry
from ringsum._merged import Merged
from ringsum._patch import Patch, patch_pyfai
from ringsum._result import Result, Status
from ringsum._result_file import read

__all__ = [
    "Error",
    "FrameWarning",
    "InputError",
    "Integrator",
    "Merged",
    "Patch",
    "Result",
    "RunError",
    "RunWarning",
    "Status",
    "Sums",
    "__version__",
    "devices",
    "export",
    "image",
    "info",
    "patch_pyfai",
    "read",
    "read_geometry",
]

_libhdf5.settle_filters()
