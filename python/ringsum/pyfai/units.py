"""pyFAI's units. Each is its own name as a string, with a label for an axis."""

import math

from ringsum import InputError

# name: (label, the value of one radian, metre or 1/nm in this unit)
_UNITS = {
    "q_nm^-1": ("$q$ (nm$^{-1}$)", 1.0),
    "q_A^-1": (r"$q$ ($\AA^{-1}$)", 0.1),
    "2th_deg": (r"$2\theta$ (°)", 180 / math.pi),
    "2th_rad": (r"$2\theta$ (rad)", 1.0),
    "r_mm": ("$r$ (mm)", 1e3),
    "r_m": ("$r$ (m)", 1.0),
    "d_A": (r"$d$ ($\AA$)", 1e10),
    "d_nm": ("$d$ (nm)", 1e9),
    "d_m": ("$d$ (m)", 1.0),
    "d*2_A^-2": (r"$d^{*2}$ ($\AA^{-2}$)", 0.01),
    "d*2_nm^-2": ("$d^{*2}$ (nm$^{-2}$)", 1.0),
    "log10(q.m)_None": (r"$\log_{10}(q \cdot \mathrm{m})$", 1.0),
    "log(q.nm)_None": (r"$\ln(q \cdot \mathrm{nm})$", 1.0),
    "log(1+q.nm)_None": (r"$\ln(1 + q \cdot \mathrm{nm})$", 1.0),
    "log(1+q.A)_None": (r"$\ln(1 + q \cdot \AA)$", 1.0),
    "arcsinh(q.nm)_None": (r"$\mathrm{arcsinh}(q \cdot \mathrm{nm})$", 1.0),
    "arcsinh(q.A)_None": (r"$\mathrm{arcsinh}(q \cdot \AA)$", 1.0),
    "qx_nm^-1": ("$q_x$ (nm$^{-1}$)", 1.0),
    "qy_nm^-1": ("$q_y$ (nm$^{-1}$)", 1.0),
    "chi_deg": (r"$\chi$ (°)", 180 / math.pi),
    "chi_rad": (r"$\chi$ (rad)", 1.0),
}


class Unit(str):
    __slots__ = ()

    @property
    def name(self) -> str:
        return str(self)

    @property
    def label(self) -> str:
        return _UNITS[self][0]

    @property
    def scale(self) -> float:
        return _UNITS[self][1]


def to_unit(obj: object) -> Unit:
    """Takes a name, or a unit of ours or of pyFAI's."""
    name = getattr(obj, "name", obj)
    if not isinstance(name, str) or name not in _UNITS:
        raise InputError(f"the unit {name!r} is not supported; the units are {', '.join(_UNITS)}")
    return Unit(name)


Q = Q_NM = Unit("q_nm^-1")
Q_A = Unit("q_A^-1")
TTH = TTH_DEG = Unit("2th_deg")
TTH_RAD = Unit("2th_rad")
R = R_MM = Unit("r_mm")
R_M = Unit("r_m")
D_A = Unit("d_A")
D_NM = Unit("d_nm")
D_M = Unit("d_m")
CHI_DEG = Unit("chi_deg")
CHI_RAD = Unit("chi_rad")

hc = 12.398419843320026  # keV Å
