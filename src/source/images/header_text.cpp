#include "source/images/header_text.hpp"

#include <algorithm>
#include <charconv>

#include "common/limits.hpp"
#include "source/images/damage.hpp"

namespace ringsum::images {
namespace {

char lower(char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; }

bool same_word(std::string_view a, std::string_view b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](char x, char y) { return lower(x) == lower(y); });
}

template <class T>
std::optional<T> parse(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

// "0.1" or "0.1 s", but not a list of numbers or a sentence.
std::optional<double> to_quantity(std::string_view text) {
  const auto words = split(text, blanks);
  if (words.empty() || words.size() > 2) return std::nullopt;
  if (words.size() == 2 && to_number(words[1])) return std::nullopt;
  return to_number(words[0]);
}

}  // namespace

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(blanks);
  if (first == text.npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = lower(letter);
  return result;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t start = text.find_first_not_of(separators); start != text.npos;) {
    const size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string quote(std::string_view text) {
  constexpr size_t longest = 60;
  std::string shown(text.substr(0, longest));
  for (char& letter : shown) {
    if (letter < ' ' || letter > '~') letter = '?';
  }
  return fmt::format("\"{}{}\"", shown, text.size() > longest ? "..." : "");
}

std::optional<double> to_number(std::string_view text) { return parse<double>(text); }

int64_t to_count(std::string_view text, std::string_view what) {
  const auto count = parse<int64_t>(text);
  if (!count || *count < 0) fail("{} is {}, which is not a size", what, quote(text));
  return *count;
}

std::string read_until(const Content& content, size_t offset,
                       std::initializer_list<std::string_view> endings) {
  for (size_t size = 4096; size <= size_t{limits::header_bytes}; size *= 4) {
    std::string text = content.text(offset, size);
    size_t end = text.npos;
    for (const std::string_view ending : endings) {
      const size_t at = text.find(ending);
      if (at != text.npos) end = std::min(end, at + ending.size());
    }
    if (end != text.npos || text.size() < size) return text.substr(0, end);
  }
  fail("the header does not end within the limit of {} bytes", limits::header_bytes);
}

Fields::Fields(std::string_view text, std::string_view separators, char assign) {
  for (const std::string_view entry : split(text, separators)) {
    const size_t at = entry.find(assign);
    if (at == entry.npos) continue;
    // What comes before the key's own line is a comment, or a line that lacks its separator.
    std::string_view key = trim(entry.substr(0, at));
    key = trim(key.substr(key.find_last_of('\n') + 1));
    if (!key.empty()) entries_.emplace_back(key, trim(entry.substr(at + 1)));
  }
}

std::optional<std::string_view> Fields::find(std::string_view key) const {
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (same_word(entry->first, key)) return entry->second;
  }
  return std::nullopt;
}

std::string_view Fields::text(std::string_view key) const {
  const auto value = find(key);
  if (!value) fail("the header lacks {}", key);
  return *value;
}

int64_t Fields::count(std::string_view key, std::optional<int64_t> fallback) const {
  return fallback && !find(key) ? *fallback : to_count(text(key), key);
}

std::vector<HeaderValue> Fields::numbers() const {
  std::vector<HeaderValue> values;
  for (const auto& [key, text] : entries_) {
    if (const auto value = to_quantity(text)) values.push_back({std::string(key), *value});
  }
  return values;
}

std::vector<HeaderValue> dectris_values(std::string_view text) {
  std::vector<HeaderValue> values;
  for (std::string_view line : split(text, "\r\n")) {
    if (!line.starts_with("# ")) continue;
    line = trim(line.substr(2));
    const size_t key_end = line.find_first_of(" :=");
    const size_t value_start = line.find_first_not_of(" :=", key_end);
    if (key_end == 0 || value_start == line.npos) continue;
    if (const auto value = to_quantity(line.substr(value_start))) {
      values.push_back({std::string(line.substr(0, key_end)), *value});
    }
  }
  return values;
}

std::optional<double> dectris_saturation(std::string_view text) {
  for (const HeaderValue& entry : dectris_values(text)) {
    if (entry.name == "Count_cutoff" && entry.value > 0) return entry.value;
  }
  return std::nullopt;
}

}  // namespace ringsum::images
