// The units of the axes, under pyFAI's names.
#pragma once

#include <string_view>

namespace ringsum {

// The base units are radians, metres and 1/nm. A corner or centre that lies exactly on the beam
// is infinite in d_spacing, log10_q and log_q.
enum class Quantity {
  two_theta,
  q,
  r,
  d_spacing,
  d_star_squared,
  log10_q,
  log_q,
  log1p_q,
  log1p_q_angstrom,
  arcsinh_q,
  arcsinh_q_angstrom,
  qx,
  qy,
  chi,
};

struct Unit {
  std::string_view name;       // "q_A^-1"
  std::string_view long_name;  // "q", for the axis in a NeXus file
  std::string_view symbol;     // "1/angstrom", likewise; empty for a pure number
  Quantity quantity;
  double scale;   // from the base unit, in which pixels are located and binned, to this one
  bool positive;  // never below 0

  bool needs_wavelength() const {
    return quantity != Quantity::two_theta && quantity != Quantity::r && quantity != Quantity::chi;
  }
  // With a period of 2 pi in the base unit.
  bool periodic() const { return quantity == Quantity::chi; }
};

constexpr Unit chi_radians{"chi_rad", "chi", "rad", Quantity::chi, 1, false};

// Throws InputError, listing the known names.
const Unit& find_unit(std::string_view name);

}  // namespace ringsum
