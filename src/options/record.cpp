#include "options/record.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include <algorithm>

#include "common/input_name.hpp"
#include "geometry/geometry.hpp"
#include "options/table.hpp"
#include "source/scan_feed.hpp"

namespace ringsum {
namespace {

using Words = std::vector<std::string>;

// What the recorded arguments call the recorded geometry.
constexpr const char* geometry_file = "geometry.poni";

// NeXus reserves the endings _mask and _offset.
std::string setting_name(const Option& option) {
  if (option.name == "no-file-mask") return "file_mask_ignored";
  if (option.name == "flip-mask") return "mask_flipped";
  if (option.name == "invert-mask") return "mask_inverted";
  if (option.name == "polarization-offset") return "polarization_angle";
  return (option.is_negated() ? "no_" : "") + option.python_name();
}

template <class T>
std::optional<Setting::Value> setting_if_all(const Values& values) {
  std::vector<T> all;
  for (const Value& value : values) {
    if (!std::holds_alternative<T>(value)) return std::nullopt;
    all.push_back(std::get<T>(value));
  }
  return all.size() == 1 ? Setting::Value(all[0]) : Setting::Value(all);
}

Setting::Value setting_of(const Option& option, const Values& values, const Words& words) {
  if (const auto wholes = setting_if_all<int64_t>(values)) return *wholes;
  if (const auto reals = setting_if_all<double>(values)) return *reals;
  const bool is_image = option.words[0] == Word::image || option.words[0] == Word::mask;
  return words.size() == 1 && !is_image ? Setting::Value(words[0]) : Setting::Value(words);
}

// As they would be typed, with files by their whole names.
Words recorded_words(const Option& option, const Values& values) {
  Words words;
  for (size_t at = 0; at < values.size(); ++at) {
    const bool is_file = names_a_file(option.words[at % option.words.size()], values[at]);
    const std::string word = is_file ? absolute_input(to_word(values[at])) : to_word(values[at]);
    if (option.uses == Uses::listed && at > 0) {
      words.back() += ',' + word;
    } else if (option.uses == Uses::named && at % 2 == 1) {
      words.back() += '=' + word;
    } else {
      words.push_back(word);
    }
  }
  return words;
}

std::string fingerprint_line(const Option& option, const Values& values, const Words& words) {
  std::string line = fmt::format("{}: {}", option.flag(), fmt::join(words, " "));
  // An output holds the monitor's values, and those of frames not yet integrated may change.
  if (option.name == "monitor") return line;
  for (const Value& value : values) {
    if (const auto* array = std::get_if<std::vector<double>>(&value)) {
      const auto* bytes = reinterpret_cast<const Bytef*>(array->data());
      line += fmt::format(", CRC-32 {:08x}", crc32_z(0, bytes, array->size() * sizeof(double)));
    }
  }
  return line;
}

void record_option(const Option& option, const Options& options, RecordedOptions& recorded) {
  const bool is_set = option.is_set(options);
  if (!is_set && option.recording != Recording::always) return;
  if (option.is_switch()) {
    recorded.settings.push_back({setting_name(option), is_set});
    recorded.fingerprint.push_back(option.flag() + (is_set ? ": on" : ": off"));
    if (is_set) recorded.arguments.push_back(option.flag());
    return;
  }
  const Values values = option.get(options);
  if (values.empty()) return recorded.fingerprint.push_back(option.flag() + ": none");
  const Words words = recorded_words(option, values);
  recorded.settings.push_back({setting_name(option), setting_of(option, values, words)});
  if (option.recording == Recording::as_setting) return;
  if (option.recording != Recording::by_content) {
    recorded.fingerprint.push_back(fingerprint_line(option, values, words));
  }
  const size_t words_in_use = option.uses == Uses::named ? 1 : option.words.size();
  for (size_t at = 0; at < words.size(); ++at) {
    if (at % words_in_use == 0) recorded.arguments.push_back(option.flag());
    recorded.arguments.push_back(words[at]);
  }
}

}  // namespace

RecordedOptions record_options(Options options) {
  if (!options.variance.empty()) options.errors = ErrorModel::variance;
  RecordedOptions recorded;
  std::ranges::transform(options.inputs, std::back_inserter(recorded.arguments), absolute_input);
  recorded.settings.push_back({"inputs", recorded.arguments});
  if (!options.poni.empty() || options.geometry || options.fit2d) {
    // The recorded geometry is that of a goniometer's first position only.
    const GeometrySource* source = options.geometry ? options.geometry->source.get() : nullptr;
    const bool moves = source != nullptr && source->kind == GeometrySource::Kind::goniometer;
    recorded.arguments.insert(recorded.arguments.end(),
                              {"--poni", moves ? absolute_input(source->path) : geometry_file});
  }
  for_each_option([&](const Option& option) {
    if (option.decides_numbers()) record_option(option, options, recorded);
  });
  return recorded;
}

std::string absolute_input(const std::string& input) {
  // Python calls an image in memory "<array ...>".
  if (input.empty() || input.starts_with("<array") || is_stream_address(input)) return input;
  const std::string name = plain_reference(input);
  return name.starts_with('/') ? name : (std::filesystem::current_path() / name).string();
}

}  // namespace ringsum
