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
  // From here on, the quantities of fibres and grazing incidence.
  qtot,
  qxgi,
  qygi,
  qzgi,
  qip,
  chigi,
  exit_angle_vertical,
  exit_angle_horizontal,
  scattering_angle_vertical,
  scattering_angle_horizontal,
};

struct Unit {
  std::string_view name;       // "q_A^-1"
  std::string_view long_name;  // "q", for the axis in a NeXus file
  std::string_view symbol;     // "1/angstrom", likewise; empty for a pure number
  Quantity quantity;
  double scale;   // from the base unit, in which pixels are located and binned, to this one
  bool positive;  // never below 0

  bool needs_wavelength() const;
  // With a period of 2 pi in the base unit.
  bool periodic() const { return quantity == Quantity::chi || quantity == Quantity::chigi; }
  // Whether it goes with SampleAngles.
  bool is_fibre() const { return quantity >= Quantity::qtot; }
  // These have the sign of qxgi, and do not pass through 0 with it. Where it is 0 they are
  // negative.
  bool jumps_at_wedge() const { return quantity == Quantity::qip || quantity == Quantity::chigi; }
};

constexpr Unit chi_radians{"chi_rad", "chi", "rad", Quantity::chi, 1, false};

// Throws InputError, listing the known names.
const Unit& find_unit(std::string_view name);

}  // namespace ringsum
