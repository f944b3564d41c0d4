// Keys and values from a PONI or JSON file. Remembers which keys were never asked for, so that no
// setting is dropped in silence.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/notify.hpp"

namespace ringsum {

// Keys are matched in any letter case, and the last repeat wins. Null, None and an empty value
// count as absent. Errors are InputErrors that start with `source` and name the key.
class Settings {
 public:
  static Settings from_lines(std::string_view text, std::string source);  // "key: value"
  static Settings from_json(std::string_view text, std::string source);   // one object

  const std::string& source() const { return source_; }
  bool has(std::string_view key) const;
  int times_given(std::string_view key) const;
  // Both keys must be there.
  bool comes_after(std::string_view key, std::string_view other) const;

  // Whether an unused key is refused even if it is only a note. Objects within inherit it.
  bool refuses_notes = false;

  void set(std::string_view key, std::string_view value);

  // Each of these marks its key as used.
  std::optional<std::string> text(std::string_view key);
  std::optional<double> number(std::string_view key);  // finite
  std::optional<int64_t> integer(std::string_view key, int64_t lowest, int64_t highest);
  std::optional<bool> flag(std::string_view key);
  std::vector<std::string> list(std::string_view key);  // a lone value is a list of one
  std::vector<double> numbers(std::string_view key);    // may be infinite; NaN for a null
  Settings object(std::string_view key);                // empty if absent
  // Those of an object, with their keys as written.
  std::vector<std::pair<std::string, std::string>> members(std::string_view key);
  void ignore(std::string_view key);

  // The keys that have a value and were never used: with their values, or quoted and joined.
  std::vector<std::pair<std::string, std::string>> unused() const;
  std::string unused_keys() const;
  // Those that are neither blank nor comments.
  const std::vector<std::string>& lines_without_key() const { return lines_without_key_; }

  [[noreturn]] void refuse(std::string_view cause) const;
  // "SOURCE: KEY is 'VALUE': CAUSE"
  [[noreturn]] void refuse(std::string_view key, std::string_view cause) const;

 private:
  struct Entry {
    std::string key;    // as written
    std::string value;  // JSON text for a list or an object
    int times_given = 0;
    size_t place = 0;  // of the last repeat
    bool used = false;
  };

  explicit Settings(std::string source) : source_(std::move(source)) {}
  double to_number(std::string_view key, std::string_view value) const;

  std::string source_;
  std::map<std::string, Entry> entries_;
  size_t places_ = 0;
  std::vector<std::string> lines_without_key_;
};

// Both throw InputError for an unused key that looks like a setting, and tell `notify` of the rest.
void judge_stray_poni_keys(const Settings& poni, const Notify& notify);
void judge_stray_detector_keys(const Settings& config, const Notify& notify);

// As a JSON string, on one line.
std::string json_string(std::string_view text);

}  // namespace ringsum
