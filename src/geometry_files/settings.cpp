#include "geometry_files/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "common/text.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

using Json = nlohmann::json;

bool is_absent(std::string_view value) {
  return value.empty() || lower_case(value) == "none" || lower_case(value) == "null";
}

// Python writes NaN and Infinity bare, which JSON forbids: they are put in quotes. The depth is
// limited because printing a value recurses.
std::string strict_json(std::string_view text, const Settings& settings) {
  constexpr int deepest = 32;
  std::string result;
  bool in_string = false;
  int depth = 0;
  while (!text.empty()) {
    const char next = text.front();
    size_t length = in_string && next == '\\' ? 2 : 1;
    std::string_view quote;
    if (next == '"') in_string = !in_string;
    if (!in_string) {
      depth += int{next == '[' || next == '{'} - int{next == ']' || next == '}'};
      if (depth > deepest) settings.refuse(fmt::format("nested more than {} deep", deepest));
      for (std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (!text.starts_with(word)) continue;
        length = word.size();
        quote = "\"";
      }
    }
    result.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(std::min(length, text.size()));
  }
  return result;
}

bool has_comma_between_digits(std::string_view text) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  for (size_t i = 2; i < text.size(); ++i) {
    if (is_digit(text[i - 2]) && text[i - 1] == ',' && is_digit(text[i])) return true;
  }
  return false;
}

Json parse_json(std::string_view text, const Settings& settings) {
  try {
    return Json::parse(strict_json(text, settings), nullptr, true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find(' ') + 1);  // the library's error number
    settings.refuse(fmt::format(
        "not valid JSON: {}{}", in_quotes(cause),
        has_comma_between_digits(text) ? "; if it has decimal commas, write points instead" : ""));
  }
}

std::string to_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace

Settings Settings::from_lines(std::string_view text, std::string source) {
  Settings settings(std::move(source));
  for (std::string_view line : split(text, '\n')) {
    const size_t colon = line.find(':');
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    if (colon == std::string_view::npos) {
      settings.lines_without_key_.emplace_back(trim(line));
    } else {
      settings.set(line.substr(0, colon), line.substr(colon + 1));
    }
  }
  return settings;
}

Settings Settings::from_json(std::string_view text, std::string source) {
  Settings settings(std::move(source));
  if (trim(text).empty()) settings.refuse("the file is empty");
  const Json object = parse_json(text, settings);
  if (!object.is_object()) settings.refuse("expected a JSON object, {\"key\": value, ...}");
  for (const auto& item : object.items()) settings.set(item.key(), to_text(item.value()));
  return settings;
}

void Settings::set(std::string_view key, std::string_view value) {
  Entry& entry = entries_[lower_case(trim(key))];
  entry.key = trim(key);
  entry.value = trim(value);
  entry.place = places_++;
  ++entry.times_given;
}

bool Settings::has(std::string_view key) const {
  const auto found = entries_.find(lower_case(key));
  return found != entries_.end() && !is_absent(found->second.value);
}

int Settings::times_given(std::string_view key) const {
  const auto found = entries_.find(lower_case(key));
  return found == entries_.end() ? 0 : found->second.times_given;
}

bool Settings::comes_after(std::string_view key, std::string_view other) const {
  return entries_.at(lower_case(key)).place > entries_.at(lower_case(other)).place;
}

std::optional<std::string> Settings::text(std::string_view key) {
  if (!has(key)) return std::nullopt;
  Entry& entry = entries_.at(lower_case(key));
  entry.used = true;
  return entry.value;
}

void Settings::ignore(std::string_view key) { text(key); }

double Settings::to_number(std::string_view key, std::string_view value) const {
  std::string digits(value.substr(0, value.find('#')));
  if (const auto number = parse_number(digits)) return *number;
  std::replace(digits.begin(), digits.end(), ',', '.');
  if (parse_number(digits)) {
    refuse(key, fmt::format("a decimal comma; write {} with a point", trim(digits)));
  }
  refuse(key, "expected a plain number, with no unit");
}

std::optional<double> Settings::number(std::string_view key) {
  const auto value = text(key);
  if (!value) return std::nullopt;
  const double number = to_number(key, *value);
  if (!std::isfinite(number)) refuse(key, "expected a finite number");
  return number;
}

std::optional<int64_t> Settings::integer(std::string_view key, int64_t lowest, int64_t highest) {
  const auto value = number(key);
  if (!value) return std::nullopt;
  if (*value != std::floor(*value) || *value < lowest || *value > highest) {
    refuse(key, fmt::format("expected a whole number from {} to {}", lowest, highest));
  }
  return static_cast<int64_t>(*value);
}

std::optional<bool> Settings::flag(std::string_view key) {
  const auto value = text(key);
  if (!value) return std::nullopt;
  const std::string word = lower_case(*value);
  if (word == "true" || word == "1") return true;
  if (word == "false" || word == "0") return false;
  refuse(key, "expected true or false");
}

std::vector<std::string> Settings::list(std::string_view key) {
  const auto value = text(key);
  if (!value) return {};
  if (!value->starts_with('[')) return {*value};
  std::vector<std::string> items;
  for (const Json& item : parse_json(*value, *this)) items.push_back(to_text(item));
  return items;
}

std::vector<double> Settings::numbers(std::string_view key) {
  std::vector<double> values;
  for (const std::string& item : list(key)) {
    values.push_back(is_absent(item) ? std::numeric_limits<double>::quiet_NaN()
                                     : to_number(key, item));
  }
  return values;
}

Settings Settings::object(std::string_view key) {
  Settings inner = from_json(text(key).value_or("{}"), fmt::format("{}: {}", source_, key));
  inner.refuses_notes = refuses_notes;
  return inner;
}

std::vector<std::pair<std::string, std::string>> Settings::members(std::string_view key) {
  const Json object = parse_json(text(key).value_or("{}"), *this);
  if (!object.is_object()) refuse(key, "expected a JSON object");
  std::vector<std::pair<std::string, std::string>> found;
  for (const auto& item : object.items()) found.emplace_back(item.key(), to_text(item.value()));
  return found;
}

std::vector<std::pair<std::string, std::string>> Settings::unused() const {
  std::vector<std::pair<std::string, std::string>> found;
  for (const auto& [name, entry] : entries_) {
    if (!entry.used && !is_absent(entry.value)) found.emplace_back(entry.key, entry.value);
  }
  return found;
}

std::string Settings::unused_keys() const {
  constexpr size_t longest = 1000;
  std::string keys;
  for (const auto& [key, value] : unused()) {
    if (keys.size() > longest) return keys + " and more";
    keys += (keys.empty() ? "" : ", ") + in_quotes(key);
  }
  return keys;
}

void Settings::refuse(std::string_view cause) const {
  throw InputError(fmt::format("{}: {}", source_, cause));
}

void Settings::refuse(std::string_view key, std::string_view cause) const {
  const auto found = entries_.find(lower_case(key));
  if (found == entries_.end()) refuse(fmt::format("{} is missing: {}", key, cause));
  refuse(fmt::format("{} is {}: {}", found->second.key, in_quotes(found->second.value), cause));
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace ringsum
