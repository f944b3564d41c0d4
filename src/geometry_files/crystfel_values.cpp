#include "geometry_files/crystfel_values.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "common/limits.hpp"
#include "common/text.hpp"
#include "ringsum/error.hpp"

namespace ringsum::crystfel {
namespace {

// The factor is NaN where no unit is given. A unit must come before any that it ends with.
Value value_in(std::string_view text, std::array<UnitFactor, 2> units) {
  const bool is_dataset = text.starts_with('/');
  Value value{.factor = NAN};
  for (const auto& [name, factor] : units) {
    const std::string suffix = (is_dataset ? " " : "") + lower_case(name);
    if (!lower_case(text).ends_with(suffix)) continue;
    value.factor = factor;
    text = trim(text.substr(0, text.size() - suffix.size()));
    break;
  }
  if (is_dataset && text.find_first_of(" \t") == text.npos) {
    value.dataset = text;
  } else if (parse_number(text) || text.find(',') != text.npos) {
    value.number = finite_number(text);
  } else {
    throw InputError(fmt::format("expected a number or an HDF5 path, and then {} or {}",
                                 units[0].name, units[1].name));
  }
  return value;
}

}  // namespace

double finite_number(std::string_view text) {
  const auto number = parse_number(text);
  if (number && std::isfinite(*number)) return *number;
  throw InputError(text.find(',') == text.npos ? "expected a plain number"
                                               : "expected a number, with a point and no comma");
}

int64_t whole_number(std::string_view text) {
  const double number = finite_number(text);
  if (number < 0 || number >= limits::frame_pixels || number != std::floor(number)) {
    throw InputError(fmt::format("expected a whole number from 0 to {}", limits::frame_pixels - 1));
  }
  return static_cast<int64_t>(number);
}

uint64_t bit_pattern(std::string_view text) {
  const bool is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  if (is_hexadecimal) text.remove_prefix(2);
  uint64_t bits = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, bits, is_hexadecimal ? 16 : 10);
  if (error != std::errc() || stop != end) throw InputError("expected bits, such as 7 or 0xff");
  return bits;
}

Vector3 direction(std::string_view text) {
  std::string terms = lower_case(text);
  std::erase_if(terms, [](char letter) { return letter == ' ' || letter == '\t'; });
  Vector3 sum;
  for (size_t start = 0, end = 0; start < terms.size(); start = end + 1) {
    end = terms.find_first_of("xyz", start);
    if (end == terms.npos || (start > 0 && terms[start] != '+' && terms[start] != '-')) {
      throw InputError("expected a direction, such as -0.003x +0.999y");
    }
    std::string factor = terms.substr(start, end - start);
    if (factor.empty() || factor == "+" || factor == "-") factor += '1';
    (terms[end] == 'x' ? sum.x : terms[end] == 'y' ? sum.y : sum.z) += finite_number(factor);
  }
  return sum;
}

Value length_in(std::string_view text, double of_bare_dataset) {
  constexpr double longest_likely = 50;
  Value value = value_in(text, {{{"mm", 1e-3}, {"m", 1}}});
  if (!std::isnan(value.factor)) return value;
  if (std::abs(value.number) > longest_likely) {
    throw InputError("a bare number is in metres, and this is far; write mm or m after it");
  }
  value.factor = value.dataset.empty() ? 1 : of_bare_dataset;
  return value;
}

Value energy_in(std::string_view text) {
  constexpr double least_likely = 100;
  Value value = value_in(text, {{{"keV", 1e3}, {"eV", 1}}});
  if (!std::isnan(value.factor)) return value;
  if (value.dataset.empty() && value.number < least_likely) {
    throw InputError("a bare number is in eV, and this is little; write keV or eV after it");
  }
  value.factor = 1;
  return value;
}

Value with_unit(std::string_view text, std::array<UnitFactor, 2> units) {
  Value value = value_in(text, units);
  if (!std::isnan(value.factor)) return value;
  throw InputError(fmt::format("write {} or {} after it", units[0].name, units[1].name));
}

}  // namespace ringsum::crystfel
