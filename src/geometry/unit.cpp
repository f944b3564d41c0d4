#include "geometry/unit.hpp"

#include <fmt/format.h>

#include <numbers>
#include <string>

#include "common/error.hpp"

namespace ringsum {
namespace {

constexpr Unit units[] = {
    {"q_nm^-1", "q", "1/nm", Quantity::q, 1, true},
    {"q_A^-1", "q", "1/angstrom", Quantity::q, 0.1, true},
    {"2th_deg", "2theta", "degrees", Quantity::two_theta, 180 / std::numbers::pi, true},
    {"2th_rad", "2theta", "rad", Quantity::two_theta, 1, true},
    {"r_mm", "r", "mm", Quantity::r, 1000, true},
    {"r_m", "r", "m", Quantity::r, 1, true},
    {"d_A", "d", "angstrom", Quantity::d_spacing, 1e10, true},
    {"d_nm", "d", "nm", Quantity::d_spacing, 1e9, true},
    {"d_m", "d", "m", Quantity::d_spacing, 1, true},
    {"d*2_A^-2", "d*2", "1/angstrom^2", Quantity::d_star_squared, 0.01, true},
    {"d*2_nm^-2", "d*2", "1/nm^2", Quantity::d_star_squared, 1, true},
    {"log10(q.m)_None", "log10(q.m)", "", Quantity::log10_q, 1, false},
    {"log(q.nm)_None", "log(q.nm)", "", Quantity::log_q, 1, false},
    {"log(1+q.nm)_None", "log(1+q.nm)", "", Quantity::log1p_q, 1, true},
    {"log(1+q.A)_None", "log(1+q.A)", "", Quantity::log1p_q_angstrom, 1, true},
    {"arcsinh(q.nm)_None", "arcsinh(q.nm)", "", Quantity::arcsinh_q, 1, true},
    {"arcsinh(q.A)_None", "arcsinh(q.A)", "", Quantity::arcsinh_q_angstrom, 1, true},
    {"qx_nm^-1", "qx", "1/nm", Quantity::qx, 1, false},
    {"qy_nm^-1", "qy", "1/nm", Quantity::qy, 1, false},
};

bool is_fibre_unit(std::string_view name) {
  for (std::string_view prefix : {"qip_", "qoop_", "qtot_", "qxgi_", "qygi_", "qzgi_", "chigi_",
                                  "scattering_angle_", "exit_angle_"}) {
    if (name.starts_with(prefix)) return true;
  }
  return false;
}

}  // namespace

const Unit& find_unit(std::string_view name) {
  std::string known;
  for (const Unit& unit : units) {
    if (unit.name == name) return unit;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", unit.name);
  }
  if (name == "chi_deg" || name == "chi_rad") {
    throw InputError(
        fmt::format("{} is the azimuth, not a radial unit; for a profile around a ring, use "
                    "--bins 1 --azimuthal-bins N --radial-range LO HI",
                    name));
  }
  throw InputError(fmt::format("the unit '{}' is {}; the units are {}", name,
                               is_fibre_unit(name)
                                   ? "for fibre and grazing-incidence work, which is not supported"
                                   : "unknown",
                               known));
}

}  // namespace ringsum
