#include "output/name_template.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "ringsum/error.hpp"

namespace ringsum {
namespace {

constexpr size_t most_format_digits = 3;  // in a row: no file's name is 1000 characters long

bool begins_a_name(char letter) {
  return std::isalpha(static_cast<uint8_t>(letter)) != 0 || letter == '_';
}

std::string as_file_name(std::string text, bool keeps_slashes) {
  bool is_leading = true;
  for (char& letter : text) {
    const bool is_kept_slash = letter == '/' && keeps_slashes;
    const bool is_leading_dot = letter == '.' && is_leading;
    is_leading = is_kept_slash || is_leading_dot;
    const bool is_control = std::iscntrl(static_cast<uint8_t>(letter)) != 0;
    if (is_control || is_leading_dot || (letter == '/' && !keeps_slashes)) letter = '_';
  }
  return text.empty() && !keeps_slashes ? "_" : text;
}

std::string formatted(const FieldValue& value, const std::string& format) {
  const auto are_digits = [](char letter, char) { return letter >= '0' && letter <= '9'; };
  if (std::search_n(format.begin(), format.end(), most_format_digits + 1, '0', are_digits) !=
      format.end()) {
    throw fmt::format_error("it is too wide");
  }
  const std::string braced = "{" + format + "}";
  return std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_same_v<T, std::filesystem::path>) {
          return as_file_name(fmt::format(fmt::runtime(braced), held.string()), true);
        } else {
          return as_file_name(fmt::format(fmt::runtime(braced), held), false);
        }
      },
      value);
}

}  // namespace

NameTemplate::NameTemplate(const std::string& text) {
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const size_t end = letter == '{' ? text.find_first_of("{}", at + 1) : std::string::npos;
    if (end != std::string::npos && text[end] == '}' && begins_a_name(text[at + 1])) {
      const std::string inside = text.substr(at + 1, end - at - 1);
      const size_t colon = std::min(inside.find(':'), inside.size());
      fields_.push_back({std::move(ending_), inside.substr(0, colon), inside.substr(colon)});
      ending_.clear();
      at = end;
    } else {
      ending_ += letter;
      if ((letter == '{' || letter == '}') && text[at + 1] == letter) ++at;
    }
  }
  if (fields_.empty()) ending_ = text;
}

bool NameTemplate::has_field(const std::string& name) const {
  return std::ranges::count(fields_, name, &Field::name) > 0;
}

std::filesystem::path NameTemplate::fixed_folder() const {
  return std::filesystem::path(fields_.empty() ? ending_ : fields_[0].text_before).parent_path();
}

std::filesystem::path NameTemplate::fill(const Fields& values) const {
  std::string name;
  for (const Field& field : fields_) {
    const auto found = values.find(field.name);
    if (found == values.end()) {
      std::vector<std::string> known;
      for (const auto& [other, value] : values) known.push_back("{" + other + "}");
      throw InputError(fmt::format("the output's name has {{{}}}, but the fields are {}",
                                   field.name, fmt::join(known, ", ")));
    }
    try {
      name += field.text_before + formatted(found->second, field.format);
    } catch (const fmt::format_error& error) {
      throw InputError(fmt::format("the format in {{{}{}}} does not suit it: {}", field.name,
                                   field.format, error.what()));
    }
  }
  name += ending_;
  if (fields_.empty()) return name;
  // An empty folder leaves a slash too many, which at the start would mean the root.
  if (fields_[0].text_before.empty()) name.erase(0, name.find_first_not_of('/'));
  const auto are_slashes = [](char one, char next) { return one == '/' && next == '/'; };
  name.erase(std::unique(name.begin(), name.end(), are_slashes), name.end());
  return name;
}

}  // namespace ringsum
