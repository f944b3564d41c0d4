// File names as the members of a series: what they share, and the fields in which they differ.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ringsum {

// "Ni_a3f9c1_0007.ge2.gz" has the fields "a3f9c1" and "0007". Packing is no part of the name.
struct NumberedName {
  explicit NumberedName(std::string_view name);

  std::string pattern;              // the name, with a NUL in place of each field
  std::vector<std::string> fields;  // numbers and hexadecimal identifiers

  // The field's value, if it is a whole number with no sign.
  std::optional<int64_t> count(size_t field) const;
  bool is_padded(size_t field) const;
  bool is_date_or_time(size_t field) const;
  // A whole number that is neither part of a date or a time, nor followed by a unit as in "25C".
  bool may_count(size_t field) const;
  // The name with another count in that field, as wide as this one's.
  std::string with_count(size_t field, int64_t value) const;
};

// Without ".gz" or ".bz2".
std::string_view without_packing(std::string_view name);

// In lower case and without packing. Extensions that count, like ".001", are all ".#".
std::string extension_of(const std::filesystem::path& file);

// Equal for the files of one numbered series.
std::string series_of(const std::filesystem::path& file);

}  // namespace ringsum
