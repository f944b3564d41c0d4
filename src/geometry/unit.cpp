#include "geometry/unit.hpp"

#include <fmt/format.h>

#include <numbers>
#include <string>

#include "ringsum/error.hpp"

namespace ringsum {
namespace {

constexpr double degrees = 180 / std::numbers::pi;

constexpr Unit units[] = {
    {"q_nm^-1", "q", "1/nm", Quantity::q, 1, true},
    {"q_A^-1", "q", "1/angstrom", Quantity::q, 0.1, true},
    {"2th_deg", "2theta", "degrees", Quantity::two_theta, degrees, true},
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
    {"chi_deg", "chi", "degrees", Quantity::chi, degrees, false},
    chi_radians,
    {"qip_nm^-1", "qip", "1/nm", Quantity::qip, 1, false},
    {"qip_A^-1", "qip", "1/angstrom", Quantity::qip, 0.1, false},
    {"qoop_nm^-1", "qoop", "1/nm", Quantity::qygi, 1, false},
    {"qoop_A^-1", "qoop", "1/angstrom", Quantity::qygi, 0.1, false},
    {"qtot_nm^-1", "qtot", "1/nm", Quantity::qtot, 1, true},
    {"qtot_A^-1", "qtot", "1/angstrom", Quantity::qtot, 0.1, true},
    {"qxgi_nm^-1", "qxgi", "1/nm", Quantity::qxgi, 1, false},
    {"qxgi_A^-1", "qxgi", "1/angstrom", Quantity::qxgi, 0.1, false},
    {"qygi_nm^-1", "qygi", "1/nm", Quantity::qygi, 1, false},
    {"qygi_A^-1", "qygi", "1/angstrom", Quantity::qygi, 0.1, false},
    {"qzgi_nm^-1", "qzgi", "1/nm", Quantity::qzgi, 1, false},
    {"qzgi_A^-1", "qzgi", "1/angstrom", Quantity::qzgi, 0.1, false},
    {"chigi_deg", "chigi", "degrees", Quantity::chigi, degrees, false},
    {"chigi_rad", "chigi", "rad", Quantity::chigi, 1, false},
    {"exit_angle_vert_deg", "exit_angle_vert", "degrees", Quantity::exit_angle_vertical, degrees,
     false},
    {"exit_angle_vert_rad", "exit_angle_vert", "rad", Quantity::exit_angle_vertical, 1, false},
    {"exit_angle_horz_deg", "exit_angle_horz", "degrees", Quantity::exit_angle_horizontal, degrees,
     false},
    {"exit_angle_horz_rad", "exit_angle_horz", "rad", Quantity::exit_angle_horizontal, 1, false},
    {"scattering_angle_vert_deg", "scattering_angle_vert", "degrees",
     Quantity::scattering_angle_vertical, degrees, false},
    {"scattering_angle_vert_rad", "scattering_angle_vert", "rad",
     Quantity::scattering_angle_vertical, 1, false},
    {"scattering_angle_horz_deg", "scattering_angle_horz", "degrees",
     Quantity::scattering_angle_horizontal, degrees, false},
    {"scattering_angle_horz_rad", "scattering_angle_horz", "rad",
     Quantity::scattering_angle_horizontal, 1, false},
};

}  // namespace

bool Unit::needs_wavelength() const {
  return quantity != Quantity::two_theta && quantity != Quantity::r && quantity != Quantity::chi &&
         quantity < Quantity::exit_angle_vertical;
}

const Unit& find_unit(std::string_view name) {
  std::string known;
  for (const Unit& unit : units) {
    if (unit.name == name) return unit;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", unit.name);
  }
  throw InputError(fmt::format("the unit '{}' is unknown; the units are {}", name, known));
}

}  // namespace ringsum
