// NumPy's .npy: a Python dictionary as text, then the array.
#include <algorithm>
#include <cstring>

#include "common/limits.hpp"
#include "source/images/damage.hpp"
#include "source/images/header_text.hpp"
#include "source/images/reader.hpp"

namespace ringsum::images {
namespace {

// The dictionary's text from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == header.npos) fail("the NumPy header lacks '{}'", key);
  return trim(header.substr(colon + 1));
}

Sample parse_sample(std::string_view header) {
  const std::string_view value = value_of(header, "descr");
  if (value.starts_with('[')) fail("NumPy arrays of records are not supported");
  const auto words = split(value, "'\"");
  const std::string_view type = words.empty() ? "" : words[0];  // such as <u4
  constexpr std::string_view kinds = "uifb";                    // in the order of Sample::Kind
  if (type.size() != 3 || std::string_view("<>|=").find(type[0]) == type.npos ||
      kinds.find(type[1]) == kinds.npos) {
    fail("the NumPy type {} is not supported", quote(type));
  }
  return checked_sample(static_cast<Sample::Kind>(kinds.find(type[1])),
                        8 * to_count(type.substr(2), "the type's size"), type[0] == '>');
}

std::vector<int64_t> parse_dimensions(std::string_view header) {
  const std::string_view value = value_of(header, "shape");
  const size_t end = value.find(')');
  if (!value.starts_with('(') || end == value.npos) fail("the NumPy header's shape is malformed");
  std::vector<int64_t> dimensions;
  // Python 2 wrote (10L, 20L).
  for (const std::string_view word : split(value.substr(1, end - 1), ", L")) {
    dimensions.push_back(to_count(word, "a dimension"));
  }
  if (dimensions.size() != 2 && dimensions.size() != 3) {
    fail("the array's shape is {}: an image has 2 dimensions and a stack 3",
         quote(value.substr(0, end + 1)));
  }
  return dimensions;
}

bool parse_fortran_order(std::string_view header) {
  const std::string_view value = value_of(header, "fortran_order");
  if (!value.starts_with("True") && !value.starts_with("False")) {
    fail("the NumPy header's fortran_order is malformed");
  }
  return value.starts_with("True");
}

// `columns` holds whole columns of the image, with their pixels `stride` bytes apart.
template <size_t width>
void place_columns(const uint8_t* columns, size_t count, size_t stride, Shape shape, uint8_t* out) {
  for (int64_t row = 0; row < shape.rows; ++row) {
    for (size_t column = 0; column < count; ++column) {
      std::memcpy(out + (row * shape.columns + column) * width,
                  columns + (column * shape.rows + row) * stride, width);
    }
  }
}

class NpyFile final : public Reader {
 public:
  NpyFile(const std::filesystem::path& file, const Content& content) : Reader(file) {
    const std::string header = read_header(content);
    const std::vector<int64_t> dimensions = parse_dimensions(header);
    const size_t rank = dimensions.size();
    layout_ = {checked_shape(dimensions[rank - 2], dimensions[rank - 1]), parse_sample(header)};
    fortran_order_ = parse_fortran_order(header);
    describe(ImageFormat::npy, content, layout_, rank == 3 ? dimensions[0] : 1);
    const size_t end = data_offset_ + info().frames * layout_.bytes();
    if (!content.ends_at(end) && content.text(end, 6) == "\x93NUMPY") {
      fail("the file holds several arrays, one after another: save them as one stack");
    }
  }

 private:
  std::string read_header(const Content& content) {
    uint8_t start[12] = {};  // magic, version, then a length of two bytes or, later, four
    content.read(0, start);
    const int version = start[6];
    if (version < 1 || version > 3) fail("NumPy format version {} is not supported", version);
    const size_t length_bytes = version == 1 ? 2 : 4;
    uint32_t length = 0;
    std::memcpy(&length, start + 8, length_bytes);
    if (length > limits::header_bytes) {
      fail("a header of {} bytes is past the limit of {}", length, limits::header_bytes);
    }
    data_offset_ = 8 + length_bytes + length;
    std::string header = content.text(8 + length_bytes, length);
    if (header.size() < length) fail("the NumPy header is cut short");
    return header;
  }

  StoredFrame stored_frame(const Content& content, int64_t index) const override {
    if (fortran_order_) return {layout_, to_frame_bytes(gather(content, index))};
    return {layout_, content.window(data_offset_ + index * layout_.bytes(), layout_.bytes())};
  }

  // In Fortran order the frame is the fastest axis: each frame is spread over the whole file.
  PooledBuffer gather(const Content& content, int64_t index) const {
    content.require(data_offset_, info().frames * layout_.bytes());
    const Shape shape = layout_.shape;
    const size_t width = layout_.sample.bytes;
    const size_t stride = info().frames * width;
    const size_t column_bytes = shape.rows * stride;
    const size_t band = std::clamp<size_t>((size_t{1} << 18) / column_bytes, 1, shape.columns);
    const auto place = width == 1   ? place_columns<1>
                       : width == 2 ? place_columns<2>
                       : width == 4 ? place_columns<4>
                                    : place_columns<8>;
    PooledBuffer pixels(layout_.bytes());
    const PooledBuffer columns(band * column_bytes);
    for (int64_t first = 0; first < shape.columns; first += band) {
      const size_t count = std::min<size_t>(band, shape.columns - first);
      content.read(data_offset_ + first * column_bytes, columns.span().first(count * column_bytes));
      place(columns.data() + index * width, count, stride, shape, pixels.data() + first * width);
    }
    return pixels;
  }

  Layout layout_;
  bool fortran_order_ = false;
  size_t data_offset_ = 0;
};

}  // namespace

std::unique_ptr<ImageFile> open_npy(const std::filesystem::path& file, const Content& content) {
  return std::make_unique<NpyFile>(file, content);
}

}  // namespace ringsum::images
