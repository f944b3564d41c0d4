// File and group names as people number them.
#pragma once

#include <string>
#include <string_view>

namespace ringsum {

// Runs of digits compare as numbers: "2" comes before "10".
bool natural_less(std::string_view a, std::string_view b);

// The name with each run of digits replaced by '#', which the members of a series share.
std::string without_numbers(std::string_view name);

bool has_wildcards(std::string_view text);

// Whether one of the name's words is "mask", "dark", "flat" or the like.
bool names_a_correction(std::string_view name);

}  // namespace ringsum
