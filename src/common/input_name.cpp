#include "common/input_name.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>
#include <vector>

#include "common/text.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

struct Selector {
  std::string path, slice;
};

// silx decodes a URL's query, but not its file name.
std::string decode_query(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    if (text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      plain += static_cast<char>(byte);
      at += 2;
    } else {
      plain += text[at] == '+' ? ' ' : text[at];
    }
  }
  return plain;
}

Selector parse_query(std::string_view query, const std::string& url) {
  if (query.find('=') == query.npos) return {decode_query(query), ""};
  Selector selector;
  for (const std::string_view entry : split(query, '&')) {
    if (entry.starts_with("path=")) {
      selector.path = decode_query(entry.substr(5));
    } else if (entry.starts_with("slice=") && entry.size() > 6) {
      selector.slice = decode_query(entry.substr(6));
    } else if (!entry.empty()) {
      throw InputError(fmt::format("{}: '{}' is neither path=PATH nor slice=INDEX", url, entry));
    }
  }
  return selector;
}

// As Python reads INDEX or START:STOP:STEP. Empty if it is neither, or steps backwards.
std::optional<SlicedImages> slice_axis(std::string_view text, int64_t length) {
  std::vector<std::optional<int64_t>> numbers;
  for (const std::string_view word : split(text, ':')) {
    int64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (!word.empty() && (error != std::errc() || end != word.data() + word.size())) return {};
    numbers.push_back(word.empty() ? std::nullopt : std::optional(number));
  }
  if (numbers.size() > 3 || text.empty()) return {};
  const auto from_start = [&](int64_t index) { return index < 0 ? index + length : index; };
  if (numbers.size() == 1) {
    const int64_t index = from_start(numbers[0].value_or(0));
    return SlicedImages{index, index >= 0 && index < length, 1};
  }
  numbers.resize(3);
  const int64_t first = std::clamp<int64_t>(from_start(numbers[0].value_or(0)), 0, length);
  const int64_t stop = std::clamp<int64_t>(from_start(numbers[1].value_or(length)), 0, length);
  const int64_t step = numbers[2].value_or(1);
  if (step < 1) return {};
  const int64_t count = stop > first ? (stop - first - 1) / step + 1 : 0;
  return SlicedImages{first, count, count > 1 ? step : 1};
}

}  // namespace

std::string plain_reference(const std::string& name) {
  const bool is_fabio = name.starts_with("fabio:");
  if (!is_fabio && !name.starts_with("silx:")) return name;
  if (std::error_code ignored; std::filesystem::exists(name, ignored)) return name;
  std::string_view rest = std::string_view(name).substr(name.find(':') + 1);
  if (rest.starts_with(':')) return name;  // the file is called silx
  if (rest.starts_with("//")) rest.remove_prefix(2);
  const std::string_view mark = rest.find('?') != rest.npos ? "?" : "::";
  const size_t at = rest.find(mark);
  std::string plain(rest.substr(0, at));
  if (plain.empty()) throw InputError(name + " names no file");
  Selector selector = parse_query(at == rest.npos ? "" : rest.substr(at + mark.size()), name);
  if (is_fabio && selector.slice.empty()) selector.slice = "0";  // as in silx
  if (!selector.path.empty()) {
    plain += (selector.path.starts_with('/') ? "::" : "::/") + selector.path;
  }
  if (selector.slice.empty()) return plain;
  // FILE::SELECTOR is split at its last "::", so a slice such as ::2 must not hold one.
  for (size_t gap = 0; (gap = selector.slice.find("::")) != std::string::npos;) {
    selector.slice.insert(gap + 1, " ");
  }
  return plain + (selector.path.empty() ? "::" : ",") + "slice=" + selector.slice;
}

InputName parse_input_name(const std::string& text) {
  const std::string name = plain_reference(text);
  // A slice may hold "::" itself.
  const size_t mark = name.rfind("::", std::min(name.find("::slice="), name.find(",slice=")));
  if (std::error_code ignored; mark == name.npos || std::filesystem::exists(name, ignored)) {
    return {name};
  }
  return with_selector(name.substr(0, mark), name.substr(mark + 2));
}

InputName with_selector(const std::filesystem::path& file, const std::string& selector) {
  if (selector.starts_with("slice=")) return {file, "", selector.substr(6)};
  const size_t at = selector.rfind(",slice=");
  return {file, selector.substr(0, at), at == selector.npos ? "" : selector.substr(at + 7)};
}

std::string InputName::selector() const {
  return slice.empty() ? path : fmt::format("{}{}slice={}", path, path.empty() ? "" : ",", slice);
}

bool names_a_file(const std::string& monitor) {
  if (plain_reference(monitor).find("::") != std::string::npos) return true;
  // A file that happens to have a counter's name, such as "mon", must not take its place.
  const std::string ending = lower_case(std::filesystem::path(monitor).extension().native());
  std::error_code ignored;
  return ending == ".npy" || ending == ".txt" || ending == ".csv" ||
         (!ending.empty() && std::filesystem::is_regular_file(monitor, ignored));
}

SlicedImages select_images(std::string_view slice, std::span<const int64_t> dimensions,
                           std::string_view label) {
  const auto refusal = [&](std::string_view cause) {
    std::string sizes;
    for (const int64_t size : dimensions) {
      sizes += fmt::format("{}{}", sizes.empty() ? "" : " x ", size);
    }
    return InputError(fmt::format("{} is {}, and slice={} {}", label, sizes, slice, cause));
  };
  std::string text(slice);
  std::erase(text, ' ');
  std::vector<std::string_view> axes;
  if (!text.empty()) axes = split(text, ',');
  auto rest = std::ranges::find(axes, "...");
  if (rest != axes.end()) rest = axes.erase(rest);
  if (axes.size() > dimensions.size()) throw refusal("has too many axes");
  axes.insert(rest, dimensions.size() - axes.size(), ":");

  SlicedImages images{0, 1, 1};
  int64_t stride = 1;
  for (size_t axis = axes.size(); axis-- > 0;) {
    const int64_t length = dimensions[axis];
    const std::optional<SlicedImages> taken = slice_axis(axes[axis], length);
    if (!taken) throw refusal("is not made of INDEX or START:STOP:STEP, with a positive step");
    if (taken->count == 0) throw refusal("lies outside it");
    if (axis + 2 >= axes.size()) {
      if (taken->count != length) throw refusal("cuts the images, which are only read whole");
      continue;
    }
    const int64_t step = taken->step * stride;
    if (images.count == 1) images.step = taken->count > 1 ? step : 1;
    if (images.count > 1 && taken->count > 1 && step != images.count * images.step) {
      throw refusal("takes images that are not evenly spaced");
    }
    images.first += taken->first * stride;
    images.count *= taken->count;
    stride *= length;
  }
  return images;
}

}  // namespace ringsum
