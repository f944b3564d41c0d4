#include "options/config_method.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>

#include "common/text.hpp"

namespace ringsum {
namespace {

// In lower case, and without the numbers of a dimension or an OpenCL device.
std::vector<std::string> method_words(Settings& config) {
  std::string text = config.text("method").value_or("");
  if (text.starts_with('{')) {
    Settings parts = config.object("method");
    text.clear();
    for (const char* key :
         {"split", "pixel_splitting", "algo", "algorithm", "impl", "implementation"}) {
      text += parts.text(key).value_or("") + ' ';
    }
    for (const char* key : {"dim", "target"}) parts.ignore(key);
    if (const std::string keys = parts.unused_keys(); !keys.empty()) {
      parts.refuse(fmt::format("unknown keys: {}", keys));
    }
  }
  text = lower_case(text);
  std::ranges::replace_if(
      text, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  return words;
}

}  // namespace

Split config_split(Settings& config, const Notify& notify) {
  if (config.list("method").empty()) {
    return config.number("version").value_or(1) == 1 ? Split::bbox : Split::full;
  }
  const std::vector<std::string> words = method_words(config);
  const auto says = [&](std::initializer_list<std::string_view> any) {
    return std::ranges::find_first_of(words, any) != words.end();
  };
  const std::vector<std::string_view> known = split(
      "no nosplit bbox splitbbox full fullsplit splitpixel split histogram histo lut csr csc "
      "python numpy cython opencl ocl cpu gpu any all null none",
      ' ');
  for (const std::string& word : words) {
    if (std::ranges::find(known, word) != known.end()) continue;
    config.refuse("method",
                  fmt::format("{} is {}; --split can choose none, bbox or full", in_quotes(word),
                              word == "pseudo" ? "not supported" : "unknown"));
  }
  if (says({"bbox", "splitbbox"})) return Split::bbox;
  if (says({"full", "fullsplit", "splitpixel"})) return Split::full;
  if (says({"no", "nosplit"})) return Split::none;
  // With the split left open, pyFAI takes the first engine in its list that fits the rest.
  const bool is_old_name = lower_case(config.text("method").value_or("")) == "csr";
  const bool is_bbox = is_old_name || says({"lut"}) || (says({"csr"}) && says({"ocl", "opencl"}));
  notify(
      fmt::format("{}: the method names no pixel splitting; using {}, as pyFAI's integrate1d does",
                  config.source(), is_bbox ? "bbox" : "none"));
  return is_bbox ? Split::bbox : Split::none;
}

}  // namespace ringsum
