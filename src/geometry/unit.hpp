// Radial units, under pyFAI's names.
#pragma once

#include <string_view>

namespace ringsum {

enum class Quantity { two_theta, q, r };

struct Unit {
  std::string_view name;       // "q_A^-1"
  std::string_view long_name;  // "q", for the axis in a NeXus file
  std::string_view symbol;     // "1/angstrom", likewise
  Quantity quantity;
  double scale;   // from the base unit, in which pixels are located and binned, to this one
  bool positive;  // never below 0
};

// Throws InputError, listing the known names.
const Unit& find_unit(std::string_view name);

}  // namespace ringsum
