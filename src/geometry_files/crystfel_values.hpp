// What stands after the = in a .geom file. Each function throws InputError, with a clause.
#pragma once

#include "geometry_files/crystfel.hpp"

namespace ringsum::crystfel {

struct UnitFactor {
  std::string_view name;
  double factor;
};

double finite_number(std::string_view text);
int64_t whole_number(std::string_view text);
uint64_t bit_pattern(std::string_view text);  // "7" or "0xff"
Vector3 direction(std::string_view text);     // "x" or "-0.003x +0.999y"

// These take a number or a dataset's path, and then a unit. `of_bare_dataset` is the factor for a
// path without one.
Value length_in(std::string_view text, double of_bare_dataset);
Value energy_in(std::string_view text);
Value with_unit(std::string_view text, std::array<UnitFactor, 2> units);

}  // namespace ringsum::crystfel
