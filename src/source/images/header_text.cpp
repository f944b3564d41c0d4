#include "source/images/header_text.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "common/limits.hpp"

namespace ringsum::images {
namespace {

char lower(char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; }

bool same_word(std::string_view a, std::string_view b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](char x, char y) { return lower(x) == lower(y); });
}

// "0.1" or "0.1 s", but not a list of numbers or a sentence.
std::optional<double> to_quantity(std::string_view text) {
  const auto words = split_words(text, blanks);
  if (words.empty() || words.size() > 2) return std::nullopt;
  if (words.size() == 2 && parse_number(words[1])) return std::nullopt;
  return parse_number(words[0]);
}

}  // namespace

std::string quote(std::string_view text) {
  constexpr size_t longest = 60;
  std::string shown(text.substr(0, longest));
  for (char& letter : shown) {
    if (letter < ' ' || letter > '~') letter = '?';
  }
  return fmt::format("\"{}{}\"", shown, text.size() > longest ? "..." : "");
}

int64_t to_count(std::string_view text, std::string_view what) {
  int64_t count = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data() + text.starts_with('+'), end, count).ptr != end || count < 0) {
    fail("{} is {}, which is not a size", what, quote(text));
  }
  return count;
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
  for (const std::string_view entry : split_words(text, separators)) {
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

std::optional<double> Fields::number(std::string_view key, size_t position) const {
  const auto words = split_words(find(key).value_or(""), blanks);
  if (position >= words.size()) return std::nullopt;
  const auto value = parse_number(words[position]);
  if (!value || !std::isfinite(*value)) {
    fail("{} is {}, which is not a number", key, quote(text(key)));
  }
  return value;
}

bool Fields::names_dectris_detector() const {
  return std::any_of(entries_.begin(), entries_.end(), [](const auto& entry) {
    const std::string key = lower_case(entry.first);
    const auto has = [&](std::string_view word) { return key.find(word) != key.npos; };
    const bool is_list = key.ends_with("_mne") || has("file") || has("dir") || has("path");
    const bool is_about_it = has("det") || has("camera") || has("model") || has("header_con");
    return is_about_it && !is_list && is_dectris_model(entry.second);
  });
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
  for (std::string_view line : split_words(text, "\r\n")) {
    if (!line.starts_with("# ")) continue;
    line = trim(line.substr(2));
    const size_t key_end = line.find_first_of(" :=");
    const size_t value_start = line.find_first_not_of(" :=", key_end);
    if (key_end == 0 || value_start == line.npos) continue;
    if (line.starts_with("Beam_xy")) {
      const auto words = split_words(line.substr(value_start), "(,) ");
      for (size_t axis = 0; axis < std::min<size_t>(words.size(), 2); ++axis) {
        if (const auto value = parse_number(words[axis])) {
          values.push_back({axis == 0 ? "Beam_x" : "Beam_y", *value});
        }
      }
    } else if (const auto value = to_quantity(line.substr(value_start))) {
      values.push_back({std::string(line.substr(0, key_end)), *value});
    }
  }
  return values;
}

bool is_dectris_model(std::string_view text) {
  const std::string lowered = lower_case(text);
  for (const std::string_view word : {"dectris", "pilatus", "eiger", "mythen", "jungfrau"}) {
    for (size_t at = 0; (at = lowered.find(word, at)) != lowered.npos; ++at) {
      if (at == 0 || lowered[at - 1] < 'a' || lowered[at - 1] > 'z') return true;  // not Geiger
    }
  }
  return false;
}

Meaning dectris_meaning(std::string_view text, SampleType sample) {
  Meaning meaning;
  for (const HeaderValue& entry : dectris_values(text)) {
    if (entry.name != "Count_cutoff" || !(entry.value > 0)) continue;
    meaning.flags_invalid_pixels = true;
    // A float image with a detector's header has been processed: the cutoff no longer applies.
    if (sample.kind != SampleType::floating) meaning.saturation = entry.value;
    break;
  }
  for (const std::string_view line : split_words(text, "\r\n")) {
    if (line.starts_with("# Detector:") || line.starts_with("_array_data.header_convention")) {
      meaning.flags_invalid_pixels |= is_dectris_model(line);
    }
  }
  return meaning;
}

// ESRF's SAXS programs define the default tolerance, and that a dummy of zero means none.
std::optional<Dummy> edf_dummy(const Fields& fields) {
  const auto stated = [&](std::string_view key) {
    const auto value = to_quantity(fields.find(key).value_or(""));  // pyFAI writes None
    return value && std::isfinite(*value) ? value : std::nullopt;
  };
  const double value = stated("Dummy").value_or(0);
  const double tolerance = stated("DDummy").value_or(std::max(0.1, std::abs(value) * 1e-5));
  if (std::abs(value) <= std::max(tolerance, 0.1)) return std::nullopt;
  return Dummy{value, std::abs(tolerance)};
}

std::optional<double> edf_cutoff(const Fields& fields, SampleType sample) {
  const double cutoff = to_quantity(fields.find("Count_cutoff").value_or("")).value_or(0);
  return cutoff > 0 && sample.kind != SampleType::floating ? std::optional(cutoff) : std::nullopt;
}

void add_wavelength_and_distance(std::optional<double> angstrom, std::optional<double> millimetres,
                                 std::vector<HeaderValue>& values) {
  if (angstrom.value_or(0) > 0) values.push_back({"Wavelength", angstrom.value_or(0)});
  if (millimetres.value_or(0) > 0) {
    values.push_back({"Detector_distance", millimetres.value_or(0) / 1000});
  }
}

}  // namespace ringsum::images
