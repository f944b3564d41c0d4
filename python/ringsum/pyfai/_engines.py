"""Where one of pyFAI's engines departs from its CSR engine, whose numbers ringsum computes."""

from typing import Any

import numpy as np

from ringsum import InputError
from ringsum.pyfai._arguments import Arguments, ErrorModel, Method
from ringsum.pyfai.units import Unit

NUMPY = Method("no", "histogram", "python")
BBOX = Method("bbox", "histogram", "cython")
FULL = Method("full", "histogram", "cython")
SIGNED_UNITS = ("qx_", "qy_", "log10(q", "log(q")


def refuse_faults(call: Arguments, settings: dict[str, Any], units: tuple[Unit, ...]) -> None:
    """Raises where pyFAI's answer is a fault of that engine. `units` has two for a cake."""
    split, algo, impl = call.method
    is_cake, model = len(units) == 2, call.error_model
    is_plain_histogram = (split, algo) == ("no", "histogram") and not is_cake
    is_direct = algo in ("histogram", "csc") and impl == "cython" and not is_plain_histogram
    is_clipped, window = "sigma_clip" in settings, settings.get("percentile", (0, 0))
    dummy_takes_one = abs(settings.get("dummy", 0) - 1) <= settings.get("dummy_tolerance", 0)
    has_flat = call.flat is not None or call.ai.flatfield is not None
    smears = (split, units[-1]) == ("full", "chi_deg") and algo != "histogram"
    use_csr = f"give method=({split!r}, 'csr', 'cython')"
    faults = {
        f"has no hybrid errors: {use_csr}": model is ErrorModel.HYBRID
        and (is_direct or (is_clipped and impl == "python")),
        f"has no azimuthal errors: {use_csr}": model is ErrorModel.AZIMUTHAL
        and (is_cake and algo == "histogram"),
        f"drops every pixel if the dummy takes in 1: {use_csr}": is_direct
        and (dummy_takes_one and not has_flat),
        f"drops the negative values of {units[0]}: {use_csr}": call.method == BBOX
        and (units[0].startswith(SIGNED_UNITS) and not is_cake),
        f"has its own rule for percentiles: {use_csr}": impl == "python" and window[0] != window[1],
        "clips wrongly when pixels are split: give method=('no', 'csr', 'cython')": is_clipped
        and split != "no",
        "spreads the pixels on 0 degrees over the whole cake: give method='splitpixel'": smears
        and not call.ai.chiDiscAtPi,
    }
    for fault, applies in faults.items():
        if applies:
            raise InputError(f"pyFAI's engine for {tuple(call.method)} {fault}")


def adds_dark_to_variance(call: Arguments, is_cake: bool) -> bool:
    engines = (("no", "csr", "cython"), ("bbox", "csr", "cython"), ("bbox", "lut", "cython"))
    is_poisson = call.error_model in (ErrorModel.POISSON, ErrorModel.HYBRID)
    return is_cake and is_poisson and call.method in engines


def has_running_spread(call: Arguments, is_filtered: bool) -> bool:
    """Whether the errors are estimated pixel by pixel, which only Integrator.sums follows."""
    is_azimuthal = call.error_model is ErrorModel.AZIMUTHAL
    return is_azimuthal and call.method.impl == "cython" and not is_filtered


def axes_ignore_mask(method: Method, is_cake: bool) -> bool:
    return method in (NUMPY, FULL) if is_cake else method[:2] == ("no", "histogram")


def below_range(call: Arguments, units: tuple[Unit, ...]) -> np.ndarray | None:
    """The pixels that CSR lets into the first bin of a range, and this engine does not."""
    is_cake, shape = len(units) == 2, call.data.shape
    if call.method != NUMPY and (call.method != BBOX or is_cake):
        return None
    below = None
    if call.radial_range is not None:
        reach = call.ai._locate(shape, units[0], outer_edge=call.method == BBOX)
        below = reach < min(call.radial_range) / units[0].scale
    if is_cake and call.azimuth_range is not None:
        before = call.ai.center_array(shape, "chi_deg") < call.azimuth_range[0]
        below = before if below is None else below | before
    return below
