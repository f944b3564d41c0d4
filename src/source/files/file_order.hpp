// The order of numbered files, and the orders that shells and folders put them in.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace ringsum {

// As natural_less, but reading "0.25" and "_-3" as numbers.
void sort_by_numbers(std::vector<std::string>& names);

struct Misorder {
  std::string text;         // empty if every series is in numerical order
  bool is_by_hand = false;  // no program lists files in that order, so the user chose it
};

Misorder find_misorder(std::span<const std::string> arguments);

}  // namespace ringsum
