#include "source/images/number_list.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "source/images/decoder.hpp"
#include "source/images/header_text.hpp"

namespace ringsum {
namespace images {
namespace {

// Spreadsheets pad lines with separators.
std::string_view without_padding(std::string_view line) {
  line = trim(line);
  line = line.substr(0, line.find_last_not_of(" \t,;") + 1);
  return line.substr(std::min(line.find_first_not_of(" \t,;"), line.size()));
}

// What spreadsheets and pandas write where there is no value.
bool is_missing_value(std::string_view cell) {
  const std::string word = lower_case(cell);
  return word == "\"\"" || word == "n/a" || word == "na" || word == "#n/a" || word == "#div/0!" ||
         word == "none" || word == "null";
}

double number_in_cell(std::string_view cell, size_t line) {
  if (is_missing_value(cell)) return NAN;
  const bool is_quoted = cell.size() > 1 && cell.starts_with('"') && cell.ends_with('"');
  std::string text(is_quoted ? cell.substr(1, cell.size() - 2) : cell);
  // Within quotes, a comma can only be a decimal one, unless it may group thousands.
  const size_t comma = text.find(',');
  if (is_quoted && comma != text.npos && text.size() != comma + 4) text[comma] = '.';
  if (const std::optional<double> number = parse_number(text)) return *number;
  fail("line {} holds {}; write one number on each line, with a decimal point and no grouping",
       line, quote(cell));
}

bool is_heading(std::string_view line, bool is_first) {
  const std::vector<std::string_view> words = split_words(line, " \t,;\"[]");
  if (words.empty() || parse_number(words[0]) || is_missing_value(line)) return false;
  if (line == "-") return true;                                                // for units
  if (!is_first && words.size() == 2 && parse_number(words[1])) return false;  // "about 1000"
  // A date may stand above the numbers, but 1.5.2 is a slip in the first of them.
  const bool is_date = std::ranges::count(words[0], '-') + std::ranges::count(words[0], '/') == 2;
  return is_date || words[0].find_first_of("0123456789+-.<>~") != 0;
}

std::vector<double> parse_number_lines(const std::string& text) {
  std::vector<std::pair<size_t, std::string_view>> lines;  // with their numbers, from 1
  size_t count = 0;
  bool has_heading = false;
  for (const std::string_view whole : split(text, '\n')) {
    const bool is_missing = is_missing_value(trim(whole));
    const std::string_view line =
        without_padding(is_missing ? whole : whole.substr(0, whole.find('#')));
    ++count;
    if (line.empty() || (lines.empty() && is_heading(line, !std::exchange(has_heading, true))))
      continue;
    lines.emplace_back(count, line);
  }
  std::vector<double> numbers;
  for (const auto& [number, line] : lines) {
    // A lone line is the whole list. Only there is it plain what a comma means.
    const bool has_other_separator = line.find_first_of(";\t") != line.npos;
    const auto cells = lines.size() > 1 ? std::vector{line}
                                        : split_words(line, has_other_separator ? " \t;" : " ,[]");
    for (const std::string_view cell : cells) numbers.push_back(number_in_cell(cell, number));
  }
  return numbers;
}

}  // namespace
}  // namespace images

std::vector<double> read_number_list(const std::filesystem::path& file, std::string_view kind) try {
  const auto content = images::Content::open(file, false);
  std::vector<double> numbers =
      content->text(0, 6) == "\x93NUMPY"
          ? images::read_npy_list(*content)
          : images::parse_number_lines(plain_text(read_small_file(file, kind)));
  if (numbers.empty()) images::fail("it holds no numbers");
  return numbers;
} catch (const FrameError& error) {
  throw InputError(fmt::format("cannot read the {} {}: {}", kind, file.string(), error.what()));
}

}  // namespace ringsum
