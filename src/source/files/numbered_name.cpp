#include "source/files/numbered_name.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "common/names.hpp"
#include "common/text.hpp"

namespace ringsum {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

size_t end_of_digits(std::string_view text, size_t start) {
  return std::min(text.find_first_not_of(decimal_digits, start), text.size());
}

// The digits of .h5, .ge2 and .mar1200 name a format or a detector, and count nothing.
size_t start_of_format(std::string_view name) {
  const size_t dot = name.rfind('.');
  if (dot == name.npos) return name.size();
  const std::string ending = lower_case(name.substr(dot + 1));
  const std::string form = without_numbers(ending);
  const bool one_digit = form.size() == ending.size() && form.size() > 1 && form[0] != '#' &&
                         form.find_first_of("_-/") == form.npos;
  return one_digit || form == "mar#" || form == "pck#" ? dot : name.size();
}

// Such as the "a3f9c1" that Bluesky puts in a name. A last word like "f00001" is a count.
size_t identifier_length(std::string_view stem, size_t start) {
  constexpr std::string_view separators = "_-./ ";
  if (start > 0 && separators.find(stem[start - 1]) == separators.npos) return 0;
  const size_t end = std::min(stem.find_first_of(separators, start), stem.size());
  const std::string_view word = stem.substr(start, end - start);
  if (word.size() < 6 || word.find_first_not_of("0123456789abcdef") != word.npos) return 0;
  if (end_of_digits(word, 0) == word.size()) return 0;
  const bool is_last = stem.find_first_of(decimal_digits, end) == stem.npos;
  const bool ends_in_count = end_of_digits(word, word.find_first_of(decimal_digits)) == word.size();
  return is_last && ends_in_count ? 0 : word.size();
}

// With its minus sign, and with one or two decimals; more digits after a dot are a count.
size_t number_length(std::string_view stem, size_t start) {
  const bool is_signed = start > 0 && stem.substr(start - 1, 2) == "_-";
  const size_t end = end_of_digits(stem, start + is_signed);
  if (end == start + is_signed) return 0;
  if (end == stem.size() || stem[end] != '.') return end - start;
  const size_t last = end_of_digits(stem, end + 1);
  const bool has_decimals = last > end + 1 && last <= end + 3 && last < stem.size();
  return (has_decimals ? last : end) - start;
}

// The text between this field and the next.
std::string_view text_after(const NumberedName& name, size_t field) {
  std::string_view rest = name.pattern;
  for (size_t i = 0; i <= field; ++i) rest.remove_prefix(rest.find('\0') + 1);
  return rest.substr(0, rest.find('\0'));
}

bool is_date(std::string_view number) {
  const auto within = [&](size_t at, std::string_view low, std::string_view high) {
    const std::string_view part = number.substr(at, low.size());
    return part >= low && part <= high;
  };
  return number.size() >= 8 && within(0, "1990", "2099") && within(4, "01", "12") &&
         within(6, "01", "31");
}

}  // namespace

bool NumberedName::is_date_or_time(size_t field) const {
  const std::string& number = fields[field];
  const bool is_since_1970 = (number.size() == 10 || number.size() == 13) && number[0] == '1';
  if (is_date(number) || is_since_1970) return true;
  bool follows_date = false;
  for (size_t i = 0; i < field; ++i) {
    follows_date |= is_date(fields[i]) || (fields[i].size() == 4 && i + 2 <= field &&
                                           is_date(fields[i] + fields[i + 1] + fields[i + 2]));
  }
  // 000017 is likelier a count than a time just after midnight.
  if (number.size() == 6) {
    return follows_date && number >= "01" && number < "24" && number[2] < '6' && number[4] < '6';
  }
  // The end of 2024-03-01, 09-30-15 or 09h30m15.
  if (number.size() != 2 || field < 2 || fields[field - 1].size() != 2) return false;
  const std::string_view first = text_after(*this, field - 2),
                         second = text_after(*this, field - 1);
  if (first == "h" && second == "m") return true;
  const size_t width = fields[field - 2].size();
  return first == second && (width == 2 || width == 4) &&
         (follows_date || first == "-" || first == ":");
}

NumberedName::NumberedName(std::string_view name) {
  name = without_packing(name);
  const size_t format = start_of_format(name);
  for (size_t at = 0; at < format;) {
    size_t length = identifier_length(name.substr(0, format), at);
    if (length == 0) length = number_length(name, at);
    if (length == 0) {
      pattern += name[at++];
      continue;
    }
    pattern += '\0';
    fields.emplace_back(name.substr(at, length));
    at += length;
  }
  pattern += name.substr(format);
}

std::optional<int64_t> NumberedName::count(size_t field) const {
  const std::string& text = fields[field];
  if (text.size() > 18 || end_of_digits(text, 0) != text.size()) return std::nullopt;
  return std::stoll(text);
}

bool NumberedName::is_padded(size_t field) const {
  return count(field) && fields[field].size() > 1 && fields[field][0] == '0';
}

bool NumberedName::may_count(size_t field) const {
  if (!count(field) || is_date_or_time(field)) return false;
  const std::string_view after = text_after(*this, field);
  const bool has_unit = !after.empty() && std::isalpha(static_cast<unsigned char>(after[0])) != 0;
  return !has_unit || (is_padded(field) && fields[field].size() > 3);
}

std::string NumberedName::with_count(size_t field, int64_t value) const {
  std::string name;
  size_t next = 0;
  for (const char letter : pattern) {
    if (letter != '\0') {
      name += letter;
      continue;
    }
    name += next == field ? fmt::format("{:0{}}", value, fields[next].size()) : fields[next];
    ++next;
  }
  return name;
}

std::string_view without_packing(std::string_view name) {
  const size_t dot = name.rfind('.');
  if (dot == name.npos) return name;
  const std::string ending = lower_case(name.substr(dot));
  return ending == ".gz" || ending == ".bz2" ? name.substr(0, dot) : name;
}

std::string extension_of(const std::filesystem::path& file) {
  std::string pattern = NumberedName(file.filename().native()).pattern;
  std::ranges::replace(pattern, '\0', '#');
  const std::string ending = lower_case(std::filesystem::path(pattern).extension().native());
  return ending == ".tiff" ? ".tif" : ending;
}

std::string series_of(const std::filesystem::path& file) {
  return file.parent_path().native() + '/' + NumberedName(file.filename().native()).pattern;
}

}  // namespace ringsum
