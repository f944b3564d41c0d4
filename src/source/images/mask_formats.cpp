// Formats that masks come in, and frames do not: Fit2D's bitmaps and tables of numbers.
#include <algorithm>
#include <cstring>

#include "common/limits.hpp"
#include "source/images/damage.hpp"
#include "source/images/header_text.hpp"
#include "source/images/reader.hpp"

namespace ringsum::images {
namespace {

// A 1024-byte header, then one bit for each pixel, lowest first, in rows of whole 32-bit words.
class Fit2dMask final : public Reader {
 public:
  Fit2dMask(const std::filesystem::path& file, const Content& content) : Reader(file) {
    int32_t size[2] = {};
    content.read(16, {reinterpret_cast<uint8_t*>(size), sizeof size});
    layout_ = {checked_shape(size[1], size[0]), {Sample::boolean}};
    describe(ImageFormat::fit2d_mask, content, layout_, 1);
  }

 private:
  StoredFrame stored_frame(const Content& content, int64_t /*index*/) const override {
    const auto [rows, columns] = layout_.shape;
    const size_t row_bytes = (columns + 31) / 32 * 4;
    const PooledBuffer bits = content.load(1024, rows * row_bytes);
    PooledBuffer pixels(layout_.bytes());
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        pixels.data()[row * columns + column] =
            bits.data()[row * row_bytes + column / 8] >> (column % 8) & 1;
      }
    }
    return {layout_, to_frame_bytes(std::move(pixels))};
  }

  Layout layout_;
};

// Removes the first line from `text`, and returns its cells without any comment.
std::vector<std::string_view> take_row(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : !text.empty());
  return split(line.substr(0, line.find('#')), " \t,;");
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

Image<double> parse_table(const Content& content) {
  constexpr size_t longest_cell = 32;
  if (content.size() > longest_cell * limits::frame_pixels) {
    fail("a table of {} bytes is past the limit of {} pixels", content.size(),
         limits::frame_pixels);
  }
  const std::string whole = content.text(0, content.size());
  std::string_view text = without_byte_order_mark(whole);
  Image<double> table;
  for (int64_t line = 1; !text.empty(); ++line) {
    const auto cells = take_row(text);
    if (cells.empty()) continue;
    if (!table.empty() && std::ssize(cells) != table.shape.columns) {
      fail("line {} has {} values, but the lines before it have {}", line, cells.size(),
           table.shape.columns);
    }
    table.shape = checked_shape(table.shape.rows + 1, cells.size());
    for (const std::string_view cell : cells) {
      const auto value = to_number(cell);
      if (!value) fail("line {} holds {}, which is not a number", line, quote(cell));
      table.values.push_back(*value);
    }
  }
  if (table.empty()) fail("the file holds no numbers");
  return table;
}

class TextTable final : public Reader {
 public:
  TextTable(const std::filesystem::path& file, const Content& content) : Reader(file) {
    describe(ImageFormat::text, content, {parse_table(content).shape, sample}, 1);
  }

 private:
  static constexpr Sample sample{Sample::floating, sizeof(double)};

  StoredFrame stored_frame(const Content& content, int64_t /*index*/) const override {
    const Image<double> table = parse_table(content);
    const Layout layout{table.shape, sample};
    PooledBuffer pixels(layout.bytes());
    std::memcpy(pixels.data(), table.values.data(), pixels.size());
    return {layout, to_frame_bytes(std::move(pixels))};
  }
};

}  // namespace

bool starts_with_number_row(std::string_view text) {
  text = without_byte_order_mark(text);
  while (!text.empty()) {
    auto cells = take_row(text);
    if (cells.empty()) continue;
    if (text.empty() && cells.size() > 1) cells.pop_back();  // it may have been cut
    return std::all_of(cells.begin(), cells.end(), [](auto cell) { return !!to_number(cell); });
  }
  return false;
}

std::unique_ptr<ImageFile> open_fit2d_mask(const std::filesystem::path& file,
                                           const Content& content) {
  return std::make_unique<Fit2dMask>(file, content);
}

std::unique_ptr<ImageFile> open_text(const std::filesystem::path& file, const Content& content) {
  return std::make_unique<TextTable>(file, content);
}

}  // namespace ringsum::images
