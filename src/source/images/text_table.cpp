// A table of numbers, one image row a line.
#include <algorithm>
#include <cstring>

#include "common/limits.hpp"
#include "source/images/decoder.hpp"
#include "source/images/header_text.hpp"

namespace ringsum::images {
namespace {

constexpr std::string_view any_separator = " \t;\",", separator_but_comma = " \t;\"";

// Such as #DIV/0! or #N/A, which stands for a pixel and starts no comment.
bool is_spreadsheet_error(std::string_view text) {
  const std::string_view word = text.substr(0, text.find_first_of(any_separator));
  return word == "#N/A" || word == "#NV" ||
         (word.size() > 3 && (word.ends_with('!') || word.ends_with('?')));
}

// Removes the first line from `text`, and returns it without any comment.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  const size_t hash = line.find('#');
  return hash == line.npos || is_spreadsheet_error(line.substr(hash)) ? line : line.substr(0, hash);
}

// In "20,5","20,5" only the quotes tell the two kinds of comma apart.
void replace_unquoted_commas(std::string& text) {
  if (text.find("\",") == text.npos && text.find(",\"") == text.npos) return;
  bool quoted = false;
  for (char& letter : text) {
    if (letter == '"') quoted = !quoted;
    if (letter == '\n') quoted = false;
    if (letter == ',' && !quoted) letter = ';';
  }
}

// 1,234 may be a decimal fraction or a thousand. 0,234 and 12,34 are fractions.
bool may_group_thousands(std::string_view cell) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  const size_t comma = cell.find(',');
  return cell[0] != '0' && comma <= 3 && cell.size() == comma + 4 &&
         cell.find_first_of("eE") == cell.npos;
}

// Commas lie within numbers where a line has some other separator too, as in 20,5;20,5.
bool has_decimal_commas(std::string_view text) {
  std::string_view doubtful;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    if (line.find(',') == line.npos) continue;
    const auto cells = split_words(line, separator_but_comma);
    if (cells.size() < 2) return false;
    for (const std::string_view cell : cells) {
      if (cell.starts_with(',') || cell.ends_with(',')) return false;
    }
    for (const std::string_view cell : cells) {
      if (cell.find(',') == cell.npos) continue;
      if (!may_group_thousands(cell)) return true;
      doubtful = cell;
    }
  }
  if (doubtful.empty()) return false;
  fail(
      "the comma in {} may mark decimals or thousands: save the table with decimal points and "
      "no grouping",
      quote(doubtful));
}

// Dropping an empty cell would shift the pixels after it.
bool has_empty_cell(std::string_view line, bool decimal_commas) {
  bool open = false;
  line = line.substr(0, line.find_last_not_of(any_separator) + 1);
  line.remove_prefix(std::min(line.find_first_not_of(any_separator), line.size()));
  for (const char letter : line) {
    if (letter == ' ' || letter == '\t') continue;
    const bool separates = letter == ';' || (letter == ',' && !decimal_commas);
    if (separates && open) return true;
    open = separates;
  }
  return false;
}

double parse_cell(std::string_view cell, bool decimal_commas, int64_t line) {
  std::string number;
  if (decimal_commas) {
    number = cell;
    if (number.find('.') != number.npos || std::ranges::count(number, ',') > 1) {
      fail(
          "line {} holds {} in a table with decimal commas: save it with decimal points and no "
          "grouping",
          line, quote(cell));
    }
    std::ranges::replace(number, ',', '.');
  }
  const auto value = parse_number(decimal_commas ? number : cell);
  if (!value) fail("line {} holds {}, which is not a number", line, quote(cell));
  return *value;
}

Image<double> parse_table(const Content& content) {
  constexpr size_t longest_cell = 32;
  if (content.size() > longest_cell * limits::frame_pixels) {
    fail("a table of {} bytes is past the limit of {} pixels", content.size(),
         limits::frame_pixels);
  }
  std::string whole = plain_text(content.text(0, content.size()));
  replace_unquoted_commas(whole);
  std::string_view text = whole;
  const bool decimal_commas = has_decimal_commas(text);
  Image<double> table;
  for (int64_t line = 1; !text.empty(); ++line) {
    const std::string_view row = take_line(text);
    const auto cells = split_words(row, decimal_commas ? separator_but_comma : any_separator);
    if (cells.empty()) continue;
    if (has_empty_cell(row, decimal_commas)) fail("line {} has an empty cell", line);
    if (!table.empty() && std::ssize(cells) != table.shape.columns) {
      fail("line {} has {} values, but the lines before it have {}", line, cells.size(),
           table.shape.columns);
    }
    table.shape = checked_shape(table.shape.rows + 1, std::ssize(cells));
    for (const std::string_view cell : cells) {
      table.values.push_back(parse_cell(cell, decimal_commas, line));
    }
  }
  if (table.empty()) fail("the file holds no numbers");
  return table;
}

class TextTable final : public ImageDecoder {
 public:
  TextTable(const std::filesystem::path& file, const Content& content) : ImageDecoder(file) {
    describe(ImageFormat::text, content, {parse_table(content).shape, sample}, 1);
  }

 private:
  static constexpr SampleType sample{SampleType::floating, sizeof(double)};

  StoredFrame stored_frame(const Content& content, int64_t /*index*/) const override {
    const Image<double> table = parse_table(content);
    const Layout layout{table.shape, sample};
    PooledBuffer pixels(layout.bytes());
    std::memcpy(pixels.data(), table.values.data(), pixels.size());
    return {layout, to_frame_bytes(std::move(pixels))};
  }
};

}  // namespace

bool starts_with_number_row(std::string_view bytes) {
  const std::string text = plain_text(bytes);
  std::string_view start = text;
  while (!start.empty()) {
    auto cells = split_words(take_line(start), any_separator);
    if (cells.empty()) continue;
    if (start.empty() && cells.size() > 1) cells.pop_back();  // it may have been cut
    return std::all_of(cells.begin(), cells.end(), [](auto cell) { return !!parse_number(cell); });
  }
  return false;
}

std::string why_not_table(std::string_view bytes) {
  const std::string text = plain_text(bytes);
  std::string_view start = text;
  if (start.find('\0') != start.npos) return "";
  std::string cause;
  for (int64_t line = 1; !start.empty(); ++line) {
    const auto cells = split_words(take_line(start), any_separator);
    const auto odd = std::ranges::find_if(cells, [](auto cell) { return !parse_number(cell); });
    if (odd == cells.end() && cells.size() > 1) return cause;
    if (odd != cells.end() && cause.empty()) {
      cause = fmt::format("line {} holds {}, which is not a number; a title must start with #",
                          line, quote(*odd));
    }
  }
  return "";
}

std::unique_ptr<ImageDecoder> open_text(const std::filesystem::path& file, const Content& content) {
  return std::make_unique<TextTable>(file, content);
}

}  // namespace ringsum::images
