#include "common/names.hpp"

#include <algorithm>

#include "common/text.hpp"

namespace ringsum {
namespace {

constexpr std::string_view digits = "0123456789";

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Splits the leading digits off `text`, and returns them without their leading zeros.
std::string_view take_number(std::string_view& text) {
  std::string_view number = text.substr(0, text.find_first_not_of(digits));
  text.remove_prefix(number.size());
  number.remove_prefix(std::min(number.find_first_not_of('0'), number.size()));
  return number;
}

}  // namespace

bool natural_less(std::string_view a, std::string_view b) {
  const bool tie_break = a < b;
  while (!a.empty() && !b.empty()) {
    if (is_digit(a[0]) && is_digit(b[0])) {
      const std::string_view x = take_number(a), y = take_number(b);
      if (x != y) return x.size() != y.size() ? x.size() < y.size() : x < y;
    } else if (a[0] != b[0]) {
      return a < b;
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.empty() && b.empty() ? tie_break : a.empty();
}

std::string without_numbers(std::string_view name) {
  std::string pattern;
  for (size_t i = 0; i < name.size(); ++i) {
    if (!is_digit(name[i])) {
      pattern += name[i];
    } else if (i == 0 || !is_digit(name[i - 1])) {
      pattern += '#';
    }
  }
  return pattern;
}

bool has_wildcards(std::string_view text) { return text.find_first_of("*?[") != text.npos; }

bool names_a_correction(std::string_view name) {
  std::string words = ' ' + lower_case(name) + ' ';
  std::ranges::replace_if(
      words, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
  constexpr std::string_view corrections[] = {" mask ", " dark ", " flat ", " flatfield "};
  return std::ranges::any_of(corrections,
                             [&](auto word) { return words.find(word) != words.npos; });
}

}  // namespace ringsum
