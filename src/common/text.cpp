#include "common/text.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <iterator>
#include <numeric>
#include <system_error>

#include "common/limits.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

// The byte-order mark says which kind it is. Half a character is dropped.
std::string from_utf16(std::string bytes) {
  const iconv_t converter = iconv_open("UTF-8//IGNORE", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw InputError("this system cannot read UTF-16; save the file as UTF-8");
  }
  std::string text(bytes.size() / 2 * 3, '\0');
  char *in = bytes.data(), *out = text.data();
  size_t in_left = bytes.size(), out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  return text;
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

bool have_same_content(const std::filesystem::path& one, const std::filesystem::path& other) {
  std::error_code ignored;
  if (std::filesystem::equivalent(one, other, ignored)) return true;
  std::ifstream first(one, std::ios::binary), second(other, std::ios::binary);
  using Bytes = std::istreambuf_iterator<char>;
  return first && second && std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

}  // namespace

std::string read_small_file(const std::filesystem::path& path, std::string_view kind) {
  const auto refusal = [&](std::string_view cause) {
    return InputError(fmt::format("cannot read the {} {}: {}", kind, path.string(), cause));
  };
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  while (file) {
    char block[4096];
    file.read(block, sizeof block);
    bytes.append(block, file.gcount());
    if (std::ssize(bytes) > limits::header_bytes) {
      throw refusal(fmt::format("it is larger than {} MiB, so it is some other kind of file",
                                limits::header_bytes >> 20));
    }
  }
  if (!file.eof()) throw refusal(std::generic_category().message(errno));
  return bytes;
}

std::string plain_text(std::string_view bytes) {
  std::string text(bytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = from_utf16(text);
  constexpr std::pair<std::string_view, std::string_view> replacements[] = {
      {"\uFEFF", ""}, {"\u00A0", " "}, {"\u2212", "-"}, {"\r\n", "\n"}, {"\r", "\n"}};
  for (const auto& [from, to] : replacements) text = replaced(text, from, to);
  return text;
}

std::optional<std::filesystem::path> find_referenced_file(std::string_view reference,
                                                          const std::filesystem::path& origin,
                                                          const Notify& notify) {
  const auto is_file = [](const std::filesystem::path& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored);
  };
  const std::filesystem::path folder = origin.parent_path();
  const std::filesystem::path portable = replaced(reference, "\\", "/");
  const std::filesystem::path here = reference, there = folder / portable;
  if (is_file(here) && is_file(there) && !have_same_content(here, there)) {
    throw InputError(fmt::format(
        "{} names {}, and two different files have that name: {} and {}. Write the whole path "
        "there, or run from another folder",
        origin.string(), in_quotes(reference), std::filesystem::absolute(there).string(),
        std::filesystem::absolute(here).string()));
  }
  for (const std::filesystem::path& path : {there, here}) {
    if (is_file(path)) return std::filesystem::absolute(path);
  }
  const std::filesystem::path beside = folder / portable.filename();
  if (!is_file(beside)) return std::nullopt;
  notify(fmt::format("{}: {} does not exist; using {}", origin.string(), in_quotes(reference),
                     beside.string()));
  return std::filesystem::absolute(beside);
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  parts.push_back(text);
  return parts;
}

std::vector<std::string_view> split_words(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t start = text.find_first_not_of(separators); start != text.npos;) {
    const size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string letters_and_digits(std::string_view name) {
  std::string key = lower_case(name);
  std::erase_if(key, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return key;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), size_t{0});
  for (char letter : from) {
    size_t diagonal = costs[0]++;
    for (size_t i = 1; i < costs.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = costs[i];
      costs[i] = std::min({replaced, costs[i] + 1, costs[i - 1] + 1});
    }
  }
  return costs.back();
}

std::optional<double> parse_number(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::string in_quotes(std::string_view text) {
  constexpr size_t longest = 160;
  std::string shown(text.substr(0, longest));
  std::replace_if(
      shown.begin(), shown.end(), [](unsigned char byte) { return byte < ' ' || byte == 0x7F; },
      '?');
  return fmt::format("'{}{}'", shown, text.size() > longest ? "..." : "");
}

}  // namespace ringsum
